"""What all docks have: the run and its timeline above, controls that scroll, and a status below."""

from functools import partial
from typing import Any, cast

from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QFrame, QPushButton, QScrollArea, QVBoxLayout, QWidget

from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.viewer.session import session_for
from napari_xa_layers.plugin.widgets.controls import Folded, button
from napari_xa_layers.plugin.widgets.run_chooser import RunChooser
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.plugin.widgets.status_area import StatusArea
from napari_xa_layers.plugin.widgets.timeline import Timeline
from napari_xa_layers.plugin.widgets.wheel_guard import WheelGuard
from napari_xa_layers.workspace.desk import NO_TOOL
from napari_xa_layers.workspace.tool import Tool

PLUGIN_NAME = "napari-xa-layers"
SEPARATE, TRACE, CONTRAST, LUMEN, FLOW, MOTION, PATIENT = DOCK_NAMES = (
    "Separate layers",
    "Trace vessels",
    "Measure contrast",
    "Measure lumen",
    "Measure flow",
    "Motion layers",
    "Patient views",
)
WIDTH_PX = 350
_POLL_MS = 100


def show_dock(viewer: Any, name: str) -> Any:
    """Open one of the docks, or bring it to the front, and return its widget."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, name)
    dock.setWindowTitle(_short(name))
    dock.show()
    dock.raise_()
    for other in viewer.window.dock_widgets.values():
        if isinstance(other, Dock):
            other.tell_view()
    return widget


def _short(name: str) -> str:
    """A tab or a button has room for one word."""
    return name.removeprefix("Measure ").split()[0].title()


class Dock(QWidget):
    """Base of the docks. They put their controls into `body`, and then call `start`."""

    def __init__(self, napari_viewer: Any, name: str) -> None:
        super().__init__()
        self.session = session_for(napari_viewer)
        self.scope = scope = Scope(self.session, self)
        self._name, self._own_tool = name, NO_TOOL
        page = QWidget()
        self.body = QVBoxLayout(page)
        self.body.setContentsMargins(4, 4, 4, 4)
        self.body.setSpacing(4)
        WheelGuard(page)
        scroll = self.scroll_area = QScrollArea()
        scroll.setWidget(page)
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.status_area = StatusArea(scope)
        outer = QVBoxLayout(self)
        outer.setContentsMargins(0, 0, 0, 0)
        outer.setSpacing(4)
        if name != PATIENT:  # which lists the runs itself
            self.run_chooser, self.timeline = RunChooser(scope), Timeline(scope)
            outer.addWidget(self.run_chooser.widget)
            outer.addWidget(self.timeline.widget)
        outer.addWidget(scroll, 1)
        outer.addWidget(self.status_area.widget)
        self.setMinimumWidth(WIDTH_PX)

    def start(
        self, *widgets: QWidget, hint: QWidget | None = None, own_tool: Tool = NO_TOOL
    ) -> None:
        """Fill the body. While the dock is in view, `own_tool` is the one to fall back on.

        The hint stays in sight however far the body is scrolled.
        """
        if hint:
            hint.setContentsMargins(4, 0, 4, 0)
            outer = cast(QVBoxLayout, self.layout())
            outer.insertWidget(outer.indexOf(self.scroll_area), hint)
        for widget in widgets:
            self.body.addWidget(widget)
        if widgets:
            self.body.addStretch()
        for section in self.findChildren(Folded):
            # One that unfolds below the dock's edge would seem to do nothing.
            reveal = self.scope.soon(partial(self._scroll_to, section), delay_ms=_POLL_MS)
            section.heading.clicked.connect(reveal)
        session, name, self._own_tool = self.session, self._name, own_tool
        session.dock_opened()
        self.scope.on_close(lambda: session.set_in_view(name, None) if session.viewer else None)
        self.scope.on_close(session.dock_closed)
        # Qt sends no event to a dock whose tab is covered.
        poll = QTimer(self)
        poll.timeout.connect(self.tell_view)
        poll.start(_POLL_MS)

    def _scroll_to(self, section: Folded) -> None:
        for part in (section, section.heading):
            self.scroll_area.ensureWidgetVisible(part, 0, 0)

    def scroll_to_top(self) -> None:
        present(self.scroll_area.verticalScrollBar()).setValue(0)

    def tell_view(self) -> None:
        if self.session.viewer:
            self.session.set_in_view(self._name, self._own_tool if self.scope.is_in_view else None)

    def sizeHint(self) -> QSize:
        return QSize(WIDTH_PX, 600)

    def next_step_button(self, dock_name: str) -> QPushButton:
        """A button that leads on to another dock."""
        return button(
            f"{_short(dock_name)} ›",
            f"Go on to the {dock_name} dock.",
            self.session.guarded(lambda: show_dock(self.session.viewer, dock_name)),
        )

    def event(self, event: QEvent | None) -> bool:
        event = present(event)
        # napari sends no close event; a closed dock's widget merely loses its parent.
        if event.type() == QEvent.Type.ParentChange and not self.parent():
            self.scope.close()
            self.scope.stop_timers()
        if event.type() == QEvent.Type.Show:
            present(self.window()).installEventFilter(self.session.rescue)
        return bool(super().event(event))
