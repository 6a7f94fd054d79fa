"""What the network sees of a frame and of two earlier ones. Training uses the same code."""

import numpy as np

from napari_xa_layers.core.closing import without_ridges
from napari_xa_layers.core.filters import binned, blur, grow, median, unbinned
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.separation.learned.alignment import (
    bent,
    flow_between,
    likeliest_pan,
    textures_of,
)
from napari_xa_layers.separation.learned.first_lines import FirstLines
from napari_xa_layers.separation.learned.moving_devices import MovingDevices
from napari_xa_layers.separation.shifts import Shift, shifted

CHANNELS = 8
#: The network's values are multiples of this attenuation.
UNIT = 0.04
_LARGEST_INPUT = 1.0
#: Wider than any one artery, as two may overlap. The weights were trained with this disc.
_GROUND_DISC_MM = 13.0
_PATCH = (4, 4)
#: Twigs that the finder missed lie within about this many patches of the arteries that it found.
_DOUBT_PATCHES = 7.0


def ground_of(cells: Image, cell_mm: tuple[float, float]) -> Image:
    """The attenuation without any ridge that is as narrow as a coronary artery."""
    # It is smooth, so half the cells each way will do.
    half = without_ridges(binned(cells, (2, 2)), (2 * cell_mm[0], 2 * cell_mm[1]), _GROUND_DISC_MM)
    return unbinned(blur(half, 0.6), cells.shape, (2, 2))


class EarlyFrames:
    """Two frames without what may be a filled vessel, which so is new in every later frame."""

    def __init__(self, first: FirstLines, devices: Mask) -> None:
        beside_devices = ~grow(devices, 4)
        self.first = self._second = first.cells - first.vessel_depths * beside_devices
        self._mean: Array = self.first
        self._textures = [textures_of(self.first)] * 2
        self._devices = MovingDevices(devices, first.cells)
        filled = blur(binned(first.arteries & beside_devices, _PATCH), _DOUBT_PATCHES)
        self._doubt = np.float32(5 * UNIT) * np.sqrt(filled)
        self._pan: Shift = 0.0, 0.0

    def add(self, without_vessels: Image) -> None:
        self._second = without_vessels
        self._mean = (self.first + self._second) / 2
        self._textures[1] = textures_of(self._second)

    def network_input(self, cells: Image, ground: Image, still: Image, rough_pan: Shift) -> Array:
        """Return the (channels, rows, columns) of the next frame. The output adds to `ground`."""
        textures = textures_of(cells)
        pan = likeliest_pan(self._textures[0], textures, rough_pan, self._pan)
        flows = [flow_between(earlier, textures, pan) for earlier in self._textures]
        self._pan = -median(flows[0][0]), -median(flows[0][1])
        (first, seen_first), (second, seen_second) = map(bent, (self.first, self._second), flows)
        was_in_view, devices = seen_first & seen_second, self._devices.onto(cells, pan)
        doubt = shifted(self._doubt, (pan[0] / _PATCH[0], pan[1] / _PATCH[1]))
        doubt, level = (
            unbinned(patches, cells.shape, _PATCH)
            for patches in (doubt, blur(binned(ground, _PATCH), 5.0))
        )
        earlier = first, second, self._mean
        exposures = np.array([median(cells[::5, ::5] - x[::5, ::5]) for x in earlier], np.float32)
        channels = np.empty((CHANNELS, *cells.shape), np.float32)
        planes = cells, ground, level, *earlier, still, devices, doubt
        _fill(channels, planes, exposures, was_in_view)
        return channels


@kernel
def _fill(channels: Array, planes: tuple[Image, ...], exposures: Array, was_in_view: Mask) -> None:
    unit, scale, largest = np.float32(UNIT), np.float32(1 / UNIT), np.float32(_LARGEST_INPUT)
    cells, ground, level, first, second, mean, still, devices, doubt = planes
    for y in range(len(cells)):
        # Short loops run in vector instructions.
        for x in range(cells.shape[1]):
            channels[0, y, x] = depth = cells[y, x] - ground[y, x]
            channels[6, y, x] = devices[y, x] * (depth + unit)
        for x in range(cells.shape[1]):
            channels[1, y, x], channels[5, y, x] = ground[y, x] - level[y, x], still[y, x]
        for x in range(cells.shape[1]):
            channels[7, y, x] = np.float32(was_in_view[y, x]) * (doubt[y, x] + unit) - unit
        for number, earlier in enumerate((first, second, mean)):
            exposure, is_bent = exposures[number], number < 2
            for x in range(cells.shape[1]):
                is_known = np.float32(was_in_view[y, x] >= is_bent)
                channels[2 + number, y, x] = is_known * (cells[y, x] - earlier[y, x] - exposure)
        for number in range(CHANNELS):
            values = channels[number, y]
            for x in range(len(values)):
                values[x] = scale * min(max(values[x], -largest), largest)
