"""Follow an artery through the run, and read its velocity and TIMI frame count."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QLabel, QLineEdit, QWidget

from napari_xa_layers.annotation.model import MAX_NAME_LENGTH
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.measurement.flow.artery_flow import Flow
from napari_xa_layers.measurement.flow.page import write_flow_page, write_time_map
from napari_xa_layers.measurement.flow.table import (
    change_since_accepted,
    describe_flow,
    flow_sentences,
)
from napari_xa_layers.measurement.patient.findings import finding_rows
from napari_xa_layers.plugin.flow.drawing import Drawing
from napari_xa_layers.plugin.flow.plots import FlowPlots
from napari_xa_layers.plugin.widgets.controls import (
    ask_new_file,
    button,
    column,
    folded,
    main_button,
    menu_button,
    note_area,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import FLOW, Dock
from napari_xa_layers.plugin.widgets.review import deciding, show_next_proposal
from napari_xa_layers.plugin.widgets.run_form import RunForm
from napari_xa_layers.plugin.widgets.tool_controls import history_buttons, tool_hint
from napari_xa_layers.plugin.widgets.tool_marks import ToolMarks

_FILTERS = {".png": "Pictures (*.png *.pdf *.svg)", ".csv": "Tables (*.csv)"}


class FlowDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, FLOW)
        scope, session = self.scope, self.session
        self.tool = tool = session.tools.flow
        self._was_in_view = False
        self.hint, self.notes, self.run_form = tool_hint(scope), text_label(), RunForm(scope)
        self.arteries = shrinkable(QComboBox())
        self.arteries.setToolTip("The arteries that are measured in this run.")
        self.arteries.activated.connect(lambda at: session.queue(partial(self._choose, at)))
        self.plots, self.drawing, self.marks = FlowPlots(scope), Drawing(scope), ToolMarks(scope)
        self._make_buttons()
        self._controls = column(
            row(self.find_button, self.map_button, self.export_button),
            row(self.accept_button, self.reject_button, *history_buttons(scope)),
            self.arteries,
            self._make_figures(),
            note_area(self.notes, lines=3),
            self.plots.widget,
            folded(
                "Name, rate and spacing",
                "The counts need the frame rate, and the velocity the spacing too.",
                row("Vessel", self.name),
                row(self.reset_button, self.delete_button),
                self.run_form.widget,
            ),
        )
        scope.listen(self._follow_view, session.view_changed)
        scope.listen(self._show, tool.measured)
        scope.on_close(partial(tool.set_shown, False))
        self.start(self._controls, hint=self.hint, own_tool=tool)
        self._show()

    def _make_buttons(self) -> None:
        queued, tool = self.session.queued, self.tool
        self.find_button = main_button(
            "Find arteries",
            "Propose the main arteries from the ostium to their landmarks, and time them.",
            queued(tool.find_arteries),
        )
        self.map_button = menu_button(
            "Map",
            "Colour the vessels by time.",
            {
                "Arrival in the tree": queued(tool.map_arrival),
                "Time to peak, for dsa": queued(tool.map_time_to_peak),
                "No map": queued(tool.hide_map),
            },
        )
        self.export_button = menu_button(
            "Export",
            "Save a picture or a table.",
            {
                "Page for this artery…": queued(self.save_page),
                "Curves of this artery…": queued(self.save_curves),
                "Table of all measurements…": queued(self.save_table),
                "Picture of the map…": queued(self.save_map),
            },
        )
        self.accept_button = button(
            "Accept",
            "Mark this artery as reviewed, and go to the next proposal.",
            deciding(self.session, "Accept", self._on_show, partial(self._review, tool.accept)),
        )
        self.reject_button = button(
            "Reject",
            "Delete this proposal, and go to the next.",
            deciding(self.session, "Reject", self._on_show, partial(self._review, tool.delete)),
        )
        self.delete_button = button(
            "Delete artery", "Delete this artery (Del).", queued(tool.delete)
        )
        self.reset_button = button(
            "Reset frames",
            "Go back to the proposed first and last frame.",
            queued(partial(tool.set_frames, first_frame=None, last_frame=None)),
        )
        self.name = QLineEdit()
        self.name.setMaxLength(MAX_NAME_LENGTH)
        self.name.setToolTip("LAD, LCx or RCA. The LAD's corrected count is divided by 1.7.")
        self.name.editingFinished.connect(self._rename)

    def _make_figures(self) -> QWidget:
        widget = QWidget()
        form = QFormLayout(widget)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(1)
        self.values = {title: QLabel() for title, _ in describe_flow(None)}
        for title, label in self.values.items():
            label.setStyleSheet("font-weight: bold")
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            form.addRow(title, label)
        return widget

    def save_page(self) -> None:
        self._save("flow.png", partial(write_flow_page, flow=self._flow(), overwrite=True))

    def save_curves(self) -> None:
        flow = self._flow()
        self._save("curves.csv", lambda path: write_csv(path, flow.density_rows(), overwrite=True))

    def save_table(self) -> None:
        self._flow()
        case = self.session.require_current().case
        self._save("flow.csv", lambda path: write_csv(path, finding_rows(case), overwrite=True))

    def save_map(self) -> None:
        if (times := self.tool.time_map) is None:
            raise InputError("Choose a map first.")
        run = self.session.require_current().run
        self._save("map.png", partial(write_time_map, run=run, times=times, overwrite=True))

    def _on_show(self) -> tuple[int, str] | None:
        chosen, is_blank = self.tool.chosen, self.tool.is_measuring or self.plots.are_pictures_due
        is_blank &= bool(
            (figures := self.tool.figures) and figures.has_frames
        )  # else none will come
        return None if chosen is None or is_blank else (chosen[0], chosen[1].id)

    def _review(self, decide: Callable[[], None]) -> None:
        was_proposed = self.tool.chosen and not self.tool.chosen[1].reviewed
        decide()
        if was_proposed:
            show_next_proposal(self.session)

    def _flow(self) -> Flow:
        if self.tool.flow is None:
            raise InputError("No artery is followed yet.")
        return self.tool.flow

    def _save(self, ending: str, write: Callable[[Path], object]) -> None:
        name, session = f"{self.session.require_current().run.run_id}-{ending}", self.session
        if path := ask_new_file(self, "Save", name, _FILTERS[Path(ending).suffix]):
            session.jobs.start(
                lambda _: write(path), lambda _: session.say(f"Saved {path.name}."), "Exporting…"
            )

    def _choose(self, position: int) -> None:
        for index, flow in self.tool.flows[position : position + 1]:
            self.tool.show_whole(index, flow.id)

    def _rename(self) -> None:
        if self.name.isModified():
            self.name.setModified(False)
            self.session.queue(partial(self.tool.rename, self.name.text()))

    def _follow_view(self) -> None:
        """A close-up of a lesion would hide most of the artery."""
        is_in_view = FLOW in self.session.in_view
        if is_in_view and not self._was_in_view and self.tool.chosen:
            self.session.look_wanted.emit(None)
        self._was_in_view = is_in_view
        self.tool.set_shown(is_in_view)

    def _show(self) -> None:
        flows, chosen, figures = self.tool.flows, self.tool.chosen, self.tool.figures
        titles = [
            f"{flow.trace.vessel or 'Artery'}, traced in frame {index}"
            + ("" if flow.reviewed else " (proposed)")
            for index, flow in flows
        ]
        is_opening = self.session.source and not self.session.current
        set_entries(
            self.arteries,
            titles or ["Opening the run…" if is_opening else "Nothing is measured"],
            flows.index(chosen) if chosen else 0,
        )
        for title, value in describe_flow(figures):
            self.values[title].setText(value)
        self.notes.setText(" ".join(flow_sentences(figures)) if figures else "")
        if not self.name.isModified():
            self.name.setText(figures.vessel if figures else "")
        is_proposed = bool(chosen and not chosen[1].reviewed)
        self._controls.setEnabled(self.session.current is not None)
        has_changed = bool(self.tool.flow and change_since_accepted(self.tool.flow))
        has_frames = bool(figures and figures.has_frames)
        self.accept_button.setEnabled((is_proposed and has_frames) or has_changed)
        self.reject_button.setEnabled(is_proposed)
        for control in (self.delete_button, self.reset_button, self.name, self.plots.widget):
            control.setEnabled(chosen is not None)
