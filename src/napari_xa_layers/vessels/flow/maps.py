"""Pictures of time: when the agent reaches each branch of the tree."""

import numpy as np
from scipy.spatial import KDTree

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.flow.following import follow_vessels
from napari_xa_layers.vessels.flow.passage import Passage
from napari_xa_layers.vessels.flow.timeline import Timeline
from napari_xa_layers.vessels.injections import injection_at
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tree.rooted_tree import RootedTree

_MOST_PATHS = 14
#: As shares of the frame's side: the shortest branch that is followed, and the widest radius.
_SHORTEST_BRANCH, _WIDEST_RADIUS = 0.05, 0.016
#: Only this many frames after the traced one are read, to learn how dark each vessel gets.
_LATER_FRAMES = 4


def arrival_frames(
    run: Run, finder: VesselFinder, index: int, progress: Progress = ignore_progress
) -> Array:
    """Return when the agent reached each pixel of one frame's tree, in frames; NaN elsewhere."""
    tree, side_px = finder.named_tree(index), run.picture.side_px
    if not (paths := _paths_from_root(tree, _SHORTEST_BRANCH * side_px)):
        raise InputError(f"There is no arrival map, as no vessel is filled in frame {index}.")
    frames = injection_at(finder.injections(part_of(progress, 0, 0.3)), index).frames
    later = run.new_frames[run.new_frames > index][:_LATER_FRAMES]
    frames = range(frames.start, min(int(later.max(initial=index)) + 1, frames.stop))
    followed = follow_vessels(run, finder, index, paths, frames.stop, part_of(progress, 0.3, 1))
    timeline = Timeline.of(run, frames)
    passages = [
        Passage(index, *own, finder.spacing_mm, timeline)
        for own in zip(paths, followed, strict=True)
    ]
    pixels, times = np.argwhere(tree.mask), []
    for passage in passages:
        apart, nearest = KDTree(passage.followed.courses[index]).query(pixels)
        times.append(
            np.where(apart <= _WIDEST_RADIUS * side_px, passage.arrival_frames[nearest], np.nan)
        )
    if np.isnan(times).all():
        raise InputError(f"There is no arrival map, as {passages[0].transit.reason}.")
    picture = np.full(run.frame_shape, np.nan)
    is_timed = np.isfinite(times).any(axis=0)
    picture[tuple(pixels[is_timed].T)] = np.nanmedian(np.array(times)[:, is_timed], axis=0)
    return picture


def _paths_from_root(tree: RootedTree, shortest_px: float) -> list[Indices]:
    """Choose paths one by one, each time the one that covers the most new pixels."""
    paths, covered = list[Indices](), set[tuple[int, int]]()
    ways = [tree.path_to(at) for at in range(len(tree.branches))]
    pixels = [set(map(tuple, way.tolist())) for way in ways]
    while ways and len(paths) < _MOST_PATHS:
        gains = [len(own - covered) for own in pixels]
        if max(gains) < shortest_px:
            break
        paths.append(ways[best := int(np.argmax(gains))])
        covered |= pixels[best]
    return paths
