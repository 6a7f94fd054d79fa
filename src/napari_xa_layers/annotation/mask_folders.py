"""Exporting all annotations as folders of masks, and importing such folders."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_xa_layers.annotation.annotated_run import AnnotatedRun
from napari_xa_layers.annotation.mask_files import (
    MASK_SUFFIXES,
    mask_stem,
    read_centrelines,
    read_masks,
)
from napari_xa_layers.annotation.model import Annotations, area_of, centreline_of, mask_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_files
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run

CENTRELINES = "centrelines"
#: The folders of painted areas, by the field that they hold.
_PAINTED = {
    "foreground": "painted-foreground",
    "background": "painted-background",
    "left_out": "left-out",
}
_KINDS = (CENTRELINES, *_PAINTED.values())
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
    for kind_folder in {path.parent for path in masks} | {folder / k for k in _KINDS}:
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


def with_masks_imported(work: Annotations, folder: Path, run: Run) -> Annotations:
    """Replace, in each frame that has a mask, what masks of that kind stand for.

    `folder` holds the subfolders that `export_masks` writes, or is itself a folder of masks.
    Unless its name says otherwise, thin lines in it are centrelines and wide ones foreground.
    """
    folders = {kind: folder / kind for kind in _KINDS if (folder / kind).is_dir()}
    for kind, masks in (folders or {_kind_of(folder, run): folder}).items():
        if kind == CENTRELINES:
            for index, frame in read_centrelines(masks, run).items():
                work = work.with_frames({index: work.frame(index).but(traces=frame.traces)})
            continue
        field = next(field for field, name in _PAINTED.items() if name == kind)
        for index, mask, reviewed in read_masks(masks, run):
            frame = work.frame(index)
            changes = {field: area_of(mask), "paint_reviewed": reviewed and frame.paint_reviewed}
            work = work.with_frames({index: frame.but(**changes)})
    return work


def _kind_of(folder: Path, run: Run) -> str:
    name = folder.name.lower()
    if name in _KINDS:
        return name
    if "background" in name:
        return _PAINTED["background"]
    marked, inner = 0, 0
    for _, mask, _ in read_masks(folder, run):
        marked += int(mask.sum())
        inner += int(ndimage.binary_erosion(mask).sum())
        if mask.mean() > 0.6:
            raise InputError(
                "These pictures are not masks of vessels: they are not white on black."
            )
    return _PAINTED["foreground"] if inner > 0.1 * marked else CENTRELINES
