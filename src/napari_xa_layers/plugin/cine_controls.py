"""The controls of a cine viewer, for the window that `xa-layers view` opens and no other."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence, QShortcut, QWheelEvent
from qtpy.QtWidgets import QWidget

from napari_xa_layers.plugin.viewer.qt import canvas_widget
from napari_xa_layers.plugin.viewer.results import set_window
from napari_xa_layers.plugin.viewer.session import Session

_NOTCH = 120
#: A right-drag of this many screen pixels doubles the window's width, or moves it by its width.
_DRAG_PX = 250
_RIGHT = 2


class CineControls(QObject):
    """The wheel and the arrows step, Ctrl+wheel zooms, Space plays, and a right-drag windows."""

    def __init__(self, session: Session, window: QWidget, play: Callable[[], object]) -> None:
        super().__init__(window)
        self._session, self._turned = session, 0
        self._canvas = canvas_widget(session.viewer)
        if self._canvas:  # or else the wheel does what it does in napari
            self._canvas.installEventFilter(self)
        session.viewer.mouse_drag_callbacks.append(self._drag_window)
        # A field that is being typed in claims these keys for itself.
        for key, act in (
            ("Space", play),
            ("Left", lambda: self.step(-1)),
            ("Right", lambda: self.step(1)),
        ):
            QShortcut(QKeySequence(key), window).activated.connect(act)

    def step(self, frames: int) -> None:
        if current := self._session.current:
            index = self._session.frame_index + frames
            self._session.go_to_frame(min(max(index, 0), current.run.frame_count - 1))

    def eventFilter(self, _canvas: QObject | None, event: QEvent | None) -> bool:
        if not isinstance(event, QWheelEvent):
            return False
        turn = event.angleDelta().y()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._zoom(2 ** (turn / _NOTCH / 4), event.position())
        else:
            notches = int((self._turned + turn) / _NOTCH)  # a touchpad sends many small turns
            self._turned += turn - notches * _NOTCH
            self.step(-notches)
        return True

    def _zoom(self, factor: float, at: Any) -> None:
        """What lies under the pointer stays there."""
        viewer, middle = self._session.viewer, self._canvas.rect().center()
        camera = viewer.scene.camera
        off_centre = np.array([at.y() - middle.y(), at.x() - middle.x()]) / camera.zoom
        if not viewer.canvas.grid.enabled:
            camera.center = tuple(camera.center[-2:] + off_centre * (1 - 1 / factor))
        camera.zoom *= factor

    def _drag_window(self, viewer: Any, event: Any) -> Iterator[None]:
        if event.button != _RIGHT or (layer := self._session.canvas.image_on_show) is None:
            return
        (low, high), start, camera = layer.contrast_limits, np.array(event.pos), viewer.scene.camera
        could_zoom, camera.mouse_zoom = camera.mouse_zoom, False
        try:
            yield
            while event.type == "mouse_move":
                right, down = (event.pos - start) / _DRAG_PX
                level, half = (low + high) / 2 + down * (high - low), (high - low) / 2 * 2**right
                set_window(layer, (level - half, level + half))
                yield
        finally:
            camera.mouse_zoom = could_zoom
