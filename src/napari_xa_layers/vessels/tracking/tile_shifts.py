"""The shift of each tile of one pattern that matches another pattern best.

A stretch of vessel matches anywhere along itself, so the tiles around it have a say.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel

# Lengths are in the pattern's cells, which are about 0.56 mm in a coronary run.
#: The kernel's inner loop is written out for this side.
TILE = 8
#: The furthest that a vessel is looked for.
_REACH = 32
#: Tiles within each distance are taken to move alike, give or take the slack.
_DISTANCES, _SLACKS = (7.0, 21.0, 62.0), (0, 2, 5)
#: What the furthest shift costs, where a perfect match gains 1 in each neighbourhood.
_FAR_COST = 0.1
_STRENGTH_COST = 0.5

#: A tile's matches are one flat table, with a row for each shift down. Spare rows and columns fill
#: it up to whole blocks, and keep a widened peak from spilling into the next row.
_SIDE, _ROWS, _COLUMNS, _BLOCK = 2 * _REACH + 1, 68, 72, 4
_NO_MATCH = np.float32(-1e9)
_PLACES = np.indices((_ROWS, _COLUMNS)).reshape(2, -1).T
_SHIFTS = _PLACES - _REACH
_IN_BLOCK = np.flatnonzero((_PLACES < _BLOCK).all(axis=1))
_COSTS = np.where(
    (_PLACES < _SIDE).all(axis=1), _FAR_COST * (_SHIFTS**2).sum(axis=1) / _REACH**2, -_NO_MATCH
).astype(np.float32)
_LEAST_COSTS = _COSTS.reshape(_ROWS // _BLOCK, _BLOCK, -1, _BLOCK).min(axis=(1, 3)).ravel()


def best_shifts(source: Image, target: Image, corners: Indices, places: Array) -> Array:
    """Return (n, 2) shifts for the tiles with these top left corners, and vessels at these places.

    The best matches in a block of shifts set a limit to the support of any shift in it. That rules
    out most blocks, which changes no result.
    """
    source, target = np.pad(source, (0, TILE)), np.pad(target, (_REACH, _REACH + TILE))
    # As in a sum of squared differences; else a stenosis would match a healthy stretch best.
    strength = TILE**2 * ndimage.uniform_filter(target**2, TILE, origin=-TILE // 2)
    matches = np.empty((len(_SLACKS) * len(corners), len(_SHIFTS)), np.float32)
    _match(source, target, _STRENGTH_COST * strength, corners, matches)
    block_peaks = np.empty((len(matches), len(_LEAST_COSTS)), np.float32)
    _block_maxima(matches, block_peaks)
    weights = _weights(source, corners, places)
    limits = weights @ block_peaks - _LEAST_COSTS
    support, best = np.full(len(corners), _NO_MATCH), np.zeros(len(corners), np.intp)
    # Each tile's likeliest block comes first, and then all that could still do better.
    _try_blocks(limits == limits.max(axis=1)[:, None], weights, matches, _COSTS, support, best)
    _try_blocks(limits > support[:, None], weights, matches, _COSTS, support, best)
    return np.asarray(_SHIFTS[best])


def _weights(source: Image, corners: Indices, places: Array) -> Image:
    """The say of every tile in each tile's shift, with the neighbourhoods side by side."""
    tiles = np.lib.stride_tricks.sliding_window_view(source, (TILE, TILE))[tuple(corners.T)]
    energies = (tiles**2).sum(axis=(1, 2))
    exponents = cdist(places, places, "sqeuclidean").astype(np.float32) / -2
    # Weights too small to matter would be denormal, which is slow.
    nearness = (np.exp(np.maximum(exponents / distance**2, -25)) for distance in _DISTANCES)
    return np.hstack([near / (near @ energies + 1)[:, None] for near in nearness])


@kernel
def _match(source: Image, target: Image, penalty: Image, corners: Indices, matches: Image) -> None:
    """Fill a row for each slack and tile: the best match within the slack of each shift."""
    window = np.zeros((_COLUMNS + 1) * _COLUMNS, np.float32)
    own = np.full((_ROWS + 2) * _COLUMNS, _NO_MATCH)
    table, tall, size = own[_COLUMNS:], own.copy(), matches.shape[1]
    for tile in range(len(corners)):
        top, left = corners[tile]
        for row in range(_COLUMNS):
            _copy(target[top + row, left:], window[row * _COLUMNS :], _COLUMNS)
        table[:size] = 0
        for row in range(TILE):
            _add_products(source[top + row, left:], window[row * _COLUMNS :], table)
        for row in range(_SIDE):
            sums, penalties = table[row * _COLUMNS :], penalty[top + row, left:]
            for column in range(_SIDE):
                sums[column] -= penalties[column]
            for column in range(_SIDE, _COLUMNS):
                sums[column] = _NO_MATCH
        table[_SIDE * _COLUMNS :] = _NO_MATCH
        widened = 0
        for level, slack in enumerate(_SLACKS):
            for _ in range(slack - widened):
                _largest_of(own, table, table[_COLUMNS:], tall[1:], size)
                _largest_of(tall, tall[1:], tall[2:], table, size)
            widened = slack
            _copy(table, matches[level * len(corners) + tile], size)


@kernel
def _add_products(values: Image, window: Image, sums: Image) -> None:
    """Add the correlation with one row of a tile."""
    a, b, c, d, e, f, g, h = values[:TILE]
    for at in range(_SIDE * _COLUMNS):
        sums[at] += (
            a * window[at]
            + b * window[at + 1]
            + c * window[at + 2]
            + d * window[at + 3]
            + e * window[at + 4]
            + f * window[at + 5]
            + g * window[at + 6]
            + h * window[at + 7]
        )


@kernel
def _largest_of(first: Image, second: Image, third: Image, largest: Image, count: int) -> None:
    for at in range(count):
        largest[at] = max(first[at], second[at], third[at])


@kernel
def _copy(values: Image, target: Image, count: int) -> None:
    """Numba's assignment of slices is slow, and slow to compile."""
    for at in range(count):
        target[at] = values[at]


@kernel
def _block_maxima(matches: Image, maxima: Image) -> None:
    wide = np.empty(_ROWS * _COLUMNS // _BLOCK, np.float32)
    step = _COLUMNS // _BLOCK
    for tile in range(len(matches)):
        table, peaks = matches[tile], maxima[tile]
        for at in range(len(wide)):
            wide[at] = max(table[4 * at], table[4 * at + 1], table[4 * at + 2], table[4 * at + 3])
        for row in range(_ROWS // _BLOCK):
            for column in range(step):
                at = 4 * row * step + column
                peaks[row * step + column] = max(
                    wide[at], wide[at + step], wide[at + 2 * step], wide[at + 3 * step]
                )


@kernel
def _try_blocks(
    is_wanted: Mask, weights: Image, matches: Image, costs: Image, support: Image, best: Indices
) -> None:
    """Raise each tile's `support` and note its `best` shift, from the blocks that it wants."""
    own = np.empty((_BLOCK**2, len(matches)), np.float32)
    for block in range(is_wanted.shape[1]):
        top, left = divmod(block, _COLUMNS // _BLOCK)
        corner, is_gathered = _BLOCK * (top * _COLUMNS + left), False
        for tile in range(len(weights)):
            if not is_wanted[tile, block]:
                continue
            if not is_gathered:
                for other in range(len(matches)):
                    for at in range(_BLOCK**2):
                        own[at, other] = matches[other, corner + _IN_BLOCK[at]]
                is_gathered = True
            for at in range(_BLOCK**2):
                total = -costs[corner + _IN_BLOCK[at]]
                for other in range(len(matches)):
                    total += weights[tile, other] * own[at, other]
                if total > support[tile]:
                    support[tile], best[tile] = total, corner + _IN_BLOCK[at]
