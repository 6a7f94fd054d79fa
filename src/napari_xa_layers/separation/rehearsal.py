"""Synthetic frames that take a method through all its steps before the first real frame."""

from functools import cache

import numpy as np

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Image, check_size


def rehearsal_frames(shape: tuple[int, ...]) -> list[Image]:
    """Return the phantom as its arteries fill, at this (Y, X) shape.

    Whole levels of 8 bits, of more bits, and fractions may each have a loop of their own.
    """
    check_size((1, *shape))
    *frames, last = (resized(frame, (shape[0], shape[1])) for frame in _phantom_frames())
    return [*(frame.round().clip(0, 255) for frame in frames), last, (16 * last).round()]


@cache
def _phantom_frames() -> Array:
    from napari_xa_layers.phantom import make_phantom  # slow to import

    return np.asarray(make_phantom(size_px=256, frame_count=8, frames_per_s=4).run.frames)
