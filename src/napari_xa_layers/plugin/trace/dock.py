"""Mask or trace the vessels, and read their contrast."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import Qt

from napari_xa_layers.plugin.tools.calibrator import Calibrator
from napari_xa_layers.plugin.tools.history import History
from napari_xa_layers.plugin.tools.pen import Pen
from napari_xa_layers.plugin.tools.pointer import Pointer, Press, grab_trace, trace_with
from napari_xa_layers.plugin.trace.files import Files
from napari_xa_layers.plugin.trace.masking import REMOVE, TOOLS, TRACE, Masking
from napari_xa_layers.plugin.trace.other_masks import OtherMasks
from napari_xa_layers.plugin.trace.overlay import LEGEND, MARK_COLOUR, Mark, Overlay, colour_of
from napari_xa_layers.plugin.trace.painting import Painting
from napari_xa_layers.plugin.trace.proposals import Proposals
from napari_xa_layers.plugin.trace.region_form import RegionForm
from napari_xa_layers.plugin.widgets.controls import (
    button,
    column,
    folded,
    hint_label,
    row,
    text_label,
)
from napari_xa_layers.plugin.widgets.export_dialog import PAIRS, export_button
from napari_xa_layers.plugin.widgets.figure_table import FigureTable
from napari_xa_layers.plugin.widgets.frame_figures import FrameFigures
from napari_xa_layers.plugin.widgets.keys import Keys
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.workspace.open_run import OpenRun

_TABLE_ROWS = 3


class TraceDock(WorkDock):
    shows_regions = True

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.steps = steps = Steps(self)
        self.hint, self.spacing, self.tally = hint_label(), text_label(), text_label()
        self.pen = Pen(self, steps, self._redraw, mends_masks=True)
        self.history = History(self, steps, self.pen)
        self.calibrator = Calibrator(self, steps, self._redraw)
        self.painting = Painting(self, self._show_state)
        self.masking = Masking(self, steps, self._show_state)
        self.other_masks = OtherMasks(self, steps)
        self.proposals = Proposals(self, steps, self.pen)
        self.region_form = RegionForm(self)
        self.files = Files(self, steps, self.other_masks.import_layer)
        self.figures = FrameFigures(
            self,
            FigureTable(["local_cnr", "global_cnr", "noise_cnr", "stretches_lost"], _TABLE_ROWS),
            kinds=("original", "vessel", "other"),
        )
        self.finish_button = button(
            "Finish",
            "End this trace, so that the next click starts another (Enter or right-click).",
            steps.queued(self._finish),
        )
        self.delete_button = button(
            "Delete trace",
            "Delete the selected trace, or else the last (Del). Right-click selects one.",
            steps.queued(self.pen.delete),
        )
        self.export_button = export_button(self, PAIRS)
        actions = {key: steps.queued(act) for key, act in self._shortcuts().items()}
        self._keys = Keys(self, actions, lambda: self.regions_are_wanted)
        self.masking.layer.on_added = self._keys.bind_to
        self.overlay = Overlay(self, lambda: self.pen.selected, self._marks, self._keys.bind_to)
        grab = partial(grab_trace, self.pen, inserts=True)
        self._pointer = Pointer(
            self,
            steps,
            self.pen,
            self.calibrator,
            self._click,
            grab,
            self.overlay.points_soon.request,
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
        self.calibrator.edges.show([])
        self.painting.layer.own.remove()
        self.masking.layer.own.remove()

    def _lay_out(self) -> None:
        legend, proposals, masking = text_label(LEGEND), self.proposals, self.masking
        legend.setTextFormat(Qt.TextFormat.RichText)
        self.more = folded(
            "Names and more tools",
            "Name vessels, carry traces to other frames, and the masked view.",
            row("Vessel", self.pen.name, self.pen.snap),
            row(self.finish_button, self.delete_button, masking.delete_button),
            row(proposals.tree_button, masking.view_button),
            row(proposals.carry_button, proposals.reach),
            row(proposals.previous_button, proposals.next_button),
        )
        self._tools = column(
            row(proposals.filled_button, masking.propose_button, masking.all_button),
            masking.tool_row,
            row(
                proposals.accept_button,
                proposals.reject_button,
                self.history.undo_button,
                self.history.redo_button,
            ),
            row(
                self.export_button,
                self.next_step_button("Measure contrast"),
                self.next_step_button("Measure lumen"),
            ),
            self.calibrator.widget,
            self.more,
            self.figures.widget,
            self.spacing,
            self.tally,
            legend,
            self.painting.widget,
            self.region_form.widget,
            self.other_masks.widget,
            self.files.widget,
        )
        self.body.addWidget(self.hint)
        self.body.addWidget(self._tools)
        self.body.addStretch()

    def _click(self, press: Press) -> None:
        if self.masking.tool == REMOVE and press.is_left:
            self.masking.remove_at(press)
        else:
            trace_with(self.pen, press)

    def _shortcuts(self) -> dict[Any, Any]:
        proposals = self.proposals
        return {
            "Enter": self._finish,
            "Escape": self._finish,
            "Delete": self.pen.delete,
            "Backspace": self.pen.delete,
            **self.history.keys,
            **self.masking.keys,
            "M": self.masking.propose,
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
        self.masking.choose(TRACE)

    def _redraw(self) -> None:
        self.overlay.refresher.request()
        self._show_state()

    def _marks(self) -> list[Mark]:
        index, pen = self.session.frame_index, self.pen
        marks = [
            (
                np.array(point),
                colour_of(trace, pen.selected),
                trace.vessel if number == len(trace.points) - 1 else "",
            )
            for trace in self.session.require_current().annotations.frame(index).traces
            for number, point in enumerate(trace.points)
        ]
        begun = [pen.start] if pen.start is not None and pen.frame == index else []
        begun += [] if self._pointer.dragged_to is None else [self._pointer.dragged_to]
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
        count, unreviewed = len(work.frames), len(work.unreviewed_frames)
        tally = f"{count} frame{'s' * (count != 1)} annotated"
        self.tally.setText(f"{tally}, {unreviewed} unreviewed." if unreviewed else f"{tally}.")
        self.delete_button.setEnabled(bool(frame.traces) or is_begun)
        self.masking.delete_button.setEnabled(bool(frame.mask))
        self.history.show()
        self.proposals.carry_button.setEnabled(bool(frame.traces))
        for control in (self.proposals.accept_button, self.proposals.reject_button):
            control.setEnabled(frame.awaits_review)
        for control in (self.proposals.previous_button, self.proposals.next_button):
            control.setEnabled(count > 0)

    def _next_step(self, current: OpenRun) -> str:
        work, pen = current.annotations, self.pen
        frame = work.frame(self.session.frame_index)
        hints = (
            (self.calibrator.is_waiting, self.calibrator.hint),
            (self.painting.layer.mode, self.painting.hint),
            (self.masking.tool != TRACE, TOOLS[self.masking.tool][2]),
            (pen.start is not None, "Click a second point further along the vessel."),
            (pen.is_tracing, "Click to go on along the vessel, or press Enter to finish."),
            (pen.selected, "Name this trace, drag it, or press Del."),
            (
                frame.awaits_review,
                "Check the proposal and correct it, then Accept (A) or Reject (R).",
            ),
            (
                current.run.calibration is None and frame.needs_spacing,
                "CNR needs the pixel spacing, which this run lacks. Open Calibration below.",
            ),
            (
                frame.foreground and not (frame.needs_spacing or frame.background),
                "Now paint some background.",
            ),
            (work.unreviewed_frames, "Some frames are unreviewed; they are pink on the timeline."),
            (frame.is_measurable, "Mask or trace more frames, or go on to measure."),
        )
        first = "Go to a well-filled frame (W). Propose its mask (M), or click along a vessel."
        return next((hint for applies, hint in hints if applies), first)
