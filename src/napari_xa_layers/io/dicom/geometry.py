"""Pixel spacing, viewing angles and the field of view."""

from collections.abc import Iterator

import numpy as np

from napari_xa_layers.calibration import Calibration
from napari_xa_layers.frames import Mask
from napari_xa_layers.io.dicom.header import Tags
from napari_xa_layers.io.quantities import plausible_calibration

#: The source lies about as far from the patient as the detector does, or farther.
_MAX_MAGNIFICATION = 4.0


def read_calibration(tags: Tags) -> Calibration | None:
    return next(filter(None, _calibrations(tags)), None)


def _calibrations(tags: Tags) -> Iterator[Calibration | None]:
    """Every statement of the spacing, the best first."""
    in_beam = "ObjectPixelSpacingInCenterOfBeam"
    yield plausible_calibration(tags.numbers(in_beam), "patient", in_beam)

    imager, stated = tags.numbers("ImagerPixelSpacing"), tags.numbers("PixelSpacing")
    at_detector = plausible_calibration(imager, "detector", "ImagerPixelSpacing")
    if tags.text("PixelSpacingCalibrationType"):
        yield plausible_calibration(stated, "patient", "calibrated PixelSpacing")
    elif at_detector is None:
        yield plausible_calibration(stated, "unstated", "PixelSpacing")
    elif len(stated) == 2 and not np.allclose(stated, imager, rtol=1e-3, atol=0):
        yield plausible_calibration(stated, "patient", "PixelSpacing")

    to_detector = tags.number("DistanceSourceToDetector") or 0
    to_patient = tags.number("DistanceSourceToIsocenter") or tags.number("DistanceSourceToPatient")
    magnifications = {
        "the estimated magnification": tags.number("EstimatedRadiographicMagnificationFactor"),
        "the source distances": to_detector / to_patient if (to_patient or 0) > 0 else None,  # type: ignore[operator]
    }
    for source, factor in magnifications.items():
        if factor and 1 <= factor <= _MAX_MAGNIFICATION:
            at_patient = [side / factor for side in imager]
            yield plausible_calibration(at_patient, "patient", f"ImagerPixelSpacing and {source}")
    yield at_detector


def read_angles(tags: Tags) -> tuple[float, float] | None:
    primary = tags.number("PositionerPrimaryAngle")
    secondary = tags.number("PositionerSecondaryAngle")
    return None if primary is None or secondary is None else (primary, secondary)


def read_shutter(tags: Tags, shape: tuple[int, int], row_to_column_size: float) -> Mask | None:
    """Intersect the shutter's and the collimator's shapes, passing over malformed ones."""
    shapes = [
        visible
        for device in ("Shutter", "Collimator")
        for name in tags.texts(f"{device}Shape")
        if (visible := _visible(tags, device, name.upper(), shape, row_to_column_size)) is not None
        and visible.any()
    ]
    shutter: Mask = np.logical_and.reduce(shapes)
    return shutter if shapes and shutter.any() else None


def _visible(
    tags: Tags, device: str, name: str, shape: tuple[int, int], row_to_column_size: float
) -> Mask | None:
    rows, columns = np.arange(1, shape[0] + 1)[:, None], np.arange(1, shape[1] + 1)
    if name == "RECTANGULAR":
        sides = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
        edges = [edge for side in sides for edge in tags.numbers(f"{device}{side}Edge")]
        if len(edges) == 4:
            left, right, upper, lower = edges
            hidden = device == "Collimator"  # its edges are themselves obscured
            across = (left + hidden <= columns) & (columns <= right - hidden)
            return (upper + hidden <= rows) & (rows <= lower - hidden) & across
    if name == "CIRCULAR":
        centre = tags.numbers(f"CenterOfCircular{device}")
        radius = tags.number(f"RadiusOfCircular{device}")
        if len(centre) == 2 and radius:
            return np.hypot((rows - centre[0]) * row_to_column_size, columns - centre[1]) <= radius
    if name == "POLYGONAL":
        vertices = tags.numbers(f"VerticesOfThePolygonal{device}")
        if len(vertices) >= 6 and len(vertices) % 2 == 0:
            return _inside_polygon(vertices, shape)
    return None


def _inside_polygon(vertices: list[float], shape: tuple[int, int]) -> Mask:
    from skimage.draw import polygon2mask

    return np.asarray(polygon2mask(shape, np.reshape(vertices, (-1, 2)) - 1), bool)
