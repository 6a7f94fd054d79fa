"""A thin, faint, beating vessel added to a run, to see how much of it a method keeps.

Annotations miss the thinnest branches, so a setting that erases those gains CNR at no cost in
retention. The probe is a ring, which crosses the anatomy in every direction.
"""

import math
from dataclasses import replace

import numpy as np

from napari_xa_layers.core.frames import Image, LazyFrames, infer_full_scale
from napari_xa_layers.core.run import Run

_DIAMETER_MM = 0.8
#: The probe's depth, as a share of the annotated vessels' contrast.
_DEPTH = 0.25
#: The ring's radius, as a share of the frame's shorter side.
_RADIUS = 0.27
_BEAT_MM, _BEAT_MS = (4.0, 3.0), 870.0
_USUAL_INTERVAL_MS = 1000 / 15


class Probe:
    """`contrast` is that of the run's own vessels, in grey levels, and negative if bright."""

    def __init__(self, run: Run, contrast: float, first_frame: int) -> None:
        self._run, self._depth, self._first_frame = run, _DEPTH * contrast, first_frame
        spacing_mm = run.working_calibration.spacing_mm
        self._rows_mm, self._columns_mm = (
            (np.arange(side, dtype=np.float32) - side / 2) * step
            for side, step in zip(run.frame_shape, spacing_mm, strict=True)
        )
        self._ring_mm = _RADIUS * float(np.multiply(run.frame_shape, spacing_mm).min())
        self._half_width_mm = max(_DIAMETER_MM / 2, *spacing_mm)  # no thinner than pixels can show

    def shadow(self, index: int) -> Image:
        """What the probe adds to a frame."""
        time_ms = index * (self._run.frame_interval_ms or _USUAL_INTERVAL_MS)
        beat = (1 - math.cos(2 * math.pi * time_ms / _BEAT_MS)) / 2
        rows, columns = self._rows_mm - beat * _BEAT_MM[0], self._columns_mm - beat * _BEAT_MM[1]
        off_axis = (np.hypot(rows[:, None], columns) - self._ring_mm) / self._half_width_mm
        chord = np.sqrt(np.maximum(1 - off_axis**2, 0)) * self._run.usable_pixels
        return np.asarray(-self._depth * (index >= self._first_frame) * chord, np.float32)

    def added_to_run(self) -> Run:
        run = self._run

        def frame(index: int) -> Image:
            return np.asarray(run.frames[index], np.float32) + self.shadow(index)

        return replace(
            run,
            frames=LazyFrames(run.frames.shape, np.float32, frame),
            full_scale=run.full_scale or infer_full_scale(np.asarray(run.frames[0])),
            known_overlays=run.overlays,
            bright_contrast_override=run.bright_contrast,
            files=(),
        )
