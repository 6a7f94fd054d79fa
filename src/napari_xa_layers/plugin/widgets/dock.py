"""What all docks share: the session, background work, a message line and clean-up."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QFrame, QProgressBar, QPushButton, QScrollArea, QVBoxLayout, QWidget

from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.viewer.session import session_for
from napari_xa_layers.plugin.viewer.tasks import TaskGroup
from napari_xa_layers.plugin.widgets.controls import button, column, row, text_label
from napari_xa_layers.plugin.widgets.wheel_guard import WheelGuard
from napari_xa_layers.workspace.task import Task

PLUGIN_NAME = "napari-xa-layers"
DOCK_NAMES = (
    "Separate layers",
    "Trace vessels",
    "Measure contrast",
    "Measure lumen",
    "Motion layers",
)
WIDTH_PX = 350
_PROGRESS_MS = 100

# Reads on the dark and on the light theme.
_COMPLAINT_STYLE = "background: #8c1d18; color: white; padding: 4px; border-radius: 3px"


def show_dock(viewer: Any, name: str) -> Any:
    """Open one of the docks, or bring it to the front, and return its widget."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, name, tabify=True)
    dock.setWindowTitle(_short(name))
    dock.show()
    dock.raise_()
    return widget


def _short(name: str) -> str:
    """A tab or a button has room for one word."""
    return name.removeprefix("Measure ").split()[0].title()


class Dock(QWidget):
    """Base of the docks. Controls go into `body`, which scrolls; messages stay in sight below."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.session = session_for(napari_viewer)
        self.tasks = TaskGroup()
        self._connections: list[tuple[Any, Callable[..., object]]] = []
        page = QWidget()
        self.body = QVBoxLayout(page)
        self.body.setContentsMargins(4, 4, 4, 4)
        self.body.setSpacing(4)
        WheelGuard(page)
        scroll = QScrollArea()
        scroll.setWidget(page)
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.message = text_label()
        self.message.hide()
        outer = self.outer = QVBoxLayout(self)
        outer.setContentsMargins(0, 0, 0, 0)
        outer.addWidget(scroll, 1)
        outer.addWidget(self.message)
        #: Stays for as long as the work is not being saved.
        self.warning = text_label()
        self.warning.setStyleSheet(_COMPLAINT_STYLE)
        self.warning.hide()
        outer.addWidget(self.warning)
        self.setMinimumWidth(WIDTH_PX)
        self.listen(self.session.failed, self.complain)
        # Closing the window destroys the widget without taking it out of its dock.
        self.destroyed.connect(partial(_release, self._connections, self.tasks))

    @property
    def viewer(self) -> Any:
        return self.session.viewer

    @property
    def is_in_view(self) -> bool:
        """False while the dock is hidden, or another tab covers it."""
        window = present(self.window())
        return not (window.isVisible() and self.visibleRegion().isEmpty())

    def sizeHint(self) -> QSize:
        return QSize(WIDTH_PX, 600)

    def listen(self, signal: Any, callback: Callable[..., object]) -> None:
        """Connect to a psygnal or napari signal until the dock closes."""
        signal.connect(callback)
        self._connections.append((signal, callback))

    def run_task(
        self,
        work: Callable[[Progress], Any],
        on_done: Callable[[Any], object] | None = None,
        *,
        on_end: Callable[[], object] | None = None,
    ) -> Task:
        """Run `work(progress)` off the GUI thread, as `TaskGroup.start`; errors are shown."""
        done = on_done and partial(self._show_errors_of, on_done)
        return self.tasks.start(work, done, self.complain, on_end=on_end)

    def run_shown_task(
        self,
        caption: str,
        work: Callable[[Progress], Any],
        on_done: Callable[[Any], object],
        *,
        on_end: Callable[[], object] | None = None,
    ) -> Task:
        """`run_task` for long work: a progress bar with a Cancel button shows while it lasts."""
        bar, timer = QProgressBar(), QTimer(self)
        bar.setToolTip("Share of the work that is done.")
        cancel = button("Cancel", "Stop this work.", lambda: task.cancel())
        line = column(text_label(caption), row(bar, cancel))
        self.outer.insertWidget(self.outer.indexOf(self.message), line)

        def remove_line() -> None:
            timer.stop()
            timer.deleteLater()
            line.deleteLater()
            if on_end:
                on_end()

        task = self.run_task(work, on_done, on_end=remove_line)
        timer.timeout.connect(lambda: bar.setValue(int(100 * task.share_done)))
        timer.start(_PROGRESS_MS)
        return task

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """Wrap a user's action for a signal: the last message goes, and bad input is explained."""

        def act(*_signal_arguments: object) -> None:
            self.say("")
            self._show_errors_of(action)

        return act

    def say(self, text: str) -> None:
        self.message.setStyleSheet("padding: 4px")
        self.message.setText(text)
        self.message.setVisible(bool(text))

    def complain(self, error: Exception) -> None:
        if not isinstance(error, InputError | OSError | MemoryError):
            logging.getLogger(PLUGIN_NAME).error("A dock's action failed.", exc_info=error)
        self.say(explain(error))
        self.message.setStyleSheet(_COMPLAINT_STYLE)

    def next_step_button(self, dock_name: str) -> QPushButton:
        """A button that leads on to another dock."""
        return button(
            f"{_short(dock_name)} ›",
            f"Go on to the {dock_name} dock.",
            self.guarded(lambda: show_dock(self.viewer, dock_name)),
        )

    def on_close(self) -> None:
        """Called once when the user closes the dock: unbind keys and mouse callbacks here."""

    def event(self, event: QEvent | None) -> bool:
        event = present(event)
        # napari sends no close event; a closed dock's widget merely loses its parent.
        if event.type() == QEvent.Type.ParentChange and not self.parent() and self._connections:
            self.on_close()
            _release(self._connections, self.tasks)
            for timer in self.findChildren(QTimer):
                timer.stop()
        if event.type() == QEvent.Type.Show:
            present(self.window()).installEventFilter(self.session.rescue)
        return bool(super().event(event))

    def _show_errors_of(self, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except (InputError, OSError, MemoryError) as error:
            self.complain(error)


def _release(
    connections: list[tuple[Any, Callable[..., object]]], tasks: TaskGroup, *_widget: object
) -> None:
    tasks.close()
    while connections:
        signal, callback = connections.pop()
        signal.disconnect(callback)
