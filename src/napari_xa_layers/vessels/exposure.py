"""One frame on the intensity scale that every tracer and every measurement of width shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.case_like import CaseLike, run_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import nearest_inside, resized
from napari_xa_layers.core.frames import Array, Image, Mask, checked_frame, infer_full_scale
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.run import Run

#: Interpolation and noise leave a few pixels below zero. More mean that black is not at zero.
_NEGATIVE_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Exposure:
    """A frame as X-ray intensities, in which the agent is dark."""

    image: Image
    #: (row, column). Only its shape enters a trace or a percentage.
    spacing_mm: tuple[float, float]
    calibration: Calibration | None
    #: The run that it is a frame of, if any.
    run: Run | None = None

    @classmethod
    def of_run(cls, run: Run, index: int) -> Self:
        frame = np.nan_to_num(np.asarray(run.frames[index], np.float32), posinf=0, neginf=0)
        image = with_dark_agent(frame, run.bright_contrast, run.full_scale)
        image = _from_logarithm(image) if run.intensity == "log" or is_signed(image) else image
        if (field := run.field_of_view).any() and not field.all():
            image = image.take(nearest_inside(field))  # a shutter's edge is nothing to follow
        return cls(image, run.working_calibration.spacing_mm, run.calibration, run)

    @classmethod
    def given(
        cls,
        source: Array | Run | CaseLike,
        frame: int | None,
        spacing_mm: SpacingLike | Calibration | None,
        bright_contrast: bool | None,
    ) -> Self:
        """Check what a user passed: a bare frame, or a run or case and a frame's number."""
        source = run_of(source)
        calibration = checked_calibration(spacing_mm)
        if isinstance(source, Run):
            run = Overrides(calibration=calibration, bright_contrast=bright_contrast).applied_to(
                source
            )
            return cls.of_run(run, checked_index(run, frame))
        if frame is not None:
            raise InputError("frame= picks a frame of a run, but an array was given.")
        image = with_dark_agent(checked_frame(source), bool(bright_contrast))
        image = _from_logarithm(image) if is_signed(image) else image
        return cls(image, (calibration or Calibration.assumed(image.shape)).spacing_mm, calibration)

    @cached_property
    def attenuation(self) -> Image:
        """Minus the logarithm, in which shadows add. Its pixels are square: see `to_square`."""
        black = 0.02 * float(np.median(self.image[::4, ::4])) or 1
        attenuation = -np.log(np.maximum(self.image, 0) + np.float32(black))
        rows, columns = self._square_shape
        is_square = attenuation.shape == self._square_shape
        return attenuation if is_square else resized(attenuation, (rows, columns))

    @property
    def square_px_mm(self) -> float:
        return min(self.spacing_mm)

    def to_square(self, pixels: Any) -> Array:
        """From (row, column) in the frame to the same place in `attenuation`."""
        return np.asarray((np.asarray(pixels) + 0.5) * self._stretch - 0.5)

    def from_square(self, points: Array) -> Array:
        return np.asarray((points + 0.5) / self._stretch - 0.5)

    def is_hidden(self, points: Array) -> Mask:
        """Which (row, column) points lie outside the picture, on its border or under text."""
        pixels = np.rint(points).astype(int)
        inside = pixels.clip(0, np.subtract(self.image.shape, 1))
        usable = self.run.usable_pixels[inside[..., 0], inside[..., 1]] if self.run else True
        return np.asarray(~((pixels == inside).all(axis=-1) & usable))

    @cached_property
    def _square_shape(self) -> tuple[int, ...]:
        extent = np.multiply(self.image.shape, self.spacing_mm) / self.square_px_mm
        return tuple(np.rint(extent).astype(int).tolist())

    @property
    def _stretch(self) -> Array:
        return np.asarray(np.divide(self._square_shape, self.image.shape))


def with_dark_agent(image: Image, bright_contrast: bool, full_scale: float | None = None) -> Image:
    """Turn a frame with a bright agent back, so that its grey levels are intensities again."""
    return np.float32(full_scale or infer_full_scale(image)) - image if bright_contrast else image


def is_signed(frame: Array) -> bool:
    """Whether so many grey levels lie below zero that they cannot be intensities."""
    return bool(np.mean(frame[::4, ::4] < 0) > _NEGATIVE_SHARE)


def checked_calibration(spacing_mm: SpacingLike | Calibration | None) -> Calibration | None:
    if spacing_mm is None or isinstance(spacing_mm, Calibration):
        return spacing_mm
    return Calibration.typed(spacing_mm)


def checked_index(run: Run, frame: Any, name: str = "frame") -> int:
    """Return the number of one of the run's frames. A still needs none."""
    if frame is None and run.frame_count == 1:
        return 0
    is_number = isinstance(frame, int | np.integer) and not isinstance(frame, bool)
    if not (is_number and 0 <= frame < run.frame_count):
        raise InputError(f"Give {name}=, a whole number from 0 to {run.frame_count - 1}.")
    return int(frame)


def _from_logarithm(image: Image) -> Image:
    """The logarithm's gain is not known, and no width depends on it."""
    return np.asarray(np.exp((image - image.max()) / np.float32(np.ptp(image) or 1)))
