"""Runs from arrays of any kind, and grey levels from colour."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, LazyFrames, check_size
from napari_xa_layers.core.run import Run

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_LEAST_SIDE_PX = 64
FRAMES_LAST_NOTE = "By its shape, the array has its frames on the last axis, and is read so."
#: The orientations that swap rows and columns.
SIDEWAYS = (5, 6, 7, 8)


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

    Parameters
    ----------
    array_like : array
    name : str
        What the window calls the run.
    spacing_mm : float or (row, column), optional

    Returns
    -------
    Run

    Examples
    --------
    >>> xa.io.run_from_array(np.zeros((4, 64, 64, 3), np.uint8)).frames.shape
    (4, 64, 64)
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


def has_frames_last(shape: tuple[int, ...]) -> bool:
    """Whether a stored array is (Y, X, T), as MATLAB and NIfTI have it, rather than (T, Y, X)."""
    if len(lengths := [length for length in shape if length > 1]) != 3 or lengths[2] <= 4:
        return False
    rows, columns, last = lengths
    is_frame = min(rows, columns) >= _LEAST_SIDE_PX and 0.5 < rows / columns < 2
    return is_frame and (rows == columns != last or 2 * last < min(rows, columns))


def upright(frame: Array, orientation: int) -> Array:
    """Turn and mirror a frame as its EXIF or TIFF orientation, from 1 to 8, asks."""
    frame = frame.T if orientation in SIDEWAYS else frame
    rows, columns = (-1 if orientation in own else 1 for own in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(frame[::rows, ::columns])


def as_viewers_show(run: Run, orientation: int, pixel_aspect: float | None) -> Run:
    """Return a freshly read run with its file's orientation and its pixels' height over width."""
    aspect = pixel_aspect if pixel_aspect and 1 / 8 <= pixel_aspect <= 8 else 1.0
    if orientation not in range(2, 9):
        return replace(run, pixel_aspect=aspect)
    stored, step, calibration = run.frames, -1 if orientation in SIDEWAYS else 1, run.calibration
    shape = run.frame_count, *run.frame_shape[::step]
    return replace(
        run,
        frames=LazyFrames(shape, stored.dtype, lambda i: upright(stored[i], orientation)),
        calibration=calibration
        and calibration.model_copy(update={"spacing_mm": calibration.spacing_mm[::step]}),
        pixel_aspect=aspect**step,
        stored_orientation=orientation,
        _facts=None,  # type: ignore[arg-type]
    )
