"""Vessels that the finder does not know: wider than a coronary artery, or ruler-straight.

They are followed by their darkness alone, and count only where the wall network is sure of them.
"""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import binned, blur
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.vessels.paths import evenly_spaced, smoothed
from napari_xa_layers.vessels.tracing.router import Lattice
from napari_xa_layers.vessels.walls.strip import Strip
from napari_xa_layers.vessels.walls.wall_fit import Walls, fit_walls

#: The course is sought on about this many cells a side, and up to this many cells wide.
_CELLS, _WIDEST_CELLS = 128, 33
#: A plain tube has this share of clear sections.
_CLEAR_SHARE = 0.7


def darkest_course(attenuation: Image, points: Array) -> Array:
    """Return an (n, 2) course through the points that keeps to the middle of a broad shadow."""
    size = max(round(max(attenuation.shape) / _CELLS), 1)
    coarse = blur(binned(attenuation, (size, size)), 0.7)
    depth = ndimage.white_tophat(coarse, _WIDEST_CELLS)
    cells = (points // size).astype(int).clip(0, np.subtract(depth.shape, 1))
    share = depth / (depth[tuple(cells.T)].mean() + 1e-6)
    cost = 1 / (0.1 + np.minimum(share, 1.2)) ** 3
    lattice = Lattice(np.ones(cost.shape, bool))
    course = evenly_spaced(lattice.route(cost.reshape(-1, 1), [*map(lattice.nearest, cells)]), 1)
    course = (smoothed(course, 1.5) + 0.5) * size - 0.5
    return np.vstack([points[0], course[1:-1], points[-1]])


def shadow_width(attenuation: Image, course: Array) -> float:
    """Return roughly how wide the shadow along a course is, from its typical cross-section."""
    step_px = max(attenuation.shape) / _CELLS / 2
    offsets = np.arange(-2 * _WIDEST_CELLS, 2 * _WIDEST_CELLS + 1.0)
    profile = np.median(Strip.along(course, step_px, 5.0).read(attenuation, offsets), axis=0)

    def depth(radius: float) -> float:
        banks = [
            profile[np.abs(offsets - side * 1.4 * radius) < 0.4 * radius + 0.5] for side in (-1, 1)
        ]
        return float(profile[np.abs(offsets) < radius].mean() - max(map(np.mean, banks)))

    return float(2 * step_px * max(np.geomspace(1.5, _WIDEST_CELLS, 24), key=depth))


def plain_tube_along(attenuation: Image, course: Array) -> Walls | None:
    """Return the walls along a course, if they are beyond doubt."""
    walls = fit_walls(attenuation, course, shadow_width(attenuation, course))
    is_long = walls.along[-1] >= walls.usual_width
    return walls if is_long and walls.is_clear.mean() >= _CLEAR_SHARE else None
