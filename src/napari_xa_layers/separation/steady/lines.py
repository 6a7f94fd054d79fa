"""Oriented line filters, and the hysteresis that joins their responses into vessels."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_xa_layers.core.filters import pad
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.kernels import kernel

_ANGLES = np.arange(8) * np.pi / 8
#: Where a filter samples along its line, in cells, and with what weight.
_STEPS = np.array([-4.5, -3.0, -1.5, 0.0, 1.5, 3.0, 4.5])
_STEP_WEIGHTS = np.array([0.06, 0.13, 0.2, 0.22], np.float32)
_REACH = 5
#: The second derivative across each direction, from those down, sideways and mixed.
_STEERING = np.stack(
    [np.cos(_ANGLES) ** 2, np.sin(_ANGLES) ** 2, -np.sin(2 * _ANGLES) / 4], axis=1
).astype(np.float32)


def line_responses(image: Image) -> tuple[Image, Image]:
    """Return the largest and smallest response of a smoothed image over all directions.

    A response is the second derivative across a direction, averaged along it. It is positive on a
    dark line about two cells wide, and negative on a bright one.
    """
    padded = pad(image, _REACH + 1)
    stride = padded.shape[1]
    largest, smallest = np.empty_like(image), np.empty_like(image)
    _filter(padded.ravel(), stride, _STEERING, _offsets(stride), _STEP_WEIGHTS, largest, smallest)
    return largest, smallest


class Hysteresis(NamedTuple):
    """Which connected stretches above `low` count as vessels."""

    low: float
    high: float
    #: The least sum of a stretch's scores beyond `high`.
    least_excess: float
    #: The least diagonal of its bounding box, in cells, unless its excess is tenfold.
    least_span: float

    def join(self, score: Image) -> Mask:
        padded = np.zeros((len(score) + 2, score.shape[1] + 2), np.float32)
        padded[1:-1, 1:-1] = score
        kept = np.zeros(padded.shape, bool)
        _flood(padded.ravel(), padded.shape[1], tuple(self), kept.ravel())
        return kept[1:-1, 1:-1].copy()


@lru_cache(maxsize=64)
def _offsets(stride: int) -> Array:
    """Each direction's samples, as offsets into rows that are laid end to end."""
    rows = np.rint(np.outer(np.sin(_ANGLES), _STEPS))
    columns = np.rint(np.outer(np.cos(_ANGLES), _STEPS))
    return np.asarray((rows + _REACH) * stride + columns + _REACH, np.int64)


@kernel
def _filter(
    flat: Array,
    stride: int,
    steering: Array,
    offsets: Array,
    weights: Array,
    largest: Image,
    smallest: Image,
) -> None:
    across = np.empty(len(flat) - 2 * stride - 2, np.float32)
    north_west, north, north_east = flat, flat[1:], flat[2:]
    west, middle, east = flat[stride:], flat[stride + 1 :], flat[stride + 2 :]
    south_west, south, south_east = (
        flat[2 * stride :],
        flat[2 * stride + 1 :],
        flat[2 * stride + 2 :],
    )
    far, mid, near, own = weights[0], weights[1], weights[2], weights[3]
    for turn in range(len(steering)):
        down, sideways, mixed = steering[turn, 0], steering[turn, 1], steering[turn, 2]
        for i in range(len(across)):
            twice = middle[i] + middle[i]
            across[i] = (
                down * (north[i] + south[i] - twice)
                + sideways * (west[i] + east[i] - twice)
                + mixed * (north_west[i] + south_east[i] - north_east[i] - south_west[i])
            )
        at = offsets[turn]
        for row in range(len(largest)):
            line, most, least = across[row * stride :], largest[row], smallest[row]
            a, b, c, d = line[at[0] :], line[at[1] :], line[at[2] :], line[at[3] :]
            e, f, g = line[at[4] :], line[at[5] :], line[at[6] :]
            if turn == 0:
                for i in range(len(most)):
                    most[i], least[i] = -1e30, 1e30
            for i in range(len(most)):
                response = far * (a[i] + g[i]) + mid * (b[i] + f[i])
                response += near * (c[i] + e[i]) + own * d[i]
                most[i], least[i] = max(most[i], response), min(least[i], response)


@kernel
def _flood(score: Array, stride: int, rule: tuple[float, ...], kept: Array) -> None:
    """Walk each stretch from a seed above `high`, clearing its scores on the way."""
    low, high, least_excess, least_span = rule
    stretch = np.empty(len(score), np.int64)
    for seed in range(len(score)):
        if score[seed] <= high:
            continue
        stretch[0], size, done, excess = seed, 1, 0, score[seed] - high
        score[seed] = 0
        while done < size:
            for row in range(-1, 2):
                for column in range(-1, 2):
                    cell = stretch[done] + row * stride + column
                    if score[cell] > low:
                        excess += max(score[cell] - high, 0.0)
                        score[cell], stretch[size] = 0, cell
                        size += 1
            done += 1
        if excess < least_excess:
            continue
        top, bottom, left, right = len(score), 0, stride, 0
        for index in range(size):
            row, column = divmod(stretch[index], stride)
            top, bottom = min(top, row), max(bottom, row)
            left, right = min(left, column), max(right, column)
        if (bottom - top) ** 2 + (
            right - left
        ) ** 2 >= least_span**2 or excess >= 10 * least_excess:
            for index in range(size):
                kept[stretch[index]] = True
