"""Agent in what is too wide for the closing's disc, such as an aorta or a ventricle."""

import math
from copy import copy
from typing import Self

import numpy as np

from napari_xa_layers.core.closing import without_ridges
from napari_xa_layers.core.filters import binned, blur, grow, median, unbinned
from napari_xa_layers.core.frames import Image
from napari_xa_layers.separation.shifts import Shift, shifted

WIDEST_VESSEL_MM = 45.0
_PATCH_MM = 1.8
#: Ribs and the spine move by this many patches.
_PLAY = 2
#: A vessel is followed for this many patches.
_REACH = 14
#: Agent darkens by this attenuation, and blush and moving lung by less.
_AGENT_DEPTH = 0.055
#: It counts not at all, and in full, where it covers these shares of a window of this sigma.
_COVERED_SHARES, _WINDOW_MM = (0.3, 0.45), 10.0


class WideVessels:
    """Finds wide ridges of attenuation that the first frame lacked, each in its own place.

    It takes images from which the narrow ridges are gone, and works on patches of them.
    """

    def __init__(self, first: Image, cell_mm: tuple[float, float]) -> None:
        rows, columns = (math.ceil(_PATCH_MM / side) for side in cell_mm)
        self._patch, self._patch_mm = (rows, columns), (rows * cell_mm[0], columns * cell_mm[1])
        self._first = binned(first, self._patch)
        self._known = grow(self._depth(self._first), _PLAY)

    def panned(self, pan: Shift) -> Self:
        moved, pan = copy(self), (pan[0] / self._patch[0], pan[1] / self._patch[1])
        moved._first, moved._known = shifted(self._first, pan), shifted(self._known, pan)
        return moved

    def without_agent(self, image: Image) -> Image:
        patches = binned(image, self._patch)
        darkening = patches - self._first
        exposure = median(darkening)
        ridge = self._depth(patches) - self._known
        is_new = np.minimum(ridge, darkening - exposure) > _AGENT_DEPTH
        # A blade's shadow reaches in from the edge, and changes with the exposure.
        is_new[:_PLAY] = is_new[-_PLAY:] = is_new[:, :_PLAY] = is_new[:, -_PLAY:] = False
        covered = blur(is_new.astype(np.float32), _WINDOW_MM / max(self._patch_mm))
        least, full = _COVERED_SHARES
        if covered.max() <= least:
            return image
        darkening -= np.float32(median(darkening[darkening - exposure <= _AGENT_DEPTH]))
        # A diaphragm that has sunk since the first frame hides the darkening, but not the ridge.
        darkening = np.maximum(darkening, ridge)
        weight = ((covered - least) / (full - least)).clip(0, 1)
        # Over the heart or the diaphragm a vessel makes no new ridge, so follow its darkening.
        passable = (darkening / _AGENT_DEPTH - 1).clip(0, 1)
        for _ in range(_REACH // 2):
            weight = np.minimum(grow(weight, 2), passable)
        agent = blur(grow(weight, 3), 1.0) * darkening.clip(0)
        return image - unbinned(agent, image.shape, self._patch)

    def _depth(self, patches: Image) -> Image:
        return patches - without_ridges(patches, self._patch_mm, WIDEST_VESSEL_MM)
