"""Open a run, press Separate, and watch."""

from functools import partial
from typing import Any

from magicgui.widgets import FloatSpinBox, PushButton, SpinBox
from qtpy.QtWidgets import QProgressBar

from napari_xa_layers.core.frames import MAX_FRAMES
from napari_xa_layers.core.run import Run
from napari_xa_layers.plugin.separate.method_form import MethodForm
from napari_xa_layers.plugin.separate.opener import Opener
from napari_xa_layers.plugin.separate.viewing import Viewing
from napari_xa_layers.plugin.viewer.layers import LayerData, run_layer_data
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.viewer.results import RunningSeparation
from napari_xa_layers.plugin.widgets.controls import button, folded, row, text_label
from napari_xa_layers.plugin.widgets.export_dialog import export_button
from napari_xa_layers.plugin.widgets.keys import Keys
from napari_xa_layers.plugin.widgets.queue import Queue
from napari_xa_layers.plugin.widgets.run_form import RunForm
from napari_xa_layers.plugin.widgets.work_dock import WorkDock
from napari_xa_layers.separation.choice import DefaultChoice
from napari_xa_layers.separation.low_contrast import simulate_low_contrast
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.open_run import OpenRun


class SeparateDock(WorkDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._shown_run: OpenRun | None = None
        self._started: set[RunningSeparation] = set()
        self.opener = Opener(self)
        self.close_button = button(
            "Close",
            "Close this run with its layers. Traces are kept.",
            self.guarded(self._close_run),
        )
        self.facts = RunForm(self)
        self.form = MethodForm(self)
        self.choice_label = text_label()
        self._default: DefaultChoice | None = None
        self._choosing = Queue(self)
        self.first_frame = SpinBox(
            max=MAX_FRAMES, tooltip="First frame to separate, counted from 0."
        )
        self.last_frame = SpinBox(max=MAX_FRAMES, tooltip="Last frame to separate, counted from 0.")
        self.alpha = FloatSpinBox(
            value=0.5,
            min=0.05,
            max=1,
            step=0.05,
            tooltip="α, the share of the contrast agent to keep, from 0.05 to 1.",
        )
        self.separate_button = PushButton(
            text="Separate", tooltip="Split the run into breathing, static and vessel layers."
        )
        self.separate_button.native.setStyleSheet("font-weight: bold")
        self.separate_button.clicked.connect(self.guarded(self.separate))
        self.pause_button = button("Pause", "Hold the separation, or go on with it.", self._pause)
        self.cancel_button = button(
            "Cancel", "Stop, and keep the frames that are done.", self._cancel
        )
        self.bar = QProgressBar()
        self.bar.setToolTip("Share of the separation that is done.")
        self.status = text_label()
        self.viewing = Viewing(self)
        self.export_button = export_button(self)
        canvas = self.session.canvas
        actions = {"F": self.guarded(canvas.flip), "H": canvas.toggle_overlays}
        self._keys = Keys(self, actions, lambda: True)
        self._lay_out()
        self.listen(self.session.current_changed, self._show_run)
        self.listen(self.session.layers_changed, self._show_progress)
        self.listen(self.session.results.progressed, self._show_progress)
        self.listen(self.session.results.job_ended, self._forget)
        self.follow_current_run()
        self._show_run()

    def _lay_out(self) -> None:
        present(self.run_chooser.widget.layout()).addWidget(self.close_button)
        simulate = button(
            "Simulate",
            "Add a copy of this run with less contrast agent.",
            self.guarded(self._simulate),
        )
        self.advanced = folded(
            "Advanced settings",
            "The method's parameters, and a simulation of less contrast agent.",
            row("Frames", self.first_frame, "to", self.last_frame),
            self.form.advanced,
            row("Enhance β", self.viewing.beta),
            row("Less agent α", self.alpha, simulate),
        )
        for widget in (
            self.opener.widget,
            self.form.widget,
            row(self.separate_button, self.pause_button, self.cancel_button),
            self.viewing.widget,
            row(
                self.export_button,
                self.next_step_button("Trace vessels"),
                self.next_step_button("Measure lumen"),
            ),
            self.bar,
            self.facts.summary,
            self.choice_label,
            self.status,
            folded(
                "Spacing and rate",
                "Correct the spacing, the frame rate or the agent's polarity.",
                self.facts.widget,
            ),
            self.advanced,
        ):
            self.body.addWidget(widget)
        self.body.addStretch()

    def separate(self) -> None:
        """Separate the current run with the settings on show."""

        def start() -> None:
            choice = self.form.choice()
            current = self.session.require_current()
            separator = Separator.for_run(current.run, choice.method, **choice.parameters)
            frames = range(self.first_frame.value, self.last_frame.value + 1)
            self.viewing.playback.stop()
            self._started.add(self.session.results.separate(current, separator, frames))

        self.session.when_open(self._choosing.queued(start))

    def on_close(self) -> None:
        super().on_close()
        self._keys.release()
        for job in self._started:
            job.task.cancel()
        self._started.clear()

    def _forget(self, job: RunningSeparation) -> None:
        self._started.discard(job)

    def _close_run(self) -> None:
        self.session.resume.note_view()
        self.session.remove_layers(
            self.session.layers_of(self.session.current) or [self.session.source]
        )

    def _pause(self) -> None:
        for job in self.session.results.jobs_of(self.session.current):
            if self.pause_button.text() == "Pause":
                job.task.pause()
            else:
                job.task.resume()
        self._show_progress()

    def _cancel(self) -> None:
        if current := self.session.current:
            self.session.results.cancel(current)
        self._show_progress()

    def _simulate(self) -> None:
        current, alpha = self.session.require_current(), round(self.alpha.value, 2)
        run, work = current.run, current.annotations

        def show(layer_data: LayerData) -> None:
            self.opener.add(layer_data)
            self.session.when_open(take_over_traces)

        def take_over_traces() -> None:
            if (simulated := self.session.current) and not simulated.annotations.frames:
                kept = {
                    name: getattr(work, name) for name in ("frames", "left_out", "region_settings")
                }
                simulated.edit(simulated.annotations.but(**kept))

        self.run_shown_task(
            "Simulating less contrast agent…",
            lambda progress: run_layer_data(simulate_low_contrast(run, alpha, progress)),
            show,
        )

    def _show_run(self) -> None:
        current = self.session.current
        if current and current is self._shown_run:  # its spacing or polarity may have changed
            self._choosing.add_quietly(partial(self._choose_again, current.run))
        else:
            self._choosing.clear()
            self._shown_run, self._default = current, None
            self._show_default(current.default_choice if current else None)
            if current:
                self.first_frame.max = self.last_frame.max = current.run.frame_count - 1
                self.first_frame.value, self.last_frame.value = 0, self.last_frame.max
                if choice := current.last_choice:
                    frames = choice.frame_range(current.run.frame_count)
                    self.first_frame.value = min(frames.start, self.first_frame.max)
                    self.last_frame.value = frames.stop - 1
                    self.guarded(lambda: self.form.set_choice(choice))()
        self._show_progress()

    def _choose_again(self, run: Run) -> None:
        self._choosing.compute(lambda _: Separator.for_run(run).choice, self._show_default)

    def _show_default(self, default: DefaultChoice | None) -> None:
        """Set the form to the run's default, unless the user has overruled the last one."""
        if default and (self._default is None or self.form.choice() == self._default.settings):
            self.form.set_choice(default.settings)
        self._default = default
        self.choice_label.setText(f"For this run: {default.describe()}." if default else "")
        self.choice_label.setVisible(default is not None)

    def _show_progress(self) -> None:
        current = self.session.current
        jobs = self.session.results.jobs_of(current)
        paused = any(job.task.is_paused for job in jobs)
        self.separate_button.enabled = self.session.source is not None
        self.close_button.setEnabled(self.session.source is not None)
        self.export_button.setEnabled(current is not None)
        self.pause_button.setText("Resume" if paused else "Pause")
        self.pause_button.setEnabled(bool(jobs))
        self.cancel_button.setEnabled(bool(jobs))
        self.bar.setVisible(bool(jobs))
        if jobs:
            self.bar.setValue(int(100 * min(job.task.share_done for job in jobs)))
        working = {job.separation.result for job in jobs}
        lines = [
            result.describe(working=result in working, stale=current.is_stale(result))
            for result in (current.results.values() if current else ())
            if current
        ]
        self.status.setText("\n".join(lines))
        self.status.setVisible(bool(lines))
