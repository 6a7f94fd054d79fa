"""The static pattern: what the closing leaves of the anatomy, learnt where no vessel lies."""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.core.filters import PATCH, Pair, blur, enlarge, ramp, shrink
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.separation.steady.opening import FirstSight
from napari_xa_layers.separation.steady.pan import (
    find_shift,
    shifted,
    shifted_roughly,
    shifted_smoothly,
)
from napari_xa_layers.separation.steady.settings import KeptFromStart

_MEMORY_MS = 8000.0
#: Longer than the heart rests: a line that has not stirred by then is no coronary artery.
_PATIENCE_MS = 600.0
#: Without a frame interval, one that does little harm from 7.5 to 30 frames/s.
_ASSUMED_INTERVAL_MS = 80.0
#: The share learnt at once of a clear brightening, which the agent cannot cause.
_BRIGHTENING_RATE = 0.6
#: A lasting darkening may be a vessel that fills too slowly to be found yet. Between these
#: multiples of the noise, learning slows to a trickle.
_DRIFT_RANGE = (0.15, 0.5)
_DRIFT_RATE = 0.3
_TRICKLE = 0.02
_HIGHEST_GAIN = 3.0


@dataclass(frozen=True, eq=False)
class Fit:
    """The detail that the anatomy explains is `gain` × pattern + `offset`; both are per patch."""

    gain: Image
    offset: Image
    #: The offset at a gain of 1, which is left out of what the pattern learns.
    level: Image


class StaticMemory:
    """Holds the pattern twice: per cell to find vessels, and per pixel to measure them."""

    def __init__(
        self,
        frame_shape: Pair,
        factors: Pair,
        frame_interval_ms: float | None,
        kept_from_start: KeptFromStart,
    ) -> None:
        self.pixels = np.zeros(frame_shape, np.float32)
        self._cells = shrink(self.pixels, factors)
        self._factors = factors
        #: How many frames each cell has learnt from; 0 while it holds what may be a vessel.
        self._count = np.zeros_like(self._cells)
        self._drift = np.zeros_like(self._cells)
        interval_ms = frame_interval_ms or _ASSUMED_INTERVAL_MS
        self._longest_count = max(_MEMORY_MS / interval_ms, 10)
        patience = {"moving": max(_PATIENCE_MS / interval_ms, 3), "all": np.inf, "none": 0}
        self._first_sight = FirstSight(self._cells.shape, patience[kept_from_start])

    @property
    def trusted(self) -> Mask:
        """The cells whose pattern is known to be anatomy."""
        return self._count > 0

    def pattern(self) -> Image:
        """The trusted pattern, per cell."""
        return self._cells * self.trusted

    def follow_pan(self, detail: Image) -> None:
        """Move the pattern with the anatomy, except where it fits better in place, as blades do."""
        shift = find_shift(self.pattern(), detail)
        pixels = round(shift[0] * self._factors[0]), round(shift[1] * self._factors[1])
        if pixels == (0, 0):
            return
        panned = shifted_smoothly(self._cells, pixels, self._factors)
        centred = detail - enlarge(blur(shrink(detail, PATCH), 2.5), detail.shape, PATCH)
        # This product is the fall in squared error.
        benefit = (panned - self._cells) * (2 * centred - panned - self._cells)
        cells = _repeated(blur(shrink(benefit, PATCH), 1.25) > 0, PATCH, detail.shape)
        np.copyto(self._cells, panned, where=cells)
        for state in (self._count, self._drift):
            np.copyto(state, shifted_roughly(state, pixels, self._factors), where=cells)
        self._first_sight.follow_pan(pixels, self._factors, cells)
        where = _repeated(cells, self._factors, self.pixels.shape)
        np.copyto(self.pixels, shifted(self.pixels, pixels), where=where)

    def learn(
        self,
        detail: Image,
        level: Image,
        brightness: Image,
        noise: Image,
        covered: Mask,
        visible: Mask,
    ) -> tuple[Image, Image]:
        """Blend in the detail less its local level; return each cell's rate and that level."""
        trusted = self.trusted
        change: Image = detail - level - self._cells
        self._drift += _DRIFT_RATE * (blur(change * trusted, 0.7) - self._drift)
        weight = 1 - (1 - _TRICKLE) * ramp(-self._drift / noise, *_DRIFT_RANGE) * trusted
        weight *= ~covered
        # Shunning what darkens would brighten the pattern little by little, except under vessels.
        voting = weight * trusted
        total, support = (blur(shrink(image, PATCH), 2.5) for image in (voting * change, voting))
        bias = enlarge(total / (support + 0.01), detail.shape, PATCH)
        change -= bias
        self._count += weight
        np.minimum(self._count, self._longest_count, out=self._count)
        rate = _BRIGHTENING_RATE * ramp(change / noise, 3, 5)
        np.maximum(rate, weight / np.maximum(self._count, 1), out=rate)
        # What a cell first shows is stored even under a line, as a vessel may fill on top of it.
        is_new = self._first_sight.note(detail, brightness, visible)
        rate[is_new] = 1
        doubted = covered & visible & ~trusted
        static, revoked = self._first_sight.judge(doubted, detail, brightness, noise)
        self._count[static], self._count[revoked] = 1, 0
        self._cells += rate * change
        for state in (self._count, self._cells, rate):
            state *= visible
        return rate, level + bias


def fit_pattern(
    pattern: Image, detail: Image, weight: Image, window: float, noise_floor: float
) -> Fit:
    """Regress the detail on the pattern over the cells of weight 1, in Gaussian windows.

    The gain follows the exposure and, in linear grey levels, the tissue in front. It falls towards
    0 where the anatomy has moved away from the pattern. `window` is a sigma, in patches.
    """
    weighted = weight * pattern
    count, details, patterns, products, squares = (
        shrink(image, PATCH)
        for image in (weight, weight * detail, weighted, weighted * detail, weighted * pattern)
    )
    support = blur(count, window) + 1e-3
    level, mean = blur(details, window) / support, blur(patterns, window) / support
    covariance = blur(products - level * patterns - mean * (details - count * level), 2 * window)
    variance = blur(squares - mean * (2 * patterns - count * mean), 2 * window)
    prior = (4 * noise_floor) ** 2  # a featureless pattern keeps a gain of 1
    gain = np.clip((covariance + prior) / (np.maximum(variance, 0) + prior), 0, _HIGHEST_GAIN)
    return Fit(gain, level - gain * mean, level - mean)


def _repeated(mask: Mask, factors: Pair, shape: tuple[int, ...]) -> Mask:
    return mask.repeat(factors[1], axis=1)[:, : shape[1]].repeat(factors[0], axis=0)[: shape[0]]
