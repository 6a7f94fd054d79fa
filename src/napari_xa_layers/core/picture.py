"""The part of a frame that the X-ray picture takes up."""

from functools import cached_property

import numpy as np

from napari_xa_layers.core.frames import (
    Array,
    Box,
    Frames,
    Indices,
    LazyFrames,
    Mask,
    box_around,
    window_of,
)


class Picture:
    """The box around the exposed pixels. What depends on the field's size takes it from here."""

    def __init__(self, exposed: Mask) -> None:
        #: (Y, X) of the whole frame: the pixels that show the picture.
        self.exposed = exposed
        self.box: Box = box_around(exposed)
        self.window = window_of(self.box)

    @property
    def shape(self) -> tuple[int, int]:
        top, left, bottom, right = self.box
        return bottom - top, right - left

    @property
    def side_px(self) -> int:
        """The longer side."""
        return max(self.shape)

    @property
    def fills_frame(self) -> bool:
        return self.shape == self.exposed.shape

    def cropped(self, frames: Frames) -> Frames:
        if self.fills_frame:
            return frames
        shape = frames.shape[0], *self.shape
        return LazyFrames(shape, frames.dtype, lambda index: np.asarray(frames[index])[self.window])

    def cut_from(self, frame: Array) -> Array:
        """Return the picture alone. Unexposed corners repeat the nearest exposed pixel."""
        part = frame[self.window]
        return part if self._stand_ins is None else part.take(self._stand_ins)

    def set_in(self, part: Array, around: Array | float) -> Array:
        """Undo the cut, with a frame or one level around the picture."""
        if self.fills_frame:
            return part
        frame = np.full(self.exposed.shape, around, part.dtype)
        frame[self.window] = part
        return frame

    def describe(self) -> str:
        top, left, bottom, right = self.box
        return f"rows {top}–{bottom - 1}, columns {left}–{right - 1}"

    @cached_property
    def _stand_ins(self) -> Indices | None:
        from napari_xa_layers.core.filters import nearest_inside  # slow to import

        exposed = self.exposed[self.window]
        return nearest_inside(exposed) if exposed.any() and not exposed.all() else None
