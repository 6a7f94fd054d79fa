"""Measuring an image around a centreline or a mask, or on given regions."""

from typing import Any

import numpy as np

from napari_xa_layers.annotation.regions import (
    Regions,
    RegionSettings,
    Zone,
    Zones,
    with_paint,
    zones_around,
)
from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.case_like import CaseLike, run_of
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.frames import Array, Mask, check_size
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.contrast.table import LayerSource
from napari_xa_layers.measurement.contrast.values import Contrast
from napari_xa_layers.vessels.exposure import checked_calibration, checked_index
from napari_xa_layers.vessels.lumen.result import Lumen
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.segmentation.masks import is_filled, mask_centreline
from napari_xa_layers.vessels.tracing.tracer import checked_points, in_frame

_BACKGROUNDS = [Zone.LOCAL_BACKGROUND, Zone.FAR_BACKGROUND]


def measure_contrast(
    image: Array | Run | CaseLike,
    centreline: Any = None,
    spacing_mm: SpacingLike | Calibration | None = None,
    *,
    vessel_mask: Mask | None = None,
    foreground: Mask | None = None,
    background: Mask | None = None,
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
    foreground, background : (Y, X) bool arrays, optional
        Regions of your own, which are measured exactly as they are. With both, no centreline and
        no spacing is needed, and the background serves as the local and the global one. With a
        run, each may also be (T, Y, X).
    field_of_view : (Y, X) bool array, optional
        The pixels that count, such as `run.usable_in(frame)`; all, if not given.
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
    >>> labels = np.zeros(run.frame_shape, int)
    >>> labels[100:104, 100:120], labels[110:130, 100:120] = 1, 2
    >>> own = xa.measure_contrast(run.frames[7], foreground=labels == 1, background=labels == 2)
    >>> own.foreground_pixels
    80
    """
    calibration = checked_calibration(spacing_mm)
    if isinstance(run := run_of(image), Run):
        index, calibration = checked_index(run, frame), calibration or run.calibration
        image, frame = np.asarray(run.frames_without_ink[index]), None
        field_of_view = run.usable_in(index) if field_of_view is None else field_of_view
        foreground, background = (_of_frame(one, run, index) for one in (foreground, background))
        if layers is not None:
            source = LayerSource.of_vessel_layer(layers, run)
            image, frame = layers.vessel[index], image
            layer_sum = source.read_sum and source.read_sum(index)
    elif layers is not None:
        raise InputError(
            "layers= goes with a run; with a bare image, give the vessel layer itself."
        )
    pixels = _picture(image, "The image")
    settings = validated(RegionSettings, widths_mm)
    inside = _region(foreground, "foreground", pixels.shape)
    outside = _region(background, "background", pixels.shape)
    if shared := np.count_nonzero(inside & outside):
        raise InputError(
            f"The foreground and the background share {shared} pixels; take them out of one, as "
            "in background & ~foreground."
        )
    if foreground is None or background is None:
        zones = _bands(centreline, vessel_mask, pixels.shape, calibration, settings)
        # A region that is given but empty must not be replaced by the band.
        for given, bands in ((foreground, [Zone.FOREGROUND]), (background, _BACKGROUNDS)):
            zones[np.isin(zones, bands if given is not None else [])] = Zone.UNUSED
    elif centreline is not None or vessel_mask is not None:
        raise InputError("With a foreground and a background, give no centreline or vessel_mask.")
    else:
        zones = np.zeros(pixels.shape, np.uint8)
    zones = with_paint(zones, inside, outside)
    if field_of_view is not None:
        zones[_picture(field_of_view, "The field of view", pixels.shape) == 0] = Zone.LEFT_OUT
    return Contrast(
        pixels,
        Regions(zones, calibration.spacing_mm if calibration else None),
        None if frame is None else _picture(frame, "The frame", pixels.shape),
        None if layer_sum is None else _picture(layer_sum, "The sum of layers", pixels.shape),
    )


def _bands(
    centreline: Any,
    vessel_mask: Mask | None,
    shape: tuple[int, ...],
    calibration: Calibration | None,
    settings: RegionSettings,
) -> Zones:
    if (centreline is None) == (vessel_mask is None):
        raise InputError(
            "Give either a centreline or a vessel_mask, or both a foreground and a background."
        )
    if calibration is None:
        raise InputError("Regions in millimetres need the pixel spacing; give spacing_mm.")
    if vessel_mask is None:
        line = lumen = _line(centreline, shape)
        if is_filled(line):
            raise InputError(
                "The centreline is a filled mask; call measure_contrast(image, vessel_mask=mask, "
                "spacing_mm=…) instead."
            )
    else:
        line = mask_centreline(lumen := _picture(vessel_mask, "The mask", shape) != 0)
    zones = zones_around(line, calibration.spacing_mm, settings)
    zones[lumen & (zones > Zone.MARGIN.value)] = Zone.OTHER_VESSEL
    return zones


def _of_frame(region: Any, run: Run, index: int) -> Any:
    return region[index] if getattr(region, "shape", None) == run.frames.shape else region


def _region(given: Any, name: str, shape: tuple[int, ...]) -> Mask:
    if given is None:
        return np.zeros(shape, bool)
    values = _picture(given, f"The {name}", shape)
    if len(labels := np.unique(values[values != 0])) > 1:
        raise InputError(
            f"The {name} holds {len(labels)} labels; say which is meant, as in "
            f"{name}=labels == {labels[0]:g}."
        )
    return np.asarray(values != 0)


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
