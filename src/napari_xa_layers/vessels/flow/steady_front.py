"""The front of constant speed that best explains a picture of distance against time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from napari_xa_layers.core.frames import Array

#: The vessel is timed in this many equal parts. Their middles lie from -0.5 to 0.5.
PART_COUNT = 32
PLACES = (np.arange(PART_COUNT) + 0.5) / PART_COUNT - 0.5
#: A rise is judged by the frames within this share of the transit, and by at least one.
_WINDOW_SHARE = 0.25
#: How gradual a rise is, as a share of that window.
_RISE_SHARE = 0.3
#: The window depends on the transit, so a first pass assumes a long one.
_FIRST_GUESS_FRAMES = 20.0
#: A front that fits worse by this much is e times less likely. A perfect fit is about 1.
_CLEAR_LEAD = 0.01
#: The cost for the front to cross one part in no time, or in twice the mean time.
_UNSTEADY_COST = 0.008


@dataclass(frozen=True, eq=False)
class SteadyFront:
    """The mean of all possible fronts, each weighted by how well it fits. Times are in frames."""

    #: When it passes the vessel's middle, and how long it takes from end to end.
    middle: float
    transit: float
    #: The standard deviation of the transit's logarithm.
    doubt: float
    #: When each part is reached, if the speed may vary.
    times: Array

    @classmethod
    def of(cls, signs: Array, weights: Array) -> Self:
        """Both are (T, parts). A sign is -1 if empty and 1 if full, times its weight."""
        moments = np.arange(-1, len(signs), max(0.125, len(signs) / 200))
        transits = np.geomspace(1, 1.5 * len(signs), 120)
        steps = np.rint(transits[:, None] * PLACES / (moments[1] - moments[0])).astype(int)
        reached = (np.arange(len(moments))[:, None, None] + steps).clip(0, len(moments) - 1)
        transit, logs = _FIRST_GUESS_FRAMES, np.log(transits)
        for _ in range(2):
            rises = _rises(signs, weights, moments, max(_WINDOW_SHARE * transit, 1))
            chances = special.softmax(rises[range(PART_COUNT), reached].mean(axis=-1) / _CLEAR_LEAD)
            transit = float(np.exp(chances.sum(axis=0) @ logs))
        middle = float(chances.sum(axis=1) @ moments)
        doubt = float(np.sqrt(chances.sum(axis=0) @ (logs - np.log(transit)) ** 2))
        return cls(middle, transit, doubt, _uneven_times(rises, moments, middle, transit))


def _rises(signs: Array, weights: Array, moments: Array, window: float) -> Array:
    """(parts, moments): how well a rise from empty to full explains the frames around it.

    Frames beyond the window count little, because they often show other vessels in its place.
    """
    frames = np.arange(-round(3 * window), len(signs) + round(3 * window))
    after, nearest = (frames - moments[:, None]) / window, frames.clip(0, len(signs) - 1)
    model, counts = np.tanh(after / _RISE_SHARE / 2), np.exp(-np.abs(after))
    counts *= 2 / counts.sum(axis=1, keepdims=True)
    fits = (counts * model) @ signs[nearest] - (counts * model**2 / 2) @ weights[nearest]
    return np.asarray(fits.T)


def _uneven_times(rises: Array, moments: Array, middle: float, transit: float) -> Array:
    """Let each part be earlier or later than the steady front, by Viterbi's algorithm."""
    steady, delays = middle + transit * PLACES, np.linspace(-0.6, 0.6, 97)
    pairs = zip(steady, rises, strict=True)
    totals = np.array([np.interp(at + transit * delays, moments, own) for at, own in pairs])
    # At -1, two neighbouring parts are reached together. Much less would be a step backwards.
    slowing = (delays[:, None] - delays) * PART_COUNT
    costs = np.where(slowing < -1.3, np.inf, _UNSTEADY_COST * slowing**2)
    for part in range(1, PART_COUNT):
        totals[part] += (totals[part - 1] - costs).max(axis=1)
    chosen = [totals[-1].argmax()]
    for before in totals[-2::-1]:
        chosen.insert(0, (before - costs[chosen[0]]).argmax())
    return np.asarray(np.maximum.accumulate(steady + transit * delays[chosen]))
