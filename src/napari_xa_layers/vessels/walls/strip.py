"""A vessel pulled straight, as the wall network sees it. Training uses the same code."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import blur
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.vessels.paths import (
    cross_sections,
    evenly_spaced,
    normals_of,
    smoothed,
    window_around,
)

#: A strip is sampled so that the vessel's usual diameter spans about this many steps.
STEPS_PER_DIAMETER = 14
#: Finer steps would show nothing new.
FINEST_STEP_PX = 0.6
#: Where a section is sampled, in steps from its centre.
OFFSETS = np.arange(48) - 23.5


@dataclass(frozen=True, eq=False)
class Strip:
    """Cross-sections, one step apart, along a course through an image with square pixels."""

    #: (n, 2) pixels, and unit vectors across the course.
    centres: Array
    normals: Array
    step_px: float

    @classmethod
    def along(cls, course: Array, step_px: float, smoothing_steps: float) -> Self:
        centres = evenly_spaced(smoothed(evenly_spaced(course, step_px), smoothing_steps), step_px)
        return cls(centres, normals_of(smoothed(centres, 2.0)), step_px)

    def read(self, image: Image, offsets: Array = OFFSETS) -> Image:
        """Return the image at each offset of each section, (n, m)."""
        inside = self.centres.clip(0, np.subtract(image.shape, 1)).astype(int)
        window = window_around(inside, self.step_px * (np.abs(offsets).max() + 3))
        part = np.ascontiguousarray(image[window])
        if self.step_px > 1.05:  # pixels between the samples count too
            part = blur(part, round(0.4 * float(np.sqrt(self.step_px**2 - 1)), 2))
        centres = self.centres - [side.start for side in window]
        return cross_sections(part, centres, self.normals, self.step_px * offsets)

    def network_input(self, attenuation: Image) -> Image:
        """Return (2, n, m): the shadow in units of its usual depth, and how a bend squeezes it."""
        values = self.read(attenuation)
        ground = np.partition(values, len(OFFSETS) // 3, axis=1)[:, len(OFFSETS) // 3]
        values = values - ndimage.gaussian_filter1d(ground, 6.0, mode="nearest")[:, None]
        away = np.abs(OFFSETS)
        depths = values[:, away < 4].mean(axis=1) - values[:, (away > 8) & (away < 14)].mean(axis=1)
        depth = max(np.percentile(depths, 65), 0.7 * np.abs(values).mean()) + 1e-9
        turn = np.gradient(self.normals, axis=0)
        curvature = turn[:, 0] * self.normals[:, 1] - turn[:, 1] * self.normals[:, 0]
        squeeze = np.tanh(curvature[:, None] * OFFSETS)
        return np.array([6 * np.arcsinh(values / (3 * depth)), squeeze], np.float32)
