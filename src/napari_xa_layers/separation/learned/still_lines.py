"""What has been dark in the same place in every frame so far. Coronary arteries never are."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import blur, grow, median
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.separation.shifts import Shift, shifted

#: A filled vessel rests while this share of its darkness has lasted.
_RESTING_SHARE = 0.35


class StillLines:
    """A line may stir by a cell, and may either follow a pan or stay behind.

    A vessel that rests is left out, as that says nothing against it. But once it has been seen to
    beat, what stays behind of it is rather a wire that it crossed.
    """

    def __init__(self, first_depth: Image, filled_vessels: Mask) -> None:
        #: In the places of the first frame.
        self._least = _nearby(first_depth)
        self._usual = np.float32(median(self._least[::3, ::3]))
        self._on_vessels = np.flatnonzero(filled_vessels)
        self._owners = ndimage.label(filled_vessels)[0].take(self._on_vessels)
        self._first_darkness = self._darkness()

    def update(self, depth: Image, pan: Shift) -> Image:
        """Take the depth of the next frame's dark lines, and return the part that has lasted."""
        nearby = _nearby(depth)
        self._least = np.minimum(self._least, _with_shifted(nearby, (-pan[0], -pan[1])))
        is_resting = self._darkness() > _RESTING_SHARE * self._first_darkness
        lasting = self._least.copy()
        lasting.put(self._on_vessels[is_resting[self._owners]], self._usual)
        return np.asarray(np.minimum(_with_shifted(lasting, pan), nearby))

    def _darkness(self) -> Array:
        """Of each filled vessel, as far as it has lasted."""
        return np.bincount(self._owners, (self._least.take(self._on_vessels) - self._usual).clip(0))


def _nearby(depth: Image) -> Image:
    return grow(blur(depth, 0.6), 1)


def _with_shifted(image: Image, shift: Shift) -> Image:
    return image if np.hypot(*shift) < 0.5 else np.maximum(image, shifted(image, shift))
