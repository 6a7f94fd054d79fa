"""The size of a pixel, and where that figure came from."""

import math
import re
from typing import Any, Literal, Self

from pydantic import BaseModel, field_validator

from napari_xa_layers.core.errors import InputError

#: One number, or (row, column).
SpacingLike = float | tuple[float, float]
#: Where the millimetres hold. `unstated` is a known spacing whose source does not say which;
#: `assumed` is a guess that serves separation alone and never a measurement.
Plane = Literal["patient", "detector", "unstated", "assumed"]

SPACING_RANGE_MM = (0.01, 5.0)
#: Side of a typical cardiac field: 0.28 mm at 512 pixels, 0.14 mm at 1024.
TYPICAL_FIELD_MM = 143.0
_TYPED = "given by the user"
_NEARLY_SQUARE = 0.02

PLANE_WORDS = {
    "patient": " at the patient",
    "detector": " at the detector",
    "unstated": "",
    "assumed": ", assumed",
}


def plane_words(plane: str) -> str:
    """Completes "millimetres …"."""
    return PLANE_WORDS[plane].strip() or "in an unstated plane"


def spacing_pair(spacing_mm: Any) -> tuple[float, float]:
    """Return (row, column) millimetres from one number or a pair, refusing impossible ones."""
    try:
        row, column = (spacing_mm,) * 2 if _is_single(spacing_mm) else spacing_mm
        pair = float(row), float(column)
    except (TypeError, ValueError):
        raise InputError(
            f"The pixel spacing must be one number or (row, column) in mm, not {spacing_mm!r}."
        ) from None
    low, high = SPACING_RANGE_MM
    if not all(low <= side <= high for side in pair):
        raise InputError(
            f"The pixel spacing must lie between {low:g} and {high:g} mm, not {spacing_mm}."
        )
    return pair


def parse_spacing(text: str) -> tuple[float, float]:
    """Read a spacing as people type it: "0.28", "0,28 mm", or "0.2 x 0.4" for row and column."""
    sides = re.split(r"\s*[x×;\\]\s*|\s+", text.lower().replace("mm", "").strip())
    try:
        numbers = [float(side.rstrip(",").replace(",", ".")) for side in sides]
    except ValueError:
        raise InputError(
            f"{text!r} is no pixel spacing; type millimetres, such as 0.28 or 0.2 x 0.4."
        ) from None
    return spacing_pair(numbers[0] if len(numbers) == 1 else tuple(numbers))


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """A pixel spacing with its plane, and its source in words free of patient details."""

    spacing_mm: tuple[float, float]
    plane: Plane
    source: str

    _check_spacing = field_validator("spacing_mm", mode="before")(spacing_pair)

    @classmethod
    def typed(cls, spacing_mm: SpacingLike, plane: Plane = "unstated") -> Self:
        """A spacing that the user gave."""
        return cls(spacing_mm=spacing_pair(spacing_mm), plane=plane, source=_TYPED)

    @property
    def is_typed(self) -> bool:
        return self.source == _TYPED

    @classmethod
    def assumed(cls, frame_shape: tuple[int, ...], pixel_aspect: float = 1.0) -> Self:
        """A typical spacing for frames of this size."""
        side = TYPICAL_FIELD_MM / max(frame_shape[0] * pixel_aspect, frame_shape[1])
        side = min(side, SPACING_RANGE_MM[1] / max(pixel_aspect, 1))
        return cls(
            spacing_mm=(side * pixel_aspect, side),
            plane="assumed",
            source="typical for this image size",
        )

    def distortion_of(self, pixel_aspect: float) -> str:
        """Why one typed number cannot serve pixels of this shape; "" if it can."""
        row_mm, column_mm = self.spacing_mm
        if not self.is_typed or row_mm != column_mm or abs(pixel_aspect - 1) <= _NEARLY_SQUARE:
            return ""
        return (
            "This run's pixels are not square, so one number would distort it. Give the spacing "
            f"as row x column, such as {column_mm * pixel_aspect:.4g} x {column_mm:.4g}."
        )

    def describe(self) -> str:
        """For example "0.279 mm at the detector (ImagerPixelSpacing)"."""
        row, column = self.spacing_mm
        size = f"{row:.4g}" if math.isclose(row, column) else f"{row:.4g} × {column:.4g}"
        return f"{size} mm{PLANE_WORDS[self.plane]} ({self.source})"


def check_pixel_shape(given: Calibration | None, pixel_aspect: float) -> None:
    """Refuse one number for oblong pixels, since it could mean either of their sides."""
    if given and (distortion := given.distortion_of(pixel_aspect)):
        raise InputError(distortion)
