"""A quick look through a run: does it stand still, when does the agent come, and how wide is it?"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice, takewhile

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import binned, blur, grow, median, nearest_inside
from napari_xa_layers.core.frames import Frames, Image, Mask, is_blank, spread_indices
from napari_xa_layers.separation.attenuation import GreyScale
from napari_xa_layers.separation.closing import without_ridges
from napari_xa_layers.separation.contract import Acquisition
from napari_xa_layers.separation.shifts import fitted_shift, shifted

_CELL_MM = 1.0
_SPREAD_FRAMES = 12
#: The mask is the first half of the frames before the agent, of which this many are looked at.
_LEADING_FRAMES = 10
#: A change counts from this many times the noise, and from this attenuation.
_NOISE_MULTIPLE, _LEAST_CHANGE = 7.0, 0.008
#: Where the agent darkens this many times more than anything brightens, that is no motion.
_AGENT_TO_MISFIT = 8.0
#: A wide vessel is a new ridge between these widths, this deep over one area of this size.
_WIDE_MM, _WIDE_DEPTH, _WIDE_AREA_MM2 = (10.0, 36.0), 0.04, 600.0


class Survey:
    """Reads some twenty frames, whatever the run's length. The agent is dark in them."""

    def __init__(self, frames: Frames, acquisition: Acquisition) -> None:
        self._frames, self._acquisition = frames, acquisition
        self._factors, self._cell_mm = acquisition.cells(_CELL_MM)
        field = acquisition.field_of_view
        field = np.ones(acquisition.frame_shape, bool) if field is None else field
        self._inside = binned(field, self._factors) > 0.999
        self._inside |= not self._inside.any()
        self._stand_ins = nearest_inside(self._inside)
        self._scale: GreyScale | None = None
        self._cells = lru_cache(None)(self._read)
        self._changes = lru_cache(None)(self._compare)
        self._leading = self._shown(range(frames.shape[0]), _LEADING_FRAMES)
        self._spread = self._shown(spread_indices(frames.shape[0], _SPREAD_FRAMES), _SPREAD_FRAMES)

    @cached_property
    def mask_frames(self) -> list[int]:
        """Frames without agent: the first ones or, if the run only empties, the last."""
        return self._quiet[: (len(self._quiet) + 1) // 2]

    @cached_property
    def is_still(self) -> bool:
        """Whether the agent comes to an empty scene, which at most shifts as a whole."""
        if len(self._quiet) < 2:
            return False
        darkening, brightening = np.max([self._changes(self._quiet[0], i) for i in self._spread], 0)
        return bool(darkening > 1 and brightening < max(1, darkening / _AGENT_TO_MISFIT))

    @cached_property
    def has_wide_vessel(self) -> bool:
        """Whether something fills that is too wide for a coronary artery."""
        if not self._leading:
            return False
        first_level, first_depth = self._wide_ridges(self._leading[0])
        known = grow(first_depth, 3)  # ribs and the spine move a little
        least_cells = _WIDE_AREA_MM2 / np.prod(self._cell_mm)
        return any(
            _largest_piece(np.minimum(depth - known, level - first_level) > _WIDE_DEPTH)
            > least_cells
            for level, depth in map(self._wide_ridges, self._spread)
        )

    @cached_property
    def _quiet(self) -> list[int]:
        """The frames at the run's emptier end that all look alike, from that end inwards."""
        if not self._leading:
            return []
        trailing = self._shown(range(self._frames.shape[0])[::-1], 1)
        darkening, brightening = self._changes(self._leading[0], trailing[0])
        ends = self._leading
        if darkening < 1 < brightening:
            ends = self._shown(range(self._frames.shape[0])[::-1], _LEADING_FRAMES)
        return list(takewhile(lambda index: max(self._changes(ends[0], index)) < 1, ends))

    def _shown(self, indices: Sequence[int], most: int) -> list[int]:
        return list(islice((index for index in indices if self._cells(index).size), most))

    def _read(self, index: int) -> Image:
        """A frame's attenuation on cells; empty for a blank one."""
        if is_blank(frame := self._frames[index]):
            return np.empty(0, np.float32)
        self._scale = self._scale or GreyScale.of_frame(frame, self._acquisition)
        return blur(
            self._scale.attenuation(binned(frame, self._factors).take(self._stand_ins)), 0.7
        )

    def _compare(self, first: int, second: int) -> tuple[float, float]:
        """How much darker and how much brighter the second frame is in places; 1 is significant."""
        before, now = self._cells(first), self._cells(second)
        shift = fitted_shift(before, now, self._inside)
        changes = np.stack([now - before, now - shifted(before, shift)])
        changes -= np.float32(median(changes[1]))  # the exposure
        margin = 2 + int(np.abs(shift).max())
        inner = np.s_[margin:-margin, margin:-margin]
        if not (counted := self._inside[inner]).any():
            return 0.0, 0.0
        # Blades and lettering stay behind when the patient shifts.
        change = np.clip(0, changes.min(axis=0), changes.max(axis=0))[inner][counted]
        noise = 3.5 * median(np.abs(changes[1] - blur(changes[1], 1.0))[inner][counted])
        low, high = np.percentile(change, [0.3, 99.9]) / max(_NOISE_MULTIPLE * noise, _LEAST_CHANGE)
        return float(high), float(-low)

    def _wide_ridges(self, index: int) -> tuple[Image, Image]:
        level = without_ridges(self._cells(index), self._cell_mm, _WIDE_MM[0])
        depth = level - without_ridges(level, self._cell_mm, _WIDE_MM[1])
        return level - np.float32(median(level)), depth


def _largest_piece(mask: Mask) -> int:
    return int(np.bincount(ndimage.label(mask)[0][mask], minlength=1).max())
