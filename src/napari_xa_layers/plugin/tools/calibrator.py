"""Finding the pixel spacing on the catheter or on a line of known length."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QDoubleSpinBox, QPushButton

from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.widgets.controls import button, confirm, folded, row
from napari_xa_layers.plugin.widgets.line_layer import MARK_COLOUR, LineLayer
from napari_xa_layers.plugin.widgets.queue import Soon
from napari_xa_layers.plugin.widgets.run_form import RunForm
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.vessels.catheter import Gauge, doubt_about

_FRENCH_SIZES = (3, 4, 5, 6, 7, 8, 9, 10)
_USUAL_FRENCH = 6


class Calibrator:
    def __init__(self, dock: WorkDock, steps: Steps, on_change: Callable[[], object]) -> None:
        self._dock, self._session, self._steps, self._on_change = (
            dock,
            dock.session,
            steps,
            on_change,
        )
        self._first_click: tuple[int, Array] | None = None
        self.catheter_button = self._tool(
            "Calibrate on catheter",
            "Then click to each side of a stretch of catheter; its edges are found.",
        )
        self.line_button = self._tool(
            "Calibrate on a line",
            "Then click both ends of something of known length at the vessel's depth.",
        )
        self.french = QComboBox()
        self.french.addItems([f"{size} F" for size in _FRENCH_SIZES])
        self.french.setCurrentIndex(_FRENCH_SIZES.index(_USUAL_FRENCH))
        self.french.setToolTip("The catheter's size in French; 3 F is 1 mm.")
        self.length = QDoubleSpinBox()
        self.length.setRange(0.1, 1000)
        self.length.setValue(10)
        self.length.setSuffix(" mm")
        self.length.setKeyboardTracking(False)
        self.length.setToolTip("The line's true length in mm.")
        self.french.currentIndexChanged.connect(steps.queued(partial(self._resize, True)))
        self.length.valueChanged.connect(steps.queued(partial(self._resize, False)))
        self.facts = RunForm(dock)
        self.reset_button = button(
            "Forget this calibration",
            "Go back to the spacing that the run's file gives, if any.",
            steps.queued(self._reset),
        )
        self.widget = folded(
            "Calibration",
            "Set the pixel spacing in mm: on the catheter, on a line, or by typing it.",
            row(self.catheter_button, self.french),
            row(self.line_button, self.length),
            self.facts.widget,
            self.reset_button,
        )
        dock.listen(dock.work.run_switched, self.stop)
        dock.listen(dock.work.changed, self._show_spacing)
        self.edges, drawing_soon = LineLayer(dock, "catheter"), Soon(dock, self._draw_edges)
        for change in (dock.work.changed, dock.work.view_changed, dock.session.frame_changed):
            dock.listen(change, drawing_soon.request)

    @property
    def is_waiting(self) -> bool:
        """Whether the next click on the canvas is one of its two."""
        return bool(self.catheter_button.isChecked() or self.line_button.isChecked())

    @property
    def hint(self) -> str:
        if self.catheter_button.isChecked():
            side = (
                "the other side of it" if self._first_click else "one side of a stretch of catheter"
            )
            return f"Click just to {side}."
        return f"Click {'the other' if self._first_click else 'one'} end of the line."

    def marks(self, index: int) -> list[Array]:
        """The points to show in a frame."""
        if self._first_click:
            return [self._first_click[1]] if self._first_click[0] == index else []
        gauge = self._gauge_in_force()
        return (
            list(np.array(gauge.ends)) if gauge and gauge.frame == index and not gauge.edges else []
        )

    def click(self, index: int, point: Array) -> None:
        if not self.is_waiting:
            return
        first, self._first_click = self._first_click, None
        if first is None or first[0] != index:
            self._first_click = index, point
        elif self.catheter_button.isChecked():
            run, clicks = self._session.require_current().run, np.array([first[1], point])
            fit = partial(Gauge.on_catheter, run, index, clicks, self._size(True))
            self._steps.compute(fit, self._apply, "Fitting the catheter…")
        else:
            ends = np.array([first[1], point]).tolist()
            self._apply(Gauge(frame=index, ends=ends, is_catheter=False, size=self._size(False)))
        self._on_change()

    def stop(self) -> None:
        self._choose(None)

    def _tool(self, text: str, tooltip: str) -> QPushButton:
        tool: QPushButton = button(
            text, tooltip, lambda: self._choose(tool if tool.isChecked() else None)
        )
        tool.setCheckable(True)
        return tool

    def _choose(self, chosen: QPushButton | None) -> None:
        self._first_click = None
        for tool in (self.catheter_button, self.line_button):
            tool.setChecked(tool is chosen)
        if chosen:
            self._session.canvas.show_side_by_side()
            self._session.viewer.layers.selection.active = self._session.source
        self._on_change()

    def _size(self, is_catheter: bool) -> float:
        return _FRENCH_SIZES[self.french.currentIndex()] if is_catheter else self.length.value()

    def _apply(self, gauge: Gauge) -> None:
        current = self._session.require_current()
        calibration = gauge.calibration(current.run)
        self.stop()
        if (doubt := doubt_about(current.run_as_read, calibration)) and not confirm(
            self._dock, "Use this calibration?", f"{doubt} Use it all the same?"
        ):
            self._show_spacing()
            self._dock.say("The calibration was not changed.")
            return
        current.calibrate(calibration, gauge)
        advice = (
            "Check the blue edges, and correct the French size"
            if gauge.is_catheter
            else "Correct the length"
        )
        self._dock.say(f"Spacing: {calibration.describe()}. {advice} if it is wrong.")

    def _draw_edges(self) -> None:
        gauge = self._gauge_in_force() if self._dock.is_in_view else None
        edges = gauge.edges if gauge and gauge.frame == self._session.frame_index else ()
        self.edges.show([(np.array(edge), MARK_COLOUR) for edge in edges])

    def _gauge_in_force(self) -> Gauge | None:
        return self._session.current.annotations.gauge if self._session.current else None

    def _resize(self, is_catheter: bool) -> None:
        gauge = self._gauge_in_force()
        if gauge and gauge.is_catheter == is_catheter and not self.is_waiting:
            self._apply(gauge.model_copy(update={"size": self._size(is_catheter)}))

    def _reset(self) -> None:
        self._session.require_current().calibrate(None)

    def _show_spacing(self) -> None:
        current = self._session.current
        self.reset_button.setEnabled(bool(current and current.annotations.calibration))
        if gauge := self._gauge_in_force():
            with QSignalBlocker(self.french), QSignalBlocker(self.length):
                if gauge.is_catheter:
                    self.french.setCurrentText(f"{gauge.size:g} F")
                else:
                    self.length.setValue(gauge.size)
