"""One frame on the intensity scale that every tracer and every measurement of width shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.calibration import Calibration, SpacingLike, check_pixel_shape
from napari_xa_layers.core.case_like import CaseLike, run_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Image, Mask, checked_frame, infer_full_scale
from napari_xa_layers.core.inspection.overlays import Overlays
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.picture import Picture
from napari_xa_layers.core.run import Run

#: Interpolation and noise leave a few pixels below zero. More mean that black is not at zero.
_NEGATIVE_SHARE = 0.02
#: As shares of the typical level: black, and how far compression lifts a pixel off it.
_BLACK, _NEAR_BLACK = 0.02, 0.02


@dataclass(frozen=True, eq=False)
class Exposure:
    """A frame as X-ray intensities, in which the agent is dark."""

    image: Image
    #: (row, column). Only its shape enters a trace or a percentage.
    spacing_mm: tuple[float, float]
    calibration: Calibration | None
    picture: Picture
    #: (Y, X): where drawn lines were filled in.
    ink: Mask
    #: The run that it is a frame of, if any.
    run: Run | None = None

    @classmethod
    def of_run(cls, run: Run, index: int) -> Self:
        frame = np.asarray(run.frames_without_ink[index], np.float32)
        # The edge of a shutter or a bar is nothing to follow.
        part = np.nan_to_num(run.picture.cut_from(frame), posinf=0, neginf=0)
        part = with_dark_agent(part, run.bright_contrast, run.full_scale)
        part = _from_logarithm(part) if run.intensity == "log" or is_signed(part) else part
        image, spacing_mm = run.picture.set_in(part, part.min()), run.working_calibration.spacing_mm
        return cls(image, spacing_mm, run.calibration, run.picture, run.overlays.ink(index), run)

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
            check_pixel_shape(calibration, source.pixel_aspect)
            run = Overrides(calibration=calibration, bright_contrast=bright_contrast).applied_to(
                source
            )
            return cls.of_run(run, checked_index(run, frame))
        if frame is not None:
            raise InputError("frame= picks a frame of a run, but an array was given.")
        frames, is_bright = checked_frame(source)[None], bool(bright_contrast)
        overlays = Overlays(frames, seeks_text=False)  # only a run has covers
        still = Run(
            frames, calibration, known_overlays=overlays, bright_contrast_override=is_bright
        )
        return replace(cls.of_run(still, 0), run=None)

    @property
    def usable_pixels(self) -> Mask:
        """(Y, X): the picture, and in a run only what no cover hides."""
        return self.run.usable_pixels if self.run else self.picture.exposed

    @cached_property
    def attenuation(self) -> Image:
        """Minus the logarithm, in which shadows add.

        It holds the picture alone, on square pixels: see `to_square`.
        """
        part = self.image[self.picture.window]
        black = 0.02 * float(np.median(part[::4, ::4])) or 1
        attenuation = -np.log(np.maximum(part, 0) + np.float32(black))
        rows, columns = self._square_shape
        is_square = attenuation.shape == self._square_shape
        return attenuation if is_square else resized(attenuation, (rows, columns))

    @property
    def square_px_mm(self) -> float:
        return min(self.spacing_mm)

    def to_square(self, pixels: Any) -> Array:
        """From (row, column) in the frame to the same place in `attenuation`."""
        return np.asarray((np.subtract(pixels, self.picture.box[:2]) + 0.5) * self._stretch - 0.5)

    def from_square(self, points: Array) -> Array:
        return np.asarray((points + 0.5) / self._stretch - 0.5 + self.picture.box[:2])

    def is_hidden(self, points: Array) -> Mask:
        """Which (row, column) points lie outside the picture, on its border or under text."""
        pixels = np.rint(points).astype(int)
        inside = pixels.clip(0, np.subtract(self.image.shape, 1))
        usable = self.usable_pixels[inside[..., 0], inside[..., 1]]
        return np.asarray(~((pixels == inside).all(axis=-1) & usable))

    def is_inked(self, points: Array) -> Mask:
        """Which (row, column) points lie under a drawn line, and so hold made-up grey levels."""
        return np.asarray(self.ink[self._pixels_at(points)])

    def is_clipped(self, points: Array) -> Mask:
        """Which (row, column) points are as black as the picture can show."""
        return np.asarray(self.image[self._pixels_at(points)] <= self._clipped_level)

    def _pixels_at(self, points: Array) -> tuple[Array, Array]:
        pixels = np.rint(points).astype(int).clip(0, np.subtract(self.image.shape, 1))
        return pixels[..., 0], pixels[..., 1]

    @cached_property
    def _clipped_level(self) -> float:
        """Black, or a lowest level at which the pixels of a noisy picture pile up."""
        levels = self.image[self.usable_pixels]
        if not levels.size:
            return -np.inf
        lowest, typical = float(levels.min()), float(np.median(levels[::7]))
        near = lowest + _NEAR_BLACK * (typical - lowest)
        piled, above = (np.count_nonzero(levels <= level) for level in (lowest, near))
        is_noisy = np.mean(np.diff(levels) != 0) > 0.5
        is_floor = lowest <= _BLACK * typical or (is_noisy and piled > 20 + 0.6 * above)
        return near if is_floor and is_noisy else -np.inf

    @cached_property
    def _square_shape(self) -> tuple[int, ...]:
        extent = np.multiply(self.picture.shape, self.spacing_mm) / self.square_px_mm
        return tuple(np.rint(extent).astype(int).tolist())

    @property
    def _stretch(self) -> Array:
        return np.asarray(np.divide(self._square_shape, self.picture.shape))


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
