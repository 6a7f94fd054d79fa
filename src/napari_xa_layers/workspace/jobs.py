"""The one way to do work in the background: watched, paused, cancelled and lined up."""

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from psygnal import Signal

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress

Action = Callable[[], object]
Work = Callable[[Progress], Any]
#: Background work, and what takes its outcome.
Plan = tuple[Work, Callable[[Any], object]]

_EXIT_WAIT_S = 5.0
_threads: dict["Job", threading.Thread] = {}


class _Cancelled(BaseException):
    """Unwinds the work; like Ctrl-C, it passes through `except Exception`."""


class Job:
    """Work on a thread of its own. It pauses or stops whenever it reports its progress."""

    def __init__(self, caption: str) -> None:
        #: A job with a caption is shown to the user, who can pause or cancel it.
        self.caption = caption
        self.share_done = 0.0
        self.is_cancelled = self.has_ended = False
        self._may_go_on = threading.Event()
        self._may_go_on.set()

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

    def report(self, share_done: float) -> None:
        self.share_done = share_done
        self._may_go_on.wait()
        if self.is_cancelled:
            raise _Cancelled


class Jobs:
    """The jobs of one viewer. `post` has the main thread make a call; any thread may use it."""

    #: A job with a caption started or ended.
    changed = Signal()

    def __init__(
        self, post: Callable[[Action], object], complain: Callable[[Exception], object]
    ) -> None:
        self._post, self._complain = post, complain
        #: Those whose outcome has not arrived yet.
        self.running: list[Job] = []

    @property
    def shown(self) -> list[Job]:
        return [j for j in self.running if j.caption and not (j.has_ended or j.is_cancelled)]

    def start(
        self,
        work: Work,
        on_done: Callable[[Any], object] | None = None,
        caption: str = "",
        on_end: Action | None = None,
    ) -> Job:
        """Run `work(progress)`. `on_done` gets its value unless it fails or is cancelled.

        `on_end` comes last in every case.
        """
        job, outcome = Job(caption), dict[str, Any]()

        def run() -> None:
            try:
                job.report(0.0)
                outcome["value"] = work(job.report)
            except _Cancelled:
                pass
            except Exception as error:
                outcome["error"] = error
            finally:
                job.has_ended = True
                if threading.main_thread().is_alive():
                    self._post(deliver)
                del _threads[job]

        def deliver() -> None:
            try:
                if not job.is_cancelled and "error" in outcome:
                    self._complain(outcome["error"])
                elif not job.is_cancelled and on_done:
                    self.attempt(lambda: on_done(outcome["value"]))
            finally:
                outcome.clear()
                self.running.remove(job)
                if on_end:
                    on_end()
                if caption:
                    self.changed.emit()

        self.running.append(job)
        thread = _threads[job] = threading.Thread(target=run, name="xa-layers-job", daemon=True)
        thread.start()
        if caption:
            self.changed.emit()
        return job

    def attempt(self, action: Action) -> None:
        """Act now, on the main thread. What is wrong with the input is told to the user."""
        try:
            action()
        except (InputError, OSError, MemoryError) as error:
            self._complain(error)

    def toggle_pause(self) -> None:
        """Hold the jobs that are shown or, if any is held, let them go on."""
        is_held = any(job.is_paused for job in self.shown)
        for job in self.shown:
            (job.resume if is_held else job.pause)()
        self.changed.emit()

    def cancel_shown(self) -> None:
        for job in self.shown:
            job.cancel()
        self.changed.emit()


class Queue:
    """Actions in order, on the main thread. One that calls `compute` holds back the later ones.

    So a quick third click, or an undo, waits for the trace that the second click began.
    """

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._waiting: deque[Action] = deque()
        self._computing: list[Job] = []
        self._cancellable: set[Job] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._computing or self._waiting)

    def add(self, action: Action) -> None:
        self._waiting.append(action)
        self._go_on()

    def refresh(self, plan: Callable[[], Plan | None]) -> None:
        """Follow a plan once the work in hand is done, in place of all that waits.

        Dropping the work in hand too would show nothing for as long as a slider is dragged.
        """

        def follow() -> None:
            if planned := plan():
                self.compute(*planned)

        self._waiting.clear()
        self.add(follow)

    def compute(self, work: Work, on_done: Callable[[Any], object], caption: str = "") -> None:
        """From within an action: do `work` in the background, as `Jobs.start` does.

        If the user cancels it, the actions that waited for it go too.
        """

        def end() -> None:
            self._computing.remove(job)
            if job.is_cancelled and job in self._cancellable:
                self._waiting.clear()
            self._cancellable.discard(job)
            self._go_on()

        self._computing.append(job := self._jobs.start(work, on_done, caption, end))
        self._cancellable |= {job} if caption else set()

    def clear(self) -> None:
        self._waiting.clear()
        self._cancellable.clear()
        for job in self._computing:
            job.cancel()

    def _go_on(self) -> None:
        while self._waiting and not self._computing:
            self._jobs.attempt(self._waiting.popleft())


@atexit.register
def _stop_all() -> None:
    """Give each job a moment to remove its unfinished files."""
    threads, deadline = dict(_threads), time.monotonic() + _EXIT_WAIT_S
    for job in threads:
        job.cancel()
    for thread in threads.values():
        thread.join(max(0.0, deadline - time.monotonic()))
