"""Finding how far the anatomy has moved as a whole, and moving images with it."""

import math
from functools import cached_property

import numpy as np
from scipy import fft

from napari_xa_layers.core.filters import binned, blur, median
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.kernels import kernel

#: (down, right), in the pixels of the image at hand.
Shift = tuple[float, float]

_FEWEST_CELLS = 32
#: A match must stand this many standard deviations above the matches of all other shifts.
_LEAST_PROMINENCE = 7.0
_REFINEMENTS = 4
#: A step that is shorter than this, in cells, ends the refinement.
_NEGLIGIBLE_STEP = 0.005


class Pattern:
    """An image whose shift is sought in others. What depends on it alone is computed once."""

    def __init__(self, image: Image) -> None:
        self._image = image

    def rough_shift(self, now: Image) -> Shift:
        """Return the shift that carries it onto an image, by correlation; zeros if unsure."""
        if min(now.shape) < _FEWEST_CELLS:
            return 0.0, 0.0
        shape = _fast_shape(texture := _texture(now))
        match = fft.irfft2(fft.rfft2(texture, shape) * self._spectrum, shape)
        if match.max() <= _LEAST_PROMINENCE * match.std():
            return 0.0, 0.0
        down, right = 2 * (peak_of(fft.fftshift(match)) - np.floor_divide(shape, 2))
        return float(down), float(right)

    def fitted_shift(self, now: Image, inside: Mask | None = None) -> Shift:
        """Refine `rough_shift` by Gauss–Newton steps that give new vessels almost no weight."""
        if min(now.shape) < _FEWEST_CELLS:
            return 0.0, 0.0
        shift, detail = np.array(self.rough_shift(now)), _detail(now)
        for _ in range(_REFINEMENTS):
            step = _refinement(shifted(self._detail, (shift[0], shift[1])), detail, inside)
            shift += step
            if np.abs(step).max() < _NEGLIGIBLE_STEP:
                break
        return float(shift[0]), float(shift[1])

    @cached_property
    def _spectrum(self) -> Array:
        texture = _texture(self._image)
        return np.asarray(fft.rfft2(texture, _fast_shape(texture)).conj())

    @cached_property
    def _detail(self) -> Image:
        return _detail(self._image)


def rough_shift(before: Image, now: Image) -> Shift:
    return Pattern(before).rough_shift(now)


def fitted_shift(before: Image, now: Image, inside: Mask | None = None) -> Shift:
    return Pattern(before).fitted_shift(now, inside)


def _fast_shape(image: Image) -> list[int]:
    return [fft.next_fast_len(side, real=True) for side in image.shape]


def _detail(image: Image) -> Image:
    return blur(image, 1.0) - blur(image, 4.0)


def _refinement(moved: Image, now: Image, inside: Mask | None) -> Array:
    misfit = now - moved
    spread = np.float32(4 * median(np.abs(misfit[::2, ::2])) + 1e-6)
    weight = blur(np.square(misfit / spread), 1.5)
    weight += 1
    np.divide(True if inside is None else inside, np.square(weight, out=weight), out=weight)
    # Central differences, on the cells that have all four neighbours.
    slopes = moved[2:, 1:-1] - moved[:-2, 1:-1], moved[1:-1, 2:] - moved[1:-1, :-2]
    normal, pull = np.empty((2, 2)), np.empty(2)
    for axis, slope in enumerate(slopes):
        weighted = slope * weight[1:-1, 1:-1]
        normal[axis] = [np.einsum("yx,yx->", weighted, other) / 4 for other in slopes]
        pull[axis] = np.einsum("yx,yx->", weighted, misfit[1:-1, 1:-1]) / 2
    # Nothing tells the shift along a straight edge, so a little damping holds it.
    normal += (1e-3 * np.trace(normal) + 1e-20) * np.eye(2)
    return -np.linalg.solve(normal, pull).clip(-1, 1)


def shifted(image: Image, shift: Shift) -> Image:
    """Move an image, continuing its edges. Cubic weights keep many small moves from blurring it."""
    (rows, down), (columns, right) = (_taps(step) for step in shift)
    moved = np.empty_like(image)
    width = image.shape[1]
    columns = min(max(columns, -width - 3), width)
    padded = np.empty(width + 2 * (margin := abs(columns) + 3), np.float32)
    _interpolate(image, rows, down, padded, padded[margin + columns :], right, moved)
    return moved


def peak_of(score: Array) -> Array:
    """The (row, column) of a maximum, refined between pixels by a parabola along each axis."""
    row, column = np.unravel_index(score.argmax(), score.shape)
    peak = np.array([row, column], float)
    for axis, (line, at) in enumerate([(score[:, column], row), (score[row], column)]):
        if 0 < at < len(line) - 1 and (bend := line[at - 1] - 2 * line[at] + line[at + 1]) < 0:
            peak[axis] += (line[at - 1] - line[at + 1]) / (2 * bend)
    return peak


def _texture(image: Image) -> Image:
    """The fine pattern at half size, with its contrast flattened so that no wire dominates."""
    half = binned(image, (2, 2))
    pattern = half - blur(half, 1.2)
    strength = np.abs(pattern)
    texture: Image = pattern / (strength + strength.mean() + np.float32(1e-12))
    return texture


def _taps(step: float) -> tuple[int, Array]:
    """The offset of the first of four neighbours, and their Catmull–Rom weights."""
    t = -step - math.floor(-step)
    weights = [-t * (1 - t) ** 2, 2 - t * t * (5 - 3 * t), t * (1 + t * (4 - 3 * t)), t**3 - t * t]
    return math.floor(-step) - 1, np.array(weights, np.float32) / 2


@kernel
def _interpolate(
    image: Image, rows: int, down: Array, padded: Array, source: Array, right: Array, moved: Image
) -> None:
    """Mix four rows into the middle of `padded`, then four neighbours in `source`, a view of it."""
    last, width = len(image) - 1, image.shape[1]
    margin = (len(padded) - width) // 2
    mixed = padded[margin:]
    for y in range(len(image)):
        a, b = image[min(max(y + rows, 0), last)], image[min(max(y + rows + 1, 0), last)]
        c, d = image[min(max(y + rows + 2, 0), last)], image[min(max(y + rows + 3, 0), last)]
        p, q, r, s = down[0], down[1], down[2], down[3]
        for x in range(width):
            mixed[x] = p * a[x] + q * b[x] + r * c[x] + s * d[x]
        for x in range(margin):
            padded[x], mixed[width + x] = mixed[0], mixed[width - 1]
        p, q, r, s, target = right[0], right[1], right[2], right[3], moved[y]
        for x in range(width):
            target[x] = p * source[x] + q * source[x + 1] + r * source[x + 2] + s * source[x + 3]
