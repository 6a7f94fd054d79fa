"""Whether a run shows the contrast agent dark or bright."""

import numpy as np

from napari_xa_layers.frames import Frames, Mask, sample_frames


def contrast_is_bright(frames: Frames, usable_pixels: Mask) -> bool:
    """Decide from the side to which fine changes between frames are skewed."""
    sample = sample_frames(frames, 8).astype(np.float32)
    change = (sample - np.median(sample, axis=0))[:, usable_pixels]
    return bool(np.sum(change**3) > 0.5 * np.sum(np.abs(change) ** 3))
