"""Following vessels through a run, back to where they first fill."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.flow.sighting import Expected, Scene, Sighting, TracedVessel
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tracking import Motion

#: How far a catheter moves with the heart, in a sketch's cells.
_CATHETER_REACH_CELLS = 16
#: A vessel that is seen along this share of its length shows a pose of the heartbeat.
_WHOLE_LENGTH = 0.9
#: Poses count as different from this share of the frame's side apart.
_POSE_GAP = 0.007
_MOST_POSES = 12
#: While a vessel fills, a course that is none of its poses must look this much better.
_STRANGE_COST, _STRANGE_SHARE = 5.0, 0.87
#: A frame is expected to hold this share of its neighbour's density, and at least this much.
_FADING, _FAINTEST_SHARE = 0.85, 0.4
#: The front lay no further than in these next frames, give or take this share of the length.
_FRAMES_REMEMBERED, _FRONT_SLACK = 3, 0.2


@dataclass(frozen=True, eq=False)
class Followed:
    """One vessel in each frame. A section is the same piece of it in all of them."""

    #: (T, n, 2) pixels.
    courses: Array
    #: (T, n): as `Sighting.density`.
    densities: Array
    #: (T, n): whether a section was found, and not only carried along.
    is_seen: Mask
    #: (T, n): whether it lies out of view.
    is_hidden: Mask


class _Track:
    """The sightings of one vessel so far."""

    def __init__(self, vessel: TracedVessel, scene: Scene, index: int) -> None:
        self.vessel, self._index = vessel, index
        self.sightings = {index: vessel.sighted(scene, vessel.course, Expected())}
        self._poses = [vessel.course]

    def extend(self, index: int, beside: int, scene: Scene, direct: Motion, onward: Motion) -> None:
        vessel, last = self.vessel, self.sightings[beside]
        expected = self._expected(index, beside)

        def plainest(guesses: Iterable[Array]) -> Sighting:
            tried = (vessel.sighted(scene, guess, expected) for guess in guesses)
            return max(tried, key=lambda sighting: sighting.evidence)

        best = plainest(map(vessel.shaped, [onward.moved(last.guess), direct.moved(vessel.course)]))
        # A stump matches many places, but the heart repeats itself.
        if index < self._index and min(best.seen_length, last.seen_length) < _WHOLE_LENGTH:
            usual = plainest(self._poses[-_MOST_POSES:])
            if usual.evidence > _STRANGE_SHARE * best.evidence - _STRANGE_COST:
                best = usual
        for _ in range(2):
            best = vessel.sighted(scene, vessel.aligned(best), expected)
        self.sightings[index] = best
        if best.seen_length >= _WHOLE_LENGTH:
            gap_px = _POSE_GAP * max(scene.exposure.image.shape)
            others = [p for p in self._poses if np.hypot(*(p - best.guess).T).mean() > gap_px]
            self._poses = [*others, best.guess]

    def _expected(self, index: int, beside: int) -> Expected:
        share = float(np.clip(_FADING * self.sightings[beside].share, _FAINTEST_SHARE, 1))
        if index > self._index:
            return Expected(share)
        later = range(beside, min(beside + _FRAMES_REMEMBERED, self._index + 1))
        furthest = max(self.sightings[at].seen.stop for at in later)
        return Expected(share, furthest + round(_FRONT_SLACK * len(self.vessel.course)))

    def followed(self) -> Followed:
        own = [self.sightings[index] for index in sorted(self.sightings)]
        is_seen = np.zeros((len(own), len(self.vessel.course)), bool)
        for row, sighting in zip(is_seen, own, strict=True):
            row[sighting.seen] = True
        courses, densities = [s.course for s in own], [s.density for s in own]
        is_hidden = np.array([sighting.is_hidden for sighting in own])
        return Followed(np.array(courses), np.array(densities), is_seen, is_hidden)


def follow_vessels(
    run: Run,
    finder: VesselFinder,
    index: int,
    paths: Sequence[Indices],
    frame_count: int | None = None,
    progress: Progress = ignore_progress,
) -> list[Followed]:
    """Follow vessels from the frame that they were traced in, through the first `frame_count`.

    Each frame is matched with the traced one, which cannot drift, and with its neighbour, which
    can follow a pan. Each vessel takes the match in which it shows more plainly.
    """
    tracer, count = finder.tracer(index), frame_count or run.frame_count
    # A short stump of agent looks like a catheter too, but was not there in the first frame.
    near_catheter = grow(finder.sketch(0).device_cells, _CATHETER_REACH_CELLS)

    def scene_of(at: int) -> Scene:
        found = finder.sketch(at)
        cells = found.device_cells & near_catheter
        return Scene(Exposure.of_run(run, at), lambda line: cells[tuple(found.to_cells(line).T)])

    scene, start = scene_of(index), finder.sketch(index)
    tracks = [_Track(TracedVessel(tracer, path), scene, index) for path in paths]
    traced = np.vstack([track.vessel.course for track in tracks])
    for done, other in enumerate([*range(index + 1, count), *range(index - 1, -1, -1)]):
        progress(done / count)
        beside, scene = other + (1 if other < index else -1), scene_of(other)
        # What has no agent is carried along by what has.
        last: list[Sighting] = [track.sightings[beside] for track in tracks]
        seen = np.vstack([sighting.course[sighting.seen] for sighting in last])
        direct = Motion.between(start, finder.sketch(other), traced)
        onward = Motion.between(finder.sketch(beside), finder.sketch(other), seen)
        for track in tracks:
            track.extend(other, beside, scene, direct, onward)
    return [track.followed() for track in tracks]
