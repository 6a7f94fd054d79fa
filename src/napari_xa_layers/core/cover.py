"""The pixels of a run that are covered as burnt-in text, and its frames without them."""

from functools import cached_property

import numpy as np

from napari_xa_layers.core.filters import blur, nearest_inside
from napari_xa_layers.core.frames import Array, Box, Frames, Indices, LazyFrames, Mask
from napari_xa_layers.core.inspection.overlays import mask_of_boxes

#: Around each box, as a share of the frame's longer side: compression spreads a letter's outline.
_MARGIN = 0.012
_HATCH_PX = 8


def covered_pixels(boxes: tuple[Box, ...], shape: tuple[int, ...]) -> Mask:
    """Return the boxes with their margin, (Y, X)."""
    return mask_of_boxes(boxes, shape, _margin_px(shape))


def covers(boxes: tuple[Box, ...], others: tuple[Box, ...], shape: tuple[int, ...]) -> bool:
    """Whether the boxes, with their margin, hide all that lies in the other boxes."""
    return bool(covered_pixels(boxes, shape)[mask_of_boxes(others, shape)].all())


def hatched(image: Array, covered: Mask) -> Array:
    """Return a frame or stack with stripes, which cannot be taken for anatomy or an occlusion."""
    if not covered.any():
        return np.asarray(image)
    rows, columns = np.nonzero(covered)
    is_stripe = (rows + columns) % _HATCH_PX < 2
    striped = np.array(image, order="C")
    for frame in striped.reshape(-1, *covered.shape):
        rest = frame[::3, ::3][~covered[::3, ::3]]
        levels = np.percentile(rest, [1, 50], method="lower") if rest.size else (0, 0)
        frame[covered] = np.where(is_stripe, *levels)
    return striped


class Cover:
    """Boxes on one run. `exposed` is its field of view without borders."""

    def __init__(self, boxes: tuple[Box, ...], exposed: Mask) -> None:
        self.pixels = covered_pixels(boxes, exposed.shape)
        self.usable_pixels = exposed & ~self.pixels
        self._exposed = exposed

    def without_text(self, frames: Frames) -> Frames:
        """Return frames whose covered pixels are filled in from the others, and from those alone.

        Nothing that is computed from them can therefore show what was covered.
        """
        if not self.pixels.any():
            return frames
        return LazyFrames(frames.shape, frames.dtype, lambda index: self._filled(frames[index]))

    def _filled(self, stored: Array) -> Array:
        frame = np.array(stored)
        if self.pixels.all():
            return np.zeros_like(frame)
        frame[self.pixels] = frame.take(self._stand_ins)
        sigma_px = _margin_px(frame.shape) / 2
        smooth = blur(np.nan_to_num(frame.astype(np.float32)), sigma_px)[self.pixels]
        frame[self.pixels] = smooth if frame.dtype.kind == "f" else np.rint(smooth)
        return frame

    @cached_property
    def _stand_ins(self) -> Indices:
        """Anatomy is continued by anatomy, and a border by the border."""
        nearest = nearest_inside(~self.pixels)
        for side in () if self._exposed.all() else (self._exposed, ~self._exposed):
            if (side & self.pixels).any() and (known := side & ~self.pixels).any():
                nearest = np.where(side, nearest_inside(known), nearest)
        return np.asarray(nearest[self.pixels])


def _margin_px(shape: tuple[int, ...]) -> int:
    return max(2, round(_MARGIN * max(shape)))
