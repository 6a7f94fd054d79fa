"""Applying one set of changes on top of another: for two windows on a run, and for undo."""

from typing import TypeVar

from napari_xa_layers.annotation.model import Annotations, Area, FrameAnnotation, area_of, mask_of

Value = TypeVar("Value")


def merge(base: Annotations, mine: Annotations, theirs: Annotations) -> Annotations:
    """Return `theirs` with the changes from `base` to `mine`; where both changed, mine hold."""
    if theirs == base:
        return mine
    shape = base.frame_shape
    values = {
        name: _chosen(getattr(base, name), getattr(mine, name), getattr(theirs, name))
        for name in Annotations.model_fields
    }
    for name in ("left_out", "curve_region"):
        values[name] = _area(getattr(base, name), getattr(mine, name), getattr(theirs, name), shape)
    frames = {
        index: _frame(base.frame(index), mine.frame(index), theirs.frame(index), shape)
        for index in {*base.frames, *mine.frames, *theirs.frames}
    }
    return theirs.but(**values).with_frames(frames)


def _chosen(base: Value, mine: Value, theirs: Value) -> Value:
    return theirs if mine == base else mine


def _frame(
    base: FrameAnnotation, mine: FrameAnnotation, theirs: FrameAnnotation, shape: tuple[int, int]
) -> FrameAnnotation:
    if base in (mine, theirs):
        return _chosen(base, mine, theirs)
    kept = [trace for trace in theirs.traces if trace in mine.traces or trace not in base.traces]
    added = [trace for trace in mine.traces if trace not in base.traces and trace not in kept]
    return FrameAnnotation(
        traces=(*kept, *added),
        foreground=_area(base.foreground, mine.foreground, theirs.foreground, shape),
        background=_area(base.background, mine.background, theirs.background, shape),
        left_out=_area(base.left_out, mine.left_out, theirs.left_out, shape),
        paint_reviewed=_chosen(base.paint_reviewed, mine.paint_reviewed, theirs.paint_reviewed),
    )


def _area(base: Area, mine: Area, theirs: Area, shape: tuple[int, int]) -> Area:
    if base in (mine, theirs):
        return _chosen(base, mine, theirs)
    before, after, merged = (mask_of(area, shape) for area in (base, mine, theirs))
    merged[before != after] = after[before != after]
    return area_of(merged)
