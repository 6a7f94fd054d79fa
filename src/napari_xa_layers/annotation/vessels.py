"""Finding vessels in a frame."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.frames import Array, Image, Mask
from napari_xa_layers.run import Run

_SCALES_MM = (0.4, 0.7, 1.1, 1.7)


def ridge_strength(image: Array, spacing_mm: tuple[float, float]) -> Image:
    """Return how much each pixel looks like the middle of a dark line, in grey levels."""
    image = np.asarray(image, np.float32)
    best = np.zeros_like(image)
    for scale in _SCALES_MM:
        sigma = [scale / side for side in spacing_mm]
        smooth = np.pad(ndimage.gaussian_filter(image, sigma), 1, "edge")
        mid = smooth[1:-1, 1:-1]
        yy = (smooth[2:, 1:-1] + smooth[:-2, 1:-1] - 2 * mid) * sigma[0] ** 2
        xx = (smooth[1:-1, 2:] + smooth[1:-1, :-2] - 2 * mid) * sigma[1] ** 2
        xy = (smooth[2:, 2:] + smooth[:-2, :-2] - smooth[2:, :-2] - smooth[:-2, 2:]) * (
            sigma[0] * sigma[1] / 4
        )
        np.maximum(best, (yy + xx) / 2 + np.sqrt(((yy - xx) / 2) ** 2 + xy**2), out=best)
    return best


class VesselFinder:
    """What the original frames of a run show of its vessels."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def vessel_mask(self, index: int) -> Mask:
        run = self._run
        frame = np.asarray(run.frames[index], np.float32)
        ridges = ridge_strength(
            -frame if run.bright_contrast else frame, run.working_calibration.spacing_mm
        )
        found = ridges > 4 * np.median(ridges[run.usable_pixels])
        return np.asarray(ndimage.binary_dilation(found, iterations=2))
