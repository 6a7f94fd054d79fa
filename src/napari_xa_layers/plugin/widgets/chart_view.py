"""A live plot of a `Chart`."""

from collections.abc import Callable
from html import escape
from typing import Any

import pyqtgraph as pg

from napari_xa_layers.core.chart import Chart
from napari_xa_layers.plugin.widgets.controls import theme_colours
from napari_xa_layers.plugin.widgets.scope import Scope


class ChartView:
    """With `on_click`, which gets the x of a click, a cursor marks the frame in view."""

    def __init__(
        self, scope: Scope, tooltip: str, on_click: Callable[[float], object] | None = None
    ) -> None:
        self._session, self._on_click = scope.session, on_click
        self.chart: Chart | None = None
        self._placeholder = ""
        self.widget = pg.PlotWidget(enableMenu=False)
        self.widget.setToolTip(tooltip)
        self.widget.setMouseEnabled(False, False)
        self.widget.hideButtons()
        for side in ("bottom", "left"):  # once there is a label, this would scale small values
            self.widget.getAxis(side).enableAutoSIPrefix(False)
        self._legend = self.widget.addLegend(offset=(-2, 2), verSpacing=-8, labelTextSize="8pt")
        self.cursor = pg.InfiniteLine()
        if on_click:
            self.widget.scene().sigMouseClicked.connect(self._click)
        scope.listen(self._draw, scope.session.viewer.events.theme)
        self._draw()

    def show(self, chart: Chart | None, placeholder: str = "") -> None:
        """Draw a chart or, if it has nothing to draw, say why."""
        self.chart = chart if chart and chart.curves else None
        self._placeholder = placeholder
        self._draw()

    def _draw(self, _event: object = None) -> None:
        background, text = theme_colours(self._session.viewer)
        plot, chart = self.widget.getPlotItem(), self.chart
        self.widget.setBackground(background)
        plot.clear()
        plot.setTitle(None if chart else escape(self._placeholder), color=text, size="9pt")
        self._legend.setLabelTextColor(text)
        for side, label in (("bottom", "x_label"), ("left", "y_label")):
            axis = plot.getAxis(side)
            axis.setPen(text)
            axis.setTextPen(text)
            axis.setLabel(getattr(chart, label, ""), color=text)
            plot.showAxis(side, chart is not None)
        for curve in chart.curves if chart else ():
            options: dict[str, Any] = {"pen": pg.mkPen(curve.colour, width=2), "connect": "finite"}
            if curve.is_histogram:
                options |= {"stepMode": "center", "name": curve.label.split()[0]}
            elif curve.hollow is not None:
                faces = [background if is_hollow else curve.colour for is_hollow in curve.hollow]
                options |= {"symbolBrush": faces, "symbolPen": curve.colour, "symbolSize": 7}
            plot.plot(curve.x, curve.y, **options)
        if chart and self._on_click:
            self.cursor.setPen(text)
            plot.addItem(self.cursor, ignoreBounds=True)

    def _click(self, click: Any) -> None:
        if self.chart and self._on_click:
            self._on_click(self.widget.getViewBox().mapSceneToView(click.scenePos()).x())
