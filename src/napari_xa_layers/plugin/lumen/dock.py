"""Click above and below a narrowing, and read its diameters and percent stenosis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QComboBox

from napari_xa_layers.annotation.model import Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.measurement.heartbeat import Beat, end_diastolic_frames, follow_lesion
from napari_xa_layers.measurement.lesion_page import write_lesion_page
from napari_xa_layers.measurement.lumen_table import (
    describe_unit,
    lesion_rows,
    list_lesions,
    lumen_sentences,
)
from napari_xa_layers.plugin.lumen.calliper import CalliperTool
from napari_xa_layers.plugin.lumen.drawing import Drawing, cross, lumen_lines, ticks
from napari_xa_layers.plugin.lumen.figures import LesionFigures
from napari_xa_layers.plugin.lumen.plot import LumenPlot, Span
from napari_xa_layers.plugin.tools.calibrator import Calibrator
from napari_xa_layers.plugin.tools.history import History
from napari_xa_layers.plugin.tools.pen import Pen
from napari_xa_layers.plugin.tools.pointer import Drop, Pointer, Press, grab_trace, trace_with
from napari_xa_layers.plugin.widgets.controls import (
    ask_new_file,
    button,
    column,
    folded,
    hint_label,
    main_button,
    menu_button,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.export_dialog import show_export
from napari_xa_layers.plugin.widgets.keys import Keys
from napari_xa_layers.plugin.widgets.queue import Soon
from napari_xa_layers.plugin.widgets.work_dock import Plan, Refresher, Steps, WorkDock
from napari_xa_layers.vessels.lumen import Lumen, LumenCorrections
from napari_xa_layers.vessels.stenosis import NOT_MEASURABLE, Lesion

_DRAW_MS = 30


@dataclass(frozen=True, eq=False)
class Measured:
    #: The run as it was; a new spacing or polarity makes another.
    run: Run
    index: int
    trace: Trace
    lumen: Lumen


class LumenDock(WorkDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.steps = steps = Steps(self)
        self.measured: Measured | None = None
        self.beat: Beat | None = None
        self._cursor: int | None = None
        self._drawing_soon = Soon(self, self._draw, _DRAW_MS)
        self.hint, self.notes, self.at_cursor = hint_label(), text_label(), text_label(" ")
        self.pen = Pen(self, steps, self._refresh, mends_masks=False)
        self.history = History(self, steps, self.pen)
        self.calibrator = Calibrator(self, steps, self._refresh)
        self.calliper = CalliperTool(self, self._refresh)
        self.figures = LesionFigures()
        self.lesions = shrinkable(QComboBox())
        self.lesions.setToolTip("The lesions along this trace, worst first.")
        self.lesions.activated.connect(self._choose_lesion)
        self.plot = LumenPlot(
            self, self._point_at, lambda *drag: steps.add(partial(self._move_stretch, *drag))
        )
        self._make_buttons()
        finish, delete = self._finish, self.pen.delete
        actions: dict[Any, Callable[[], object]] = {
            "Enter": finish,
            "Escape": finish,
            "Delete": delete,
            "Backspace": delete,
            **self.history.keys,
        }
        self._keys = Keys(
            self, {key: steps.queued(act) for key, act in actions.items()}, lambda: self.is_in_view
        )
        self.drawing = Drawing(self, self._keys.bind_to)
        self._pointer = Pointer(
            self,
            steps,
            self.pen,
            self.calibrator,
            self._click,
            self._grab,
            self._drawing_soon.request,
        )
        self.viewer.mouse_move_callbacks.append(self._hover)
        changes = self.work.changed, self.work.view_changed, self.session.frame_changed
        self.refresher = Refresher(self, self._plan, *changes)
        self.listen(self.work.view_changed, self._show_original)
        self._lay_out()
        self.follow_current_run()

    @property
    def lesion(self) -> Lesion | None:
        lesions = self.measured.lumen.lesions if self.measured else ()
        return (
            lesions[min(max(self.lesions.currentIndex(), 0), len(lesions) - 1)] if lesions else None
        )

    def on_close(self) -> None:
        super().on_close()
        self._pointer.release()
        self._keys.release()
        self.measured = None
        if self.viewer:
            self.viewer.mouse_move_callbacks.remove(self._hover)
        self.drawing.show([], [])
        self.calibrator.edges.show([])

    def _make_buttons(self) -> None:
        queued = self.steps.queued
        self.beat_button = main_button(
            "Over the heartbeat",
            "Follow this lesion through the neighbouring well-filled frames.",
            queued(self.follow),
        )
        self.diastole_button = button(
            "End-diastole ›",
            "Go to the next frame at an R wave of the ECG.",
            queued(self._go_to_diastole),
        )
        self.reference_button = button(
            "Set reference",
            "Choose the healthy stretches yourself; then drag them in the plot.",
            queued(self._set_reference),
        )
        self.reset_button = button(
            "Reset",
            "Drop your corrections of this lumen.",
            queued(partial(self._correct, LumenCorrections())),
        )
        self.export_button = menu_button(
            "Export",
            "Save this lesion's page, a table of all lesions, or a picture.",
            {
                "Page for this lesion…": queued(self.save_page),
                "Table of all lesions…": queued(self.save_table),
                "Picture or film…": self.guarded(partial(show_export, self)),
            },
        )

    def _lay_out(self) -> None:
        delete = button(
            "Delete trace", "Delete the trace on show (Del).", self.steps.queued(self._delete)
        )
        self._tools = column(
            row(self.beat_button, self.calliper.button, self.export_button),
            row(self.diastole_button, self.history.undo_button, self.history.redo_button),
            self.lesions,
            self.figures,
            self.plot.widget,
            self.at_cursor,
            self.notes,
            folded(
                "Correct and name",
                "Drag a wall in the image, or the lesion's ends in the plot.",
                row(self.reference_button, self.reset_button, delete),
                row("Vessel", self.pen.name, self.pen.snap),
            ),
            self.calibrator.widget,
        )
        self.body.addWidget(self.hint)
        self.body.addWidget(self._tools)
        self.body.addStretch()

    def follow(self) -> None:
        measured, lesion = self._require_lesion()
        if lesion.reason:
            raise InputError(f"This lesion is {NOT_MEASURABLE}; try another frame.")
        annotated = self.session.require_current().annotated

        def show(beat: Beat) -> None:
            if self.measured is measured and self.lesion == lesion:
                self.beat = beat
                self._show_figures()
                self.say(f"Followed from frame {min(beat.lesions)} to {max(beat.lesions)}.")

        work = partial(follow_lesion, annotated, measured.index, measured.lumen, lesion)
        self.steps.compute(work, show, "Following the lesion…")

    def save_page(self) -> None:
        (measured, lesion), run, beat = (
            self._require_lesion(),
            self.session.require_current().run,
            self.beat,
        )
        name = f"{run.run_id}-frame-{measured.index}-lesion.pdf"
        if path := ask_new_file(self, "Save the lesion's page", name, "Page (*.pdf *.png *.svg)"):

            def write(_progress: Progress) -> str:
                write_lesion_page(
                    path,
                    run,
                    measured.index,
                    measured.lumen,
                    lesion,
                    beat,
                    vessel=measured.trace.vessel,
                    overwrite=True,
                )
                return f"Saved {path.name}. {describe_blanking(run)}"

            self.steps.compute(write, self.say, "Exporting…")

    def save_table(self) -> None:
        annotated = self.session.require_current().annotated
        if not any(
            frame.lumen_traces or frame.callipers for frame in annotated.annotations.frames.values()
        ):
            raise InputError("Nothing is measured yet.")
        if path := ask_new_file(
            self, "Save the lesions", f"{annotated.run.run_id}-lesions.csv", "Tables (*.csv)"
        ):
            self.steps.compute(
                lambda progress: write_csv(path, lesion_rows(annotated, progress), overwrite=True),
                lambda _: self.say(f"Saved {path.name}."),
                "Exporting…",
            )

    def _require_lesion(self) -> tuple[Measured, Lesion]:
        if self.measured is None or self.lesion is None:
            raise InputError("No lesion is measured in this frame.")
        return self.measured, self.lesion

    def _finish(self) -> None:
        self.pen.finish()
        self.calibrator.stop()
        self.calliper.stop()

    def _delete(self) -> None:
        self.pen.selected = self.measured.trace if self.measured else None
        self.pen.delete()

    def _click(self, press: Press) -> None:
        if not self.calliper.takes(press):
            if self.pen.is_tracing:  # two clicks make a measurement; a third begins another
                self.pen.finish()
            trace_with(self.pen, press)

    def _grab(self, press: Press) -> Drop | None:
        if drop := self.calliper.grab(press) or grab_trace(self.pen, press, inserts=False):
            return drop
        if (measured := self.measured) and measured.index == press.index:
            lumen = measured.lumen
            if (np.hypot(*(lumen.walls - press.point).T) <= press.reach_px).any():
                return lambda point: self._correct(lumen.with_wall_through(point))
        return grab_trace(self.pen, press, inserts=True)

    def _move_stretch(self, kind: str, old: Span, new: Span) -> None:
        if self.measured:
            self._correct(self.measured.lumen.with_stretch(kind, old, new))

    def _set_reference(self) -> None:
        measured, lesion = self._require_lesion()
        self._correct(measured.lumen.with_reference_around(lesion))

    def _correct(self, corrections: LumenCorrections) -> None:
        if measured := self.measured:
            self.pen.change(measured.index, measured.trace, measured.trace.but(lumen=corrections))

    def _go_to_diastole(self) -> None:
        if frames := end_diastolic_frames(self.session.require_current().run):
            self.session.go_to_frame(
                next((i for i in frames if i > self.session.frame_index), frames[0])
            )

    def _show_original(self) -> None:
        """The walls are fitted to the frame, so that is what they are shown on."""
        if self.is_in_view and self.session.current:
            self.session.canvas.bring_to_view(self.session.source)

    def _refresh(self) -> None:
        self.refresher.request()

    def _plan(self) -> Plan | None:
        current, index = self.session.current, self.session.frame_index
        traces = (
            current.annotations.frame(index).lumen_traces if current and self.is_in_view else ()
        )
        trace = self.pen.selected if self.pen.selected in traces else next(iter(traces[::-1]), None)
        if current is None or trace is None:
            self._show(None)
            return None
        earlier = self.measured
        if earlier and (earlier.run is not current.run or earlier.index != index):
            earlier = None
        self._show(earlier)
        if earlier and earlier.trace == trace:
            return None
        annotated = current.annotated

        def measure(_progress: Progress) -> Measured | InputError:
            try:
                return Measured(annotated.run, index, trace, annotated.lumen(index, trace))
            except InputError as error:
                return error

        return measure, self._show

    def _show(self, outcome: Measured | InputError | None) -> None:
        measured = outcome if isinstance(outcome, Measured) else None
        if measured is not self.measured or not self.lesions.count():
            is_same = measured and self.measured and measured.trace.id == self.measured.trace.id
            self.measured, self.beat, self._cursor = measured, None, None
            entries = list_lesions(measured.lumen if measured else None)
            set_entries(
                self.lesions,
                entries,
                min(self.lesions.currentIndex(), len(entries) - 1) if is_same else 0,
            )
            self._show_figures()
        if isinstance(outcome, InputError):
            self.notes.setText(str(outcome))
        self._show_state()

    def _choose_lesion(self) -> None:
        self.beat = None
        self._show_figures()

    def _show_figures(self) -> None:
        lumen = self.measured.lumen if self.measured else None
        self.figures.show_lesion(lumen, self.lesion, self.beat)
        self.plot.show(lumen, self.lesion, "Diameter along the vessel")
        notes = (
            [
                *lumen_sentences(lumen, self.lesion),
                describe_unit(lumen),
                "Corrected by you." * bool(lumen.corrections),
            ]
            if lumen
            else []
        )
        self.notes.setText("\n".join(filter(None, notes)))
        self.at_cursor.setText(" ")
        self._drawing_soon.request()

    def _show_state(self) -> None:
        current, lumen = self.session.current, self.measured.lumen if self.measured else None
        self._tools.setEnabled(current is not None)
        self.history.show()
        self.diastole_button.setEnabled(bool(current and end_diastolic_frames(current.run)))
        for control in (self.beat_button, self.reference_button):
            control.setEnabled(self.lesion is not None)
        self.reset_button.setEnabled(bool(lumen and lumen.corrections))
        hints = (
            (current is None, "Open a run in Separate layers."),
            (self.calibrator.is_waiting, self.calibrator.hint),
            (self.calliper.button.isChecked(), "Click both ends of the distance."),
            (self.pen.start is not None, "Click beyond the narrowing, on healthy vessel."),
            (lumen and lumen.reason, "Try another frame or other clicks, or drag the grey walls."),
            (lumen, "Check the walls. Drag a wall, or the lesion's ends in the plot, to correct."),
            (True, "In a well-filled frame, click on healthy vessel before the narrowing."),
        )
        self.hint.setText(next(hint for applies, hint in hints if applies))
        self._drawing_soon.request()

    def _hover(self, _viewer: Any, event: Any) -> None:
        if (measured := self.measured) and (source := self.session.source) is not None:
            point: Array = np.array(source.world_to_data(event.position)[-2:])
            at = measured.lumen.index_near(point)
            if np.hypot(*(measured.lumen.path[at] - point)) < max(source.data.shape[1:]) / 25:
                self._point_at(at)

    def _point_at(self, at: int) -> None:
        if self.measured and at != self._cursor:
            lumen, self._cursor = self.measured.lumen, at
            self.plot.view.cursor.setValue(lumen.along[at])
            width = lumen.reasons[at] or f"{lumen.diameter[at]:.2f} {lumen.unit} wide"
            doubt = ", doubtful" if lumen.doubts[at] else ""
            self.at_cursor.setText(f"At {lumen.along[at]:.1f} {lumen.unit}: {width}{doubt}")
            self._drawing_soon.request()

    def _draw(self) -> None:
        current, index, measured = self.session.current, self.session.frame_index, self.measured
        if current is None or not self.is_in_view:
            self.drawing.show([], [])
            return
        lines, labels = self.calliper.drawn(index)
        if measured and measured.index == index:
            lines += lumen_lines(measured.lumen, self.lesion)
            lines += [] if self._cursor is None else ticks(measured.lumen, self._cursor, "white")
        first = self.calliper.first_click
        points = [
            self.pen.start,
            self._pointer.dragged_to,
            first.point if first else None,
            *self.calibrator.marks(index),
        ]
        for point in points:
            lines += [] if point is None else cross(point, max(current.run.frame_shape) / 170)
        self.drawing.show(lines, labels)
