"""Refusing frames and motions that cannot be used."""

from typing import Any

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import MAX_SIDE_PX, Array, Image, check_size
from napari_xa_layers.separation.motion.fields import Motion

MAX_LAYERS = 8
#: Frames should lie between about 0 and 1; grey levels would make every residual an outlier.
_LARGEST_VALUE = 16.0
_FARTHEST_PX = 4 * MAX_SIDE_PX


def checked_frames(frames: Any) -> Image:
    """Return additive (T, Y, X) frames as float32."""
    stack = _numbers(frames, "frames")
    check_size(stack.shape)
    if len(stack) < 2:
        raise InputError("Motion layers need at least 2 frames, but there is only one.")
    low, high = _finite_range(stack, "frames")
    if max(-low, high) > _LARGEST_VALUE:
        raise InputError(
            f"The frames run from {low:g} to {high:g}, but must be attenuation of about 0 to 1, "
            "such as −log(grey level / white)."
        )
    return np.ascontiguousarray(stack, np.float32)


def checked_motions(motions: Any, frames_shape: tuple[int, ...]) -> list[Motion]:
    """Return dense (T, N, 2, Y, X) motions in compact form."""
    fields = _numbers(motions, "motions")
    count, rows, columns = frames_shape
    if fields.ndim != 5 or (len(fields), *fields.shape[2:]) != (count, 2, rows, columns):
        raise InputError(
            f"The motions must have shape (T, N, 2, Y, X), here ({count}, N, 2, {rows}, "
            f"{columns}), but have shape {fields.shape}."
        )
    check_layer_count(fields.shape[1], count)
    check_displacements(fields)
    return [Motion.from_dense(fields[:, n]) for n in range(fields.shape[1])]


def check_layer_count(layer_count: int, frame_count: int) -> None:
    if not 1 <= layer_count <= MAX_LAYERS:
        raise InputError(f"There can be 1 to {MAX_LAYERS} motion layers, not {layer_count}.")
    if frame_count < layer_count:
        raise InputError(
            f"{layer_count} layers need at least {layer_count} frames, "
            f"but there are only {frame_count}."
        )


def check_displacements(displacements_px: Array) -> None:
    low, high = _finite_range(displacements_px, "motions")
    if max(-low, high) > _FARTHEST_PX:
        raise InputError(
            f"The motions reach {max(-low, high):g} pixels, past the limit of {_FARTHEST_PX}."
        )


def _numbers(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The {name} differ in shape from one another.") from None
    if array.dtype.kind not in "uif":
        raise InputError(f"The {name} must be numbers, but are {array.dtype} values.")
    return array


def _finite_range(values: Array, name: str) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())  # NaN spreads to both, with no copy
    if not np.isfinite([low, high]).all():
        raise InputError(f"The {name} hold NaN or infinite values.")
    return low, high
