"""Ways to look at a vessel layer. Each frame is computed when it is shown."""

from collections.abc import Callable

import numpy as np

from napari_xa_layers.core.cover import hatched
from napari_xa_layers.core.filters import blur
from napari_xa_layers.core.frames import Array, Frames, Image, LazyFrames, Mask
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Run

#: Behind a blade there is only noise to even out, so the gain stops at one over this.
_DARKEST_SHARE = 0.35


def enhanced_frames(run: Run, vessel: Frames, beta: float) -> LazyFrames:
    """Return frame + β · vessel, of the frames without their text."""
    frames = run.frames_without_text

    def enhance(index: int) -> Image:
        return np.asarray(frames[index] + beta * np.asarray(vessel[index]), np.float32)

    return LazyFrames(frames.shape, np.float32, enhance)


def evened(vessel: Array, run: Run, record: SeparationRecord, index: int) -> Image:
    """Return one frame's vessel layer as it would be over the frame's typical background.

    The agent takes a share of the light, so in grey levels a vessel is darker over lung than over
    spine. Values that are logarithms already need no evening.
    """
    background = np.asarray(run.frames_without_text[index], np.float32) - vessel
    if record.bright_contrast:
        background = np.float32(record.full_scale or 1) - background
    sample = background[::4, ::4][run.usable_pixels[::4, ::4]]
    if run.intensity == "log" or not sample.size:
        return np.asarray(vessel, np.float32)
    black = min(float(sample.min()), 0.0)
    if not (typical := float(np.median(sample)) - black):
        return np.asarray(vessel, np.float32)
    gain = typical / np.maximum(background - black, _DARKEST_SHARE * typical)
    return np.asarray(vessel * gain, np.float32)


def evened_frames(vessel: Frames, run: Run, record: SeparationRecord) -> LazyFrames:
    """`evened` for a vessel layer of the run's full shape."""
    return LazyFrames(vessel.shape, np.float32, lambda i: evened(vessel[i], run, record, i))


def hatched_frames(frames: Frames, run: Run) -> Frames:
    """Return a view with stripes where the run's text was taken out."""
    if not (covered := run.covered_pixels).any():
        return frames
    return LazyFrames(frames.shape, frames.dtype, lambda index: hatched(frames[index], covered))


def masked_frames(vessel: Frames, mask_of_frame: Callable[[int], Mask]) -> LazyFrames:
    """Return a vessel layer inside its masks alone. It is for talks: no figure holds for it."""

    def cut_out(index: int) -> Image:
        soft = np.minimum(2.5 * blur(mask_of_frame(index).astype(np.float32), 1.2), 1)
        return np.asarray(vessel[index] * soft, np.float32)

    return LazyFrames(vessel.shape, np.float32, cut_out)
