"""Mask or trace the vessels, and read their contrast."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton, QSpinBox

from napari_xa_layers.plugin.export.dialog import PAIRS, export_button
from napari_xa_layers.plugin.trace.files import Files
from napari_xa_layers.plugin.trace.masked_view import refresh_masked, show_masked
from napari_xa_layers.plugin.trace.other_masks import OtherMasks
from napari_xa_layers.plugin.trace.overlay import LEGEND, Overlay, regions_are_wanted
from napari_xa_layers.plugin.trace.painting import Painting
from napari_xa_layers.plugin.trace.region_form import RegionForm
from napari_xa_layers.plugin.widgets.calibration_form import CalibrationForm
from napari_xa_layers.plugin.widgets.controls import (
    ask_file,
    button,
    column,
    folded,
    menu_button,
    row,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import CONTRAST, LUMEN, TRACE, Dock
from napari_xa_layers.plugin.widgets.figure_table import FigureTable
from napari_xa_layers.plugin.widgets.frame_figures import FrameFigures
from napari_xa_layers.plugin.widgets.tool_controls import (
    PenOptions,
    history_buttons,
    tool_button,
    tool_hint,
)
from napari_xa_layers.plugin.widgets.tool_marks import ToolMarks
from napari_xa_layers.workspace.tools import masking

_TABLE_ROWS = 3
_USUAL_REACH, _LONGEST_REACH = 5, 50
_LESIONS_TOO = (
    "List this trace's lesions too",
    "Also measure the lumen along the selected trace, and list its narrowings among the findings.",
)


class TraceDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, TRACE)
        scope, session = self.scope, self.session
        self._shortcuts: dict[str, Callable[..., None]] = {}
        self.hint, self.spacing, self.tally = tool_hint(scope), text_label(), text_label()
        self.pen_options = PenOptions(scope, session.tools.pen, _LESIONS_TOO)
        self.undo_button, self.redo_button = history_buttons(scope)
        self.calibration, self.painting = CalibrationForm(scope), Painting(scope)
        self.other_masks, self.region_form = OtherMasks(scope), RegionForm(scope)
        self.files = Files(scope, self.other_masks.import_layer)
        table = FigureTable(["local_cnr", "global_cnr", "noise_cnr", "stretches_lost"], _TABLE_ROWS)
        self.figures = FrameFigures(scope, table, compared_only=True)
        self.export_button = export_button(scope, PAIRS)
        self.overlay, self.marks = Overlay(scope), ToolMarks(scope)
        self._make_tools()
        self._make_buttons()
        self._lay_out()
        session.keys.add(self._shortcuts, partial(regions_are_wanted, session))
        scope.on_close(partial(session.keys.remove, self._shortcuts))
        scope.listen(partial(refresh_masked, session), session.work_changed)
        changes = session.work_changed, session.frame_changed, session.tool_changed
        scope.listen(self._show_state, *changes)
        self._show_state()

    def _make_tools(self) -> None:
        scope, session = self.scope, self.session
        brushes = self.painting.painter.tools
        tracing = "Click two points on a vessel to trace it, or to add it to the mask."
        self.tool_buttons = {}
        for title, key, tool, tooltip in (
            ("Trace", "V", session.tools.pen, tracing),
            ("Remove", "D", session.tools.remover, session.tools.remover.hint),
            ("Brush", "B", brushes["paint"], "Paint what the list below names."),
            ("Eraser", "E", brushes["erase"], "Rub out what the list below names."),
        ):
            self.tool_buttons[title] = tool_button(scope, tool, title, f"{tooltip} ({key})")
            self._shortcuts[key] = session.queued(partial(session.use, tool))
        self.polygon_button = tool_button(
            scope, brushes["polygon"], "Polygon", "Click the corners of an area, and press Enter."
        )

    def _button(
        self, text: str, tooltip: str, action: Callable[..., object], key: str = ""
    ) -> QPushButton:
        """A button whose action takes the session, and waits for earlier edits."""
        queued = self.session.queued(partial(action, self.session))
        if key:
            self._shortcuts[key] = queued
        return button(text, f"{tooltip} ({key})." if key else f"{tooltip}.", queued)

    def _make_buttons(self) -> None:
        make = self._button
        self.filled_button = make(
            "Well filled",
            "Go to the best-filled frame; press again for the next best (W)",
            masking.go_to_well_filled,
        )
        self.propose_button = make(
            "Propose mask", "Find the filled vessels in this frame", masking.propose_mask, "M"
        )
        self.propose_button.setStyleSheet("font-weight: bold")
        self.all_button = make(
            "All frames", "Propose a mask for every frame that has none", masking.propose_all_masks
        )
        self.accept_button = make(
            "Accept",
            "Accept this frame's mask and traces, and go to the next proposal",
            partial(masking.review, accept=True),
            "A",
        )
        self.reject_button = make(
            "Reject",
            "Delete this frame's proposals, and go to the next frame that has some",
            partial(masking.review, accept=False),
            "R",
        )
        self.finish_button = make(
            "Finish",
            "End this trace, so that the next click starts another (Enter or right-click)",
            lambda session: session.put_tool_away(),
        )
        self.delete_button = make(
            "Delete trace",
            "Delete the selected trace, or else the last one (Del). A right-click selects a trace",
            lambda session: session.tools.pen.delete(),
        )
        self.unmask_button = make("Delete mask", "Delete this frame's mask", masking.delete_mask)
        self.tree_button = make(
            "Suggest tree",
            "Propose a named trace for every vessel that shows clearly in this frame",
            masking.suggest_tree,
            "T",
        )
        self.view_button = make(
            "Masked view",
            "Show the vessel layer inside the masks alone, for a talk. It gets no CNR",
            show_masked,
        )
        self.reach = QSpinBox()
        self.reach.setRange(1, _LONGEST_REACH)
        self.reach.setValue(_USUAL_REACH)
        self.reach.setPrefix("± ")
        self.reach.setSuffix(" frames")
        self.reach.setToolTip("How many frames to each side the mask or the traces are carried.")
        self.carry_button = make(
            "Carry to neighbours",
            "Propose this frame's mask, with your corrections, for the frames around it. In a "
            "frame without a mask, the traces are carried",
            lambda session: masking.carry(session, self.reach.value()),
            "N",
        )
        self.previous_button = make(
            "‹ Annotated",
            "Go to the previous annotated frame (comma)",
            partial(masking.go_to_annotated, direction=-1),
        )
        self.next_button = make(
            "Annotated ›",
            "Go to the next annotated frame (full stop)",
            partial(masking.go_to_annotated, direction=1),
        )

    def _ask_for_model(self) -> None:
        if path := ask_file(self, "Choose a vessel finder", "Networks (*.onnx)"):
            self.session.use_model(path)

    def _lay_out(self) -> None:
        self.model_button = menu_button(
            "Model",
            "Choose the network that finds vessels, such as one from xa-layers train.",
            {
                "Your own…": self.session.queued(self._ask_for_model),
                "The built-in one": self.session.queued(partial(self.session.use_model, None)),
            },
        )
        legend = text_label(LEGEND)
        legend.setTextFormat(Qt.TextFormat.RichText)
        self.more = folded(
            "Names and more tools",
            "Name vessels, carry masks to other frames, and the masked view.",
            self.pen_options.widget,
            row(self.finish_button, self.delete_button, self.unmask_button),
            row(self.tree_button, self.view_button),
            row(self.carry_button, self.reach),
            row(self.previous_button, self.next_button, self.model_button),
        )
        self._controls = column(
            row(self.filled_button, self.propose_button, self.all_button),
            row(*self.tool_buttons.values()),
            row("Paint", self.painting.kind, self.polygon_button),
            row(self.accept_button, self.reject_button, self.undo_button, self.redo_button),
            row(self.export_button, self.next_step_button(CONTRAST), self.next_step_button(LUMEN)),
            self.calibration.widget,
            self.more,
            self.figures.widget,
            self.spacing,
            self.tally,
            legend,
            self.region_form.widget,
            self.other_masks.widget,
            self.files.widget,
        )
        self.start(self._controls, hint=self.hint, own_tool=self.session.tools.pen)

    def _show_state(self) -> None:
        current, index = self.session.current, self.session.frame_index
        self._controls.setEnabled(current is not None)
        if current is None:
            self.spacing.setText("")
            self.tally.setText("")
            return
        work, calibration = current.annotations, current.run.calibration
        frame, is_begun = work.frame(index), bool(self.session.tools.pen.first_clicks(index))
        self.spacing.setText(f"Spacing: {calibration.describe() if calibration else 'not known'}")
        count, unreviewed = len(work.frames), len(work.unreviewed_frames)
        tally = f"{count} frame{'s' * (count != 1)} annotated"
        self.tally.setText(f"{tally}, {unreviewed} unreviewed." if unreviewed else f"{tally}.")
        self.delete_button.setEnabled(bool(frame.contrast_traces) or is_begun)
        self.unmask_button.setEnabled(bool(frame.mask))
        self.carry_button.setEnabled(bool(frame.contrast_traces or frame.mask))
        for control in (self.accept_button, self.reject_button):
            control.setEnabled(frame.has_proposed_marks)
        for control in (self.previous_button, self.next_button):
            control.setEnabled(count > 0)
