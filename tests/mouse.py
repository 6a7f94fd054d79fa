"""Real Qt mouse and key events on a viewer's canvas."""

import numpy as np
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_xa_layers.plugin.viewer.session import session_for

LEFT, RIGHT, NO_BUTTON = (
    Qt.MouseButton.LeftButton,
    Qt.MouseButton.RightButton,
    Qt.MouseButton.NoButton,
)
PLAIN = Qt.KeyboardModifier.NoModifier
# vispy drops moves that follow each other faster than this.
MOVE_MS = 15


class Mouse:
    """Points are (row, column) pixels of the current run."""

    def __init__(self, viewer):
        self.viewer = viewer
        self.canvas = viewer.window._qt_viewer.canvas.native

    def click(self, point, button=LEFT, modifiers=PLAIN):
        self.drag([point], button, modifiers)

    def drag(self, points, button=LEFT, modifiers=PLAIN):
        self.press(points[0], button, modifiers)
        for point in points[1:]:
            self.move(point, button, modifiers)
        self.release(points[-1], button, modifiers)

    def press(self, point, button=LEFT, modifiers=PLAIN):
        self._send(QEvent.Type.MouseButtonPress, point, button, button, modifiers)

    def move(self, point, held=LEFT, modifiers=PLAIN):
        QTest.qWait(MOVE_MS)
        self._send(QEvent.Type.MouseMove, point, NO_BUTTON, held, modifiers)

    def release(self, point, button=LEFT, modifiers=PLAIN):
        self._send(QEvent.Type.MouseButtonRelease, point, button, NO_BUTTON, modifiers)

    def double_click(self, point):
        self.click(point)
        self._send(QEvent.Type.MouseButtonDblClick, point, LEFT, LEFT, PLAIN)
        self.release(point)

    def key(self, key, modifiers=PLAIN):
        QTest.keyClick(self.canvas, key, modifiers)

    def _send(self, kind, point, button, held, modifiers):
        world = session_for(self.viewer).source.data_to_world((0, *point))[-2:]
        camera = self.viewer.scene.camera
        if self.viewer.dims.displayed == (2, 1):
            world = world[::-1]
        down, right = (np.array(world) - camera.center[-2:]) * camera.zoom
        at = QPointF(round(self.canvas.width() / 2 + right), round(self.canvas.height() / 2 + down))
        event = QMouseEvent(kind, at, self.canvas.mapToGlobal(at), button, held, modifiers)
        QApplication.sendEvent(self.canvas, event)
