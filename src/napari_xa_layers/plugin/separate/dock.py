"""Open a run, press Separate, and watch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import FloatSpinBox, SpinBox

from napari_xa_layers.core.frames import MAX_FRAMES
from napari_xa_layers.plugin.export.dialog import export_button
from napari_xa_layers.plugin.separate.live import Live
from napari_xa_layers.plugin.separate.method_form import MethodForm
from napari_xa_layers.plugin.separate.viewing import Viewing
from napari_xa_layers.plugin.viewer.layers import LayerData, run_layer_data
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    button,
    folded,
    main_button,
    note_area,
    row,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import (
    LUMEN,
    MOTION,
    PATIENT,
    SEPARATE,
    TRACE,
    Dock,
    show_dock,
)
from napari_xa_layers.plugin.widgets.open_buttons import open_buttons
from napari_xa_layers.plugin.widgets.run_form import RunForm
from napari_xa_layers.separation.low_contrast import simulate_low_contrast
from napari_xa_layers.separation.recipe import Recipe, Request, make_recipe
from napari_xa_layers.workspace.jobs import Plan
from napari_xa_layers.workspace.separations import WATCHED


class SeparateDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, SEPARATE)
        scope, session = self.scope, self.session
        self.opener, self.facts, self.form = session.opener, RunForm(scope), MethodForm(scope)
        self.close_button = button(
            "Close",
            "Close this run and its layers. Your work on it stays saved.",
            session.guarded(self._close_run),
        )
        present(self.run_chooser.widget.layout()).addWidget(self.close_button)
        self.choice_label, self.status = text_label(), text_label()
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
        self.separate_button = main_button(
            "Separate",
            "Split the run into breathing, static and vessel layers.",
            session.guarded(self.separate),
        )
        self.viewing, self.export_button = Viewing(scope), export_button(scope)
        simulate = button(
            "Simulate",
            "Add a copy of this run with less contrast agent.",
            session.guarded(self._simulate),
        )
        self.advanced = folded(
            "Advanced settings",
            "The method's parameters, and a simulation of less contrast agent.",
            row("Frames", self.first_frame, "to", self.last_frame),
            self.form.advanced,
            button(
                "Reference frames and motions…",
                "Open the dock Motion layers, to correct what dsa and motion-dsa subtract.",
                lambda: show_dock(session.viewer, MOTION),
            ),
            row("Enhance β", self.viewing.beta),
            row("Less agent α", self.alpha, simulate),
        )
        self.live = Live(scope, self.form)
        self.start(
            open_buttons(scope),
            self.form.widget,
            self.separate_button,
            self.viewing.widget,
            row(self.export_button, self.next_step_button(TRACE), self.next_step_button(LUMEN)),
            note_area(self.facts.summary, self.choice_label, self.status, lines=10),
            folded(
                "Spacing and rate",
                "Correct the spacing, the frame rate, or whether the agent is dark or bright.",
                self.facts.widget,
            ),
            self.advanced,
            self.live.widget,
        )
        scope.listen(lambda: show_dock(session.viewer, PATIENT), session.shelf.listed)
        scope.listen(self._show_last_choice, session.case_switched)
        changes = session.work_changed, session.images_changed, session.jobs.changed
        scope.listen(self._show_results, *changes)
        scope.keep_fresh(self._plan_default, session.current_changed)()
        self._show_last_choice()
        self._show_results()

    def separate(self) -> None:
        """Separate the current run with the settings on show."""

        def start() -> None:
            frames = range(self.first_frame.value, self.last_frame.value + 1)
            self.viewing.playback.stop()
            self.session.separations.request(self.form.request(), frames, WATCHED)

        self.session.when_open(start)

    def follow(self, layer: Any, when_ready: Callable[[], object] | None = None) -> None:
        """Keep showing the vessel layer of an image layer's newest frame; docs/live.md says more.

        `when_ready` is called once the method has warmed up.
        """
        self.live.follow(getattr(layer, "__wrapped__", layer), when_ready)

    def _close_run(self) -> None:
        self.session.resume.note_view()
        self.session.remove_layers(
            self.session.layers_of(self.session.current) or [self.session.source]
        )

    def _simulate(self) -> None:
        current, alpha = self.session.require_current(), round(self.alpha.value, 2)
        run, work = current.run, current.annotations

        def show(layer_data: LayerData) -> None:
            self.opener.add(layer_data)
            self.session.when_open(take_over_traces)

        def take_over_traces() -> None:
            if (simulated := self.session.current) and not simulated.annotations.frames:
                simulated.set(
                    frames=work.frames, left_out=work.left_out, region_settings=work.region_settings
                )

        self.scope.run(
            lambda progress: run_layer_data(simulate_low_contrast(run, alpha, progress)),
            show,
            "Simulating less contrast agent…",
        )

    def _show_last_choice(self) -> None:
        """Another run starts from its own last settings, or else from the default."""
        self.choice_label.hide()
        if (current := self.session.current) is None:
            return
        count, choice = current.run.frame_count, current.last_choice
        frames = choice.frame_range(count) if choice else range(count)
        self.first_frame.max = self.last_frame.max = count - 1
        self.first_frame.value = min(frames.start, count - 1)
        self.last_frame.value = frames.stop - 1
        self.form.method.value = "default"
        if choice:
            self.session.jobs.attempt(partial(self.form.set_choice, choice))

    def _plan_default(self) -> Plan | None:
        if (current := self.session.current) is None:
            return None
        run = current.run
        return lambda _: make_recipe(run, Request()), self._show_default

    def _show_default(self, default: Recipe) -> None:
        self.choice_label.setText(f"For this run: {default.describe()}.")
        self.choice_label.show()

    def _show_results(self) -> None:
        current, has_source = self.session.current, self.session.source is not None
        self.separate_button.setEnabled(has_source)
        self.close_button.setEnabled(has_source)
        self.export_button.setEnabled(current is not None)
        working = {separation.result for separation in self.session.separations.of(current)}
        lines = [
            result.describe(working=result in working, stale=result.is_stale(current.case))
            for result in (current.results.values() if current else ())
            if current
        ]
        self.status.setText("\n".join(lines))
        self.status.setVisible(bool(lines))
