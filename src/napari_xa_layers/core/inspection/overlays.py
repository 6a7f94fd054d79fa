"""Black borders and burnt-in text."""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.core.frames import Array, Frames, Mask, sample_frames

_SAMPLED_FRAMES = 9
#: Smaller frames have no room for a border or a legible word beside the anatomy.
_SMALLEST_SIDE_PX = 32


@dataclass(frozen=True, eq=False)
class Overlays:
    """Pixels that show no anatomy, each (Y, X). No pixel is in both."""

    border: Mask
    #: A box around each line of text.
    text: Mask


def find_overlays(frames: Frames) -> Overlays:
    """Find the border around the field and any lettering, from a few frames of the run."""
    from napari_xa_layers.core.inspection.border import find_border
    from napari_xa_layers.core.inspection.lettering import find_lettering

    nothing = np.zeros(frames.shape[1:], bool)
    sample = _distinct_frames(frames) if min(nothing.shape) >= _SMALLEST_SIDE_PX else []
    if not sample:
        return Overlays(nothing, nothing.copy())
    levels, zero = _in_percent(np.stack(sample))
    typical = _middle(levels)
    border = find_border(levels, typical, zero)
    text = find_lettering(levels, typical, border)
    return Overlays(border & ~text, text)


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
