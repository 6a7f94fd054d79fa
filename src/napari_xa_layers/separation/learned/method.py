"""`learned`: each frame less a network's estimate of its background.

docs/reference/default-method.md is its model card. Only the first frames are remembered, so no
error can build up, and a vessel that rests does not fade.
"""

import numpy as np

from napari_xa_layers.core.frames import Image
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.network import run_network_on_batch
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.separation.cells import Cells
from napari_xa_layers.separation.contract import (
    Acquisition,
    Method,
    MethodSettings,
    OnlineAlgorithm,
)
from napari_xa_layers.separation.learned.network_input import UNIT, View, ground_of, network_input
from napari_xa_layers.separation.shifts import Shift, rough_shift
from napari_xa_layers.separation.wide_vessels import WideVessels

#: The first and the last of this many frames are remembered. They show two phases of the heart.
_EARLY_FRAMES = 4
#: The network halves its input five times.
_MULTIPLE_CELLS = 32
#: The ground alone erases no pale vessel, so the background stays a little nearer to it.
_SHARE_TAKEN = 0.9


class LearnedSettings(MethodSettings, frozen=True):
    """`learned` has no parameters."""


class Learned(OnlineAlgorithm[LearnedSettings, MethodInputs]):
    """Takes for background what the first frames showed too, unless it looks like a vessel."""

    def __init__(
        self, settings: LearnedSettings, acquisition: Acquisition, inputs: MethodInputs
    ) -> None:
        super().__init__(settings, acquisition, inputs)
        self._cells = Cells(acquisition)
        self._early: list[View] = []
        self._wide: WideVessels | None = None

    def update(self, frame: Image) -> Layers:
        cell_mm = self._cells.size_mm
        now = View.of(self._cells.attenuation(frame), cell_mm)
        earlier = self._early[:]
        if len(earlier) < _EARLY_FRAMES:
            self._remember(now.cells)
        first, last = self._early[0], (earlier or self._early)[-1]
        pan = rough_shift(first.cells, now.cells)
        # The network knows nothing wider than a coronary artery.
        self._wide = self._wide or WideVessels(first.ground, cell_mm)
        if (agent := now.ground - self._wide.panned(pan).without_agent(now.ground)).any():
            now = View.of(now.cells - agent, cell_mm)
        background = self._background(now, (first, last), pan)
        return self._cells.layers(frame, ground_of(background, cell_mm), background)

    def _remember(self, cells: Image) -> None:
        view = View.remembered(cells, self._cells.size_mm)
        if not any(np.array_equal(view.cells, known.cells) for known in self._early):
            self._early.append(view)

    def _background(self, now: View, earlier: tuple[View, View], pan: Shift) -> Image:
        channels, ground = network_input(now, earlier, pan, self._cells.size_mm), now.ground
        rows, columns = ground.shape
        margins = (0, 0), (0, -rows % _MULTIPLE_CELLS), (0, -columns % _MULTIPLE_CELLS)
        batch = (np.pad(channels, margins, "symmetric") if np.any(margins) else channels)[None]
        above_ground = run_network_on_batch(__package__, "background.onnx", batch)
        return np.asarray(
            ground + np.float32(_SHARE_TAKEN * UNIT) * above_ground[0, 0, :rows, :columns]
        )


LEARNED = Method(
    name="learned",
    title="Beating heart",
    summary="Subtracts a background that a network finds with the help of the first frames; for a "
    "beating heart.",
    algorithm=Learned,
    defaults=LearnedSettings(),
    warm_up_frames=_EARLY_FRAMES,
)
