"""The wheel scrolls a dock, and never changes the value that happens to lie under the pointer."""

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QSlider, QTabBar, QWidget

from napari_xa_layers.plugin.viewer.qt import present


class WheelGuard(QObject):
    def __init__(self, page: QWidget) -> None:
        super().__init__(page)
        page.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        watched, event = present(watched), present(event)
        if watched is not self.parent():
            if is_wheel := event.type() == QEvent.Type.Wheel:
                event.ignore()  # so that it goes on to what scrolls
            return bool(is_wheel)
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Show):  # controls come and go
            for control in watched.findChildren((QAbstractSpinBox, QComboBox, QSlider, QTabBar)):
                control.installEventFilter(self)
                if control.focusPolicy() == Qt.FocusPolicy.WheelFocus:
                    control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        return False
