"""From a tree's lines to branches that know their parent and their name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.tracing.anatomy import CATHETER, Anatomy
from napari_xa_layers.vessels.tracing.syntax import NAMES, Name, on_main_course, steps_between
from napari_xa_layers.vessels.tree.lines import Line

#: So many nodes of a line count as one opinion, as neighbours say much the same.
_STEP_NODES = 3
#: How much less likely another name is on a main course than the network says.
_OFF_COURSE = 0.1
#: What each change of name costs, and what it costs to say that two stretches only touch.
_RENAMING_COST, _PARTING_COST = 1.5, 8.0
#: A numbered segment is worth more to the user than "a side branch", so it wins in doubt.
_PRIOR = np.array([1.0 if name.segment else 0.1 for name in NAMES])
_STEPS = np.array([[steps_between(upper, lower) for lower in NAMES] for upper in NAMES])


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


def branches_of(lines: Sequence[Line], anatomy: Anatomy, is_named: bool) -> list[Branch]:
    """Cut the lines at their forks and where their names change. Each comes after its parent."""
    names = _names_along(lines, anatomy) if is_named else [np.full(len(x.nodes), -1) for x in lines]
    branches: list[Branch] = []
    ending_at: dict[tuple[int, int] | None, int] = {}
    for number, (line, own) in enumerate(zip(lines, names, strict=True)):
        forks = {other.origin[1] for other in lines if other.origin and other.origin[0] == number}
        stops = {*forks, *np.flatnonzero(np.diff(own)).tolist(), len(own) - 1}
        parent, pixels, start = ending_at.get(line.origin), anatomy.to_pixels(line.nodes), 0
        for stop in sorted(stops):
            name = NAMES[own[stop]] if is_named else Name()
            if (
                parent is not None
                and is_named
                and np.isinf(steps_between(branches[parent].name, name))
            ):
                parent = None
            joint = [] if parent is None else [branches[parent].path[-1]]
            branches.append(
                Branch(straight_path(np.vstack([*joint, pixels[start : stop + 1]])), parent, *name)
            )
            parent = ending_at[number, stop] = len(branches) - 1
            start = stop + 1
    return branches


def _names_along(lines: Sequence[Line], anatomy: Anatomy) -> list[Indices]:
    """The likeliest names that keep SYNTAX's order, by Viterbi's algorithm on the tree."""
    firsts = np.cumsum([0, *(len(line.nodes) for line in lines)])
    parents = np.arange(firsts[-1]) - 1
    parents[firsts[:-1]] = [firsts[x.origin[0]] + x.origin[1] if x.origin else -1 for x in lines]
    chances = anatomy.chances(np.vstack([line.nodes for line in lines]))[:, :CATHETER] * _PRIOR
    for line, first, stop in zip(lines, firsts, firsts[1:], strict=False):
        if line.artery:
            chances[first:stop] *= np.where(on_main_course(line.artery), 1, _OFF_COURSE)
    costs = -np.log(chances + 1e-3) / _STEP_NODES
    may_part = np.isin(np.arange(len(parents)), firsts[:-1][[not line.artery for line in lines]])
    within = np.minimum(_RENAMING_COST * _STEPS, 1e6)
    chosen = np.zeros(len(parents), np.intp)
    _choose(
        costs.astype(float),
        parents,
        may_part,
        np.array([within, np.minimum(within, _PARTING_COST)]),
        chosen,
    )
    return np.split(chosen, firsts[1:-1])


@kernel
def _choose(
    costs: Array, parents: Indices, may_part: Mask, changes: Array, chosen: Indices
) -> None:
    """Parents come first. `changes` is (2, from, to): within a line, and at its start."""
    best = np.zeros(costs.shape, np.intp)
    for node in range(len(costs) - 1, -1, -1):
        change = changes[1 if may_part[node] else 0]
        for upper in range(costs.shape[1] if parents[node] >= 0 else 0):
            least = 1e18
            for own in range(costs.shape[1]):
                if change[upper, own] + costs[node, own] < least:
                    least, best[node, upper] = change[upper, own] + costs[node, own], own
            costs[parents[node], upper] += least
    for node in range(len(costs)):
        chosen[node] = (
            best[node, chosen[parents[node]]] if parents[node] >= 0 else costs[node].argmin()
        )
