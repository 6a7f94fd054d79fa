"""Click above and below a narrowing, and read its diameters and percent stenosis."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QComboBox

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.measurement.lumen.differences import compare_lesion
from napari_xa_layers.measurement.lumen.heartbeat import EndDiastole, end_diastolic_frames
from napari_xa_layers.measurement.lumen.lesion_page import write_lesion_page
from napari_xa_layers.measurement.lumen.readings import Reading
from napari_xa_layers.measurement.lumen.segments import SEGMENT_WORDS, place_words
from napari_xa_layers.measurement.lumen.table import accepted_sentences, lumen_sentences
from napari_xa_layers.measurement.patient.findings import finding_rows
from napari_xa_layers.plugin.export.dialog import show_export
from napari_xa_layers.plugin.lumen.drawing import Drawing
from napari_xa_layers.plugin.lumen.figures import LesionFigures
from napari_xa_layers.plugin.lumen.plot import LumenPlot
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.calibration_form import CalibrationForm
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
from napari_xa_layers.plugin.widgets.dock import LUMEN, Dock
from napari_xa_layers.plugin.widgets.own_layer import UNREVIEWED_COLOUR
from napari_xa_layers.plugin.widgets.review import deciding, show_next_proposal
from napari_xa_layers.plugin.widgets.tool_controls import (
    PenOptions,
    history_buttons,
    tool_button,
    tool_hint,
)
from napari_xa_layers.plugin.widgets.tool_marks import ToolMarks
from napari_xa_layers.vessels.lumen.result import LumenCorrections
from napari_xa_layers.workspace.tools.masking import go_to_next_of

_CONTRAST_TOO = (
    "Use this trace for contrast too",
    "Also measure the CNR around the chosen trace, together with the frame's other marks.",
)


class LumenDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, LUMEN)
        scope, session = self.scope, self.session
        self.tool = tool = session.tools.lumen
        self._plotted: Reading | None = None
        self._was_in_view = False
        self.hint, self.notes, self.at_cursor = tool_hint(scope), text_label(), text_label(" ")
        self.changes = text_label()
        self.changes.setStyleSheet(f"color: {UNREVIEWED_COLOUR}")
        self.changes.hide()
        self.pen_options = PenOptions(scope, tool, _CONTRAST_TOO)
        self.calibration = CalibrationForm(scope)
        self.figures = LesionFigures()
        self.lesions = shrinkable(QComboBox())
        self.lesions.setToolTip(
            "The lesions of this frame; along each trace, the worst comes first."
        )
        self.lesions.activated.connect(self._choose_reading)
        self.plot = LumenPlot(
            scope, tool.point_at, lambda *drag: session.queue(partial(tool.move_stretch, *drag))
        )
        self.drawing, self.marks = Drawing(scope), ToolMarks(scope)
        self._make_buttons()
        self._controls = column(
            row(self.find_button, self.find_here_button, self.diastole_button),
            row(self.accept_button, self.reject_button, *history_buttons(scope)),
            row(self.beat_button, self.calliper_button, self.export_button),
            self.lesions,
            row("Segment", self.segment),
            self.figures,
            self.plot.widget,
            self.at_cursor,
            note_area(self.changes, self.notes, lines=4),
            folded(
                "Edit and name",
                "Drag a wall or the whole line in the image, or the lesion's ends in the plot.",
                row(self.reference_button, self.reset_button, self.delete_button),
                self.pen_options.widget,
            ),
            self.calibration.widget,
        )
        scope.listen(self._follow_view, session.view_changed)
        scope.listen(self._show_readings, tool.measured, session.current_changed)
        scope.listen(self._show_cursor, tool.cursor_moved)
        scope.on_close(partial(tool.set_shown, False))
        self.start(self._controls, hint=self.hint, own_tool=tool)
        self.plot.show(None, None, "Diameter along the vessel")
        self._show_readings()

    def _make_buttons(self) -> None:
        queued, tool = self.session.queued, self.tool
        self.find_button = main_button(
            "Find lesions",
            "Search the whole run, and propose the lesions that show in several frames.",
            queued(tool.find_in_run),
        )
        self.find_here_button = button(
            "In this frame", "Propose the lesions of this frame alone.", queued(tool.find_in_frame)
        )
        self.accept_button = button(
            "Accept",
            "Mark the chosen trace as reviewed, store its values, and go to the next proposal.",
            deciding(self.session, "Accept", self._on_show, partial(self._review, accept=True)),
        )
        self.reject_button = button(
            "Reject",
            "Delete the chosen proposal, and go to the next. Or take back an accepted lesion "
            "that the fit no longer lists.",
            deciding(self.session, "Reject", self._on_show, partial(self._review, accept=False)),
        )
        self.segment = shrinkable(QComboBox())
        self.segment.setToolTip("The chosen lesion's segment, with its SYNTAX number.")
        self.segment.setMaxVisibleItems(len(SEGMENT_WORDS) + 2)
        self._segments = [""]
        self.segment.activated.connect(
            lambda at: self.session.queue(partial(tool.set_segment, self._segments[at]))
        )
        self.beat_button = button(
            "Over the heartbeat",
            "Measure this lesion in the frames around this one, and give the median and the SD.",
            queued(tool.follow_over_heartbeat),
        )
        self.calliper_button = tool_button(
            self.scope,
            tool.callipers,
            "Calliper",
            "Measure a distance between two clicks. Drag an end to move it; right-click to delete.",
        )
        self.diastole_button = button(
            "End-diastole ›",
            "Go to the next frame at an R wave of the ECG. Without an ECG, it is estimated.",
            queued(self._go_to_diastole),
        )
        self.reference_button = button(
            "Set reference",
            "Choose the healthy stretches yourself; then drag them in the plot.",
            queued(tool.set_reference),
        )
        self.reset_button = button(
            "Reset",
            "Drop your edits of this vessel's walls, lesion ends and reference.",
            queued(partial(tool.correct, LumenCorrections())),
        )
        self.delete_button = button(
            "Delete trace", "Delete the chosen trace (Del).", queued(tool.delete)
        )
        self.export_button = menu_button(
            "Export",
            "Save this lesion's page, a table of all lesions, or a picture.",
            {
                "Page for this lesion…": queued(self.save_page),
                "Table of all lesions…": queued(self.save_table),
                "Picture or film…": self.session.guarded(partial(show_export, self.scope)),
            },
        )

    def save_page(self) -> None:
        reading, lumen, lesion = self.tool.require_lesion()
        run, index = self.session.require_current().run, self.session.frame_index
        name, vessel = (
            f"{run.run_id}-frame-{index}-lesion.pdf",
            place_words(reading.trace.vessel, reading.segment),
        )
        if path := ask_new_file(self, "Save the lesion's page", name, "Page (*.pdf *.png *.svg)"):

            def write(_progress: Progress) -> str:
                page = path, run, index, lumen, lesion, reading.heartbeat
                cautions = [] if reading.trace.reviewed else ["Proposed, and not reviewed."]
                cautions += [*accepted_sentences(reading), *run.notes, *run.cautions]
                write_lesion_page(*page, vessel=vessel, cautions=cautions, overwrite=True)
                return f"Saved {path.name}. {describe_blanking(run)}"

            self.session.jobs.start(write, self.session.say, "Exporting…")

    def save_table(self) -> None:
        case = self.session.require_current().case
        if not any(f.lumen_traces or f.callipers for f in case.annotations.frames.values()):
            raise InputError("Nothing is measured yet.")
        name = f"{case.run.run_id}-lesions.csv"
        if path := ask_new_file(self, "Save the lesions", name, "Tables (*.csv)"):
            self.session.jobs.start(
                lambda progress: write_csv(path, finding_rows(case, progress), overwrite=True),
                lambda _: self.session.say(f"Saved {path.name}."),
                "Exporting…",
            )

    def _on_show(self) -> tuple[int, str] | None:
        trace = self.tool.selected
        return (
            (self.session.frame_index, trace.id) if trace and not self.tool.is_measuring else None
        )

    def _review(self, *, accept: bool) -> None:
        trace = self.tool.selected
        self.tool.review(accept=accept)
        if trace and not trace.reviewed:
            self.session.edits.add(partial(show_next_proposal, self.session))

    def _go_to_diastole(self) -> None:
        def go(found: EndDiastole) -> None:
            if found.frames:
                go_to_next_of(self.session, found.frames)
            self.session.say(found.describe(), is_complaint=not found.frames)

        find = partial(end_diastolic_frames, self.session.require_current().case)
        self.session.edits.compute(find, go, "Finding end-diastole…")

    def _choose_reading(self, position: int) -> None:
        if position < len(self.tool.readings):
            reading = self.tool.readings[position]
            self.session.queue(partial(self.tool.choose, reading.trace.id, reading.number))
            self.session.edits.add(partial(self.tool.look_at, [reading.place]))

    def _follow_view(self) -> None:
        """The walls are fitted to the frame, so that is what they are shown on."""
        is_in_view = LUMEN in self.session.in_view
        if is_in_view and not self._was_in_view and self.session.current:
            self.session.canvas.bring_to_view(self.session.source)
        self._was_in_view = is_in_view
        self.tool.set_shown(is_in_view)

    def _show_readings(self) -> None:
        current, readings, reading = self.session.current, self.tool.readings, self.tool.reading
        lumen, lesion = (reading.lumen, reading.lesion) if reading else (None, None)
        titles, is_measuring = [*map(_title, readings)], self.tool.is_measuring
        if is_measuring or (self.session.source and not current):
            titles.append("Measuring…")
        position = readings.index(reading) if reading else len(titles) - 1
        set_entries(self.lesions, titles or ["Nothing is measured in this frame"], max(position, 0))
        self._controls.setEnabled(current is not None)
        for control in (self.beat_button, self.reference_button):
            control.setEnabled(lesion is not None)
        # A click that comes too early gets an answer, where a disabled button would lose it.
        is_due = is_measuring and not present(self.tool.selected).reviewed
        self.accept_button.setEnabled(self.tool.can_accept or is_due)
        self.reject_button.setEnabled(self.tool.can_reject or is_due)
        self.reset_button.setEnabled(bool(lumen and lumen.corrections))
        self._show_segment(reading)
        if reading is self._plotted:
            return
        self._plotted = reading
        self.figures.show_lesion(lumen, lesion, reading.heartbeat if reading else None)
        self.plot.show(lumen, lesion, "Diameter along the vessel")
        self.changes.setText("\n".join(accepted_sentences(reading) if reading else []))
        self.changes.setVisible(bool(self.changes.text()))
        notes = [reading.problem] if reading else []
        if lumen:
            notes += ["Edited by you."] if lumen.corrections else []
            notes += [*lumen_sentences(lumen, lesion), lumen.describe_unit()]
        self.notes.setText("\n".join(filter(None, notes)))
        self.at_cursor.setText(" ")

    def _show_segment(self, reading: Reading | None) -> None:
        """Earlier releases took any text as a segment, and that stays on the list."""
        segment = reading.segment if reading else ""
        self._segments = [*dict.fromkeys(["", *SEGMENT_WORDS, segment])]
        titles = [f"{place_words('', one)} ({one})" for one in self._segments[1:]]
        set_entries(self.segment, ["not named", *titles], self._segments.index(segment))
        self.segment.setEnabled(reading is not None)

    def _show_cursor(self) -> None:
        reading, at = self.tool.reading, self.tool.cursor
        if reading and (lumen := reading.lumen) and at is not None:
            self.plot.view.cursor.setValue(lumen.along[at])
            width = lumen.reasons[at] or f"{lumen.diameter[at]:.2f} {lumen.unit} wide"
            doubt = ", doubtful" if lumen.doubts[at] else ""
            self.at_cursor.setText(f"{lumen.along[at]:.1f} {lumen.unit} along: {width}{doubt}")


def _title(reading: Reading) -> str:
    return f"{reading.title} (changed)" if compare_lesion(reading).differs else reading.title
