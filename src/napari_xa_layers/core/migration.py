"""Bringing what an earlier release stored up to the present format."""

from collections.abc import Callable, Sequence
from typing import Any

from napari_xa_layers.core.errors import InputError

Stored = dict[str, Any]


def migrated(values: Any, steps: Sequence[Callable[[Stored], Stored]]) -> Any:
    """Apply the steps that stored values lack; step n leads from version n to n + 1."""
    if not isinstance(values, dict) or "format_version" not in values:
        return values
    version, newest = values["format_version"], len(steps) + 1
    known = [str(number) for number in range(1, newest + 1)]
    if (text := str(version).removesuffix(".0")) not in known:
        raise InputError(
            f"The file is of format version {version!r:.20}, but this release reads versions up "
            f"to {newest}; update XA Layers to read it."
        )
    for step in steps[known.index(text) :]:
        values = step(values)
    return values | {"format_version": newest}
