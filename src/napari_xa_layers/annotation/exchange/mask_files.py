"""Masks from files and arrays as a run's annotations."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import ndimage

from napari_xa_layers.annotation.model import (
    MAX_NAME_LENGTH,
    Annotations,
    FrameAnnotation,
    Trace,
    area_of,
    trace_along,
    with_distinct_ids,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.fit import Doubt, MaskFit
from napari_xa_layers.io.read.masks.names import EXPORT_FOLDERS
from napari_xa_layers.io.read.masks.reader import read_masks
from napari_xa_layers.io.read.masks.sources import entered
from napari_xa_layers.io.read.masks.stored import StoredMask
from napari_xa_layers.vessels.paths import split_into_paths
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.masks import is_filled, mask_centreline

__all__ = [
    "CENTRELINES",
    "LUMEN",
    "PAINTED",
    "MaskImport",
    "UnconfirmedMaskWarning",
    "read_masks",
    "read_vessels",
]

CENTRELINES, LUMEN = "centrelines", "lumen"
#: The folders of painted areas, by the field that they hold.
PAINTED = {
    "foreground": "painted-foreground",
    "background": "painted-background",
    "left_out": "left-out",
}
MAX_CENTRELINE_PX = 200_000
_MOST_MARKED_SHARE = 0.6


class UnconfirmedMaskWarning(UserWarning):
    """A mask lies on a frame that shows no vessel by which to tell whether it is in place."""


class MaskImport:
    """What masks from elsewhere change in a run's frames. A misplaced one becomes a proposal."""

    def __init__(self, run: Run) -> None:
        self._run, self._fit = run, MaskFit(run)
        self._changes: dict[int, dict[str, Any]] = defaultdict(dict)
        #: Why a frame's mask seems misplaced.
        self.doubts: dict[int, Doubt] = {}

    @property
    def frames(self) -> list[int]:
        """The frames that it changes."""
        return sorted(index for index, changes in self._changes.items() if changes)

    def add_files(self, path: Path) -> Self:
        """Add a folder that we exported, a folder of masks, or one file."""
        path = entered(path)
        name = (path.parent if path.is_file() else path).name.lower()
        if name.rpartition("-")[2] == "background":
            name = PAINTED["background"]
        folders = {kind: path / kind for kind in EXPORT_FOLDERS if (path / kind).is_dir()}
        for kind, masks in (folders or {name: path}).items():
            if field := next((field for field, own in PAINTED.items() if own == kind), None):
                for stored in read_masks(masks, self._run, on_black=True):
                    self._changes[stored.frame][field] = area_of(stored.mask)
                    if stored.reviewed is False:
                        self._changes[stored.frame]["paint_reviewed"] = False
            else:
                self.add_vessels(partial(read_masks, masks, self._run), is_lumen=kind == LUMEN)
        return self

    def add_vessels(
        self, read: Callable[[], Iterable[StoredMask]], *, is_lumen: bool = False
    ) -> Self:
        """Add masks as the lumen if any of them is filled, and else as traces."""
        filled = is_lumen or any(stored.is_lumen or is_filled(stored.mask) for stored in read())
        for stored in read():
            mask = stored.mask
            if mask.mean() > _MOST_MARKED_SHARE or (not filled and mask.sum() > MAX_CENTRELINE_PX):
                raise InputError(
                    f"The mask of frame {stored.frame} covers {mask.mean():.0%} of the frame; "
                    "vessels must be marked on a plain ground."
                )
            if doubt := self._fit.doubt(stored):
                is_certain = doubt.is_certain or self._misses_clear_vessels(stored)
                self.doubts[stored.frame] = replace(doubt, is_certain=is_certain)
            reviewed = stored.reviewed is not False and not doubt
            changes = self._changes[stored.frame]
            if traces := _traces(stored, filled, reviewed):
                changes["traces"] = traces
            # Other programs write a blank for each frame that nobody drew on; ours was rubbed out.
            if filled and (mask.any() or is_lumen or stored.is_lumen):
                changes.update(mask=area_of(mask), mask_reviewed=reviewed or not mask.any())
                changes.update(mask_proposed_by="")
        return self

    def applied_to(self, work: Annotations) -> Annotations:
        """Replace, in each frame that has a mask, what masks of that kind stand for."""
        frames = {}
        for index, changes in self._changes.items():
            frames[index] = frame = work.frame(index).but(**changes)
            if "traces" in changes:
                kept = [trace for trace in work.frame(index).traces if trace.is_for_lesion]
                frames[index] = frame.but(traces=with_distinct_ids([*kept, *frame.traces]))
        return work.with_frames(frames)

    def add_paint(self, frames: Mapping[int, FrameAnnotation]) -> Self:
        """Add the foregrounds, backgrounds and areas left out that these frames have."""
        for index, frame in frames.items():
            if painted := {field: area for field in PAINTED if (area := getattr(frame, field))}:
                self._changes[index].update(painted, paint_reviewed=True)
        return self

    def describe_doubts(self) -> str:
        """The first doubt, and the other frames that have one; empty if there is none."""
        if not self.doubts:
            return ""
        first, *others = sorted(self.doubts)
        listed = ", ".join(map(str, others[:8])) + ", …" * bool(others[8:])
        more = f" Other frames whose masks do not fit: {listed}." if others else ""
        return self.doubts[first].sentence + more

    def _misses_clear_vessels(self, stored: StoredMask) -> bool:
        """Whether the frame shows vessels, most of which lie away from the mask."""
        found = mask_centreline(VesselFinder(self._run).lumen_mask(stored.frame))
        near = ndimage.binary_dilation(stored.mask, iterations=2)
        return bool(found.any() and near[found].mean() < 0.5)


def read_vessels(path: Path, run: Run) -> dict[int, FrameAnnotation]:
    """Return the masks in a file or folder for measuring, or refuse them if one is misplaced."""
    found = MaskImport(run).add_files(path)
    if any(doubt.is_certain for doubt in found.doubts.values()):
        raise InputError(
            f"{found.describe_doubts()} To measure such a mask all the same, import it in the dock "
            "Trace vessels and accept it."
        )
    if found.doubts:
        # Refusing these would drop the faintest runs from a study, and so raise its mean.
        faint = "The vessels may be too faint to see, so it is measured as unreviewed."
        warnings.warn(f"{found.describe_doubts()} {faint}", UnconfirmedMaskWarning, stacklevel=2)
    frames = found.applied_to(Annotations.empty(run)).frames
    return {index: _measurable(frame) for index, frame in frames.items()}


def _measurable(frame: FrameAnnotation) -> FrameAnnotation:
    """A proposal that is asked for by name is measured, and its rows say that it is unreviewed."""
    if frame.mask_reviewed or any(trace.reviewed for trace in frame.traces):
        return frame
    return frame.but(mask_reviewed=True, paint_reviewed=False)


def _traces(stored: StoredMask, filled: bool, reviewed: bool) -> tuple[Trace, ...]:
    """Every line of a thin mask; of a filled one, the centrelines of its named vessels."""
    vessels = stored.vessels()
    if filled and not vessels:
        return ()
    line = mask_centreline(stored.mask) if filled else stored.mask
    parts: list[tuple[str, Mask]] = [(name, line & pixels) for name, pixels in vessels]
    if not filled:
        parts.append(("", line & ~np.isin(stored.classes, list(stored.names))))
    return with_distinct_ids(
        trace_along(path, vessel=name[:MAX_NAME_LENGTH], reviewed=reviewed)
        for name, pixels in parts
        for path in split_into_paths(pixels)
    )
