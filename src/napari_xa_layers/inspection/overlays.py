"""Black borders and burnt-in text."""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.frames import Frames, Mask, sample_frames


@dataclass(frozen=True, eq=False)
class Overlays:
    """Pixels that show no anatomy, each (Y, X)."""

    border: Mask
    text: Mask


def find_overlays(frames: Frames) -> Overlays:
    """Find the pixels that stay the same throughout a run."""
    sample = sample_frames(frames, 8)
    constant = (sample == sample[0]).all(axis=0) & (len(sample) > 1)
    dark = sample[0] <= np.median(sample[0])
    return Overlays(border=constant & dark, text=constant & ~dark)
