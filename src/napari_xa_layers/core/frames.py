"""Stacks of frames, in memory or made on demand, and the limits on their size."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_xa_layers.core.errors import InputError

Array = NDArray[Any]
Image = NDArray[np.float32]
#: (top, left, bottom, right) in pixels, without the last two.
Box = tuple[int, int, int, int]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

MAX_SIDE_PX = 4096
MAX_FRAMES = 20_000


@runtime_checkable
class Frames(Protocol):
    """An array-like of shape (T, Y, X); `np.asarray(frames[t])` is one frame."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class LazyFrames:
    """Frames that `read_frame(index)` makes when asked. It is called from several threads."""

    ndim = 3

    def __init__(
        self, shape: tuple[int, ...], dtype: DTypeLike, read_frame: Callable[[int], Array]
    ) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        self.size = math.prod(shape)
        self._read_frame = read_frame

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self._read_frame, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if not keys or not selects_whole_frames(keys):
            return self[:][key]
        chosen, within = np.arange(len(self))[keys[0]], keys[1:]
        if chosen.ndim == 0:
            return self._read_frame(int(chosen))[within]
        part_shape = np.broadcast_to(0, self.shape[1:])[within].shape
        stack = np.empty((len(chosen), *part_shape), self.dtype)
        for position, index in enumerate(chosen):
            stack[position] = self._read_frame(int(index))[within]
        return stack

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the pixels themselves, as it may not reach the files."""
        return np.asarray, (self[:],)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # napari copies a duplicated layer's data, and an open file cannot be copied


def selects_whole_frames(keys: tuple[Any, ...]) -> bool:
    """Whether the first index picks frames and the others act on each frame alike."""
    first, *within = keys
    plain = all(key is Ellipsis or isinstance(key, int | np.integer | slice) for key in within)
    return plain and first is not Ellipsis and first is not None and np.ndim(first) <= 1


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a stack that is not (T, Y, X) or lies past the limits, before any allocation."""
    if len(shape) != 3 or min(shape) < 1:
        raise InputError(f"A run has frames, rows and columns, but this has shape {tuple(shape)}.")
    count, rows, columns = shape
    if max(rows, columns) > MAX_SIDE_PX:
        raise InputError(
            f"Frames of {rows} × {columns} pixels are past the limit of {MAX_SIDE_PX} a side."
        )
    if count > MAX_FRAMES:
        raise InputError(f"A run of {count} frames is past the limit of {MAX_FRAMES}.")


def checked_range(frame_range: range | None, frames: Frames) -> range:
    """Return the frames to work on: all, or a stretch that lies within the run."""
    check_size(frames.shape)
    count = frames.shape[0]
    if frame_range is None:
        return range(count)
    if frame_range.step != 1 or not 0 <= frame_range.start < frame_range.stop <= count:
        raise InputError(
            f"Frames {frame_range.start} to {frame_range.stop - 1} are not a stretch of this "
            f"run, which has frames 0 to {count - 1}."
        )
    return frame_range


def checked_frame(frame: Any, label: str = "The frame") -> Image:
    """Return a float32 copy of one grey frame, refusing what is no such thing."""
    pixels = np.asarray(frame)
    if pixels.ndim != 2 or pixels.size == 0:
        raise InputError(f"{label} must have rows and columns, but has shape {pixels.shape}.")
    if pixels.dtype.kind not in "uif":
        raise InputError(f"{label} must hold grey levels, but holds {pixels.dtype} values.")
    check_size((1, *pixels.shape))
    with np.errstate(over="ignore"):
        image = pixels.astype(np.float32, order="C")
    if pixels.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError(f"{label} holds NaN or infinite values.")
    return image


def sample_frames(frames: Frames, count: int) -> Array:
    """Return up to `count` frames spread evenly from the first to the last."""
    return part_of_run(frames, spread_indices(frames.shape[0], count))[:]  # type: ignore[no-any-return]


def infer_full_scale(frame: Array) -> float:
    """Guess the grey level of white from one frame: 255, 1023, 4095, …, or 1 for unit floats."""
    peak = max(float(frame.max()), float(frame.max()) - float(frame.min()), -float(frame.min()))
    if frame.dtype.kind == "f" and peak < 32:
        in_unit_range = peak == 0 or 1 / 32 < peak <= 1.5
        return 1.0 if in_unit_range else 2.0 ** math.ceil(math.log2(peak))
    # Detectors store 8, 10, 12, 14 or 16 bits.
    bits = max(8, 2 * math.ceil(math.log2(peak + 1) / 2))
    return 2.0**bits - 1


def part_of_run(frames: Frames, indices: Sequence[int]) -> LazyFrames:
    """Return some frames as a run of their own, still read on demand."""
    shape = (len(indices), *frames.shape[1:])
    return LazyFrames(shape, frames.dtype, lambda position: np.asarray(frames[indices[position]]))


def is_blank(frame: Array) -> bool:
    """Whether a frame has one grey level throughout."""
    middle_row = frame[len(frame) // 2]  # settles nearly every real frame at once
    return bool(middle_row.min() == middle_row.max() and frame.min() == frame.max())


def box_around(mask: Mask) -> Box:
    """Return the smallest box that holds a mask; the whole frame, if the mask is empty."""
    rows, columns = (np.asarray(mask.any(axis=axis)) for axis in (1, 0))
    bottom, right = (len(side) - int(side[::-1].argmax()) for side in (rows, columns))
    return int(rows.argmax()), int(columns.argmax()), bottom, right


def window_of(box: Box) -> tuple[slice, slice]:
    """Return what cuts a box out of a frame."""
    top, left, bottom, right = box
    return slice(top, bottom), slice(left, right)


def spread_indices(frame_count: int, most: int) -> list[int]:
    """Return up to `most` frames' numbers, spread evenly from the first to the last."""
    return sorted(set(np.linspace(0, frame_count - 1, most).round().astype(int).tolist()))


def shows_anatomy(frame: Array) -> bool:
    """Whether a frame has both grain and shapes, unlike a blank, a drawn card or bare noise."""
    levels = np.nan_to_num(frame.astype(np.float64), posinf=0, neginf=0)
    steps = np.diff(levels)
    # In bare noise, the steps between neighbours have twice the variance of the levels.
    return bool(np.count_nonzero(steps) > 0.1 * steps.size and steps.var() < 1.5 * levels.var())
