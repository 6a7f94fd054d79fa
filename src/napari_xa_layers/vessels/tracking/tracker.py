"""The tracker: where a line, or a whole tree, lies in another picture.

Vessels are cut into rigid pieces, which are joined as a tree. Short probes on each piece look for
a ridge of their own width and direction. Pictures are on nodes, and vessels are high in them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.vessels.paths import normals_of
from napari_xa_layers.vessels.tracking.move import Move
from napari_xa_layers.vessels.tracking.search import REACH, SHIFTS, add_likeness, best_shifts

# Lengths are in nodes, which are about 0.56 mm in a coronary run.
_PROBE, PIECE = 4, 12
#: How far from a vessel's middle its background may be read.
BANKS = np.array([2, 2.5, 3, 4, 5, 6.5])
#: The nearest bank is taken that shows this share of the vessel's depth.
_ENOUGH_DEPTH = 0.85
#: A probe expects this share of its own depth, as the first agent is faint.
_FAINT_SHARE = 0.5
#: With less than this share of the deeper probes' depth, one lies on a vessel's flank.
_RIDGE_SHARE = 0.5
#: What a square node of bend between two pieces costs.
_BEND_COST = 0.15
#: What each shift costs a piece. That grows only slowly, because the table may be panned.
_MOVE_COSTS = 0.18 * np.log1p((SHIFTS**2).sum(axis=1) / 5**2, dtype=np.float32)
#: What a piece's shift along its vessel counts, against 1 for a probe's shift across it.
_LENGTHWISE_WEIGHT = 0.03
_NORMALS = np.array([(np.sin(turn), np.cos(turn)) for turn in np.arange(8) * np.pi / 8])


def nearest_banks(depths: Array) -> Indices:
    """Choose one of `BANKS` for each of n places, from the (n, banks) depths that they show."""
    is_enough = depths >= _ENOUGH_DEPTH * depths.max(axis=1, keepdims=True)
    return np.asarray(is_enough.argmax(axis=1))


class Match(NamedTuple):
    move: Move
    #: For each piece: whether it was found, and not only moved with the others.
    is_found: Mask
    #: A probe that finds its ridge adds about 1, and bends and long moves take some away.
    score: float


@dataclass(frozen=True, eq=False)
class Tracker:
    #: For each probe: its node, the way across it, its banks' distance, its depth and its piece.
    _nodes: Array
    _normals: Array
    _banks: Array
    _depths: Array
    _owners: Indices
    #: Each piece's parent, which comes before it.
    _parents: Indices

    @classmethod
    def along(cls, line: Array, banks: Array, depths: Array, root: int = 0) -> Self:
        """Follow a line of nodes that are one apart. Its pieces are `PIECE` nodes long.

        They go from the piece `root` to the line's end, and then from the root back to its start.
        """
        probes = np.arange(min(_PROBE, len(line)) // 2, len(line), _PROBE)
        own, pieces = (line, normals_of(line), banks, depths), probes // PIECE
        nodes, normals, banks, depths = (values[probes] for values in own)
        owners = np.where(pieces < root, pieces[-1] - pieces, pieces - root)
        parents = np.arange(pieces[-1] + 1) - 1
        parents[parents == pieces[-1] - root] = 0
        return cls(nodes, normals, banks, depths, owners, parents)

    @classmethod
    def among(cls, picture: Image, nodes: Indices) -> Self:
        """Follow the ridges that a picture has on these nodes, which may come in any order."""
        nodes = nodes[np.argsort(-picture[tuple(nodes.T)])]
        nodes = nodes[np.unique(_squares(nodes, _PROBE), return_index=True)[1]]
        window, corner = _around(picture, nodes)
        steps = [window.shape[1], 1]
        shapes = np.rint(_offsets(_NORMALS, BANKS[:, None])).astype(int) @ steps
        ridges = _depths(window, np.add.outer((nodes - corner) @ steps, shapes))
        banks = nearest_banks(ridges.max(axis=2))
        ridges = ridges[range(len(nodes)), banks]
        depths, normals = ridges.max(axis=1).clip(1e-3), _NORMALS[ridges.argmax(axis=1)]
        kept = depths >= _RIDGE_SHARE * np.quantile(depths, 0.75)
        owners = np.unique(_squares(nodes[kept], PIECE), return_inverse=True)[1]
        places = _middles(nodes[kept], owners)
        links = csgraph.minimum_spanning_tree(cdist(places, places))
        order, parents = csgraph.breadth_first_order(links, 0, directed=False)
        rank = np.argsort(order)
        own = nodes[kept], normals[kept], BANKS[banks[kept]], depths[kept]
        return cls(*own, rank[owners], rank[parents[order].clip(0)])

    def match(self, picture: Image, near: Array | int = 0, is_filling: bool = False) -> Match:
        """Search around the shift `near`. If the vessel is filling, its end may be missing."""
        nodes, owners = self._nodes + near, self._owners
        window, corner = _around(picture, nodes)
        steps = [window.shape[1], 1]
        around = (nodes - corner)[:, None, None] + self._sample_offsets
        samples = np.rint(around).astype(np.intp) @ steps
        scores = np.tile(-_MOVE_COSTS, (len(self._places), 1))
        add_likeness(window, samples, (_FAINT_SHARE * self._depths).astype("f4"), owners, scores)
        shifts, is_found = best_shifts(scores, self._parents, self._stiffness, is_filling)
        # Each probe then finds the ridge's middle, to a fraction of a node.
        aside = np.rint(np.multiply.outer([-1, 0, 1], self._normals)).astype(int)
        moved = samples + ((shifts[owners] + aside) @ steps)[..., None, None]
        shares = (_depths(window, moved) / self._depths).clip(0, 1) * is_found[owners]
        rounding = np.rint(around[:, 0]).mean(axis=1) - (nodes - corner)
        misses = np.average(((rounding + aside) * self._normals).sum(axis=2), 0, shares**2 + 1e-9)
        move = self._move(shifts + near, misses, shares.max(axis=0))
        return Match(move, is_found, float(scores[0].max()))

    @cached_property
    def _places(self) -> Array:
        return _middles(self._nodes, self._owners)

    @cached_property
    def _sample_offsets(self) -> Array:
        return _offsets(self._normals, self._banks)

    @cached_property
    def _stiffness(self) -> Array:
        apart = np.hypot(*(self._places - self._places[self._parents]).T)
        return np.asarray(_BEND_COST * PIECE / apart.clip(PIECE / 2))

    def _move(self, shifts: Array, misses: Array, weights: Array) -> Move:
        """A straight piece matches anywhere along its vessel, so it may have slid.

        Only the probes' shifts across the vessel are trusted, which lets bends and forks decide.
        """
        across, pulls = self._normals * weights[:, None], np.zeros(shifts.shape)
        trust = np.tile(_LENGTHWISE_WEIGHT * np.eye(2), (len(shifts), 1, 1))
        np.add.at(trust, self._owners, across[:, :, None] * self._normals[:, None])
        np.add.at(pulls, self._owners, across * misses[:, None])
        doubts = np.linalg.inv(trust)
        return Move(self._places, shifts + np.einsum("nij,nj->ni", doubts, pulls), doubts)


def _offsets(normals: Array, banks: Array) -> Array:
    """(..., 3, 3, 2): the samples along a probe's middle, and along its two banks."""
    across = (normals * banks[..., None])[..., None, None, :] * np.array([0, -1, 1])[:, None, None]
    along = (normals[:, ::-1] * [1, -1])[:, None, None] * np.array([-1, 0, 1])[:, None]
    return np.asarray(across + along * _PROBE / 3)


def _depths(picture: Image, samples: Indices) -> Array:
    """How far the middle stands above its higher bank, from (..., 3, 3) flat places."""
    middle, left, right = np.moveaxis(picture.take(samples) @ np.full(3, 1 / 3, "f4"), -1, 0)
    return np.asarray(middle - np.maximum(left, right))


def _squares(nodes: Indices, side: int) -> Indices:
    return np.asarray(nodes // side @ [1 << 16, 1])


def _middles(nodes: Array, owners: Indices) -> Array:
    return np.transpose([np.bincount(owners, axis) / np.bincount(owners) for axis in nodes.T])


def _around(picture: Image, nodes: Array) -> tuple[Image, Indices]:
    """Return all that probes at these nodes can reach, and its corner.

    Beyond the picture it is high, so that a dark border makes no ridge.
    """
    margin = REACH + BANKS[-1] + 2 * _PROBE
    first, last = np.rint([nodes.min(axis=0) - margin, nodes.max(axis=0) + margin]).astype(int)
    window = np.full(last - first, picture.max())
    inside = picture[tuple(map(slice, first.clip(0), last.clip(0)))]
    top, left = (-first).clip(0)
    window[top:, left:][: inside.shape[0], : inside.shape[1]] = inside
    return window, first
