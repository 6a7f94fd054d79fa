"""Following clicked points through a run, and the motion of the layer that carries them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy
import skimage
from scipy import ndimage

from napari_xa_layers.core.closing import close_with_disc
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Image, checked_frame
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.separation.motion.fields import Motion, Shape
from napari_xa_layers.separation.shifts import peak_of

#: (row, column) positions that the user gave, by frame.
Pins = Mapping[int, tuple[float, float]]

MAX_LANDMARKS = 30

_CELL_MM = 0.6
_PATCH_CELLS, _SEARCH_CELLS = 20, 24
#: Dark lines narrower than this move by themselves, so they are told from what lies behind.
_RIDGE_MM = 7.0
#: A landmark lies on a wire or vessel if that makes this share of its patch's contrast.
_RIDGE_SHARE = 0.4
#: Correlation that a step of the full search radius costs, so that no point slides along an edge.
_STEP_COST = 0.15
_GRID = (9, 9)


@dataclass(frozen=True, eq=False)
class Landmark:
    """A point of anatomy: where the user put it, and where it is in every frame, (T, 2)."""

    pins: Pins
    track_px: Array


def check_pins(run: Run, pins: Pins) -> None:
    if not pins:
        raise InputError("A landmark needs a position in at least one frame.")
    for index, (row, column) in pins.items():
        if not all(
            -0.5 <= at <= side - 0.5
            for at, side in zip((index, row, column), run.frames.shape, strict=True)
        ):
            raise InputError("A landmark must lie inside the run.")


def track_landmark(run: Run, pins: Pins, progress: Progress = ignore_progress) -> Landmark:
    """Follow a point of anatomy, such as the diaphragm's edge, through a run.

    Parameters
    ----------
    run : Run
    pins : dict
        The point's (row, column) in one or more frames, by frame. It is followed both ways from
        each; between two of them, the better match is kept.
    progress : callable, optional
        It is called with the share that is done.

    Returns
    -------
    Landmark
        Its `track_px` is (T, 2).

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> landmark = xa.track_landmark(run, {0: (95, 50)})
    >>> landmark.track_px.shape
    (4, 2)
    """
    check_pins(run, pins)
    follower = _Follower(run, progress)
    order = sorted(pins)
    track = np.empty((run.frame_count, 2))
    first, last = order[0], order[-1]
    track[first::-1] = follower.follow(pins[first], range(first, -1, -1))[0]
    for start, end in pairwise(order):
        forward, forward_match = follower.follow(pins[start], range(start, end))
        backward, backward_match = follower.follow(pins[end], range(end, start, -1))
        lead = np.cumsum([0, *(forward_match[1:] - backward_match[:0:-1])])
        split = int(lead.argmax()) + 1
        track[start : start + split] = forward[:split]
        track[start + split : end + 1] = backward[::-1][split - 1 :]
    track[last:] = follower.follow(pins[last], range(last, run.frame_count))[0]
    return Landmark(dict(pins), track)


def motion_of(landmarks: Sequence[Landmark], frame_shape: Shape) -> Motion:
    """Turn landmarks into the motion of one layer, for `motion-dsa`.

    Parameters
    ----------
    landmarks : sequence of Landmark
        One shifts the layer. More also bend it, and the motion stays bounded far from them.
    frame_shape : (rows, columns)

    Returns
    -------
    Motion

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> landmark = xa.track_landmark(run, {0: (95, 50)})
    >>> motion = xa.motion_of([landmark], run.frame_shape)
    >>> layers = xa.separate(run, method="motion-dsa", motions=[motion], automatic_layers=0)
    """
    tracks = np.stack([landmark.track_px for landmark in landmarks], axis=1)
    displacements = tracks.mean(axis=0) - tracks
    if len(landmarks) == 1:
        return Motion.from_shifts(displacements[:, 0], frame_shape)
    axes = (np.linspace(0, side - 1, count) for side, count in zip(frame_shape, _GRID, strict=True))
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    fields = [
        # The smoothing lets two landmarks lie on one another.
        scipy.interpolate.RBFInterpolator(points, moved, kernel="linear", smoothing=1.0)(nodes).T
        for points, moved in zip(tracks, displacements, strict=True)
    ]
    return Motion(np.array(fields, np.float32, order="C").reshape(-1, 2, *_GRID), frame_shape)


class _Follower:
    """Matches a patch by normalised correlation, on cells of about `_CELL_MM`."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self._run, self._progress, self._frames_seen = run, progress, 0
        spacing_mm = np.array(run.working_calibration.spacing_mm)
        self._cell_px = np.maximum(np.rint(_CELL_MM / spacing_mm), 1).astype(int)
        row_mm, column_mm = (self._cell_px * spacing_mm).tolist()
        self._cell_mm = row_mm, column_mm
        steps = np.linspace(-1, 1, 2 * _SEARCH_CELLS + 1)
        self._step_cost = _STEP_COST * (steps[:, None] ** 2 + steps**2)

    def follow(self, start: tuple[float, float], indices: range) -> tuple[Array, Array]:
        """Return the positions in these frames, and how well each matches the first."""
        positions, matches = [np.array(start)], [1.0]
        window, centre = self._window(indices[0], positions[0])
        off_centre = positions[0] - centre
        inner = np.s_[_SEARCH_CELLS:-_SEARCH_CELLS, _SEARCH_CELLS:-_SEARCH_CELLS]
        patch, closed = window[inner], self._closed(window)[inner]
        near = np.s_[_PATCH_CELLS - 2 : _PATCH_CELLS + 3, _PATCH_CELLS - 2 : _PATCH_CELLS + 3]
        on_ridge = (closed - patch)[near].max() > _RIDGE_SHARE * np.ptp(patch)
        for index in indices[1:]:
            self._frames_seen += 1
            self._progress(min(self._frames_seen / self._run.frame_count, 1))
            window, centre = self._window(index, positions[-1] - off_centre)
            # Vessels that sweep over a landmark would carry it away, unless it lies on one.
            level = self._closed(window)
            pair = (level - window, closed - patch) if on_ridge else (level, closed)
            score = (
                skimage.feature.match_template(*(part.astype(float) for part in pair))
                - self._step_cost
            )
            position = centre + off_centre + (peak_of(score) - _SEARCH_CELLS) * self._cell_px
            positions.append(np.clip(position, 0, np.subtract(self._run.frame_shape, 1)))
            matches.append(float(score.max()))
        return np.array(positions), np.array(matches)

    def _closed(self, window: Image) -> Image:
        return close_with_disc(window, self._cell_mm, _RIDGE_MM)

    def _window(self, index: int, position: Array) -> tuple[Image, Array]:
        """The search window around a position, with the agent dark, and its exact centre."""
        cells = 2 * (_PATCH_CELLS + _SEARCH_CELLS) + 1
        size_px = cells * self._cell_px
        corner = np.rint(position - (size_px - 1) / 2).astype(int)
        rows, columns = (
            np.clip(np.arange(size_px[axis]) + corner[axis], 0, side - 1)
            for axis, side in enumerate(self._run.frame_shape)
        )
        crop = np.asarray(self._run.frames_without_text[index])[np.ix_(rows, columns)]
        window = resized(checked_frame(crop, f"Frame {index}"), (cells, cells))
        window = ndimage.gaussian_filter(window - window.mean(), 1)
        return -window if self._run.bright_contrast else window, corner + (size_px - 1) / 2
