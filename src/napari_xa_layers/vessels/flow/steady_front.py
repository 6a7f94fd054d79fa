"""The front of constant speed that best explains a picture of distance against time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage, special

from napari_xa_layers.core.frames import Array

#: Longer fillings are averaged down to this many frames.
_MOST_FRAMES = 40
#: A frame shows a front as a fall in density, which is read over this many sections each way.
_EDGE_SECTIONS = 20
#: What filling on time and rising on time count against that, and the scale of a clear lead.
_AREA_WEIGHT, _RISE_WEIGHT, _CLEAR_LEAD = 14.0, 8.0, 0.5


@dataclass(frozen=True)
class SteadyFront:
    """In frames. All candidates are averaged, each weighted by how well it fits."""

    #: When it passes the vessel's middle, and how long it takes from end to end.
    middle: float
    transit: float
    #: The standard deviation of the transit's logarithm.
    doubt: float

    @classmethod
    def of(cls, shares: Array, surplus: Array) -> Self:
        """Both are (T, n): the agent from 0 to 1, and how much that speaks for having arrived."""
        size = -(-len(shares) // _MOST_FRAMES)
        shares, surplus = (
            ndimage.uniform_filter1d(part, size, axis=0, mode="nearest")[size // 2 :: size]
            for part in (shares, surplus)
        )
        count, sections = shares.shape
        middles, transits = np.arange(-1, count, 0.125), np.geomspace(1, 1.5 * count, 110)
        middle, transit, frames = middles[:, None, None], transits[:, None], np.arange(count)
        places = np.rint(((frames - middle) / transit + 0.5).clip(0, 1) * sections).astype(int)
        in_frames = _falls(shares) ** 2 + _AREA_WEIGHT * _sums(surplus) / sections
        rises = np.diff(np.pad(shares, ((1, 1), (0, 0)), "edge"), axis=0)
        rises = ndimage.gaussian_filter1d(rises, 3.0, axis=1)
        probes = np.linspace(0, sections - 1, 24).astype(int)
        at = np.broadcast_arrays(middle + transit * (probes / sections - 0.5) + 0.5, probes)
        fits = in_frames[frames, places].sum(axis=-1)
        fits += _RISE_WEIGHT * ndimage.map_coordinates(rises, at, order=1).mean(axis=-1)
        weights, logs = special.softmax(fits / _CLEAR_LEAD), np.log(transits)
        mean = weights.sum(axis=0) @ logs
        return cls(
            float(size * (weights.sum(axis=1) @ middles) + (size - 1) / 2),
            float(size * np.exp(mean)),
            float(np.sqrt(weights.sum(axis=0) @ (logs - mean) ** 2)),
        )


def _sums(values: Array) -> Array:
    """For each place between sections, the sum over those upstream."""
    return np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0)))


def _falls(shares: Array) -> Array:
    reach = _EDGE_SECTIONS
    sums = _sums(np.pad(shares, ((0, 0), (reach, reach)), "edge"))
    falls = (2 * sums[:, reach:-reach] - sums[:, : -2 * reach] - sums[:, 2 * reach :]) / reach
    falls[:, [0, -1]] = 0
    return np.asarray(falls.clip(0))
