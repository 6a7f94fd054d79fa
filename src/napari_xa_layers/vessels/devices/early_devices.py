"""The catheters, leads and electrodes of a run's first frame.

What is taken for a device leaves the vessel layer and the masks for the whole run, so a line in
doubt is none.
"""

from functools import cached_property

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize

from napari_xa_layers.core.filters import blur, grow
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.vessels.devices.early_lines import EarlyLines
from napari_xa_layers.vessels.segmentation.finder import TOUCHING
from napari_xa_layers.vessels.segmentation.masks import mask_centreline, neighbour_counts

#: Once they have filled, the arteries in a frame are together at least this long.
_FILLED_TREE_MM = 100.0
#: From this probability on, the finder has seen a tube clearly.
_CLEAR = 0.6
#: A line comes in from outside if it gets this near to the frame's edge, or to this attenuation.
_RIM_MM, _RIM_ATTENUATION = 5.0, 0.25
#: As the finder draws it, a catheter of 8 F is this wide. An empty one is deeper than a rib's edge.
_WIDEST_CATHETER_MM, _EMPTY_CATHETER_DEPTH = 3.9, 0.02
#: A catheter keeps its width and its depth to within these factors, and an artery does not.
_EVEN_WIDTH, _EVEN_DEPTH = 1.5, 2.5
#: Its tip stays in the vessel layer. If less than the second length is left, it is not followed.
_TIP_MM, _SHORTEST_MM = 8.0, 14.0
#: Where it is this much wider, and this near to its end, the first agent is coming out.
_SWELLING, _JET_MM = 1.25, 25.0
#: An electrode is wider than a catheter somewhere, and with its clip at most this long.
_ELECTRODE_HEAD_MM, LONGEST_ELECTRODE_MM = 4.3, 55.0
#: The finder is sure of this share of an electrode. A filled catheter never gets this deep.
_SURE_SHARE, _ELECTRODE_DEPTH = 0.7, 0.25


def devices_in(lines: EarlyLines) -> Mask:
    """Return their mask on the frame's cells."""
    devices, side_mm = np.zeros(lines.cells.shape, bool), sum(lines.cell_mm) / 2
    # Among filled arteries, the finder can take a branch that leaves the frame for a catheter.
    is_filled = skeletonize(lines.arteries).sum() * side_mm > _FILLED_TREE_MM
    inside = ndimage.binary_fill_holes(lines.ground < _RIM_ATTENUATION)
    inside[[0, -1]] = inside[:, [0, -1]] = False
    rim, sure = grow(~inside, round(_RIM_MM / side_mm)), lines.on_cells(lines.found.sure_devices)
    tubes = sure | lines.on_cells(lines.found.either > _CLEAR)
    labels, axes = ndimage.label(tubes, TOUCHING)[0], skeletonize(tubes)
    for label in np.flatnonzero(np.bincount(labels[axes]) > 4):
        whole, sure_part = (
            _Piece(lines, (labels == label) & of, axes, rim) for of in (tubes, sure)
        )
        if sure[whole.cells].mean() > _SURE_SHARE and whole.is_electrode():
            devices |= whole.cells
        elif is_filled:
            continue
        # Without its artery, the finder often takes a catheter, or its last bend, for one.
        elif whole.is_catheter() and whole.is_even():
            devices |= whole.without_tip()
        elif sure_part.is_catheter():
            devices |= sure_part.without_tip()
    return devices


class _Piece:
    def __init__(self, lines: EarlyLines, cells: Mask, axes: Mask, rim: Mask) -> None:
        self._lines, self._side_mm = lines, sum(lines.cell_mm) / 2
        self.cells, self._axis, self._comes_in = cells, cells & axes, bool((cells & rim).any())

    def is_electrode(self) -> bool:
        extent_mm = np.hypot(*np.ptp(np.argwhere(self.cells), axis=0)) * self._side_mm
        # A short catheter with agent at its tip has the same shape.
        if self._comes_in and self._lines.depth[self.cells].max() < _ELECTRODE_DEPTH:
            return False
        return bool(self._widths_mm.max() > _ELECTRODE_HEAD_MM and extent_mm < LONGEST_ELECTRODE_MM)

    def is_catheter(self) -> bool:
        return bool(
            self._comes_in
            and self._axis.sum() * self._side_mm > _SHORTEST_MM + _TIP_MM
            and np.median(self._widths_mm) < _WIDEST_CATHETER_MM
            and np.median(self._lines.depth[self._axis]) > _EMPTY_CATHETER_DEPTH
            and self._lines.found.shows_anatomy  # or else it is a test object's tube
            and not self._is_branched()
        )

    def _is_branched(self) -> bool:
        """The first agent can look like more catheter. But that has two ends, and maybe a spur."""
        axis = mask_centreline(self.cells)
        return bool((axis & (neighbour_counts(axis) == 1)).sum() > 3)

    def is_even(self) -> bool:
        low, high = np.percentile([self._widths_mm, self._lines.depth[self._axis]], [20, 90], 1)
        return bool((high < low * (_EVEN_WIDTH, _EVEN_DEPTH)).all())

    def without_tip(self) -> Mask:
        """The tip lies in the artery's mouth, where nothing may be taken away."""
        places = np.argwhere(self.cells)
        entry = places[np.minimum(places, self.cells.shape - places).min(1).argmin()]
        along_mm, _ = MCP_Geometric(np.where(self.cells, self._side_mm, -1)).find_costs([entry])
        end_mm, axis_mm = along_mm[np.isfinite(along_mm)].max(), along_mm[self._axis]
        is_swollen = self._widths_mm > _SWELLING * np.median(self._widths_mm)
        length_mm = axis_mm[is_swollen & (axis_mm > end_mm - _JET_MM)].min(initial=end_mm) - _TIP_MM
        return np.asarray((along_mm < length_mm) & (length_mm > _SHORTEST_MM))

    @cached_property
    def _widths_mm(self) -> Array:
        """A line's share of a Gaussian window tells its width to a fraction of a cell."""
        share = blur(self.cells.astype(np.float32), sigma := 4.0)[self._axis]
        return np.asarray(share * sigma * np.sqrt(2 * np.pi) * self._side_mm)
