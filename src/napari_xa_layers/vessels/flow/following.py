"""Following vessels through a run, back to where they first fill."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.flow.chain import PIECE_SECTIONS, shift_cost
from napari_xa_layers.vessels.flow.grid import Grid
from napari_xa_layers.vessels.flow.sighting import Expected, Pose, Scene, Sighting, TracedVessel
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tracking.motion import VesselMotion

#: How many strides the vessel is sought from where it last was, and from any other guess.
_WIDE_REACH, _NARROW_REACH = 22, 4
#: In cells: how far a vessel usually moves in a frame, and lies from a pose that it had before.
_USUAL_MOVE, _USUAL_MISS = 10.0, 6.0
_MOST_POSES = 8
#: What it costs to take a new pose, and each square cell of a pose's strain.
_NEW_POSE_COST, _STRAIN_COST = 1.0, 0.005
#: A frame is expected to hold this share of its neighbour's density, and at least this much.
_FADING, _FAINTEST_SHARE = 0.85, 0.4
#: The front lay no further than in these next frames, give or take this share of the length.
_FRAMES_REMEMBERED, _FRONT_SLACK = 3, 0.2
#: A section counts as seen from this share of the traced frame's density on.
_SEEN_SHARE = 0.2
_NO_TRACE_LOGIT = -4.0


@dataclass(frozen=True, eq=False)
class Followed:
    """One vessel in each frame. A section is the same piece of it in all of them."""

    #: (T, n, 2) pixels.
    courses: Array
    #: (T, n): as `Sighting.density`; NaN if it is out of view or on the catheter.
    densities: Array
    #: (T, n): whether a section was found, and not only carried along.
    is_seen: Mask
    #: (T, n): whether it lies out of view.
    is_hidden: Mask


class _Track:
    """The sightings of one vessel so far."""

    def __init__(self, scene: Scene, index: int, path: Array) -> None:
        self.vessel, self._index = TracedVessel(scene.picture, path), index
        self.sightings = dict[int, Sighting]()
        self._is_known, self._is_empty = dict[int, Mask](), dict[int, Mask]()
        #: The poses of the heartbeat. A stump matches many places, but the heart repeats itself.
        self._poses = [self.vessel.pose]
        self._finder_knows = _along(scene.is_vessel, self.vessel.pose.cells)
        self._add(index, scene, self.vessel.pose, Expected())

    def extend(self, index: int, scene: Scene, carried: Array) -> None:
        """`carried` is where the vessel would lie if it moved like those around it."""
        beside = index + (1 if index < self._index else -1)
        vessel, last = self.vessel, self.sightings[beside].pose
        expected, traced = self._expected(index, beside), vessel.pose.cells

        def near(guess: Pose, cost: float = 0.0) -> tuple[float, Pose]:
            pose = vessel.fitted(scene, guess, expected, _NARROW_REACH, _USUAL_MISS)
            move = np.hypot(*(pose.cells - last.cells)[:PIECE_SECTIONS].mean(axis=0))
            cost += shift_cost(move, _USUAL_MOVE) / 2 + _STRAIN_COST * vessel.strain(pose)
            return pose.score - cost, pose

        unbent = vessel.moved((last.cells - traced)[last.filled].mean(axis=0))
        anywhere = vessel.fitted(scene, unbent, expected, _WIDE_REACH, _USUAL_MOVE)
        tried = [(anywhere.score - _NEW_POSE_COST, anywhere), *map(near, self._poses)]
        with_tree = vessel.moved(carried - traced)
        tried.append(near(with_tree, _NEW_POSE_COST))
        best = max(tried, key=lambda pair: pair[0])[1]
        if best.filled_count:
            best = vessel.aligned(vessel.sighted(scene, best, expected), expected, with_tree)
        self._add(index, scene, best, expected)
        if best.filled_count >= max(vessel.piece_count - 1, 1):
            others = [p for p in self._poses if np.hypot(*(p.cells - best.cells).T).mean() > 5]
            self._poses = [*others, best][-_MOST_POSES:]

    def _add(self, index: int, scene: Scene, pose: Pose, expected: Expected) -> None:
        self.sightings[index] = sighting = self.vessel.sighted(scene, pose, expected)
        self._is_empty[index] = self._finder_knows & _along(scene.is_empty, sighting.course)
        self._is_known[index] = _along(scene.is_known, sighting.course)

    def _expected(self, index: int, beside: int) -> Expected:
        last = self.sightings[beside]
        share = np.median(last.shares[last.pose.filled]) if last.pose.filled_count else 0
        share = float(np.clip(_FADING * share, _FAINTEST_SHARE, 1))
        if index > self._index:
            return Expected(share)
        later = range(beside, min(beside + _FRAMES_REMEMBERED, self._index + 1))
        furthest = max(self.sightings[at].pose.filled_count for at in later)
        return Expected(share, furthest + max(round(_FRONT_SLACK * self.vessel.piece_count), 1))

    def followed(self, grid: Grid, exposure: Exposure) -> Followed:
        indices = sorted(self.sightings)
        own = [self.sightings[index] for index in indices]
        courses = grid.to_pixels(np.array([sighting.course for sighting in own]))
        is_known = np.array([self._is_known[index] for index in indices])
        densities = np.where(is_known, [sighting.density for sighting in own], np.nan)
        # Before the agent comes, the course may rest on a rib, which is dark too. But the finder
        # misses the first faint agent, so it has no say near a place that is about to fill.
        is_empty = np.array([self._is_empty[index] for index in indices])
        densities *= ~ndimage.minimum_filter1d(is_empty, 2 * _FRAMES_REMEMBERED + 1, axis=0)
        shares = ndimage.uniform_filter1d([sighting.shares for sighting in own], PIECE_SECTIONS)
        stops = np.array([[PIECE_SECTIONS * sighting.pose.filled_count] for sighting in own])
        is_seen = (shares > _SEEN_SHARE) & (np.arange(shares.shape[1]) < stops)
        return Followed(courses, densities, is_seen, exposure.is_hidden(courses))


def _along(mask: Mask, cells: Array) -> Mask:
    return np.asarray(ndimage.map_coordinates(mask, cells.T, order=0))


def follow_vessels(
    run: Run,
    finder: VesselFinder,
    index: int,
    paths: Sequence[Indices],
    frame_count: int | None = None,
    progress: Progress = ignore_progress,
) -> list[Followed]:
    """Follow vessels from the frame that they were traced in, through the first `frame_count`.

    Every frame is matched with the traced shape, so that no error adds up.
    """
    tracer, count = finder.tracer(index), frame_count or run.frame_count
    grid = Grid.for_vessels(tracer, paths)
    is_usable = grid.on_cells(run.usable_pixels[run.picture.window])
    # A short stump of agent looks like a catheter too, but was not there in the first frame.
    near_catheter = grid.on_cells(finder.devices().surroundings)

    def scene_of(at: int) -> Scene:
        found = finder.sketch(at)
        is_known = is_usable & ~(grid.on_cells(found.device_cells) & near_catheter)
        seen = found.vessel > 0, ~grow(found.vessel > _NO_TRACE_LOGIT, 1)
        return Scene(grid.picture(Exposure.of_run(run, at)), is_known, *map(grid.on_cells, seen))

    scene, start = scene_of(index), finder.sketch(index)
    tracks = [_Track(scene, index, grid.to_cells(path)) for path in paths]
    traced = [grid.to_pixels(track.vessel.pose.cells) for track in tracks]
    for done, other in enumerate([*range(index + 1, count), *range(index - 1, -1, -1)]):
        progress(done / count)
        scene = scene_of(other)
        motion = VesselMotion.between(start, finder.sketch(other), np.vstack(traced))
        for track, pixels in zip(tracks, traced, strict=True):
            track.extend(other, scene, grid.to_cells(motion.moved(pixels)))
    return [track.followed(grid, tracer.exposure) for track in tracks]
