"""What the network sees of a frame and of two earlier ones. Training uses the same code."""

import numpy as np

from napari_xa_layers.core.closing import without_ridges
from napari_xa_layers.core.filters import binned, blur, grow, median, unbinned
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.separation.learned.alignment import (
    bent,
    flow_between,
    likeliest_pan,
    textures_of,
)
from napari_xa_layers.separation.learned.moving_devices import MovingDevices
from napari_xa_layers.separation.lines import long_ones, possible_vessels
from napari_xa_layers.separation.shifts import Shift, shifted
from napari_xa_layers.separation.wide_vessels import WIDEST_VESSEL_MM
from napari_xa_layers.vessels.devices.early_lines import EarlyLines

CHANNELS = 10
#: The network's values are multiples of this attenuation.
UNIT = 0.04
_LARGEST_INPUT = 1.0
_WIDEST_ARTERY_MM = 13.0
_PATCH = (4, 4)
#: Twigs that the finder missed lie within about this many patches of the arteries that it found.
_DOUBT_PATCHES = 7.0
#: From this probability on, the finder may have seen a tube; a pale vessel is this deep.
_POSSIBLE, _PALE_DEPTH = 0.3, 0.021
#: A narrow and a wide line of these depths may be vessels, whatever the finder says.
_PLAIN_DEPTHS = 0.05, 0.11


def ground_of(cells: Image, cell_mm: tuple[float, float]) -> Image:
    """The attenuation without any ridge that is as narrow as a coronary artery."""
    return blur(without_ridges(blur(cells, 0.8), cell_mm, _WIDEST_ARTERY_MM), 1.5)


class EarlyFrames:
    """Two frames without what may be a filled vessel, which so is new in every later frame."""

    def __init__(self, first: EarlyLines, devices: Mask) -> None:
        beside_devices = ~grow(devices, 4)
        self.first = self._second = first.cells - _vessels_in(first) * beside_devices
        self._mean: Array = self.first
        self._textures = [textures_of(self.first)] * 2
        self._devices = MovingDevices(devices, first.cells)
        filled = blur(binned(first.arteries & beside_devices, _PATCH), _DOUBT_PATCHES)
        self._doubt = np.float32(5 * UNIT) * np.sqrt(filled)
        self._patch_mm = _PATCH[0] * first.cell_mm[0], _PATCH[1] * first.cell_mm[1]
        self._pan: Shift = 0.0, 0.0

    def add(self, second: EarlyLines) -> None:
        self._second = second.cells - _vessels_in(second)
        self._mean = (self.first + self._second) / 2
        self._textures[1] = textures_of(self._second)

    def network_input(self, cells: Image, ground: Image, rough_pan: Shift) -> Array:
        """Return the (channels, rows, columns) of the next frame. The output adds to `ground`."""
        textures = textures_of(cells)
        pan = likeliest_pan(self._textures[0], textures, rough_pan, self._pan)
        flows = [flow_between(earlier, textures, pan) for earlier in self._textures]
        self._pan = -median(flows[0][0]), -median(flows[0][1])
        (first, seen_first), (second, seen_second) = map(bent, (self.first, self._second), flows)
        was_in_view, devices = seen_first & seen_second, self._devices.onto(cells, pan)
        floor = blur(without_ridges(binned(ground, _PATCH), self._patch_mm, WIDEST_VESSEL_MM), 1.0)
        doubt = shifted(self._doubt, (pan[0] / _PATCH[0], pan[1] / _PATCH[1]))
        channels = np.empty((CHANNELS, *cells.shape), np.float32)
        channels[0] = cells - ground
        channels[1] = ground - unbinned(floor, cells.shape, _PATCH)
        channels[2] = unbinned(floor - blur(floor, 4.0), cells.shape, _PATCH)
        channels[3] = _change(first, cells) * was_in_view
        channels[4] = _change(second, cells) * was_in_view
        channels[5] = _change(self._mean, cells)
        channels[6] = ~was_in_view * np.float32(UNIT)
        channels[7] = unbinned(doubt, cells.shape, _PATCH)
        channels[8] = devices * np.float32(2 * UNIT)
        channels[9] = devices * channels[0]
        channels.clip(-_LARGEST_INPUT, _LARGEST_INPUT, out=channels)
        channels /= UNIT
        return channels


def _vessels_in(lines: EarlyLines) -> Image:
    """The attenuation of every line that may be a vessel, and 0 elsewhere."""
    tubes = lines.deep_pieces(lines.found.either > _POSSIBLE, _PALE_DEPTH)
    smooth = blur(lines.cells, 0.6)
    found = long_ones(tubes, lines.cell_mm) * (smooth - lines.ground).clip(0)
    return np.asarray(np.maximum(found, possible_vessels(smooth, lines.cell_mm, _PLAIN_DEPTHS)))


def _change(before: Image, now: Image) -> Image:
    """How much denser each cell has become, apart from the exposure."""
    change = now - before
    return change - np.float32(median(change[::4, ::4]))
