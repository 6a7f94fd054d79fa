"""The enhanced view: frame + β · vessel."""

import numpy as np

from napari_xa_layers.core.frames import Frames, Image, LazyFrames


def enhanced_frames(frames: Frames, vessel: Frames, beta: float) -> LazyFrames:
    """Return the enhanced run, each frame computed when it is shown."""

    def enhance(index: int) -> Image:
        return np.asarray(frames[index] + beta * np.asarray(vessel[index]), np.float32)

    return LazyFrames(frames.shape, np.float32, enhance)
