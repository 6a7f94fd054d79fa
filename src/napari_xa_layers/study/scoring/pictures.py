"""Example frames for a report."""

import base64
import io

import numpy as np
from PIL import Image

from napari_xa_layers.annotation import Regions
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.io import blank_text
from napari_xa_layers.measurement import Contrast

_LONGER_SIDE_PX = 448
#: The vessel layers' grey-level range, in units of the vessels' contrast in the frame.
_BLACK, _WHITE = -2.2, 0.7


def example_frame(annotated_frames: list[int]) -> int:
    return annotated_frames[len(annotated_frames) // 2]


class ExamplePictures:
    """The frame alone sets the grey-level ranges, so a vessel that a method fades looks faint."""

    def __init__(self, run: Run, frame: Array, regions: Regions) -> None:
        self._run = run
        self._frame_range = display_window(frame, "original", run.usable_pixels)
        low, high = self._frame_range
        contrast = Contrast(frame, regions).local_contrast or (high - low) / 10
        ends = _BLACK * contrast, _WHITE * contrast
        self._vessel_range = min(ends), max(ends)

    def picture(self, image: Array, *, is_vessel_layer: bool = False) -> str:
        """Return a base64 PNG with square pixels, without the run's burnt-in text."""
        low, high = self._vessel_range if is_vessel_layer else self._frame_range
        shown = blank_text(np.asarray(image, np.float32), self._run)
        grey = np.rint(255 * np.clip((shown - low) / (high - low), 0, 1)).astype(np.uint8)
        size_mm = np.multiply(grey.shape, self._run.working_calibration.spacing_mm)
        rows, columns = np.ceil(size_mm / size_mm.max() * min(_LONGER_SIDE_PX, max(grey.shape)))
        file = io.BytesIO()
        resized = Image.fromarray(grey).resize((int(columns), int(rows)), Image.Resampling.LANCZOS)
        resized.save(file, "PNG", compress_level=3)
        return base64.b64encode(file.getvalue()).decode()
