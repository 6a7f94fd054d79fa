"""The reference diameter: how wide a vessel would be without its lesions."""

import numpy as np
from scipy import linalg, ndimage

from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.vessels.walls.wall_fit import Walls

# Lengths are in the vessel's usual diameters, and widths are logarithms.
#: Standard deviations: of a section about the taper, of the taper's slope, and of its slow bends.
_SCATTER, _SLOPE, _BEND, _BEND_LENGTH = 0.06, 0.03, 0.08, 10.0
#: By how much the width may step along one diameter of a large fork.
_STEP = 0.15
#: A section is healthy, and speaks for itself, if it is about this much narrower or wider than
#: the taper at most. As for a reader, the wider ones count more: disease narrows.
_NARROWER, _WIDER = 0.05, 0.3
_KNOTS_PER_DIAMETER = 3
#: From this probability on there is a fork. A trunk's width is read between these lengths from it.
_FORK, _BULGE, _TRUNK = 0.25, 1.0, 4.0
#: What is wider than its branch by more than this factor is an aneurysm or the aorta.
_WIDEST_TRUNK = 1.5


def reference_widths(walls: Walls, widths: Array, weights: Array) -> Array:
    """Return a smooth taper that steps only at large forks, and never dips.

    It starts from the healthy widths that the network expects. Then the sections that are about
    as wide as that, with the user's corrections, take their place.
    """
    taper = _taper(walls, walls.healthy, weights, walls.large_forks)
    for _ in range(2):
        excess = widths / taper - 1
        is_healthy = np.exp(-((excess / np.where(excess > 0, _WIDER, _NARROWER)) ** 2))
        healthy = walls.healthy + is_healthy * (widths - walls.healthy)
        taper = _taper(walls, healthy, weights, walls.large_forks)
    taper = np.maximum(taper, _trunk_widths(walls, widths * (weights > 0)))
    from_start, from_end = np.maximum.accumulate(taper), np.maximum.accumulate(taper[::-1])[::-1]
    return np.asarray(np.minimum(from_start, from_end))


def _trunk_widths(walls: Walls, widths: Array) -> Array:
    """Just before a large fork, the trunk's own width counts, and not that of its branch."""
    along, trunk = walls.along / walls.usual_width, np.zeros(len(widths))
    count = round(len(along) / max(along[-1], 1))  # sections in a diameter
    kept = ndimage.minimum_filter1d(widths * (walls.covered < 0.5), count // 2 + 1)
    chances = ndimage.gaussian_filter1d(walls.large_forks, count / 4)
    peaks = ndimage.maximum_filter1d(chances, 3 * count).clip(_FORK)
    for fork in map(int, np.flatnonzero(chances == peaks)):
        away = along - along[fork]
        sides = [(side * away > _BULGE) & (side * away < _TRUNK) for side in (-1, 1)]
        branch, widest = sorted((int((kept * side).argmax()) for side in sides), key=kept.take)
        between = slice(min(widest, fork), max(widest, fork) + 1)
        # A step down to the branch is no narrowing.
        is_waist = 0 < widths[between].min() < (1 - 3 * _NARROWER) * kept[branch]
        if is_waist and kept[widest] < _WIDEST_TRUNK * kept[branch]:
            trunk[between] = np.maximum(trunk[between], kept[widest])
    return trunk


def reference_through(walls: Walls, widths: Array, chosen: Mask) -> Array:
    """Return the taper through the sections that the user has chosen as healthy."""
    return _taper(walls, np.maximum(widths, 0.5), 10.0 * chosen, np.zeros(len(widths)))


def _taper(walls: Walls, widths: Array, weights: Array, forks: Array) -> Array:
    """Gaussian-process regression: a line, a slow bend, and a random walk that moves at forks."""
    along = walls.along / walls.usual_width
    knot = np.rint(along * _KNOTS_PER_DIAMETER).astype(int)
    knot = np.unique(knot, return_inverse=True)[1]
    lengths = np.gradient(along)
    support = np.bincount(knot, weights * lengths) + 1e-6
    level = np.average(np.log(widths), weights=weights + 1e-6)
    values = np.bincount(knot, weights * lengths * (np.log(widths) - level)) / support
    places = np.bincount(knot, along) / np.bincount(knot)
    walked = np.interp(places, along, np.cumsum(forks**2 * lengths)) * _STEP**2
    apart = np.abs(np.subtract.outer(places, places))
    centred = places - places.mean()
    covariance = (
        1
        + _SLOPE**2 * np.outer(centred, centred)
        + _BEND**2 * np.exp(-0.5 * (apart / _BEND_LENGTH) ** 2)
        + np.minimum.outer(walked, walked)
    )
    pulls = linalg.solve(covariance + np.diag(_SCATTER**2 / support), values, assume_a="gen")
    return np.asarray(np.exp(level + np.interp(along, places, covariance @ pulls)))
