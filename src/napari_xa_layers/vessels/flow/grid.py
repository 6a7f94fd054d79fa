"""Frames at the scale at which a vessel is followed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.filters import blur, resized
from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.picture import Picture
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX
from napari_xa_layers.vessels.tracing.tracer import Tracer

#: For a wide vessel, cells are enlarged until its median radius spans at most this many.
_WIDEST_RADIUS_CELLS = 7
_FINEST_CELL_PX = 0.75
_BLUR_CELLS = 1.4


@dataclass(frozen=True)
class Grid:
    """Square cells, of about 0.28 mm in a coronary run."""

    #: The part of the frame that the cells span.
    spans: Picture
    shape: tuple[int, int]

    @classmethod
    def for_vessels(cls, tracer: Tracer, paths: Sequence[Indices]) -> Self:
        radii_px = [
            tracer.radii_px(path) if (tube := tracer.plain_tube(path)) is None else tube.healthy / 2
            for path in paths
        ]
        sides_px = np.array(tracer.exposure.attenuation.shape)
        widest_px = np.median(np.concatenate(radii_px)) / _WIDEST_RADIUS_CELLS
        cell_px = max(sides_px.max() / WORKING_SIDE_PX, widest_px, _FINEST_CELL_PX)
        rows, columns = np.ceil(sides_px / cell_px).astype(int).tolist()
        return cls(tracer.exposure.picture, (rows, columns))

    def picture(self, exposure: Exposure) -> Image:
        """Return the frame's attenuation, with less noise."""
        return blur(resized(exposure.attenuation, self.shape), _BLUR_CELLS)

    def on_cells(self, mask: Mask) -> Mask:
        """Bring a mask of the picture, at any scale, to the cells."""
        rows, columns = (
            ((np.arange(own) + 0.5) * other / own).astype(int)
            for own, other in zip(self.shape, mask.shape, strict=True)
        )
        return np.asarray(mask.take(rows, axis=0).take(columns, axis=1))

    def to_cells(self, pixels: Any) -> Array:
        within = np.subtract(pixels, self.spans.box[:2])
        return np.asarray((within + 0.5) * self.shape / self.spans.shape - 0.5)

    def to_pixels(self, cells: Array) -> Array:
        return np.asarray((cells + 0.5) * self.spans.shape / self.shape - 0.5 + self.spans.box[:2])
