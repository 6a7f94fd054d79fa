"""Where a study's work runs, and how far it has come."""

import gc
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from napari_xa_layers.errors import InputError
from napari_xa_layers.kernels import THREADS_VARIABLE

if TYPE_CHECKING:
    from napari_xa_layers.study.cluster import Cluster

Result = TypeVar("Result")

MAX_WORKERS = 256


@dataclass(frozen=True)
class Workers:
    """The processes that do the work.

    Parameters
    ----------
    count
        Worker processes on this computer; by default, one for each core. 0 works in this process.
    scheduler
        Address of a running dask scheduler, whose workers are used instead.
    dashboard
        Serve the local cluster's dashboard, on loopback.
    """

    count: int | None = None
    scheduler: str | None = None
    dashboard: bool = False

    def __post_init__(self) -> None:
        if self.count is not None and not 0 <= self.count <= MAX_WORKERS:
            raise InputError(f"There can be 0 to {MAX_WORKERS} workers, not {self.count}.")
        if self.scheduler is not None and (self.count is not None or self.dashboard):
            raise InputError("A scheduler brings its own workers and dashboard; leave those out.")
        if self.dashboard and self.count == 0:
            raise InputError("The dashboard needs at least one worker process.")


@dataclass(frozen=True)
class Status:
    """How far one step of a study has come."""

    step: str
    share_done: float
    #: None until some of the step's work is done.
    seconds_left: float | None = None


@dataclass(frozen=True)
class Watcher:
    """Hears of a study's progress. Either function cancels the study by raising."""

    on_status: Callable[[Status], None] = lambda status: None
    on_message: Callable[[str], None] = lambda sentence: None


@dataclass(frozen=True, eq=False)
class Job(Generic[Result]):
    """A picklable call that reports bad input in its result rather than by raising."""

    call: Callable[[], Result] = field(repr=False)
    #: Proportional to the expected time.
    cost: float = 1.0


class Pool:
    """Runs jobs. It starts its cluster, or connects to one, when the first job comes."""

    def __init__(self, workers: Workers, watcher: Watcher, cleanup: ExitStack, most: int) -> None:
        self._workers, self._cleanup, self._most_useful = workers, cleanup, most
        self.watcher = watcher
        self._cluster: Cluster | None = None

    def connect(self) -> "Cluster":
        if self._cluster is None:
            from napari_xa_layers.study.cluster import open_cluster  # dask is slow to import

            cluster = open_cluster(self._workers, self._most_useful, self.watcher)
            self._cluster = self._cleanup.enter_context(cluster)
        return self._cluster

    @property
    def size(self) -> int:
        """How many jobs run at once."""
        return 1 if self._workers.count == 0 else max(1, self.connect().slots)

    def run(
        self, step: str, jobs: Sequence[Job[Result]], *, on_this_computer: bool = False
    ) -> Iterator[tuple[int, Result | None]]:
        """Yield each job's index and result as it ends; None if the job kills every worker."""
        if not jobs:
            return
        # The longest go first, so that no worker is left with one at the end.
        order = sorted(range(len(jobs)), key=lambda index: -jobs[index].cost)
        calls = [(index, jobs[index].call) for index in order]
        results: Iterator[tuple[int, Any]]
        if self._workers.count == 0 or (on_this_computer and self._workers.scheduler is not None):
            results = _run_here(calls)
        else:
            results = self.connect().run(calls)
        total, done, start = sum(job.cost for job in jobs), 0.0, time.monotonic()
        self.watcher.on_status(Status(step, 0.0))
        for finished, (index, result) in enumerate(results, start=1):
            yield index, result
            done = total if finished == len(jobs) else done + jobs[index].cost
            seconds_left = (time.monotonic() - start) * (total - done) / done
            self.watcher.on_status(Status(step, done / total, seconds_left))


def _run_here(calls: Sequence[tuple[int, Callable[[], Any]]]) -> Iterator[tuple[int, Any]]:
    for index, call in calls:
        with restored_environment(), threadpool_limits(1):
            result = run_job(call)
        yield index, result


def run_job(call: Callable[[], Result]) -> Result:
    """Work on one core, as the other workers have the others, and leave no frames behind."""
    os.environ[THREADS_VARIABLE] = "1"
    # A run's caches refer to their owner, so they would pile up until a full collection. Freezing
    # what is older makes that collection quick.
    gc.freeze()
    try:
        return call()
    finally:
        gc.collect()
        gc.unfreeze()


@contextmanager
def restored_environment() -> Iterator[None]:
    """Undo changes to the environment variables on leaving."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
