"""The cheapest ways over a grid on which a line has a heading, and turning costs.

Where two vessels cross, each has its own heading in the same cell. A line can change from one to
the other only by turning through headings that no vessel has there.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel

#: Heading `k` points `k` sixteenths of a turn from the right towards the bottom.
HEADINGS = 16
_ANGLES = np.arange(HEADINGS) * 2 * np.pi / HEADINGS
#: The (row, column) step of each heading: to a neighbour, or a knight's move.
MOVES = np.rint(np.c_[np.sin(_ANGLES), np.cos(_ANGLES)] * np.tile([1, 2], 8)[:, None]).astype(int)
_LENGTHS = np.hypot(*MOVES.T)
#: Turning by one heading costs as much as going this many cells.
_TURN_CELLS = 0.6
_UNREACHED = np.float32(1e30)


def reversed_headings(values: Array) -> Array:
    """Return (n, HEADINGS) values as they are for a line that runs the other way."""
    return np.roll(values, HEADINGS // 2, axis=1)


class Lattice:
    """The open cells of a grid. A state is `cell * HEADINGS + heading`."""

    def __init__(self, is_open: Mask) -> None:
        #: (n, 2)
        self.cells = np.argwhere(is_open)
        self._padded = np.full(np.add(is_open.shape, 4), -1, np.int32)
        #: Each cell's number, or -1.
        self.numbers = self._padded[2:-2, 2:-2]
        self.numbers[is_open] = np.arange(len(self.cells))

    def nearest(self, point: Array) -> int:
        """Return the number of the open cell that is nearest to a (row, column)."""
        return int(((self.cells - point) ** 2).sum(axis=1).argmin())

    def without(self, is_closed: Mask) -> Self:
        """Return the lattice with the same numbers, but no way into these of its cells."""
        other = copy(self)
        other._padded = np.where(is_closed[self._padded], np.int32(-1), self._padded)
        return other

    def route(self, costs: Image, stops: Sequence[int]) -> Indices:
        """Return the (m, 2) cells of the way that goes on through each stop.

        `costs` are as for `search`, or (n, 1) if all headings cost the same.
        """
        costs = np.ascontiguousarray(np.broadcast_to(costs, (len(costs), HEADINGS)), np.float32)
        legs, so_far = [], None
        for start, stop in pairwise(stops):
            legs.append(self.search(costs, start, so_far, stop))
            so_far = legs[-1].totals[stop]
        heading, ways = int(legs[-1].totals[stops[-1]].argmin()), list[Indices]()
        for leg, stop in zip(reversed(legs), reversed(stops), strict=False):
            ways.insert(0, leg.states_to(stop * HEADINGS + heading))
            heading = ways[0][0] % HEADINGS
        return legs[-1].cells_of(np.concatenate(ways))

    def search(
        self, costs: Image, start: int, so_far: Array | None = None, stop: int = -1
    ) -> "Ways":
        """Find the ways from a cell, at (n, HEADINGS) costs for each cell of length.

        `so_far` is what each heading costs at the start. With a `stop`, the search ends soon after
        it has reached that cell.
        """
        totals, before = np.full(costs.size, _UNREACHED), np.full(costs.size, -1, np.int32)
        totals[start * HEADINGS : (start + 1) * HEADINGS] = (
            costs[start] if so_far is None else so_far
        )
        order = np.empty(costs.size, np.int32)
        heap = np.empty(3 * costs.size + HEADINGS + 4, np.int64)
        flat = np.ascontiguousarray(costs, np.float32).ravel()
        count = _search(self._padded, self.cells, flat, start, stop, totals, before, order, heap)
        return Ways(self, totals.reshape(-1, HEADINGS), before, order[:count])


@dataclass(frozen=True, eq=False)
class Ways:
    lattice: Lattice
    #: (n, HEADINGS)
    totals: Image
    #: Each state's predecessor, or -1.
    before: Array
    #: The states that were reached, the cheapest first.
    order: Array

    def states_to(self, state: int) -> Indices:
        states = [state]
        while (state := self.before[state]) >= 0:
            states.append(state)
        return np.array(states[::-1])

    def cells_of(self, states: Indices) -> Indices:
        numbers = states // HEADINGS
        return np.asarray(self.lattice.cells[numbers[np.diff(numbers, prepend=-1) != 0]])

    def towards(self, is_wanted: Mask) -> Self:
        """Keep only the ways that lead to these (n, HEADINGS) states, which makes `best` quick."""
        is_kept = is_wanted.flatten()
        _keep_predecessors(self.order, self.before, is_kept)
        return replace(self, order=self.order[is_kept[self.order]])

    def best(self, rewards: Image, is_taken: Mask) -> tuple[float, int]:
        """Return the most that a way gains after its last taken state, and the state it ends in.

        `rewards` are for each cell of length.
        """
        gains = np.zeros(self.totals.size, np.float32)
        tip = _add_up(self.order, self.before, rewards.ravel(), is_taken.ravel(), gains)
        return float(gains[tip]), tip


@kernel
def _search(
    numbers: Array,
    cells: Indices,
    costs: Image,
    start: int,
    stop: int,
    totals: Image,
    before: Array,
    order: Array,
    heap: Array,
) -> int:
    """Dijkstra's algorithm. An entry of the heap holds a total's bits above its state.

    Totals are never negative, so their bits sort as they do.
    """
    size = count = 0
    bits = totals.view(np.int32)
    for state in range(start * HEADINGS, (start + 1) * HEADINGS):
        size = _push(heap, size, bits[state] << 32 | state)
    limit = _UNREACHED
    while size:
        total_bits, state = heap[0] >> 32, heap[0] & 0xFFFFFFFF
        size = _pop(heap, size)
        if total_bits > bits[state]:
            continue
        total = totals[state]
        if total >= limit:
            break
        order[count] = state
        count += 1
        cell, heading = state // HEADINGS, state % HEADINGS
        if cell == stop:  # the other headings there are reached by turning
            limit = min(limit, total + np.float32(HEADINGS) * costs[state])
        for turn in range(-1, 2):
            if turn:
                other, length = cell * HEADINGS + (heading + turn) % HEADINGS, _TURN_CELLS
            else:
                ahead = numbers[
                    cells[cell, 0] + MOVES[heading, 0] + 2, cells[cell, 1] + MOVES[heading, 1] + 2
                ]
                if ahead < 0:
                    continue
                other, length = ahead * HEADINGS + heading, _LENGTHS[heading]
            reached = np.float32(total + length * (costs[state] + costs[other]) / 2)
            if reached < totals[other]:
                totals[other], before[other] = reached, state
                size = _push(heap, size, bits[other] << 32 | other)
    return count


@kernel
def _push(heap: Array, size: int, entry: int) -> int:
    """Each entry has four children."""
    at = size
    while at and heap[(at - 1) >> 2] > entry:
        heap[at] = heap[(at - 1) >> 2]
        at = (at - 1) >> 2
    heap[at] = entry
    return size + 1


@kernel
def _pop(heap: Array, size: int) -> int:
    size -= 1
    at, entry = 0, heap[size]
    for spare in range(size, size + 3):
        heap[spare] = entry
    while 4 * at + 1 < size:
        first = 4 * at + 1
        # Arithmetic picks the least child, since the processor could not predict a branch.
        left = first + (heap[first + 1] < heap[first])
        right = first + 2 + (heap[first + 3] < heap[first + 2])
        child = left + (right - left) * (heap[right] < heap[left])
        if heap[child] >= entry:
            break
        heap[at], at = heap[child], child
    heap[at] = entry
    return size


@kernel
def _keep_predecessors(order: Array, before: Array, is_kept: Mask) -> None:
    for state in order[::-1]:
        if is_kept[state] and before[state] >= 0:
            is_kept[before[state]] = True


@kernel
def _add_up(order: Array, before: Array, rewards: Image, is_taken: Mask, gains: Image) -> int:
    tip = 0
    for state in order:
        earlier = before[state]
        if earlier >= 0 and not is_taken[state]:
            has_moved = earlier // HEADINGS != state // HEADINGS
            gains[state] = gains[earlier] + has_moved * _LENGTHS[state % HEADINGS] * rewards[state]
            if gains[state] > gains[tip]:
                tip = state
    return tip
