"""Growing a tree of lines from the ostium, along the headings that the network gives.

One search finds the cheapest way to every place. The way that covers most new vessel is added,
again and again. A steep crossing joins nothing, since a line would have to turn across no vessel.
"""

import numpy as np
from scipy import ndimage, special

from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel
from napari_xa_layers.vessels.paths import evenly_spaced, smoothed
from napari_xa_layers.vessels.radii import radii_in
from napari_xa_layers.vessels.segmentation.finder import ABSENT_LOGIT
from napari_xa_layers.vessels.tracing.anatomy import CATHETER, POSSIBLE, Anatomy, heading_costs
from napari_xa_layers.vessels.tracing.router import HEADINGS, Lattice, Ways, reversed_headings
from napari_xa_layers.vessels.tracing.syntax import LEFT_MAIN, MAIN_COURSES, NAMES, on_main_course
from napari_xa_layers.vessels.tree.lines import Line, with_crossings_undone

# Lengths are in nodes, which are about 0.56 mm in a coronary run.
#: A line may cross a gap of twice this length.
_GAP = 2
#: A line grows where it is likelier than this, and is kept if its excess adds up to the second.
_LIKELY, _LEAST_GAIN = 0.2, 2.0
#: The same for a main course. A loose piece needs as much to count as a vessel.
_MAIN_LIKELY, _MAIN_GAIN = 0.08, 5.0
_MOST_LINES, _MOST_LOOSE_PIECES = 80, 8
#: How much more a way costs off the main courses, so that none cuts through a twig.
_TWIG_COST = 3.0


class Grower:
    def __init__(self, anatomy: Anatomy, usable: Mask | bool = True) -> None:
        self._anatomy, found = anatomy, anatomy.found
        is_tube = anatomy.on_nodes(np.maximum(found.vessel, found.device)) > ABSENT_LOGIT
        self._lattice = Lattice(grow((anatomy.on_line > POSSIBLE) & is_tube, _GAP) & usable)
        nodes, logits = self._lattice.cells, anatomy.on_nodes(found.lumen_logits)
        self._names, self._headings = anatomy.chances(nodes), anatomy.headings(nodes)
        # The network also gives headings on ribs and wires, so the finder has a say.
        seen = special.expit(logits[tuple(nodes.T)])[:, None].clip(0.3)
        self._on_artery = self._headings * (1 - self._names[:, CATHETER, None]) * seen
        self._radius = ndimage.maximum_filter(radii_in(logits > 0), 3)
        self._is_taken = np.zeros(self._headings.shape, bool)
        self._lines: list[Line] = []

    @property
    def vessel_nodes(self) -> Indices:
        return np.asarray(self._lattice.cells[(self._on_artery > 0.5).any(axis=1)])

    def grow(self, is_coronary: bool) -> list[Line]:
        """Return the lines, each after the one that it leaves. Call it once."""
        rewards = self._on_artery - np.float32(_LIKELY)
        costs = heading_costs(self._headings)
        if is_coronary:
            self._add_branches(self._add_main_courses(costs), rewards, 0)
        untried = rewards.max(axis=1, initial=0)
        for _ in range(_MOST_LOOSE_PIECES):
            is_left = untried * ~self._is_taken.any(axis=1) > 0.5 - _LIKELY
            if not is_left.any():
                break
            ways = self._ways_through(int((untried * is_left).argmax()), costs, rewards)
            if ways.best(rewards, self._is_taken)[0] >= _MAIN_GAIN:
                self._add_branches(ways, rewards, len(self._lines))
            untried[ways.order // HEADINGS] = 0
        return with_crossings_undone(self._lines, self._radius)

    def _add_main_courses(self, costs: Image) -> Ways:
        names, strength = self._names[:, :CATHETER], self._on_artery.max(axis=1)
        right = names[:, [name.artery == "RCA" for name in NAMES]].sum(axis=1)
        is_right = np.average(right, weights=strength**2) > 0.5
        on_course = {
            artery: names[:, on_main_course(artery)].sum(axis=1, keepdims=True)
            for artery in MAIN_COURSES
            if (artery == "RCA") == is_right
        }
        ostium = self._anatomy.ostium(self._lattice.cells) * self._headings.max(axis=1)
        left_main = names[:, [NAMES.index(LEFT_MAIN)]] * (not is_right)
        off_course = 1 - np.max([*on_course.values()], axis=0)
        ways = self._lattice.search(costs * (1 + _TWIG_COST * off_course), int(ostium.argmax()))
        ways = ways.towards(self._headings > _MAIN_LIKELY)
        for artery, chance in on_course.items():
            rewards = self._headings * (chance - left_main) - np.float32(_MAIN_LIKELY)
            gain, tip = ways.best(rewards, np.zeros_like(self._is_taken))
            if gain >= _MAIN_GAIN:
                self._add(ways, tip, 0, artery)
        return ways

    def _ways_through(self, seed: int, costs: Image, rewards: Image) -> Ways:
        """From the most upstream place of the seed's vessel, beside the lines so far."""
        free = self._lattice.without(
            self._is_taken.any(axis=1) | (self._headings.max(axis=1) < POSSIBLE)
        )
        back = free.search(reversed_headings(costs), seed)
        gain, source = back.best(reversed_headings(rewards), self._is_taken)
        return free.search(costs, source // HEADINGS if gain else seed)

    def _add_branches(self, ways: Ways, rewards: Image, first: int) -> None:
        ways = ways.towards(rewards > 0)
        while len(self._lines) < _MOST_LINES:
            gain, tip = ways.best(rewards, self._is_taken)
            if gain < _LEAST_GAIN:
                break
            self._add(ways, tip, first)

    def _add(self, ways: Ways, tip: int, first: int, artery: str = "") -> None:
        """Add the new part of a way, joined to one of the lines from `first` on."""
        states = ways.states_to(tip)
        is_taken = self._is_taken.ravel()[states]
        nodes = evenly_spaced(smoothed(evenly_spaced(ways.cells_of(states), 1.0), 1.5), 1.0)
        origin = None
        if len(self._lines) > first:
            # A main course may run over the other for a while, but leaves it with the left main.
            leaves = np.flatnonzero(is_taken).max(initial=0)
            if artery:
                in_left_main = self._names[states // HEADINGS, NAMES.index(LEFT_MAIN)]
                leaves = min(is_taken.argmin(), np.cumsum(in_left_main - 0.5).argmax() + 2)
            parting = self._lattice.cells[states[leaves] // HEADINGS]
            at = int(np.hypot(*(nodes - parting).T).argmin())
            origin = self._origin(nodes[max(at - 2, 0)], nodes[at] - nodes[max(at - 5, 0)], first)
            joint = self._lines[origin[0]].nodes[origin[1]]
            nodes = evenly_spaced(np.vstack([joint, nodes[at:]]), 1.0)
        self._lines.append(Line(nodes, origin, artery))
        headings = np.rint(np.arctan2(*np.gradient(nodes, axis=0).T) * HEADINGS / (2 * np.pi))
        cells = np.rint(nodes).astype(int)
        radii = self._radius[tuple(cells.T)].clip(1.5, 5) + 0.5
        _take(self._lattice.numbers.copy(), cells, headings.astype(int), radii, self._is_taken)
        self._is_taken.ravel()[states] = True

    def _origin(self, node: Array, way: Array, first: int) -> tuple[int, int]:
        """The nearest place on a line that runs the same way, and not on one that crosses."""
        lines = self._lines[first:]
        nodes = np.vstack([line.nodes for line in lines])
        steps = np.diff(nodes, axis=0, prepend=nodes[:1])
        starts = np.cumsum([0, *(len(line.nodes) for line in lines[:-1])])
        steps[starts] = steps[starts + 1]
        along = steps @ way / (np.hypot(*way) + 1e-6)
        at = int((np.hypot(*(nodes - node).T) - 2 * along).argmin())
        number = int(np.searchsorted(starts, at, "right")) - 1
        return first + number, at - int(starts[number])


@kernel
def _take(numbers: Array, cells: Indices, headings: Indices, radii: Array, is_taken: Mask) -> None:
    """Take the states beside a line that run along it, either way."""
    rows, columns = numbers.shape
    for at in range(len(cells)):
        top, left, reach = cells[at, 0], cells[at, 1], int(radii[at])
        for row in range(max(top - reach, 0), min(top + reach + 1, rows)):
            for column in range(max(left - reach, 0), min(left + reach + 1, columns)):
                number, apart = numbers[row, column], (row - top) ** 2 + (column - left) ** 2
                if number >= 0 and apart <= radii[at] ** 2:
                    for heading in range(headings[at] - 2, headings[at] + 3):
                        is_taken[number, heading % HEADINGS] = True
                        is_taken[number, (heading + HEADINGS // 2) % HEADINGS] = True
