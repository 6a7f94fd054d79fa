"""How long work reports its progress, and is cancelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Takes the share of the work that is done, from 0 to 1. It cancels the work by raising.
Progress = Callable[[float], None]


def ignore_progress(share_done: float) -> None:
    """The `Progress` of callers that neither watch nor cancel."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that spans `start` to `end` of the whole."""
    return lambda share: progress(float(start + share * (end - start)))


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Show progress and the time left on standard error."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True, markup=False)) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda share_done: bar.update(task, completed=share_done)
