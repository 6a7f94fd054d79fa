"""Finding how far the anatomy has moved as a whole, and moving images with it."""

import math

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


def rough_shift(before: Image, now: Image) -> Shift:
    """Return the shift that carries one pattern onto another, by correlation; zeros if unsure."""
    if min(now.shape) < _FEWEST_CELLS:
        return 0.0, 0.0
    before, now = _texture(before), _texture(now)
    shape = [fft.next_fast_len(side, real=True) for side in now.shape]
    match = fft.irfft2(fft.rfft2(now, shape) * fft.rfft2(before, shape).conj(), shape)
    if match.max() <= _LEAST_PROMINENCE * match.std():
        return 0.0, 0.0
    down, right = 2 * (peak_of(fft.fftshift(match)) - np.floor_divide(shape, 2))
    return float(down), float(right)


def fitted_shift(before: Image, now: Image, inside: Mask | None = None) -> Shift:
    """Refine `rough_shift` by Gauss–Newton steps in which new vessels have next to no say."""
    if min(now.shape) < _FEWEST_CELLS:
        return 0.0, 0.0
    shift = np.array(rough_shift(before, now))
    before, now = (blur(image, 1.0) - blur(image, 4.0) for image in (before, now))
    for _ in range(_REFINEMENTS):
        moved = shifted(before, (shift[0], shift[1]))
        misfit = now - moved
        spread = np.float32(4 * median(np.abs(misfit[::2, ::2])) + 1e-6)
        weight = 1 / (1 + blur((misfit / spread) ** 2, 1.5)) ** 2
        weight *= True if inside is None else inside
        slopes = np.reshape(np.gradient(moved), (2, -1))
        weighted = slopes * weight.ravel()
        normal = np.einsum("ip,jp->ij", weighted, slopes).astype(float)
        # Nothing tells the shift along a straight edge, so a little damping holds it.
        normal += (1e-3 * np.trace(normal) + 1e-20) * np.eye(2)
        shift -= np.linalg.solve(normal, np.einsum("ip,p->i", weighted, misfit.ravel())).clip(-1, 1)
    return float(shift[0]), float(shift[1])


def shifted(image: Image, shift: Shift) -> Image:
    """Move an image, continuing its edges. Cubic weights keep many small moves from blurring it."""
    (rows, down), (columns, right) = (_taps(step) for step in shift)
    moved = np.empty_like(image)
    _interpolate(image, rows, down, columns, right, moved)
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
    """The fine pattern at half size, with its strength flattened so that no wire outvotes it."""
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
    image: Image, rows: int, down: Array, columns: int, right: Array, moved: Image
) -> None:
    height, width = image.shape
    mixed, padded = np.empty(width, np.float32), np.empty(width + 3, np.float32)
    for y in range(height):
        mixed[:] = 0
        for tap in range(4):
            values, weight = image[min(max(y + rows + tap, 0), height - 1)], down[tap]
            for x in range(width):
                mixed[x] += weight * values[x]
        for x in range(width + 3):
            padded[x] = mixed[min(max(x + columns, 0), width - 1)]
        target = moved[y]
        target[:] = 0
        for tap in range(4):
            values, weight = padded[tap:], right[tap]
            for x in range(width):
                target[x] += weight * values[x]
