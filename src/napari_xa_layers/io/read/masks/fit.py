"""Whether a mask lies on the vessels of its frame, judged from the pixels alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from skimage.morphology import skeletonize

from napari_xa_layers.core.filters import blur, resized
from napari_xa_layers.core.frames import Array, Indices, Mask, is_blank, spread_indices
from napari_xa_layers.core.memo import memo
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.arrays import upright
from napari_xa_layers.io.read.masks.stored import StoredMask, wrong_size

_WORKING_SIDE_PX = 512
#: A smaller frame shows too little background to tell.
_LEAST_SIDE_PX = 64
#: Each two neighbours give a band of vessel widths, in pixels of the working size.
_SIGMAS_PX = (1, 2, 4, 8, 16)
#: In each band, this share of the frame counts as vessel. A misplaced mask scores about as much.
_VESSEL_SHARE = 0.2
#: A mask needs this share of its centreline on vessels in one band. A faint vessel scores less,
#: but still this many deviations above the same line laid beside it.
_LEAST_SHARE, _LEAST_DEVIATIONS = 0.5, 4.0
#: From this share on, a long centreline is not there by chance.
_SURE_SHARE = 0.75
#: Another place is clearly better if the mean over the bands is higher by this much.
_CLEAR_GAIN = 0.15
#: So many frames are searched for the place of a mask that lies on no vessel.
_MOST_FRAMES = 60
_TURNS = {
    2: "flipped left to right",
    3: "turned by 180°",
    4: "flipped top to bottom",
    5: "transposed",
    6: "turned clockwise",
    7: "transposed and turned by 180°",
    8: "turned anticlockwise",
}


@dataclass(frozen=True)
class Doubt:
    sentence: str
    #: False where the mask's own vessels may just be too faint to see.
    is_certain: bool


class MaskFit:
    """Compares masks with the frames of one run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._zoom = min(1.0, _WORKING_SIDE_PX / max(run.frame_shape))
        self._bands = memo(self._find_bands, _MOST_FRAMES + 8)

    def turned_to_fit(self, stored: StoredMask, orientations: tuple[int, ...]) -> StoredMask:
        """Take the first orientation that has the right shape, unless only a later one fits."""
        turned = map(stored.turned, dict.fromkeys(orientations))
        readings = [each for each in turned if each.classes.shape == self._run.frame_shape]
        if not readings:
            raise wrong_size(self._run.frame_shape)
        if len(readings) > 1 and self._is_long(lines := _points(skeletonize(readings[0].mask))):
            others = (_points(skeletonize(each.mask)) for each in readings[1:])
            shares = [self._shares(stored.frame, line).max() for line in (lines, *others)]
            if shares[0] < _SURE_SHARE <= max(shares):
                return readings[np.argmax(shares)]
        return readings[0]

    def doubt(self, stored: StoredMask) -> Doubt | None:
        """Say why a mask seems misplaced; None if it does not."""
        index, line = stored.frame, skeletonize(stored.mask)
        # A blank frame gives no value anyway, and says why.
        if min(line.shape) < _LEAST_SIDE_PX or not (line.any() and self._bands(index).any()):
            return None
        problem = f"mask of frame {index} does not lie on the frame's vessels"
        own = self._shares(index, points := _points(line))
        is_on_vessels = self._is_on_vessels(index, points)
        # A short line finds a darker place by chance.
        if self._is_long(points) and own.mean() + _CLEAR_GAIN < 1:
            places = self._other_places(index, line, everywhere=not is_on_vessels)
            how, best = max(places, key=lambda place: place[1].mean())
            opposite = self._shares(index, points, sign=-1)
            if opposite.mean() > best.mean() and opposite.max() >= _LEAST_SHARE:
                return None  # it is the run's polarity that is wrong, which changes no CNR
            if best.mean() > own.mean() + _CLEAR_GAIN and best.max() >= _SURE_SHARE:
                return Doubt(f"The {problem}; it fits better {how}.", is_certain=True)
        if not is_on_vessels:
            return Doubt(f"The {problem}.", is_certain=False)
        parts = (_points(line & pixels) for _, pixels in stored.vessels())
        if any(self._is_long(part) and not self._is_on_vessels(index, part) for part in parts):
            return Doubt(f"One vessel in the {problem}.", is_certain=True)
        return None

    def _is_on_vessels(self, index: int, points: Indices) -> bool:
        if (own := self._shares(index, points)).max() >= _LEAST_SHARE:
            return True
        beside = np.array([*self._shifted_shares(index, points, step_px=6)])
        return bool((own > beside.mean(axis=0) + _LEAST_DEVIATIONS * beside.std(axis=0)).any())

    def _is_long(self, points: Indices) -> bool:
        return len(points) >= max(self._run.frame_shape) / 2

    def _other_places(
        self, index: int, line: Mask, *, everywhere: bool
    ) -> Iterator[tuple[str, Array]]:
        """The line on nearby frames, or on frames `everywhere` in the run; turned; and shifted."""
        points, count = _points(line), self._run.frame_count
        others = set(range(max(index - 2, 0), min(index + 3, count)))
        for other in sorted(
            others.union(spread_indices(count, _MOST_FRAMES) if everywhere else ())
        ):
            yield f"on frame {other}", self._shares(other, points)
        for orientation, words in _TURNS.items():
            if (turned := upright(line, orientation)).shape == line.shape:
                yield f"when {words}", self._shares(index, _points(turned))
        for shares in self._shifted_shares(index, points, step_px=3):
            yield "when shifted", shares

    def _shifted_shares(self, index: int, points: Indices, step_px: int) -> Iterator[Array]:
        for shift in product(np.arange(-5, 6) * step_px / self._zoom, repeat=2):
            if any(shift):
                yield self._shares(index, points + shift)

    def _shares(self, index: int, points: Array, sign: int = 1) -> Array:
        """For each band, the share of (n, 2) points that lie on vessels."""
        bands = self._bands(index)
        cells = ((points + 0.5) * self._zoom).astype(int).clip(0, np.subtract(bands.shape[1:], 1))
        return np.asarray((bands[:, *cells.T] == sign).mean(axis=1))

    def _find_bands(self, index: int) -> Array:
        """(bands, Y, X): 1 where the frame looks most like a vessel, and -1 where least."""
        frame = np.nan_to_num(np.asarray(self._run.frames[index], np.float32), posinf=0, neginf=0)
        rows, columns = (round(side * self._zoom) for side in frame.shape)
        image = resized(-frame if self._run.bright_contrast else frame, (rows, columns))
        if is_blank(image):
            return np.zeros((len(_SIGMAS_PX) - 1, rows, columns), np.int8)
        bands = []
        for fine, broad in pairwise(blur(image, sigma) for sigma in _SIGMAS_PX):
            depth = broad - fine
            low, high = np.quantile(depth[::3, ::3], [_VESSEL_SHARE, 1 - _VESSEL_SHARE])
            bands.append((depth > high).astype(np.int8) - (depth < low))
        return np.array(bands)


def _points(line: Mask) -> Indices:
    return np.transpose(np.divmod(np.flatnonzero(line), line.shape[1]))
