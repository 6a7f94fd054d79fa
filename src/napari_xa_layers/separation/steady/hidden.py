"""Cells that show no anatomy: those outside the shutter, and those under bright lettering.

The closing would take the gaps between bright letters for vessels. Dark letters, blades and black
borders need no rule here: the closing follows edges, and the static pattern learns the rest.
"""

import numpy as np

from napari_xa_layers.frames import Image, Mask
from napari_xa_layers.separation.steady.grid import PATCH, Pair, blur, enlarge, grow, shrink

#: Lettering is brighter than all broad anatomy near it by this share of the full scale.
_LETTERING_EXCESS = 0.12
#: How far a changing label, such as a frame counter, may stray from its earlier strokes, in cells.
_LABEL_REACH = 4


class HiddenCells:
    """Keeps track of the hidden cells of one run."""

    def __init__(self, shape: tuple[int, ...], field_of_view: Mask | None, factors: Pair) -> None:
        self._shuttered = np.zeros(shape, bool)
        if field_of_view is not None:
            self._shuttered = shrink((~field_of_view).astype(np.float32), factors) > 0
        self._brightest_so_far = np.full(shape, -np.inf, np.float32)
        self._labels = np.zeros(shape, bool)

    def update(self, cells: Image) -> Mask:
        """Return the hidden cells of the next frame, with one cell to spare around them."""
        broad = grow(blur(shrink(cells, PATCH), 1.5), 2)
        limit = enlarge(broad + _LETTERING_EXCESS, cells.shape, PATCH)
        np.maximum(self._brightest_so_far, limit, out=self._brightest_so_far)
        strokes = cells > limit
        # A gap in a dense tree of vessels is no brighter than the place was before they filled.
        strokes &= self._labels | (cells > self._brightest_so_far)
        self._labels = grow(strokes, _LABEL_REACH)
        return grow(strokes | self._shuttered, 1)
