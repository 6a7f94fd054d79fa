"""Where the finder's vessels go from one frame to another, for masks, traces and regions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.filters import cells_of
from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.vessels.segmentation.finder import PATTERN_CELLS, Detection
from napari_xa_layers.vessels.tracking.tile_shifts import TILE, best_shifts

# Lengths are in the pattern's cells, which are about 0.56 mm in a coronary run.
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
        cells = cells_of(source.tube_cells) if near is None else source.to_cells(near)
        if not len(cells):
            return cls(source, np.zeros((1, 2)), np.zeros((1, 2)))
        span = TILE * PATTERN_CELLS
        _, first, tile_of = np.unique(cells // span @ [1 << 16, 1], True, True)
        places = (
            np.transpose([np.bincount(tile_of, axis) for axis in cells.T])
            / np.bincount(tile_of)[:, None]
        )
        corners = cells[first] // span * TILE
        shifts = best_shifts(source.pattern, target.pattern, corners, places / PATTERN_CELLS)
        return cls(source, places, PATTERN_CELLS * shifts)

    def reversed(self) -> Self:
        """Return the way back, from the target to the source."""
        return type(self)(self._source, self._places + self._shifts, -self._shifts)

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
