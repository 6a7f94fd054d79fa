"""The base of the two docks that follow the current run's annotations."""

from collections.abc import Callable
from typing import Any

from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.viewer.layers import is_image_stack
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.workspace.open_run import OpenRun
from napari_xa_layers.workspace.task import Task

_POLL_MS = 150

#: Background work, and what takes its outcome on the GUI thread.
Job = tuple[Callable[[Progress], Any], Callable[[Any], object]]


class Soon:
    """Calls back once, a moment after the first of any number of requests."""

    def __init__(self, dock: Dock, callback: Callable[[], object], delay_ms: int = 0) -> None:
        self._timer = QTimer(dock)
        self._timer.setSingleShot(True)
        self._timer.setInterval(delay_ms)
        self._timer.timeout.connect(callback)

    @property
    def is_pending(self) -> bool:
        return bool(self._timer.isActive())

    def request(self, _event: object = None) -> None:
        if not self.is_pending:
            self._timer.start()


class WorkEvents:
    #: Another run is current, or none.
    run_switched = Signal()
    #: The current run, its annotations or its calibration changed.
    changed = Signal()
    #: Image layers came, went, were renamed or show new values.
    images_changed = Signal()
    #: One of the two docks came into view or went out of it.
    view_changed = Signal()


class WorkDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.work = WorkEvents()
        self._followed: OpenRun | None = None
        self._view = (True, True)
        self.listen(self.session.current_changed, self.follow_current_run)
        self.listen(self.session.layers_changed, self._announce_images)
        self.listen(self.session.pixels_changed, self._announce_images)
        self.listen(self.viewer.layers.events, self._on_layer_event)
        # Qt sends no event to a dock whose tab is covered, so the view is polled too.
        poll = QTimer(self)
        poll.timeout.connect(self._poll)
        poll.start(_POLL_MS)

    @property
    def regions_are_wanted(self) -> bool:
        """Whether the user is tracing or measuring, rather than working in another dock."""
        if self.is_in_view:
            return True
        docks = self.viewer.window.dock_widgets.values()
        return any(dock.is_in_view for dock in docks if isinstance(dock, WorkDock))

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
        if self.viewer and (view := (self.is_in_view, self.regions_are_wanted)) != self._view:
            self._view = view
            self.work.view_changed.emit()


class Refresher:
    """Keeps something up to date in the background, however fast it is asked to.

    One job runs at a time, and requests that come meanwhile lead to one more. Dropping the
    running job instead would show nothing for as long as a slider is dragged. With a delay
    of None, the job starts before the canvas is redrawn and runs meanwhile.
    """

    def __init__(
        self,
        dock: WorkDock,
        plan: Callable[[], Job | None],
        *signals: Any,
        delay_ms: int | None = 0,
    ) -> None:
        self._dock, self._plan, self._at_once = dock, plan, delay_ms is None
        self._task: Task | None = None
        self._is_outdated = False
        self._soon = Soon(dock, self._start, delay_ms or 0)
        dock.listen(dock.work.run_switched, self._abandon)
        for signal in signals:
            dock.listen(signal, self.request)

    def request(self, _event: object = None) -> None:
        if self._task:
            self._is_outdated = True
        elif self._at_once and not self._soon.is_pending:
            self._start()
        else:
            self._soon.request()

    def _start(self) -> None:
        if self._task:
            self._is_outdated = True
            return
        if (job := self._plan()) is None:
            return
        self._task = self._dock.run_task(*job, on_end=self._end)

    def _abandon(self) -> None:
        if self._task:
            self._task.cancel()
        self._soon.request()

    def _end(self) -> None:
        self._task = None
        if self._is_outdated:
            self._is_outdated = False
            self._soon.request()
