"""The doctors' SYNTAX segments as lines that run downstream from the ostium."""

import cv2
import numpy as np
from drawn_angiograms import Course
from labels import dilated
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize

from napari_xa_layers.vessels.paths import evenly_spaced, smoothed
from napari_xa_layers.vessels.tracing.syntax import NAMES, steps_between

#: From each value of a mask, less one, to each other.
_STEPS = np.array([[steps_between(upper, lower) for lower in NAMES] for upper in NAMES])


def labelled_courses(segments):
    """Return a line from the top of the tree to the end of each segment that ends one."""
    labelled = segments > 0
    present = np.unique(segments[labelled]) - 1
    near, covered, courses = dilated(labelled, 6), np.zeros(segments.shape, np.uint8), []
    for own in sorted(present, key=lambda name: -np.isfinite(_STEPS[present, name]).sum()):
        chain = present[np.isfinite(_STEPS[present, own])]
        mask = np.isin(segments, chain + 1)
        axis = skeletonize(mask)
        tips = np.argwhere(axis & (segments == own + 1))
        if len(chain) < 2 or len(tips) < 8 or covered[tuple(tips.T)].mean() > 0.7:
            continue
        radius = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
        # A segment is cut in two where another one crosses it.
        cost = np.where(
            mask, 0.3 + 4 / (radius + 0.5) ** 1.5, np.where(near, 12 - 6 * labelled, -1)
        )
        top = chain[_STEPS[chain, own].argmax()]
        start = _farthest(cost, tips, np.argwhere(axis & (segments == top + 1)))
        if start is None or (way := _farthest(cost, start[-1:], tips)) is None:
            continue
        points = evenly_spaced(smoothed(way, 2.5), 1.0)
        at = tuple(np.rint(points).astype(int).clip(0, len(mask) - 1).T)
        courses.append(Course(points, radius[at].clip(2), segments[at].astype(int) - 1))
        cv2.polylines(covered, [way[:, ::-1].astype(np.int32)], False, 1, 9)
    return courses


def _farthest(cost, starts, ends):
    """The way to the end that is hardest to reach, if any can be reached."""
    search = MCP_Geometric(cost)
    reached = search.find_costs(starts)[0][tuple(ends.T)]
    if not np.isfinite(reached).any():
        return None
    return np.array(search.traceback(ends[np.where(np.isfinite(reached), reached, -1).argmax()]))
