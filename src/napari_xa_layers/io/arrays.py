"""Runs from arrays of any kind, and grey levels from colour."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, LazyFrames, check_size
from napari_xa_layers.core.run import Run

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])


def to_grey(frame: Array) -> Array:
    """Return one channel of the same type from (Y, X) or (Y, X, channels); alpha is dropped."""
    if frame.ndim == 2:
        return frame
    first = frame[..., 0]
    if frame.shape[2] < 3 or all(np.array_equal(first, frame[..., i]) for i in (1, 2)):
        return np.ascontiguousarray(first)
    luma: Array = frame[..., :3] @ _LUMA_WEIGHTS
    return (luma if frame.dtype.kind == "f" else luma.round()).astype(frame.dtype)


def grey_frames(
    shape: tuple[int, ...], dtype: DTypeLike, read_frame: Callable[[int], Any]
) -> LazyFrames:
    """Frames on demand, each made grey and held to the promised size, in native byte order."""
    check_size(shape)
    native = np.dtype(dtype).newbyteorder("=")

    def read_grey(index: int) -> Array:
        frame = to_grey(np.asarray(read_frame(index)))
        if frame.shape != shape[1:]:
            raise InputError(f"Frame {index} has shape {frame.shape}, but the run has {shape[1:]}.")
        return frame.astype(native, copy=False)

    return LazyFrames(shape, native, read_grey)


def split_axes(shape: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
    """Return how many leading axes count frames, and the (T, Y, X) shape of the run."""
    has_channels = len(shape) > 2 and shape[-1] <= 4 < shape[-2]
    *leading, rows, columns = (shape[:-1] if has_channels else shape) if len(shape) > 1 else (0, 0)
    if sum(length != 1 for length in leading) > 1 or not rows * columns:
        raise InputError(f"A run has frames, rows and columns, but this has shape {tuple(shape)}.")
    return len(leading), (int(np.prod(leading)), int(rows), int(columns))


def run_from_array(
    array_like: Any, *, name: str = "run", spacing_mm: SpacingLike | None = None
) -> Run:
    """Make a run of (T, Y, X) grey levels, reading a lazy array one frame at a time.

    A last axis of colour channels and further axes of length 1 are dropped. (Y, X) is one frame.
    """
    shape = tuple(array_like.shape)
    leading_count, run_shape = split_axes(shape)

    def read_frame(index: int) -> Any:
        return array_like[np.unravel_index(index, shape[:leading_count]) if leading_count else ...]

    is_plain = isinstance(array_like, np.ndarray) and shape == run_shape
    return Run(
        array_like if is_plain else grey_frames(run_shape, array_like.dtype, read_frame),
        calibration=None if spacing_mm is None else Calibration.typed(spacing_mm),
        name=name,
    )
