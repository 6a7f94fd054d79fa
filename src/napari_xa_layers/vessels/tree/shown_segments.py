"""Which SYNTAX segments a run shows, and how much of each lies free of other vessels."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_xa_layers.vessels.tree.frame_tree import FrameTree


def free_lengths(tree: FrameTree) -> dict[str, float]:
    """Return each segment's length without its overlaps, as a share of the picture's side.

    It is 0 on an artery that passes under covered text, where a lesion would be missed.
    """
    if tree.reason or not tree.branches:
        return {}
    pixels = np.vstack([branch.path for branch in tree.branches])
    steps = np.hstack([np.hypot(*np.diff(b.path, 1, 0, b.path[:1]).T) for b in tree.branches])
    segments = np.hstack([[branch.segment] * len(branch.path) for branch in tree.branches])
    radii, lengths = tree.tracer.radii_px(pixels), {}
    for artery, segment in {branch.name for branch in tree.branches if branch.segment}:
        is_own = segments == segment
        # The last entry stands for no neighbour at all.
        apart, nearest = KDTree(pixels[~is_own]).query(pixels[is_own])
        is_free = apart > radii[is_own] + np.append(radii[~is_own], 0)[nearest]
        is_free &= artery not in tree.covered_arteries
        lengths[segment] = steps[is_own][is_free].sum() / tree.tracer.exposure.picture.side_px
    return lengths


def lasting_segments(frames: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the segments that most of these `free_lengths` have, with their median lengths."""
    return {
        segment: round(float(np.median([frame.get(segment, 0) for frame in frames])), 3)
        for segment in sorted({segment for frame in frames for segment in frame})
        if 2 * sum(segment in frame for frame in frames) > len(frames)
    }
