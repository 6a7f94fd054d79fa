"""The dark lines of one of a run's first frames, as the vessel finder sees them."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.closing import WIDEST_ARTERY_MM, without_ridges
from napari_xa_layers.core.filters import blur, resized, unbinned
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX
from napari_xa_layers.vessels.segmentation.finder import TOUCHING, detect

#: About how large a cell should be.
CELL_MM = 0.45
#: The finder also marks ribs. A tenth of a filled tree is deeper than this.
_ARTERY_DEPTH = 0.035


class EarlyLines:
    """All is on the frame's cells. They hold half its attenuation, less that of its usual grey."""

    def __init__(self, cells: Image, cell_mm: tuple[float, float]) -> None:
        self.cells, self.cell_mm = cells, cell_mm
        enlarged = unbinned(cells, (2 * len(cells), 2 * cells.shape[1]), (2, 2))
        side_px = min(max(enlarged.shape), WORKING_SIDE_PX)
        self.found = detect(np.exp(-2 * enlarged), cell_mm, side_px)
        self.ground = without_ridges(smooth := blur(cells, 1.0), cell_mm, WIDEST_ARTERY_MM)
        self.depth = smooth - self.ground
        #: What is filled beyond doubt.
        self.arteries = self.deep_pieces(self.found.lumen_cells, _ARTERY_DEPTH)

    def on_cells(self, found: Mask) -> Mask:
        return resized(found, (len(self.cells), self.cells.shape[1])) > 0.4

    def deep_pieces(self, found: Mask, depth: float) -> Mask:
        """Return the finder's pieces of which a tenth is deeper than this."""
        pieces = ndimage.label(mask := self.on_cells(found), TOUCHING)[0].ravel()
        deep_cells = np.bincount(pieces, (mask & (self.depth > depth)).ravel())
        return np.asarray((deep_cells > 0.1 * np.bincount(pieces))[pieces].reshape(mask.shape))
