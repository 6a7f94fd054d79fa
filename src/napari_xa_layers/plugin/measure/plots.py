"""The tabs that plot a figure over the frames, the histograms and the region's curve."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
from qtpy.QtWidgets import QComboBox, QSizePolicy, QTabWidget, QVBoxLayout

from napari_xa_layers.annotation.painting import AreaField, Areas
from napari_xa_layers.core.chart import Chart, save_chart
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.layers import ROLES
from napari_xa_layers.measurement.contrast.values import MEASURES
from napari_xa_layers.measurement.flow.region_curve import RegionCurve
from napari_xa_layers.plugin.measure.charts import (
    RunScores,
    curve_chart,
    frames_chart,
    histogram_chart,
)
from napari_xa_layers.plugin.widgets.chart_view import ChartView
from napari_xa_layers.plugin.widgets.controls import (
    ask_new_file,
    button,
    column,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.paint_layer import PaintLayer
from napari_xa_layers.plugin.widgets.painter import Painter, PaintTarget
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.plugin.widgets.scored_layers import ScoredLayer, scored_layers
from napari_xa_layers.plugin.widgets.tool_controls import tool_button
from napari_xa_layers.workspace.jobs import Plan

_CURVE_REGION = Areas((AreaField("curve_region", True, "curve_frame"),))
_DRAW_HINT = "Paint on the heart muscle. The region then moves with the heart."
_CURVE_DELAY_MS = 100
_LEAST_HEIGHT_PX = 180


class Plots:
    def __init__(self, scope: Scope, vessel: Callable[[], str]) -> None:
        self._scope, self._session, self._vessel = scope, scope.session, vessel
        self._scores: RunScores | None = None
        self.figure = shrinkable(QComboBox())
        self.figure.addItems([measure.title for measure in MEASURES.values()])
        self.figure.setToolTip("The value to plot over the frames.")
        self.layer = shrinkable(QComboBox())
        self.layer.setToolTip(
            "The layer for the histograms and the curve; it is plotted over the frames too."
        )
        self.over_frames = ChartView(
            scope,
            "Click to go to a frame. Hollow points are unreviewed or warm-up frames.",
            self._go_to_scored_frame,
        )
        self.histograms = ChartView(
            scope, "Grey levels of each region in this frame, in % of its pixels."
        )
        self.curve = ChartView(
            scope,
            "The region's mean, without the arteries. Click to go to a frame.",
            self._go_to_time,
        )
        self.curve_figures = text_label()
        self._region_curve: RegionCurve | None = None
        self.region = PaintLayer(scope, "curve region", _CURVE_REGION, ["#99d52a"])
        target = PaintTarget("curve region", self.region, lambda: 1)
        self._painter = Painter(scope, [target], {"paint": _DRAW_HINT})
        self.draw_button = tool_button(
            scope, self._painter.tools["paint"], "Draw region", _DRAW_HINT
        )
        clear = button(
            "Clear region", "Erase the curve's region.", scope.session.guarded(self._clear_region)
        )
        self.tabs = QTabWidget()
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.tabs.setMinimumHeight(_LEAST_HEIGHT_PX)
        self.tabs.addTab(self.over_frames.widget, "Over frames")
        self.tabs.addTab(self.histograms.widget, "Histograms")
        self.tabs.addTab(
            column(row(self.draw_button, clear), self.curve.widget, self.curve_figures),
            "Time curve",
        )
        self.widget = column(self.tabs, row(self.figure, self.layer))
        cast(QVBoxLayout, self.widget.layout()).setStretch(0, 1)
        self._views = (self.over_frames, self.histograms, self.curve)
        session = self._session
        changes = session.work_changed, session.view_changed, session.images_changed
        self._refreshers = (
            scope.keep_fresh(self._plan_frames),
            scope.keep_fresh(
                self._plan_histograms, *changes, session.frame_changed, session.own_regions.changed
            ),
            scope.keep_fresh(self._plan_curve, *changes, delay_ms=_CURVE_DELAY_MS),
        )
        for signal in (
            self.tabs.currentChanged,
            self.figure.currentIndexChanged,
            self.layer.currentIndexChanged,
        ):
            signal.connect(self.refresh)
        scope.listen(self._list_layers, session.layers_changed)
        scope.listen(self._list_layers, scope.session.case_switched)
        scope.listen(self._blank, scope.session.case_switched)
        scope.listen(self._move_cursors, session.frame_changed)
        scope.listen(self._move_cursors, session.work_changed)
        scope.listen(self.refresh, session.view_changed)
        self._list_layers()

    def show_scores(self, scores: RunScores | None) -> None:
        if scores is not self._scores:
            self._scores = scores
            self._refreshers[0]()

    def choose_layer(self, layer: ScoredLayer) -> None:
        self.layer.setCurrentText(layer.title)

    def refresh(self, _index: object = None) -> None:
        self.figure.setVisible(self.tabs.currentIndex() == 0)
        if self._layer_for(self.curve) is None:
            self.region.own.remove()
        for refresh in self._refreshers:
            refresh()

    def save(self) -> None:
        chart = self._views[self.tabs.currentIndex()].chart
        if chart is None:
            raise InputError("There is no plot to save yet.")
        name = f"{self._session.require_current().run.run_id}-plot.png"
        if path := ask_new_file(
            self._scope.widget, "Save the plot", name, "Pictures (*.png *.svg)"
        ):
            self._session.jobs.start(
                lambda _: save_chart(path, chart, overwrite=True),
                lambda _: self._session.say(f"Saved {path.name}."),
            )

    def _blank(self) -> None:
        for view in self._views:
            view.show(None)
        self._show_curve((None, None))

    def _layers(self) -> list[ScoredLayer]:
        current = self._session.current
        return scored_layers(self._session, current) if current else []

    def _list_layers(self) -> None:
        titles, chosen = [layer.title for layer in self._layers()], self.layer.currentText()
        set_entries(self.layer, titles, titles.index(chosen) if chosen in titles else 0)

    def _layer_for(self, view: ChartView) -> ScoredLayer | None:
        """The chosen layer, if this plot is on show."""
        if self._views[self.tabs.currentIndex()] is not view or not self._scope.is_in_view:
            return None
        return next((x for x in self._layers() if x.title == self.layer.currentText()), None)

    def _plan_frames(self) -> Plan | None:
        if (scores := self._scores) is None or not scores.frames:
            self.over_frames.show(None, "No frame is measured yet.")
            return None
        figure, chosen = list(MEASURES)[self.figure.currentIndex()], self.layer.currentText()
        layers = [x for x in scores.by_layer if ROLES[x.kind].is_compared or x.title == chosen]
        show = partial(self.over_frames.show, placeholder="No layer has this value.")
        return lambda _: frames_chart(scores, figure, layers), show

    def _plan_histograms(self) -> Plan | None:
        current, index, vessel = self._session.current, self._session.frame_index, self._vessel()
        if current is None or (layer := self._layer_for(self.histograms)) is None:
            return None
        case = self._session.own_regions.case
        if not case.has_regions(index, vessel):
            self.histograms.show(None, "This frame has no regions.")
            return None
        show = partial(self.histograms.show, placeholder="The layer has nothing here yet.")
        return lambda _: histogram_chart(case, layer, index, vessel), show

    def _plan_curve(self) -> Plan | None:
        current = self._session.current
        if current is None or (layer := self._layer_for(self.curve)) is None:
            return None
        if not current.annotations.curve_region:
            self._show_curve((None, None))
            return None
        if self.curve.chart is None:
            self.curve.show(None, "Reading the frames…")
        self.region.show()
        return partial(curve_chart, current.case, layer), self._show_curve

    def _show_curve(self, found: tuple[Chart | None, RegionCurve | None]) -> None:
        chart, self._region_curve = found
        self.curve.show(chart, "Draw a region on the image.")
        self.curve_figures.setText(self._region_curve.describe() if self._region_curve else "")
        self._move_cursors()

    def _clear_region(self) -> None:
        self._session.require_current().set(curve_region=())

    def _move_cursors(self) -> None:
        current, index = self._session.current, self._session.frame_index
        times_ms = current.run.times_ms if current else None
        self.over_frames.cursor.setValue(index)
        self.curve.cursor.setValue(index if times_ms is None else times_ms[index] / 1000)
        if (layer := self.region.own.layer) is not None and (source := self._session.source):
            shift = self._region_curve.shifts[index] if self._region_curve else 0
            place = source.translate + np.r_[0, shift * source.scale[-2:]]
            if not np.array_equal(layer.translate, place):
                layer.translate = place

    def _go_to_scored_frame(self, x: float) -> None:
        if self._scores and self._scores.frames:
            self._session.go_to_frame(min(self._scores.frames, key=lambda index: abs(index - x)))

    def _go_to_time(self, x: float) -> None:
        if self.curve.chart:
            self._session.go_to_frame(int(np.abs(self.curve.chart.curves[0].x - x).argmin()))
