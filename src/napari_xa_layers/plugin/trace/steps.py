"""The user's actions, carried out in the order in which they came."""

from collections import deque
from collections.abc import Callable
from typing import Any

from napari_xa_layers.annotation import AnnotatedRun
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.widgets.work_dock import Soon, WorkDock
from napari_xa_layers.workspace.task import Task


class Steps:
    """A quick third click, or an undo, waits for the trace that the second click began."""

    def __init__(self, dock: WorkDock) -> None:
        self._dock = dock
        self._waiting: deque[Callable[[], object]] = deque()
        self._task: Task | None = None
        # A task's outcome is delivered just after its end, and must be in before the next step.
        self._resume = Soon(dock, self._go_on)
        dock.listen(dock.work.run_switched, self._drop)

    @property
    def is_busy(self) -> bool:
        return self._task is not None or bool(self._waiting)

    def queued(self, action: Callable[[], object]) -> Callable[..., None]:
        """Wrap an action for a button or a key."""
        return lambda *_signal_arguments: self.add(action)

    def add(self, action: Callable[[], object]) -> None:
        self.add_quietly(self._dock.guarded(action))

    def add_quietly(self, action: Callable[[], object]) -> None:
        """Add an action that is not the user's, and so leaves the last message standing."""
        self._waiting.append(action)
        if not self._resume.is_pending:
            self._go_on()

    def compute(
        self,
        work: Callable[[Progress], Any],
        on_done: Callable[[Any], object],
        caption: str | None = None,
    ) -> None:
        """From within an action: hold later ones back until `work` is done."""
        if caption:
            self._task = self._dock.run_shown_task(caption, work, on_done, on_end=self._end)
        else:
            self._task = self._dock.run_task(work, on_done, on_end=self._end)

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

    def _end(self) -> None:
        self._task = None
        self._resume.request()

    def _go_on(self) -> None:
        while self._waiting and self._task is None:
            self._waiting.popleft()()

    def _drop(self) -> None:
        self._waiting.clear()
        if self._task:
            self._task.cancel()
