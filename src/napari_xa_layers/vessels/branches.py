"""From a mask's stretches to branches that know their parent, their direction and their name."""

import heapq
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.vessels.finder import Detection
from napari_xa_layers.vessels.naming import Naming
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.stretches import Stretches
from napari_xa_layers.vessels.syntax import NAMES, OSTIAL, Name, steps_between

#: Names are judged once for this many cells of a centreline, as neighbours say much the same.
_STEP_CELLS = 6
#: What each change of name costs, and what it costs to say that two stretches only touch.
_RENAMING_COST, _PARTING_COST = 1.5, 30.0
#: A numbered segment is worth more to the user than "a side branch", so it wins in doubt.
_PRIOR = np.array([1.0 if name.segment else 0.1 for name in NAMES])
_STEPS = np.array([[steps_between(upper, lower) for lower in NAMES] for upper in NAMES])
_NEARNESS_TO_OSTIUM = 0.2 ** _STEPS[[NAMES.index(name) for name in OSTIAL]].min(axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """A stretch of vessel with one name and no fork."""

    #: (n, 2) touching pixels in the direction of flow. It starts where its parent ends.
    path: Indices
    #: Where `Tree.branches` has its parent; None at the ostium, and on a piece that joins nothing.
    parent: int | None
    #: "RCA", "LM", "LAD" or "LCx", for their side branches too; "" if not known.
    artery: str
    #: Such as "6" or "9a"; "" if not known, or if SYNTAX gives such a side branch no number.
    segment: str

    @property
    def name(self) -> Name:
        return Name(self.artery, self.segment)

    def __repr__(self) -> str:
        return f"<Branch of {len(self.path)} pixels: {' '.join(self.name).strip() or 'unnamed'}>"


def branches_of(stretches: Stretches, found: Detection, naming: Naming | None) -> list[Branch]:
    """Return the branches, each after its parent. Without `naming`, the widest end is the root."""
    order = _grown(stretches, naming)
    paths = {end: stretches.entered_at(end) for end in order}
    for end, upstream in order.items():
        if upstream is not None:
            paths[end] = np.vstack([stretches.link(upstream ^ 1, end), paths[end]])
    steps = {end: np.array_split(path, -(-len(path) // _STEP_CELLS)) for end, path in paths.items()}
    names = _named(order, steps, naming) if naming else {}
    branches: list[Branch] = []
    last_of: dict[int, int] = {}
    root = next(iter(order))
    at_ostium = {root, *stretches.joints[root]} if stretches.joints[root] else set()
    if at_ostium:  # a branch of one pixel keeps the tree to one root
        name = names[root][0] if naming else Name()
        branches.append(Branch(straight_path(found.to_pixels(paths[root][:1])), None, *name))
    for end, upstream in order.items():
        own = names.get(end, [Name()] * len(steps[end]))
        parent = None if upstream is None else last_of[upstream]
        if end in at_ostium and upstream is None:
            parent = 0
        if naming and parent is not None and steps_between(branches[parent].name, own[0]) == np.inf:
            parent = None
        changes = [at for at in range(1, len(own)) if own[at] != own[at - 1]]
        for first, stop in pairwise([0, *changes, len(own)]):
            pixels = found.to_pixels(np.vstack(steps[end][first:stop]))
            if parent is not None:
                pixels = np.vstack([branches[parent].path[-1], pixels])
            branches.append(Branch(straight_path(pixels), parent, *own[first]))
            parent = last_of[end] = len(branches) - 1
    return branches


def _grown(stretches: Stretches, naming: Naming | None) -> dict[int, int | None]:
    """For each stretch, the end that the agent enters it by, and the same of the one before it.

    The tree grows by the likeliest joint first, so where vessels touch, the worst joint is left.
    """
    ends = range(stretches.end_count)
    starts = np.array([stretches.entered_at(end)[0] for end in ends])
    chances = np.array(
        [naming.chances(stretches.entered_at(end)[:15]).mean(axis=0) for end in ends if naming]
    )
    distances = stretches.distances()
    root = _root(stretches, distances, chances @ _NEARNESS_TO_OSTIUM if naming else None)
    may_follow = chances @ np.isfinite(_STEPS) if naming else chances
    from_root = np.nan_to_num(distances[root], posinf=0)

    order: dict[int, int | None] = {}
    waiting: list[tuple[float, int, int | None]] = [(0.0, root, None)]
    # A branch may leave right at the ostium.
    waiting += [(np.pi, end, None) for end in stretches.joints[root]]
    while len(order) < len(stretches.paths):
        if not waiting:
            left = [end for end in ends if end not in order and end ^ 1 not in order]
            grown = KDTree(np.vstack([stretches.entered_at(end) for end in order]))
            # A loose piece starts at the free end that is nearest to the tree.
            apart = grown.query(starts[left])[0] + [50 * bool(stretches.joints[e]) for e in left]
            waiting.append((0.0, left[apart.argmin()], None))
        _, end, upstream = heapq.heappop(waiting)
        if end in order or end ^ 1 in order:
            continue
        order[end] = upstream
        for following, cost in stretches.joints[end ^ 1].items():
            cost += from_root[following] > from_root[following ^ 1]
            if naming:
                cost -= np.log(may_follow[end ^ 1] @ chances[following] + 0.01)
            heapq.heappush(waiting, (cost + 1e-9 * len(order), following, end))
    return order


def _root(stretches: Stretches, distances: Array, ostial: Array | None) -> int:
    """Of the ends that look most like an ostium, the one that the rest of the tree is beyond."""
    is_joined = np.isfinite(distances)
    lengths = np.repeat([len(path) for path in stretches.paths], 2)
    sizes = is_joined @ lengths
    if ostial is None:
        ostial = np.array([stretches.radius_at(end) for end in range(len(sizes))]) ** 3
    ostial = ostial * np.sqrt(sizes)
    remoteness = np.where(is_joined, distances, 0) @ lengths / sizes
    is_likely = (ostial >= 0.4 * ostial.max()) & is_joined[ostial.argmax()]
    return int(np.argmax(np.where(is_likely, remoteness, -1)))


def _named(
    order: dict[int, int | None], steps: dict[int, list[Indices]], naming: Naming
) -> dict[int, list[Name]]:
    """The likeliest names that keep SYNTAX's order, by Viterbi's algorithm on the tree."""
    within = _RENAMING_COST * _STEPS
    at_joints = np.minimum(within, _PARTING_COST)
    #: For each step: what it and all downstream of it cost at the least, under each name.
    costs = {}
    for end in order:
        chances = naming.chances(np.vstack(steps[end])) * _PRIOR
        firsts = np.cumsum([0, *map(len, steps[end][:-1])])
        costs[end] = np.add.reduceat(-np.log(chances + 1e-3), firsts) / _STEP_CELLS
    for end, upstream in reversed(order.items()):
        for at in range(len(costs[end]) - 1, 0, -1):
            costs[end][at - 1] += (within + costs[end][at]).min(axis=1)
        if upstream is not None:
            costs[upstream][-1] += (at_joints + costs[end][0]).min(axis=1)
    chosen: dict[int, list[int]] = {}
    for end, upstream in order.items():
        entry = 0 if upstream is None else at_joints[chosen[upstream][-1]]
        chosen[end] = own = [int(np.argmin(entry + costs[end][0]))]
        for cost in costs[end][1:]:
            own.append(int(np.argmin(within[own[-1]] + cost)))
    return {end: [NAMES[at] for at in own] for end, own in chosen.items()}
