"""The dark lines of a run's first frames, which may be vessels that are filled already."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.closing import without_ridges
from napari_xa_layers.core.filters import blur, grow
from napari_xa_layers.core.frames import Image, Mask

#: What is this narrow, deep and long may be a vessel.
_LINE_MM, _LINE_DEPTH, _LINE_LENGTH_MM = 6.0, 0.024, 18.0
#: So may a wider line, if it is deeper than a rib.
_WIDE_LINE_MM, _WIDE_LINE_DEPTH = 16.0, 0.08


def possible_vessels(
    smooth: Image,
    cell_mm: tuple[float, float],
    least_depths: tuple[float, float] = (_LINE_DEPTH, _WIDE_LINE_DEPTH),
) -> Image:
    """The attenuation of those lines, and 0 elsewhere, in lightly smoothed cells."""
    smoother = blur(smooth, 0.8)
    ground = without_ridges(smoother, cell_mm, _LINE_MM)
    depth, wide = smoother - ground, ground - without_ridges(ground, cell_mm, _WIDE_LINE_MM)
    on_wide = long_ones((wide > 1.5 * _LINE_DEPTH) & (depth + wide > least_depths[1]), cell_mm)
    on_any = np.maximum(long_ones(depth > least_depths[0], cell_mm), on_wide)
    return np.asarray((smooth - ground) * on_any + wide * on_wide)


def long_ones(lines: Mask, cell_mm: tuple[float, float]) -> Image:
    """1 on the lines that are long enough for a vessel, falling to 0 beside them."""
    return blur(grow(longer_than(_LINE_LENGTH_MM, lines, cell_mm), 2).astype(np.float32), 1.0)


def longer_than(length_mm: float, mask: Mask, cell_mm: tuple[float, float]) -> Mask:
    """The pieces of a mask that span at least this length."""
    pieces, _ = ndimage.label(mask)
    extents = [[side.stop - side.start for side in box] for box in ndimage.find_objects(pieces)]
    is_long = np.hypot(*(np.reshape(extents, (-1, 2)) * cell_mm).T) >= length_mm
    return np.asarray(np.insert(is_long, 0, False).take(pieces))
