"""The one way in which docks line up their background work."""

from collections import deque
from collections.abc import Callable
from typing import Any

from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.viewer.qt import one_shot_timer
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.workspace.task import Task


class Soon:
    """Calls back once, a moment after the first of any number of requests."""

    def __init__(self, dock: Dock, callback: Callable[[], object], delay_ms: int = 0) -> None:
        self._timer = one_shot_timer(delay_ms, callback, dock)

    @property
    def is_pending(self) -> bool:
        return bool(self._timer.isActive())

    def request(self, _event: object = None) -> None:
        if not self.is_pending:
            self._timer.start()


class Queue:
    """Actions run in order on the GUI thread. One that calls `compute` holds back the later ones.

    So a quick third click, or an undo, waits for the trace that the second click began.
    """

    def __init__(self, dock: Dock) -> None:
        self._dock = dock
        self._waiting: deque[Callable[[], object]] = deque()
        self._task: Task | None = None
        # A task's outcome is delivered just after its end, and must be in before the next action.
        self._resume = Soon(dock, self._go_on)

    @property
    def is_busy(self) -> bool:
        return self._task is not None or bool(self._waiting)

    def queued(self, action: Callable[[], object]) -> Callable[..., None]:
        """Wrap a user's action for a button or a key."""
        return lambda *_signal_arguments: self.add(action)

    def add(self, action: Callable[[], object]) -> None:
        self.add_quietly(self._dock.guarded(action))

    def add_quietly(self, action: Callable[[], object], *, alone: bool = False) -> None:
        """Add an action that leaves the last message standing; `alone` drops those waiting."""
        if alone:
            self._waiting.clear()
        self._waiting.append(action)
        if not self._resume.is_pending:
            self._go_on()

    def compute(
        self,
        work: Callable[[Progress], Any],
        on_done: Callable[[Any], object],
        caption: str | None = None,
    ) -> None:
        """From within an action: do `work` off the GUI thread; with a caption, under a bar."""
        if caption:
            self._task = self._dock.run_shown_task(caption, work, on_done, on_end=self._end)
        else:
            self._task = self._dock.run_task(work, on_done, on_end=self._end)

    def clear(self) -> None:
        self._waiting.clear()
        if self._task:
            self._task.cancel()

    def _end(self) -> None:
        self._task = None
        self._resume.request()

    def _go_on(self) -> None:
        while self._waiting and self._task is None:
            self._waiting.popleft()()
