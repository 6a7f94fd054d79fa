"""One pass over a run's frames for all that was drawn on them: lines and text."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Box, Frames, Indices, Mask, window_of
from napari_xa_layers.core.inspection.ink import ink_in, may_have_ink, without_ink
from napari_xa_layers.core.inspection.lettering import mark_lettering
from napari_xa_layers.core.inspection.summaries import Summary, groups_of, summary_of
from napari_xa_layers.core.kernels import on_threads

#: How far above and below a trace it may be covered as text.
_TEXT_ROOM_PX = 24


class Drawings(NamedTuple):
    #: Around each block of text that any frame shows.
    text_boxes: tuple[Box, ...]
    #: For each frame that has traces, boxes or arrows on its picture: their flat pixel indices.
    ink: Mapping[int, Indices]


def find_drawings(frames: Frames, picture: Box, *, seeks_text: bool) -> Drawings:
    """Lines are taken out before text is sought, since an ECG trace looks like handwriting."""
    text, ink, window = np.zeros(frames.shape[1:], bool), {}, window_of(picture)

    def cleaned(index: int, frame: Array) -> Array:
        if not (own := ink_in(frame[window])).any():
            return frame
        drawn = np.zeros(frame.shape, bool)
        drawn[window] = own
        ink[index] = np.flatnonzero(drawn)
        return without_ink(frame, drawn)

    for numbered in groups_of(frames):
        summary = summary_of(group := list(numbered.values()))
        # A trace that moves fills the extremes with a band, so two single frames are seen too.
        shown = [group[0], group[-1], summary.darkest, summary.brightest] if summary else []
        if not shown or any(on_threads(may_have_ink, [image[window] for image in shown])):
            group = on_threads(cleaned, [*numbered], group)
            summary = summary_of(group)
        if seeks_text:
            inked = [ink[index] for index in numbered if index in ink]
            _mark_text(text, group, summary, picture, inked)
    blocks = ndimage.find_objects(ndimage.label(text)[0])
    return Drawings(tuple((y.start, x.start, y.stop, x.stop) for y, x in blocks), ink)


def _mark_text(
    text: Mask, group: list[Array], summary: Summary | None, picture: Box, ink: list[Indices]
) -> None:
    """A trace goes on over the bars, and covered as text there it would reach into the picture.

    So in the trace's rows, only a search of the picture alone counts.
    """
    window = window_of(picture)
    if not ink or text[window].shape == text.shape:
        mark_lettering(text, group, summary)
        return
    mark_lettering(own := np.zeros_like(text), group, summary)
    rows = np.concatenate(ink) // text.shape[1]
    top, bottom = max(rows.min() - _TEXT_ROOM_PX, picture[0]), rows.max() + _TEXT_ROOM_PX
    own[top : min(bottom, picture[2]), window[1]] = False
    cropped = [frame[window] for frame in group]
    mark_lettering(own[window], cropped, summary_of(cropped))
    text |= own
