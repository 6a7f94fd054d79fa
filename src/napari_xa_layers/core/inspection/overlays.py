"""Black borders and burnt-in text."""

from functools import cached_property

import numpy as np

from napari_xa_layers.core.frames import Array, Box, Frames, Mask, sample_frames

_SAMPLED_FRAMES = 9
#: Smaller frames have no room for a border or a legible word beside the anatomy.
_SMALLEST_SIDE_PX = 32


class Overlays:
    """What shows no anatomy. Each is found when it is first asked for."""

    def __init__(self, frames: Frames, *, may_have_border: bool = True) -> None:
        self._frames, self._has_room = frames, min(frames.shape[1:]) >= _SMALLEST_SIDE_PX
        self._may_have_border = may_have_border and self._has_room

    @cached_property
    def border(self) -> Mask:
        """The flat surround of the field, (Y, X), with any text on it."""
        from napari_xa_layers.core.inspection.border import find_border

        if not (sample := _distinct_frames(self._frames) if self._may_have_border else []):
            return np.zeros(self._frames.shape[1:], bool)
        levels, zero = _in_percent(np.stack(sample))
        return find_border(levels, _middle(levels), zero)

    @cached_property
    def text_boxes(self) -> tuple[Box, ...]:
        """This reads every frame."""
        from napari_xa_layers.core.inspection.lettering import find_lettering

        return find_lettering(self._frames) if self._has_room else ()

    @property
    def text(self) -> Mask:
        return mask_of_boxes(self.text_boxes, self._frames.shape[1:])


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


def _in_percent(sample: Array) -> tuple[Array, float]:
    """Grey levels as a percentage of the anatomy's range, and where a stored 0 then lies."""
    low, high = np.percentile(sample[:, ::3, ::3].astype(np.float64), [1, 99])
    if high == low:
        low, high = float(sample.min()), float(sample.max())
    levels = (sample.astype(np.float32) - np.float32(low)) * np.float32(100 / (high - low))
    return levels, -100 * low / (high - low)


def _middle(levels: Array) -> Array:
    """Each pixel's median over time, by a sorting network: sorting each pixel is far slower."""
    rows = list(levels)
    for end in range(len(rows) - 1, len(rows) // 2 - 1, -1):
        for i in range(end):
            rows[i : i + 2] = np.minimum(rows[i], rows[i + 1]), np.maximum(rows[i], rows[i + 1])
    return np.asarray(rows[len(rows) // 2])
