"""Applying one set of changes on top of another: for two windows on a run, and for undo."""

from typing import Any

from napari_xa_layers.annotation.model import (
    IS_AREA,
    Annotations,
    Area,
    FrameAnnotation,
    Value,
    area_of,
    mask_of,
)


def merge(base: Annotations, mine: Annotations, theirs: Annotations) -> Annotations:
    """Return `theirs` with the changes from `base` to `mine`; where both changed, mine hold."""
    merged: Annotations = _merged(base, mine, theirs, base.frame_shape)
    return merged if merged is mine else merged.with_frames({})


def _merged(
    base: Any, mine: Any, theirs: Any, shape: tuple[int, int], is_area: bool = False
) -> Any:
    if theirs == base:
        return mine
    if mine == base:
        return theirs
    sides = base, mine, theirs
    if is_area:
        return _merged_area(*sides, shape)
    if all(isinstance(side, Value) for side in sides):
        changes = {}
        for name, field in type(mine).model_fields.items():
            first, second, third = (getattr(side, name) for side in sides)
            changes[name] = _merged(first, second, third, shape, IS_AREA in field.metadata)
        return mine.but(**changes)
    if isinstance(mine, dict):
        return _merged_by_key(*sides, shape, missing=FrameAnnotation())
    if isinstance(mine, tuple) and all(
        hasattr(item, "id") for side in sides for item in side or ()
    ):
        first, second, third = ({item.id: item for item in side or ()} for side in sides)
        return tuple(filter(None, _merged_by_key(first, second, third, shape).values()))
    return mine


def _merged_by_key(
    base: Any, mine: Any, theirs: Any, shape: tuple[int, int], missing: Any = None
) -> dict[Any, Any]:
    return {
        key: _merged(
            base.get(key, missing), mine.get(key, missing), theirs.get(key, missing), shape
        )
        for key in theirs | mine
    }


def _merged_area(base: Area, mine: Area, theirs: Area, shape: tuple[int, int]) -> Area:
    before, after, merged = (mask_of(area, shape) for area in (base, mine, theirs))
    merged[before != after] = after[before != after]
    return area_of(merged)
