"""Small helps with Qt."""

from collections.abc import Callable
from typing import TypeVar

from qtpy.QtCore import QTimer

T = TypeVar("T")


def present(part: T | None) -> T:
    """PyQt declares every pointer optional, even a table's header."""
    assert part is not None
    return part


def one_shot_timer(delay_ms: int, callback: Callable[[], object]) -> QTimer:
    timer = QTimer()
    timer.setSingleShot(True)
    timer.setInterval(delay_ms)
    timer.timeout.connect(callback)
    return timer
