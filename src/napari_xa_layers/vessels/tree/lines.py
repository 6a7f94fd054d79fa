"""A tree as lines, each of which leaves another. Arteries fork, and never join."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from napari_xa_layers.core.frames import Array
from napari_xa_layers.vessels.paths import evenly_spaced

# Lengths are in nodes.
#: A line runs into another if that is this near to where it would go next.
_MEETING, _AHEAD = 4.0, np.arange(2, 13, 2)
#: Directions are taken over this length, and widths over twice as much.
_STRETCH = 8
#: What a right angle counts against the logarithm of a step in width; and what decides.
_TURN_WEIGHT, _CLEAR_LEAD = 2.0, 0.3


@dataclass(frozen=True, eq=False)
class Line:
    #: (n, 2) nodes downstream, about one apart.
    nodes: Array
    #: The line that it leaves, and where along that; None at the ostium and for a loose piece.
    origin: tuple[int, int] | None
    #: The artery whose main course it ends, if any.
    artery: str = ""


def from_root(lines: list[Line], number: int, stop: int | None = None) -> Array:
    """Return the nodes that lead to a line's end, or to one of its nodes."""
    line = lines[number]
    own = line.nodes[:stop]
    return np.vstack([from_root(lines, *line.origin), own]) if line.origin else own


def with_crossings_undone(lines: list[Line], radius: Array) -> list[Line]:
    """Where one side branch runs into another, the two cross. What lies beyond goes to the one
    whose width and direction it keeps. Each line comes after the one that it leaves."""
    lines = lines.copy()
    for number in range(len(lines)):
        if len(lines[number].nodes) >= _STRETCH and (met := _line_fed_by(lines, number, radius)):
            _hand_over(lines, number, *met)
    order = sorted(
        range(len(lines)), key=lambda at: (_ancestry(lines, at)[-1], len(_ancestry(lines, at)))
    )
    return [
        replace(line, origin=line.origin and (order.index(line.origin[0]), line.origin[1]))
        for line in map(lines.__getitem__, order)
    ]


def _line_fed_by(lines: list[Line], number: int, radius: Array) -> tuple[int, int] | None:
    own, upstream = from_root(lines, number), _ancestry(lines, number)
    if lines[number].artery or upstream[-1]:
        return None
    ahead, best, most = own[-1] + _AHEAD[:, None] * (own[-1] - own[-6]) / 5, None, _CLEAR_LEAD
    starts = np.cumsum([0, *(len(line.nodes) for line in lines)])
    met = np.flatnonzero(cdist(ahead, np.vstack([x.nodes for x in lines])).min(axis=0) < _MEETING)
    others, firsts = np.unique(np.searchsorted(starts, met, "right") - 1, return_index=True)
    for other, first in zip(others.tolist(), met[firsts], strict=True):
        line, at = lines[other], max(int(first - starts[other]), 1)
        beyond = line.nodes[at : at + 2 * _STRETCH]
        if line.artery or other == number or len(beyond) < _STRETCH:
            continue
        if number in _ancestry(lines, other) or any(
            _leaves_beyond(lines[up], other, at) for up in upstream
        ):
            continue
        rival = from_root(lines, other, at + 1)
        lead = _fit(own, beyond, radius) - _fit(rival, beyond, radius)
        if len(rival) > _STRETCH and lead > most:
            best, most = (other, at), lead
    return best


def _fit(before: Array, beyond: Array, radius: Array) -> float:
    before = before[-2 * _STRETCH :]
    ways = before[-1] - before[-_STRETCH:][0], beyond[_STRETCH - 1] - beyond[0]
    cosine = ways[0] @ ways[1] / (np.prod(np.linalg.norm(ways, axis=1)) + 1e-6)
    widths = [
        np.median(radius[tuple(np.rint(nodes).astype(int).T)]) + 0.5 for nodes in (before, beyond)
    ]
    return float(_TURN_WEIGHT * cosine - abs(np.log(widths[0] / widths[1])))


def _hand_over(lines: list[Line], number: int, other: int, at: int) -> None:
    own, met = lines[number], lines[other]
    head = np.vstack(
        [own.nodes[:-1], evenly_spaced(np.array([own.nodes[-1], met.nodes[at]]), 1.0)[:-1]]
    )
    lines[number] = Line(np.vstack([head, met.nodes[at:]]), own.origin)
    lines[other] = Line(met.nodes[:at], met.origin)
    for child, line in enumerate(lines):
        if line.origin and _leaves_beyond(line, other, at):
            lines[child] = replace(line, origin=(number, line.origin[1] - at + len(head)))


def _leaves_beyond(line: Line, other: int, at: int) -> bool:
    return line.origin is not None and line.origin[0] == other and line.origin[1] >= at


def _ancestry(lines: list[Line], number: int) -> list[int]:
    origin = lines[number].origin
    return [number, *(_ancestry(lines, origin[0]) if origin else ())]
