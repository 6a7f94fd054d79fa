"""What is known of frames before they are seen, and making them fit for an algorithm."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.calibration import Calibration, spacing_pair
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import (
    Array,
    Frames,
    Image,
    LazyFrames,
    Mask,
    checked_frame,
    infer_full_scale,
    is_blank,
)
from napari_xa_layers.core.picture import Picture
from napari_xa_layers.core.run import Intensity, Run
from napari_xa_layers.separation.contract import Acquisition
from napari_xa_layers.separation.excerpt import Excerpt


@dataclass(frozen=True, eq=False)
class Conditions:
    """The arguments of `Separator` that describe the frames. None leaves a value to them."""

    spacing_mm: tuple[float, float] | None = None
    full_scale: float | None = None
    frame_interval_ms: float | None = None
    field_of_view: Mask | None = None
    intensity: Intensity = "unknown"
    bright_contrast: bool = False
    excerpt: Excerpt | None = None

    def for_excerpt(self, excerpt: Excerpt) -> Self:
        """The conditions of a run without its repeated frames."""
        interval_ms = (
            self.frame_interval_ms and self.frame_interval_ms * excerpt.frames_per_exposure
        )
        return replace(self, excerpt=excerpt, frame_interval_ms=interval_ms)

    @cached_property
    def picture(self) -> Picture | None:
        """What an algorithm gets of a frame; None for all of it."""
        if self.field_of_view is None or self.field_of_view.ndim != 2:
            return None
        return None if (picture := Picture(self.field_of_view)).fills_frame else picture

    def cropped(self, image: Array) -> Array:
        return np.ascontiguousarray(image[self.picture.window]) if self.picture else image

    @classmethod
    def checked(cls, run: Run | None, **given: Any) -> Self:
        """Return the given values that are not None, and for the rest those of the run."""
        values = {name: value for name, value in given.items() if value is not None}
        if "spacing_mm" in values:
            values["spacing_mm"] = spacing_pair(values["spacing_mm"])
        if "field_of_view" in values:
            values["field_of_view"] = np.array(values["field_of_view"], bool)
        for name in values.keys() & {"full_scale", "frame_interval_ms"}:
            values[name] = _positive(name, values[name])
        if values.get("intensity", "unknown") not in ("linear", "log", "unknown"):
            raise InputError(
                f"intensity must be linear, log or unknown, not {values['intensity']!r}."
            )
        if run is None:
            return cls(**values)
        if "bright_contrast" not in values:  # judging it reads several frames
            values["bright_contrast"] = run.bright_contrast
        of_run: dict[str, Any] = {
            "spacing_mm": run.working_calibration.spacing_mm,
            "full_scale": run.full_scale,
            "frame_interval_ms": run.frame_interval_ms,
            "field_of_view": run.usable_pixels,
            "intensity": run.intensity,
        }
        return cls(**(of_run | values))

    def white_of(self, frames: Frames, indices: range) -> float | None:
        """The full scale: as given, or else that of the first frame that is not blank."""
        if self.full_scale:
            return self.full_scale
        for index in indices:
            frame = np.asarray(frames[index])
            if not is_blank(self.cropped(checked_frame(frame, f"Frame {index}"))):
                return infer_full_scale(self.cropped(frame))
        return None

    def acquisition(self, frame_shape: tuple[int, ...], white: float) -> Acquisition:
        """`frame_shape` is that of a cropped frame."""
        field = self.field_of_view
        return Acquisition(
            frame_shape=(frame_shape[0], frame_shape[1]),
            spacing_mm=self.spacing_mm or Calibration.assumed(frame_shape).spacing_mm,
            full_scale=white,
            frame_interval_ms=self.frame_interval_ms,
            field_of_view=None if field is None else self.cropped(field),
            intensity=self.intensity,
            excerpt=self.excerpt,
        )

    def prepared(self, frames: Frames, indices: range) -> tuple[LazyFrames, Acquisition]:
        """The frames as an algorithm takes them, and what it knows of them."""
        shape, white = frames.shape[1:], self.white_of(frames, indices) or 1.0

        def prepare(index: int) -> Image:
            return self.turned(white, self.cropped(self.checked_frame(frames[index], index, shape)))

        own = prepare(indices.start).shape
        return LazyFrames((frames.shape[0], *own), np.float32, prepare), self.acquisition(
            own, white
        )

    def checked_frame(self, frame: Array, index: int, shape: tuple[int, ...] | None) -> Image:
        image = checked_frame(frame, f"Frame {index}")
        shape = shape if self.field_of_view is None else self.field_of_view.shape
        if shape not in (None, image.shape):
            raise InputError(f"Frame {index} has shape {image.shape}, but the run has {shape}.")
        return image

    def turned(self, white: float, image: Image) -> Image:
        """Algorithms see a dark agent, so a run with a bright one is inverted, and back again."""
        return np.float32(white) - image if self.bright_contrast else image


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.number) or not 0 < value < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)
