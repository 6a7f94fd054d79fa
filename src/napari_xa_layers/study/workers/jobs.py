"""A study's jobs: where they run, how one is run, and how their progress is reported."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.kernels import THREADS_VARIABLE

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

    Examples
    --------
    >>> from napari_xa_layers import study
    >>> study.Workers(count=4)
    Workers(count=4, scheduler=None, dashboard=False)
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
    """Functions that are told of a study's progress. Either can cancel the study by raising.

    Parameters
    ----------
    on_status : callable
        Gets a `Status` whenever a piece of work ends.
    on_message : callable
        Gets a sentence for the user, such as the dashboard's address.
    """

    on_status: Callable[[Status], None] = lambda status: None
    on_message: Callable[[str], None] = lambda sentence: None


@dataclass(frozen=True, eq=False)
class Job(Generic[Result]):
    """A picklable call that reports bad input in its result rather than by raising."""

    call: Callable[[], Result] = field(repr=False)
    #: Proportional to the expected time.
    cost: float = 1.0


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
