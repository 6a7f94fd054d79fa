"""A frame's mask with the help of the frames beside it."""

from collections.abc import Sequence

import numpy as np

from napari_xa_layers.core.filters import blur, cells_of, grow
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.vessels.segmentation.bridges import bridged
from napari_xa_layers.vessels.segmentation.finder import ABSENT_LOGIT, Detection, sure_pieces
from napari_xa_layers.vessels.tracking.motion import VesselMotion

#: How far the tracker may be off, in the network's cells.
_SLACK = 3
#: What is added to a cell's logit where all neighbours have a vessel, and where none has.
_SUPPORTED, _UNSUPPORTED = 2.5, -2.0
#: A piece that stays loose may be an artery beyond an occlusion. It is kept if its core is large.
_LEAST_LOOSE_CELLS = 300


def steady_lumen(found: Detection, neighbours: Sequence[tuple[Detection, VesselMotion]]) -> Mask:
    """Each neighbour comes with its motion to this frame.

    They only tip the frame's own doubts, so that no wall is smeared.
    """
    support = np.zeros(found.vessel.shape, np.float32)
    for neighbour, motion in neighbours:
        moved = motion.moved_cells(cells_of(neighbour.lumen_cells))
        seen = np.zeros(support.shape, bool)
        seen[tuple(moved.T)] = True
        support += grow(seen, _SLACK) / np.float32(len(neighbours))
    logits = found.mask_logits + _UNSUPPORTED + (_SUPPORTED - _UNSUPPORTED) * blur(support, 1.5)
    joined, loose = bridged(sure_pieces(logits), logits, ABSENT_LOGIT)
    return found.lumen(joined | sure_pieces(np.where(loose, logits, 0), _LEAST_LOOSE_CELLS))
