"""The front of constant speed that best explains a picture of distance against time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from napari_xa_layers.core.frames import Array
from napari_xa_layers.vessels.flow.routes import FORBIDDEN, best_route

#: The vessel is timed in this many parts. Their middles, from -0.5 to 0.5.
PART_COUNT = 32
PLACES = (np.arange(PART_COUNT) + 0.5) / PART_COUNT - 0.5
#: A rise's width, and how long before and after it the frames count. Each is a share of the
#: transit, and at least so many frames.
_WIDTH_SHARE, _WIDTH_FRAMES = 0.09, 0.4
_WINDOW_SHARE, _WINDOW_FRAMES = 0.3, 2.0
#: The first guess of the transit, for those two.
_USUAL_TRANSIT_FRAMES = 20.0
#: A front that fits worse by this much is e times less likely. A perfect fit is about 1.
_CLEAR_LEAD = 0.01
#: A part whose rise fits this well counts fully in the trend.
_CLEAR_RISE = 0.3
#: What it costs for the front to stand still along one part, or to take twice as long.
_UNSTEADY_COST = 0.008


@dataclass(frozen=True, eq=False)
class SteadyFront:
    """In frames. All candidates are averaged, each weighted by how well it fits."""

    #: When it passes the vessel's middle, and how long it takes from end to end.
    middle: float
    transit: float
    #: The standard deviation of the transit's logarithm.
    doubt: float
    #: When each part is reached, if the speed may vary.
    times: Array
    #: A second opinion on the transit: the trend of those times.
    uneven_transit: float

    @classmethod
    def of(cls, signs: Array, weights: Array) -> Self:
        """Both are (T, parts). A sign is -1 if empty and 1 if full, times its weight."""
        moments = np.arange(-1, len(signs), max(0.125, len(signs) / 200))
        transits = np.geomspace(1, 1.5 * len(signs), 120)
        steps = np.rint(transits[:, None] * PLACES / (moments[1] - moments[0])).astype(int)
        reached = (np.arange(len(moments))[:, None, None] + steps).clip(0, len(moments) - 1)
        transit, logs = _USUAL_TRANSIT_FRAMES, np.log(transits)
        for _ in range(2):
            rises = _rises(signs, weights, moments, transit)
            chances = special.softmax(rises[range(PART_COUNT), reached].mean(axis=-1) / _CLEAR_LEAD)
            transit = float(np.exp(chances.sum(axis=0) @ logs))
        middle = float(chances.sum(axis=1) @ moments)
        doubt = float(np.sqrt(chances.sum(axis=0) @ (logs - np.log(transit)) ** 2))
        times = _unsteady(rises, moments, middle, transit)
        # A part that shows no rise, as on the catheter, has no time of its own.
        fits = [np.interp(at, moments, own) for at, own in zip(times, rises, strict=True)]
        trend = np.polyfit(PLACES, times, 1, w=np.clip(fits, 0.01, _CLEAR_RISE))[0]
        return cls(middle, transit, doubt, times, float(max(trend, 0.1)))


def _rises(signs: Array, weights: Array, moments: Array, transit: float) -> Array:
    """(parts, moments): how well a rise from empty to full explains the frames around it.

    Frames that are far from it count little. Other vessels fill there, or lie where the tracker
    finds no agent yet.
    """
    width = max(_WIDTH_SHARE * transit, _WIDTH_FRAMES)
    window = max(_WINDOW_SHARE * transit, _WINDOW_FRAMES)
    frames = np.arange(-round(3 * window), len(signs) + round(3 * window))
    after, nearest = frames - moments[:, None], frames.clip(0, len(signs) - 1)
    model, counts = np.tanh(after / width / 2), np.exp(-np.abs(after) / window)
    counts *= 2 / counts.sum(axis=1, keepdims=True)
    fits = (counts * model) @ signs[nearest] - (counts * model**2 / 2) @ weights[nearest]
    return np.asarray(fits.T)


def _unsteady(rises: Array, moments: Array, middle: float, transit: float) -> Array:
    steady, delays = middle + transit * PLACES, np.linspace(-0.6, 0.6, 97)
    pairs = zip(steady, rises, strict=True)
    gains = np.array([np.interp(at + transit * delays, moments, own) for at, own in pairs])
    slowing = (delays[:, None] - delays) * PART_COUNT
    route = best_route(gains, np.where(slowing < -1.3, FORBIDDEN, _UNSTEADY_COST * slowing**2))
    return np.asarray(np.maximum.accumulate(steady + transit * delays[route]))
