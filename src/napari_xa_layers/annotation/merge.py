"""Applying one set of changes on top of another: for two windows on a run, and for undo."""

from typing import Any

from napari_xa_layers.annotation.model import (
    IS_AREA,
    Annotations,
    Area,
    FrameAnnotation,
    area_of,
    mask_of,
)
from napari_xa_layers.core.value import Value

#: Each review mark of a frame, and the fields that it speaks for.
_REVIEWED_AREAS = {
    "mask_reviewed": ("mask", "mask_proposed_by"),
    "paint_reviewed": ("foreground", "background", "left_out"),
}


def merge(base: Annotations, mine: Annotations, theirs: Annotations) -> Annotations:
    """Return `theirs` with the changes from `base` to `mine`; where both changed, mine hold.

    But no proposal and no deletion takes the place of what the other side has just reviewed.
    """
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
        if isinstance(mine, FrameAnnotation):
            changes |= _reviewed_work(*sides)
        return mine.but(**changes)
    if isinstance(mine, dict):
        return _merged_by_key(*sides, shape, missing=FrameAnnotation())
    if isinstance(mine, tuple) and all(
        hasattr(item, "id") for side in sides for item in side or ()
    ):
        first, second, third = ({item.id: item for item in side or ()} for side in sides)
        return tuple(filter(None, _merged_by_key(first, second, third, shape).values()))
    is_deleted_and_kept = mine is None and hasattr(theirs, "id")
    return theirs if is_deleted_and_kept and getattr(theirs, "reviewed", True) else mine


def _reviewed_work(
    base: FrameAnnotation, mine: FrameAnnotation, theirs: FrameAnnotation
) -> dict[str, Any]:
    """The areas that one side made or accepted while the other proposed or rejected some."""
    kept: dict[str, Any] = {}
    for mark, names in _REVIEWED_AREAS.items():
        before, *after = (
            {name: getattr(side, name) for name in (mark, *names)} for side in (base, mine, theirs)
        )
        for one, other in (after, after[::-1]):
            has_areas, other_has_areas = (any(map(_is_area, s.values())) for s in (one, other))
            # Corrections of a proposal that was there before are merged as any others are.
            is_proposed_or_deleted = (before[mark] and not other[mark]) or not other_has_areas
            if before not in after and one[mark] and has_areas and is_proposed_or_deleted:
                kept |= one
    return kept


def _is_area(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value)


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
