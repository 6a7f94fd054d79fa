"""Following vessels through a run, back to the frames in which they first fill.

The tracker is shown the frames themselves, as the finder misses the first faint agent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.flow.grid import Grid
from napari_xa_layers.vessels.flow.traced_vessel import TracedVessel
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tracing.tracer import Tracer

#: A catheter is about this wide, and is followed this far, as shares of the picture's side.
_CATHETER_WIDTH, _CATHETER_LENGTH = 0.02, 0.24


@dataclass(frozen=True, eq=False)
class Followed:
    """One vessel in each frame. A section is the same piece of it in all of them."""

    #: (T, n, 2) pixels.
    courses: Array
    #: (T, n): as `Sighting.density`; NaN if it is out of view or on the catheter.
    densities: Array
    #: (T, n): whether a section was found, and not only moved with those upstream.
    is_seen: Mask
    #: (T, n): whether it lies out of view.
    is_hidden: Mask


def follow_vessels(
    run: Run,
    finder: VesselFinder,
    index: int,
    paths: Sequence[Indices],
    frame_count: int | None = None,
    progress: Progress = ignore_progress,
) -> list[Followed]:
    """Follow vessels from the frame that they were traced in, through the first `frame_count`."""
    tracer, count = finder.tracer(index), frame_count or run.frame_count
    grid = Grid.for_vessels(tracer, paths)
    is_usable = grid.on_cells(run.usable_pixels[run.picture.window])
    # The first agent can look like a catheter, so only devices near the first frame's count.
    near_catheter = grid.on_cells(finder.devices().surroundings)
    traced = grid.picture(Exposure.of_run(run, index))
    vessels = []
    for path in paths:
        catheter = _catheter_to(tracer, path)
        line = grid.to_cells(np.vstack([catheter, path]))
        vessels.append(TracedVessel(traced, line, len(catheter)))
    sightings = {index: [vessel.as_traced for vessel in vessels]}
    for done, at in enumerate([*range(index, count), *range(index - 1, -1, -1)]):
        progress(done / count)
        is_known = is_usable & ~(grid.on_cells(finder.sketch(at).device_cells) & near_catheter)
        if at != index:
            picture = grid.picture(Exposure.of_run(run, at))
            beside = sightings[at + 1 if at < index else at - 1]
            sightings[at] = [
                vessel.found_in(picture, last, is_filling=at < index)
                for vessel, last in zip(vessels, beside, strict=True)
            ]
        for one in sightings[at]:
            one.density[~ndimage.map_coordinates(is_known, one.course.T, order=0)] = np.nan

    followed = []
    for vessel, *own in zip(vessels, *(sightings[at] for at in range(count)), strict=True):
        start = vessel.start
        cells, densities, filled_counts = map(np.array, zip(*own, strict=True))
        courses = grid.to_pixels(cells[:, start:])
        is_seen = np.arange(start, cells.shape[1]) < filled_counts[:, None]
        is_hidden = tracer.exposure.is_hidden(courses)
        followed.append(Followed(courses, densities[:, start:], is_seen, is_hidden))
    return followed


def _catheter_to(tracer: Tracer, path: Indices) -> Indices:
    """Return the catheter that feeds a path, if any. It marks the place of an empty artery."""
    side_px = tracer.exposure.picture.side_px
    upstream = tracer.onward(path[::-1], _CATHETER_WIDTH * side_px, _CATHETER_LENGTH * side_px)
    count = np.flatnonzero(tracer.on_device(upstream)).max(initial=-1) + 1
    return straight_path(np.vstack([upstream[:count][::-1], path[0]]))[:-1]
