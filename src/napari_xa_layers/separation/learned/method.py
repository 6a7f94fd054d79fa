"""`learned`: each frame less a network's estimate of its background.

docs/reference/default-method.md is its model card. Only the first frames are remembered, so no
error can build up, and a vessel that rests does not fade.
"""

import numpy as np

from napari_xa_layers.core.filters import binned, unbinned
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.network import padded_for_network, run_network_on_batch
from napari_xa_layers.core.record import MethodInputs
from napari_xa_layers.separation.cells import Cells
from napari_xa_layers.separation.contract import (
    Acquisition,
    Method,
    MethodSettings,
    OnlineAlgorithm,
)
from napari_xa_layers.separation.learned.network_input import UNIT, EarlyFrames, ground_of
from napari_xa_layers.separation.shifts import Pattern
from napari_xa_layers.separation.wide_vessels import WideVessels
from napari_xa_layers.vessels.devices.early_devices import devices_in
from napari_xa_layers.vessels.devices.early_lines import EarlyLines

#: The first and the last of this many frames are remembered. They show two phases of the heart.
_EARLY_FRAMES = 4


class LearnedSettings(MethodSettings, frozen=True):
    """`learned` has no parameters."""


class Learned(OnlineAlgorithm[LearnedSettings, MethodInputs]):
    """Takes for background what the first frames showed too, unless it looks like a vessel."""

    def __init__(
        self, settings: LearnedSettings, acquisition: Acquisition, inputs: MethodInputs
    ) -> None:
        super().__init__(settings, acquisition, inputs)
        self._cells = Cells(acquisition)
        #: The first frames, without copies.
        self._seen: list[Image] = []

    def update(self, frame: Image) -> Layers:
        cell_mm, cells = self._cells.size_mm, self._cells.attenuation(frame)
        if not self._seen:
            self._start_from(EarlyLines(cells, cell_mm))
        now, ground, pan = cells, ground_of(cells, cell_mm), self._pattern.rough_shift(cells)
        # The network knows nothing wider than a coronary artery.
        if (agent := ground - self._wide.panned(pan).without_agent(ground)).any():
            ground = ground_of(now := cells - agent, cell_mm)
        channels = self._early.network_input(now, ground, pan)
        background = ground + _above_ground(channels)
        if len(self._seen) < _EARLY_FRAMES:
            self._remember(cells)
        return self._cells.layers(frame, _breathing(background, cell_mm), background)

    def _start_from(self, first: EarlyLines) -> None:
        self._early = EarlyFrames(first, devices_in(first))
        self._pattern = Pattern(self._early.first)
        self._wide = WideVessels(ground_of(self._early.first, first.cell_mm), first.cell_mm)

    def _remember(self, cells: Image) -> None:
        if not any(np.array_equal(cells, known) for known in self._seen):
            self._seen.append(cells)
        if len(self._seen) == _EARLY_FRAMES:
            self._early.add(EarlyLines(cells, self._cells.size_mm))


def _above_ground(channels: Array) -> Image:
    batch = padded_for_network(channels, "symmetric")[None]
    output = run_network_on_batch(__package__, "background.onnx", batch)
    return np.asarray(np.float32(UNIT) * output[0, 0, : channels.shape[1], : channels.shape[2]])


def _breathing(background: Image, cell_mm: tuple[float, float]) -> Image:
    """It is smooth, so half the cells each way will do."""
    half = ground_of(binned(background, (2, 2)), (2 * cell_mm[0], 2 * cell_mm[1]))
    return unbinned(half, background.shape, (2, 2))


LEARNED = Method(
    name="learned",
    title="Beating heart",
    summary="Subtracts a background that a network finds with the help of the first frames; for a "
    "beating heart.",
    algorithm=Learned,
    defaults=LearnedSettings(),
    warm_up_frames=_EARLY_FRAMES,
)
