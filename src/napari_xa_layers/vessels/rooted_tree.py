"""The vessels of one frame as a rooted tree, with names where they are coronary arteries."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.vessels.branches import Branch, branches_of
from napari_xa_layers.vessels.bridges import bridged
from napari_xa_layers.vessels.finder import Detection, sure_pieces
from napari_xa_layers.vessels.naming import Naming
from napari_xa_layers.vessels.stretches import Stretches
from napari_xa_layers.vessels.syntax import MAIN_COURSES, Name

NO_AGENT = "too little of a vessel is filled"
NOT_CORONARY = "the vessels do not look like a coronary tree in a usual view"

#: A tree is named if it is at least this many times as long as the frame's longer side.
_SHORTEST_TREE = 0.25
_LEAST_CORONARY_CHANCE = 0.4
#: The tree takes fainter twigs than a mask does, and crosses gaps down to the second logit.
_FAINT_BONUS, _BRIDGED_LOGIT = 2.0, -5.0
#: A point is on the tree up to this many of the network's cells beyond the wall.
_BESIDE_CELLS = 10


class RootedTree:
    """Roots and names the vessels that the finder has found."""

    def __init__(self, found: Detection, usable_cells: Mask | bool = True) -> None:
        # The mask may break at a tight stenosis, which is where the tree is needed most.
        cells = found.lumen_cells
        # Faint twigs join by their axes alone, so that neighbouring vessels do not merge.
        twigs = skeletonize(sure_pieces(found.lumen_logits + _FAINT_BONUS)) & ~grow(cells, 2)
        cells = cells | grow(twigs, 1)
        joined, loose = bridged(cells, found.lumen_logits, _BRIDGED_LOGIT)
        cells = (joined | loose) & usable_cells
        stretches, naming, reason = Stretches.of(cells), None, NO_AGENT
        if sum(map(len, stretches.paths)) >= _SHORTEST_TREE * max(cells.shape):
            naming, reason = Naming.of(found), ""
            if naming.coronary_chance(np.vstack(stretches.paths)) < _LEAST_CORONARY_CHANCE:
                naming, reason = None, NOT_CORONARY
        #: Each comes after its parent, and the first starts at the ostium.
        self.branches: list[Branch] = (
            branches_of(stretches, found, naming) if stretches.paths else []
        )
        #: Why there are no names; "" if there are.
        self.reason = reason
        self._found, self._radius_cells = found, stretches.radius

    def branches_at(self, points: Any) -> list[int | None]:
        """Return where `branches` has the one at each (row, column); None off the tree."""
        pixels = _checked(points)
        if not self.branches:
            return [None] * len(pixels)
        axis, owners = self._axis
        apart, nearest = axis.query(pixels * self._found.cells_per_px)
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

    def path_to(self, index: int) -> Indices:
        """Return the pixels from the root to the end of `branches[index]`."""
        branch, paths = self.branches[index], []
        while branch.parent is not None:
            paths.append(branch.path[1:])
            branch = self.branches[branch.parent]
        return np.vstack([branch.path, *reversed(paths)])

    def path_of(self, artery: str) -> Indices | None:
        """Return the main course of "RCA", "LAD" or "LCx" from the ostium, if the tree has it."""
        if artery not in MAIN_COURSES:
            raise InputError(f"There is no artery {artery!r}; use {', '.join(MAIN_COURSES)}.")
        own = [at for at, b in enumerate(self.branches) if b.segment in MAIN_COURSES[artery]]
        return max(map(self.path_to, own), key=len, default=None)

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
