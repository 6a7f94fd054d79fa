"""Where the residual holds a vessel: dark lines, measured against the clutter around them.

The agent only darkens. Bright lines in the residual are therefore noise and leftover anatomy, and
show how strong a dark line may be by chance, whatever the brightness, dose or motion there.
"""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.frames import Image
from napari_xa_layers.separation.steady.grid import (
    TINY,
    blur,
    enlarge,
    grow,
    median,
    ramp,
    shrink,
)
from napari_xa_layers.separation.steady.lines import join, line_responses

# Scores are multiples of the clutter. A patch above the lowest is a vessel if its excess over the
# seed's score adds up to enough; it is kept in full from the sure score.
_LOWEST_SCORE = 2.2
_SEED_SCORE = 3.5
_LEAST_EXCESS = 20.0
_SURE_SCORE = 3.5
#: How much of its response a round spot loses, as lung vessels seen end-on are round.
_SPOT_PENALTY = 0.9
#: One frame may claim this many times the clutter known so far, and is believed by this share.
_CLUTTER_JUMP = 2.5
_CLUTTER_RATE = 0.3
#: The support below which the frame's typical clutter takes over from the local one.
_THIN_SUPPORT = 0.02


@dataclass(frozen=True)
class _Scale:
    """One level of the pyramid. Lengths are in that level's cells."""

    #: The smoothing still due before the line filters.
    sigma: float
    #: Broad shadows are more often anatomy, so they count for less.
    weight: float
    #: How far from dark cells the clutter is sampled, since a vessel's flanks look bright.
    berth: int
    #: The clutter is averaged over blocks of this side, then over this many blocks.
    block: int
    window: float


_SCALES = (
    _Scale(sigma=0.5, weight=1.0, berth=2, block=4, window=1.5),
    _Scale(sigma=0.85, weight=0.8, berth=0, block=2, window=2.0),
    _Scale(sigma=0.85, weight=0.6, berth=0, block=1, window=2.5),
)


class VesselDetector:
    """Finds lines from 1 cell wide; each further level doubles the widest."""

    def __init__(self, level_count: int, sensitivity: float) -> None:
        scales = [_SCALES[min(level, len(_SCALES) - 1)] for level in range(level_count)]
        self._levels = [_Level(scale, sensitivity) for scale in scales]

    def detect(self, residual: Image, clear: Image, noise_floor: float) -> Image:
        """Return how sure each cell is to lie on a vessel, from 0 to 1.

        `clear` is 1 where the residual is fit to show the clutter, and 0 elsewhere.
        """
        scores = [self._levels[0].score(residual, clear, noise_floor)]
        image = residual
        for level in self._levels[1:]:
            image, clear = shrink(image), shrink(clear)
            scores.append(level.score(image, clear, noise_floor))
        score = scores.pop()
        for finer in reversed(scores):
            score = np.maximum(finer, enlarge(score, finer.shape), out=finer)
        score *= residual < 0
        sureness = ramp(score, _LOWEST_SCORE - 0.1, _SURE_SCORE)
        sureness *= join(score, _LOWEST_SCORE, _SEED_SCORE, _LEAST_EXCESS)
        return sureness


class _Level:
    """The line score at one scale, with the running clutter that it is measured in."""

    def __init__(self, scale: _Scale, sensitivity: float) -> None:
        self._scale, self._gain = scale, np.float32(scale.weight * sensitivity)
        self._block = (scale.block, scale.block)
        self._clutter: Image | None = None
        self._frames_seen = 0

    def score(self, image: Image, clear: Image, noise_floor: float) -> Image:
        largest, smallest = line_responses(blur(image, self._scale.sigma))
        away = (~grow(clear < 0.6, self._scale.berth)).astype(np.float32)
        spot = np.maximum(smallest, 0)
        clutter = self._update_clutter(spot - smallest, away, 0.15 * noise_floor)
        largest -= _SPOT_PENALTY * spot
        largest *= enlarge(self._gain / clutter, image.shape, self._block)
        return largest

    def _update_clutter(self, brightness: Image, away: Image, floor: float) -> Image:
        support = shrink(away, self._block)
        seen = shrink(brightness * away, self._block) / (support + TINY)
        typical = max(median(seen[support >= support.max() / 2]), floor)
        known = np.full_like(seen, 2 * typical) if self._clutter is None else self._clutter
        seen = np.minimum(seen, _CLUTTER_JUMP * known)
        total, support = blur(seen * support, self._scale.window), blur(support, self._scale.window)
        estimate = (total + _THIN_SUPPORT * typical) / (support + _THIN_SUPPORT)
        self._frames_seen += 1
        # The first residual still holds all the anatomy, so the second starts afresh.
        rate = 1 if self._frames_seen <= 2 else _CLUTTER_RATE * np.minimum(2 * support + 0.1, 1)
        self._clutter = np.maximum(known + rate * (estimate - known), np.float32(floor))
        return self._clutter
