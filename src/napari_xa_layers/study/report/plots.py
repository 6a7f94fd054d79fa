"""Box plots and curves, as SVG for the report or on the screen."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_xa_layers.core.chart import Chart, Curve, draw_chart
from napari_xa_layers.study.report.page import Plot
from napari_xa_layers.study.scoring.statistics import LEAST_FOR_INTERVAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: A position, the mean there, and the ends of its confidence interval.
Estimate = tuple[float, float, float | None, float | None]

_WIDTH_IN = 11.0
_BLUE, _PALE_BLUE = "#1b5e9e", "#d6e5f4"
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e8ed",
    "legend.frameon": False,
    "text.parse_math": False,  # a user's label stays text
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "xa-layers",
}


def box_plots(panels: Mapping[str, Mapping[str, Mapping[str, float]]], caption: str) -> Plot:
    """Draw a panel for each title, with a row for each label and a line through each run's dots."""
    labels = list(dict.fromkeys(label for rows in panels.values() for label in rows))
    wrapped = [textwrap.fill(label, 34, max_lines=3, placeholder=" …") for label in labels]
    row_in = 0.16 + 0.16 * max(text.count("\n") + 1 for text in wrapped)

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(_WIDTH_IN, 0.8 + row_in * len(labels))
        row = figure.subplots(
            1, len(panels), sharey=True, squeeze=False, gridspec_kw={"wspace": 0.08}
        )[0]
        for axes, (title, rows) in zip(row, panels.items(), strict=True):
            for position, label in enumerate(labels):
                if len(values := rows.get(label, {})) >= LEAST_FOR_INTERVAL:
                    _draw_box(axes, position, list(values.values()))
            _draw_runs(axes, [rows.get(label, {}) for label in labels])
            axes.set_title(title)
            axes.set_xlim(left=min(0, axes.dataLim.x0 * 1.05) if axes.has_data() else 0)
            axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
            axes.grid(axis="x")
            axes.tick_params(axis="y", length=0)
        row[0].set_yticks(range(len(labels)), wrapped)
        row[0].set_ylim(len(labels) - 0.5, -0.5)

    return Plot(_svg(draw), caption, draw)


def _draw_box(axes: "Axes", position: int, values: Sequence[float]) -> None:
    axes.boxplot(
        [values],
        positions=[position],
        orientation="horizontal",
        widths=0.6,
        showfliers=False,
        showcaps=False,
        patch_artist=True,
        manage_ticks=False,
        boxprops={"facecolor": _PALE_BLUE, "edgecolor": _BLUE},
        whiskerprops={"color": _BLUE},
        medianprops={"color": "black", "linewidth": 1.5},
    )


def _draw_runs(axes: "Axes", rows: Sequence[Mapping[str, float]]) -> None:
    runs = sorted({run for values in rows for run in values})
    jitter = np.random.default_rng(0).uniform(-0.18, 0.18, len(runs))
    for run, offset in zip(runs, jitter, strict=True):
        points = [(values[run], at + offset) for at, values in enumerate(rows) if run in values]
        axes.plot(
            *np.transpose(points), ".-", color=_BLUE, markersize=4, lw=0.5, alpha=0.5, zorder=3
        )


def curves(charts: Sequence[Chart], caption: str) -> Plot:
    """Draw charts side by side."""

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(_WIDTH_IN, 3.1)
        row = figure.subplots(1, len(charts), squeeze=False)[0]
        named: dict[str, Any] = {}
        for axes, chart in zip(row, charts, strict=True):
            named |= draw_chart(axes, chart)
            axes.grid()
        if named:
            figure.legend(list(named.values()), list(named), loc="outside right upper")

    return Plot(_svg(draw), caption, draw)


def curve_with_intervals(label: str, estimates: Sequence[Estimate]) -> Curve:
    """A curve whose error bars may reach further up than down."""
    x, mean, low, high = np.array(sorted(estimates, key=lambda point: point[0]), float).T
    margins = np.maximum([mean - low, high - mean], 0)
    return Curve(label, None, x, mean, style="marked", margins=margins)


def draw_on_screen(plot: Plot) -> "Figure":
    """Draw through pyplot, so that a notebook shows the plot."""
    from matplotlib import pyplot

    with _styled():
        plot.draw(figure := pyplot.figure(layout="constrained"))
    return figure


def _svg(draw: Callable[["Figure"], None]) -> str:
    from matplotlib.figure import Figure

    file = io.BytesIO()
    with _styled():
        draw(figure := Figure(layout="constrained"))
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue().decode()


@contextmanager
def _styled() -> Iterator[None]:
    from matplotlib import rc_context  # slow to import, and workers never need it

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
