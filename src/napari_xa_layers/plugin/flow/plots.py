"""The two TIMI frames, the picture of distance against time, and one section's curve."""

from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QTabWidget

from napari_xa_layers.core.chart import Chart, Curve
from napari_xa_layers.core.frames import Array
from napari_xa_layers.measurement.flow.artery_flow import (
    FLOW_COLOUR,
    UNKNOWN_COLOUR,
    DistanceTime,
    Flow,
)
from napari_xa_layers.measurement.flow.page import timi_views
from napari_xa_layers.measurement.flow.time_curve import time_axis
from napari_xa_layers.plugin.widgets.chart_view import ChartView
from napari_xa_layers.plugin.widgets.controls import button, column, row, text_label
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.jobs import Plan

_FRAME_HEIGHT_PX, _PLOT_HEIGHT_PX = 115, 170
#: Each TIMI frame is shown this share of its side around the origin or the landmark.
_ZOOM_SHARE = 0.2


class TimiFrame:
    """One of the two frames. `field` is "first_frame" or "last_frame"."""

    def __init__(self, scope: Scope, field: str, meaning: str) -> None:
        self._session, self._field = scope.session, field
        self._title, self._index = field.partition("_")[0].title(), 0
        self.picture = pg.PlotWidget(enableMenu=False)
        self.picture.setFixedHeight(_FRAME_HEIGHT_PX)
        self.picture.setToolTip(f"{meaning} Click to go to this frame.")
        self.picture.setMouseEnabled(False, False)
        self.picture.hideButtons()
        self.picture.invertY()
        for side in ("left", "bottom"):
            self.picture.hideAxis(side)
        self.picture.scene().sigMouseClicked.connect(self._go_there)
        tooltip = f"{meaning} Go to the right frame, and press this to set it."
        self.button = button("", tooltip, self._session.queued(self._take_frame_in_view))
        self.widget = column(self.picture, self.button)
        self.show(None, None)

    def show(self, flow: Flow | None, view: tuple[int, Array, Array] | None) -> None:
        self.picture.clear()
        self.button.setText(f"{self._title}: {view[0] if view else '–'} · Set here")
        if not (flow and view):
            return
        self._index, frame, (y, x) = view
        row_mm, column_mm = flow.run.working_calibration.spacing_mm
        self.picture.setAspectLocked(True, column_mm / row_mm)
        reach = _ZOOM_SHARE * max(frame.shape) * np.array([-1, 1])
        # A landmark often lies over the diaphragm, where the whole frame's range shows nothing.
        rows, columns = (slice(*np.clip(at + reach, 0, None).astype(int)) for at in (y, x))
        part = frame[rows, columns]
        black, white = np.percentile(part, (0.2, 99.8)) if part.size else (0, 1)
        levels = black, max(white, black + 0.1)
        self.picture.addItem(pg.ImageItem(frame, axisOrder="row-major", levels=levels))
        ring = {"symbol": "o", "symbolSize": 26, "symbolPen": FLOW_COLOUR, "symbolBrush": None}
        self.picture.plot([x], [y], **ring)
        self.picture.setRange(xRange=tuple(x + reach), yRange=tuple(y + reach), padding=0)

    def _go_there(self, _click: object) -> None:
        if self.picture.getPlotItem().items:
            self._session.go_to_frame(self._index)

    def _take_frame_in_view(self) -> None:
        self._session.tools.flow.set_frames(**{self._field: self._session.frame_index})


class FlowPlots:
    def __init__(self, scope: Scope) -> None:
        self._session, self._tool = scope.session, scope.session.tools.flow
        self.first = TimiFrame(scope, "first_frame", "The agent fills the artery's origin.")
        self.last = TimiFrame(scope, "last_frame", "The agent first enters the landmark.")
        self.front = ChartView(
            scope, "The agent is dark, and its front amber. Click to go to a frame.", self._go_to
        )
        self.front.widget.scene().sigMouseClicked.connect(self._choose_section)
        self.curve = ChartView(
            scope, "The agent at the white cross. Point at the artery to move it.", self._go_to_time
        )
        self.curve_figures = text_label()
        self.tabs = QTabWidget()
        self.tabs.setFixedHeight(_PLOT_HEIGHT_PX)
        self.tabs.addTab(self.front.widget, "Distance and time")
        self.tabs.addTab(column(self.curve.widget, self.curve_figures), "Curve")
        self.widget = column(row(self.first.widget, self.last.widget), self.tabs)
        self._pictured: Flow | None = None
        scope.keep_fresh(self._plan_frames, self._tool.measured)
        scope.listen(self._show_front, self._tool.measured, self._session.viewer.events.theme)
        scope.listen(self._show_curve, self._tool.measured, self._tool.cursor_moved)
        scope.listen(self._move_cursors, self._session.frame_changed)
        self._show_front()

    @property
    def are_pictures_due(self) -> bool:
        """Whether the two frames of the chosen artery are still to be drawn."""
        flow, pictured = self._tool.flow, self._pictured
        return flow is not None and (pictured is None or pictured.passage is not flow.passage)

    def _plan_frames(self) -> Plan | None:
        def show(flow: Flow | None, views: list[Any]) -> None:
            self._pictured = flow
            self.first.show(flow, views[0])
            self.last.show(flow, views[1])

        if (flow := self._tool.flow) is None:
            show(None, [None, None])
            return None
        return lambda _: timi_views(flow), partial(show, flow)

    def _show_front(self, _event: object = None) -> None:
        if (flow := self._tool.flow) is None:
            self.front.widget.getViewBox().setBackgroundColor(None)
            self.front.show(None, "Following the artery…" if self._tool.chosen else "")
            return
        picture, count = DistanceTime.of(flow), flow.run.frame_count
        front = Curve("front", FLOW_COLOUR, *picture.front)
        self.front.show(Chart("Frame", picture.distance_label, [front]))
        image = pg.ImageItem(1 - picture.shares, axisOrder="row-major", levels=(0, 1))
        image.setRect(-0.5, 0, count, picture.length)
        image.setZValue(-1)
        self.front.widget.getViewBox().setBackgroundColor(UNKNOWN_COLOUR)
        self.front.widget.addItem(image)
        self.front.widget.setRange(
            xRange=(-0.5, count - 0.5), yRange=(0, picture.length), padding=0
        )
        self.front.cursor.setPen("#0090ff")
        self._move_cursors()

    def _show_curve(self) -> None:
        curve = flow.curve(self._tool.cursor) if (flow := self._tool.flow) else None
        self.curve.show(curve.chart("Density", "agent", FLOW_COLOUR) if curve else None)
        self.curve_figures.setText(curve.describe() if curve else "")

    def _move_cursors(self) -> None:
        if flow := self._tool.flow:
            index = min(self._session.frame_index, flow.run.frame_count - 1)
            self.front.cursor.setValue(index)
            self.curve.cursor.setValue(time_axis(flow.run)[1][index])

    def _choose_section(self, click: Any) -> None:
        if flow := self._tool.flow:
            distance = self.front.widget.getViewBox().mapSceneToView(click.scenePos()).y()
            self._tool.point_at(int(np.abs(DistanceTime.of(flow).front[1] - distance).argmin()))

    def _go_to(self, frame: float) -> None:
        if flow := self._tool.flow:
            self._session.go_to_frame(int(np.clip(round(frame), 0, flow.run.frame_count - 1)))

    def _go_to_time(self, time: float) -> None:
        if flow := self._tool.flow:
            self._go_to(float(np.abs(time_axis(flow.run)[1] - time).argmin()))
