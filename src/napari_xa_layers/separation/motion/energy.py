"""The energy that motion layers minimise, as its gradient and a bound on its curvature.

E = Σ ρ(WL − I) / T + smoothness · R(L) + sparsity · Σ L, the last sum over all layers but the
stillest, which are also kept from going negative. ρ and R follow Fischer et al. 2015
(doi:10.1007/978-3-319-19992-4_22). The last term is ours: shading that no motion reveals could
lie in any layer, and this gives it to the stillest.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from napari_xa_layers.core.frames import Image
from napari_xa_layers.core.kernels import run_blocks
from napari_xa_layers.separation.motion import loops
from napari_xa_layers.separation.motion.fields import Motion, stacked_nodes

DataTerm = Literal["l2", "l1", "robust"]
Prior = Literal["none", "tikhonov", "tv", "bilateral-tv"]

#: ε: steps between pixels below this are smoothed as Tikhonov would.
EDGE_KNEE = 0.001

_HALF_WINDOW = [
    (down, right) for down in range(3) for right in range(-2, 3) if (down, right) > (0, 0)
]
_FALL_OFF = [0.7 ** (down + abs(right)) for down, right in _HALF_WINDOW]
BILATERAL_WEIGHTS = {
    offset: 2 * weight / sum(_FALL_OFF)
    for offset, weight in zip(_HALF_WINDOW, _FALL_OFF, strict=True)
}
_FRAME_BLOCKS = 4


class EnergySettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The choice of energy."""

    data_term: DataTerm = "robust"
    prior: Prior = "bilateral-tv"
    exponent: float = Field(0.25, gt=0, le=1)
    #: τ: residuals below this count as noise.
    noise_level: float = Field(0.004, ge=1e-5, le=1)
    smoothness: float = Field(0.012, ge=0, le=100)
    sparsity: float = Field(0.002, ge=0, le=1)
    non_negative: bool = True

    @property
    def power(self) -> float:
        """c in ρ(r) = τ/(2c) · ((1 + r²/τ²)^c − 1)."""
        return {"l2": 1.0, "l1": 0.5, "robust": self.exponent}[self.data_term]


class Energy:
    """The energy of layers for given (T, Y, X) frames; `trust` weighs their pixels from 0 to 1."""

    def __init__(
        self,
        frames: Image,
        motions: Sequence[Motion],
        settings: EnergySettings,
        trust: Image | None = None,
    ) -> None:
        self.settings = settings
        self._frames = np.ascontiguousarray(frames)
        self._trust = np.ones_like(self._frames[:1]) if trust is None else trust
        self._nodes = stacked_nodes(motions)
        travel = np.array([np.abs(motion.nodes).mean() for motion in motions])
        self._moves = travel > 0
        self.stillest = int(travel.argmin())

    def slopes(self, layers: Image) -> tuple[Image, Image]:
        """Return the gradient, and the curvature of a separable parabola that lies above E."""
        sums = self._data_sums(layers)
        slope = sums[..., 0] / np.float32(len(self._frames))
        bend = sums[..., 1] * np.float32(len(layers) / len(self._frames))
        for n, layer in enumerate(layers):
            _add_prior_slopes(layer, self.settings, slope[n], bend[n])
            if n != self.stillest:
                slope[n] += np.float32(self.settings.sparsity)
        return slope, bend

    def _data_sums(self, layers: Image) -> Image:
        edges = np.linspace(0, len(self._frames), _FRAME_BLOCKS + 1).astype(int)
        sums = np.zeros((_FRAME_BLOCKS, *layers.shape, 2), np.float32)

        def add_blocks(first: int, stop: int) -> None:
            for block in range(first, stop):
                part = slice(edges[block], edges[block + 1])
                trust = self._trust if len(self._trust) == 1 else self._trust[part]
                loops.add_data_slopes(
                    layers,
                    self._nodes[part],
                    self._moves,
                    self._frames[part],
                    trust,
                    self.settings.power,
                    self.settings.noise_level,
                    sums[block],
                )

        run_blocks(add_blocks, _FRAME_BLOCKS)
        return np.asarray(sums.sum(axis=0))


def _add_prior_slopes(layer: Image, settings: EnergySettings, slope: Image, bend: Image) -> None:
    weight = settings.smoothness
    if settings.prior == "bilateral-tv":
        for (down, right), share in BILATERAL_WEIGHTS.items():
            loops.add_pair_slopes(layer, down, right, weight * share, EDGE_KNEE, slope, bend)
    elif settings.prior != "none":
        steps = np.diff(layer, axis=0, append=layer[-1:]), np.diff(layer, append=layer[:, -1:])
        if settings.prior == "tv":
            stiffness = weight / np.sqrt(steps[0] ** 2 + steps[1] ** 2 + EDGE_KNEE**2)
        else:
            stiffness = np.full_like(layer, weight / settings.noise_level)
        for axis, step in enumerate(steps):
            # The last step along each axis is 0, so nothing rolls round the edge.
            pull, hold = stiffness * step, 2 * stiffness
            slope += np.roll(pull, 1, axis) - pull
            bend += np.roll(hold, 1, axis) + hold
