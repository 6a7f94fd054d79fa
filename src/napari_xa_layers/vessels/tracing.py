"""Snapping a centreline to a vessel: the cheapest path over its ridge."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

from napari_xa_layers.core.calibration import Calibration, SpacingLike, spacing_pair
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Image, Indices, Mask, checked_frame
from napari_xa_layers.vessels.paths import smoothed, straight_path, window_around
from napari_xa_layers.vessels.ridges import (
    FINE_CELL_MM,
    Grid,
    depth_below_surroundings,
    ridge_strength,
)

#: A click this far from a vessel's middle moves onto it.
_SNAP_MM = 1.2
#: How far a path may stray from the box of its ends, at least.
_DETOUR_MM = 22.0
_CORRIDOR_MM = 2.5
_CENTRING_MM = 0.4
_CREST_MM = 0.85


class Tracer:
    """Traces vessels in one frame, given in cells of `grid` with its vessels dark."""

    def __init__(self, image: Image, grid: Grid) -> None:
        self.grid = grid
        depth = depth_below_surroundings(image, grid)
        self.ridges = ridge_strength(depth, grid)
        # Curvature finds the middle but dips at junctions, which depth bridges.
        depth = np.maximum(ndimage.gaussian_filter(depth, grid.cells_in(_CENTRING_MM)), 0)
        appeal = self.ridges**0.6 * depth**0.4
        # Weighing by the best nearby keeps a path from cutting the bends of a dense vessel.
        best = ndimage.maximum_filter(appeal, grid.box(_CREST_MM))
        self._appeal = appeal * np.divide(appeal, best, out=best, where=best > 0)

    def trace(self, points: Array) -> Indices:
        """Return the pixels of the centreline through (n, 2) points."""
        cells = [self._snapped(cell) for cell in self.grid.to_cells(points)]
        legs = [self._route(start, stop)[1:] for start, stop in pairwise(cells)]
        return self._as_pixels(np.concatenate([cells[:1], *legs]))

    def follow(self, guide: Array) -> Indices:
        """Return the pixels of the centreline that runs close to a rough path."""
        cells = straight_path(self.grid.to_cells(guide))
        start, stop = self._snapped(cells[0]), self._snapped(cells[-1])
        return self._as_pixels(self._route(start, stop, cells))

    def _snapped(self, cell: Indices) -> Indices:
        window = window_around(cell[None], self.grid.cells_in(_SNAP_MM))
        appeal = self._appeal[window]
        cells = np.indices(appeal.shape).reshape(2, -1).T + [side.start for side in window]
        distance = np.hypot(*((cells - cell) / self.grid.cells_in(_SNAP_MM)).T)
        pull = appeal.ravel() * np.exp(-(distance**2)) * (distance <= 1)
        return np.asarray(cells[pull.argmax()]) if pull.any() else cell

    def _route(self, start: Indices, stop: Indices, guide: Indices | None = None) -> Indices:
        ends = np.array([start, stop])
        if guide is None:
            detour_mm = max(_DETOUR_MM, 0.6 * np.hypot(*(stop - start) * self.grid.cell_mm))
            window = window_around(ends, self.grid.cells_in(detour_mm))
        else:
            window = window_around(np.vstack([guide, ends]), self.grid.cells_in(_CORRIDOR_MM))
        corner = np.array([side.start for side in window])
        appeal = self._appeal[window]
        # Whatever is as clear as the clicked vessel costs about the same, so the shorter way wins.
        at_ends = np.maximum(self._appeal[tuple(ends.T)], 0.1 * appeal.max())
        clarity = appeal / (np.sqrt(at_ends).prod() or 1.0) + 0.05
        cost = 0.5 * clarity**-0.3 + (0.6 / clarity) ** 3
        if guide is not None:
            off_guide = np.ones(cost.shape, bool)
            off_guide[tuple((guide - corner).T)] = False
            away_mm = ndimage.distance_transform_edt(off_guide, self.grid.cell_mm)
            cost *= 1 + (away_mm / _CORRIDOR_MM) ** 6
        search = MCP_Geometric(cost, sampling=self.grid.cell_mm)
        search.find_costs([start - corner], [stop - corner])
        return np.asarray(np.array(search.traceback(stop - corner)) + corner)

    def _as_pixels(self, cells: Indices) -> Indices:
        return straight_path(self.grid.to_pixels(smoothed(cells, 1.0)))


def trace_vessel(
    frame: Array,
    points: Any,
    spacing_mm: SpacingLike | None = None,
    *,
    bright_contrast: bool = False,
) -> Indices:
    """Return the centreline of the vessel that runs through two or more points.

    Parameters
    ----------
    frame : (Y, X) array
    points : sequence of (row, column)
        In pixels, in order along the vessel. Each may move up to 1.2 mm, onto its middle.
    spacing_mm : float or (row, column), optional
        Without it, a typical spacing for the frame size is assumed.
    bright_contrast : bool
        Whether vessels are brighter than their surroundings.

    Returns
    -------
    (n, 2) int array
        Touching (row, column) pixels from the first point to the last.
    """
    image = checked_frame(frame)
    if spacing_mm is None:
        spacing_mm = Calibration.assumed(image.shape).spacing_mm
    clicks = _checked_points(points, image.shape)
    grid = Grid.near(FINE_CELL_MM, image.shape, spacing_pair(spacing_mm))
    return Tracer(grid.binned(-image if bright_contrast else image), grid).trace(clicks)


def _checked_points(points: Any, frame_shape: tuple[int, ...]) -> Array:
    try:
        clicks = np.array(points, float)
    except (TypeError, ValueError):
        clicks = np.empty(0)
    if clicks.ndim != 2 or clicks.shape[1] != 2 or len(clicks) < 2:
        raise InputError("A trace needs two or more points, each as (row, column).")
    if not (inside := in_frame(clicks, frame_shape)).all():
        row, column = clicks[inside.argmin()]
        raise InputError(
            f"The point ({row:g}, {column:g}) lies outside the frame of "
            f"{frame_shape[0]} × {frame_shape[1]} pixels."
        )
    return clicks


def in_frame(points: Array, frame_shape: tuple[int, ...]) -> Mask:
    """Return which of (n, 2) points lie on a pixel of the frame."""
    return np.asarray(((np.rint(points) >= 0) & (np.rint(points) < frame_shape)).all(axis=-1))
