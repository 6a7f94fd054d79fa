"""Snapping a centreline to a vessel: the cheapest path over what the network found."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage, special

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.case_like import CaseLike, model_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import blur, resized, sigmoid
from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.paths import (
    evenly_spaced,
    smoothed,
    straight_path,
    window_around,
)
from napari_xa_layers.vessels.radii import radii_in
from napari_xa_layers.vessels.segmentation.finder import FAINT_LOGIT, Detection, detect_in
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike, load_model
from napari_xa_layers.vessels.tracing.anatomy import Anatomy
from napari_xa_layers.vessels.tracing.click_router import ClickRouter
from napari_xa_layers.vessels.tracing.plain_tubes import darkest_course, plain_tube_along
from napari_xa_layers.vessels.tracing.router import Lattice
from napari_xa_layers.vessels.walls.wall_fit import Walls

# Lengths are in the network's cells, which are about 0.28 mm in a coronary run.
#: A click this far from a vessel's middle moves onto it.
_SNAP = 4.3
#: How far a path may stray from a guide.
_CORRIDOR = 9
#: A path costs little from this logit on. It goes a long way round before it crosses background.
_CLEAR_LOGIT = 4.0
#: A stretch is doubtful if not even a faint tube lies beside it for this long.
_DOUBTFUL_LENGTH = 11
_THINNEST_RADIUS, _COST_OUTSIDE = 1.5, 1000.0
#: Where the finder sees less than this share of a path, it may not know the kind of vessel.
_KNOWN_SHARE = 0.75
#: How far the middle of a vessel may lie from the routed line.
_CENTRING = 3
_MOST_CLICKS, _LINE_STEP_PX = 8, 5


class DoubtfulTraceWarning(UserWarning):
    """Part of a trace lies on no vessel."""


class Tracer:
    """Traces vessels in one frame, and catheters where the clicks lie on one."""

    def __init__(
        self, exposure: Exposure, model: ModelLike = None, found: Detection | None = None
    ) -> None:
        """`found` spares running the network, if that has been done."""
        self.exposure, self.model = exposure, load_model(model)
        self.image, self.spacing_mm = exposure.image, exposure.spacing_mm
        self.found: Detection = found or detect_in(exposure, self.model)
        # A tube that may be a vessel or a catheter is certainly one of the two.
        self._logits = np.maximum(
            self.found.vessel, special.logit(self.found.either.clip(1e-6, 0.7))
        )
        depth = self._depth = blur(-self.found.detail, 1.5)
        if not self.found.shows_anatomy:  # the finder knows patients; here every shadow is a tube
            usual_depth = np.median(depth[self.found.tube_cells])
            self._logits = np.maximum(self._logits, (12 * depth / usual_depth - 6).clip(None, 6))
        #: From 0 to 1. The soft logits still tell a faint vessel from none.
        self._likelihood: Image = sigmoid(self._logits / 2)
        self._radius = radii_in(self._logits > 0)
        middle = blur(self._radius, 1.0) + 2 * blur(self._likelihood, 1.5)
        self._centredness = middle / (local_max(middle, 3) + np.float32(1e-6))
        # Where vessels run side by side the mask has one middle, but the frame still shows two.
        above = depth - (ground := local_min(depth, 5))
        self._centredness *= above / (local_max(depth, 3) - ground + np.float32(1e-6))
        clarity = 0.05 + sigmoid((self._logits - _CLEAR_LOGIT) / 2)
        self._cost = (1 + 6 * (1 - self._centredness)) / (clarity**2 * (1 + self._radius))

    @cached_property
    def anatomy(self) -> Anatomy:
        run = self.exposure.run
        return Anatomy(self.found, run.angles_deg if run else None)

    @cached_property
    def _router(self) -> ClickRouter:
        return ClickRouter(self.anatomy, self._likelihood**2 * self._centredness, self._depth)

    @cached_property
    def depth_shares(self) -> Image:
        """How deep a shadow each cell lies in, as a share of the large vessels' depth."""
        rows, columns = self._logits.shape
        shadows = blur(resized(self.exposure.attenuation, (rows, columns)), 1.2)
        depths = local_max(shadows, 1) - blur(local_max(local_min(shadows, 12), 12), 3.0)
        return np.asarray(depths / np.percentile(depths[self.found.lumen_cells], 90))

    def trace(self, points: Array) -> Indices:
        """Return the pixels of the centreline through (n, 2) points."""
        if is_line(points):
            return self.follow(points)
        clicks = np.array([*map(self._snapped, self.found.to_cells(points))])
        course = clicks
        if self.found.tube_cells.any():
            course = self.found.to_cells(self._router.through(self.found.to_pixels(clicks)))
        path = self._middle_beside(np.vstack([clicks[0], course[1:-1], clicks[-1]]), _CENTRING)
        if self.seen_share(path) >= _KNOWN_SHARE:
            return path
        course = darkest_course(self.exposure.attenuation, self.exposure.to_square(points))
        return self._middle_of(plain_tube_along(self.exposure.attenuation, course), path)

    def follow(self, guide: Array) -> Indices:
        """Return the pixels of the centreline that runs close to a rough path."""
        cells = straight_path(self.found.to_cells(guide))
        start, stop = self._snapped(cells[0]), self._snapped(cells[-1])
        path = self._middle_beside(np.vstack([start, cells, stop]), _CORRIDOR)
        return (
            path
            if self.seen_share(path) >= _KNOWN_SHARE
            else self._middle_of(self.plain_tube(guide), path)
        )

    def onward(self, path: Array, width_px: float, length_px: float) -> Array:
        """Return points that go on from a path's end, along the widest and straightest vessel."""
        cells = smoothed(self.found.to_cells(path), 3.0)
        width = width_px * self.found.cells_per_px.mean()
        turns, reach = np.radians(np.arange(-60, 61, 6)), np.linspace(0.25, 1.25, 5) * width
        at, points = cells[-1], []
        heading = np.arctan2(*(at - cells[max(len(cells) - 2 - round(width_px), 0)]))
        for _ in range(round(2 * length_px / width_px)):
            ways = np.transpose([np.sin(heading + turns), np.cos(heading + turns)])
            rays = at + ways[:, None] * reach[:, None]
            costs = ndimage.map_coordinates(self._cost, rays.T, order=1, cval=_COST_OUTSIDE)
            best = np.argmin(np.log(costs).mean(axis=0) + 0.6 * turns**2)
            at, heading = at + ways[best] * width / 2, heading + turns[best]
            if ndimage.map_coordinates(self._logits, at[:, None], order=1, cval=-1) < 0:
                break
            points.append(at)
        return self.found.to_pixels(np.reshape(points, (-1, 2)))

    def seen_share(self, path: Any) -> float:
        """Return the share of a path on which the finder sees a vessel or a catheter."""
        return float(np.mean(self._logits[tuple(self.found.to_cells(path).T)] > 0))

    def on_artery(self, path: Any) -> Mask:
        """Return which pixels of a path clearly lie on a filled vessel."""
        return np.asarray(self.found.vessel[tuple(self.found.to_cells(path).T)] > _CLEAR_LOGIT)

    def on_device(self, path: Any) -> Mask:
        """Return which pixels of a path lie on a catheter or a wire, and on no vessel."""
        return np.asarray(self.found.device_cells[tuple(self.found.to_cells(path).T)])

    def plain_tube(self, path: Any) -> Walls | None:
        """Return the walls of a plain vessel along a path, if the finder misses it."""
        if self.seen_share(path) >= _KNOWN_SHARE:
            return None
        return plain_tube_along(self.exposure.attenuation, self.exposure.to_square(path))

    def doubtful(self, path: Any) -> Mask:
        """Return which pixels of a path belong to a stretch that lies on no vessel."""
        cells = self.found.to_cells(path)
        around = cells[:, None] + np.mgrid[-2:3:2, -2:3:2].reshape(2, -1).T
        around = around.clip(0, np.subtract(self._logits.shape, 1))
        is_off = self._logits[around[..., 0], around[..., 1]].max(axis=1) < FAINT_LOGIT
        length_px = max(1, round(_DOUBTFUL_LENGTH / self.found.cells_per_px.mean()))
        is_off = ndimage.binary_opening(is_off, np.ones(length_px))
        return np.asarray(is_off & (not is_off.any() or self.plain_tube(path) is None))

    def radii_px(self, path: Any) -> Array:
        """Return how far the mask reaches to the sides of each pixel of a path, roughly."""
        radii = ndimage.median_filter(self._radius[tuple(self.found.to_cells(path).T)], 9)
        return np.asarray(
            np.maximum(radii - 0.3, _THINNEST_RADIUS) / self.found.cells_per_px.mean()
        )

    def _snapped(self, cell: Indices) -> Indices:
        window = window_around(cell[None], _SNAP)
        appeal = self._likelihood[window] * self._centredness[window] ** 3
        cells = np.indices(appeal.shape).reshape(2, -1).T + [side.start for side in window]
        distance = np.hypot(*(cells - cell).T) / _SNAP
        pull = appeal.ravel() * np.exp(-(distance**2) / 2) * (distance <= 1)
        return np.asarray(cells[pull.argmax()]) if pull.any() else cell

    def _middle_beside(self, guide: Indices, reach: float) -> Indices:
        """The pixels of the vessel's middle within `reach` of a chain of cells, from end to end."""
        window = window_around(guide, reach + 1)
        corner, cost = np.array([side.start for side in window]), self._cost[window]
        off_guide = np.ones(cost.shape, bool)
        off_guide[tuple((straight_path(guide) - corner).T)] = False
        apart = ndimage.distance_transform_edt(off_guide) / reach
        lattice, costs = Lattice(apart < 1.2), (cost * (1 + apart**6))[apart < 1.2]
        ends = [lattice.nearest(end - corner) for end in guide[[0, -1]]]
        cells = evenly_spaced(lattice.route(costs[:, None], ends) + corner, 1.0)
        return straight_path(self.found.to_pixels(smoothed(cells, 1.5)))

    def _middle_of(self, tube: Walls | None, otherwise: Indices) -> Indices:
        if tube is None:
            return otherwise
        middle = self.exposure.from_square(tube.centres)
        return straight_path(middle.clip(0, np.subtract(self.image.shape, 1)))


def trace_vessel(
    image: Array | Run | CaseLike,
    points: Any,
    spacing_mm: SpacingLike | Calibration | None = None,
    *,
    frame: int | None = None,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> Indices:
    """Return the centreline of the vessel that runs through two or more points.

    Parameters
    ----------
    image : (Y, X) array, Run or Case
    points : sequence of (row, column)
        In pixels, in order along the vessel. Each may move about 1 mm, onto its middle.
    spacing_mm : float or (row, column), optional
        Only the pixels' shape matters.
    frame : int
        Which frame of a run.
    bright_contrast : bool, optional
        Whether vessels are brighter than their surroundings. Only a run knows by itself.
    model : str or Path, optional
        An ONNX file to use in place of the vessel finder that ships.

    Returns
    -------
    (n, 2) int array
        Touching (row, column) pixels from the first point to the last.

    Warns
    -----
    DoubtfulTraceWarning
        If a stretch of about 3 mm or more lies on no vessel.

    Examples
    --------
    >>> phantom = xa.make_phantom(size_px=256, frame_count=1, injection_at_s=-2)
    >>> path = xa.trace_vessel(phantom.run, phantom.artery_px("LAD", 0)[[40, 400]], frame=0)
    >>> path.shape
    (..., 2)
    """
    tracer = Tracer(
        Exposure.given(image, frame, spacing_mm, bright_contrast), model_of(image, model)
    )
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


def is_line(points: Array) -> bool:
    """Whether points are a whole centreline, and not a few clicks."""
    return len(points) > _MOST_CLICKS and np.abs(np.diff(points, axis=0)).max() <= _LINE_STEP_PX


def in_frame(points: Array, frame_shape: tuple[int, ...]) -> Mask:
    """Return which of (n, 2) points lie on a pixel of the frame."""
    return np.asarray(((np.rint(points) >= 0) & (np.rint(points) < frame_shape)).all(axis=-1))
