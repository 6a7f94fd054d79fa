"""Work from release 0.1.0, which turned no frame upright and took every first axis for time."""

from collections import defaultdict
from functools import partial
from itertools import groupby

import numpy as np

from napari_xa_layers.annotation.model import (
    Annotations,
    Area,
    FrameAnnotation,
    Trace,
    area_of,
    mask_of,
    trace_along,
    with_distinct_ids,
)
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.arrays import FRAMES_LAST_NOTE, SIDEWAYS, upright
from napari_xa_layers.vessels.paths import pixels_of

_PAINT = ("foreground", "background", "left_out")


def was_misread(run: Run) -> bool:
    return run.stored_orientation != 1 or FRAMES_LAST_NOTE in run.notes


def as_read_today(work: Annotations, run: Run) -> Annotations:
    """Move each mark to where its pixel is now."""
    if run.stored_orientation != 1:
        return _turned(work, run.stored_orientation)
    if was_misread(run) and work.run_shape == (*run.frame_shape, run.frame_count):
        return _with_frames_first(work)
    return work


def _turned(work: Annotations, orientation: int) -> Annotations:
    shape, step = work.frame_shape, -1 if orientation in SIDEWAYS else 1
    numbers = upright(np.arange(np.prod(shape)).reshape(shape), orientation)
    places = np.transpose(np.unravel_index(numbers.argsort(axis=None), numbers.shape))

    def pixels(old: tuple[tuple[int, int], ...]) -> tuple[tuple[int, int], ...]:
        return pixels_of(places[np.ravel_multi_index(tuple(np.transpose(old)), shape)])

    def area(old: Area) -> Area:
        return area_of(upright(mask_of(old, shape), orientation))

    frames = {
        index: frame.but(
            traces=tuple(t.but(points=pixels(t.points), path=pixels(t.path)) for t in frame.traces),
            **{name: area(getattr(frame, name)) for name in _PAINT},
        )
        for index, frame in work.frames.items()
    }
    calibration = work.calibration
    return work.but(
        run_shape=(work.run_shape[0], *numbers.shape),
        frames=frames,
        left_out=area(work.left_out),
        curve_region=area(work.curve_region),
        calibration=calibration
        and calibration.model_copy(update={"spacing_mm": calibration.spacing_mm[::step]}),
    )


def _with_frames_first(work: Annotations) -> Annotations:
    """What was taken for a frame is one row of all frames, so a trace falls into pieces.

    The vessels were not to be seen as such, so the pieces await review.
    """
    rows, columns, count = work.run_shape
    traces: dict[int, list[Trace]] = defaultdict(list)
    for row, frame in work.frames.items():
        for trace in frame.traces:
            for index, piece in groupby(trace.path, key=lambda pixel: pixel[1]):
                path = np.array([(row, column) for column, _ in piece])
                traces[index].append(trace_along(path, vessel=trace.vessel, reviewed=False))
    as_mask = partial(mask_of, frame_shape=work.frame_shape)
    paint: dict[str, Array] = {name: np.zeros(work.run_shape, bool) for name in _PAINT}
    for row, frame in work.frames.items():
        for name, stack in paint.items():
            stack[row] = as_mask(getattr(frame, name))
    paint["left_out"] |= as_mask(work.left_out)
    frames = {}
    for index in range(count):
        areas = {name: area_of(stack[..., index]) for name, stack in paint.items()}
        frames[index] = FrameAnnotation().but(
            traces=with_distinct_ids(traces[index]), paint_reviewed=not any(areas.values()), **areas
        )
    last = work.last_separation
    return work.but(
        run_shape=(count, rows, columns),
        frames={},
        left_out=(),
        curve_region=area_of(np.tile(as_mask(work.curve_region).any(axis=1), (rows, 1))),
        last_separation=last and last.model_copy(update={"first_frame": 0, "frame_count": None}),
    ).with_frames(frames)
