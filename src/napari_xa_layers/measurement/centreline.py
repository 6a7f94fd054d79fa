"""Measuring a bare image around a centreline."""

from typing import Any

import numpy as np

from napari_xa_layers.annotation.regions import Regions, RegionSettings, Zone, zones_around
from napari_xa_layers.core.calibration import SpacingLike, spacing_pair
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.frames import Array, Mask, check_size
from napari_xa_layers.measurement.contrast import Contrast
from napari_xa_layers.vessels.masks import is_filled, mask_centreline


def measure_contrast(
    image: Array,
    centreline: Mask | None = None,
    spacing_mm: SpacingLike | None = None,
    *,
    vessel_mask: Mask | None = None,
    field_of_view: Mask | None = None,
    frame: Array | None = None,
    layer_sum: Array | None = None,
    **widths_mm: float,
) -> Contrast:
    """Measure a vessel's contrast on the regions of Ma et al. (doi 10.1016/j.media.2017.04.011).

    Parameters
    ----------
    image : (Y, X) array
        A frame, or one frame of a layer.
    centreline : (Y, X) bool array
        A thin line.
    spacing_mm : float or (row, column)
    vessel_mask : (Y, X) bool array, optional
        A filled mask, in place of the centreline. The regions follow its own centreline, and none
        of it counts as background.
    field_of_view : (Y, X) bool array, optional
        The pixels that count, such as `run.usable_pixels`; all, if not given.
    frame, layer_sum : (Y, X) array, optional
        For a vessel layer: the original frame, and the sum of the three layers.
    **widths_mm
        `foreground_mm` (0.5), `vessel_area_mm` (2) and `local_background_mm` (5).

    Returns
    -------
    Contrast
        With `local_cnr`, `global_cnr` and the other `MEASURES`. An undefined figure is None,
        and `reasons()` says why.
    """
    pixels = _picture(image, "The image")
    if spacing_mm is None:
        raise InputError("Regions in millimetres need the pixel spacing; give spacing_mm.")
    settings = validated(RegionSettings, widths_mm)
    if (centreline is None) == (vessel_mask is None):
        raise InputError("Give either a centreline or a vessel_mask.")
    if vessel_mask is None:
        line = lumen = _picture(centreline, "The centreline", pixels.shape) != 0
        if is_filled(line):
            raise InputError(
                "The centreline is a filled mask; call measure_contrast(image, vessel_mask=mask, "
                "spacing_mm=…) instead."
            )
    else:
        line = mask_centreline(lumen := _picture(vessel_mask, "The mask", pixels.shape) != 0)
    zones = zones_around(line, spacing_pair(spacing_mm), settings)
    zones[lumen & (zones > Zone.MARGIN.value)] = Zone.OTHER_VESSEL
    if field_of_view is not None:
        zones[_picture(field_of_view, "The field of view", pixels.shape) == 0] = Zone.LEFT_OUT
    return Contrast(
        pixels,
        Regions(zones, spacing_pair(spacing_mm)),
        None if frame is None else _picture(frame, "The frame", pixels.shape),
        None if layer_sum is None else _picture(layer_sum, "The sum of layers", pixels.shape),
    )


def _picture(values: Any, label: str, shape: tuple[int, ...] | None = None) -> Array:
    """Return a copy, so that figures read later are those of the picture as it was given."""
    pixels = np.asarray(values)
    if pixels.ndim != 2 or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{label} must be rows and columns of numbers, but has shape {pixels.shape} "
            f"and type {pixels.dtype}."
        )
    if shape not in (None, pixels.shape):
        raise InputError(f"{label} has shape {pixels.shape}, but the image has {shape}.")
    check_size((1, *pixels.shape))
    if not np.isfinite(pixels).all():
        raise InputError(f"{label} holds NaN or infinite values.")
    return pixels.copy()
