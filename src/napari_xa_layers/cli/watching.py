"""Showing the progress of work on many runs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from napari_xa_layers.study import Status, Watcher

_LOG_INTERVAL_S = 10


@contextmanager
def watching() -> Iterator[Watcher]:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    with (_bars if console.is_terminal else _lines)(console) as show:
        yield Watcher(show, console.print)


def _time_left(status: Status) -> str:
    if status.seconds_left is None or status.share_done == 1:
        return ""
    return f"{timedelta(seconds=round(status.seconds_left))} left"


@contextmanager
def _bars(console: Console) -> Iterator[Callable[[Status], None]]:
    columns = (
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
    )
    with Progress(*columns, console=console) as bars:

        def show(status: Status) -> None:
            if status.share_done == 0:
                bars.add_task(status.step, total=1.0, left="")
            bars.update(bars.task_ids[-1], completed=status.share_done, left=_time_left(status))

        yield show


@contextmanager
def _lines(console: Console) -> Iterator[Callable[[Status], None]]:
    """A log file gets a line now and then, as a bar would show only at the end."""
    due = 0.0

    def show(status: Status) -> None:
        nonlocal due
        if status.share_done in (0, 1) or time.monotonic() >= due:
            console.print(f"{status.step}: {status.share_done:.0%} {_time_left(status)}".rstrip())
            due = time.monotonic() + _LOG_INTERVAL_S if status.share_done else 0.0

    yield show
