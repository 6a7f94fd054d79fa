"""Separations in the viewer: their layers, filled as the frames arrive."""

import weakref
from dataclasses import dataclass, field
from functools import partial

from napari.layers import Layer
from psygnal import Signal

from napari_xa_layers.core.frames import Frames, sample_frames
from napari_xa_layers.core.views import SUBTRACTION, enhanced_frames, evened_frames, hatched_frames
from napari_xa_layers.core.windows import Window, display_window
from napari_xa_layers.plugin.viewer.canvas import Canvas
from napari_xa_layers.plugin.viewer.layers import retag, tag_of
from napari_xa_layers.plugin.viewer.qt import one_shot_timer
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.motion_guides import GivenMotions
from napari_xa_layers.workspace.open_run import OpenRun
from napari_xa_layers.workspace.result import Result
from napari_xa_layers.workspace.separation_job import SeparationJob
from napari_xa_layers.workspace.task import Task

STALE_MARK = " (out of date)"
_REFRESH_MS = 100
_STACKING_ORDER = ("breathing", "static", "enhanced", SUBTRACTION, "vessel")


@dataclass(eq=False)
class RunningSeparation:
    """A separation under way."""

    open_run: OpenRun
    separation: SeparationJob
    task: Task
    #: Whether the view goes along; it stops once the user moves the slider.
    follows: bool
    shown_frame: int
    shown_count: int = 0
    #: The windows that were set last; a layer that shows another was adjusted by the user.
    windows: dict[Layer, Window] = field(default_factory=dict)


class ResultLayers:
    """Starts separations and keeps their layers up to date."""

    #: A job started, went on or ended.
    progressed = Signal()
    #: A job ended: it finished, failed or was cancelled.
    job_ended = Signal(RunningSeparation)

    def __init__(self, runs: RunLayers, canvas: Canvas) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        self._canvas = canvas
        self.jobs: list[RunningSeparation] = []
        self.beta = 1.0
        # It is restarted after each redraw, so slow ones cannot pile up.
        self._timer = one_shot_timer(_REFRESH_MS, self._refresh_all)
        runs.run_closing.connect(self.cancel)
        runs.layer_lost.connect(self._forget)
        runs.current_changed.connect(self.mark_stale)
        runs.current_changed.connect(self._follow_boxes)

    def separate(
        self,
        open_run: OpenRun,
        separator: Separator,
        frame_range: range | None = None,
        *,
        follow: bool = True,
        given: GivenMotions | None = None,
        vessel_only: bool = False,
    ) -> RunningSeparation:
        """Start a separation; its layers replace those of an earlier one with the same method."""
        separation = SeparationJob(open_run.run, separator, frame_range)
        separation.result.given = given
        layers = self._show(open_run, separation.result, vessel_only)
        for layer in layers.values():
            layer.opacity = 0  # the run stays in sight until there is a frame to show
        task = self._runs.tasks.start(
            separation.work,
            None,
            self._runs.failed.emit,
            on_end=partial(self._end, separation),
        )
        windows = {layer: tuple(layer.contrast_limits) for layer in layers.values()}
        job = RunningSeparation(
            open_run, separation, task, follow, self._runs.frame_index, windows=windows
        )
        self.jobs.append(job)
        self._timer.start()
        self.progressed.emit()
        return job

    def _follow_boxes(self) -> None:
        """Separate again what was made with other boxes, as it may hold text that is now marked."""
        if (open_run := self._runs.current) is None:
            return
        run = open_run.run
        for result in list(open_run.results.values()):
            record = result.record
            if record.covered_boxes != run.covered_boxes:
                self.separate(
                    open_run,
                    Separator.for_run(run, record.method, **record.parameters, **result.inputs),
                    record.frames,
                    follow=False,
                    given=result.given,
                    vessel_only=True,
                )

    def _show(self, open_run: OpenRun, result: Result, vessel_only: bool) -> dict[str, Layer]:
        """Add a result to its run, with a layer for each role and for each view."""
        method = result.record.method
        earlier = open_run.results.get(method)
        self.cancel(open_run, method)
        layers = self.layers(open_run, earlier) if earlier else {}
        self._runs.remove_layers([x for x in layers.values() if (t := tag_of(x)) and t.extra_name])
        open_run.add_result(result)
        source = self._runs.source_of(open_run)
        assert source is not None
        stacks = {**result.stacks, "enhanced": self._enhanced(open_run, result)}
        evened = evened_frames(stacks["vessel"], open_run.run, result.record)
        stacks[SUBTRACTION] = hatched_frames(evened, open_run.run)
        window = tuple(source.contrast_limits)
        roles = [r for r in _STACKING_ORDER if r == "vessel" or r in layers or not vessel_only]
        for role in roles:
            if role in layers:
                retag(layers[role], result=result)
                layers[role].data = stacks[role]
            else:
                layers[role] = self._runs.add_layer(
                    open_run,
                    "image",
                    stacks[role],
                    role=role,
                    result=result,
                    name=f"{source.name} {method} {role}",
                    contrast_limits=window,
                    visible=role != "enhanced",
                )
            set_window(layers[role], window)
            layers[role].opacity = 1
        self.set_beta(self.beta)
        self.mark_stale()
        if open_run is self._runs.current:
            self._canvas.bring_to_view(self.view_of(layers["vessel"]))
        return {role: layers[role] for role in roles}

    def view_of(self, layer: Layer) -> Layer:
        """The layer to look at in place of this one: for a vessel layer, its evened view."""
        tag, owner = tag_of(layer), self._runs.owner_of(layer)
        if tag and tag.result and owner and tag.role == "vessel" and not tag.is_copy:
            return self.layers(owner, tag.result).get(SUBTRACTION, layer)
        return layer

    def layers(self, open_run: OpenRun, result: Result) -> dict[str, Layer]:
        """The layers of a result that the user has not removed, by role."""
        tagged = [(tag_of(layer), layer) for layer in self._runs.layers_of(open_run)]
        return {
            tag.title: layer
            for tag, layer in tagged
            if tag and tag.result is result and not tag.is_copy
        }

    def set_beta(self, beta: float) -> None:
        """Change the weight of the vessels in every enhanced view."""
        self.beta = beta
        for layer in self._runs.viewer.layers:
            tag, owner = tag_of(layer), self._runs.owner_of(layer)
            if not (tag and tag.result and owner) or tag.is_copy:
                continue
            if tag.role == "enhanced" and tag.beta != beta:
                retag(layer, beta=beta)
                layer.data = self._enhanced(owner, tag.result)
        self._runs.pixels_changed.emit()

    def jobs_of(self, open_run: OpenRun | None) -> list[RunningSeparation]:
        return [job for job in self.jobs if job.open_run is open_run and not job.task.is_cancelled]

    def cancel(self, open_run: OpenRun, method: str | None = None) -> None:
        """Stop separating a run, keeping the frames that are done."""
        for job in self.jobs_of(open_run):
            if method in (None, job.separation.result.record.method):
                job.task.cancel()

    def _forget(self, open_run: OpenRun, removed: Layer) -> None:
        """Let go of a result whose last layer the user has removed."""
        result = tag.result if (tag := tag_of(removed)) else None
        if result is None or open_run.results.get(result.record.method) is not result:
            return
        if not self.layers(open_run, result):
            self.cancel(open_run, result.record.method)
            open_run.remove_result(result.record.method)

    def mark_stale(self) -> None:
        """Say in their names which layers were made from something that has changed since."""
        for layer in self._runs.viewer.layers:
            if (tag := tag_of(layer)) and tag.result and (owner := self._runs.owner_of(layer)):
                mark = STALE_MARK if owner.is_stale(tag.result) else ""
                layer.name = layer.name.replace(STALE_MARK, "") + mark

    def _enhanced(self, open_run: OpenRun, result: Result) -> Frames:
        run = open_run.run
        return hatched_frames(enhanced_frames(run, result.stacks["vessel"], self.beta), run)

    def _end(self, separation: SeparationJob) -> None:
        job = next(job for job in self.jobs if job.separation is separation)
        self.jobs.remove(job)
        if self._runs.source_of(job.open_run) is not None:
            self._refresh(job)
            self._add_extra_layers(job.open_run, separation.result)
            job.open_run.results_changed.emit()
        self.progressed.emit()
        self.job_ended.emit(job)

    def _add_extra_layers(self, open_run: OpenRun, result: Result) -> None:
        own, viewer_layers = self.layers(open_run, result), self._runs.viewer.layers
        source = self._runs.source_of(open_run)
        if source is None or not own:
            return
        for name, frames in result.extra.items():
            layer = self._runs.add_layer(
                open_run,
                "image",
                frames,
                role="extra",
                result=result,
                extra_name=name,
                name=f"{source.name} {result.record.method} {name}",
                contrast_limits=display_window(sample_frames(frames, 3), "extra"),
                visible=False,
            )
            viewer_layers.move(
                viewer_layers.index(layer), min(map(viewer_layers.index, own.values()))
            )

    def _refresh_all(self) -> None:
        for job in self.jobs:
            if not job.task.is_cancelled:
                self._refresh(job)
        self.progressed.emit()
        if self.jobs:
            self._timer.start()

    def _refresh(self, job: RunningSeparation) -> None:
        result, runs = job.separation.result, self._runs
        done = result.done_range
        layers = self.layers(job.open_run, result)
        for role, window in job.separation.windows.items():
            layer = layers.get(role)
            if layer is not None and job.windows.get(layer) == tuple(layer.contrast_limits):
                set_window(layer, window)
                job.windows[layer] = tuple(layer.contrast_limits)
        if not job.shown_count and (done or job.task.has_ended):
            for layer in layers.values():
                layer.opacity = 1
        if len(done) == job.shown_count or not layers:
            return
        is_current = job.open_run is runs.current
        job.follows = job.follows and is_current and runs.frame_index == job.shown_frame
        if job.follows and job.shown_frame != done[-1]:
            job.shown_frame = done[-1]
            runs.go_to_frame(done[-1])
        elif not is_current or runs.frame_index in done[job.shown_count :]:
            for layer in layers.values():
                layer.refresh()
        job.shown_count = len(done)
        runs.pixels_changed.emit()


def set_window(layer: Layer, window: tuple[float, ...]) -> None:
    low, high = window
    if (low, high) != tuple(layer.contrast_limits):
        layer.contrast_limits_range = (low - (high - low), high + (high - low))
        layer.contrast_limits = (low, high)
