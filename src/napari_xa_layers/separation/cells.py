"""From a frame to attenuation on cells of about half a millimetre, and from there to layers."""

import numpy as np

from napari_xa_layers.core.filters import binned, nearest_inside, pad, unbinned
from napari_xa_layers.core.frames import Image
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.separation.attenuation import GreyScale
from napari_xa_layers.separation.contract import Acquisition
from napari_xa_layers.vessels.devices.early_lines import CELL_MM


class Cells:
    """The grid of one run. Its first frame sets the grey scale."""

    def __init__(self, acquisition: Acquisition) -> None:
        self._acquisition = acquisition
        #: The (rows, columns) of pixels in a cell, and its size.
        self.factors, self.size_mm = acquisition.cells(CELL_MM)
        self._scale: GreyScale | None = None
        field, self._hidden, self._stand_ins = acquisition.field_of_view, None, None
        if field is not None and not field.all():
            self._hidden, inside = ~field, binned(field, self.factors) > 0.999
            self._stand_ins = nearest_inside(inside) if inside.any() else None

    def attenuation(self, frame: Image) -> Image:
        """A cell outside the field of view repeats the nearest one inside."""
        cells = self._scale_for(frame).attenuation(binned(frame, self.factors))
        return cells if self._stand_ins is None else cells.take(self._stand_ins)

    def layers(self, frame: Image, broad: Image, whole: Image, fine: Image | None = None) -> Layers:
        """Split a frame's own pixels, given the broad part and the whole of its background.

        `fine` is the background's share of the detail within each cell; without it, that is 0.
        """
        grey = self._scale_for(frame).grey
        breathing, background = (
            unbinned(grey(part), frame.shape, self.factors) for part in (broad, whole)
        )
        if fine is not None:
            _add_detail(background, frame, pad(binned(frame, self.factors), 1), fine, *self.factors)
        if self._hidden is not None:
            np.copyto(background, frame, where=self._hidden)
        vessel = frame - background
        background -= breathing
        return Layers(breathing, background, vessel)

    def _scale_for(self, frame: Image) -> GreyScale:
        self._scale = self._scale or GreyScale.of_frame(frame, self._acquisition)
        return self._scale


@kernel
def _add_detail(
    background: Image, frame: Image, padded_means: Image, shares: Image, height: int, width: int
) -> None:
    """Add a share of what the interpolated means lack. Few cells have one, so the others rest."""
    for row in range(len(shares)):
        for column in range(shares.shape[1]):
            if not shares[row, column]:
                continue
            for y in range(row * height, min((row + 1) * height, len(frame))):
                v = (y + 0.5) / height + 0.5
                top = int(v)
                upper, lower = padded_means[top], padded_means[top + 1]
                for x in range(column * width, min((column + 1) * width, frame.shape[1])):
                    u = (x + 0.5) / width + 0.5
                    left = int(u)
                    above = upper[left] + (u - left) * (upper[left + 1] - upper[left])
                    below = lower[left] + (u - left) * (lower[left + 1] - lower[left])
                    smooth = above + (v - top) * (below - above)
                    background[y, x] += shares[row, column] * (frame[y, x] - smooth)
