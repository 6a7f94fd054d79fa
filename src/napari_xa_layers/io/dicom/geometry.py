"""Pixel spacing, viewing angles and the field of view."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.io.dicom.header import Tags
from napari_xa_layers.io.quantities import plausible_calibration

#: No C-arm brings the patient this close to the source.
_MAX_MAGNIFICATION = 4.0
_SAME_VIEW_DEG = 5.0
#: The attributes of each shape, for "Shutter" or "Collimator".
SHAPE_ATTRIBUTES = {
    "RECTANGULAR": (
        *("{}LeftVerticalEdge", "{}RightVerticalEdge"),
        *("{}UpperHorizontalEdge", "{}LowerHorizontalEdge"),
    ),
    "CIRCULAR": ("CenterOfCircular{}", "RadiusOfCircular{}"),
    "POLYGONAL": ("VerticesOfThePolygonal{}",),
}


def read_calibration(tags: Tags) -> Calibration | None:
    return next(filter(None, _calibrations(tags)), None)


def read_detector_spacing_mm(tags: Tags) -> tuple[float, float] | None:
    found = _at_detector(tags)
    return found.spacing_mm if found else None


def _at_detector(tags: Tags) -> Calibration | None:
    return plausible_calibration(
        tags.numbers("ImagerPixelSpacing"), "detector", "ImagerPixelSpacing"
    )


def _calibrations(tags: Tags) -> Iterator[Calibration | None]:
    """Every statement of the spacing, the best first."""
    in_beam = "ObjectPixelSpacingInCenterOfBeam"
    yield plausible_calibration(tags.numbers(in_beam), "patient", in_beam)

    imager, stated = tags.numbers("ImagerPixelSpacing"), tags.numbers("PixelSpacing")
    at_detector = _at_detector(tags)
    if at_detector and len(stated) == 2 and stated[0] > 0.999 * imager[0]:
        stated = []  # no patient lies on the detector, or behind it
    if tags.text("PixelSpacingCalibrationType"):
        yield plausible_calibration(stated, "patient", "calibrated PixelSpacing")
    elif at_detector is None:
        yield plausible_calibration(stated, "unstated", "PixelSpacing")
    else:
        yield plausible_calibration(stated, "patient", "PixelSpacing")

    to_detector = tags.number("DistanceSourceToDetector") or 0
    to_patient = source_to_patient_mm(tags)
    magnifications = {
        "the estimated magnification": tags.number("EstimatedRadiographicMagnificationFactor"),
        "the source distances": to_detector / to_patient if to_patient else None,
    }
    for source, factor in magnifications.items():
        if factor and 1 < factor <= _MAX_MAGNIFICATION:
            at_patient = [side / factor for side in imager]
            yield plausible_calibration(at_patient, "patient", f"ImagerPixelSpacing and {source}")
    yield at_detector


def source_to_patient_mm(tags: Tags) -> float | None:
    return tags.number("DistanceSourceToIsocenter") or tags.number("DistanceSourceToPatient")


def read_angles(tags: Tags) -> tuple[float, float] | None:
    primary = tags.number("PositionerPrimaryAngle")
    secondary = tags.number("PositionerSecondaryAngle")
    return None if primary is None or secondary is None else (primary, secondary)


def read_pixel_aspect(tags: Tags) -> float:
    """A pixel's height over its width, for a file with no spacing."""
    sides = tags.numbers("PixelAspectRatio")
    return sides[0] / sides[1] if len(sides) == 2 and 0 < max(sides) <= 8 * min(sides) else 1.0


def rotates(frame_tags: Sequence[Tags]) -> bool:
    first, last = (read_angles(frame_tags[i]) or (0, 0) for i in (0, -1))
    is_declared = frame_tags[0].text("PositionerMotion").upper() == "DYNAMIC"
    return is_declared or math.dist(first, last) > _SAME_VIEW_DEG


def read_shutter(tags: Tags, shape: tuple[int, int], row_to_column_size: float) -> Mask | None:
    """Intersect the shutter's and the collimator's shapes."""
    shapes = [
        visible
        for device in ("Shutter", "Collimator")
        for visible in valid_shapes(tags, device, shape, row_to_column_size).values()
    ]
    shutter = np.asarray(np.logical_and.reduce(shapes), bool)
    return shutter if shapes and shutter.any() else None


def valid_shapes(
    tags: Tags, device: str, shape: tuple[int, int], row_to_column_size: float = 1.0
) -> dict[str, Mask]:
    """What each of a device's shapes leaves visible; malformed ones are passed over."""
    rows, columns = np.arange(1, shape[0] + 1)[:, None], np.arange(1, shape[1] + 1)
    shapes = {}
    for name in map(str.upper, tags.texts(f"{device}Shape")):
        keywords = [template.format(device) for template in SHAPE_ATTRIBUTES.get(name, ())]
        numbers = [number for keyword in keywords for number in tags.numbers(keyword)]
        if name == "RECTANGULAR" and len(numbers) == 4:
            left, right, upper, lower = numbers
            hidden = device == "Collimator"  # its edges are themselves obscured
            across = (left + hidden <= columns) & (columns <= right - hidden)
            shapes[name] = (upper + hidden <= rows) & (rows <= lower - hidden) & across
        elif name == "CIRCULAR" and len(numbers) == 3 and numbers[2] > 0:
            row, column, radius = numbers
            shapes[name] = np.hypot((rows - row) * row_to_column_size, columns - column) <= radius
        elif name == "POLYGONAL" and len(numbers) >= 6 and len(numbers) % 2 == 0:
            shapes[name] = _inside_polygon(numbers, shape)
    return {name: visible for name, visible in shapes.items() if visible.any()}


def _inside_polygon(vertices: list[float], shape: tuple[int, int]) -> Mask:
    from skimage.draw import polygon2mask

    return np.asarray(polygon2mask(shape, np.reshape(vertices, (-1, 2)) - 1), bool)
