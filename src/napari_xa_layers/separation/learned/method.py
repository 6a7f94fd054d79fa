"""`learned`: each frame less a network's estimate of its background.

docs/reference/default-method.md is its model card. Only the first frames are remembered, so no
error can build up, and a vessel that rests does not fade.
"""

import numpy as np

from napari_xa_layers.core.filters import blur, grow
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
from napari_xa_layers.separation.learned.first_lines import FirstLines
from napari_xa_layers.separation.learned.network_input import UNIT, EarlyFrames, ground_of
from napari_xa_layers.separation.learned.still_lines import StillLines
from napari_xa_layers.separation.lines import long_ones
from napari_xa_layers.separation.shifts import Pattern
from napari_xa_layers.separation.wide_vessels import WideVessels
from napari_xa_layers.vessels.devices.early_devices import devices_in

#: The first and the last of this many frames are remembered. They show two phases of the heart.
_EARLY_FRAMES = 4
#: The last is remembered without the long lines of its vessel layer that are this deep.
_PALEST_DEPTH = 0.012
#: From the first to the second of these, a cell stands out from its neighbours as only metal does.
_SHARP_DEPTHS = 0.012, 0.03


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
            self._start_from(FirstLines(cells, cell_mm))
        now, ground, pan = cells, ground_of(cells, cell_mm), self._pattern.rough_shift(cells)
        # The network knows nothing wider than a coronary artery.
        if (agent := ground - self._wide.panned(pan).without_agent(ground)).any():
            ground = ground_of(now := cells - agent, cell_mm)
        channels = self._early.network_input(
            now, ground, self._still.update(now - ground, pan), pan
        )
        background = ground + _above_ground(channels)
        if len(self._seen) < _EARLY_FRAMES:
            self._remember(cells, background)
        breathing = ground_of(background, cell_mm)
        return self._cells.layers(frame, breathing, background, _sharpness(background))

    def _start_from(self, first: FirstLines) -> None:
        self._early = EarlyFrames(first, devices := devices_in(first))
        depth = first.cells - ground_of(first.cells, first.cell_mm)
        self._still = StillLines(depth, first.filled_vessels & ~grow(devices, 4))
        self._pattern = Pattern(self._early.first)
        self._wide = WideVessels(ground_of(self._early.first, first.cell_mm), first.cell_mm)

    def _remember(self, cells: Image, background: Image) -> None:
        if not any(np.array_equal(cells, known) for known in self._seen):
            self._seen.append(cells)
        if len(self._seen) == _EARLY_FRAMES:
            depth = blur(cells - background, 0.6)
            on_vessels = long_ones(blur(depth, 0.8) > _PALEST_DEPTH, self._cells.size_mm)
            self._early.add(cells - on_vessels * depth)


def _above_ground(channels: Array) -> Image:
    batch = padded_for_network(channels, "symmetric")[None]
    output = run_network_on_batch(__package__, "background.onnx", batch)
    return np.asarray(np.float32(UNIT) * output[0, 0, : channels.shape[1], : channels.shape[2]])


def _sharpness(background: Image) -> Image:
    """1 on and beside a wire or an electrode, whose edges are finer than the cells."""
    least, full = _SHARP_DEPTHS
    sharpness = (grow(background - blur(background, 0.8), 1) - least) / np.float32(full - least)
    return np.asarray(sharpness.clip(0, 1))


LEARNED = Method(
    name="learned",
    title="Beating heart",
    summary="Subtracts a background that a network finds with the help of the first frames; for a "
    "beating heart.",
    algorithm=Learned,
    defaults=LearnedSettings(),
    warm_up_frames=_EARLY_FRAMES,
)
