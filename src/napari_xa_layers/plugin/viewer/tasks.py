"""Tasks whose outcome arrives on the GUI thread."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

from napari_xa_layers.core.progress import Progress
from napari_xa_layers.workspace.task import Task

# Drawing gives up the interpreter lock at each of its many OpenGL calls. Next to a thread that
# runs Python, as numba's compiler does, each call would wait 5 ms to get it back.
_SWITCH_INTERVAL_S = 0.0001


class _Relay(QObject):
    """Carries ended tasks to the GUI thread."""

    ended = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.deliveries: dict[Task, Callable[[Task], None]] = {}
        self._usual_switch_interval_s = sys.getswitchinterval()
        self.ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def start(self, task: Task, deliver: Callable[[Task], None]) -> None:
        self.deliveries[task] = deliver
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        task.start()

    def announce(self, task: Task) -> None:
        if not _exiting():
            self.ended.emit(task)

    def _deliver(self, task: Task) -> None:
        deliver = self.deliveries.pop(task)
        if not self.deliveries:
            sys.setswitchinterval(self._usual_switch_interval_s)
        deliver(task)


@cache
def _relay() -> _Relay:
    return _Relay()


def is_idle() -> bool:
    """Whether every task has ended and its outcome has arrived."""
    return not _relay().deliveries


def _exiting() -> bool:
    return not threading.main_thread().is_alive()


@dataclass(frozen=True)
class _Request:
    on_done: Callable[[Any], object] | None
    on_error: Callable[[Exception], object]
    on_end: Callable[[], object] | None


class TaskGroup:
    """The tasks of one dock or viewer. After `close`, none of them calls back."""

    def __init__(self) -> None:
        self._requests: dict[Task, _Request] = {}

    def start(
        self,
        work: Callable[[Progress], Any],
        on_done: Callable[[Any], object] | None,
        on_error: Callable[[Exception], object],
        *,
        on_end: Callable[[], object] | None = None,
    ) -> Task:
        """Run `work(progress)` off the GUI thread.

        A cancelled task calls neither `on_done(value)` nor `on_error(error)`; `on_end()` comes
        first in every case.
        """
        task = Task(work, _relay().announce)
        self._requests[task] = _Request(on_done, on_error, on_end)
        _relay().start(task, self._deliver)
        return task

    def close(self) -> None:
        for task in self._requests:
            task.cancel()
        self._requests.clear()

    def _deliver(self, task: Task) -> None:
        value, error = task.value, task.error
        task.value = task.error = None
        if (request := self._requests.pop(task, None)) is None:
            return
        if request.on_end:
            request.on_end()
        if task.is_cancelled:
            return
        if error is not None:
            request.on_error(error)
        elif request.on_done:
            request.on_done(value)
