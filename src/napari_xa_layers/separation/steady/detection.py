"""Where the residual holds a vessel: dark lines, measured against the clutter around them.

The agent only darkens. Bright lines in the residual are therefore noise and leftover anatomy, and
show how strong a dark line may be by chance, whatever the brightness, dose or motion there.
"""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.core.filters import PATCH, TINY, blur, enlarge, grow, median, ramp, shrink
from napari_xa_layers.core.frames import Image
from napari_xa_layers.separation.steady.lines import Hysteresis, line_responses

#: Scores are multiples of the clutter.
_HYSTERESIS = Hysteresis(low=2.4, high=3.8, least_excess=30.0, least_span=48.0)
#: From this score, a cell of a vessel is kept in full.
_SURE_SCORE = 3.3
#: Score per standard deviation of plain depth, which finds what is too broad or round for a line.
_DEPTH_SCORE = 0.2
#: Score added where the last frames held a vessel, and how fast that follows them.
_PERSISTENCE_SCORE = 0.5
_PERSISTENCE_RATE = 0.4
#: How much of its response a round spot loses, as lung vessels seen end-on are round.
_SPOT_PENALTY = 0.9
#: Broad filters reach past a vessel, so they count only above this share of the depth near by.
_SHOULDER_SHARE = 0.4
#: For the clutter of broad filters, vessels are cut off at this many standard deviations.
_TAMED_DEPTH = 4.5
#: One frame may claim this many times the clutter known so far, and is believed by this share.
_CLUTTER_JUMP = 2.5
_CLUTTER_RATE = 0.25
#: The support below which the frame's typical clutter takes over from the local one.
_THIN_SUPPORT = 0.02


@dataclass(frozen=True)
class _Scale:
    """One level of the pyramid. Lengths are in that level's cells."""

    #: The smoothing due before the line filters.
    sigma: float
    #: Broad shadows are more often anatomy, so they count for less.
    weight: float
    #: How far from dark cells the clutter is sampled, since a vessel's flanks look bright.
    berth: int
    #: The clutter is averaged over blocks of this side, then over this many blocks.
    block: int
    window: float


_SCALES = (
    _Scale(sigma=0.5, weight=0.96, berth=2, block=4, window=1.5),
    _Scale(sigma=0.85, weight=1.05, berth=0, block=2, window=3.0),
    _Scale(sigma=0.85, weight=0.6, berth=0, block=1, window=2.5),
)


def local_noise(residual: Image, grain: Image, floor: float) -> Image:
    """Return the standard deviation of a residual's noise at each cell.

    The size of the frame's finest grain, which vessels hardly touch, tells how the noise varies
    from place to place. The residual's median size then tells how strong it is.
    """
    profile = blur(grow(-grow(-shrink(grain, PATCH), 3), 3), 1.0)  # an opening removes edges
    is_noisy = profile > 0.1 * profile.mean() + TINY
    if not is_noisy.any():
        return np.full_like(residual, floor)
    sizes = np.abs(residual[:: PATCH[0], :: PATCH[1]][is_noisy]) / profile[is_noisy]
    noise = np.maximum(1.48 * median(sizes) * profile, np.float32(floor))
    return enlarge(noise, residual.shape, PATCH)


class VesselDetector:
    """Finds lines from one cell wide; each further level doubles the widest."""

    def __init__(self, shape: tuple[int, ...], level_count: int, sensitivity: float) -> None:
        self._levels = [_Level(_SCALES[min(i, len(_SCALES) - 1)]) for i in range(level_count)]
        self._sensitivity = sensitivity
        self._recent = np.zeros(shape, np.float32)

    def detect(self, residual: Image, clear: Image, noise: Image, noise_floor: float) -> Image:
        """Return how sure each cell is to lie on a vessel, from 0 to 1.

        `clear` is 1 where the residual is fit to show the clutter, and 0 elsewhere.
        """
        depth = -residual
        score = self._levels[0].score(residual, residual, clear, noise_floor)
        tamed = np.maximum(residual, -_TAMED_DEPTH * noise)
        broad = self._broad_score(1, residual, tamed, clear, noise_floor)
        np.maximum(broad, _DEPTH_SCORE * depth / noise, out=broad)
        broad *= depth > _SHOULDER_SHARE * grow(depth, 3)
        np.maximum(score, broad, out=score)
        score *= self._sensitivity
        score += _PERSISTENCE_SCORE * self._recent
        score *= depth > 0
        sureness = ramp(score, _HYSTERESIS.low - 0.1, _SURE_SCORE)
        sureness *= _HYSTERESIS.join(score)
        self._recent += _PERSISTENCE_RATE * (sureness - self._recent)
        return sureness

    def _broad_score(
        self, level: int, finer: Image, tamed: Image, clear: Image, noise_floor: float
    ) -> Image:
        """The best score of this level and all coarser ones, at the size of the level before."""
        if level == len(self._levels):
            return np.zeros_like(finer)
        image, tamed, clear = shrink(finer), shrink(tamed), shrink(clear)
        score = self._levels[level].score(image, tamed, clear, noise_floor)
        broader = self._broad_score(level + 1, image, tamed, clear, noise_floor)
        return enlarge(np.maximum(score, broader), finer.shape)


class _Level:
    """The line score at one scale, with the running clutter that it is measured in."""

    def __init__(self, scale: _Scale) -> None:
        self._scale = scale
        self._block = (scale.block, scale.block)
        self._clutter: Image | None = None
        self._frames_seen = 0

    def score(self, image: Image, tamed: Image, clear: Image, noise_floor: float) -> Image:
        largest, smallest = line_responses(blur(image, self._scale.sigma))
        largest -= _SPOT_PENALTY * np.maximum(smallest, 0)
        if tamed is not image:
            _, smallest = line_responses(blur(tamed, self._scale.sigma))
        away = (~grow(clear < 0.6, self._scale.berth)).astype(np.float32)
        # The filters pass about a seventh of white noise.
        clutter = self._update_clutter(np.maximum(-smallest, 0), away, noise_floor / 7)
        largest *= enlarge(self._scale.weight / clutter, image.shape, self._block)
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
        clutter: Image = np.maximum(known + rate * (estimate - known), np.float32(floor))
        self._clutter = clutter
        return clutter
