"""What a run's frames show besides the X-ray picture: a surround, text, and drawn lines."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from napari_xa_layers.core.frames import (
    Array,
    Box,
    Frames,
    LazyFrames,
    Mask,
    box_around,
    sample_frames,
    window_of,
)

if TYPE_CHECKING:
    from napari_xa_layers.core.inspection.drawings import Drawings

_SAMPLED_FRAMES = 9
#: Smaller frames have no room for a border or a legible word beside the anatomy.
_SMALLEST_SIDE_PX = 32


class Overlays:
    """What shows no anatomy. Each is found when it is first asked for."""

    def __init__(self, frames: Frames, *, is_bare: bool = False, seeks_text: bool = True) -> None:
        self._frames, self._has_room = frames, min(frames.shape[1:]) >= _SMALLEST_SIDE_PX
        #: A bare array counts as all picture, with a new exposure in each frame.
        self.is_bare = is_bare
        self._seeks_text = seeks_text

    @cached_property
    def picture_box(self) -> Box:
        """The frame without bars or a screen around it. A border may lie within."""
        from napari_xa_layers.core.inspection.picture import find_picture

        if (sampled := self._sample) is None:
            return 0, 0, self._frames.shape[1], self._frames.shape[2]
        return find_picture(_percent_scale(sampled[0])(sampled[1]))

    @cached_property
    def _sample(self) -> tuple[Array, Array] | None:
        """Some distinct frames and their median; None if no surround is to be sought."""
        frames = _distinct_frames(self._frames) if self._has_room and not self.is_bare else []
        return (sample := np.stack(frames), _middle(sample)) if frames else None

    @cached_property
    def border(self) -> Mask:
        """All that lies around the field, (Y, X): bars, a screen or a border, with any text."""
        from napari_xa_layers.core.inspection.border import find_border

        border = np.full(self._frames.shape[1:], (sampled := self._sample) is not None)
        if sampled is None:
            return border
        (sample, typical), window = sampled, window_of(self.picture_box)
        # The picture's own border is sought as if nothing lay around it.
        in_percent = _percent_scale(sample := sample[:, *window])
        zero = float(in_percent(np.zeros(1))[0])
        corners = find_border(in_percent(sample), in_percent(typical[window]), zero)
        if corners.shape != border.shape:
            for line in (corners[0], corners[-1], corners[:, 0], corners[:, -1]):
                line |= line.mean() > 0.5  # a round field only grazes its box
        border[window] = corners
        vars(self).pop("_sample", None)  # it is large, and has served
        return border

    @property
    def text_boxes(self) -> tuple[Box, ...]:
        """This reads every frame, as do `has_ink` and `ink`."""
        return self._drawings.text_boxes

    @property
    def text(self) -> Mask:
        return mask_of_boxes(self.text_boxes, self._frames.shape[1:])

    @property
    def has_ink(self) -> bool:
        return bool(self._drawings.ink)

    def ink(self, index: int) -> Mask:
        """The ECG traces, boxes and arrows on one frame's picture, (Y, X)."""
        ink = np.zeros(self._frames.shape[1:], bool)
        ink.put(self._drawings.ink.get(index, []), True)
        return ink

    def without_ink(self, frames: Frames) -> Frames:
        """Return these frames, or others that were computed from them, with the ink filled in."""
        from napari_xa_layers.core.inspection.ink import without_ink

        if not self.has_ink:
            return frames
        return LazyFrames(
            frames.shape, frames.dtype, lambda i: without_ink(np.asarray(frames[i]), self.ink(i))
        )

    @cached_property
    def _drawings(self) -> "Drawings":
        from napari_xa_layers.core.inspection.drawings import Drawings, find_drawings

        if not self._has_room:
            return Drawings((), {})
        return find_drawings(self._frames, box_around(~self.border), seeks_text=self._seeks_text)


def mask_of_boxes(boxes: tuple[Box, ...], shape: tuple[int, ...], margin_px: int = 0) -> Mask:
    mask = np.zeros(shape, bool)
    for top, left, bottom, right in boxes:
        rows = slice(max(0, top - margin_px), bottom + margin_px)
        mask[rows, max(0, left - margin_px) : right + margin_px] = True
    return mask


def _distinct_frames(frames: Frames) -> list[Array]:
    """Blank and repeated frames say nothing about what stays the same."""
    kept: list[Array] = []
    for frame in sample_frames(frames, _SAMPLED_FRAMES):
        is_repeat = any(np.array_equal(frame, other) for other in kept)
        if np.isfinite(frame).all() and frame.min() < frame.max() and not is_repeat:
            kept.append(frame)
    return kept


def _percent_scale(sample: Array) -> Callable[[Array], Array]:
    """Return what turns grey levels into a percentage of the sample's range."""
    low, high = np.percentile(sample[:, ::3, ::3].astype(np.float64), [1, 99])
    if high == low:
        low, high = float(sample.min()), float(sample.max())
    gain = 100 / (high - low or 1)
    return lambda grey: (grey.astype(np.float32) - np.float32(low)) * np.float32(gain)


def _middle(levels: Array) -> Array:
    """Each pixel's median over time, by a sorting network: sorting each pixel is far slower."""
    rows = list(levels)
    for end in range(len(rows) - 1, len(rows) // 2 - 1, -1):
        for i in range(end):
            rows[i : i + 2] = np.minimum(rows[i], rows[i + 1]), np.maximum(rows[i], rows[i + 1])
    return np.asarray(rows[len(rows) // 2])
