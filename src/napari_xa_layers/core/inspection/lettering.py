"""Burnt-in text, found by a small network that has learned letters against devices and anatomy.

docs/privacy.md says how it was trained and how well it does.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Box, Frames, is_blank
from napari_xa_layers.core.inspection.lettering_input import CELL_PX, lettering_input
from napari_xa_layers.core.kernels import thread_count
from napari_xa_layers.core.network import run_network

#: A line of text is a piece above the first logit, with this many cells above the second.
_EDGE_LOGIT, _SURE_LOGIT, _LEAST_CELLS = -1.0, 3.0, 10
#: Enough to have every frame of a group searched.
_SUSPECT_LOGIT = 0.0
#: Large frames are also looked at in this size, in which large letters fit the network.
_USUAL_SIDE_PX = 512
#: Room across and along a line, in cells: at its ends a letter may be faint.
_MARGIN = (1, 3)
_GROUP_FRAMES = 16


@dataclass(frozen=True)
class _Line:
    """The cells of a line of text, and a cell's side in the frame's pixels."""

    rows: slice
    columns: slice
    cell_px: float

    def pixels(self, margins: tuple[int, int] = (0, 0)) -> tuple[slice, ...]:
        return tuple(
            slice(
                max(0, int((side.start - margin) * self.cell_px)),
                int((side.stop + margin) * self.cell_px),
            )
            for side, margin in zip((self.rows, self.columns), margins, strict=True)
        )

    @property
    def with_room(self) -> tuple[slice, ...]:
        height, width = (side.stop - side.start for side in (self.rows, self.columns))
        return self.pixels(_MARGIN if width >= height else _MARGIN[::-1])


def find_lettering(frames: Frames) -> tuple[Box, ...]:
    """Return a box around each block of text that any frame shows.

    The network takes ten times as long as a separation, so frames go in groups. Text that stays
    shows in one frame or, if it is faint, in the mean. Text that comes and goes shows in each
    pixel's extremes, and then every frame of that group is searched.
    """
    text = np.zeros(frames.shape[1:], bool)
    with ThreadPoolExecutor(thread_count()) as pool:
        for group in _groups(frames):
            if len(group) > 4:
                summaries = group[0], group.mean(0, np.float32), group.min(0), group.max(0)
                logits = _SURE_LOGIT, _SURE_LOGIT, _SUSPECT_LOGIT, _SUSPECT_LOGIT
                first, mean, darkest, brightest = pool.map(_lines, summaries, logits)
                for line in first + mean:
                    text[line.with_room] = True
                if all(text[line.pixels()].all() for line in darkest + brightest):
                    continue
            for line in chain.from_iterable(pool.map(_lines, group)):
                text[line.with_room] = True
    blocks = ndimage.find_objects(ndimage.label(text)[0])
    return tuple((y.start, x.start, y.stop, x.stop) for y, x in blocks)


def _groups(frames: Frames) -> Iterator[Array]:
    """A blank frame would be the extreme of every pixel, so it is left out."""
    for start in range(0, frames.shape[0], _GROUP_FRAMES):
        indices = range(start, min(start + _GROUP_FRAMES, frames.shape[0]))
        group = (np.nan_to_num(frames[index], posinf=0, neginf=0) for index in indices)
        yield np.array([frame for frame in group if not is_blank(frame)])


def _lines(image: Array, sure_logit: float = _SURE_LOGIT) -> list[_Line]:
    levels, side_px, lines = lettering_input(image), max(image.shape), []
    for zoom in (1, _USUAL_SIDE_PX / side_px) if side_px > 1.4 * _USUAL_SIDE_PX else (1,):
        size = max(1, round(image.shape[0] * zoom)), max(1, round(image.shape[1] * zoom))
        logits = run_network(__package__, "lettering.onnx", resized(levels, size))[0]
        pieces, count = ndimage.label(logits > _EDGE_LOGIT)
        sure = np.bincount(pieces[logits > sure_logit], minlength=count + 1)[1:]
        for (rows, columns), sure_count in zip(ndimage.find_objects(pieces), sure, strict=True):
            if sure_count >= _LEAST_CELLS:
                lines.append(_Line(rows, columns, CELL_PX / zoom))
    return lines
