"""Where vessels go from one frame to the next. Everything that follows an artery uses this."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial.distance import cdist

from napari_xa_layers.core.frames import Array, Image, Indices
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.vessels.segmentation.finder import PATTERN_CELLS, Detection

# Lengths are in the pattern's cells, which are about 0.56 mm in a coronary run.
#: Each tile of this side that holds a vessel gets a shift of its own.
_TILE = 8
#: The furthest that a vessel is looked for.
_REACH = 32
#: Tiles within each distance are taken to move alike, give or take the slack.
_NEIGHBOURHOODS = ((7.0, 0), (21.0, 2), (62.0, 5))
#: What the furthest shift costs, where a perfect match gains 1 in each neighbourhood.
_FAR_COST = 0.1
_STRENGTH_COST = 0.5
#: A point takes its shift from the tiles about this near.
_BLEND = 4.0


@dataclass(frozen=True, eq=False)
class VesselMotion:
    """How the vessels and devices of one frame move on the way to another of the same run."""

    _source: Detection
    #: (n, 2) each, in the network's cells.
    _places: Array
    _shifts: Array

    @classmethod
    def between(cls, source: Detection, target: Detection, near: Any = None) -> Self:
        """Follow all that the source shows or, in less time, what lies at the pixels `near`."""
        cells = np.argwhere(source.tube_cells) if near is None else source.to_cells(near)
        if not len(cells):
            return cls(source, np.zeros((1, 2)), np.zeros((1, 2)))
        span = _TILE * PATTERN_CELLS
        _, first, tile_of = np.unique(cells // span @ [1 << 16, 1], True, True)
        places = (
            np.transpose([np.bincount(tile_of, axis) for axis in cells.T])
            / np.bincount(tile_of)[:, None]
        )
        corners = cells[first] // span * _TILE
        shifts = _best_shifts(source.pattern, target.pattern, corners, places / PATTERN_CELLS)
        return cls(source, places, PATTERN_CELLS * shifts)

    def moved(self, pixels: Any) -> Array:
        """Return where (n, 2) pixels of the source lie in the target; that may be outside it."""
        pixels, cells_per_px = np.reshape(pixels, (-1, 2)), self._source.cells_per_px
        cells = (pixels - self._source.box[:2]) * cells_per_px
        return np.asarray(pixels + self._shifts_at(cells) / cells_per_px)

    def moved_cells(self, cells: Indices) -> Indices:
        """The same on the network's cells, without those that leave the frame."""
        moved = np.rint(cells + self._shifts_at(cells)).astype(int)
        return np.asarray(moved[((moved >= 0) & (moved < self._source.vessel.shape)).all(axis=1)])

    def _shifts_at(self, cells: Array) -> Array:
        shifts = np.empty((len(cells), 2))
        _blend(
            np.ascontiguousarray(cells, float),
            self._places.T.copy(),
            self._shifts.T.astype(float, "C"),
            shifts,
        )
        return shifts


def _best_shifts(source: Image, target: Image, corners: Indices, places: Array) -> Array:
    """A stretch of vessel matches anywhere along itself, so its neighbours have a say."""
    side = 2 * _REACH + 1
    matches, energies = np.zeros((len(corners), side, side), np.float32), np.zeros(len(corners))
    target = np.pad(target, _REACH)
    _correlate(source, target, corners, matches, energies)
    # As in a sum of squared differences; else a stenosis would match a healthy stretch best.
    strength = _TILE**2 * ndimage.uniform_filter(target**2, _TILE, origin=-_TILE // 2)
    matches -= _STRENGTH_COST * sliding_window_view(strength, (side, side))[tuple(corners.T)]
    offsets = np.indices((side, side)).reshape(2, -1).T - _REACH
    support = (-_FAR_COST * (offsets**2).sum(axis=1) / _REACH**2).astype(np.float32)
    apart, widened = cdist(places, places), 0
    for distance, slack in _NEIGHBOURHOODS:
        for _ in range(slack - widened):
            _widen_peaks(matches)
        weights, widened = np.exp(-0.5 * (apart / distance) ** 2), slack
        weights /= (weights @ energies + 1)[:, None]
        # Weights too small to matter would be denormal, which is slow.
        weights = np.where(weights > 1e-9, weights, 0).astype(np.float32)
        support = support + weights @ matches.reshape(len(corners), -1)
    return np.asarray(offsets[support.argmax(axis=1)])


@kernel
def _blend(cells: Array, places: Array, shifts: Array, blended: Array) -> None:
    """Give each cell a mean of the tiles' shifts, which are (2, n), weighted by their nearness."""
    scale = 1 / (2 * _BLEND * PATTERN_CELLS) ** 2
    for cell in range(len(cells)):
        row, column = cells[cell, 0], cells[cell, 1]
        total = down = right = 0.0
        for tile in range(places.shape[1]):
            apart = 1 + scale * ((places[0, tile] - row) ** 2 + (places[1, tile] - column) ** 2)
            weight = 1 / apart**4
            total += weight
            down += weight * shifts[0, tile]
            right += weight * shifts[1, tile]
        blended[cell, 0], blended[cell, 1] = down / total, right / total


@kernel
def _correlate(
    source: Image, padded_target: Image, corners: Indices, matches: Image, energies: Array
) -> None:
    side = matches.shape[1]
    for tile in range(len(corners)):
        top, left = corners[tile]
        for row in range(top, min(top + _TILE, source.shape[0])):
            for column in range(left, min(left + _TILE, source.shape[1])):
                value = source[row, column]
                energies[tile] += value * value
                for down in range(side):
                    sums, values = matches[tile, down], padded_target[row + down, column:]
                    for right in range(side):
                        sums[right] += value * values[right]


@kernel
def _widen_peaks(matches: Image) -> None:
    """Give each shift the best match of the 3 × 3 around it."""
    side = matches.shape[1]
    tall = np.empty((side, side + 2), np.float32)
    for match in matches:
        for row in range(side):
            upper, values, lower = match[max(row - 1, 0)], match[row], match[min(row + 1, side - 1)]
            middle = tall[row, 1:]
            for column in range(side):
                middle[column] = max(upper[column], values[column], lower[column])
            tall[row, 0], tall[row, -1] = middle[0], middle[side - 1]
        for row in range(side):
            values, left, middle, right = match[row], tall[row], tall[row, 1:], tall[row, 2:]
            for column in range(side):
                values[column] = max(left[column], middle[column], right[column])
