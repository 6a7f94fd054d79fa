"""Burnt-in text, told from vessels and devices in three ways.

By shape: a level row of thin, sharp strokes of one height and one grey level. By stillness: small
sharp marks that have no noise in a noisy run. By place: any mark on the border. Levels are in
percent of the run's range.
"""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min

Box = tuple[slice, slice]

#: Tried in turn, so that a faint vessel that touches a word does not hide it.
_CONTRASTS = (10.0, 22.0, 45.0)
_SMALLEST_LETTER_PX = 5
#: Shares of the frame's longer side, which is taken as at least 256 pixels.
_TALLEST_LETTER = 0.11
_WIDEST_STROKE = 0.02
#: Vessels and bones in real runs stay below this, even when clipped or edge-enhanced.
_LEAST_LIKENESS = 0.25
#: Lossy compression rings this far into the border.
_RINGING_PX = 8
_TOUCHING = np.ones((3, 3), bool)


def find_lettering(levels: Array, typical: Array, border: Mask) -> Mask:
    """Return boxes around all text, given some frames, their median and the border."""
    text = np.zeros(typical.shape, bool)
    side_px = max(256, *typical.shape)
    clear_border = local_min(border, _RINGING_PX)
    # The first and last frame show the whole width of a counter, and a title that goes away.
    views = [typical, levels[0], levels[-1]] if len(levels) > 1 else [typical]
    for view, sign in product(views, (1, -1)):
        strokes = _Strokes(sign * view, side_px)
        _cover(text, [*strokes.words(_LEAST_LIKENESS), *strokes.marks_on(clear_border)])
        if view is typical:
            # Spines and sternal wires stand upright too, so upright text must be more convincing.
            _cover(text.T, _Strokes(sign * view.T, side_px).words(2 * _LEAST_LIKENESS))
        if view is typical and len(levels) >= 4:
            _cover(text, strokes.still_marks(np.ptp(levels, axis=0) == 0))
    return text


def _cover(text: Mask, boxes: Iterable[Box]) -> None:
    """Mark the boxes, with room for accents, descenders and soft edges."""
    for box in boxes:
        height = min(_size(box)[0], 24)
        text[_grown(box, 1 + height // 5, 1 + height // 3)] = True


def _noise(image: Array) -> float:
    """The standard deviation of fine noise, where the image is not flat or clipped."""
    steps = np.abs(np.diff(image[::4], axis=1))
    stretches = steps[:, : steps.shape[1] // 24 * 24].reshape(-1, 24)
    usual = np.sort(stretches, axis=1)[:, 9]  # below the median: lettering has many steps too
    is_noisy = usual > 0
    within = np.median(usual[is_noisy]) / 0.74 if is_noisy.mean() > 0.03 else 0
    return float(max(np.quantile(steps, 0.75) / 1.63, within))


def _grown(box: Box, rows: int, columns: int) -> Box:
    return (
        slice(max(0, box[0].start - rows), box[0].stop + rows),
        slice(max(0, box[1].start - columns), box[1].stop + columns),
    )


def _size(box: Box) -> tuple[int, int]:
    return box[0].stop - box[0].start, box[1].stop - box[1].start


def _parts(mask: Mask) -> Iterator[tuple[Box, Mask]]:
    """Each connected part's box, and its pixels within that."""
    if mask.any():
        labels, _ = ndimage.label(mask, _TOUCHING)
        for label, box in enumerate(ndimage.find_objects(labels), start=1):
            yield box, labels[box] == label


class _Strokes:
    """The thin structures that are brighter than their surroundings."""

    def __init__(self, image: Array, side_px: int) -> None:
        self.image, self.noise = image, _noise(image)
        self.tallest_px = round(_TALLEST_LETTER * side_px)
        reach = round(_WIDEST_STROKE * side_px / 2)
        self.contrast = image - local_max(local_min(image, reach), reach)
        self.is_core = self.contrast >= 0.4 * local_max(self.contrast, 2)

    def ink(self, least_contrast: float) -> Mask:
        return np.asarray(self.is_core & (self.contrast > max(least_contrast, 6 * self.noise)))

    def words(self, least_likeness: float) -> Iterator[Box]:
        is_taken = np.zeros(self.image.shape, bool)
        for contrast in sorted({max(least, 6 * self.noise) for least in _CONTRASTS}, reverse=True):
            ink = self.ink(contrast) & ~is_taken
            boxes = [box for box, _ in _parts(ink)]
            letters = [b for b in boxes if _SMALLEST_LETTER_PX <= _size(b)[0] <= self.tallest_px]
            for box in map(_around, _rows(letters)):
                if self._likeness(box, ink[box]) >= least_likeness:
                    line = self._with_line_ends(box, ink)
                    is_taken[line] = True
                    yield line

    def marks_on(self, border: Mask) -> Iterator[Box]:
        if border.any():
            stands_out = self.image > np.median(self.image[border]) + _CONTRASTS[0]
            for box, pixels in _parts(self.ink(_CONTRASTS[0]) & stands_out & border):
                if pixels.sum() >= 4 and 2 <= min(_size(box)) <= self.tallest_px:
                    yield box

    def still_marks(self, is_still: Mask) -> Iterator[Box]:
        ink = self.ink(_CONTRASTS[0])
        # The tip of a border or of saturated lung is thin and still too, but belongs to more.
        is_other = is_still & ~ink
        is_still_area = local_max(local_min(is_other, 1), 4)
        for box, pixels in _parts(ink & is_still):
            if pixels.sum() >= 6 and max(_size(box)) <= self.tallest_px:
                around = _grown(box, 4, 4)
                is_alone = is_other[around].mean() < 0.1 and not is_still_area[box].any()
                if is_alone and self._sharpness(box, pixels) > 0.6:
                    yield box

    def _likeness(self, box: Box, ink: Mask) -> float:
        """How much a row of marks looks like text: its traits, each up to 1, and its length."""
        height, width = ink.shape
        # A level line crosses a stroke or two for each letter, anywhere in the body of the text.
        crossings = np.sort((np.diff(ink, axis=1, prepend=False) & ink).sum(axis=1))[height // 2]
        if (
            width < height
            or crossings < max(3, 0.8 * width / height)
            or not 0.15 < ink.mean() < 0.85
        ):
            return 0
        # Letters have bars and bowls, which a row of markers or of vessels lacks.
        bars = (np.diff(ink, axis=0, prepend=False) & ink).sum(axis=0)
        image, contrast = self.image[box], np.quantile(self.contrast[box][ink], 0.9)
        apartness = (np.median(image[ink]) - np.median(image[~ink])) / contrast
        if (bars >= 2).sum() < 0.08 * ink.any(axis=0).sum() or not 0 < apartness < 1.15:
            return 0
        # Specks of noise lie far closer together than letters do.
        if (
            crossings > 3.2 * width / height
            or ndimage.label(ink, _TOUCHING)[1] > 4 * width / height + 4
        ):
            return 0
        cells = np.arange(0, width - height // 3, max(4, height // 2))  # about a letter each
        peaks = np.maximum.reduceat(np.where(ink, image, -np.inf).max(axis=0), cells)
        is_inked = np.isfinite(peaks)
        feet = np.logical_or.reduceat(ink, cells, axis=1)[::-1, is_inked].argmax(axis=0)
        on_baseline = (np.abs(feet[:, None] - feet) <= max(1, 0.06 * height)).mean(axis=1).max()
        unevenness = np.ptp(np.quantile(peaks[is_inked], [0.25, 0.75])) / contrast
        traits = [
            contrast / 70,
            self._sharpness(box, ink) / 0.7,
            apartness / 0.6,
            on_baseline,
            1 - 2 * unevenness,
        ]
        return float(np.clip(traits, 0, 1).prod() * (crossings / 10) ** 0.7)

    def _sharpness(self, box: Box, ink: Mask) -> float:
        """The share of their contrast that the strokes' edges fall within one pixel."""
        wider = _grown(box, 1, 1)
        top, left = box[0].start - wider[0].start, box[1].start - wider[1].start
        image = self.image[wider]
        drop = (image - local_min(image, 1))[top : top + len(ink), left : left + ink.shape[1]]
        outline = ink & ~local_min(np.pad(ink, 1), 1)[1:-1, 1:-1]
        return float(np.median(drop[outline]) / np.quantile(self.contrast[box][ink], 0.9))

    def _with_line_ends(self, box: Box, ink: Mask) -> Box:
        """Take in the same ink along the line: punctuation, a counter, a letter a vessel cuts."""
        rows, columns = box
        ink_level = np.quantile(self.image[box][ink[box]], 0.9)
        contrast = np.quantile(self.contrast[box][ink[box]], 0.9)
        # White ink that runs on over bright lung is faint there. The gaps between dark letters
        # pass for ink too, but have the level of the background, which must not be followed.
        band = self.image[rows]
        is_own_level = ink_level > np.median(band) + 0.6 * contrast
        least = max(_CONTRASTS[0] / 2, 5 * self.noise, 0 if is_own_level else 0.6 * contrast)
        is_alike = (self.contrast[rows] > least) & (np.abs(band - ink_level) < 0.2 * contrast)
        inked = np.flatnonzero(is_alike.any(axis=0))
        for stretch in np.split(inked, np.flatnonzero(np.diff(inked) > 2 * _size(box)[0]) + 1):
            if len(stretch) and stretch[0] < columns.stop and stretch[-1] >= columns.start:
                columns = slice(min(columns.start, stretch[0]), max(columns.stop, stretch[-1] + 1))
        return rows, columns


def _around(boxes: list[Box]) -> Box:
    rows, columns = (
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*boxes, strict=True)
    )
    return rows, columns


def _rows(letters: list[Box]) -> list[list[Box]]:
    """Chain letters, left to right, that stand close together on one line."""
    done: list[list[Box]] = []
    growing: list[list[Box]] = []
    for letter in sorted(letters, key=lambda box: box[1].start):
        reachable: list[list[Box]] = []
        for row in growing:
            gap = letter[1].start - row[-1][1].stop
            (reachable if gap <= 1.5 * _size(row[-1])[0] else done).append(row)
        growing = reachable
        for row in growing:
            if _share_a_line(row[-1][0], letter[0]):
                row.append(letter)
                break
        else:
            growing.append([letter])
    return done + growing


def _share_a_line(first: slice, second: slice) -> bool:
    shorter, taller = sorted((first.stop - first.start, second.stop - second.start))
    overlap = min(first.stop, second.stop) - max(first.start, second.start)
    return bool(taller <= 2 * shorter and overlap >= 0.65 * shorter)
