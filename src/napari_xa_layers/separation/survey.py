"""A quick look through a run: does it stand still, and when does the agent come?"""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from napari_xa_layers.core.filters import binned, blur, median, nearest_inside
from napari_xa_layers.core.frames import Frames, Image, is_blank, spread_indices
from napari_xa_layers.separation.attenuation import GreyScale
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
#: Two exposures differ by their noise. A frame that differs by under this share of it is a copy.
_COPY_NOISE_SHARE = 0.5


class _Change(NamedTuple):
    #: How much darker and how much brighter a frame is in places; 1 is significant.
    darkening: float
    brightening: float
    noise: float

    @property
    def is_significant(self) -> bool:
        return max(self.darkening, self.brightening) >= 1


class Survey:
    """Reads some twenty frames, whatever the run's length. The agent is dark in them."""

    def __init__(self, frames: Frames, acquisition: Acquisition) -> None:
        self._frames, self._acquisition = frames, acquisition
        self._factors, _ = acquisition.cells(_CELL_MM)
        field = acquisition.field_of_view
        field = np.ones(acquisition.frame_shape, bool) if field is None else field
        self._inside = binned(field, self._factors) > 0.999
        self._inside |= not self._inside.any()
        self._stand_ins = nearest_inside(self._inside)
        self._scale: GreyScale | None = None
        self._cells = lru_cache(None)(self._read)
        self._changes = lru_cache(None)(self._compare)
        self._spread = list(self._shown(spread_indices(frames.shape[0], _SPREAD_FRAMES)))

    @cached_property
    def mask_frames(self) -> list[int]:
        """Frames without agent: the first ones or, if the run only empties, the last."""
        return self._quiet[: (len(self._quiet) + 1) // 2]

    @cached_property
    def is_still(self) -> bool:
        """Whether the agent comes to an empty scene, which at most shifts as a whole."""
        if len(self._quiet) < 2:
            return False
        changes = [self._changes(self._quiet[0], index) for index in self._spread]
        darkening, brightening, _ = np.max(changes or [_Change(0, 0, 0)], axis=0)
        return bool(darkening > 1 and brightening < max(1, darkening / _AGENT_TO_MISFIT))

    @cached_property
    def _quiet(self) -> list[int]:
        """The exposures at the run's emptier end that all look alike, from that end inwards."""
        order = range(self._frames.shape[0])
        if (first := next(self._shown(order), None)) is None:
            return []
        change = self._changes(first, last := next(self._shown(order[::-1])))
        if change.darkening < 1 < change.brightening:
            first, order = last, order[::-1]
        ends = islice(self._exposures(first, order), _LEADING_FRAMES)
        return list(takewhile(lambda index: not self._changes(first, index).is_significant, ends))

    def _exposures(self, first: int, order: range) -> Iterator[int]:
        """Leave out the copies that a screen recording makes, which would pass for stillness."""
        changes = (self._changes(first, index) for index in self._spread)
        noise = min((change.noise for change in changes if change.is_significant), default=0)
        yield (last := first)
        for index in self._shown(order[order.index(first) + 1 :]):
            if self._noise(self._cells(index) - self._cells(last)) >= _COPY_NOISE_SHARE * noise:
                yield (last := index)

    def _shown(self, indices: Iterable[int]) -> Iterator[int]:
        return (index for index in indices if self._cells(index).size)

    def _noise(self, difference: Image) -> float:
        return 3.5 * median(np.abs(difference - blur(difference, 1.0))[self._inside])

    def _read(self, index: int) -> Image:
        """A frame's attenuation on cells; empty for a blank one."""
        if is_blank(frame := self._frames[index]):
            return np.empty(0, np.float32)
        self._scale = self._scale or GreyScale.of_frame(frame, self._acquisition)
        return blur(
            self._scale.attenuation(binned(frame, self._factors).take(self._stand_ins)), 0.7
        )

    def _compare(self, first: int, second: int) -> _Change:
        before, now = self._cells(first), self._cells(second)
        shift = fitted_shift(before, now, self._inside)
        changes = np.stack([now - before, now - shifted(before, shift)])
        changes -= np.float32(median(changes[1]))  # the exposure
        margin = 2 + int(np.abs(shift).max())
        inner = np.s_[margin:-margin, margin:-margin]
        if not (counted := self._inside[inner]).any():
            return _Change(0.0, 0.0, 0.0)
        # Blades and lettering stay behind when the patient shifts.
        change = np.clip(0, changes.min(axis=0), changes.max(axis=0))[inner][counted]
        noise = self._noise(changes[1])
        low, high = np.percentile(change, [0.3, 99.9]) / max(_NOISE_MULTIPLE * noise, _LEAST_CHANGE)
        return _Change(float(high), float(-low), noise)
