"""Measuring an image around a centreline or a mask."""

from typing import Any

import numpy as np

from napari_xa_layers.annotation.regions import Regions, RegionSettings, Zone, zones_around
from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.case_like import CaseLike, run_of
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.frames import Array, Mask, check_size
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.contrast import Contrast
from napari_xa_layers.measurement.table import LayerSource
from napari_xa_layers.vessels.exposure import checked_calibration, checked_index
from napari_xa_layers.vessels.lumen import Lumen
from napari_xa_layers.vessels.masks import is_filled, mask_centreline
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.tracing import checked_points, in_frame


def measure_contrast(
    image: Array | Run | CaseLike,
    centreline: Any = None,
    spacing_mm: SpacingLike | Calibration | None = None,
    *,
    vessel_mask: Mask | None = None,
    field_of_view: Mask | None = None,
    frame: Array | int | None = None,
    layers: Layers | None = None,
    layer_sum: Array | None = None,
    **widths_mm: float,
) -> Contrast:
    """Measure a vessel's contrast on the regions of Ma et al. (doi 10.1016/j.media.2017.04.011).

    Parameters
    ----------
    image : (Y, X) array, Run or Case
        A frame, or one frame of a layer. A run gives its spacing and its usable pixels too.
    centreline : (Y, X) bool array, (n, 2) points or Lumen
        A thin line, or the (row, column) pixels along one, as `trace_vessel` returns them.
        Points that lie apart are joined by straight lines.
    spacing_mm : float, (row, column) or Calibration
        It outranks a run's own.
    vessel_mask : (Y, X) bool array, optional
        A filled mask, in place of the centreline. The regions follow its own centreline, and none
        of it counts as background.
    field_of_view : (Y, X) bool array, optional
        The pixels that count, such as `run.usable_pixels`; all, if not given.
    frame : int or (Y, X) array, optional
        With a run: which frame. With a vessel layer: the original frame, which retention needs.
    layers : Layers, optional
        With a run: its separation, of which the vessel layer is then measured.
    layer_sum : (Y, X) array, optional
        With a vessel layer: the sum of the three layers.
    **widths_mm
        `foreground_mm` (0.5), `vessel_area_mm` (2) and `local_background_mm` (5).

    Returns
    -------
    Contrast
        With `local_cnr`, `global_cnr` and the other `MEASURES`. An undefined value is None,
        and `reasons()` says why.

    Examples
    --------
    >>> phantom = xa.make_phantom(size_px=256, frame_count=8, injection_at_s=-2)
    >>> run, layers = phantom.run, xa.separate(phantom.run)
    >>> path = xa.trace_vessel(run, phantom.artery_px("LAD", 7)[[40, 400]], frame=7)
    >>> before = xa.measure_contrast(run, path, frame=7)
    >>> after = xa.measure_contrast(run, path, frame=7, layers=layers)
    >>> after.global_cnr > before.global_cnr
    True
    >>> table, figure = after.to_dataframe(), after.plot()
    """
    calibration = checked_calibration(spacing_mm)
    if isinstance(run := run_of(image), Run):
        index, calibration = checked_index(run, frame), calibration or run.calibration
        image, frame = np.asarray(run.frames[index]), None
        field_of_view = run.usable_pixels if field_of_view is None else field_of_view
        if layers is not None:
            source = LayerSource.of_vessel_layer(layers, run)
            image, frame = layers.vessel[index], image
            layer_sum = source.read_sum and source.read_sum(index)
    elif layers is not None:
        raise InputError(
            "layers= goes with a run; with a bare image, give the vessel layer itself."
        )
    pixels = _picture(image, "The image")
    if calibration is None:
        raise InputError("Regions in millimetres need the pixel spacing; give spacing_mm.")
    settings = validated(RegionSettings, widths_mm)
    if (centreline is None) == (vessel_mask is None):
        raise InputError("Give either a centreline or a vessel_mask.")
    if vessel_mask is None:
        line = lumen = _line(centreline, pixels.shape)
        if is_filled(line):
            raise InputError(
                "The centreline is a filled mask; call measure_contrast(image, vessel_mask=mask, "
                "spacing_mm=…) instead."
            )
    else:
        line = mask_centreline(lumen := _picture(vessel_mask, "The mask", pixels.shape) != 0)
    zones = zones_around(line, calibration.spacing_mm, settings)
    zones[lumen & (zones > Zone.MARGIN.value)] = Zone.OTHER_VESSEL
    if field_of_view is not None:
        zones[_picture(field_of_view, "The field of view", pixels.shape) == 0] = Zone.LEFT_OUT
    return Contrast(
        pixels,
        Regions(zones, calibration.spacing_mm),
        None if frame is None else _picture(frame, "The frame", pixels.shape),
        None if layer_sum is None else _picture(layer_sum, "The sum of layers", pixels.shape),
    )


def _line(centreline: Any, shape: tuple[int, ...]) -> Mask:
    if isinstance(centreline, Lumen):
        centreline = centreline.path[in_frame(centreline.path, shape)]
    given = np.asarray(centreline)
    if given.dtype == bool or given.shape == shape or given.shape[1:] != (2,):
        return np.asarray(_picture(given, "The centreline", shape) != 0)
    line = np.zeros(shape, bool)
    line[tuple(straight_path(checked_points(given, shape)).T)] = True
    return line


def _picture(values: Any, label: str, shape: tuple[int, ...] | None = None) -> Array:
    """Return a copy, so that values read later are those of the picture as it was given."""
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
