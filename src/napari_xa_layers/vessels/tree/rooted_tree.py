"""The vessels of one frame as a rooted tree, with names where they are coronary arteries."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.radii import radii_in
from napari_xa_layers.vessels.tracing.anatomy import Anatomy
from napari_xa_layers.vessels.tracing.syntax import NAMES, Name, checked_artery
from napari_xa_layers.vessels.tree.branches import Branch, branches_of
from napari_xa_layers.vessels.tree.growing import Grower
from napari_xa_layers.vessels.tree.lines import from_root

NO_AGENT = "too little of a vessel is filled"
NOT_CORONARY = "the vessels do not look like a coronary tree in a usual view"

#: A tree is named if it is at least this many times as long as the frame's longer side.
_SHORTEST_TREE = 0.25
_LEAST_CORONARY_CHANCE = 0.4
#: A point is on the tree up to this many of the network's cells beyond the wall.
_BESIDE_CELLS = 10
#: So many places on the axes are asked. Each is less likely by e for this many cells of distance.
_CANDIDATES, _DOUBT_CELLS = 40, 3


class RootedTree:
    """Roots and names the vessels that the finder has found."""

    def __init__(self, anatomy: Anatomy, usable: Mask | bool = True) -> None:
        grower, found = Grower(anatomy, usable), anatomy.found
        reason, nodes = NO_AGENT, grower.vessel_nodes
        length = skeletonize(anatomy.on_nodes(found.lumen_cells) > 0.3).sum()
        if len(nodes) and length >= _SHORTEST_TREE * max(anatomy.shape):
            is_coronary = anatomy.coronary_chance(nodes) >= _LEAST_CORONARY_CHANCE
            reason = "" if is_coronary else NOT_CORONARY
        self._lines = lines = grower.grow(not reason)
        #: Each comes after its parent, and the first starts at the ostium.
        self.branches: list[Branch] = branches_of(lines, anatomy, not reason) if lines else []
        #: Why there are no names; "" if there are.
        self.reason = reason
        self._anatomy, self._found = anatomy, found

    @cached_property
    def _radius_cells(self) -> Array:
        return radii_in(self._found.lumen_cells)

    def branches_at(self, points: Any) -> list[int | None]:
        """Return where `branches` has the one at each (row, column); None off the tree."""
        pixels = _checked(points)
        if not self.branches:
            return [None] * len(pixels)
        axis, owners = self._axis
        # Where branches overlap, a point goes to the one whose name the network gives it.
        apart, nearest = axis.query(pixels * self._found.cells_per_px, range(1, _CANDIDATES + 1))
        nearest = nearest.clip(0, axis.n - 1)
        names = np.array([NAMES.index(b.name) if b.artery else 0 for b in self.branches])
        chances = self._anatomy.chances(self._anatomy.to_nodes(pixels))
        chances = np.take_along_axis(chances, names[owners[nearest]], 1)
        best = (
            np.arange(len(pixels)),
            (apart / _DOUBT_CELLS - np.log(chances + 0.01)).argmin(axis=1),
        )
        apart, nearest = apart[best], nearest[best]
        on_axis = self._found.to_cells(axis.data[nearest] / self._found.cells_per_px)
        is_near = apart <= self._radius_cells[tuple(on_axis.T)] + _BESIDE_CELLS
        is_near |= self._radius_cells[tuple(self._found.to_cells(pixels).T)] > 1
        return [
            int(at) if near else None for at, near in zip(owners[nearest], is_near, strict=True)
        ]

    def names_at(self, points: Any) -> list[Name]:
        return [Name() if at is None else self.branches[at].name for at in self.branches_at(points)]

    def segments_at(self, points: Any) -> list[str]:
        """Return a SYNTAX name such as "6" or "9a" for each (row, column); "" off the tree."""
        return [name.segment for name in self.names_at(points)]

    def name_of(self, path: Any) -> Name:
        """Return the artery that most of a trace lies on, and its commonest segment there."""
        names = self.names_at(path)
        artery = Counter(name.artery for name in names).most_common(1)[0][0] if names else ""
        own = Counter(name for name in names if name.artery == artery)
        return own.most_common(1)[0][0] if own else Name()

    def is_joined(self, index: int) -> bool:
        """Whether `branches[index]` is fed from the ostium."""
        while (parent := self.branches[index].parent) is not None:
            index = parent
        return index == 0

    def path_to(self, index: int) -> Indices:
        """Return the pixels from the root to the end of `branches[index]`."""
        branch, paths = self.branches[index], []
        while branch.parent is not None:
            paths.append(branch.path[1:])
            branch = self.branches[branch.parent]
        return np.vstack([branch.path, *reversed(paths)])

    def path_of(self, artery: str) -> Indices | None:
        """Return the main course of "RCA", "LAD" or "LCx" from the ostium, if the tree has it."""
        checked_artery(artery)
        for number, line in enumerate(self._lines):
            if line.artery == artery:
                return straight_path(self._anatomy.to_pixels(from_root(self._lines, number)))
        return None

    def courses(self) -> list[tuple[Indices, int]]:
        """Return each way from a root to a tip, and where it leaves those with more of the tree."""
        sizes = [len(branch.path) for branch in self.branches]
        tips, main_child = list(range(len(sizes))), dict[int, int]()
        for at, branch in reversed(list(enumerate(self.branches))):
            if (parent := branch.parent) is not None:
                sizes[parent] += sizes[at]
                if parent not in main_child or sizes[at] > sizes[main_child[parent]]:
                    main_child[parent], tips[parent] = at, tips[at]
        return [
            (
                self.path_to(tips[at]),
                0 if branch.parent is None else len(self.path_to(branch.parent)),
            )
            for at, branch in enumerate(self.branches)
            if at not in main_child.values()
        ]

    @cached_property
    def _axis(self) -> tuple[KDTree, Indices]:
        paths = [branch.path for branch in self.branches]
        owners = np.repeat(np.arange(len(paths)), [*map(len, paths)])
        return KDTree(np.vstack(paths) * self._found.cells_per_px), owners


def _checked(points: Any) -> Array:
    try:
        pixels = np.array(points, float, ndmin=2)
    except (TypeError, ValueError):
        pixels = np.full((1, 1), np.nan)
    if pixels.size and (pixels.shape[1:] != (2,) or not np.isfinite(pixels).all()):
        raise InputError("Give each point as two finite numbers, (row, column).")
    return pixels.reshape(-1, 2)
