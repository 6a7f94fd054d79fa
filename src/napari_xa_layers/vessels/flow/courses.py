"""The course from the ostium to an artery's TIMI landmark."""

from collections import Counter

import numpy as np

from napari_xa_layers.core.frames import Indices
from napari_xa_layers.vessels.rooted_tree import RootedTree

#: A landmark lies between these shares of an artery. Its tip is too faint to be timed.
_DISTAL_SHARES = (0.7, 0.9)
_POSTEROLATERAL = "16"


def path_to_landmark(tree: RootedTree, artery: str) -> Indices | None:
    """Return the way from the ostium to the TIMI landmark, if the tree has the artery.

    That is the first fork of the RCA's posterolateral artery, the last fork of the LAD, and the
    last fork on the longest way through the circumflex and its marginal branches.
    """
    if (path := tree.path_of(artery)) is None:
        return None
    if artery == "LCx":
        own = (at for at, branch in enumerate(tree.branches) if branch.artery == artery)
        path = max(map(tree.path_to, own), key=len)
    children = Counter(branch.parent for branch in tree.branches)
    ways = [(tree.path_to(at), b) for at, b in enumerate(tree.branches) if children[at] > 1]
    forks = [(way, b) for way, b in ways if np.array_equal(way, path[: len(way)])]
    if artery == "RCA":
        return min((way for way, b in forks if b.segment == _POSTEROLATERAL), key=len, default=path)
    least, most = (round(share * len(path)) for share in _DISTAL_SHARES)
    return max((way for way, _ in forks if least <= len(way) <= most), key=len, default=path[:most])
