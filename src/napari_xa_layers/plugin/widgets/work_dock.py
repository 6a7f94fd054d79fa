"""The base of the docks that follow the current run's annotations."""

from collections.abc import Callable
from typing import Any

from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_xa_layers.annotation.annotated_run import AnnotatedRun
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.viewer.layers import is_image_stack
from napari_xa_layers.plugin.widgets.controls import column
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.plugin.widgets.queue import Queue, Soon
from napari_xa_layers.plugin.widgets.run_chooser import RunChooser
from napari_xa_layers.plugin.widgets.timeline import Timeline
from napari_xa_layers.workspace.open_run import OpenRun

_POLL_MS = 150

#: Background work, and what takes its outcome on the GUI thread.
Plan = tuple[Callable[[Progress], Any], Callable[[Any], object]]


class WorkEvents:
    #: Another run is current, or none.
    run_switched = Signal()
    #: The current run, its annotations or its calibration changed.
    changed = Signal()
    #: Image layers came, went, were renamed or show new values.
    images_changed = Signal()
    #: One of these docks came into view or went out of it.
    view_changed = Signal()


class WorkDock(Dock):
    #: Whether the regions are drawn while this dock is in view.
    shows_regions = False

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.work = WorkEvents()
        self._followed: OpenRun | None = None
        self._view = (True, True)
        self.listen(self.session.current_changed, self.follow_current_run)
        self.listen(self.session.layers_changed, self._announce_images)
        self.listen(self.session.pixels_changed, self._announce_images)
        self.listen(self.viewer.layers.events, self._on_layer_event)
        self.run_chooser, self.timeline = RunChooser(self), Timeline(self)
        self.listen(self.work.changed, self.timeline.draw)
        self.outer.insertWidget(0, column(self.run_chooser.widget, self.timeline.widget))
        # Qt sends no event to a dock whose tab is covered, so the view is polled too.
        poll = QTimer(self)
        poll.timeout.connect(self._poll)
        poll.start(_POLL_MS)

    @property
    def regions_are_wanted(self) -> bool:
        """Whether the user is tracing or measuring, rather than working in another dock."""
        if self.is_in_view and self.shows_regions:
            return True
        docks = self.viewer.window.dock_widgets.values()
        return any(d.is_in_view and d.shows_regions for d in docks if isinstance(d, WorkDock))

    def follow_current_run(self) -> None:
        if (current := self.session.current) is not self._followed:
            if earlier := self._followed:
                earlier.annotations_changed.disconnect(self._announce_change)
                self._connections.remove((earlier.annotations_changed, self._announce_change))
            self._followed = current
            if current:
                self.listen(current.annotations_changed, self._announce_change)
            self.say("")
            self.work.run_switched.emit()
        self.work.changed.emit()

    def on_close(self) -> None:
        """A closed widget may live on, so it must let go of the run."""
        self._followed = None
        self.work.run_switched.emit()

    def _announce_change(self) -> None:
        self.work.changed.emit()

    def _announce_images(self) -> None:
        self.work.images_changed.emit()

    def _on_layer_event(self, event: Any) -> None:
        """The layer list passes on its layers' events, such as a script setting new data."""
        if event.type == "data" and is_image_stack(event.sources[0]):
            self._announce_images()

    def _poll(self) -> None:
        problem = next(filter(None, (run.saving_problem for run in self.session.open_runs)), None)
        self.warning.setText(f"Your work is not being saved. {problem}" if problem else "")
        self.warning.setVisible(bool(problem))
        if self.viewer and (view := (self.is_in_view, self.regions_are_wanted)) != self._view:
            self._view = view
            self.work.view_changed.emit()


class Steps(Queue):
    """The user's edits of the current run."""

    def __init__(self, dock: WorkDock) -> None:
        super().__init__(dock)
        dock.listen(dock.work.run_switched, self.clear)

    def edit(
        self,
        change: Callable[[AnnotatedRun, Progress], Annotations],
        on_done: Callable[[], object] = lambda: None,
        caption: str | None = None,
    ) -> None:
        """`compute` a change to the current run's annotations, and make it."""
        open_run = self._dock.session.require_current()
        start = open_run.annotated

        def apply(after: Annotations) -> None:
            open_run.edit(after, start.annotations)
            on_done()

        self.compute(lambda progress: change(start, progress), apply, caption)


class Refresher(Queue):
    """Keeps something up to date, however fast it is asked to.

    Requests that come while it works lead to one more round. Dropping the work in hand instead
    would show nothing for as long as a slider is dragged. With a delay of None, the work starts
    before the canvas is redrawn and runs meanwhile.
    """

    def __init__(
        self,
        dock: WorkDock,
        plan: Callable[[], Plan | None],
        *signals: Any,
        delay_ms: int | None = 0,
    ) -> None:
        super().__init__(dock)
        self._plan, self._at_once = plan, delay_ms is None
        self._soon = Soon(dock, self._enqueue, delay_ms or 0)
        dock.listen(dock.work.run_switched, self._abandon)
        for signal in signals:
            dock.listen(signal, self.request)

    def request(self, _event: object = None) -> None:
        if self._at_once and not self._soon.is_pending:
            self._enqueue()
        else:
            self._soon.request()

    def _enqueue(self) -> None:
        self.add_quietly(self._start, alone=True)

    def _start(self) -> None:
        if plan := self._plan():
            self.compute(*plan)

    def _abandon(self) -> None:
        self.clear()
        self._soon.request()
