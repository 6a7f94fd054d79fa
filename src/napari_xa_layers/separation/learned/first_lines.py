"""Which dark lines of a run's first frame may be filled vessels, and which are metal."""

from functools import cached_property

import numpy as np

from napari_xa_layers.core.filters import blur, grow
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.separation.lines import long_ones, longer_than, possible_vessels
from napari_xa_layers.vessels.devices.early_devices import LONGEST_ELECTRODE_MM
from napari_xa_layers.vessels.devices.early_lines import EarlyLines

#: From this probability on, the finder may have seen a tube; a pale vessel is this deep.
_POSSIBLE, _PALE_DEPTH = 0.3, 0.021
#: The same for a tube that stays in the layer though it never moves. Bone is mostly paler.
_LIKELY, _FILLED_DEPTH = 0.5, 0.042
#: A narrow and a wide line of these depths may be vessels, whatever the finder says.
_PLAIN_DEPTHS = 0.05, 0.11
#: A wire is so thin that a blur of one cell takes this share of its depth; a graft loses less.
_WIRE_SHARE = 0.32
#: A clip, which is thicker than a wire, is at least this deep somewhere.
_CLIP_DEPTH = 0.1


class FirstLines(EarlyLines):
    @property
    def vessel_depths(self) -> Image:
        """The attenuation of every line that may be a vessel, and 0 elsewhere."""
        smooth = blur(self.cells, 0.6)
        tubes = self.deep_pieces(self.found.either > _POSSIBLE, _PALE_DEPTH)
        found = long_ones(tubes, self.cell_mm) * (smooth - self.ground).clip(0)
        plain = possible_vessels(smooth, self.cell_mm, _PLAIN_DEPTHS)
        beside_metal = blur(self._metal.astype(np.float32), 0.7)
        return np.asarray(np.maximum(found, plain) * (1 - beside_metal))

    @property
    def filled_vessels(self) -> Mask:
        """The lines that are taken for vessels even if they never move."""
        lines = self.deep_pieces(self.found.either > _LIKELY, _FILLED_DEPTH)
        long = long_ones(lines | self.arteries, self.cell_mm) > 0.5
        return np.asarray(long & (grow(self.arteries, 2) | ~self._is_thin(lines)) & ~self._metal)

    @cached_property
    def _metal(self) -> Mask:
        """Wires and clips with their rims. The finder can take a smooth vessel for a device too."""
        devices = self.on_cells(self.found.sure_devices)
        is_long = longer_than(LONGEST_ELECTRODE_MM, grow(devices, 2), self.cell_mm)
        is_dense = grow(devices & (self.depth > _CLIP_DEPTH), 12)
        return grow(devices & (self._is_thin(devices) | (is_dense & ~is_long)), 3)

    def _is_thin(self, lines: Mask) -> Mask:
        fine, whole = (
            blur(lines * (self.cells - ground).clip(0), 7.0)
            for ground in (blur(self.cells, 1.0), self.ground)
        )
        return np.asarray(fine > _WIRE_SHARE * whole)
