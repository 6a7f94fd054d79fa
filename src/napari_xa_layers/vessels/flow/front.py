"""When the agent reaches each section of a vessel, from its density in every frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.vessels.flow.steady_front import PART_COUNT, PLACES, SteadyFront
from napari_xa_layers.vessels.flow.traced_vessel import floored

#: The front is where the agent has this share of its full density.
_FRONT_SHARE = 0.37
#: The vessel counts as filled while it holds this share of the most agent that it ever does.
_FULL_SHARE = 0.8
#: The agent has entered a stretch once its density has made this share of its rise.
_ENTERED_SHARE = 0.2
#: The TIMI frames are read in these shares of the vessel, at its origin and at its end.
_ORIGIN_SHARE, _END_SHARE = 0.25, 0.1


@dataclass(frozen=True, eq=False)
class Front:
    """The frames that it is given must be evenly spaced in time. Its times are in frames."""

    #: (T, n): each section's density as a share of its full one; NaN where it is not known.
    shares: Array
    #: (n,): that full density.
    full: Array
    #: (T,): the frames in which the vessel is filled.
    is_filled: Mask
    #: The frames in which it fills, with some before and after.
    filling: slice
    #: (T,): False for a frame that the run lacks, and that was interpolated.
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
        shares, count = self.shares[self.filling], len(self.full)
        weights = np.isfinite(shares) * (self.full / floored(self.full)).clip(0, 1)
        weights[:, : self.origin] = weights[~self.is_exposed[self.filling]] = 0
        signs = weights * np.nan_to_num(shares / _FRONT_SHARE - 1).clip(-1, 1)
        in_part = np.arange(count)[:, None] * PART_COUNT // count == np.arange(PART_COUNT)
        means = in_part / np.maximum(in_part.sum(axis=0), 1)
        found, first = SteadyFront.of(signs @ means, weights @ means), self.filling.start
        return replace(found, middle=found.middle + first, times=found.times + first)

    @cached_property
    def times(self) -> Array:
        """(n,): when the front reaches each section, with fractions. Its speed may vary."""
        # The vessel's ends lie half a part beyond the middles of the outermost parts.
        places, times = (
            np.pad(values, 1, "reflect", reflect_type="odd")
            for values in (PLACES, self.steady.times)
        )
        return np.asarray(np.interp(np.linspace(-0.5, 0.5, len(self.full)), places, times))

    @property
    def stall(self) -> float:
        """How much longer the slower half of the vessel takes than twice the faster half."""
        faster, slower = np.sort(np.diff(self.times[[0, len(self.times) // 2, -1]]))
        return max(float(slower - 2 * faster), 0.0)

    @property
    def first_frame(self) -> int | None:
        """The frame in which the agent fills the origin."""
        count = max(round(_ORIGIN_SHARE * len(self.full)), 1)
        return self.entry_into(slice(self.origin, self.origin + count))

    @property
    def last_frame(self) -> int | None:
        """The frame in which the agent first enters the end."""
        last = self.entry_into(slice(-max(round(_END_SHARE * len(self.full)), 1), None))
        return last if last and last > (self.first_frame or 0) else None

    def entry_into(self, sections: slice) -> int | None:
        """Return the frame in which the agent enters a stretch; None if it is never seen empty.

        The search goes back in time from the front, as earlier frames may show a rib in its place.
        """
        stop = max(int(self.times[sections][-1]) + 3, 1)
        fullness = np.nan_to_num(self.shares[:stop, sections]).clip(0, 1).mean(axis=1)
        least = fullness.min()
        entry = int(np.flatnonzero(fullness <= least + _ENTERED_SHARE * (1 - least))[-1]) + 1
        return entry if entry < len(fullness) and least < _FRONT_SHARE else None
