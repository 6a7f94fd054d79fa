"""Running a study's jobs in this process or on a cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

from napari_xa_layers.core.arguments import with_callers_wording
from napari_xa_layers.study.workers.jobs import (
    Job,
    Status,
    Watcher,
    Workers,
    restored_environment,
    run_job,
)

if TYPE_CHECKING:
    from napari_xa_layers.study.workers.cluster import Cluster

Result = TypeVar("Result")


class Pool:
    """Runs jobs. It starts its cluster, or connects to one, when the first job comes."""

    def __init__(self, workers: Workers, watcher: Watcher, cleanup: ExitStack, most: int) -> None:
        self._workers, self._cleanup, self._most_useful = workers, cleanup, most
        self.watcher = watcher
        self._cluster: Cluster | None = None

    def connect(self) -> "Cluster":
        if self._cluster is None:
            from napari_xa_layers.study.workers.cluster import open_cluster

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
        calls = [(index, with_callers_wording(jobs[index].call)) for index in order]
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
