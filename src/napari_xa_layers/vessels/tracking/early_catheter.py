"""The network can take a catheter's last bend for an artery. A run shows it before the agent."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.frames import Indices
from napari_xa_layers.vessels.segmentation.finder import TOUCHING, Detection
from napari_xa_layers.vessels.segmentation.masks import tube_along
from napari_xa_layers.vessels.tracking.motion import Motion

# Lengths are in the network's cells.
#: An artery that only crosses the catheter runs beside it for less than this.
_SHORTEST = 30
#: How far the tracker may be off.
_SLACK = 6
#: A catheter keeps its width to within this factor. The first agent does not.
_EVEN = 1.4
_NO_VESSEL_LOGIT = -6.0


@dataclass(frozen=True, eq=False)
class EarlyCatheter:
    _empty: Detection
    _axis: Indices
    _radius: float

    @classmethod
    def mistaken_in(cls, empty: Detection) -> Self | None:
        """Return a frame's catheter, if the network takes a long part of it for a vessel."""
        tubes = empty.sure_devices | empty.lumen_cells
        pieces = ndimage.label(grow(tubes, 1), TOUCHING)[0]
        axis = skeletonize(tubes & (pieces == np.bincount(pieces[tubes], minlength=1).argmax()))
        known, mistaken = axis & empty.sure_devices, axis & empty.lumen_cells
        if min(known.sum(), mistaken.sum()) < _SHORTEST:
            return None
        radius = ndimage.distance_transform_edt(tubes)
        low, high = np.percentile(radius[mistaken], [10, 90])
        if not high / _EVEN <= np.median(radius[known]) <= low * _EVEN:
            return None
        return cls(empty, np.argwhere(axis), float(np.median(radius[mistaken])))

    def taken_from(self, found: Detection) -> Detection:
        """Call a device what runs, no wider than it, along the place that it has moved to."""
        motion = Motion.between(self._empty, found, self._empty.to_pixels(self._axis))
        moved = KDTree(motion.moved_cells(self._axis))
        tubes = found.lumen_cells | found.sure_devices
        radius, catheter = ndimage.distance_transform_edt(tubes), np.zeros(tubes.shape, bool)
        axis = np.argwhere(skeletonize(tubes))
        radii = radius[tuple(axis.T)]
        fits = (moved.query(axis)[0] <= _SLACK) & (radii <= _EVEN * self._radius)
        catheter[tuple(axis[fits].T)] = True
        pieces = ndimage.label(catheter, TOUCHING)[0][tuple(axis.T)]
        fits &= np.bincount(pieces)[pieces] >= _SHORTEST
        catheter = tube_along(axis[fits], radii[fits] + 2, tubes.shape)
        device = np.where(catheter, np.maximum(found.vessel, found.device), found.device)
        vessel = np.where(catheter, np.float32(_NO_VESSEL_LOGIT), found.vessel)
        return replace(found, vessel=vessel, device=device)
