"""What a user does to lumen masks. Each function returns a changed copy."""

from collections.abc import Mapping, Sequence

import numpy as np

from napari_xa_layers.annotation.model import Annotations, Trace, area_of, mask_of
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.vessels.radii import tube_along
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.masks import without_branch
from napari_xa_layers.vessels.tracing.tracer import Tracer

#: So many masks are found at a time, which bounds the memory.
_BATCH_FRAMES = 32


def with_masks_proposed(
    work: Annotations,
    indices: Sequence[int],
    finder: VesselFinder,
    progress: Progress = ignore_progress,
) -> Annotations:
    """Propose a mask for those frames that have none, so no correction is ever replaced."""
    lacking = [index for index in indices if not work.frame(index).mask]
    for first in range(0, len(lacking), _BATCH_FRAMES):
        batch = lacking[first : first + _BATCH_FRAMES]
        share = part_of(progress, first / len(lacking), (first + len(batch)) / len(lacking))
        masks = dict(zip(batch, finder.lumen_masks(batch, share), strict=True))
        work = _with_proposed(work, masks, finder)
    return work


def with_mask_carried(
    work: Annotations,
    index: int,
    reach: int,
    finder: VesselFinder,
    progress: Progress = ignore_progress,
) -> Annotations:
    """Propose a frame's mask, with its corrections, for the frames that have no accepted one."""
    mask = mask_of(work.frame(index).mask, work.frame_shape)
    carried = finder.carried_masks(index, mask, reach, progress)
    lacking = {i: mask for i, mask in carried.items() if not work.frame(i).accepted_mask}
    return _with_proposed(work, lacking, finder)


def _with_proposed(
    work: Annotations, masks: Mapping[int, Mask], finder: VesselFinder
) -> Annotations:
    marks = {"mask_reviewed": False, "mask_proposed_by": finder.model.name}
    return work.with_frames(
        {
            i: work.frame(i).but(mask=area_of(mask), **marks)
            for i, mask in masks.items()
            if mask.any()
        }
    )


def with_branch_removed(
    work: Annotations, index: int, point: Array, reach_px: float
) -> Annotations:
    frame = work.frame(index)
    mask = without_branch(mask_of(frame.mask, work.frame_shape), point, reach_px)
    return work.with_frames({index: frame.but(mask=area_of(mask))})


def with_lumen_added(work: Annotations, index: int, trace: Trace, tracer: Tracer) -> Annotations:
    """Add a trace's lumen to the frame's mask, if it has one. A doubtful stretch has no lumen."""
    if not (frame := work.frame(index)).mask:
        return work
    path = np.array(trace.path)
    sure = ~tracer.doubtful(path) | (not trace.snapped)
    tube = tube_along(path[sure], tracer.radii_px(path)[sure], work.frame_shape)
    mask = mask_of(frame.mask, work.frame_shape) | tube
    return work.with_frames({index: frame.but(mask=area_of(mask))})
