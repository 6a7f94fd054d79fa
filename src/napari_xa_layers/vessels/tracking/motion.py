"""Where the finder's vessels go from one frame to another, for masks, traces and regions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.filters import cells_of
from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.vessels.segmentation.finder import PATTERN_CELLS, Detection
from napari_xa_layers.vessels.tracking.move import Move
from napari_xa_layers.vessels.tracking.tracker import Tracker


@dataclass(frozen=True, eq=False)
class VesselMotion:
    """How the vessels and devices of one frame move on the way to another of the same run."""

    _source: Detection
    #: None if there is nothing to follow.
    _move: Move | None

    @classmethod
    def between(cls, source: Detection, target: Detection, near: Any = None) -> Self:
        """Follow all that the source shows or, in less time, what lies at the pixels `near`."""
        if near is None:
            nodes = cells_of(source.tube_cells[::PATTERN_CELLS, ::PATTERN_CELLS])
        else:
            nodes = source.to_cells(near) // PATTERN_CELLS
        if not len(nodes):
            return cls(source, None)
        return cls(source, Tracker.among(source.pattern, nodes).match(target.pattern).move)

    def reversed(self) -> Self:
        """Return the way back, from the target to the source."""
        return type(self)(self._source, self._move and self._move.reversed())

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
        return PATTERN_CELLS * self._move.at(cells / PATTERN_CELLS) if self._move else 0.0 * cells
