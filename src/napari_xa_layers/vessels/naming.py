"""What the naming network says of each place in a frame, before the tree puts that in order."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from napari_xa_layers.core.frames import Array, Image, Indices
from napari_xa_layers.core.network import padded_for_network, run_network_on_batch
from napari_xa_layers.vessels.finder import Detection
from napari_xa_layers.vessels.network_input import namer_input

#: The frame is read at each of these sizes, as the field of view is not known.
_SIDES_PX = (128, 160, 192)


@dataclass(frozen=True, eq=False)
class Naming:
    _cells_shape: tuple[int, ...]
    #: (outputs, rows, columns) for each size. The last output is for a coronary tree.
    _logits: list[Image]

    @classmethod
    def of(cls, found: Detection) -> Self:
        logits = []
        for side_px in _SIDES_PX:
            planes = namer_input(found.detail, found.vessel, found.device, side_px)
            batch = padded_for_network(planes, "constant")[None]
            output = run_network_on_batch(__package__, "namer.onnx", batch)[0]
            logits.append(output[:, : planes.shape[1], : planes.shape[2]])
        return cls(found.vessel.shape, logits)

    def chances(self, cells: Indices) -> Array:
        """Return how likely each of (n, 2) cells has each of `syntax.NAMES`."""
        return np.asarray(special.softmax(self._at(cells)[..., :-1], axis=-1).mean(axis=0))

    def coronary_chance(self, cells: Indices) -> float:
        """Return how likely the vessels at these cells are a coronary tree."""
        return float(special.expit(self._at(cells)[..., -1]).mean())

    def _at(self, cells: Indices) -> Array:
        shares = (cells + 0.5) / self._cells_shape
        return np.array([own[:, *(shares * own.shape[1:]).astype(int).T].T for own in self._logits])
