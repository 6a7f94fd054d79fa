"""Where the X-ray picture lies in a frame that also has bars, or a whole screen, around it.

A box grows from the busiest place until each side meets lines of one even grey. Levels are in
percent of the frame's range.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Box

#: What lossy compression leaves of an even grey.
_EVEN = 1.0
#: A line belongs to the surround if this share of it is even. Text or a trace may lie on it; then
#: the second share will do, if the picture ends abruptly, in lines that are below the third.
_CLEAN_SHARE, _WRITTEN_SHARE, _PICTURE_SHARE = 0.97, 0.6, 0.35
#: A surround has at least so many lines, unlike a line that is drawn across the picture.
_THINNEST_PX = 7
#: Compression blurs an edge within its blocks of 8 pixels.
_RINGING_PX = 9
#: Around the picture's busiest place, at least this share of neighbouring samples differ.
_BUSY_SHARE, _SAMPLE_STEP_PX = 0.4, 4
_SMALLEST_SIDE_PX = 64
_PARTS_OF_LINE, _SAMPLES_IN_PART = 8, 24


def find_picture(levels: Array) -> Box:
    """Return the picture's box in one frame: the whole frame, unless it has a surround."""
    rows, columns = levels.shape
    whole = 0, 0, rows, columns
    if min(levels.shape) < _SMALLEST_SIDE_PX or (seed := _busiest_place(levels)) is None:
        return whole
    (row, column), reach = seed, min(levels.shape) // 8
    top, bottom = max(row - reach, 0), row + reach
    # A side that stops early, as in a saturated lung, goes on once the other sides have grown.
    for _ in range(3):
        lines = levels[top:bottom].T
        left, right = column - _extent(lines[:column][::-1]), column + _extent(lines[column:])
        if right - left < _SMALLEST_SIDE_PX:
            return whole
        lines = levels[:, left:right]
        top, bottom = row - _extent(lines[:row][::-1]), row + _extent(lines[row:])
        if bottom - top < _SMALLEST_SIDE_PX:
            return whole
    return top, left, bottom, right


def _busiest_place(levels: Array) -> tuple[int, int] | None:
    """Menus and text have plain ground between their strokes, and a picture has none."""
    samples = levels[::_SAMPLE_STEP_PX, ::_SAMPLE_STEP_PX]
    is_busy = (samples[1:, 1:] != samples[:-1, 1:]) & (samples[1:, 1:] != samples[1:, :-1])
    shares = ndimage.uniform_filter(is_busy.astype(float), min(samples.shape) // 4, mode="constant")
    if shares.max() < _BUSY_SHARE:
        return None
    # Of all busy places, take the one that lies deepest among them.
    depths = ndimage.distance_transform_cdt(np.pad(shares > 0.7 * shares.max(), 1))
    row, column = np.unravel_index(depths.argmax(), depths.shape)
    return int(row) * _SAMPLE_STEP_PX, int(column) * _SAMPLE_STEP_PX


def _extent(lines: Array) -> int:
    """How many of these lines, which go outwards, belong to the picture."""
    if len(lines) <= _RINGING_PX:
        return len(lines)
    places = np.linspace(0, lines.shape[1] - 1, _PARTS_OF_LINE * _SAMPLES_IN_PART).astype(int)
    samples = lines[:, places]
    is_even = np.abs(samples - np.median(samples, axis=1, keepdims=True)) <= _EVEN
    in_parts = is_even.reshape(len(lines), _PARTS_OF_LINE, -1).mean(axis=2)
    # Text leaves some ground in every part of a line. A box that hides a name does not.
    shares = in_parts.mean(axis=1) * (in_parts.min(axis=1) > 0)
    ahead = sliding_window_view(np.pad(shares, (0, _THINNEST_PX - 1), "edge"), _THINNEST_PX).min(1)
    behind = np.pad(is_even.mean(axis=1), (_RINGING_PX, 0), constant_values=1)[: len(lines)]
    is_surround = (ahead >= _CLEAN_SHARE) | ((ahead >= _WRITTEN_SHARE) & (behind < _PICTURE_SHARE))
    if not is_surround.any():
        return len(lines)
    return _at_edge(samples[: is_surround.argmax() + 1])


def _at_edge(lines: Array) -> int:
    """The last of these lines is even. Go back to the step at which the picture starts."""
    steps = np.median(np.abs(np.diff(lines, axis=0)), axis=1)
    near, inner = steps[-_RINGING_PX:], steps[-3 * _RINGING_PX : -_RINGING_PX]
    if not inner.size or near.max() <= 3 * np.median(inner) + _EVEN:
        return len(lines) - 1
    return len(lines) - len(near) + int(np.argmax(near >= 0.35 * near.max()))
