"""The flat surround of the exposed field.

Fields are convex (circles, rectangles and their intersections) and end in a step. Anatomy that
is clipped to black or white is neither, which tells it from a border. Levels are in percent of
the run's range.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min

#: What lossy compression leaves of a flat level.
_FLAT = 2.0
#: A rim is at least this high within a few pixels.
_STEP = 5.0
_RIM_PX = 4
#: JPEG rings within its blocks of 8 pixels.
_RINGING_PX = 8
_SMALLEST_FIELD_SHARE = 0.15


def find_border(levels: Array, typical: Array, zero: float) -> Mask:
    """Return the border, given some frames, their median and the level of a stored 0."""
    nothing = np.zeros(typical.shape, bool)
    edge = np.concatenate([typical[0], typical[-1], typical[:, 0], typical[:, -1]])
    level = float(np.quantile(edge, 0.02, method="lower"))
    if level - zero <= 0.4 * (np.median(typical[::4, ::4]) - zero) or level <= 1:
        border = _surround(levels, typical, level)
        if border.any() and level - zero <= 0.4 * (np.median(typical[~border]) - zero):
            return border
    # Inverted and subtracted runs have white or grey borders. These are believed only in all
    # four corners, around a field that is not flat itself, since saturated lung is flat too.
    corners = typical[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(corners) > _FLAT:
        return nothing
    border = _surround(levels, typical, float(np.median(corners)))
    is_all_round = border[[0, 0, -1, -1], [0, -1, 0, -1]].all()
    is_busy = (np.diff(levels[0], axis=0) != 0)[~border[1:]].mean() > 0.3
    return border if is_all_round and is_busy else nothing


def _surround(levels: Array, typical: Array, level: float) -> Mask:
    height = np.abs(typical - level)
    exposed = height > np.clip(0.2 * local_max(height, _RINGING_PX), _FLAT, 10)
    stroke_px = max(2, min(typical.shape) // 100)
    field = _large_parts(local_max(local_min(exposed, stroke_px), stroke_px))
    border = np.zeros(typical.shape, bool)
    if np.count_nonzero(field) < _SMALLEST_FIELD_SHARE * field.size:
        return border
    # The opening that took the lettering away also blunted the field's own outline.
    inside = _convex_hull(field | (exposed & local_max(field, 1)))
    if inside.all() or np.count_nonzero(field) < 0.6 * np.count_nonzero(inside):
        return border
    is_flat = (height <= _FLAT / 4) & (np.ptp(levels, axis=0) <= _FLAT / 2)
    is_step = local_max(height >= _STEP, _RIM_PX)
    rim = local_max(inside, 1) & ~inside
    labels, count = ndimage.label(~inside)
    is_clear = ~local_max(inside, _RINGING_PX)
    for label in range(1, count + 1):
        piece = labels == label
        clear = piece & is_clear
        is_still = is_flat[clear if clear.any() else piece].mean() > 0.6
        if is_still and np.count_nonzero(piece) >= 16 and _is_mostly(is_step, piece & rim):
            border |= piece
    return local_max(border, 1)  # the rim's own pixels are only partly exposed


def _is_mostly(condition: Mask, where: Mask) -> bool:
    return bool(where.any() and condition[where].mean() > 0.6)


def _large_parts(mask: Mask) -> Mask:
    labels, count = ndimage.label(mask)
    if count < 2:
        return mask
    areas = np.bincount(labels[mask], minlength=count + 1)
    return np.asarray(mask & (areas >= 0.1 * areas.max())[labels])


def _convex_hull(mask: Mask) -> Mask:
    """Fill each row between the hull's left and right chains."""
    rows = np.flatnonzero(mask.any(axis=1))
    lefts = mask[rows].argmax(axis=1)
    rights = mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    points = np.column_stack([np.tile(rows, 2), np.concatenate([lefts, rights])])
    corners = np.unique(points[ConvexHull(points).vertices], axis=0)
    at = np.searchsorted(rows, corners[:, 0])
    left, right = corners[corners[:, 1] == lefts[at]], corners[corners[:, 1] == rights[at]]
    every_row, columns = np.arange(len(mask)), np.arange(mask.shape[1])
    first = np.interp(every_row, left[:, 0], left[:, 1], np.inf, np.inf)
    last = np.interp(every_row, right[:, 0], right[:, 1])
    return np.asarray((first[:, None] - 0.5 <= columns) & (columns <= last[:, None] + 0.5))
