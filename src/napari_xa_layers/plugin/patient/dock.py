"""A patient's views, the worksheet of their findings, and the report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args

from qtpy.QtCore import QSignalBlocker, QTimer
from qtpy.QtWidgets import QComboBox, QLineEdit, QSizePolicy, QTabWidget

from napari_xa_layers.annotation.model import MAX_NAME_LENGTH, Phase
from napari_xa_layers.core.calibration import Calibration, parse_spacing
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress, part_of
from napari_xa_layers.core.run import parse_frame_rate
from napari_xa_layers.measurement.patient.summary import Summary
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet
from napari_xa_layers.plugin.patient.beside import Beside
from napari_xa_layers.plugin.patient.summary_form import SummaryForm
from napari_xa_layers.plugin.patient.thumbnails import Thumbnails
from napari_xa_layers.plugin.patient.worksheet_table import WorksheetTable
from napari_xa_layers.plugin.widgets.controls import (
    ask_new_file,
    button,
    column,
    main_button,
    may_replace,
    note_area,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import FLOW, LUMEN, PATIENT, Dock, show_dock
from napari_xa_layers.plugin.widgets.open_buttons import open_buttons
from napari_xa_layers.plugin.widgets.review import show_next_proposal
from napari_xa_layers.plugin.widgets.run_form import plane_box, spacing_text
from napari_xa_layers.workspace.view import View

_PHASES = get_args(Phase)
_NOT_GROUPED = "Each run counts as a patient of its own, until you press Group."
_REFRESH_MS = 50
_OTHER_WINDOWS_MS = 2000


class PatientDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, PATIENT)
        scope, session = self.scope, self.session
        self.shelf, self.sheet = session.shelf, Worksheet([])
        self._proposal_number = -1
        self.thumbnails, self.beside = Thumbnails(scope), Beside(scope)
        self.table = WorksheetTable(lambda line: session.guarded(partial(self.go_to, line))())
        self.cautions = text_label()
        self._make_fields()
        self._make_buttons()
        self._open_buttons = open_buttons(scope)
        self.summary, self.tabs = SummaryForm(scope), QTabWidget()
        joining = row(self.propose_button, self.join_button, self.part_button)
        self.tabs.addTab(column(joining, self.table), "Readings")
        self.tabs.addTab(self.summary.widget, "Summary")
        self.tabs.currentChanged.connect(self._open_a_view)
        self._controls = column(
            row(self.thumbnails.patients, self.group_button, self.ungroup_button),
            self.matches,
            self.thumbnails.list,
            row(self.study_id, self.phase),
            row(self.rate, self.spacing, self.plane),
            self.beside.widget,
            row(self.find_button, self.review_button, self.report_button),
            self.tabs,
            note_area(self.cautions, lines=2),
        )
        self.body.addWidget(self._open_buttons)
        self.body.addWidget(self._controls, 1)
        scope.soon(self._show, self.shelf.changed, session.view_changed, delay_ms=_REFRESH_MS)
        scope.on_close(partial(self.shelf.set_shown, False))
        watch = QTimer(self)
        watch.timeout.connect(lambda: self.shelf.catch_up())
        watch.start(_OTHER_WINDOWS_MS)
        self.start()
        self.shelf.set_shown(True)
        self._show()

    def _make_fields(self) -> None:
        self.study_id, self.rate = QLineEdit(), QLineEdit()
        self.study_id.setMaxLength(MAX_NAME_LENGTH)
        self.study_id.setPlaceholderText("Study ID")
        self.study_id.setToolTip("Your own code for this patient. It is printed, so use no name.")
        self.rate.setPlaceholderText("Frames per s")
        self.rate.setToolTip("The frame rate of this patient's runs whose files give none.")
        self.spacing, self.plane = QLineEdit(), plane_box()
        self.spacing.setPlaceholderText("Spacing (mm)")
        self.spacing.setToolTip(
            "The pixel spacing of this patient's runs whose files give none, if their frames are "
            "of this view's size. Those that were calibrated on a catheter or a line keep theirs."
        )
        self.plane.native.activated.connect(
            self.session.guarded(lambda: self._type_spacing(self.spacing.text()))
        )
        for field, commit in (
            (self.study_id, self._type_study_id),
            (self.rate, self._type_rate),
            (self.spacing, self._type_spacing),
        ):
            field.editingFinished.connect(
                self.session.guarded(partial(self._commit, field, commit))
            )
            field.returnPressed.connect(field.clearFocus)  # or shortcuts get typed
        self.matches = shrinkable(QComboBox())
        self.matches.setToolTip(
            "These have this patient's ID or name, but their files do not prove that they are the "
            "same person. Choose one to group it with this patient."
        )
        self.matches.activated.connect(self.session.guarded(self._group_with_match))
        self._match_keys: list[str] = []
        self.phase = shrinkable(QComboBox())
        self.phase.setToolTip(
            "Whether the selected views were made before or after an intervention."
        )
        self.phase.activated.connect(self.session.guarded(self._choose_phase))

    def _make_buttons(self) -> None:
        guarded = self.session.guarded
        self.group_button = button(
            "Group",
            "Say that the selected runs are one patient's. Unless you select several, this "
            "groups all that are shown of the folder.",
            guarded(self._group),
        )
        self.ungroup_button = button(
            "Ungroup",
            "Take the selected runs out of this patient's group. With none selected, all go back "
            "to what their files say.",
            guarded(lambda: self.shelf.ungroup(self.thumbnails.selected or self.thumbnails.views)),
        )
        for control in (self.group_button, self.ungroup_button):
            control.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.find_button = main_button(
            "Measure all",
            "Propose lesions and flow values in every view, beside what you have measured.",
            guarded(self.shelf.propose_findings),
        )
        self.review_button = button(
            "Review ›",
            "Go to the next proposed lesion or flow value.",
            guarded(partial(show_next_proposal, self.session)),
        )
        self.report_button = button(
            "Report…", "Save this patient's report and spreadsheet.", guarded(self.save_report)
        )
        self.propose_button = button(
            "Same lesion?",
            "Select the next readings that may be one lesion, and show two of them side by side.",
            guarded(self._show_proposed_join),
        )
        self.join_button = button(
            "Join",
            "Mark the selected readings as one lesion. Each stays in the list.",
            guarded(self._join),
        )
        self.part_button = button(
            "Part",
            "Take the selected readings out of their joined lesion.",
            guarded(lambda: self.shelf.part(self.table.selected)),
        )

    def go_to(self, line: Line) -> None:
        session, row = self.session, line.row

        def show() -> None:
            session.go_to_frame(row["frame"])
            if row["kind"] == "flow":
                session.tools.flow.show_whole(row["frame"], row["trace"])
            elif "trace" in row:
                session.tools.lumen.choose(row["trace"], (row.get("lesion") or 1) - 1)
                places = [(row["at_row"], row["at_column"])] if row["kind"] == "lesion" else []
                session.tools.lumen.look_at(places)
            else:
                session.look_wanted.emit(None)

        show_dock(session.viewer, FLOW if row["kind"] == "flow" else LUMEN)
        session.opener.show_view(self.shelf.view_of(line), show)

    def save_report(self) -> None:
        self.summary.save_conclusion()
        self.shelf.require_all_read()
        views = self.shelf.patient_views
        if self.shelf.is_busy:
            raise InputError("The views are still being measured; wait for that, or cancel it.")
        first = next((view.work.run_fingerprint[:10] for view in views if view.work), "")
        path = ask_new_file(self, "Save the report", f"report-{first}.html", "Reports (*.html)")
        if path is None or not may_replace([path.with_suffix(".csv")]):
            return
        self.shelf.catch_up(partial(self._write_report, path, self.shelf.chosen))

    def _write_report(self, path: Path, chosen: View | None) -> None:
        if chosen is not self.shelf.chosen:
            raise InputError("Another run was chosen meanwhile, so no report was written.")
        views, model = self.shelf.patient_views, self.session.model
        unread_count = self.shelf.unread_count

        def write(progress: Progress) -> str:
            from napari_xa_layers.study.patients.patient_report import (
                illustrated_findings,
                save_patient_report,
            )

            shares = [(n / len(views), (n + 1) / len(views)) for n in range(len(views))]
            findings = [
                illustrated_findings(view.case(model), part_of(progress, *share))
                for view, share in zip(views, shares, strict=True)
            ]
            page, table = save_patient_report(path, Worksheet(findings, unread_count))
            return f"Saved {page.name}, which any browser shows and prints, and {table.name}."

        self.session.jobs.start(write, self.session.say, "Writing the report…")

    def _commit(self, field: QLineEdit, commit: Callable[[str], None]) -> None:
        if field.isModified():
            field.setModified(False)
            commit(field.text().strip())

    def _type_study_id(self, text: str) -> None:
        selected = self.thumbnails.selected
        self.shelf.group(selected if selected[1:] else self.shelf.patient_views, text)

    def _type_rate(self, text: str) -> None:
        if text:
            self.shelf.set_frame_rate(parse_frame_rate(text))

    def _type_spacing(self, text: str) -> None:
        if not (text and (chosen := self.shelf.chosen)):
            return
        typed, views = (
            Calibration.typed(parse_spacing(text), self.plane.value),
            self.shelf.views_for_spacing,
        )

        def apply() -> None:
            if self.session.tools.calibrator.is_meant(typed):
                self.shelf.set_spacing(typed)

        # Only an open run can tell whether the number is a slip.
        self.session.opener.show_view(chosen if chosen in views else views[0], apply)

    def _open_a_view(self, _tab: int) -> None:
        views = self.shelf.patient_views
        if views and not any(view.opened for view in views):
            self.session.opener.show_view(views[0])

    def _choose_phase(self) -> None:
        self.shelf.set(self._selected_views(), phase=_PHASES[self.phase.currentIndex()])

    def _selected_views(self) -> list[View]:
        if not (views := self.thumbnails.selected):
            raise InputError("Select the views first; hold Ctrl to select several.")
        return views

    def _group(self) -> None:
        selected = self.thumbnails.selected
        # A run that is still open from elsewhere is not of the folder that is listed.
        shown = [view for view in self.thumbnails.views if view.is_listed] or self.thumbnails.views
        self.shelf.group(selected if selected[1:] else shown)

    def _group_with_match(self) -> None:
        key = [None, *self._match_keys][self.matches.currentIndex()]
        if key in self.shelf.possible_matches:
            self.shelf.group_with(key)

    def _join(self) -> None:
        self.shelf.join(self.table.selected)
        self.beside.show_view(None)

    def _show_proposed_join(self) -> None:
        self._proposal_number = (self._proposal_number + 1) % len(self.sheet.proposed_joins)
        first, second, *_ = lines = self.sheet.proposed_joins[self._proposal_number]
        self.table.select(lines)
        self.go_to(first)
        self.beside.show_view(self.shelf.view_of(second), second.row["frame"])

    def _show(self) -> None:
        shelf, is_alone = self.shelf, set(self.session.in_view) <= {PATIENT}
        views, self.sheet = shelf.patient_views, shelf.worksheet
        for widget in (self.status_area.widget, self._open_buttons):  # the other docks have these
            widget.setVisible(is_alone)
        self._controls.setEnabled(bool(shelf.views))
        self.thumbnails.show()
        self.beside.list_views()
        self.summary.show(summary := Summary(self.sheet))
        self.table.show_worksheet(summary)
        is_loose = shelf.chosen in shelf.groups.get(None, ())
        notes = [_NOT_GROUPED] if is_loose and self.thumbnails.views[1:] else []
        notes += [summary.describe_counts(), *self.sheet.cautions] if self.sheet.views else []
        self.cautions.setText("\n".join(notes))
        self.group_button.setVisible(is_loose)
        study_id = next((view.identity.given for view in views if view.identity.given), "")
        self.ungroup_button.setVisible(bool(study_id or views[1:]))
        self._match_keys, titles = shelf.possible_matches, self.thumbnails.titles
        set_entries(
            self.matches, ["Same person as…", *map(titles.__getitem__, self._match_keys)], 0
        )
        self.matches.setVisible(bool(self._match_keys))
        self.propose_button.setEnabled(bool(self.sheet.proposed_joins))
        for control in (self.find_button, self.report_button):
            control.setEnabled(bool(views))
        works = [view.work for view in views if view.work]
        rates = {work.frames_per_s for work in works} - {None}
        self.rate.setEnabled(
            any(view.listing and not view.listing.has_frame_rate for view in views)
        )
        for_spacing = shelf.views_for_spacing
        given = {view.work.calibration for view in for_spacing if view.work} - {None}
        typed = given.pop() if len(given) == 1 else None
        self.spacing.setEnabled(bool(for_spacing))
        self.plane.enabled = bool(for_spacing)
        if typed and not (shelf.is_busy or self.session.jobs.shown):
            with QSignalBlocker(self.plane.native):
                self.plane.value = typed.plane
        for field, text in (
            (self.study_id, study_id),
            (self.spacing, spacing_text(typed.spacing_mm if typed else None)),
            (self.rate, f"{rates.pop():g}" if len(rates) == 1 else ""),
        ):
            if not (field.hasFocus() or shelf.is_busy):
                field.setText(text)
                field.setCursorPosition(0)
        phase = shelf.chosen.work.phase if shelf.chosen and shelf.chosen.work else ""
        set_entries(self.phase, ["before/after?", *_PHASES[1:]], _PHASES.index(phase))
