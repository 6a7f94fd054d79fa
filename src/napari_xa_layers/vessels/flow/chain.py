"""Fitting a vessel to a picture as a chain of short, rigid pieces, by dynamic programming."""

import numpy as np

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel

#: Each piece has this many sections. They are scored in three groups, called probes.
PIECE_SECTIONS = 12
_PROBE_SECTIONS = PIECE_SECTIONS // 3
#: Shifts are tried in strides of this many cells, and up to this many strides each way.
_STRIDE_CELLS, _REACH = 2, 22
#: How far a vessel usually moves from frame to frame, in cells.
_USUAL_MOVE = 10.0
#: Neighbouring pieces differ in their shift by at most this many strides, at this cost for each
#: square cell.
_MOST_BEND, _BEND_COST = 4, 0.03
#: The expected depth is this share of that in the traced frame, as the first agent is faint.
_EXPECTED_SHARE = 0.5
#: With less than this share of the expected depth, a probe scores below zero.
_SEEN_SHARE = 0.25
#: With over this many times the expected depth, it counts less: something darker may lie over it.
_HIDING_SHARE = 3.0


def likeness_maps(picture: Image, is_known: Mask, samples: Indices, full: Array) -> Image:
    """Return how much each piece looks like its vessel at each shift, (pieces, side, side).

    `samples` is (n, 3, 2): the cells of each section's middle and of the background on its two
    sides. `full` is each section's depth in the traced frame.
    """
    side = 2 * _REACH + 1
    maps = np.zeros((-(-len(samples) // PIECE_SECTIONS), side, side), np.float32)
    corners = np.ascontiguousarray(samples - _REACH * _STRIDE_CELLS)
    _add_likeness(picture, is_known, corners, _EXPECTED_SHARE * full, maps)
    return maps


def best_fit(maps: Image, is_filling: bool) -> tuple[Array, int]:
    """Return each piece's shift in cells, and how many pieces from the first on were found.

    While a vessel fills, the chain ends where its score is highest. The pieces beyond that are
    shifted like the last one found.
    """
    offsets = _STRIDE_CELLS * (np.arange(maps.shape[1]) - maps.shape[1] // 2)
    totals = maps.copy()
    # The cost of a move grows only slowly, because the table may be panned.
    totals[0] -= np.log1p((offsets[:, None] ** 2 + offsets**2) / _USUAL_MOVE**2)
    bends = _BEND_COST * (_STRIDE_CELLS * np.arange(-_MOST_BEND, _MOST_BEND + 1, dtype="f4")) ** 2
    _accumulate(totals, bends)
    last = int(totals.max(axis=(1, 2)).argmax()) if is_filling else len(totals) - 1
    if totals[last].max() <= 0:
        return np.zeros((len(maps), 2)), 0
    places = np.empty((len(maps), 2), np.intp)
    places[last:] = divmod(int(totals[last].argmax()), len(offsets))
    _trace_back(totals[: last + 1], bends, places)
    return offsets[places].astype(float), last + 1


@kernel
def _add_likeness(
    picture: Image, is_known: Mask, corners: Indices, expected: Array, maps: Image
) -> None:
    side, (rows, columns) = maps.shape[1], picture.shape
    sums = np.empty((3, side, side), np.float32)
    for first in range(0, len(corners), _PROBE_SECTIONS):
        stop = min(first + _PROBE_SECTIONS, len(corners))
        sums[:] = 0
        for section in range(first, stop):
            for part in range(3):
                top, left = corners[section, part]
                for down in range(side):
                    values = picture[min(max(top + _STRIDE_CELLS * down, 0), rows - 1)]
                    for right in range(side):
                        sums[part, down, right] += values[
                            np.uintp(min(max(left + _STRIDE_CELLS * right, 0), columns - 1))
                        ]
        middle = (first + stop) // 2
        scale, (top, left) = 1 / (expected[middle] * (stop - first)), corners[middle, 0]
        own = maps[first // PIECE_SECTIONS]
        for down in range(side):
            row = top + _STRIDE_CELLS * down
            for right in range(side):
                column = left + _STRIDE_CELLS * right
                if 0 <= row < rows and 0 <= column < columns and is_known[row, column]:
                    core, a, b = sums[0, down, right], sums[1, down, right], sums[2, down, right]
                    depth = max((core - max(a, b)) * scale, -_SEEN_SHARE)
                    excess = max((max(core, a, b) - min(core, a, b)) * scale - _HIDING_SHARE, 0.0)
                    # Extra depth counts little, or a darker vessel nearby would win.
                    likeness = min(depth, 0.75 + depth / 4) - _SEEN_SHARE
                    own[down, right] += likeness / (1 + excess * excess)


@kernel
def _accumulate(totals: Image, bends: Image) -> None:
    """Add to each piece's scores the best total of the pieces before it, less the bend's cost."""
    side = totals.shape[1]
    tall, best = np.empty(side, np.float32), np.empty(side, np.float32)
    for piece in range(1, len(totals)):
        for row in range(side):
            tall[:] = totals[piece - 1, row]
            for other in range(max(row - _MOST_BEND, 0), min(row + _MOST_BEND + 1, side)):
                values, cost = totals[piece - 1, other], bends[other - row + _MOST_BEND]
                for column in range(side):
                    tall[column] = max(tall[column], values[column] - cost)
            best[:] = tall
            for apart in range(1, _MOST_BEND + 1):
                cost, later, moved = bends[_MOST_BEND + apart], tall[apart:], best[apart:]
                for column in range(side - apart):
                    best[column] = max(best[column], later[column] - cost)
                for column in range(side - apart):
                    moved[column] = max(moved[column], tall[column] - cost)
            for column in range(side):
                totals[piece, row, column] += best[column]


@kernel
def _trace_back(totals: Image, bends: Image, places: Indices) -> None:
    side = totals.shape[1]
    for piece in range(len(totals) - 2, -1, -1):
        row, column = places[piece + 1]
        best = -1e30
        for down in range(max(row - _MOST_BEND, 0), min(row + _MOST_BEND + 1, side)):
            for right in range(max(column - _MOST_BEND, 0), min(column + _MOST_BEND + 1, side)):
                cost = bends[down - row + _MOST_BEND] + bends[right - column + _MOST_BEND]
                if totals[piece, down, right] - cost > best:
                    best = totals[piece, down, right] - cost
                    places[piece, 0], places[piece, 1] = down, right
