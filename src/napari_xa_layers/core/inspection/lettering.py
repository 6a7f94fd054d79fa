"""Burnt-in text, found by a small network that has learned letters against devices and anatomy.

docs/reference/text-finder.md says how it was trained and how well it does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.inspection.lettering_input import CELL_PX, lettering_input
from napari_xa_layers.core.inspection.summaries import Summary
from napari_xa_layers.core.kernels import on_threads
from napari_xa_layers.core.network import run_network

#: A line of text is a piece above the first logit, with this many cells above the second.
_EDGE_LOGIT, _SURE_LOGIT, _LEAST_CELLS = -1.0, 3.0, 10
#: In place of the second, this is enough to have a place checked in every frame.
_SUSPECT_LOGIT = 0.0
#: The cells around such a place that the network is shown with it.
_CONTEXT = (8, 8)
#: Large frames are also looked at in this size, in which large letters fit the network.
_USUAL_SIDE_PX = 512
#: Room across and along a line, in cells: at its ends a letter may be faint.
_MARGIN = (1, 3)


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

    def lies_in(self, text: Mask) -> bool:
        return bool(text[self.pixels()].all())


def mark_lettering(text: Mask, group: Sequence[Array], summary: Summary | None) -> None:
    """Add to `text` each line of text that any of these frames shows.

    A place that seems to have text in a summary's extremes is checked in every frame.
    """

    def cover(lines: list[_Line]) -> None:
        for line in lines:
            text[line.with_room] = True

    if summary is None:
        for lines in on_threads(_lines, group):
            cover(lines)
        return
    logits = _SURE_LOGIT, _SURE_LOGIT, _SUSPECT_LOGIT, _SUSPECT_LOGIT
    first, mean, darkest, brightest = on_threads(_lines, summary, logits)
    cover(first + mean)
    for frame in group:
        if any(_may_show_more(frame, place, text) for place in darkest + brightest):
            cover(_lines(frame))


def _may_show_more(frame: Array, place: _Line, text: Mask) -> bool:
    """Whether a frame seems to have text at a place that is not covered yet."""
    if place.lies_in(text):
        return False
    around = place.pixels(_CONTEXT)
    levels = lettering_input(frame[around], range_of=frame[::4, ::4])
    lines = _lines_at(levels, CELL_PX / place.cell_px, (_SUSPECT_LOGIT + _SURE_LOGIT) / 2)
    return not all(line.lies_in(text[around]) for line in lines)


def _lines(image: Array, sure_logit: float = _SURE_LOGIT) -> list[_Line]:
    levels, side_px = lettering_input(image), max(image.shape)
    zooms = (1, _USUAL_SIDE_PX / side_px) if side_px > 1.4 * _USUAL_SIDE_PX else (1,)
    return [line for zoom in zooms for line in _lines_at(levels, zoom, sure_logit)]


def _lines_at(levels: Image, zoom: float, sure_logit: float) -> list[_Line]:
    size = max(1, round(levels.shape[0] * zoom)), max(1, round(levels.shape[1] * zoom))
    shown = levels if zoom == 1 else resized(levels, size)
    logits = run_network(__package__, "lettering.onnx", shown)[0]
    if np.count_nonzero(is_sure := logits > sure_logit) < _LEAST_CELLS:
        return []
    pieces, count = ndimage.label(logits > _EDGE_LOGIT)
    sure_counts = np.bincount(pieces[is_sure], minlength=count + 1)[1:]
    return [
        _Line(rows, columns, CELL_PX / zoom)
        for (rows, columns), sure in zip(ndimage.find_objects(pieces), sure_counts, strict=True)
        if sure >= _LEAST_CELLS
    ]
