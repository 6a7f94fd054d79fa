"""One click for the moving layers, their motion and the subtracted run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.motion.guides import GuideList
from napari_xa_layers.plugin.motion.mask_form import MaskForm
from napari_xa_layers.plugin.motion.plot import MotionPlot
from napari_xa_layers.plugin.motion.views import MotionViews
from napari_xa_layers.plugin.viewer.results import RunningSeparation
from napari_xa_layers.plugin.widgets.controls import ask_new_file, button, folded, row, text_label
from napari_xa_layers.plugin.widgets.export_dialog import export_button
from napari_xa_layers.plugin.widgets.form import settings_form
from napari_xa_layers.plugin.widgets.queue import Queue
from napari_xa_layers.plugin.widgets.work_dock import WorkDock
from napari_xa_layers.separation.dsa import DSA
from napari_xa_layers.separation.motion.fields import Motion
from napari_xa_layers.separation.motion.storage import save_motions
from napari_xa_layers.separation.motion.subtraction import MOTION_DSA
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.open_run import OpenRun
from napari_xa_layers.workspace.result import Result


class MotionDock(WorkDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._queue = Queue(self)
        self._job: RunningSeparation | None = None
        self.subtract_button = button(
            "Subtract",
            "Find the layers that move, and subtract them and the still one from every frame.",
            self.guarded(self.subtract),
        )
        self.subtract_button.setStyleSheet("font-weight: bold")
        self.cancel_button = button("Cancel", "Stop subtracting.", self._cancel)
        self.mask_button = button(
            "Subtract mask",
            "Subtract frames from before the agent, shifted to fit (dsa). It suits still anatomy.",
            self.guarded(self.subtract_mask),
        )
        self.mask_form = MaskForm(self, self.subtract_mask)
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
        self.export_button = export_button(self)
        for widget in (
            row(self.subtract_button, self.cancel_button, self.mask_button),
            row(self.save_button, self.export_button, self.next_step_button("Trace vessels")),
            self.views.widget,
            self.status,
            self.plot.widget,
            self.guides.widget,
            self.mask_form.widget,
            self.advanced,
        ):
            self.body.addWidget(widget)
        self.body.addStretch()
        for signal in (
            self.session.current_changed,
            self.session.layers_changed,
            self.session.results.progressed,
        ):
            self.listen(signal, self._refresh)
        self.listen(self.session.results.job_ended, self._go_on)
        self.listen(self.work.view_changed, self._make_way)
        self.follow_current_run()
        self._refresh()

    def subtract(self) -> None:
        """Separate the current run with the settings and the given motions on show."""
        parameters = MOTION_DSA.settings(self.form.asdict()).model_dump()
        self.session.when_open(self._queue.queued(partial(self._start, parameters)))

    def subtract_mask(self) -> None:
        current = self.session.require_current()
        self.session.results.separate(current, Separator.for_run(current.run, DSA), follow=False)

    def on_close(self) -> None:
        super().on_close()
        self._cancel()
        self._leave_canvas()

    def _leave_canvas(self) -> None:
        self.guides.editor.stop()
        self.views.leave()

    def _make_way(self) -> None:
        """Hand the canvas and its clicks over to the dock that has come to the front."""
        if not self.is_in_view:
            self._leave_canvas()

    def _start(self, parameters: dict[str, Any]) -> None:
        open_run = self.session.require_current()
        if self.guides.editor.is_tracking:
            raise InputError("A landmark is still being tracked; try again in a moment.")
        run, given = open_run.run, open_run.guides.given
        if not given.automatic:
            parameters = {**parameters, "automatic_layers": 0}

        def prepare(_progress: Progress) -> Separator:
            motions = given.motions(run.frame_shape)
            return Separator.for_run(run, MOTION_DSA, motions=motions, **parameters)

        def separate(separator: Separator) -> None:
            if self.session.source_of(open_run) is None:  # it was closed meanwhile
                return
            results = self.session.results
            if DSA.name not in open_run.results:  # to compare with
                results.separate(open_run, Separator.for_run(run, DSA), follow=False)
            self._job = results.separate(open_run, separator, follow=False, given=given)

        self._queue.compute(prepare, separate)

    def _go_on(self, job: RunningSeparation) -> None:
        """Show all of the new result, at a frame with vessels in it."""
        if job is self._job:
            self._job, result = None, job.separation.result
            if result.done.all() and job.open_run is self.session.current and self.is_in_view:
                self.guides.editor.stop()
                self.session.go_to_frame(result.fullest_frame())
                self.views.show_all()
        self._refresh()

    def _cancel(self) -> None:
        if self._job:
            self._job.task.cancel()

    def _save_motions(self) -> None:
        open_run = self.session.require_current()
        run, motions = open_run.run, _motions_of(open_run)
        file_filter = "Motions (*.npz *.csv)"
        path = ask_new_file(self, "Save motions", f"{run.run_id}_motions.npz", file_filter)
        if path:
            self.run_task(
                lambda _: save_motions(path, motions, run, overwrite=True),
                lambda _: self.say(f"Saved {path.name}."),
            )

    def _refresh(self, *_signal_arguments: object) -> None:
        current = self.session.current
        result, motions = (
            current.results.get(MOTION_DSA.name) if current else None,
            _motions_of(current),
        )
        self.subtract_button.setEnabled(self.session.source is not None)
        self.cancel_button.setEnabled(self._job is not None)
        self.mask_button.setEnabled(current is not None)
        self.export_button.setEnabled(current is not None)
        self.save_button.setEnabled(bool(motions))
        self.status.setText(self._describe(current, result))
        self.views.widget.setVisible(result is not None)
        self.plot.show(current.run if current else None, motions)
        self.session.results.mark_stale()

    def _describe(self, current: OpenRun | None, result: Result | None) -> str:
        if current is None:
            return "Open a run in the Separate layers dock."
        if self._job:
            return f"Finding motions and layers… {self._job.task.share_done:.0%}"
        if result is None or not result.done.all():
            return "Breathing and table pans are found without clicks."
        count = len(_motions_of(current))
        line = f"One still and {count or 'no'} moving layer{'s' * (count > 1)} subtracted."
        if current.is_stale(result):
            return f"{line} Out of date: the settings or your motions have changed; subtract again."
        return line


def _motions_of(open_run: OpenRun | None) -> Sequence[Motion]:
    result = open_run.results.get(MOTION_DSA.name) if open_run else None
    motions: Sequence[Motion] = result.findings.get("motions", ()) if result else ()
    return motions
