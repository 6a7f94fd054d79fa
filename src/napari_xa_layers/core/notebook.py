"""What results share to show themselves in a notebook. Both libraries are slow to import."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_xa_layers.core.chart import Chart, draw_chart
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.windows import display_window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

_PANEL_INCHES = 4.2


def dataframe(
    values: Iterable[Mapping[str, Any]] | Mapping[str, Any], columns: Sequence[str] | None = None
) -> "DataFrame":
    """Make a table of rows, or of columns by name. None becomes NaN, also in an empty column."""
    import pandas as pd

    table = pd.DataFrame(values if isinstance(values, Mapping) else list(values), columns=columns)
    return table.astype(dict.fromkeys(table.columns[table.isna().all()], float))


def new_figure(panel_count: int, most_columns: int = 4) -> tuple["Figure", list["Axes"]]:
    """Make a figure through pyplot, so that a notebook shows it."""
    from matplotlib import pyplot

    columns = min(panel_count, most_columns)
    rows = -(-panel_count // columns)
    size = _PANEL_INCHES * columns, _PANEL_INCHES * rows
    figure = pyplot.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(panel_count)]


def show_image(
    axes: "Axes",
    image: Array,
    title: str,
    spacing: Sequence[float] = (1, 1),
    role: str = "original",
) -> None:
    axes.imshow(image, "gray", clim=display_window(image, role), aspect=spacing[0] / spacing[1])
    axes.set_title(title, parse_math=False, size="medium", wrap=True)
    axes.set_axis_off()
    axes.autoscale(False)


def show_chart(axes: "Axes", chart: Chart) -> None:
    entries = draw_chart(axes, chart)
    axes.legend(entries.values(), entries, frameon=False)
    axes.set_title(chart.caption, parse_math=False, size="small", wrap=True)


def look_at(axes: "Axes", points: Array, margin_px: float) -> None:
    """Zoom an image onto a square around (n, 2) points."""
    low, high = points.min(axis=0), points.max(axis=0)
    (row, column), reach = (low + high) / 2, np.max(high - low) / 2 + margin_px
    axes.set(xlim=(column - reach, column + reach), ylim=(row + reach, row - reach))
