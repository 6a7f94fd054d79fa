"""A plot as plain data. The docks draw it live, and files and reports through matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.frames import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GREY, _RED = "#98a2ad", "#b3261e"
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "marked": {"marker": ".", "linewidth": 1.2},
    "dots": {"marker": ".", "linestyle": "", "zorder": 1},
    "star": {"marker": "*", "linestyle": "", "markersize": 11},
}


@dataclass(frozen=True, eq=False)
class Curve:
    label: str
    #: None takes the next of the usual colours.
    colour: str | None
    x: Array
    #: NaN leaves a gap. For a histogram, `x` holds the edges and so is one longer.
    y: Array
    #: For a line with markers: which of them are drawn hollow.
    hollow: Array | None = None
    style: Literal["line", "marked", "dots", "star"] = "line"
    #: How far each error bar reaches, (n,), or down and up, (2, n); NaN draws none.
    margins: Array | None = None

    @classmethod
    def through(
        cls, label: str, points: Sequence[Sequence[Any]], colour: str | None = None, **more: Any
    ) -> Self:
        """A curve through (x, y) or (x, y, margin) points in any order."""
        x, y, *margins = np.array(sorted(points, key=lambda point: point[0]), float).T
        return cls(
            label, colour, x, y, margins=next(iter(margins), None), **{"style": "marked", **more}
        )

    @property
    def is_histogram(self) -> bool:
        return len(self.x) == len(self.y) + 1


@dataclass(frozen=True, eq=False)
class Chart:
    x_label: str
    y_label: str
    curves: list[Curve]
    #: What the figures rest on, free of patient details.
    caption: str = ""
    #: Horizontal lines by label.
    levels: Mapping[str, float] = field(default_factory=dict)
    #: Labels by position, where even steps show the values better than a scale.
    ticks: Mapping[float, str] = field(default_factory=dict)
    log_x: bool = False


def draw_chart(axes: "Axes", chart: Chart) -> dict[str, Any]:
    """Draw a chart, and return the entries of its legend by label."""
    legend: dict[str, Any] = {}
    for curve in chart.curves:
        if curve.is_histogram:
            legend[curve.label] = axes.stairs(curve.y, curve.x, color=curve.colour, linewidth=1.5)
            continue
        (line,) = axes.plot(curve.x, curve.y, color=curve.colour, **_STYLES[curve.style])
        legend[curve.label] = line
        if curve.margins is not None:
            axes.errorbar(
                curve.x,
                curve.y,
                curve.margins,
                fmt="none",
                color=line.get_color(),
                capsize=2,
                linewidth=0.8,
            )
        if curve.hollow is not None:
            faces = ["white" if is_hollow else line.get_color() for is_hollow in curve.hollow]
            axes.scatter(curve.x, curve.y, c=faces, edgecolors=line.get_color(), zorder=3)
    for label, level in chart.levels.items():
        colour = _RED if label == "limit" else _GREY
        legend[label] = axes.axhline(level, linestyle="--", linewidth=1, color=colour)
    if chart.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    if chart.ticks:
        is_crowded = sum(map(len, chart.ticks.values())) > 36
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if is_crowded else {}
        axes.set_xticks(list(chart.ticks), list(chart.ticks.values()), **slant)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return {label: handle for label, handle in legend.items() if label}


def save_chart(path: Path, chart: Chart, *, overwrite: bool = False) -> None:
    """Write a chart as PNG or SVG, by the path's suffix."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    entries = draw_chart(figure.subplots(), chart)
    legend = figure.legend(entries.values(), entries, loc="outside right upper", frameon=False)
    for text in legend.texts:
        text.set_parse_math(False)
    figure.supxlabel(chart.caption, fontsize=7, wrap=True, parse_math=False)
    with atomic_file(path, overwrite=overwrite) as partial:
        figure.savefig(partial, format=path.suffix.lower().lstrip("."), dpi=300)
