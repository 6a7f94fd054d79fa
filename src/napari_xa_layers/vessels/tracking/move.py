"""A smooth field of shifts, from those of some places: Gaussian-process regression."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.vessels.tracking.search import REACH

#: In nodes: how far places usually move against each other, if they lie the second apart.
_SPREAD, _APART = 5.0, 30.0


@dataclass(frozen=True, eq=False)
class Move:
    #: (n, 2) each, in nodes.
    places: Array
    shifts: Array
    #: (n, 2, 2): the covariance of each shift's error.
    doubts: Array

    def at(self, nodes: Array) -> Array:
        """Return the shifts of any (m, 2) nodes."""
        # Blocks keep the table of covariances small.
        blocks, weights = np.array_split(nodes, len(nodes) // 512 + 1), self._weights.astype("f4")
        own = np.vstack([self._likeness(block) @ weights for block in blocks])
        return np.asarray(own + REACH**2 * self._weights.sum(axis=0))

    def reversed(self) -> Self:
        return type(self)(self.places + self.at(self.places), -self.shifts, self.doubts)

    @cached_property
    def _weights(self) -> Array:
        # All places may also move together, as far as is sought.
        count, shared = len(self.places), self._likeness(self.places).astype(float) + REACH**2
        total = np.zeros((count, 2, count, 2))
        total[:, 0, :, 0] = total[:, 1, :, 1] = shared
        total[range(count), :, range(count)] += self.doubts
        return np.linalg.solve(total.reshape(2 * count, -1), self.shifts.ravel()).reshape(-1, 2)

    def _likeness(self, nodes: Array) -> Image:
        """The covariance of each node's shift with that of each place."""
        likeness = np.empty((len(nodes), len(self.places)), np.float32)
        _fill_likeness(nodes.astype("f4", "C"), self.places.T.astype("f4", "C"), likeness)
        return likeness


@kernel
def _fill_likeness(nodes: Image, places: Image, likeness: Image) -> None:
    scale, near = np.float32(_SPREAD**2 * _APART), np.float32(_APART**2)
    rows, columns = places[0], places[1]
    for node in range(len(nodes)):
        row, column, own = nodes[node, 0], nodes[node, 1], likeness[node]
        for at in range(len(rows)):
            down, right = rows[at] - row, columns[at] - column
            own[at] = scale / np.sqrt(near + down * down + right * right)
