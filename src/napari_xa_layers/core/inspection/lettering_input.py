"""What the network that finds lettering sees. Its training uses the same function."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The network gives a logit for each square of this many pixels.
CELL_PX = 4


def lettering_input(
    image: NDArray[Any], range_of: NDArray[Any] | None = None
) -> NDArray[np.float32]:
    """Levels in units of the frame's range, compressed where ink lies far outside it.

    If the image is a part of a frame, `range_of` is that frame.
    """
    levels = finite(image).astype(np.float32, order="C")
    frame = levels if range_of is None else finite(range_of).astype(np.float32)
    sample = np.sort(frame[::3, ::3], axis=None)
    low, middle, high = sample[np.rint(np.array([0.02, 0.5, 0.98]) * (sample.size - 1)).astype(int)]
    scale = 2 / (high - low or np.ptp(frame) or np.float32(1))
    levels -= middle
    levels *= scale
    return np.arcsinh(levels.clip(-4, 4, out=levels), out=levels)


def finite(image: NDArray[Any]) -> NDArray[Any]:
    """The image with 0 in place of NaN and infinities."""
    image = np.asarray(image)
    if image.dtype.kind != "f" or np.isfinite(image).all():
        return image
    return np.where(np.isfinite(image), image, 0)
