"""The public calls that give the window's tables as data frames."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.case import as_case
from napari_xa_layers.annotation.model import trace_along
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.layers import Layers
from napari_xa_layers.core.notebook import dataframe
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.contrast.table import LayerSource, frame_rows
from napari_xa_layers.measurement.contrast.values import MEASURES
from napari_xa_layers.measurement.lumen.heartbeat import follow_lesion
from napari_xa_layers.measurement.patient.findings import LEAST_COLUMNS, finding_rows
from napari_xa_layers.vessels.exposure import checked_index
from napari_xa_layers.vessels.tracing.tracer import checked_points

if TYPE_CHECKING:
    from pandas import DataFrame


def findings_table(case: Case) -> "DataFrame":
    """List the lesions, aneurysms, callipers and flow values that are saved for a run.

    Parameters
    ----------
    case : Case
        From `open_case`. For lesions that nobody has marked, see `find_lesions`.

    Returns
    -------
    pandas.DataFrame
        A row for each finding; `kind` says what it is, and `reviewed` whether someone has accepted
        it. A trace that was drawn for contrast has rows only if its lesions were asked for.

    Examples
    --------
    >>> case = xa.open_case(xa.make_phantom(size_px=128, frame_count=2).run)
    >>> xa.findings_table(case).empty  # nothing has been measured in the window yet
    True
    """
    rows = finding_rows(_checked(case))
    return dataframe(rows, None if rows else list(LEAST_COLUMNS))


def contrast_table(case: Case, layers: Layers | None = None) -> "DataFrame":
    """Measure the contrast in every frame that has a trace or a mask, as `xa-layers measure` does.

    Parameters
    ----------
    case : Case
        From `open_case`. `case.with_masks(path)` takes centrelines or masks from files.
    layers : Layers, optional
        The run's separation. Its vessel layer is then measured too.

    Returns
    -------
    pandas.DataFrame
        A row for each frame, layer and named vessel.

    Examples
    --------
    >>> phantom = xa.make_phantom(size_px=256, frame_count=8, injection_at_s=-2)
    >>> np.save("centrelines.npy", phantom.centrelines)
    >>> case = xa.open_case(phantom.run).with_masks("centrelines.npy")
    >>> table = xa.contrast_table(case, xa.separate(case))
    >>> table.groupby("layer")["local_cnr"].mean().idxmax()
    'vessel'
    """
    run = _checked(case).run
    case.check_measurable()
    sources = [LayerSource("original", lambda index: np.asarray(run.frames_without_ink[index]))]
    if layers is not None:
        sources.append(LayerSource.of_vessel_layer(layers, run))
    rows = (row for index in case.annotated_frames for row in frame_rows(case, sources, index))
    return dataframe(rows).rename(columns={name: one.column for name, one in MEASURES.items()})


def measure_over_heartbeat(run: Run | Case, points: Any, frame: int) -> "DataFrame":
    """Measure a vessel's worst lesion in the filled frames within half a second of one frame.

    Parameters
    ----------
    run : Run or Case
    points : sequence of (row, column)
        As for `measure_lumen`.
    frame : int
        The frame that the points are in.

    Returns
    -------
    pandas.DataFrame
        A row for each frame in which the lesion could be measured, with `stenosis_percent` and
        its diameters and length. If it cannot be in `frame`, the one row's `note` says why.

    Examples
    --------
    >>> phantom = xa.make_phantom(size_px=256, frame_count=4, injection_at_s=-2)
    >>> points = phantom.artery_px("LAD", 2)[[40, 400]]
    >>> table = xa.measure_over_heartbeat(phantom.run, points, frame=2)
    >>> round(table["stenosis_percent"].median(), -1)  # the phantom's is 60
    np.float64(60.0)
    """
    case = as_case(run)
    index = checked_index(case.run, frame)
    path = case.finder.tracer(index).trace(checked_points(points, case.run.frame_shape))
    lumen = case.lumen(index, trace_along(path, reviewed=True))
    found = {} if lumen.reason else follow_lesion(case, index, lumen, lumen.lesions[0]).lesions
    return dataframe(
        {
            "frame": at,
            "stenosis_percent": sizes and sizes.stenosis_percent,
            f"minimal_diameter_{lumen.unit}": sizes and sizes.minimal_diameter,
            f"reference_diameter_{lumen.unit}": sizes and sizes.reference_diameter,
            f"lesion_length_{lumen.unit}": sizes and sizes.length,
            "note": lumen.reason,
            "run_notes": lumen.run_notes,
        }
        for at, sizes in found.items() or [(index, None)]
    )


def _checked(case: Any) -> Case:
    if not isinstance(case, Case):
        raise InputError("Give a case, which holds the run's saved work; xa.open_case opens one.")
    return case
