"""What the network sees of a frame and of two earlier ones. Training uses the same code."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_xa_layers.core.filters import binned, blur, median, unbinned
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.separation.closing import without_ridges
from napari_xa_layers.separation.learned.alignment import Textures, bent, flow_between, textures_of
from napari_xa_layers.separation.lines import possible_vessels
from napari_xa_layers.separation.shifts import Shift
from napari_xa_layers.separation.wide_vessels import WIDEST_VESSEL_MM

CHANNELS = 7
#: The network's values are multiples of this attenuation.
UNIT = 0.04
_LARGEST_INPUT = 0.6
_WIDEST_ARTERY_MM = 13.0
_PATCH = (4, 4)


@dataclass(frozen=True, eq=False)
class View:
    """A frame's attenuation on cells, ready to be aligned."""

    cells: Image
    ground: Image
    textures: Textures

    @classmethod
    def of(cls, cells: Image, cell_mm: tuple[float, float]) -> Self:
        return cls(cells, ground_of(cells, cell_mm), textures_of(cells))

    @classmethod
    def remembered(cls, cells: Image, cell_mm: tuple[float, float]) -> Self:
        """Leave out what may be a filled vessel, so that it counts as new in every frame."""
        return cls.of(cells - possible_vessels(blur(cells, 0.6), cell_mm), cell_mm)


def ground_of(cells: Image, cell_mm: tuple[float, float]) -> Image:
    """The attenuation without any ridge that is as narrow as a coronary artery."""
    return blur(without_ridges(blur(cells, 0.8), cell_mm, _WIDEST_ARTERY_MM), 1.5)


def network_input(
    now: View, earlier: tuple[View, View], pan: Shift, cell_mm: tuple[float, float]
) -> Array:
    """Return the (channels, rows, columns) input. The output is added to `now.ground`."""
    cells, ground = now.cells, now.ground
    patch_mm = _PATCH[0] * cell_mm[0], _PATCH[1] * cell_mm[1]
    floor = blur(without_ridges(binned(ground, _PATCH), patch_mm, WIDEST_VESSEL_MM), 1.0)
    (first, seen_first), (second, seen_second) = (
        bent(view.cells, flow_between(view.textures, now.textures, pan)) for view in earlier
    )
    was_in_view = seen_first & seen_second
    channels = np.empty((CHANNELS, *cells.shape), np.float32)
    channels[0] = cells - ground
    channels[1] = ground - unbinned(floor, cells.shape, _PATCH)
    channels[2] = unbinned(floor - blur(floor, 4.0), cells.shape, _PATCH)
    channels[3] = _change(first, cells) * was_in_view
    channels[4] = _change(second, cells) * was_in_view
    channels[5] = _change((earlier[0].cells + earlier[1].cells) / 2, cells)
    channels[6] = ~was_in_view * np.float32(UNIT)
    channels.clip(-_LARGEST_INPUT, _LARGEST_INPUT, out=channels)
    channels /= UNIT
    return channels


def _change(before: Image, now: Image) -> Image:
    """How much denser each cell has become, apart from the exposure."""
    change = now - before
    return change - np.float32(median(change[::4, ::4]))
