"""Pictures of one artery's flow, and of a map of times. They hold no patient detail."""

import base64
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.io import blank_text
from napari_xa_layers.measurement.flow.artery_flow import FLOW_COLOUR, DistanceTime, Flow
from napari_xa_layers.measurement.flow.table import describe_flow, flow_sentences
from napari_xa_layers.measurement.flow.time_maps import TimeMap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def timi_views(flow: Flow) -> list[tuple[int, Array, Array] | None]:
    """For the first and the last frame: its number, its pixels, and the place to look at."""
    return [
        None if index is None else (index, shown_frame(flow.run, index), flow.courses[index, end])
        for index, end in ((flow.first_frame, 0), (flow.last_frame, -1))
    ]


def shown_frame(run: Run, index: int) -> Array:
    """Return a frame without its text, from 0 for black to 1 for white."""
    frame = blank_text(np.asarray(run.frames[index]), run)
    black, white = display_window(frame, "original")
    return np.asarray(
        np.nan_to_num((frame.astype(float) - black) / (white - black or 1)).clip(0, 1)
    )


def flow_picture(flow: Flow) -> str:
    """Return the artery, its two TIMI frames and its front, as a PNG in Base64."""
    file = BytesIO()
    _flow_figure(flow).savefig(file, format="png", dpi=150)
    return base64.b64encode(file.getvalue()).decode()


def write_flow_page(path: Path, flow: Flow, *, overwrite: bool = False) -> None:
    """Write the same with its values, as PDF, PNG or SVG by the path's suffix."""
    figure = _flow_figure(flow, height_inches=5.8)
    status = "" if flow.saved.reviewed else "not reviewed"
    title = " · ".join(filter(None, [flow.run.run_id, flow.vessel, status]))
    figure.suptitle(title, size=8, parse_math=False)
    values = "\n".join(f"{title}: {value}" for title, value in describe_flow(flow))
    sentences = " ".join([*flow_sentences(flow), flow.run.all_notes])
    figure.supxlabel(f"{values}\n{sentences}", size=6.5, wrap=True)
    _save(figure, path, overwrite)


def write_time_map(path: Path, run: Run, times: TimeMap, *, overwrite: bool = False) -> None:
    """Write a map in colour over its frame, with a scale."""
    from matplotlib.figure import Figure

    figure = Figure((6, 5), layout="constrained")
    axes = figure.subplots()
    _draw_frame(axes, run, shown_frame(run, times.frame), f"{run.run_id} · frame {times.frame}")
    times.draw(axes)
    _save(figure, path, overwrite)


def _save(figure: "Figure", path: Path, overwrite: bool) -> None:
    if (kind := path.suffix.lower().lstrip(".")) not in ("pdf", "png", "svg"):
        raise InputError("A picture of flow must end in .pdf, .png or .svg.")
    with atomic_file(path, overwrite=overwrite) as partial:
        figure.savefig(partial, format=kind, dpi=250)


def _flow_figure(flow: Flow, height_inches: float = 4.7) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure((3.6, height_inches), layout="constrained")
    (first, last), (traced, plot) = figure.subplots(2, 2)
    run, index = flow.run, flow.passage.index
    for axes, name, view in zip((first, last), ("First", "Last"), timi_views(flow), strict=True):
        axes.set_axis_off()
        if view:
            _draw_frame(axes, run, view[1], f"{name} frame, {view[0]}")
            axes.plot(*view[2][::-1], "o", color=FLOW_COLOUR, fillstyle="none", markersize=11)
    _draw_frame(traced, run, shown_frame(run, index), f"Traced in frame {index}")
    traced.plot(*flow.path.T[::-1], color=FLOW_COLOUR, linewidth=0.7)
    picture = DistanceTime.of(flow)
    picture.draw(plot)
    plot.set_xlabel("Frame", size=6, labelpad=1)
    plot.set_ylabel(picture.distance_label, size=6, labelpad=1)
    plot.tick_params(labelsize=6, pad=1, length=2)
    return figure


def _draw_frame(axes: "Axes", run: Run, frame: Array, title: str) -> None:
    row_mm, column_mm = run.working_calibration.spacing_mm
    axes.imshow(frame, "gray", clim=(0, 1), aspect=row_mm / column_mm)
    axes.set_title(title, size=7, pad=2)
    axes.set_axis_off()
    axes.autoscale(False)
