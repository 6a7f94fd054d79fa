"""The dark lines of one of a run's first frames, as the vessel finder sees them."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import blur, resized, unbinned
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.separation.closing import without_ridges
from napari_xa_layers.separation.lines import long_ones, possible_vessels
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX
from napari_xa_layers.vessels.segmentation.finder import TOUCHING, detect

_WIDEST_ARTERY_MM = 8.0
#: From this probability on, the finder may have seen a tube.
_POSSIBLE = 0.3
#: It also marks ribs. A tenth of a pale vessel, and of a filled tree, is deeper than this.
_PALE_DEPTH, _ARTERY_DEPTH = 0.021, 0.035
#: A narrow and a wide line of these depths may be vessels, whatever the finder says.
_PLAIN_DEPTHS = 0.05, 0.11


class EarlyLines:
    """All its images and masks are on the frame's cells."""

    def __init__(self, cells: Image, cell_mm: tuple[float, float]) -> None:
        self.cells, self.cell_mm = cells, cell_mm
        enlarged = unbinned(cells, (2 * len(cells), 2 * cells.shape[1]), (2, 2))
        side_px = min(max(enlarged.shape), WORKING_SIDE_PX)
        self.found = detect(np.exp(-2 * enlarged), cell_mm, side_px)
        self.ground = without_ridges(smooth := blur(cells, 1.0), cell_mm, _WIDEST_ARTERY_MM)
        self.depth = smooth - self.ground
        #: What is filled beyond doubt.
        self.arteries = self._deep_pieces(self.found.lumen_cells, _ARTERY_DEPTH)

    def vessels(self) -> Image:
        """The attenuation of every line that may be a vessel, and 0 elsewhere."""
        tubes = self._deep_pieces(self.found.either > _POSSIBLE, _PALE_DEPTH)
        smooth = blur(self.cells, 0.6)
        found = long_ones(tubes, self.cell_mm) * (smooth - self.ground).clip(0)
        return np.asarray(np.maximum(found, possible_vessels(smooth, self.cell_mm, _PLAIN_DEPTHS)))

    def on_cells(self, found: Mask) -> Mask:
        return resized(found, (len(self.cells), self.cells.shape[1])) > 0.4

    def _deep_pieces(self, found: Mask, depth: float) -> Mask:
        pieces = ndimage.label(mask := self.on_cells(found), TOUCHING)[0].ravel()
        deep_cells = np.bincount(pieces, (mask & (self.depth > depth)).ravel())
        return np.asarray((deep_cells > 0.1 * np.bincount(pieces))[pieces].reshape(mask.shape))
