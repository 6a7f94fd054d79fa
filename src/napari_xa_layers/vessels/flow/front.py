"""When the agent reaches each section of a vessel, from its density in every frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.vessels.flow.sighting import floored
from napari_xa_layers.vessels.flow.steady_front import PART_COUNT, PLACES, SteadyFront

#: The front is where the agent has this share of its full density, and it first shows at this.
_FRONT_SHARE, _ONSET_SHARE = 0.37, 0.2
#: Frames in which the vessel holds this share of the most that it ever does give its full density.
_FULL_SHARE = 0.8
#: The origin is this share of the vessel, and counts as filled from this share of its rise on.
_ORIGIN_SHARE, _ENTERED_SHARE = 0.22, 0.25


@dataclass(frozen=True, eq=False)
class Front:
    """Its frames are evenly spaced in time, and its times count them."""

    #: (T, n): each section's density as a share of its full one; NaN where it is not known.
    shares: Array
    #: (n,): that full density.
    full: Array
    #: (T,): the frames in which the vessel is filled.
    is_filled: Mask
    #: The frames in which it fills, with some before and after.
    filling: slice
    #: (T,): False for a frame that is missing, and was made up from those around it.
    is_exposed: Mask

    @classmethod
    def of(cls, densities: Array, is_exposed: Mask) -> Self:
        is_known = np.isfinite(densities)
        parts = np.array([np.nan_to_num(densities), is_known])
        sums, counts = ndimage.gaussian_filter1d(parts, 2.0, axis=2, mode="nearest")
        known = np.where(is_known, sums / np.maximum(counts, 1e-6), 0)
        highest = ndimage.median_filter(known, (3, 1), mode="mirror").max(axis=0)
        amount = (known / floored(highest)).clip(0, 1).mean(axis=1)
        is_filled = amount >= _FULL_SHARE * amount.max()
        full = np.median(known[is_filled], axis=0)
        filled = int(is_filled.argmax())
        before = amount[: filled + 1]
        empty = np.flatnonzero(before <= before.min() + 0.2 * np.ptp(before))[-1]
        margin = filled - empty + 6
        filling = slice(max(empty - margin, 0), filled + margin)
        shares = np.where(is_known, known / floored(full), np.nan)
        return cls(shares, full, is_filled, filling, is_exposed)

    @cached_property
    def origin(self) -> int:
        """The first section beyond the catheter. A trace may start on it, or in the aorta."""
        is_unknown = np.isnan(self.shares[self.filling, : len(self.full) // 4]).mean(axis=0) > 0.25
        return int(np.flatnonzero(is_unknown).max(initial=-1)) + 1

    @cached_property
    def steady(self) -> SteadyFront:
        return self._front_at(_FRONT_SHARE)

    @cached_property
    def times(self) -> Array:
        """(n,): when each section is reached, between frames. It may be uneven."""
        return self._by_section(self.steady.times)

    @cached_property
    def onsets(self) -> Array:
        """(n,): when the first faint agent shows in each section."""
        onsets = self._by_section(self._front_at(_ONSET_SHARE).times)
        return np.asarray(np.minimum(onsets, self.times))

    @cached_property
    def sides(self) -> Array:
        """(2, 4): how full each quarter is just before and after the steady front, from 0 to 1."""
        steady, count = self.steady, len(self.full)
        reached = steady.middle + steady.transit * np.linspace(-0.5, 0.5, count)
        after = np.arange(len(self.shares))[:, None] - reached
        is_near = np.abs(after) < max(steady.transit / 2, 3.5)
        is_near &= np.isfinite(self.shares) & (np.arange(count) >= self.origin)
        counted = np.array([is_near & (after < -0.5), is_near & (after > 0.5)])
        fullness = np.nan_to_num(self.shares / (2 * _FRONT_SHARE)).clip(0, 1)
        quarters = np.arange(4) * count // 4
        sums, counts = np.add.reduceat(np.sum([counted * fullness, counted], axis=2), quarters, 2)
        return np.where(counts > 0, sums / np.maximum(counts, 1), [[0], [1]])

    @property
    def doubt(self) -> float:
        """Of the transit's logarithm. Whatever looks like agent ahead of the front may hide it."""
        steady = self.steady
        unsteadiness = np.log(steady.uneven_transit / steady.transit) / 2
        return float(np.linalg.norm([steady.doubt, unsteadiness, self.sides[0].mean() / 4]))

    @property
    def first_frame(self) -> int | None:
        """The agent fills the origin and moves on; None if no earlier frame shows it empty."""
        start = slice(self.origin, self.origin + max(round(_ORIGIN_SHARE * len(self.full)), 1))
        stop = min(int(self.times[start][-1]) + 3, len(self.shares))
        if stop < 2:
            return None
        filling = np.nan_to_num(self.shares[:stop, start]).clip(0, 1).mean(axis=1)
        # Before the agent, the tracker may rest on a rib. So the last empty frame counts.
        is_empty = filling <= filling.min() + _ENTERED_SHARE * (1 - filling.min())
        first = int(np.flatnonzero(is_empty)[-1]) + 1
        return first if first < stop and filling.min() < _FRONT_SHARE else None

    @property
    def last_frame(self) -> int | None:
        """The agent first enters the end."""
        last = int(np.ceil(self.onsets[-1]))
        # The line of the first faint agent may run ahead, through frames that show none.
        end = self.shares[max(last, 0) : int(np.ceil(self.times[-1])), -len(self.full) // 10 :]
        last += int((np.nan_to_num(end, nan=1).mean(axis=1) < _ONSET_SHARE / 4).cumprod().sum())
        return last if (self.first_frame or 0) < last < len(self.shares) else None

    def _front_at(self, share: float) -> SteadyFront:
        shares, count = self.shares[self.filling], len(self.full)
        weights = np.isfinite(shares) * (self.full / floored(self.full)).clip(0, 1)
        weights[:, : self.origin] = weights[~self.is_exposed[self.filling]] = 0
        signs = weights * np.nan_to_num(shares / share - 1).clip(-1, 1)
        in_part = np.arange(count)[:, None] * PART_COUNT // count == np.arange(PART_COUNT)
        means = in_part / np.maximum(in_part.sum(axis=0), 1)
        found, first = SteadyFront.of(signs @ means, weights @ means), self.filling.start
        return replace(found, middle=found.middle + first, times=found.times + first)

    def _by_section(self, times: Array) -> Array:
        """The ends lie half a part beyond the middles of the outermost parts."""
        beyond = np.pad(times, 1, "reflect", reflect_type="odd")
        places = np.pad(PLACES, 1, "reflect", reflect_type="odd")
        return np.asarray(np.interp(np.linspace(-0.5, 0.5, len(self.full)), places, beyond))
