"""What a user does to lumen masks. Each function returns a changed copy."""

from collections.abc import Sequence

import numpy as np

from napari_xa_layers.annotation.model import Annotations, Trace, area_of, mask_of
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.vessels.masks import tube_along, without_branch
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tracing import Tracer


def with_masks_proposed(
    work: Annotations,
    indices: Sequence[int],
    finder: VesselFinder,
    progress: Progress = ignore_progress,
) -> Annotations:
    """Propose a mask for those frames that have none, so no correction is ever replaced."""
    lacking = [index for index in indices if not work.frame(index).mask]
    changed = {}
    for done, index in enumerate(lacking):
        progress(done / len(lacking))
        if mask := area_of(finder.lumen_mask(index)):
            changed[index] = work.frame(index).but(mask=mask, mask_reviewed=False)
    return work.with_frames(changed)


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
