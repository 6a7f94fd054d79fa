"""The course from the ostium to an artery's TIMI landmark, or why there is none.

Gibson et al. 1996, doi:10.1161/01.cir.93.5.879
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_xa_layers.core.frames import Indices
from napari_xa_layers.vessels.tracing.syntax import MAIN_COURSES
from napari_xa_layers.vessels.tree.frame_tree import FrameTree

NOT_FOUND, CLOSED = "no {} is found", "the {} ends abruptly, and may be closed"

#: The segments that may hold each artery's landmark.
_DISTAL = {"LAD": ("8",), "LCx": ("12a", "12b", "13", "14", "14a", "14b", "15"), "RCA": ("16",)}
#: A way that ends this near the edge, as a share of the frame's side, leaves the picture.
_EDGE = 0.02
#: A fork is a left artery's landmark only if it lies within this distance of the artery's end.
_LAST_FORK = 0.2
#: A shorter artery is too foreshortened to be timed.
_SHORTEST = 0.4
#: Forks this near to the crux belong to it.
_BEYOND_CRUX = 0.03
_NO_PATH: Indices = np.empty((0, 2), np.intp)


class Course(NamedTuple):
    frame: int
    path: Indices
    #: Why there is no path, as a sentence without its full stop.
    reason: str = ""


def middling_courses(frames: Sequence[Mapping[str, Course]]) -> dict[str, Course]:
    """Return the middling course of each artery in these frames, if most show one."""
    courses = {}
    for artery in MAIN_COURSES:
        own = [frame[artery] for frame in frames]
        found = sorted((course for course in own if not course.reason), key=lambda c: len(c.path))
        reasons = [course.reason for course in own]
        refused = max(own, key=lambda course: bool(course.reason) * reasons.count(course.reason))
        courses[artery] = found[len(found) // 2] if 2 * len(found) > len(own) else refused
        # A stump is often hidden but seldom falsely seen, so two frames with one are enough.
        if reasons.count(closed := CLOSED.format(artery)) > 1:
            courses[artery] = own[reasons.index(closed)]
    return courses


def course_in(tree: FrameTree, artery: str) -> Course:
    way = _to_landmark(tree, artery)
    if isinstance(way, str):
        return Course(tree.frame or 0, _NO_PATH, way)
    return Course(tree.frame or 0, way)


def _to_landmark(tree: FrameTree, artery: str) -> Indices | str:
    """Return the way to the first fork of the RCA's posterolateral artery, to the LAD's last fork,
    or to the last fork on the longest way through the circumflex and its marginal branches."""
    if tree.path_of(artery) is None:
        return tree.reason or NOT_FOUND.format(artery)
    if any(tree.branches[at].artery == artery for at in tree.stumps):
        return CLOSED.format(artery)
    ways = {
        at: tree.path_to(at)
        for at, branch in enumerate(tree.branches)
        if branch.artery == artery and branch.segment in _DISTAL[artery] and tree.is_joined(at)
    }
    path, side_px = (
        max(ways.values(), key=len, default=_NO_PATH),
        tree.tracer.exposure.picture.side_px,
    )
    if len(path) < _SHORTEST * side_px:
        return f"the {artery} is not seen as far as its landmark"
    children = Counter(branch.parent for branch in tree.branches)
    forks = [
        way
        for at, way in ways.items()
        if children[at] > 1 and np.array_equal(way, path[: len(way)])
    ]
    if artery == "RCA":
        # The posterolateral artery begins where the posterior descending one has left.
        crux = _last_leaving(tree, path, "4") + _BEYOND_CRUX * side_px
        if beyond := [way for way in forks if len(way) > crux]:
            return min(beyond, key=len)
    if tree.is_at_edge(path[-1], _EDGE * side_px):
        return f"the {artery} leaves the picture before its landmark"
    if artery == "RCA":
        return "the RCA's posterolateral artery shows no branch"
    path = tree.plain_part_of(path)
    last = [way for way in forks if 0 <= len(path) - len(way) <= _LAST_FORK * side_px]
    # Where the last twigs are too faint to be told apart, the fork is where the artery fades.
    return max(last, key=len, default=path)


def _last_leaving(tree: FrameTree, path: Indices, segment: str) -> int:
    """How far along a path from the ostium the last branch of this segment leaves it."""
    starts = [branch.path[0] for branch in tree.branches if branch.segment == segment]
    is_start = (path[:, None] == np.reshape(starts, (-1, 2))).all(axis=2).any(axis=1)
    return int(np.flatnonzero(is_start).max(initial=0))
