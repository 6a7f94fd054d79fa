"""Carrying what a user has corrected in one frame's mask to the next frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize
from skimage.segmentation import watershed

from napari_xa_layers.core.filters import blur, grow
from napari_xa_layers.core.frames import Indices, Mask
from napari_xa_layers.vessels.segmentation.finder import TOUCHING, Detection
from napari_xa_layers.vessels.tracking.motion import VesselMotion

# Lengths are in the network's cells.
#: A change this near to a wall that stays is a matter of that frame's wall, and is not carried.
_WALL = 2
#: A carried correction applies to the vessel cells within this distance of where it lands.
_CORRECTION_REACH = 5
#: An added vessel is carried while it keeps this share of its contrast.
_FADED_SHARE = 0.4
_KEPT, _REMOVED = 1, 2


@dataclass(frozen=True, eq=False)
class Corrections:
    """The branches and devices that a user has added and removed, on one frame's cells."""

    found: Detection
    kept: Indices
    removed: Indices
    #: Each added piece, with the least contrast at which it still counts as filled.
    added: list[tuple[Indices, float]]

    @classmethod
    def of(cls, found: Detection, proposed: Mask, corrected: Mask) -> Self:
        """Compare a frame's mask as the finder proposes it, and as the user has left it."""
        before, after = found.on_cells(proposed), found.on_cells(corrected)
        added = after & ~before & grow(after & ~grow(before, _WALL), 2 * _WALL)
        pieces = ndimage.value_indices(ndimage.label(added, TOUCHING)[0], ignore_value=0)
        cells = [np.transpose(piece) for piece in pieces.values()]
        return cls(
            found,
            np.argwhere(skeletonize(after)),
            np.argwhere(skeletonize(before) & ~grow(after, _WALL)),
            [(piece, _FADED_SHARE * _contrast(found, piece)) for piece in cells],
        )

    def carried(self, target: Detection, proposed: Mask) -> tuple[Mask, Self]:
        """Return a neighbouring frame's mask with these corrections, and them for going on."""
        followed = np.vstack([self.kept, self.removed, np.argwhere(self.found.tube_cells)[::4]])
        motion = VesselMotion.between(self.found, target, self.found.to_pixels(followed))
        removed, cells = motion.moved_cells(self.removed), target.on_cells(proposed)
        # A vessel goes with the nearest marked one along the mask, so that what fills later
        # beyond a removed branch is removed too.
        markers = np.zeros(cells.shape, np.uint8)
        markers[tuple(removed.T)] = _REMOVED
        markers[tuple(motion.moved_cells(self.kept).T)] = _KEPT
        apart, nearest = ndimage.distance_transform_edt(markers == 0, return_indices=True)
        markers = markers[tuple(nearest)] * (cells & (apart <= _CORRECTION_REACH))
        is_gone = watershed(np.zeros(cells.shape), markers, 2, mask=cells) == _REMOVED

        moved = ((motion.moved_cells(piece), least) for piece, least in self.added)
        added = [(piece, least) for piece, least in moved if _contrast(target, piece) >= least]
        is_added = np.zeros(cells.shape, bool)
        for piece, _ in added:
            is_added[tuple(piece.T)] = True
        is_added = ndimage.binary_closing(is_added, TOUCHING) | is_added
        mask = (proposed & (target.on_pixels(grow(is_gone, 1) & (is_gone | ~cells)) < 0.5)) | (
            target.on_pixels(is_added) > 0.5
        )
        # What was removed is remembered while the finder does not propose it.
        out_of_sight = removed[~grow(cells, _CORRECTION_REACH)[tuple(removed.T)]]
        axis = skeletonize(cells | is_added)
        removed = np.vstack([np.argwhere(axis & is_gone), out_of_sight])
        return mask, type(self)(target, np.argwhere(axis & ~is_gone), removed, added)


def _contrast(found: Detection, cells: Indices) -> float:
    """How much darker than their surroundings these cells are."""
    if not len(cells):
        return -np.inf
    return float((blur(found.detail, 8.0) - found.detail)[tuple(cells.T)].mean())
