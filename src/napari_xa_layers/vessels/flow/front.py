"""When the agent reaches each section of a vessel, from its density in every frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.vessels.flow.routes import FORBIDDEN, best_route
from napari_xa_layers.vessels.flow.steady_front import SteadyFront

#: The front is timed at each of these shares of the full density.
_LEVELS = (0.3, 0.4, 0.5, 0.6)
#: Frames in which the vessel holds this share of the most that it ever does give its full density.
_FULL_SHARE = 0.8
#: A dark section may be another vessel, but a pale one is empty, so that counts this much more.
_PALE_WEIGHT = 3.0
#: What it costs for the front to stand still for one frame.
_PAUSE_COST = 0.02
#: The origin is read this far along the vessel, beyond the catheter, and at the most this far.
_ORIGIN_SHARE, START_SHARE = 0.06, 0.25
#: An end that is off the steady front by a frame and this share of its transit was misread.
_ASTRAY_SHARE = 0.35
#: Agent that waits at the origin for a frame and this share of the transit was only a puff.
_WAITING_SHARE = 0.1
_END_SECTIONS = 8


@dataclass(frozen=True, eq=False)
class Front:
    """Times are in frames."""

    #: (T, n): each section's density as a share of its full one; NaN where it is not known.
    shares: Array
    #: (n,): that full density.
    full: Array
    #: (T,): the frames in which the vessel is filled.
    is_filled: Mask
    #: (levels, n): the first frame at each level, from the faintest on.
    frames: Indices

    @classmethod
    def of(cls, densities: Array) -> Self:
        is_known = np.isfinite(densities)
        parts = np.array([np.nan_to_num(densities), is_known])
        sums, counts = ndimage.gaussian_filter1d(parts, 2.0, axis=2, mode="nearest")
        known = np.where(is_known, sums / np.maximum(counts, 1e-6), 0)
        highest = ndimage.median_filter(known, (3, 1), mode="mirror").max(axis=0)
        amount = (known / _floored(highest)).clip(0, 1).mean(axis=1)
        is_filled = amount >= _FULL_SHARE * amount.max()
        full = np.median(known[is_filled], axis=0)
        shares = np.where(is_known, known / _floored(full), np.nan)
        # The agent has arrived by then; later frames would only add its washout.
        rising = shares[: np.flatnonzero(amount >= 0.95 * amount.max())[0] + 3]
        weights = (full / _floored(full)).clip(0, 1)
        frames = [_first_frames(weights * _surplus(rising, level)) for level in _LEVELS]
        return cls(shares, full, is_filled, np.array(frames))

    @property
    def times(self) -> Array:
        """(n,): when each section is reached, between frames. It may be uneven."""
        return np.asarray(self._times_by_level.mean(axis=0))

    @property
    def rise_frames(self) -> float:
        """How long a section usually takes from the lowest level to the highest."""
        return float(np.median(self._times_by_level[-1] - self._times_by_level[0]))

    @cached_property
    def _times_by_level(self) -> Array:
        return np.array([self._timed(*pair) for pair in zip(self.frames, _LEVELS, strict=True)])

    @cached_property
    def steady(self) -> SteadyFront:
        first = max(int(self.frames.min()) - 3, 0)
        last = max(int(self.is_filled.argmax()), int(np.median(self.frames[:, -1])))
        shares = np.array([self._bridged(row) for row in self.shares[first : last + 3]]).clip(0, 1)
        found = SteadyFront.of(shares, np.mean([_surplus(shares, x) for x in _LEVELS], axis=0))
        return replace(found, middle=found.middle + first)

    @property
    def uneven_transit(self) -> float:
        """A second opinion on the transit: the trend of `times`, end to end."""
        return float(np.polyfit(np.linspace(0, 1, len(self.times)), self.times, 1)[0])

    @property
    def first_frame(self) -> int | None:
        """The agent fills the origin and moves on; None if no earlier frame shows it empty."""
        count, steady = self.frames.shape[1], self.steady
        start = self.frames[1, round(_ORIGIN_SHARE * count) : round(START_SHARE * count) + 1]
        moves_on = start >= steady.middle - (0.5 + _ASTRAY_SHARE) * steady.transit - 1
        moves_on &= start >= start[len(start) // 2] - _WAITING_SHARE * steady.transit - 1
        return int(start[moves_on.argmax()]) or None if moves_on.any() else None

    @property
    def last_frame(self) -> int | None:
        """The agent first enters the end."""
        last, steady = int(self.frames[0, -_END_SECTIONS // 2]), self.steady
        is_in_time = last <= steady.middle + (0.5 + _ASTRAY_SHARE) * steady.transit + 1
        return last if is_in_time and (self.first_frame or 0) < last < len(self.shares) else None

    def _bridged(self, shares: Array) -> Array:
        """A section that is hidden, or never gets dark, takes its neighbours' share."""
        known = np.flatnonzero(np.isfinite(shares) & (self.full >= _floored(self.full)))
        sections = np.arange(len(shares))
        return np.interp(sections, known, shares[known]) if known.size else 0.0 * sections

    def _timed(self, frames: Indices, level: float) -> Array:
        """Where the first frame changes from one section to the next, a frame shows the front."""

        def at_end(frame: int, part: slice) -> float:
            pair = np.clip([frame - 1, frame], 0, len(self.shares) - 1)
            before, after = np.nan_to_num(self.shares[pair, part]).mean(axis=1)
            return frame - 1 + float(np.clip((level - before) / max(after - before, 1e-3), 0, 1))

        steps = np.flatnonzero(np.diff(frames))
        places = [0, *np.ravel([steps + 0.25, steps + 0.75], "F"), len(frames) - 1]
        moments = [
            at_end(frames[0], slice(_END_SECTIONS)),
            *np.ravel([frames[steps], frames[steps + 1] - 1], "F"),
            at_end(frames[-1], slice(-_END_SECTIONS, None)),
        ]
        return np.asarray(np.interp(np.arange(len(frames)), places, moments))


def _floored(densities: Array) -> Array:
    """A section that never gets dark, as in a tight stenosis, must not magnify the noise."""
    return np.asarray(np.maximum(densities, max(0.4 * np.median(densities), 1e-3)))


def _surplus(shares: Array, level: float) -> Array:
    """How much each share speaks for having passed a level, or against."""
    surplus = np.nan_to_num(shares - level).clip(-0.3, 0.3)
    return np.where(surplus > 0, surplus / _PALE_WEIGHT, surplus)


def _first_frames(surplus: Array) -> Indices:
    """The frame in which each section passes a level. None does so before one upstream of it."""
    gains = np.pad(np.cumsum(-surplus, axis=0), ((1, 0), (0, 0))).T
    frames = np.arange(gains.shape[1])
    later = frames[:, None] - frames
    return best_route(gains, np.where(later < 0, FORBIDDEN, _PAUSE_COST * later))
