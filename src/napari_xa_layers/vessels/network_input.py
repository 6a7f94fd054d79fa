"""What the network is shown of a frame. Training uses the same function."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

#: Frames are scaled so that their longer side has this many pixels.
WORKING_SIDE_PX = 512
_BROAD_PX = 41


def network_input(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the logarithm less a broad blur, in units of the frame's own texture.

    Neither a gain nor an offset changes it, so the bit depth does not matter.
    """
    black, white = np.percentile(image[::4, ::4], [0.5, 99.5])
    levels = (image - np.float32(black)) / np.float32(white - black or 1)
    log = np.log(levels.clip(0, 2) + np.float32(0.2))
    detail = log - ndimage.uniform_filter(ndimage.uniform_filter(log, _BROAD_PX), _BROAD_PX)
    texture = np.float32(np.percentile(np.abs(detail[::4, ::4]), 60) + 0.004)
    return np.asarray(np.arcsinh(detail / (2 * texture)), np.float32)
