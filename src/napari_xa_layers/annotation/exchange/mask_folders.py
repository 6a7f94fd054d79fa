"""Exporting all annotations as folders of masks, and importing such folders."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from PIL import Image

from napari_xa_layers.annotation.exchange.mask_files import CENTRELINES, LUMEN, PAINTED, MaskImport
from napari_xa_layers.annotation.model import (
    Annotations,
    centreline_of,
    mask_of,
)
from napari_xa_layers.annotation.regions import Regions
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_files
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.names import EXPORT_FOLDERS, mask_stem
from napari_xa_layers.io.read.masks.pixels import PICTURE_SUFFIXES

#: The folders of derived regions, which are written for other programs and not read back.
_DERIVED = ("foreground", "local_background", "global_background")


class _Annotated(Protocol):
    """A `Case`, which itself reads mask files."""

    @property
    def run(self) -> Run: ...
    @property
    def annotations(self) -> Annotations: ...
    def has_regions(self, index: int) -> bool: ...
    def regions(self, index: int) -> Regions: ...


def export_masks(
    case: _Annotated,
    folder: Path,
    suffix: Literal[".png", ".tif"] = ".png",
    progress: Progress = ignore_progress,
) -> int:
    """Write one white-on-black picture for each frame and kind of mask; return how many."""
    work = case.annotations
    masks: dict[Path, Callable[[], Mask]] = {}
    for index, frame in work.frames.items():
        name = mask_stem(index, case.run, reviewed=frame.reviewed) + suffix
        if frame.contrast_traces:
            masks[folder / CENTRELINES / name] = partial(
                centreline_of, frame.contrast_traces, work.frame_shape
            )
        if frame.mask:
            own_name = mask_stem(index, case.run, reviewed=frame.mask_reviewed) + suffix
            masks[folder / LUMEN / own_name] = partial(mask_of, frame.mask, work.frame_shape)
        for field, kind in PAINTED.items():
            if area := getattr(frame, field) + (work.left_out if field == "left_out" else ()):
                masks[folder / kind / name] = partial(mask_of, area, work.frame_shape)
        if case.has_regions(index):
            for region in _DERIVED:
                path = folder / "regions" / region.replace("_", "-") / name
                masks[path] = partial(_region_mask, case, index, region)
    if not masks:
        raise InputError("There is nothing to export; trace or paint a frame first.")
    # Masks of an earlier export would pass for part of this one.
    for kind_folder in {path.parent for path in masks} | {folder / k for k in EXPORT_FOLDERS}:
        if any(path.suffix.lower() in PICTURE_SUFFIXES for path in kind_folder.glob("*")):
            raise InputError(f"{kind_folder.name} already holds masks; choose an empty folder.")
    with atomic_files(list(masks)) as partials:
        for done, (path, draw) in enumerate(zip(partials, masks.values(), strict=True)):
            progress(done / len(masks))
            picture = Image.fromarray(draw().astype(np.uint8) * 255)
            picture.save(path, "PNG" if suffix == ".png" else "TIFF")
    return len(masks)


def _region_mask(case: _Annotated, index: int, region: str) -> Mask:
    mask = np.zeros(case.run.frame_shape, bool)
    mask.ravel()[getattr(case.regions(index), region)] = True
    return mask


def with_masks_imported(work: Annotations, path: Path, run: Run) -> Annotations:
    """Return the work with the masks of a file or folder; a misplaced one is unreviewed.

    Parameters
    ----------
    work : Annotations
        Such as `case.annotations`.
    path : Path
    run : Run

    Returns
    -------
    Annotations

    Examples
    --------
    >>> run = xa.make_phantom(size_px=256, frame_count=2, injection_at_s=-2).run
    >>> np.save("lumen.npy", xa.find_vessels(run))
    >>> work = xa.open_case(run).annotations
    >>> work = xa.annotation.with_masks_imported(work, Path("lumen.npy"), run)
    >>> work.annotated_frames
    [0, 1]
    """
    return MaskImport(run).add_files(path).applied_to(work)
