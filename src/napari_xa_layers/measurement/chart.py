"""A plot as plain data, which the dock draws and `save_chart` writes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.frames import Array


@dataclass(frozen=True, eq=False)
class Curve:
    label: str
    colour: str
    x: Array
    #: NaN leaves a gap. For a histogram, `x` holds the edges and so is one longer.
    y: Array
    #: For a line with markers: which of them are drawn hollow.
    hollow: Array | None = None

    @property
    def is_histogram(self) -> bool:
        return len(self.x) == len(self.y) + 1


@dataclass(frozen=True, eq=False)
class Chart:
    x_label: str
    y_label: str
    series: list[Curve]
    #: What the figures rest on, free of patient details.
    caption: str


def save_chart(path: Path, chart: Chart, *, overwrite: bool = False) -> None:
    """Write a chart as PNG or SVG, by the path's suffix."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    handles = []
    for series in chart.series:
        if series.is_histogram:
            handles.append(axes.stairs(series.y, series.x, color=series.colour, linewidth=1.5))
            continue
        handles += axes.plot(series.x, series.y, color=series.colour)  # type: ignore[arg-type]
        if series.hollow is not None:
            faces = np.where(series.hollow, "white", series.colour)
            axes.scatter(series.x, series.y, c=faces, edgecolors=series.colour, zorder=3)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    labels = [series.label for series in chart.series]
    for text in figure.legend(handles, labels, loc="outside right upper", frameon=False).texts:
        text.set_parse_math(False)
    figure.supxlabel(chart.caption, fontsize=7, wrap=True, parse_math=False)
    with atomic_file(path, overwrite=overwrite) as partial:
        figure.savefig(partial, format=path.suffix.lower().lstrip("."), dpi=200)
