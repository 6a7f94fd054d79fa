"""The static pattern: what the closing leaves of the anatomy, learnt where no vessel lies."""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.frames import Image, Mask
from napari_xa_layers.separation.steady.grid import PATCH, Pair, blur, enlarge, ramp, shrink
from napari_xa_layers.separation.steady.pan import find_shift, shifted, shifted_smoothly
from napari_xa_layers.separation.steady.settings import KeptFromStart

#: How long the pattern remembers. A vessel that fills more slowly than this is partly learnt.
_MEMORY_MS = 3000.0
#: Longer than the heart rests: a line that has not stirred by then is no coronary artery.
_PATIENCE_MS = 600.0
#: Without a frame interval, one that does little harm from 7.5 to 30 frames/s.
_ASSUMED_INTERVAL_MS = 80.0
#: The share learnt at once of a clear brightening, which the agent cannot cause.
_BRIGHTENING_RATE = 0.6
#: A line has moved if this share of its energy has left its first place.
_MOVED_SHARE = 0.05
#: Sigma, in patches, of the window in which the pattern's gain, pan and motion are judged.
_WINDOW = 2.5
_HIGHEST_GAIN = 3.0


@dataclass(frozen=True, eq=False)
class Fit:
    """The detail that the anatomy explains is `gain` × pattern + `offset`; both are per patch."""

    gain: Image
    offset: Image
    #: The detail's own local mean.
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
        self.cells = shrink(self.pixels, factors)
        self._factors = factors
        interval_ms = frame_interval_ms or _ASSUMED_INTERVAL_MS
        self._longest_count = max(_MEMORY_MS / interval_ms, 10)
        patience = {"moving": max(_PATIENCE_MS / interval_ms, 3), "all": np.inf, "none": 0}
        self._patience = patience[kept_from_start]
        # For each cell: frames in view, frames learnt, its first residual, and whether that moved.
        self._age, self._count, self._first, self._moved = (self.cells.copy() for _ in range(4))

    def follow_pan(self, detail: Image) -> None:
        """Move the pattern with the anatomy, except where it fits better in place, as blades do."""
        shift = find_shift(self.cells, detail)
        pixels = round(shift[0] * self._factors[0]), round(shift[1] * self._factors[1])
        if pixels == (0, 0):
            return
        panned = shifted_smoothly(self.cells, pixels, self._factors)
        centred = detail - enlarge(blur(shrink(detail, PATCH), _WINDOW), detail.shape, PATCH)
        # This product is the fall in squared error.
        benefit = (panned - self.cells) * (2 * centred - panned - self.cells)
        follows = blur(shrink(benefit, PATCH), _WINDOW / 2) > 0
        cells = _repeated(follows, PATCH, detail.shape)
        np.copyto(self.cells, panned, where=cells)
        for state in (self._age, self._count, self._first, self._moved):
            np.copyto(state, shifted(state, (round(shift[0]), round(shift[1]))), where=cells)
        where = _repeated(cells, self._factors, self.pixels.shape)
        np.copyto(self.pixels, shifted(self.pixels, pixels), where=where)

    def fit(self, detail: Image, weight: Image, window: float, noise_floor: float) -> Fit:
        """Regress the detail on the pattern, locally, over the cells of weight 1.

        The gain follows the exposure and, in linear grey levels, the tissue in front. It falls
        towards 0 where the anatomy has moved away from the pattern.
        """
        weighted = weight * self.cells
        count, details, patterns, products, squares = (
            shrink(image, PATCH)
            for image in (
                weight,
                weight * detail,
                weighted,
                weighted * detail,
                weighted * self.cells,
            )
        )
        support = blur(count, window) + 1e-3
        level, mean = blur(details, window) / support, blur(patterns, window) / support
        covariance = blur(products - level * patterns - mean * (details - count * level), _WINDOW)
        variance = blur(squares - mean * (2 * patterns - count * mean), _WINDOW)
        prior = (4 * noise_floor) ** 2  # a featureless pattern keeps a gain of 1
        gain = np.clip((covariance + prior) / (np.maximum(variance, 0) + prior), 0, _HIGHEST_GAIN)
        return Fit(gain, level - gain * mean, level)

    def learn(self, centred: Image, covered: Mask, visible: Mask, noise: float) -> Image:
        """Blend in the detail less its local mean, and return the share that each cell took."""
        learns = ~covered
        unseen = covered & (self._count == 0)
        np.copyto(self._first, centred, where=self._age == 0)
        self._age += 1
        if unseen.any():
            learns |= unseen & self._proved_static(centred, unseen, noise)
        self._count += learns
        np.minimum(self._count, self._longest_count, out=self._count)
        change = centred - self.cells
        rate = _BRIGHTENING_RATE * ramp(change, 2 * noise, 4 * noise)
        np.maximum(rate, learns / np.maximum(self._count, 1), out=rate)
        rate *= visible
        self.cells += rate * change
        return rate

    def _proved_static(self, centred: Image, unseen: Mask, noise: float) -> Mask:
        """Where lines that were there from the start have stayed in place for long enough."""
        first = self._first * unseen
        left = np.maximum(centred - self._first - 2 * noise, 0) * unseen
        evidence = blur(shrink(left * left - _MOVED_SHARE * first * first, PATCH), _WINDOW)
        np.maximum(self._moved, _repeated(evidence > 0, PATCH, unseen.shape), out=self._moved)
        proved: Mask = (self._age > self._patience) & (self._moved == 0)
        return proved


def _repeated(mask: Mask, factors: Pair, shape: tuple[int, ...]) -> Mask:
    return mask.repeat(factors[1], axis=1)[:, : shape[1]].repeat(factors[0], axis=0)[: shape[0]]
