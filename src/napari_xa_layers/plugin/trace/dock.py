"""Click two points on a vessel, and read its contrast."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import Qt

from napari_xa_layers.plugin.trace.calibrator import Calibrator
from napari_xa_layers.plugin.trace.files import Files
from napari_xa_layers.plugin.trace.overlay import LEGEND, MARK_COLOUR, Mark, Overlay, colour_of
from napari_xa_layers.plugin.trace.painting import Painting
from napari_xa_layers.plugin.trace.pen import Pen
from napari_xa_layers.plugin.trace.pointer import Keys, Pointer
from napari_xa_layers.plugin.trace.proposals import Proposals
from napari_xa_layers.plugin.trace.region_form import RegionForm
from napari_xa_layers.plugin.widgets.controls import button, column, row, text_label
from napari_xa_layers.plugin.widgets.figure_table import FigureTable
from napari_xa_layers.plugin.widgets.frame_figures import FrameFigures
from napari_xa_layers.plugin.widgets.run_chooser import RunChooser
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.workspace.open_run import OpenRun

_TABLE_ROWS = 3


class TraceDock(WorkDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.steps = steps = Steps(self)
        self.run_chooser = RunChooser(self)
        self.hint, self.spacing, self.tally = text_label(), text_label(), text_label()
        self.pen = Pen(self, steps, self._redraw)
        self.calibrator = Calibrator(self, steps, self._redraw)
        self.painting = Painting(self, self._show_state)
        self.proposals = Proposals(self, steps, self.pen)
        self.region_form = RegionForm(self)
        self.files = Files(self, steps)
        self.figures = FrameFigures(
            self,
            FigureTable(["local_cnr", "global_cnr"], _TABLE_ROWS),
            kinds=("original", "vessel", "other"),
        )
        self.finish_button = button(
            "Finish",
            "End this trace, so that the next click starts another (Enter or right-click).",
            steps.queued(self._finish),
        )
        self.delete_button = button(
            "Delete",
            "Delete the selected trace, or else the last (Del). Right-click selects one.",
            steps.queued(self.pen.delete),
        )
        self.undo_button = button(
            "Undo", "Take back the last change (Ctrl+Z).", steps.queued(self.pen.undo)
        )
        self.redo_button = button(
            "Redo", "Make the change again (Ctrl+Shift+Z).", steps.queued(self._redo)
        )
        self._keys = Keys(self, {key: steps.queued(act) for key, act in self._shortcuts().items()})
        self.overlay = Overlay(self, lambda: self.pen.selected, self._marks, self._keys.bind_to)
        self._pointer = Pointer(
            self, steps, self.pen, self.calibrator, self.overlay.points_soon.request
        )
        self._lay_out()
        self.listen(self.work.changed, self._show_state)
        self.listen(self.session.frame_changed, self._show_state)
        self.follow_current_run()

    def on_close(self) -> None:
        super().on_close()
        self._pointer.release()
        self._keys.release()
        self.overlay.remove()
        self.painting.layer.own.remove()

    def _lay_out(self) -> None:
        self.hint.setStyleSheet("font-weight: bold")
        # Two lines for every hint, so that the buttons stay where they are.
        self.hint.setMinimumHeight(2 * self.hint.fontMetrics().lineSpacing() + 2)
        legend = text_label(LEGEND)
        legend.setTextFormat(Qt.TextFormat.RichText)
        self._tools = column(
            self.spacing,
            self.calibrator.widget,
            row("Vessel", self.pen.name, self.pen.snap),
            row(self.finish_button, self.delete_button, self.undo_button, self.redo_button),
            self.proposals.widget,
            self.tally,
            self.figures.widget,
            legend,
            self.next_step_button("Measure contrast"),
            self.painting.widget,
            self.region_form.widget,
            self.files.widget,
        )
        for widget in (row("Run", self.run_chooser), self.hint, self._tools):
            self.body.addWidget(widget)
        self.body.addStretch()

    def _shortcuts(self) -> dict[str, Any]:
        proposals = self.proposals
        return {
            "Enter": self._finish,
            "Escape": self._finish,
            "Delete": self.pen.delete,
            "Backspace": self.pen.delete,
            "Control-Z": self.pen.undo,
            "Control-Shift-Z": self._redo,
            "W": proposals.go_to_filled,
            "T": proposals.suggest_tree,
            "N": proposals.carry,
            "A": proposals.accept,
            "R": proposals.reject,
            ",": partial(proposals.jump, -1),
            ".": partial(proposals.jump, 1),
        }

    def _finish(self) -> None:
        self.pen.finish()
        self.calibrator.stop()
        self.painting.layer.stop()

    def _redo(self) -> None:
        self.session.require_current().redo()

    def _redraw(self) -> None:
        self.overlay.refresher.request()
        self._show_state()

    def _marks(self) -> list[Mark]:
        index, pen = self.session.frame_index, self.pen
        held, now_at = self._pointer.dragged or (None, None)
        marks = [
            (
                np.array(now_at if point == held else point),
                colour_of(trace, pen.selected),
                trace.vessel if number == len(trace.points) - 1 else "",
            )
            for trace in self.session.require_current().annotations.frame(index).traces
            for number, point in enumerate(trace.points)
        ]
        begun = [pen.start] if pen.start is not None and pen.frame == index else []
        return marks + [(point, MARK_COLOUR, "") for point in begun + self.calibrator.marks(index)]

    def _show_state(self) -> None:
        current = self.session.current
        self._tools.setEnabled(current is not None)
        if current is None:
            self.hint.setText(
                "Opening the run…" if self.session.source else "Open a run in Separate layers."
            )
            self.spacing.setText("")
            self.tally.setText("")
            return
        work, calibration = current.annotations, current.run.calibration
        frame, is_begun = work.frame(self.session.frame_index), self.pen.start is not None
        self.hint.setText(self._next_step(current))
        self.spacing.setText(f"Spacing: {calibration.describe() if calibration else 'not known'}")
        count, unreviewed = len(work.annotated_frames), len(work.unreviewed_frames)
        tally = f"{count} frame{'s' * (count != 1)} annotated"
        self.tally.setText(f"{tally}, {unreviewed} unreviewed." if unreviewed else f"{tally}.")
        self.delete_button.setEnabled(bool(frame.traces) or is_begun)
        self.undo_button.setEnabled(current.can_undo or is_begun)
        self.redo_button.setEnabled(current.can_redo)
        self.proposals.carry_button.setEnabled(bool(frame.traces))
        for control in (self.proposals.accept_button, self.proposals.reject_button):
            control.setEnabled(not frame.reviewed)
        for control in (self.proposals.previous_button, self.proposals.next_button):
            control.setEnabled(count > 0)

    def _next_step(self, current: OpenRun) -> str:
        work, pen = current.annotations, self.pen
        frame = work.frame(self.session.frame_index)
        hints = (
            (self.calibrator.is_waiting, self.calibrator.hint),
            (self.painting.layer.mode, self.painting.hint),
            (pen.start is not None, "Click a second point further along the vessel."),
            (pen.is_tracing, "Click to go on along the vessel, or press Enter to finish."),
            (pen.selected, "Name this trace, drag its points, or press Del."),
            (
                current.run.calibration is None and not frame.foreground,
                "This run has no pixel spacing. Press Calibrate on catheter, or type the spacing.",
            ),
            (
                not frame.reviewed,
                "Check the proposal. Drag points to correct it, then Accept or Reject.",
            ),
            (
                frame.foreground and not (frame.traces or frame.background),
                "Now paint some background.",
            ),
            (work.unreviewed_frames, "Some frames are unreviewed; Annotated › leads to them."),
            (
                len(work.annotated_frames) > 1 and frame.is_measurable,
                "Trace more, or go on to Measure contrast.",
            ),
            (frame.traces, "Click on the trace to start a branch, or carry it to the neighbours."),
        )
        first = "Go to a well-filled frame, and click a point on a vessel."
        return next((hint for applies, hint in hints if applies), first)
