"""One click for the moving layers, their motion and the subtracted run."""

import weakref
from functools import partial
from typing import Any

from qtpy.QtCore import QTimer

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.motion.guides import GuideList
from napari_xa_layers.plugin.motion.plot import MotionPlot
from napari_xa_layers.plugin.motion.views import MotionViews, motion_result_of
from napari_xa_layers.plugin.widgets.controls import ask_new_file, button, folded, row, text_label
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.plugin.widgets.export_dialog import ExportDialog
from napari_xa_layers.plugin.widgets.form import settings_form
from napari_xa_layers.plugin.widgets.run_chooser import RunChooser
from napari_xa_layers.separation.motion.storage import save_motions
from napari_xa_layers.separation.motion.subtraction import MOTION_DSA
from napari_xa_layers.workspace.motion_guides import GivenMotions, guides_of
from napari_xa_layers.workspace.motion_result import MotionResult, subtract_motion_layers
from napari_xa_layers.workspace.open_run import OpenRun
from napari_xa_layers.workspace.task import Task

_POLL_MS = 200


class MotionDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._jobs: dict[OpenRun, Task] = {}
        self._given: weakref.WeakKeyDictionary[MotionResult, GivenMotions] = (
            weakref.WeakKeyDictionary()
        )
        self.subtract_button = button(
            "Subtract",
            "Find the layers that move, and subtract them and the still one from every frame.",
            self.guarded(self.subtract),
        )
        self.subtract_button.setStyleSheet("font-weight: bold")
        self.status = text_label()
        self.views = MotionViews(self)
        self.plot = MotionPlot(self)
        self.guides = GuideList(self, self._refresh)
        self.form = settings_form(MOTION_DSA.defaults)
        self.advanced = folded("Advanced settings", "The parameters of motion-dsa.", self.form)
        self.save_button = button(
            "Save motions…",
            "Save the motions exactly (.npz), or the plotted shifts in pixels and mm (.csv).",
            self.guarded(self._save_motions),
        )
        self.export_button = button(
            "Export…", "Save layers as TIFF, DICOM, a film or a figure.", self.guarded(self.export)
        )
        for widget in (
            row("Run", RunChooser(self)),
            self.guides.widget,
            self.advanced,
            self.subtract_button,
            self.status,
            self.views.widget,
            self.plot.widget,
            row(self.save_button, self.export_button, self.next_step_button("Trace vessels")),
        ):
            self.body.addWidget(widget)
        self.body.addStretch()
        for signal in (
            self.session.current_changed,
            self.session.layers_changed,
            self.session.results.job_ended,
        ):
            self.listen(signal, self._refresh)
        self.listen(self.session.run_closing, self._cancel)
        # Qt sends no event to a dock whose tab is covered.
        poll = QTimer(self)
        poll.timeout.connect(self._make_way)
        poll.start(_POLL_MS)
        self._refresh()

    def subtract(self) -> None:
        """Separate the current run with the settings and the given motions on show."""
        parameters = MOTION_DSA.settings(self.form.asdict()).model_dump()
        self.session.when_open(self.guarded(partial(self._start, parameters)))

    def export(self) -> ExportDialog:
        dialog = ExportDialog(self)
        dialog.show()
        return dialog

    def on_close(self) -> None:
        self.guides.editor.stop()
        self.views.leave()

    def _make_way(self) -> None:
        """Hand the canvas and its clicks over to the dock that has come to the front."""
        if not self.is_in_view:
            self.on_close()

    def _start(self, parameters: dict[str, Any]) -> None:
        open_run = self.session.require_current()
        if self.guides.editor.is_tracking:
            raise InputError("A landmark is still being tracked; try again in a moment.")
        self._cancel(open_run)
        run, given = open_run.run, guides_of(open_run).given
        if not given.automatic:
            parameters = {**parameters, "automatic_layers": 0}

        def work(progress: Progress) -> MotionResult:
            motions = given.motions(run.frame_shape)
            return subtract_motion_layers(run, motions, progress, **parameters)

        self._jobs[open_run] = self.run_shown_task(
            "Finding motions and layers…", work, partial(self._show, open_run, given)
        )

    def _show(self, open_run: OpenRun, given: GivenMotions, result: MotionResult) -> None:
        del self._jobs[open_run]
        self._given[result] = given
        self.views.add(open_run, result)
        if open_run is self.session.current and self.is_in_view:
            self.guides.editor.stop()
            self.views.present(result)
        self._refresh()

    def _cancel(self, open_run: OpenRun) -> None:
        if task := self._jobs.pop(open_run, None):
            task.cancel()

    def _save_motions(self) -> None:
        open_run = self.session.require_current()
        run, result = open_run.run, motion_result_of(open_run)
        file_filter = "Motions (*.npz *.csv)"
        path = ask_new_file(self, "Save motions", f"{run.run_id}_motions.npz", file_filter)
        if path and result:
            self.run_task(
                lambda _: save_motions(path, result.motions, run, overwrite=True),
                lambda _: self.say(f"Saved {path.name}."),
            )

    def _refresh(self, *_signal_arguments: object) -> None:
        current = self.session.current
        result = motion_result_of(current)
        self.subtract_button.setEnabled(self.session.source is not None)
        self.export_button.setEnabled(current is not None)
        self.save_button.setEnabled(bool(result and result.motions))
        self.status.setText(self._describe(current, result))
        self.views.refresh()
        self.plot.show(current.run if current else None, result.motions if result else ())

    def _describe(self, current: OpenRun | None, result: MotionResult | None) -> str:
        if current is None:
            return "Open a run in the Separate layers dock."
        if result is None:
            return "Breathing and table pans are found without clicks."
        count = len(result.motions)
        line = f"One still and {count or 'no'} moving layer{'s' * (count > 1)} subtracted."
        if result.is_stale(current.run):
            return f"{line} Stale: the spacing or the agent's look has changed, so subtract again."
        if self._given.get(result) not in (None, guides_of(current).given):
            return f"{line} Your own motions have changed since, so subtract again."
        return line
