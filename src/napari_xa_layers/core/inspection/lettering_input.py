"""What the network that finds lettering sees. Its training uses the same function."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The network gives a logit for each square of this many pixels.
CELL_PX = 4


def lettering_input(frame: NDArray[Any]) -> NDArray[np.float32]:
    """Levels in units of the frame's range, pressed together where ink lies far outside it."""
    frame = np.nan_to_num(np.asarray(frame, np.float32), posinf=0, neginf=0)
    low, middle, high = np.percentile(frame[::3, ::3], [2, 50, 98])
    levels = (frame - middle) / (high - low or np.ptp(frame) or 1)
    return np.asarray(np.arcsinh(2 * levels.clip(-2, 2)), np.float32)
