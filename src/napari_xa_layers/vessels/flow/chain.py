"""Where a chain of short, stiff pieces of vessel fits a picture best. All shifts are tried."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel

#: A probe is the mean of this many sections, and a piece has this many.
_PROBE_SECTIONS, PIECE_SECTIONS = 4, 12
_STRIDE_CELLS = 2
#: Two neighbouring pieces differ in their shift by at most this many strides.
_MOST_BEND = 4
#: A probe of the expected depth gains 1, less the first share. No probe counts as paler
#: than the second.
_SEEN_SHARE, _PALEST_SHARE = 0.25, -0.3
#: What it costs, for each square cell, that neighbouring pieces shift differently.
_BEND_COST = 0.03
#: What is more than this many times as dark as the full vessel may hide it.
HIDING_SHARE = 1.5


@dataclass(frozen=True, eq=False)
class Fit:
    #: (pieces, 2) cells. A piece beyond the front moves like the last one before it.
    shifts: Array
    #: How many pieces lie before the front.
    filled_count: int
    score: float


def likeness_maps(
    picture: Image, is_known: Mask, samples: Indices, full: Array, share: float, reach: int
) -> Image:
    """Return how much each piece looks like its vessel at each shift, (pieces, side, side).

    `samples` is (n, 3, 2): the cells of each section's middle and of its two banks. A section is
    expected to have this `share` of its `full` depth. Shifts go up to `reach` strides each way.
    """
    side = 2 * reach + 1
    maps = np.zeros((-(-len(samples) // PIECE_SECTIONS), side, side), np.float32)
    corners = np.ascontiguousarray(samples - reach * _STRIDE_CELLS)
    _add_likeness(picture, is_known, corners, share * full, HIDING_SHARE / share, maps)
    return maps


def best_fit(maps: Image, usual_shift: float, front: int | None) -> Fit:
    """With `front`, the agent reaches from the first piece to that one at the most."""
    offsets = _STRIDE_CELLS * (np.arange(maps.shape[1]) - maps.shape[1] // 2)
    totals = maps[:front].copy()
    totals[0] -= shift_cost(np.hypot(offsets[:, None], offsets), usual_shift)
    bends = _BEND_COST * (_STRIDE_CELLS * np.arange(-_MOST_BEND, _MOST_BEND + 1, dtype="f4")) ** 2
    _accumulate(totals, bends)
    last = len(totals) - 1 if front is None else int(totals.max(axis=(1, 2)).argmax())
    if (score := float(totals[last].max())) <= 0:
        return Fit(np.zeros((len(maps), 2)), 0, 0.0)
    places = np.empty((len(maps), 2), np.intp)
    places[last:] = divmod(int(totals[last].argmax()), len(offsets))
    _trace_back(totals[: last + 1], bends, places)
    return Fit(offsets[places].astype(float), last + 1, score)


def shift_cost(distance: Any, usual: float) -> Any:
    """It grows slowly, as the table may be panned."""
    return np.log1p((distance / usual) ** 2)


@kernel
def _add_likeness(
    picture: Image, is_known: Mask, corners: Indices, expected: Array, hiding: float, maps: Image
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
                    depth = max((core - max(a, b)) * scale, _PALEST_SHARE)
                    excess = max((max(core, a, b) - min(core, a, b)) * scale - hiding, 0.0)
                    # More than the expected depth adds only enough to find the middle.
                    likeness = min(depth, 0.75 + depth / 4) - _SEEN_SHARE
                    own[down, right] += likeness / (1 + excess * excess)


@kernel
def _accumulate(totals: Image, bends: Image) -> None:
    """Add to each piece the best that those before it can reach, less the bend between."""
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
