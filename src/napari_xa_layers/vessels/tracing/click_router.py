"""Which vessel a user's clicks mean: the way through them that keeps its direction and depth."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.inspection.neighbourhoods import local_max
from napari_xa_layers.vessels.paths import evenly_spaced, smoothed
from napari_xa_layers.vessels.tracing.anatomy import CATHETER, POSSIBLE, Anatomy, heading_costs
from napari_xa_layers.vessels.tracing.router import MOVES, Lattice, reversed_headings
from napari_xa_layers.vessels.tracing.syntax import ON_THE_WAY_TO

#: How likely a line is on a tube for which the network gives no heading.
_ANY_HEADING = 0.15
#: A way on a paler vessel than the clicked one costs more, up to this factor.
_PALEST_COST = 6.0
#: How much more a way costs on an artery that leads to no click.
_ASTRAY_COST = 2.0
#: The same where the finder sees no tube.
_OFF_VESSEL_COST = 8.0
#: About what a dark line costs that only the frame shows, against 1 for a known artery.
_RIDGE_COST = 2.0


class ClickRouter:
    def __init__(self, anatomy: Anatomy, tubes: Image, depth: Image) -> None:
        """`tubes` is 1 along the middle of any tube. It and `depth` are on the finder's cells."""
        self._anatomy, self._lattice = anatomy, Lattice(np.ones(anatomy.shape, bool))
        headings = anatomy.headings(self._lattice.cells)
        either_way = np.maximum(headings, reversed_headings(headings))
        plain = _ANY_HEADING * anatomy.on_nodes(tubes).reshape(-1, 1)
        self._costs = heading_costs(np.maximum(either_way, plain))
        # The network also gives headings across gaps.
        is_plain = anatomy.on_nodes(local_max(anatomy.found.either, 2)).clip(0, 1)
        self._costs *= 1 + _OFF_VESSEL_COST * (1 - is_plain.reshape(-1, 1))
        self._depth = anatomy.on_nodes(depth)
        self._is_named = anatomy.on_line.ravel() > POSSIBLE
        self._names = anatomy.chances(self._lattice.cells[self._is_named])[:, :CATHETER]

    @cached_property
    def _ridges(self) -> Image:
        """(n, HEADINGS): how sharply the depth falls off to both sides of each heading."""
        yy, xx, xy = (
            ndimage.gaussian_filter(self._depth, 2.0, order).reshape(-1, 1)
            for order in ((2, 0), (0, 2), (1, 1))
        )
        down, right = (MOVES / np.hypot(*MOVES.T)[:, None]).T.astype(np.float32)
        return np.asarray(2 * xy * down * right - yy * right**2 - xx * down**2).clip(0)

    def through(self, clicks: Array) -> Array:
        """Return pixels along the way through (n, 2) pixels, with the flow or against it."""
        anatomy, lattice = self._anatomy, self._lattice
        stops = [lattice.nearest(node) for node in anatomy.to_nodes(clicks)]
        # A thinner vessel is paler too, and its depth is the surer of the two.
        depth = self._depth.ravel().clip(1e-4)
        paleness = (depth[stops].mean() / depth).clip(1, _PALEST_COST)
        leading = (anatomy.chances(lattice.cells[stops])[:, :CATHETER] @ ON_THE_WAY_TO).max(axis=0)
        astray = np.ones_like(paleness)
        astray[self._is_named] -= self._names @ leading
        costs = self._costs * (paleness * (1 + _ASTRAY_COST * astray))[:, None]
        if len(stops) > 2:
            # The user is leading the way. So a detour must gain far more, and a line that is as
            # plain as the clicked places will do, even if neither network knows it.
            shares = self._ridges / (np.median(self._ridges[stops].max(axis=1)) + 1e-9)
            costs = np.minimum(np.sqrt(costs), _RIDGE_COST / (0.1 + shares.clip(0, 1)))
            # Nor is a plainer vessel beside it any better.
            costs = costs.clip(np.median(costs[stops].min(axis=1)))
        nodes = lattice.route(costs, stops)
        return anatomy.to_pixels(smoothed(evenly_spaced(nodes, 1.0), 1.2))
