"""Burnt-in text, found by a small network that has learned letters against devices and anatomy.

docs/privacy.md says how it was trained and how well it does.
"""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Box, Frames
from napari_xa_layers.core.inspection.lettering_input import CELL_PX, lettering_input
from napari_xa_layers.core.network import run_network

#: A line of text is a piece above the first logit, with this many cells above the second.
_EDGE_LOGIT, _SURE_LOGIT, _LEAST_CELLS = -1.0, 3.0, 6
#: Large frames are also looked at in this size, in which large letters fit the network.
_USUAL_SIDE_PX = 512
#: Room around a line, in cells: at its ends a letter may be faint.
_MARGIN = (1, 3)


def find_lettering(frames: Frames) -> tuple[Box, ...]:
    """Return a box around each block of text that any frame shows."""
    shape = frames.shape[1], frames.shape[2]
    zooms = (1, _USUAL_SIDE_PX / max(shape)) if max(shape) > 1.4 * _USUAL_SIDE_PX else (1,)
    text = np.zeros(shape, bool)
    for frame in (np.asarray(frames[index]) for index in range(frames.shape[0])):
        levels = lettering_input(frame)
        for zoom in zooms:
            size = max(1, round(shape[0] * zoom)), max(1, round(shape[1] * zoom))
            for lines in _lines(resized(levels, size)):
                rows, columns = (
                    slice(
                        max(0, int((side.start - margin) * CELL_PX / zoom)),
                        int((side.stop + margin) * CELL_PX / zoom),
                    )
                    for side, margin in zip(lines, _MARGIN, strict=True)
                )
                text[rows, columns] = True
    blocks = ndimage.find_objects(ndimage.label(text)[0])
    return tuple((y.start, x.start, y.stop, x.stop) for y, x in blocks)


def _lines(levels: Array) -> list[tuple[slice, slice]]:
    logits = run_network(__package__, "lettering.onnx", levels)[0]
    if logits.max() <= _SURE_LOGIT:
        return []
    pieces, count = ndimage.label(logits > _EDGE_LOGIT)
    sure = np.bincount(pieces[logits > _SURE_LOGIT], minlength=count + 1)[1:]
    return [
        box for box, n in zip(ndimage.find_objects(pieces), sure, strict=True) if n >= _LEAST_CELLS
    ]
