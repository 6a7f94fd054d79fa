"""Exporting all annotations as folders of masks, and importing such folders."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from napari_xa_layers.annotation.annotated_run import AnnotatedRun
from napari_xa_layers.annotation.mask_files import read_masks, read_vessels
from napari_xa_layers.annotation.mask_names import EXPORT_FOLDERS, mask_stem
from napari_xa_layers.annotation.model import (
    Annotations,
    FrameAnnotation,
    area_of,
    centreline_of,
    mask_of,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_files
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.mask_pixels import MASK_SUFFIXES

CENTRELINES, _LUMEN = "centrelines", "lumen"
#: The folders of painted areas, by the field that they hold.
_PAINTED = {
    "foreground": "painted-foreground",
    "background": "painted-background",
    "left_out": "left-out",
}
#: The folders of derived regions, which are written for other programs and not read back.
_DERIVED = ("foreground", "local_background", "global_background")


def export_masks(
    annotated: AnnotatedRun,
    folder: Path,
    suffix: Literal[".png", ".tif"] = ".png",
    progress: Progress = ignore_progress,
) -> int:
    """Write one white-on-black picture for each frame and kind of mask; return how many."""
    work = annotated.annotations
    masks: dict[Path, Callable[[], Mask]] = {}
    for index, frame in work.frames.items():
        name = mask_stem(index, annotated.run, reviewed=frame.reviewed) + suffix
        if frame.traces:
            masks[folder / CENTRELINES / name] = partial(
                centreline_of, frame.traces, work.frame_shape
            )
        if frame.mask:
            own_name = mask_stem(index, annotated.run, reviewed=frame.mask_reviewed) + suffix
            masks[folder / _LUMEN / own_name] = partial(mask_of, frame.mask, work.frame_shape)
        for field, kind in _PAINTED.items():
            if area := getattr(frame, field) + (work.left_out if field == "left_out" else ()):
                masks[folder / kind / name] = partial(mask_of, area, work.frame_shape)
        if annotated.has_regions(index):
            for region in _DERIVED:
                path = folder / "regions" / region.replace("_", "-") / name
                masks[path] = partial(_region_mask, annotated, index, region)
    if not masks:
        raise InputError("There is nothing to export; trace or paint a frame first.")
    # Masks of an earlier export would pass for part of this one.
    for kind_folder in {path.parent for path in masks} | {folder / k for k in EXPORT_FOLDERS}:
        if any(path.suffix.lower() in MASK_SUFFIXES for path in kind_folder.glob("*")):
            raise InputError(f"{kind_folder.name} already holds masks; choose an empty folder.")
    with atomic_files(list(masks)) as partials:
        for done, (path, draw) in enumerate(zip(partials, masks.values(), strict=True)):
            progress(done / len(masks))
            picture = Image.fromarray(draw().astype(np.uint8) * 255)
            picture.save(path, "PNG" if suffix == ".png" else "TIFF")
    return len(masks)


def _region_mask(annotated: AnnotatedRun, index: int, region: str) -> Mask:
    mask = np.zeros(annotated.run.frame_shape, bool)
    mask.ravel()[getattr(annotated.regions(index), region)] = True
    return mask


def with_masks_imported(work: Annotations, path: Path, run: Run) -> Annotations:
    """Replace, in each frame that has a mask, what masks of that kind stand for.

    `path` is a folder that `export_masks` or `write_pairs` wrote, a folder of masks, or one file.
    Unless its name says otherwise, thin lines in it are centrelines and wide ones the lumen.
    """
    folders = {kind: path / kind for kind in (*EXPORT_FOLDERS, "masks") if (path / kind).is_dir()}
    name = _PAINTED["background"] if "background" in path.name.lower() else path.name.lower()
    for kind, masks in (folders or {name: path}).items():
        if field := next((field for field, own in _PAINTED.items() if own == kind), None):
            for stored in read_masks(masks, run):
                frame = work.frame(stored.frame)
                changes = {
                    field: area_of(stored.mask),
                    "paint_reviewed": stored.reviewed and frame.paint_reviewed,
                }
                work = work.with_frames({stored.frame: frame.but(**changes)})
        else:
            work = with_vessels(work, read_vessels(masks, run, filled=kind == _LUMEN or None))
    return work


def with_vessels(work: Annotations, frames: Mapping[int, FrameAnnotation]) -> Annotations:
    """Take over each frame's mask and traces, where it has any."""
    changed = {}
    for index, new in frames.items():
        frame = work.frame(index).but(traces=new.traces or work.frame(index).traces)
        changed[index] = (
            frame.but(mask=new.mask, mask_reviewed=new.mask_reviewed) if new.mask else frame
        )
    return work.with_frames(changed)
