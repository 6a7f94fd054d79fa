"""A run's device mask in any of its frames."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from napari_xa_layers.core.filters import binned, cells_of, grow, resized
from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.vessels.devices.early_devices import devices_in
from napari_xa_layers.vessels.devices.early_lines import CELL_MM, EarlyLines
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.paths import window_around
from napari_xa_layers.vessels.radii import radii_in, tube_along
from napari_xa_layers.vessels.segmentation.finder import TOUCHING, Detection
from napari_xa_layers.vessels.tracking.motion import VesselMotion

# Lengths are shares of the picture's longer side.
#: An artery that only crosses a device runs beside it for less than this.
_SHORTEST = 0.06
#: How far the tracker may be off, and how far a catheter moves with the heart.
_SLACK, _REACH = 0.012, 0.05
#: A tube is no device where it is this many times as wide as that was.
_WIDER = 1.4
_SURE_LOGIT = 6.0


@dataclass(frozen=True, eq=False)
class RunDevices:
    #: The first frame, and the devices' axes on its cells, with their radii.
    first: Detection
    axis: Indices
    radii: Array

    @classmethod
    def of(cls, exposure: Exposure, first: Detection) -> Self:
        """Find them in the first frame, as the separation does."""
        size = max(round(CELL_MM / exposure.square_px_mm), 1)
        cells = binned(exposure.attenuation, (size, size))
        lines = EarlyLines((cells - np.median(cells)) / 2, (size * exposure.square_px_mm,) * 2)
        rows, columns = first.vessel.shape
        return cls.at(first, resized(devices_in(lines), (rows, columns)) > 0.4)

    @classmethod
    def at(cls, first: Detection, devices: Mask) -> Self:
        axis = skeletonize(devices)
        return cls(first, np.argwhere(axis), radii_in(devices)[axis])

    @cached_property
    def surroundings(self) -> Mask:
        """Where the devices may be in any frame, tips and all, on the first frame's cells."""
        cells = self.first.device_cells.copy()
        cells[tuple(self.axis.T)] = True
        return grow(cells, round(_REACH * max(cells.shape)))

    def marked_in(self, found: Detection) -> Detection:
        """Return a frame's detection, sure of a device wherever one of these has moved to."""
        if not len(self.axis):
            return found
        side = max(found.vessel.shape)
        motion = VesselMotion.between(self.first, found, self.first.to_pixels(self.axis))
        in_picture = motion.moved(self.first.to_pixels(self.axis)) - found.box[:2]
        moved = KDTree(in_picture * found.cells_per_px)
        tubes = found.lumen_cells | found.sure_devices
        # Only the tubes near the devices matter, and thinning the others would take most time.
        near = window_around(moved.data.clip(0, np.subtract(tubes.shape, 1)), 2 * _REACH * side)
        axis = cells_of(skeletonize(tubes[near]))
        radii = radii_in(tubes[near])[tuple(axis.T)]
        axis += near[0].start, near[1].start
        apart, nearest = moved.query(axis)
        fits = (apart <= _SLACK * side) & (radii <= _WIDER * self.radii[nearest])
        along = np.zeros(tubes.shape, bool)
        along[tuple(axis[fits].T)] = True
        pieces = ndimage.label(along, TOUCHING)[0][tuple(axis.T)]
        # The tracker could also put a device that has left the picture onto an artery.
        is_known = np.bincount(pieces, found.sure_devices[tuple(axis.T)]) > 0
        fits &= ((np.bincount(pieces) >= _SHORTEST * side) & is_known)[pieces]
        cells = tube_along(axis[fits], radii[fits] + 2, tubes.shape)
        device = np.where(cells & tubes, np.float32(_SURE_LOGIT), found.device)
        vessel = np.where(cells, np.float32(-_SURE_LOGIT), found.vessel)
        return replace(found, vessel=vessel, device=device)
