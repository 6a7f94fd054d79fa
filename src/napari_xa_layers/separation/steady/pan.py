"""Finding how far the table has moved the anatomy, and moving images with it."""

import numpy as np
from scipy import fft

from napari_xa_layers.core.filters import Pair, blur, shrink
from napari_xa_layers.core.frames import Array, Image

_FEWEST_CELLS = 32
#: A match must stand this many standard deviations above the matches of all other shifts.
_LEAST_PROMINENCE = 7.0


def find_shift(before: Image, now: Image) -> tuple[float, float]:
    """Return the (rows, columns) that carry one pattern onto another; zeros if unsure."""
    if min(now.shape) < _FEWEST_CELLS:
        return 0.0, 0.0
    before, now = _texture(before), _texture(now)
    shape = [fft.next_fast_len(side, real=True) for side in now.shape]
    match = fft.irfft2(fft.rfft2(now, shape) * fft.rfft2(before, shape).conj(), shape)
    row, column = np.unravel_index(np.argmax(match), match.shape)
    if match[row, column] <= _LEAST_PROMINENCE * match.std():
        return 0.0, 0.0
    return 2 * _peak(match[:, column], int(row)), 2 * _peak(match[row], int(column))


def shifted(image: Array, shift: Pair) -> Array:
    """Move an image by whole (rows, columns), with zeros where it comes into view."""
    moved = np.zeros_like(image)
    target = tuple(slice(max(step, 0), step if step < 0 else None) for step in shift)
    source = tuple(slice(max(-step, 0), -step if step > 0 else None) for step in shift)
    moved[target] = image[source]
    return moved


def shifted_roughly(image: Array, shift_px: Pair, factors: Pair) -> Array:
    """Move cells by the whole number of cells that is nearest to a shift in pixels."""
    return shifted(image, (round(shift_px[0] / factors[0]), round(shift_px[1] / factors[1])))


def shifted_smoothly(image: Image, shift_px: Pair, factors: Pair) -> Image:
    """Move cells by a shift in pixels. Cubic weights keep a long pan from blurring them."""
    (rows, down), (columns, right) = map(divmod, shift_px, factors)
    image = shifted(image, (rows, columns))
    for (row_step, column_step), t in [((1, 0), down / factors[0]), ((0, 1), right / factors[1])]:
        if t:
            weights = {-1: -t * (1 - t) ** 2 / 2, 1: t * (1 + t * (4 - 3 * t)) / 2}
            weights[2] = -t * t * (1 - t) / 2
            moved = image * np.float32(1 - sum(weights.values()))
            for step, weight in weights.items():
                moved += weight * shifted(image, (step * row_step, step * column_step))
            image = moved
    return image


def _texture(image: Image) -> Image:
    """The fine pattern at half size, with its strength flattened so that no wire outvotes it."""
    half = shrink(image)
    pattern = half - blur(half, 1.2)
    strength = np.abs(pattern)
    texture: Image = pattern / (strength + strength.mean() + np.float32(1e-12))
    return texture


def _peak(match: Array, index: int) -> float:
    """The top of the parabola through a peak and its neighbours, as a signed shift."""
    before, top, after = match.take([index - 1, index, index + 1], mode="wrap")
    fraction = 0.5 * (after - before) / max(2 * top - before - after, 1e-12)
    return float((index + len(match) // 2) % len(match) - len(match) // 2 + fraction)
