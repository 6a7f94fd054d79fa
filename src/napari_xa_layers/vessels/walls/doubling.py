"""Whether a frame shows a vessel twice, as a blended or an interlaced frame does if it moves.

A small network reads the straightened vessel. docs/reference/films.md says how well it does.
"""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.core.network import run_network
from napari_xa_layers.vessels.walls.strip import FINEST_STEP_PX, STEPS_PER_DIAMETER, Strip

#: A vessel is doubled if the network's mean logit along it reaches this.
_DOUBLED_LOGIT = 2.0


def without_comb(image: Image) -> Image:
    """Mix neighbouring rows, which turns two interlaced fields into their blend."""
    return np.asarray(ndimage.correlate1d(image, [0.25, 0.5, 0.25], axis=0), np.float32)


def is_doubled(attenuation: Image, course: Array, width_px: float) -> bool:
    """Whether the vessel along an (n, 2) course, of about this width, shows twice."""
    return doubling_logit(attenuation, course, width_px) > _DOUBLED_LOGIT


def doubling_logit(attenuation: Image, course: Array, width_px: float) -> float:
    strip = Strip.along(course, max(width_px / STEPS_PER_DIAMETER, FINEST_STEP_PX), 8.0)
    shown = strip.network_input(without_comb(attenuation))[0]
    views = shown, np.ascontiguousarray(shown[:, ::-1])
    return float(np.mean([run_network(__package__, "doubling.onnx", view) for view in views]))
