"""Small helps with Qt."""

from collections.abc import Callable
from typing import TypeVar

from qtpy.QtCore import QObject, QTimer

T = TypeVar("T")


def present(part: T | None) -> T:
    """PyQt declares every pointer optional, even a table's header."""
    assert part is not None
    return part


def one_shot_timer(
    delay_ms: int, callback: Callable[[], object], parent: QObject | None = None
) -> QTimer:
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(delay_ms)
    timer.timeout.connect(callback)
    return timer
