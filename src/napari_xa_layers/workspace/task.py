"""Work on a thread of its own that can be watched, paused and cancelled."""

import atexit
import threading
import time
from collections.abc import Callable
from typing import Any

from napari_xa_layers.core.progress import Progress

_EXIT_WAIT_S = 5.0
_running: set["Task"] = set()


class _Cancelled(BaseException):
    """Unwinds the work; like Ctrl-C, it passes through `except Exception`."""


class Task:
    """Calls `work(progress)`, and then `ended(task)`, on a new thread.

    The work pauses or stops whenever it reports its progress.
    """

    def __init__(self, work: Callable[[Progress], Any], ended: Callable[["Task"], None]) -> None:
        self.share_done = 0.0
        self.value: Any = None
        self.error: Exception | None = None
        self.is_cancelled = False
        self.has_ended = False
        self._may_go_on = threading.Event()
        self._may_go_on.set()
        self._thread = threading.Thread(
            target=self._run, args=(work, ended), name="xa-layers-task", daemon=True
        )

    def start(self) -> None:
        _running.add(self)
        self._thread.start()

    @property
    def is_paused(self) -> bool:
        return not self._may_go_on.is_set()

    def pause(self) -> None:
        if not self.is_cancelled:
            self._may_go_on.clear()

    def resume(self) -> None:
        self._may_go_on.set()

    def cancel(self) -> None:
        self.is_cancelled = True
        self._may_go_on.set()

    def _report(self, share_done: float) -> None:
        self.share_done = share_done
        self._may_go_on.wait()
        if self.is_cancelled:
            raise _Cancelled

    def _run(self, work: Callable[[Progress], Any], ended: Callable[["Task"], None]) -> None:
        try:
            self._report(0.0)
            self.value = work(self._report)
        except _Cancelled:
            pass
        except Exception as error:
            self.error = error
        finally:
            self.has_ended = True
            ended(self)
            _running.discard(self)


@atexit.register
def cancel_all() -> None:
    """Stop every task, and give each a moment to remove its unfinished files."""
    tasks = list(_running)
    for task in tasks:
        task.cancel()
    deadline = time.monotonic() + _EXIT_WAIT_S
    for task in tasks:
        task._thread.join(max(0.0, deadline - time.monotonic()))
