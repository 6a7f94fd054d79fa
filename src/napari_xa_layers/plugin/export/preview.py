"""The picture that an export will write, drawn by the code that writes it."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QCheckBox, QComboBox, QDialog, QLineEdit, QListWidget, QSpinBox, QWidget

from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.widgets.controls import column, text_label
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.jobs import Plan

_SIZE_PX = (480, 350)
_DELAY_MS = 150
_CHANGES: dict[type[QWidget], str] = {
    QCheckBox: "toggled",
    QComboBox: "currentIndexChanged",
    QLineEdit: "editingFinished",
    QListWidget: "itemChanged",
    QSpinBox: "valueChanged",
}


class ExportPreview:
    """`writer` gives the function that writes the picture to a path, or raises `InputError`."""

    def __init__(
        self, scope: Scope, dialog: QDialog, writer: Callable[[], Callable[[Path], object]]
    ) -> None:
        self._writer = writer
        self.picture = text_label("Drawing…")
        self.picture.setFixedSize(*_SIZE_PX)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        advice = text_label("If you can read a name or a date, add a box under Covered text.")
        self.widget = column(self.picture, advice)
        own_scope = Scope(scope.session, dialog)
        self.refresh = own_scope.keep_fresh(self._plan, delay_ms=_DELAY_MS)
        dialog.finished.connect(own_scope.close)

    def follow(self, options: QWidget) -> None:
        for kind, signal in _CHANGES.items():
            for control in options.findChildren(kind):
                getattr(control, signal).connect(self.refresh)

    def _plan(self) -> Plan | None:
        if not self.widget.isVisible():
            return None
        try:
            write = self._writer()
        except InputError as error:
            self.picture.setText(explain(error))
            return None

        def draw(_progress: Progress) -> bytes | str:
            with tempfile.TemporaryDirectory(prefix="xa-layers-") as folder:
                try:
                    write(path := Path(folder, "preview.png"))
                except InputError as error:
                    return explain(error)
                return path.read_bytes()

        return draw, self._show

    def _show(self, outcome: bytes | str) -> None:
        if isinstance(outcome, str):
            self.picture.setText(outcome)
            return
        (pixmap := QPixmap()).loadFromData(outcome)
        fitting, smooth = (
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        self.picture.setPixmap(pixmap.scaled(*_SIZE_PX, fitting, smooth))
