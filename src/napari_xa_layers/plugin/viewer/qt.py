"""Small helps with Qt."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QApplication, QMessageBox
from superqt.utils import QSignalThrottler

T = TypeVar("T")


def present(part: T | None) -> T:
    """PyQt declares every pointer optional, even a table's header."""
    assert part is not None
    return part


def throttled(
    callback: Callable[[], object], delay_ms: int = 0, parent: QObject | None = None
) -> Callable[..., None]:
    """Return a request that calls back once, a moment after the first of any number of them."""
    throttler = QSignalThrottler(QSignalThrottler.EmissionPolicy.Trailing, parent)
    throttler.setTimeout(delay_ms)
    throttler.triggered.connect(callback)
    return lambda *_signal_arguments: throttler.throttle()


def canvas_widget(viewer: Any) -> Any:
    """napari keeps it private. This is None without a window, or if a release has moved it."""
    with suppress(AttributeError):
        return viewer.window._qt_viewer.canvas.native
    return None


@contextmanager
def scene_rebuilt_once(viewer: Any) -> Iterator[None]:
    """napari rebuilds its whole scene for each layer that is shown or hidden.

    Its public `batched_update` ends with a garbage collection, which takes longer still.
    """
    try:
        canvas = viewer.window._qt_viewer.canvas
        was_paused, rebuild = canvas._pause_scene_graph, canvas._update_scenegraph
    except AttributeError:  # as in `canvas_widget`
        canvas = None
    if canvas:
        canvas._pause_scene_graph = True
    try:
        yield
    finally:
        if canvas:
            canvas._pause_scene_graph = was_paused
            rebuild()


def confirm(question: str) -> bool:
    yes, no = QMessageBox.StandardButton.Yes, QMessageBox.StandardButton.No
    window = QApplication.activeWindow()
    return bool(QMessageBox.question(window, "XA Layers", question, yes | no, no) == yes)


class _MainThread(QObject):
    call = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.call.connect(self._make, Qt.ConnectionType.QueuedConnection)

    def _make(self, action: Callable[[], object]) -> None:
        action()


@cache
def main_thread() -> _MainThread:
    """Any thread may emit its `call`. superqt's `ensure_main_thread` would swallow errors."""
    return _MainThread()
