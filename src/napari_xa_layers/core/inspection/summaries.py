"""A few pictures that stand for many frames, since a network takes too long to see them all."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from napari_xa_layers.core.filters import binned, blur, unbinned
from napari_xa_layers.core.frames import Array, Frames, Image, is_blank
from napari_xa_layers.core.inspection.lettering_input import CELL_PX, finite

_GROUP_FRAMES = 48
#: Changes between frames count as anatomy if they are smooth over this share of the frame's side.
_ANATOMY_SHARE = 1 / 128


class Summary(NamedTuple):
    """What stays shows in the first frame or, if it is faint, in the mean. What comes and goes
    shows in each pixel's lowest and highest level."""

    first: Array
    mean: Image
    darkest: Image
    brightest: Image


def groups_of(frames: Frames) -> Iterator[dict[int, Array]]:
    """Yield frames by their index. A blank one would be every pixel's extreme, and is left out."""
    count = frames.shape[0]
    for indices in np.array_split(np.arange(count), math.ceil(count / _GROUP_FRAMES)):
        group = ((index, finite(frames[index])) for index in indices.tolist())
        yield {index: frame for index, frame in group if not is_blank(frame)}


def summary_of(group: Sequence[Array]) -> Summary | None:
    """Return None for so few frames that it would save nothing.

    For the extremes, each frame gets the mean's background in place of its own. Otherwise a vessel
    or a heart border that passes in other frames would hide grey text.
    """
    if len(group) <= len(Summary._fields):
        return None
    shape = group[0].shape
    cell_px = max(CELL_PX, round(_ANATOMY_SHARE * max(shape)))
    factors = cell_px, cell_px

    def background(image: Image) -> Image:
        return unbinned(blur(binned(image, factors), 1.0), shape, factors)

    total, darkest, brightest = (np.full(shape, x, np.float32) for x in (0, np.inf, -np.inf))
    for frame in group:
        detail = frame.astype(np.float32, order="C")
        total += detail
        detail -= background(detail)
        np.minimum(darkest, detail, out=darkest)
        np.maximum(brightest, detail, out=brightest)
    mean = total / np.float32(len(group))
    shared = background(mean)
    return Summary(group[0], mean, darkest + shared, brightest + shared)
