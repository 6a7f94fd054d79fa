"""Centrelines as chains of touching pixels."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.morphology import skeletonize

from napari_xa_layers.core.frames import Array, Indices, Mask

# Sides come before corners, so that a walk does not cut a pixel off.
_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1))
_STAIRCASE_PX = 1.5


def straight_path(points: Array) -> Indices:
    """Return the pixels of straight lines through (n, 2) points."""
    corners = np.rint(points).astype(np.intp).reshape(-1, 2)
    steps = np.diff(corners, axis=0)
    counts = np.abs(steps).max(axis=1)
    leg = np.repeat(np.arange(len(steps)), counts)
    done, count = (
        (np.arange(len(leg)) + 1 - (counts.cumsum() - counts)[leg])[:, None],
        counts[leg, None],
    )
    # Whole numbers round a half the same way in every direction.
    offsets = np.sign(steps[leg]) * ((2 * done * np.abs(steps[leg]) + count) // (2 * count))
    return np.vstack([corners[:1], corners[leg] + offsets])


def smoothed(path: Array, sigma_px: float) -> Array:
    """Return a chain of points without its staircase, and with its ends in place."""
    reach = int(4 * sigma_px) + 1
    extended = np.pad(path.astype(float), ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    smooth: Array = ndimage.gaussian_filter1d(extended, sigma_px, axis=0)[reach:-reach]
    return smooth


def lengths_along(points: Array) -> Array:
    """Return how far along a chain each of its points lies."""
    return np.asarray(np.r_[0, np.cumsum(np.hypot(*np.diff(points, axis=0).T))])


def evenly_spaced(points: Array, step: float) -> Array:
    """Return points about `step` apart on a chain, with its ends in place."""
    along = lengths_along(points)
    places = np.linspace(0, along[-1], max(round(along[-1] / step) + 1, 2))
    return np.transpose([np.interp(places, along, axis) for axis in points.T])


def normals_of(points: Array) -> Array:
    """Return a unit vector across a smooth chain at each of its points."""
    tangents = np.gradient(points, axis=0)
    return np.asarray(
        tangents[:, ::-1] * [1, -1] / np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]
    )


def cross_sections(
    image: Array, centres: Array, normals: Array, offsets: ArrayLike, *, zero_outside: bool = False
) -> Array:
    """Sample an image across a line, at `offsets` pixels along each centre's normal.

    `offsets` is (m,), or (..., n, m) if it differs between the n sections; the result is
    (..., n, m). Beyond the image, its edge is repeated, unless `zero_outside` is set.
    """
    places = [centres[:, [axis]] + normals[:, [axis]] * offsets for axis in (0, 1)]
    mode = "constant" if zero_outside else "nearest"
    return np.asarray(ndimage.map_coordinates(image, places, order=1, mode=mode))


def path_length_mm(path: Array, spacing_mm: tuple[float, float]) -> float:
    """Return a chain's length; counting pixel steps would overstate it by up to 8 %."""
    return float(np.hypot(*(np.diff(smoothed(path, _STAIRCASE_PX), axis=0) * spacing_mm).T).sum())


def centreline_length_mm(centreline: Mask, spacing_mm: tuple[float, float]) -> float:
    """Return the length of all branches, counting once what was traced twice."""
    if not centreline.any():
        return 0.0
    thin = skeletonize(centreline[window_around(np.argwhere(centreline), [1, 1])])
    return sum(path_length_mm(path, spacing_mm) for path in split_into_paths(thin))


def split_into_paths(centreline: Mask) -> list[Indices]:
    """Return chains that cover every pixel; a branch starts or ends on the chain that it meets."""
    neighbours = ndimage.convolve(centreline.astype(np.uint8), np.ones((3, 3)), mode="constant")
    pixels = pixels_of(np.argwhere(centreline))
    ends = pixels_of(np.argwhere(centreline & (neighbours == 2)))
    left, walked = set(pixels), set[tuple[int, int]]()
    paths = []
    for start in ends + pixels:
        if start not in left:
            continue
        left.remove(start)
        onwards = _walk(start, left, walked)
        backwards = _walk(start, left, walked)
        path = [*reversed(backwards), start, *onwards]
        walked.update(path)
        paths.append(np.array(path))
    return paths


def _walk(
    start: tuple[int, int], left: set[tuple[int, int]], walked: set[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Follow pixels from `start`, taking them out of `left`, and end on a walked one if near."""
    path: list[tuple[int, int]] = []
    row, column = start
    while True:
        around = [(row + down, column + right) for down, right in _STEPS]
        following = next((pixel for pixel in around if pixel in left), None)
        if following is None:
            return path + [pixel for pixel in around if pixel in walked][:1]
        left.remove(following)
        path.append(following)
        row, column = following


def window_around(pixels: Indices, margin_px: ArrayLike) -> tuple[slice, ...]:
    """Return the box that holds (n, 2) pixels and a (row, column) margin."""
    margin = np.ceil(np.asarray(margin_px)).astype(int)
    starts, stops = np.maximum(pixels.min(axis=0) - margin, 0), pixels.max(axis=0) + margin + 1
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def pixels_of(points: Array) -> tuple[tuple[int, int], ...]:
    return tuple((row, column) for row, column in np.rint(points).astype(int).tolist())
