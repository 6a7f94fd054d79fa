"""Joining a mask's loose pieces to its tree, across the places where a vessel is faint."""

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

from napari_xa_layers.core.filters import cells_of
from napari_xa_layers.core.frames import Image, Mask
from napari_xa_layers.vessels.segmentation.finder import TOUCHING

#: The way to a piece may have this many cells at the least logit, and more at higher ones.
_LONGEST_GAP = 25


def bridged(cells: Mask, logits: Image, least_logit: float) -> tuple[Mask, Mask]:
    """Return the largest piece with all that bridges join to it, and the pieces that stay loose."""
    pieces, count = ndimage.label(cells, TOUCHING)
    if count < 2:
        return cells, np.zeros_like(cells)
    _, firsts, sizes = np.unique(pieces[cells], return_index=True, return_counts=True)
    starts = cells_of(cells)[firsts]
    cost = np.where(logits > least_logit, 1 - np.minimum(logits, 0), -1)
    search = MCP_Geometric(np.where(cells, 1e-3, cost))
    reached, joined = search.find_costs([starts[sizes.argmax()]])[0], cells.copy()
    is_near = reached[tuple(starts.T)] <= _LONGEST_GAP * (1 - least_logit)
    for start in starts[is_near]:
        joined[tuple(np.transpose(search.traceback(start)))] = True
    loose = np.r_[False, ~is_near].take(pieces)
    return joined & ~loose, loose
