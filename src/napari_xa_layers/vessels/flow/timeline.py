"""An even time axis for a run whose frames may be missing or repeated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.core.run import Run

#: Stored times are rounded, so an interval this near to a whole number of steps counts as that.
_JITTER_STEPS = 0.2
#: An exposure is missing from an interval that is this many times the usual one.
_GAP = 1.4


@dataclass(frozen=True, eq=False)
class Timeline:
    """Its points are called moments. They count from 0, one step for each exposure that was due."""

    #: The frames of the run that it spans.
    within: range
    #: Those that show a new exposure, and the moment of each.
    frames: Indices
    moments: Array
    #: `Run.frame_clock`, and the length of one step on that clock.
    clock: Array
    step: float

    @classmethod
    def of(cls, run: Run, within: range) -> Self:
        frames, clock = run.new_frames, run.frame_clock
        frames = np.r_[within.start, frames[(frames > within.start) & (frames < within.stop)]]
        if len(frames) < 3:
            return cls(within, frames, np.arange(len(frames), dtype=float), clock, 1.0)
        # A film may pause on its first picture. Take that as exposed just before the second.
        frames[0] = max(frames[0], frames[1] - np.median(np.diff(frames)))
        intervals = np.diff(clock[frames])
        steps = intervals / np.quantile(intervals, 0.25, method="lower")
        whole = np.rint(steps).clip(1)
        steps = np.where(np.abs(steps - whole) < _JITTER_STEPS, whole, steps)
        step = float(intervals.sum() / steps.sum())
        return cls(within, frames, np.r_[0, np.cumsum(steps)], clock, step)

    @property
    def frames_per_exposure(self) -> float:
        """How many frames show each exposure, on average and without the film's pauses."""
        holds = np.diff(self.frames) if len(self.frames) > 1 else np.ones(1)
        return float(holds[holds <= np.median(holds) + 1].mean())

    @cached_property
    def is_exposed(self) -> Mask:
        """For each whole moment: whether a frame shows it."""
        is_exposed = np.zeros(round(self.moments[-1]) + 1, bool)
        is_exposed[np.rint(self.moments).astype(int)] = True
        return is_exposed

    def resampled(self, values: Array) -> Array:
        """From a row for each frame of the run to a row for each moment, bridging the gaps."""
        at = np.interp(range(len(self.is_exposed)), self.moments, range(len(self.frames)))
        before, after = (values[self.frames[side(at).astype(int)]] for side in (np.floor, np.ceil))
        if values.dtype == bool:
            return np.asarray(before | after)
        return np.asarray(before + (at % 1)[:, None] * (after - before))

    def by_frame(self, values: Array) -> Array:
        """From a row for each moment to a row for each frame of the run; NaN beyond `within`."""
        shown = (np.searchsorted(self.frames, self.within, "right") - 1).clip(0)
        rows = np.full((len(self.clock), *values.shape[1:]), np.nan)
        rows[self.within] = values[np.rint(self.moments[shown]).astype(int)]
        return rows

    def to_frames(self, moments: Any) -> Array:
        """Return the frames at these moments, with fractions."""
        clock = np.interp(moments, self.moments, self.clock[self.frames])
        return np.asarray(np.interp(clock, self.clock, range(len(self.clock))))

    def frame_from(self, moment: int | None) -> int | None:
        """Return the first frame that shows this moment or a later one.

        Return None if two or more exposures are missing just before that frame.
        """
        if moment is None:
            return None
        at = int(np.searchsorted(self.moments[:-1], moment - 0.5))
        missing = self.missing_between(self.moments[at] - 0.5, self.moments[at])
        return None if missing > np.median(np.diff(self.moments)) else int(self.frames[at])

    def count_between(self, start: float, stop: float) -> float:
        """Return how many exposures were made in this time, with fractions."""
        first, last = np.interp([start, stop], self.moments, range(len(self.frames)))
        beyond = max(-start, 0) + max(stop - self.moments[-1], 0)
        return float(last - first + beyond)

    def missing_between(self, start: float, stop: float) -> float:
        """Return how many steps are missing in the longest gap that overlaps this time."""
        steps = np.diff(self.moments)
        touches = (self.moments[1:] > start) & (self.moments[:-1] < stop)
        usual = np.median(steps)
        return float(np.max(steps - usual, initial=0, where=touches & (steps > _GAP * usual)))


def mean_interval(clock: Array, first: int | None, last: int | None) -> float:
    """Return the mean interval between two frames, relative to the usual one; 1 if unknown."""
    if first is None or last is None or first >= last:
        return 1.0
    return float(clock[last] - clock[first]) / (last - first)
