"""Snapping a centreline to a vessel: the cheapest path over what the network found."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import ndimage, special
from skimage.graph import MCP_Geometric

from napari_xa_layers.core.calibration import Calibration, SpacingLike, spacing_pair
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import blur
from napari_xa_layers.core.frames import (
    Array,
    Image,
    Indices,
    Mask,
    checked_frame,
    infer_full_scale,
)
from napari_xa_layers.vessels.finder import Detection, detect
from napari_xa_layers.vessels.paths import smoothed, straight_path, window_around

# Lengths are in the network's cells, which are about 0.28 mm in a coronary run.
#: A click this far from a vessel's middle moves onto it.
_SNAP = 4.3
#: How far a path may stray from a guide.
_CORRIDOR = 9
#: A path costs little from this logit on. It goes a long way round before it crosses background.
_CLEAR_LOGIT = 4.0
#: A stretch is doubtful if no cell beside it reaches this logit for this long.
_DOUBTFUL_LOGIT, _DOUBTFUL_LENGTH = -2.0, 11
_THINNEST_RADIUS = 1.5


class DoubtfulTraceWarning(UserWarning):
    """Part of a trace lies on no vessel."""


class Tracer:
    """Traces vessels in one frame, and catheters where the clicks lie on one."""

    def __init__(self, image: Image, spacing_mm: tuple[float, float]) -> None:
        self.image, self.spacing_mm = image, spacing_mm
        self.found: Detection = detect(image, spacing_mm)
        # A tube that may be a vessel or a catheter is certainly one of the two.
        self._logits = np.maximum(
            self.found.vessel, special.logit(self.found.either.clip(1e-6, 0.7))
        )
        #: From 0 to 1. The soft logits still tell a faint vessel from none.
        self.likelihood: Image = special.expit(self._logits / 2)
        self._radius = ndimage.distance_transform_edt(self._logits > 0).astype(np.float32)
        middle = blur(self._radius, 1.0) + 2 * blur(self.likelihood, 1.5)
        self._centredness = middle / (ndimage.maximum_filter(middle, 7) + np.float32(1e-6))
        # Where vessels run side by side the mask has one middle, but the frame still shows two.
        depth = blur(-self.found.detail, 1.5)
        above = depth - (ground := ndimage.minimum_filter(depth, 11))
        self._centredness *= above / (ndimage.maximum_filter(depth, 7) - ground + np.float32(1e-6))
        clarity = 0.05 + special.expit((self._logits - _CLEAR_LOGIT) / 2)
        self._cost = (1 + 6 * (1 - self._centredness)) / (clarity**2 * (1 + self._radius))

    def trace(self, points: Array) -> Indices:
        """Return the pixels of the centreline through (n, 2) points."""
        cells = [self._snapped(cell) for cell in self.found.to_cells(points)]
        legs = [self._route(start, stop)[1:] for start, stop in pairwise(cells)]
        return self._as_pixels(np.concatenate([cells[:1], *legs]))

    def follow(self, guide: Array) -> Indices:
        """Return the pixels of the centreline that runs close to a rough path."""
        cells = straight_path(self.found.to_cells(guide))
        start, stop = self._snapped(cells[0]), self._snapped(cells[-1])
        return self._as_pixels(self._route(start, stop, cells))

    def doubtful(self, path: Any) -> Mask:
        """Return which pixels of a path belong to a stretch that lies on no vessel."""
        cells = self.found.to_cells(path)
        around = cells[:, None] + np.mgrid[-2:3:2, -2:3:2].reshape(2, -1).T
        around = around.clip(0, np.subtract(self._logits.shape, 1))
        is_off = self._logits[around[..., 0], around[..., 1]].max(axis=1) < _DOUBTFUL_LOGIT
        length_px = max(1, round(_DOUBTFUL_LENGTH / self.found.cells_per_px.mean()))
        return np.asarray(ndimage.binary_opening(is_off, np.ones(length_px)))

    def radii_px(self, path: Any) -> Array:
        """Return how far the mask reaches to the sides of each pixel of a path, roughly."""
        radii = ndimage.median_filter(self._radius[tuple(self.found.to_cells(path).T)], 9)
        return np.asarray(
            np.maximum(radii - 0.3, _THINNEST_RADIUS) / self.found.cells_per_px.mean()
        )

    def _snapped(self, cell: Indices) -> Indices:
        window = window_around(cell[None], _SNAP)
        appeal = self.likelihood[window] * self._centredness[window] ** 3
        cells = np.indices(appeal.shape).reshape(2, -1).T + [side.start for side in window]
        distance = np.hypot(*(cells - cell).T) / _SNAP
        pull = appeal.ravel() * np.exp(-(distance**2) / 2) * (distance <= 1)
        return np.asarray(cells[pull.argmax()]) if pull.any() else cell

    def _route(self, start: Indices, stop: Indices, guide: Indices | None = None) -> Indices:
        window = window_around(np.array([start, stop]), max(self._cost.shape))
        if guide is not None:
            window = window_around(np.vstack([guide, start, stop]), _CORRIDOR)
        corner, cost = np.array([side.start for side in window]), self._cost[window]
        if guide is not None:
            off_guide = np.ones(cost.shape, bool)
            off_guide[tuple((guide - corner).T)] = False
            cost = cost * (1 + (ndimage.distance_transform_edt(off_guide) / _CORRIDOR) ** 6)
        search = MCP_Geometric(cost)
        search.find_costs([start - corner], [stop - corner])
        return np.asarray(np.array(search.traceback(stop - corner)) + corner)

    def _as_pixels(self, cells: Indices) -> Indices:
        return straight_path(self.found.to_pixels(smoothed(cells, 1.5)))


def with_dark_agent(image: Image, bright_contrast: bool, full_scale: float | None = None) -> Image:
    """Turn a frame with a bright agent back, so that its grey levels are intensities again."""
    return np.float32(full_scale or infer_full_scale(image)) - image if bright_contrast else image


def tracer_for(frame: Array, spacing_mm: SpacingLike | None, bright_contrast: bool) -> Tracer:
    """Check a user's frame and spacing. Without a spacing, a typical one is assumed."""
    image = checked_frame(frame)
    known = Calibration.assumed(image.shape).spacing_mm if spacing_mm is None else spacing_mm
    return Tracer(with_dark_agent(image, bright_contrast), spacing_pair(known))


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
        In pixels, in order along the vessel. Each may move about 1 mm, onto its middle.
    spacing_mm : float or (row, column), optional
        Without it, a typical spacing for the frame size is assumed.
    bright_contrast : bool
        Whether vessels are brighter than their surroundings.

    Returns
    -------
    (n, 2) int array
        Touching (row, column) pixels from the first point to the last.

    Warns
    -----
    DoubtfulTraceWarning
        If a stretch of about 3 mm or more lies on no vessel.
    """
    tracer = tracer_for(frame, spacing_mm, bright_contrast)
    path = tracer.trace(checked_points(points, tracer.image.shape))
    if (doubtful := tracer.doubtful(path)).any():
        warnings.warn(
            f"{doubtful.mean():.0%} of the trace lies on no vessel, first at row and column "
            f"{path[doubtful][0].tolist()}; add a point on the vessel between.",
            DoubtfulTraceWarning,
            stacklevel=2,
        )
    return path


def checked_points(points: Any, frame_shape: tuple[int, ...]) -> Array:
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
