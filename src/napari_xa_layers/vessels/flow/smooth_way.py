"""The way through clicked points that keeps to a vessel and has no kinks.

The tracer prefers strong vessels, so it leaves a faint one at a crossing and comes back for the
next point. Here every vessel that is as dark as the clicked one costs the same, and turning costs.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from napari_xa_layers.core.frames import Array, Image, Indices
from napari_xa_layers.vessels.flow.grid import Grid
from napari_xa_layers.vessels.paths import evenly_spaced, smoothed, straight_path
from napari_xa_layers.vessels.tracing import Tracer

# Lengths are in the grid's cells. The way goes from node to node, with one of 32 headings.
_NODE_CELLS = 1.5
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_MOVES = np.rint(4.3 * np.c_[np.sin(_ANGLES), np.cos(_ANGLES)]).astype(int)
_LENGTHS = np.hypot(*_MOVES.T)
_NEXT_HEADINGS = (np.arange(len(_MOVES))[:, None] + np.arange(-5, 6)) % len(_MOVES)
_HEADINGS = (_MOVES[:, 1] + 1j * _MOVES[:, 0]) / _LENGTHS
#: A move along a vessel costs about 1. A turn costs this much for each square radian.
_TURN_COSTS = 12 * np.angle(_HEADINGS[_NEXT_HEADINGS] / _HEADINGS[:, None]) ** 2
_BACKGROUND_COST = 12.0
#: How much the finder counts against the frame's own darkness. It may miss a faint vessel.
_FINDER_SHARE = 0.4
_BANKS = 4, 6.5, 10
#: How far the way may be from the tracer's, from the straight line, and from a point.
_BESIDE_TRACE, _BESIDE_LINE, _BESIDE_POINT = 6, 18, 4
_MISS_COST = 0.3
#: Points that are nearer to each other leave no room to stray.
_SHORTEST_LEG = 18


def path_through(tracer: Tracer, points: Array) -> Indices:
    legs = [tracer.trace(np.array(ends)) for ends in pairwise(points)]
    grid = Grid.for_vessels(tracer, legs)
    clicks, traced = grid.to_cells(points), straight_path(np.vstack(legs))
    if np.hypot(*np.diff(clicks, axis=0).T).min() < _SHORTEST_LEG:
        return traced
    picture = grid.picture(tracer.exposure)
    at_clicks = [_nodes_near(click[None], _BESIDE_POINT) for click in clicks]
    depths = [_depths(picture, nodes).max() for nodes in at_clicks]
    clicked_depth = max(0.7 * np.percentile(depths, 30), 1e-3)
    misses = [
        np.repeat(_MISS_COST * ((_NODE_CELLS * nodes - click) ** 2).sum(axis=1), len(_MOVES))
        for nodes, click in zip(at_clicks, clicks, strict=True)
    ]
    totals, searches = 1 + misses[0], []
    for at, leg in enumerate(legs):
        beside_line = _nodes_near(straight_path(clicks[at : at + 2]), _BESIDE_LINE)
        nodes = np.vstack([beside_line, _nodes_near(grid.to_cells(leg), _BESIDE_TRACE)])
        search = _Search(np.unique(nodes, axis=0), at_clicks[at], at_clicks[at + 1])
        darkness = (_depths(picture, search.nodes) / clicked_depth).clip(-0.5, 1)
        cells = tracer.found.to_cells(grid.to_pixels(_NODE_CELLS * search.nodes))
        costs = _move_costs(search.following, darkness, tracer.likelihood[tuple(cells.T)])
        totals = search.totals_at_stop(totals, costs) + misses[at + 1]
        searches.append(search)
    if not np.isfinite(totals).any():
        return traced
    state, ways = int(totals.argmin()), []
    for search in reversed(searches):
        state, way = search.way_to(state)
        ways.append(way)
    course = smoothed(evenly_spaced(_NODE_CELLS * np.vstack(ways)[::-1], 1.0), 2.5)
    return straight_path(grid.to_pixels(course).clip(0, np.subtract(grid.frame_shape, 1)))


class _Search:
    """Dijkstra's algorithm on one leg. A state is a node with a heading."""

    def __init__(self, nodes: Indices, start: Indices, stop: Indices) -> None:
        self.nodes = nodes
        corner, reach = nodes.min(axis=0), _MOVES.max()
        numbers = np.full(np.ptp(nodes, axis=0) + reach + 1, -1)
        numbers[tuple((nodes - corner).T)] = np.arange(len(nodes))
        #: (nodes, headings): where each move leads; -1 if nowhere.
        self.following = numbers[tuple((nodes[:, None] - corner + _MOVES).T)].T
        self._start, self._stop = (
            (numbers[tuple((ends - corner).T)][:, None] * len(_MOVES) + range(len(_MOVES))).ravel()
            for ends in (start, stop)
        )

    def totals_at_stop(self, totals_at_start: Array, costs: Array) -> Array:
        is_open, source = self.following >= 0, self.following.size
        headings = np.nonzero(is_open)[1]
        targets = self.following[is_open][:, None] * len(_MOVES) + _NEXT_HEADINGS[headings]
        weights = costs[is_open][:, None] + _TURN_COSTS[headings]
        firsts = np.cumsum(np.r_[0, is_open.ravel() * _NEXT_HEADINGS.shape[1], len(self._start)])
        edges = np.r_[weights.ravel(), totals_at_start], np.r_[targets.ravel(), self._start], firsts
        graph = sparse.csr_array(edges, shape=(source + 1, source + 1))
        totals, self._before = dijkstra(graph, indices=source, return_predecessors=True)
        return np.asarray(totals[self._stop])

    def way_to(self, stop: int) -> tuple[int, Indices]:
        """Return where the way to one of the stop's states starts, and its nodes, last first."""
        states = [self._stop[stop]]
        while self._before[states[-1]] != self.following.size:
            states.append(self._before[states[-1]])
        return int(np.argmax(self._start == states[-1])), self.nodes[
            np.array(states) // len(_MOVES)
        ]


def _nodes_near(cells: Array, distance: float) -> Indices:
    first = np.floor((cells.min(axis=0) - distance) / _NODE_CELLS).astype(int)
    stop = np.ceil((cells.max(axis=0) + distance) / _NODE_CELLS).astype(int) + 1
    nodes = first + np.indices(stop - first).reshape(2, -1).T
    apart = KDTree(cells).query(_NODE_CELLS * nodes, distance_upper_bound=distance)[0]
    return np.asarray(nodes[np.isfinite(apart)])


def _depths(picture: Image, nodes: Indices) -> Array:
    """(nodes, headings): how much darker each move is than the darker of its banks."""
    margin, columns = 20, picture.shape[1]
    padded, row_step = np.pad(picture, margin, "edge").ravel(), columns + 2 * margin
    cells = np.rint(_NODE_CELLS * nodes).astype(int).clip(0, np.subtract(picture.shape, 1))
    starts = (cells + margin) @ [row_step, 1]
    normals = _MOVES[:, ::-1] * [1, -1] / _LENGTHS[:, None]

    def beside(offset: float) -> Array:
        places = [
            along * _NODE_CELLS * _MOVES + offset * normals for along in (-0.1, 0.3, 0.7, 1.1)
        ]
        steps = np.rint(places).astype(int) @ [row_step, 1]
        return np.asarray(padded.take(starts[:, None] + steps[:, None]).mean(axis=0))

    banks = np.min([np.maximum(beside(bank), beside(-bank)) for bank in _BANKS], axis=0)
    return np.asarray(beside(0) - banks)


def _move_costs(following: Indices, darkness: Array, likelihood: Array) -> Array:
    found = np.minimum(likelihood[:, None], likelihood[following])
    doubt = 1 - _FINDER_SHARE * found - (1 - _FINDER_SHARE) * darkness
    return np.asarray(_LENGTHS / 4 * (1 + _BACKGROUND_COST * doubt**3))
