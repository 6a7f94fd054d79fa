"""A run and its separations as layers that can be scored."""

import numpy as np

from napari_xa_layers.core.frames import Array, Frames
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.views import enhanced_frames
from napari_xa_layers.measurement.contrast.table import LayerSource
from napari_xa_layers.workspace.result import Result


def stack_source(name: str, frames: Frames, *, is_vessel_layer: bool = False) -> LayerSource:
    """A stack that is complete: the original run, or the result of another program."""
    return LayerSource(
        name, lambda index: np.asarray(frames[index]), is_vessel_layer=is_vessel_layer
    )


def result_source(
    run: Run, result: Result, role: str, beta: float = 1.0, *, stale: bool = False
) -> LayerSource:
    """The breathing, static, vessel or enhanced layer of a separation."""
    is_enhanced, is_vessel = role == "enhanced", role == "vessel"
    stacks = result.stacks
    stack = enhanced_frames(run, stacks["vessel"], beta) if is_enhanced else stacks[role]

    def read(index: int) -> Array | None:
        return np.asarray(stack[index]) if result.done[index] else None

    def read_sum(index: int) -> Array:
        return np.asarray(sum(part[index] for part in stacks.values()))

    return LayerSource(
        role,
        read,
        result.record,
        is_vessel_layer=is_vessel,
        read_sum=read_sum if is_vessel else None,
        settings={"beta": beta} if is_enhanced else {},
        stale=stale,
    )
