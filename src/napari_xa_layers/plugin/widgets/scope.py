"""The connections and jobs of one dock's parts, which end when it is closed."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_xa_layers.plugin.viewer.qt import present, throttled
from napari_xa_layers.plugin.viewer.session import Session
from napari_xa_layers.workspace.jobs import Action, Job, Plan, Queue, Work


class Scope:
    def __init__(self, session: Session, widget: QWidget) -> None:
        self.session = session
        #: The parent of dialogs and timers.
        self.widget = widget
        self._connections: list[tuple[Any, Callable[..., object]]] = []
        self._clean_ups: list[Action] = []
        self._jobs: list[Job] = []
        # Qt would hold a bound method too weakly.
        widget.destroyed.connect(partial(Scope.close, self))

    @property
    def is_in_view(self) -> bool:
        """False while the dock is hidden, or another tab covers it."""
        window = present(self.widget.window())
        return not (window.isVisible() and self.widget.visibleRegion().isEmpty())

    def on_close(self, clean_up: Action) -> None:
        self._clean_ups.append(clean_up)

    def listen(self, callback: Callable[..., object], *signals: Any) -> None:
        """Connect to signals of psygnal or napari."""
        for signal in signals:
            signal.connect(callback)
            self._connections.append((signal, callback))

    def soon(self, callback: Action, *signals: Any, delay_ms: int = 0) -> Callable[..., None]:
        """Call back once, a moment after any number of these signals, or of calls of the result."""
        request = throttled(callback, delay_ms, self.widget)
        self.listen(request, *signals)
        return request

    def run(self, work: Work, on_done: Callable[[Any], object], caption: str = "") -> Job:
        """Start a job whose outcome needs the dock's widgets."""
        job = self.session.jobs.start(work, on_done, caption, lambda: self._jobs.remove(job))
        self._jobs.append(job)
        return job

    def queue(self) -> Queue:
        queue = Queue(self.session.jobs)
        self.on_close(queue.clear)
        return queue

    def keep_fresh(
        self,
        plan: Callable[[], Plan | None],
        *signals: Any,
        delay_ms: int | None = 0,
        restart_on: Any = None,
    ) -> Callable[..., None]:
        """Follow a plan whenever one of the signals comes, or the result is called.

        With a delay of None, the work starts before the canvas is redrawn, and runs meanwhile.
        The signal `restart_on` drops the work in hand too, as another run does.
        """
        queue = self.queue()

        def refresh(*_signal_arguments: object) -> None:
            queue.refresh(plan)

        request = refresh if delay_ms is None else self.soon(refresh, delay_ms=delay_ms)
        restarts = [self.session.case_switched, *([] if restart_on is None else [restart_on])]
        self.listen(queue.clear, *restarts)
        self.listen(request, *restarts, *signals)
        return request

    def close(self, *_signal_arguments: object) -> None:
        for job in self._jobs:
            job.cancel()
        while self._connections:
            signal, callback = self._connections.pop()
            signal.disconnect(callback)
        # When Python ends, Qt deletes the docks and the viewer's own parts in no fixed order.
        while self._clean_ups and threading.main_thread().is_alive():
            self._clean_ups.pop(0)()

    def stop_timers(self) -> None:
        for timer in self.widget.findChildren(QTimer):
            timer.stop()
