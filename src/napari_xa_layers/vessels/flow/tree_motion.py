"""How the whole tree moves through a run: for regions that follow it, and for end-diastole."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import binned
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.core.run import ASSUMED_FRAMES_PER_S, Run
from napari_xa_layers.vessels.injections import injection_at
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.tracking.motion import VesselMotion

#: The tree can be tracked while it covers this share of the most that it ever does.
_TRACKED_SHARE = 0.5
#: The injection has begun once the vessels' area has made this share of its rise.
_BEGUN_SHARE = 0.1
#: Vessels that cover less of the frame are no tree.
_SMALLEST_TREE = 0.01
_MOST_POINTS = 400
#: Once the table has panned by this share of the frame, that frame becomes the one to match with.
_PAN_SHARE = 0.12
#: A region moves with the vessels within about this share of the frame.
_NEAR_SHARE = 0.15
_SHORTEST_BEAT_S = 0.4
#: Diastole ends when the tree has made this share of its contraction.
_RESTING_SHARE = 0.06
#: If the beats' lengths differ by more than this factor, one of them was missed or is false.
_MOST_IRREGULAR = 1.6
#: The least share by which a beating tree shrinks.
_LEAST_CONTRACTION = 0.015


def vessel_areas(run: Run, finder: VesselFinder, progress: Progress = ignore_progress) -> Array:
    """Return the share of each frame that filled vessels cover."""
    areas = []
    for index in range(run.frame_count):
        progress(index / run.frame_count)
        areas.append(finder.sketch(index).lumen_cells.mean())
    return np.array(areas)


def fullest_frames(
    run: Run, finder: VesselFinder, around: int | None = None, progress: Progress = ignore_progress
) -> list[int]:
    """Return one injection's exposures, those with the most vessels first.

    It is the injection that the frame `around` lies in, or else the one that fills most.
    """
    areas = vessel_areas(run, finder, progress)
    injection = injection_at(finder.injections(), int(areas.argmax()) if around is None else around)
    frames = np.intersect1d(run.new_frames, injection.frames)
    return list(frames[np.argsort(-areas[frames], kind="stable")].tolist())


@dataclass(frozen=True, eq=False)
class TreeMotion:
    #: (T, n, 2): points of the tree, in pixels; n is 0 if the run shows none.
    points: Array
    #: The frames that show enough of the tree. The others copy the points of the most similar one.
    is_tracked: Mask
    fullest_frame: int
    #: How many frames come before the agent.
    empty_count: int

    @classmethod
    def of(cls, run: Run, finder: VesselFinder, progress: Progress = ignore_progress) -> Self:
        count, area = run.frame_count, vessel_areas(run, finder, part_of(progress, 0, 0.5))
        best = int(area.argmax())
        if area[best] < _SMALLEST_TREE:
            return cls(np.zeros((count, 0, 2)), np.zeros(count, bool), best, 0)
        found, is_tracked = finder.sketch(best), area >= _TRACKED_SHARE * area[best]
        cells = np.argwhere(found.lumen_cells)
        points = np.tile(found.to_pixels(cells[:: len(cells) // _MOST_POINTS + 1]), (count, 1, 1))
        tracked = np.flatnonzero(is_tracked)
        for others in (tracked[tracked > best], tracked[tracked < best][::-1]):
            key = best
            for other in others.tolist():
                progress(0.5 + abs(other - best) / count / 2)
                motion = VesselMotion.between(finder.sketch(key), finder.sketch(other), points[key])
                points[other] = motion.moved(points[key])
                pan_px = np.hypot(*np.median(points[other] - points[key], axis=0))
                key = other if pan_px > _PAN_SHARE * run.picture.side_px else key
        # A frame without vessels is matched to a tracked one by the shadow of the heart.
        changes = np.array([binned(finder.sketch(i).detail, (4, 4)).ravel() for i in range(count)])
        changes[is_tracked] -= changes[is_tracked].mean(axis=0)
        changes[tracked] /= np.linalg.norm(changes[tracked], axis=1, keepdims=True) + 1e-9
        if (others := np.flatnonzero(~is_tracked)).size:
            likeness = (changes[others] - changes[others].mean(axis=0)) @ changes[tracked].T
            points[others] = points[tracked[likeness.argmax(axis=1)]]
        least = area[: best + 1].min()
        has_begun = area > least + _BEGUN_SHARE * (area[best] - least)
        empty_count = 0 if is_tracked[0] else int(has_begun.argmax())
        return cls(points, is_tracked, best, empty_count)

    def shifts_at(self, place: Array, index: int, side_px: int) -> Array:
        """Return how far the heart at a place of one frame has moved in each frame, (T, 2)."""
        if not self.points.size:
            return np.zeros((len(self.points), 2))
        apart = np.hypot(*(self.points[index] - place).T) / (_NEAR_SHARE * side_px)
        moves = self.points - self.points[index]
        return np.asarray(np.average(moves, axis=1, weights=(1 + apart**2) ** -3))

    @property
    def sizes(self) -> Array:
        """The logarithm of how far the tree's points spread in each frame."""
        return np.asarray(np.log(self.points.var(axis=1).sum(axis=1)) / 2)

    def end_diastolic_frames(self, frames_per_s: float | None) -> list[int]:
        """Return the frame before each contraction of the tree; none if the beats are irregular."""
        from scipy import signal  # slow to import

        tracked, rate = np.flatnonzero(self.is_tracked), frames_per_s or ASSUMED_FRAMES_PER_S
        if len(tracked) < 5:
            return []
        frames = np.arange(tracked[0], tracked[-1] + 1)
        # The heart's base also sinks as it contracts, even where the tree hardly shrinks.
        rows = np.interp(frames, tracked, self.points[tracked, :, 0].mean(axis=1))
        rows -= ndimage.gaussian_filter1d(rows, 0.5 * rate, mode="nearest")
        sizes = np.interp(frames, tracked, self.sizes[tracked])
        sizes -= rows / (2 * np.exp(sizes.mean()))
        sizes = ndimage.gaussian_filter1d(sizes, 0.04 * rate, mode="nearest")
        swing = sizes - ndimage.gaussian_filter1d(sizes, 0.5 * rate, mode="reflect")
        least = max(0.4 * np.ptp(np.percentile(swing, [10, 90])), _LEAST_CONTRACTION)
        apart = max(_SHORTEST_BEAT_S * rate, 2)
        peaks = signal.find_peaks(sizes, distance=apart, prominence=least)[0]
        ends = np.unique(signal.peak_widths(sizes, peaks, _RESTING_SHARE)[3].astype(int))
        beats = np.diff(ends)
        is_uneven = beats.size and beats.max() > _MOST_IRREGULAR * beats.min()
        return [] if is_uneven else [int(frames[at]) for at in ends]
