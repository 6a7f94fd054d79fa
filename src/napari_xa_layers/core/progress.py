"""How long work reports its progress, and is cancelled."""

from collections.abc import Callable

#: Takes the share of the work that is done, from 0 to 1. It cancels the work by raising.
Progress = Callable[[float], None]


def ignore_progress(share_done: float) -> None:
    """The `Progress` of callers that neither watch nor cancel."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that spans `start` to `end` of the whole."""
    return lambda share: progress(float(start + share * (end - start)))
