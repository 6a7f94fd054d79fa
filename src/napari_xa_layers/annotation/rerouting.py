"""Mending a line for lumen or flow with one drag, after which it is routed afresh."""

from dataclasses import dataclass
from math import dist

import numpy as np
from scipy.spatial import KDTree

from napari_xa_layers.annotation.model import Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.vessels.lumen.result import LumenCorrections, Point
from napari_xa_layers.vessels.paths import pixels_of
from napari_xa_layers.vessels.tracing.tracer import Tracer

#: Lines that are this near, as a share of the frame's longer side, lie on one vessel.
_SAME_VESSEL = 0.008
#: A line doubles back if it returns beside itself for this many times that distance.
_RETURN_LENGTH = 4


@dataclass(frozen=True)
class Grip:
    """Where a trace was taken."""

    trace: Trace
    #: Along `trace.path`.
    position: int

    @classmethod
    def at(cls, trace: Trace, point: Array, reach_px: float) -> "Grip":
        """An end that is within reach is taken, or else the nearest pixel of the path."""
        apart = np.hypot(*(trace.path - point).T)
        end = min(0, len(apart) - 1, key=lambda position: apart[position])
        return cls(trace, end if apart[end] <= reach_px else int(apart.argmin()))

    @property
    def pixel(self) -> tuple[int, int]:
        return self.trace.path[self.position]

    @property
    def is_end(self) -> bool:
        return self.position in (0, len(self.trace.path) - 1)


def rerouted(grip: Grip, point: Array, tracer: Tracer) -> tuple[Trace, str]:
    """Return the trace with the gripped place moved to a point, and what the user must be told.

    Only the ends and the points of earlier drags hold it. If no vessel leads on from the point
    to the other end, the point becomes an end.
    """
    trace, reach_px = grip.trace, _SAME_VESSEL * tracer.exposure.picture.side_px
    before, after = _held_points(grip, point)
    (moved,), note = pixels_of(point[None]), ""
    if grip.is_end and dist(moved, (before + after)[0 if before else -1]) <= 2 * reach_px:
        raise InputError("The ends of a line must lie apart.")
    points = [*before, moved, *after]
    path = tracer.trace(np.array(points, float))
    if not grip.is_end and _is_dead_end(path, moved, trace, tracer, reach_px):
        ways = [
            (held, tracer.trace(np.array(held, float)))
            for held in ([*before, moved], [moved, *after])
        ]
        points, path = max(ways, key=lambda way: _merits(way[1], grip, reach_px))
        if tracer.doubtful(path)[np.hypot(*(path - point).T) <= 2 * reach_px].any():
            raise InputError("No vessel is seen there. Let go of the line on the right vessel.")
        verb = "ends" if points[-1] == moved else "starts"
        note = f"No vessel joins that point to both ends, so the line now {verb} there."
    pixels = pixels_of(path)
    inner = tuple(pixels[_position(path, waypoint)] for waypoint in points[1:-1])
    new = trace.but(points=(pixels[0], *inner, pixels[-1]), waypoints=inner, path=pixels)
    return _without_marks_left_behind(new.but(snapped=True), trace, reach_px), note


def _held_points(grip: Grip, point: Array) -> tuple[list[Point], list[Point]]:
    """Those before and after the grip. A drag overrules the waypoints within its own length."""
    trace, path = grip.trace, np.array(grip.trace.path)
    held = [
        (_position(path, waypoint), waypoint)
        for waypoint in trace.waypoints
        if waypoint in trace.points and dist(waypoint, grip.pixel) > dist(point, grip.pixel)
    ]
    held = [(0, trace.path[0]), *held, (len(path) - 1, trace.path[-1])]
    return [p for at, p in held if at < grip.position], [p for at, p in held if at > grip.position]


def _is_dead_end(path: Indices, point: Point, old: Trace, tracer: Tracer, reach_px: float) -> bool:
    """Whether a path misses a point, or gets on from it by doubling back or over background."""
    at, length = _position(path, point), _RETURN_LENGTH * reach_px
    if dist(path[at], point) > length:
        return True
    if np.sum(KDTree(path[: at + 1]).query(path[at:])[0] <= reach_px) > length:
        return True
    is_new = KDTree(old.path).query(path)[0] > reach_px
    return bool((tracer.doubtful(path) & is_new).any())


def _merits(path: Indices, grip: Grip, reach_px: float) -> tuple[bool, bool]:
    """Best is a way that only lengthens the line; then one that avoids the gripped, wrong part."""
    first, last, gripped = (
        dist(path[_position(path, point)], point) <= reach_px
        for point in (grip.trace.path[0], grip.trace.path[-1], grip.pixel)
    )
    return first and last, not gripped


def _without_marks_left_behind(new: Trace, old: Trace, reach_px: float) -> Trace:
    """A wall's point beside the old line would otherwise pull the new line's wall across."""
    stays = KDTree(new.path).query(old.path)[0] <= reach_px

    def holds(*points: Point) -> bool:
        return all(stays[_position(np.array(old.path), point)] for point in points)

    corrections = LumenCorrections(
        walls=tuple(filter(holds, old.lumen.walls)),
        lesions=tuple(ends for ends in old.lumen.lesions if holds(*ends)),
        references=tuple(ends for ends in old.lumen.references if holds(*ends)),
    )
    return new.but(lumen=corrections, labels=tuple(one for one in old.labels if holds(one.place)))


def _position(path: Indices, point: Point) -> int:
    return int(np.hypot(*(path - point).T).argmin())
