"""Following vessels through a run, back to the frames in which they first fill.

`VesselMotion` cannot do this. It matches the finder's masks, which lack the first faint agent, and
it moves a vessel with those that cross it.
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
from napari_xa_layers.vessels.run_vessels import VesselFinder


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
    vessels = [TracedVessel(traced, grid.to_cells(path)) for path in paths]
    sightings = {index: [vessel.as_traced for vessel in vessels]}
    for done, at in enumerate([*range(index, count), *range(index - 1, -1, -1)]):
        progress(done / count)
        is_known = is_usable & ~(grid.on_cells(finder.sketch(at).device_cells) & near_catheter)
        if at != index:
            picture = grid.picture(Exposure.of_run(run, at))
            beside = sightings[at + 1 if at < index else at - 1]
            sightings[at] = [
                vessel.found_in(picture, is_known, last, is_filling=at < index)
                for vessel, last in zip(vessels, beside, strict=True)
            ]
        for one in sightings[at]:
            one.density[~ndimage.map_coordinates(is_known, one.course.T, order=0)] = np.nan

    followed = []
    for own in zip(*(sightings[at] for at in range(count)), strict=True):
        cells, densities, filled_counts = map(np.array, zip(*own, strict=True))
        courses = grid.to_pixels(cells)
        is_seen = np.arange(densities.shape[1]) < filled_counts[:, None]
        followed.append(Followed(courses, densities, is_seen, tracer.exposure.is_hidden(courses)))
    return followed
