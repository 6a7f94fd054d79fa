"""Where the X-ray picture lies in a frame that also has bars, or a whole screen, around it.

A box grows from the busiest place until each side meets lines of one even grey. Levels are in
percent of the frame's range.
"""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Box, shows_anatomy, window_of

#: How far from its grey a pixel of a surround lies: in a digital one, and in a noisy one.
_EXACT, _NEAR = 0.3, 2.5
#: A line belongs to a surround if the first share of it is exact. Text or a trace may lie on it;
#: then the second may be near, if the picture ends in a sharp step. A collimator's edge is soft.
_CLEAN_SHARE, _WRITTEN_SHARE = 0.97, 0.4
#: A sharp step is at least this high, and this many times the steps before it.
_LEAST_STEP, _STEP_TO_TEXTURE = 2.5, 3.0
#: A surround's grey differs by this much from the picture beside it.
_OTHER_GREY = 6.0
#: A surround has at least so many lines, unlike a line that is drawn across the picture.
_THINNEST_PX = 7
#: Compression blurs an edge within its blocks of 8 pixels.
_RINGING_PX = 9
#: Around the picture's busiest place, at least this share of neighbouring samples differ.
_BUSY_SHARE, _SAMPLE_STEP_PX = 0.4, 4
_SMALLEST_SIDE_PX, _WHITE = 64, 99.0
#: Many detectors end in a dark line or two, which is no bar.
_RIM_PX = 2
_PARTS_OF_LINE, _SAMPLES_IN_PART = 8, 24
#: Another picture counts from this share of the first one's area; a thumbnail does not.
_LEAST_SECOND_SHARE = 0.5
#: Two pictures that touch are together at least this much wider than high.
_LEAST_PAIR_ASPECT = 1.5


def find_picture(levels: Array) -> Box:
    """Return the picture's box in one frame: the whole frame, unless it has a surround."""
    picture = levels[window_of(box := _busiest_picture(levels))]
    if _has_seam(picture) or _has_seam(picture.T) or _has_second_picture(levels, box):
        raise InputError(
            "The frames show more than one X-ray picture, as a film of both planes or of two "
            "monitors does. Crop it to one picture, and open that."
        )
    return box


def _has_seam(picture: Array) -> bool:
    """Whether a wide picture has a sharp step, or a dividing line, all down its middle."""
    rows, columns = picture.shape
    if columns < _LEAST_PAIR_ASPECT * rows or rows < _SMALLEST_SIDE_PX:
        return False
    places = np.linspace(0, rows - 1, _PARTS_OF_LINE * _SAMPLES_IN_PART).astype(int)
    middle = picture[places, columns // 2 - columns // 16 : columns // 2 + columns // 16].T
    steps = _medians(np.abs(middle[2:] - middle[:-2]))
    return bool(steps.max() > _STEP_TO_TEXTURE * np.median(steps) + _LEAST_STEP)


def _has_second_picture(levels: Array, box: Box) -> bool:
    top, left, bottom, right = box
    least_area = _LEAST_SECOND_SHARE * (bottom - top) * (right - left)
    for rest in (levels[:top], levels[bottom:], levels[:, :left], levels[:, right:]):
        if rest.size >= least_area and min(rest.shape) >= _SMALLEST_SIDE_PX:
            other = rest[window_of(_busiest_picture(rest))]
            if other.size >= least_area and _is_picture(other):
                return True
    return False


def _is_picture(levels: Array) -> bool:
    """A bar or a panel has one grey in most of its pixels, also if it is noisy or has text."""
    samples = levels[::_SAMPLE_STEP_PX, ::_SAMPLE_STEP_PX]
    is_ground = np.abs(samples - np.median(samples)) <= _NEAR
    return bool(is_ground.mean() < _WRITTEN_SHARE and shows_anatomy(levels))


def _busiest_picture(levels: Array) -> Box:
    rows, columns = levels.shape
    whole = 0, 0, rows, columns
    if min(levels.shape) < _SMALLEST_SIDE_PX or (seed := _busiest_place(levels)) is None:
        return whole
    (row, column), reach = seed, min(levels.shape) // 8
    top, bottom = max(row - reach, 0), row + reach
    # A side that stops early, as in a saturated lung, goes on once the other sides have grown.
    for _ in range(3):
        lines, before = levels[top:bottom].T, (top, bottom)
        left, right = column - _extent(lines[:column][::-1]), column + _extent(lines[column:])
        if right - left < _SMALLEST_SIDE_PX:
            return whole
        lines = levels[:, left:right]
        top, bottom = row - _extent(lines[:row][::-1]), row + _extent(lines[row:])
        if bottom - top < _SMALLEST_SIDE_PX:
            return whole
        if (top, bottom) == before:
            break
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
    if not len(lines):
        return 0
    places = np.linspace(0, lines.shape[1] - 1, _PARTS_OF_LINE * _SAMPLES_IN_PART).astype(int)
    samples = lines[:, places]
    greys = _medians(samples)
    off = np.abs(samples - greys[:, None])
    in_parts = (off <= _NEAR).reshape(len(lines), _PARTS_OF_LINE, -1).mean(axis=2)
    # Text leaves some ground in every part of a line. A box that hides a name does not.
    is_even = (in_parts.mean(axis=1) >= _WRITTEN_SHARE) & (in_parts.min(axis=1) > 0)
    if not (is_wide := _ahead(is_even).all(axis=1)).any():
        return len(lines)
    is_exact, drift = (off <= _EXACT).mean(axis=1) >= _CLEAN_SHARE, np.ptp(_ahead(greys), axis=1)
    is_wide &= drift <= _NEAR
    is_clean = _ahead(is_exact).all(axis=1) & (drift == 0)
    is_wide[1 - _THINNEST_PX :] &= is_clean[1 - _THINNEST_PX :]
    needs_no_step = is_clean & (greys < _WHITE)  # a saturated lung is as even as a bar
    steps = _medians(np.abs(np.diff(samples, axis=0)))
    for at in np.flatnonzero(is_wide).tolist():
        count = _before_step(samples[: at + 1], steps[:at])
        if count := count or (max(at, 1) if needs_no_step[at] else 0):
            return count if len(lines) - count > _RIM_PX else len(lines)
    return len(lines)


def _medians(lines: Array) -> Array:
    """Sorting is several times faster than `np.median`. The lines have an even length."""
    middle = lines.shape[1] // 2
    return np.asarray(np.sort(lines, axis=1)[:, middle - 1 : middle + 1].mean(axis=1))


def _ahead(values: Array) -> Array:
    """For each line, its own value and those of the lines beyond it."""
    return values.take(np.add.outer(range(len(values)), range(_THINNEST_PX)), mode="clip")


def _before_step(lines: Array, steps: Array) -> int:
    """How many lines come before a sharp step to the last one's grey; 0 if there is none."""
    near, inner = steps[-_RINGING_PX:], steps[1 - 3 * _RINGING_PX : -_RINGING_PX]
    if not inner.size or near.max() <= _LEAST_STEP:
        return 0
    if near.max() <= _STEP_TO_TEXTURE * np.median(inner) + _LEAST_STEP:
        return 0
    first = int(np.argmax(near >= 0.35 * near.max()))
    count, is_sharp = len(lines) - len(near) + first, near.max() >= 0.35 * near.sum()
    # Beyond a line that is drawn on the picture, or a block of a video, the same grey goes on.
    before = lines[max(count - _THINNEST_PX - 1, 0) : count - 1]
    is_other = np.median(np.abs(before - lines[-1]), axis=1).min(initial=np.inf) > _OTHER_GREY
    return count if is_sharp and is_other else 0
