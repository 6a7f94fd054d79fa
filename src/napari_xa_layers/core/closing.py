"""The exact grey-level closing with a disc, which gives the breathing layer.

A disc is a union of rectangles. A table of maxima over a small rectangle, read at a few shifts,
gives the maximum over a larger one, so a pixel costs about four reads for each step in the disc's
outline. Rows are padded and laid end to end, which makes each shift a single offset.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import DTypeLike

from napari_xa_layers.core.filters import pad
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.kernels import kernel, run_blocks

#: At the detector. A closing with a disc of this diameter removes a coronary artery.
WIDEST_ARTERY_MM = 8.0

_BAND_ROWS, _LINE_BYTES = 128, 64
# A step of a plan is its kind, its largest offset, and then the offsets that it reads.
_GROW_TABLE, _GATHER = 0, 1
_GROW_READS, _GATHER_READS = 4, 8


def close_with_disc(frame: Image, spacing_mm: tuple[float, float], diameter_mm: float) -> Image:
    """Fill in everything dark that is narrower than a disc.

    Parameters
    ----------
    frame : (Y, X) float32 ndarray
        Finite grey levels. Whole numbers from 0 to 255 or 65535 are closed fastest.
    spacing_mm : (row, column)
    diameter_mm : float
        The disc takes the pixels whose centres lie within half of this. Those outside the frame
        are ignored.

    Returns
    -------
    (Y, X) float32 ndarray
        Nowhere below `frame`.
    """
    return _closed(_narrowest(np.ascontiguousarray(frame, np.float32)), spacing_mm, diameter_mm)


def _closed(levels: Array, spacing_mm: tuple[float, float], diameter_mm: float) -> Image:
    margins, plan = _plan(levels.shape, tuple(spacing_mm), diameter_mm)
    dilated, closed = np.empty_like(levels), np.empty(levels.shape, np.float32)
    # An erosion is the dilation of the negative, so each pass ends by turning its result over.
    is_float = levels.dtype.kind == "f"
    lowest = levels.dtype.type(np.finfo(np.float32).min if is_float else 0)
    white = levels.dtype.type(0 if is_float else np.iinfo(levels.dtype).max)

    def dilate_and_turn_over(source: Array, target: Array) -> None:
        run_blocks(
            lambda first, stop: _dilate(source, target, first, stop, margins, plan, lowest, white),
            len(levels),
        )

    dilate_and_turn_over(levels, dilated)
    dilate_and_turn_over(dilated, closed)
    return closed


def without_ridges(attenuation: Image, cell_mm: tuple[float, float], diameter_mm: float) -> Image:
    """Level the ridges that are narrower than a disc. A blade at the frame's edge is no ridge."""
    margin = min(math.ceil(diameter_mm / 2 / min(cell_mm)), max(attenuation.shape))
    closed = _closed(pad(-attenuation, margin), cell_mm, diameter_mm)
    return -closed[margin:-margin, margin:-margin]


def _narrowest(frame: Image) -> Array:
    """The frame in the smallest type that holds it exactly, so more pixels fit an instruction."""

    def exactly_as(dtype: type[np.uint8 | np.uint16]) -> Array | None:
        levels, white = np.empty(frame.shape, dtype), np.float32(np.iinfo(dtype).max)
        fits = run_blocks(
            lambda first, stop: _copy_if_whole(frame[first:stop], levels[first:stop], white),
            len(frame),
        )
        return levels if all(fits) else None

    for dtype in (np.uint8, np.uint16):
        if (levels := exactly_as(dtype)) is not None:
            return levels
    return frame


@lru_cache(maxsize=32)
def _plan(
    shape: tuple[int, int], spacing_mm: tuple[float, float], diameter_mm: float
) -> tuple[tuple[int, int], Array]:
    """Return the disc's reach in (rows, columns), and the steps that dilate a padded band."""
    half_widths = _half_widths(shape, spacing_mm, diameter_mm)
    margin_rows, margin_columns = len(half_widths) - 1, half_widths[0]
    stride = shape[1] + 2 * margin_columns
    tallest_table = 2 * half_widths.count(margin_columns) - 1
    height = width = 1
    steps: list[list[int]] = []
    reads: list[int] = []

    def add_steps(kind: int, offsets: list[int]) -> None:
        for start in range(0, len(offsets), _GATHER_READS):
            some = offsets[start:][:_GATHER_READS]
            steps.append([kind, max(some), *np.resize(some, _GATHER_READS)])

    for inner, outer, half_width in _slabs(half_widths):
        wanted_height = min(outer - inner + 1, tallest_table)
        while width <= half_width or height < wanted_height:
            add_steps(_GATHER, reads)
            reads = []
            if width <= half_width:
                shifts = _cover(0, min(_GROW_READS * width, 2 * half_width + 1), width)
                add_steps(_GROW_TABLE, shifts)
                width += shifts[-1]
            else:
                shifts = _cover(0, min(_GROW_READS * height, tallest_table), height)
                add_steps(_GROW_TABLE, [shift * stride for shift in shifts])
                height += shifts[-1]
        # Rows nearer the middle are wider, so a table may reach inwards past its slab.
        above = _cover(-outer, max(outer - inner + 1, height), height)
        rows = {*above, *(1 - height - row for row in above)}
        reads += [
            (margin_rows + row) * stride + margin_columns + column
            for row in sorted(rows)
            for column in _cover(-half_width, 2 * half_width + 1, width)
        ]
    add_steps(_GATHER, reads)
    return (margin_rows, margin_columns), np.array(steps, np.uint64)


def _half_widths(
    shape: tuple[int, int], spacing_mm: tuple[float, float], diameter_mm: float
) -> list[int]:
    """How far each row of the disc reaches sideways, from the middle row outwards."""
    row_mm, column_mm = spacing_mm
    radius_mm = diameter_mm / 2 * (1 + 1e-9)  # a pixel right on the rim belongs to the disc
    return [
        min(int(math.sqrt(max(radius_mm**2 - (row * row_mm) ** 2, 0)) / column_mm), shape[1] - 1)
        for row in range(min(int(radius_mm / row_mm) + 1, shape[0]))
    ]


def _slabs(half_widths: list[int]) -> Iterator[tuple[int, int, int]]:
    """Yield (inner row, outer row, half width) of each stretch of equal rows, rim first."""
    for half_width, group in groupby(reversed(range(len(half_widths))), half_widths.__getitem__):
        rows = list(group)
        yield rows[-1], rows[0], half_width


def _cover(start: int, length: int, piece: int) -> list[int]:
    """Where to start pieces so that they cover a stretch exactly."""
    last = start + length - piece
    return [*range(start, last, piece), last]


@kernel
def _copy_if_whole(frame: Image, levels: Array, white: np.float32) -> bool:
    for row in range(len(frame)):
        values, copies = frame[row], levels[row]
        misfits = np.int32(0)
        for column in range(len(values)):
            level = np.int32(min(max(values[column], np.float32(0)), white))
            copies[column] = level
            misfits = np.int32(misfits | (np.float32(level) != values[column]))
        if misfits:
            return False
    return True


def _dilate(
    source: Array,
    target: Array,
    first: int,
    stop: int,
    margins: tuple[int, int],
    plan: Array,
    lowest: float,
    white: float,
) -> None:
    """Write `white` minus the dilation to some rows of `target`, in bands that fit the cache."""
    band_rows = min(max(_BAND_ROWS, 2 * margins[0]), stop - first)
    size = (band_rows + 2 * margins[0]) * (source.shape[1] + 2 * margins[1])
    table, spare, maxima = _aligned_rows(3, size, source.dtype)
    for top in range(first, stop, band_rows):
        band = target[top : min(top + band_rows, stop)]
        _dilate_band(source, band, top, margins, plan, lowest, white, table, spare, maxima)


def _aligned_rows(count: int, least_size: int, dtype: DTypeLike) -> Array:
    """Scratch rows that each start on a cache line, which makes writing them a sixth faster."""
    row_bytes = -(-least_size * np.dtype(dtype).itemsize // _LINE_BYTES) * _LINE_BYTES
    memory = np.empty(count * row_bytes + _LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _LINE_BYTES
    return memory[start : start + count * row_bytes].view(dtype).reshape(count, -1)


@kernel
def _dilate_band(
    source: Array,
    band: Array,
    top: int,
    margins: tuple[int, int],
    plan: Array,
    lowest: float,
    white: float,
    table: Array,
    spare: Array,
    maxima: Array,
) -> None:
    height, columns = band.shape
    margin_rows, margin_columns = margins
    stride = columns + 2 * margin_columns
    length = (height + 2 * margin_rows) * stride
    for i in range(length):
        table[i] = maxima[i] = lowest
    for row in range(height + 2 * margin_rows):
        if 0 <= top - margin_rows + row < len(source):
            values, padded = source[top - margin_rows + row], table[row * stride + margin_columns :]
            for column in range(columns):
                padded[column] = values[column]
    for number in range(len(plan)):
        # With unsigned indices, the compiler can use vector instructions.
        step = plan[number]
        a, b, c, d, e, f, g, h = (
            step[2],
            step[3],
            step[4],
            step[5],
            step[6],
            step[7],
            step[8],
            step[9],
        )
        if step[0] == _GROW_TABLE:
            length -= np.int64(step[1])
            for i in range(np.uint64(length)):
                spare[i] = max(max(table[a + i], table[b + i]), max(table[c + i], table[d + i]))
            table, spare = spare, table
        else:
            for i in range(np.uint64((height - 1) * stride + columns)):
                first = max(max(table[a + i], table[b + i]), max(table[c + i], table[d + i]))
                second = max(max(table[e + i], table[f + i]), max(table[g + i], table[h + i]))
                maxima[i] = max(maxima[i], max(first, second))
    for row in range(height):
        values, turned = maxima[row * stride :], band[row]
        for column in range(columns):
            turned[column] = source.dtype.type(white - values[column])
