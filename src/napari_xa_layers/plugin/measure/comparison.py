"""Choosing the methods whose vessel layers the table compares."""

from collections.abc import Callable

from qtpy.QtWidgets import QCheckBox

from napari_xa_layers.plugin.viewer.session import Session
from napari_xa_layers.plugin.widgets.controls import button, folded
from napari_xa_layers.separation.methods import DEFAULT_METHOD, METHODS

_FIRST_CHOICE = (DEFAULT_METHOD, "sw-cf", "mc-ms", "ms")


class Comparison:
    def __init__(self, session: Session, on_start: Callable[[], object]) -> None:
        self._session, self._on_start = session, on_start
        self.boxes: dict[str, QCheckBox] = {}
        for name, method in METHODS.items():
            box = self.boxes[name] = QCheckBox(
                f"{name}: {method.title[0].lower()}{method.title[1:]}"
            )
            box.setChecked(name in _FIRST_CHOICE)
            box.setToolTip(method.summary)
        self.choices = folded(
            "Methods to compare", "Choose what Compare methods runs.", *self.boxes.values()
        )
        self.button = button(
            "Compare methods",
            "Separate this run with each of the methods chosen below, and compare their means. "
            "Layers that are complete and up to date are kept.",
            session.queued(self._start),
        )

    def _start(self) -> None:
        self._session.separations.compare([n for n, box in self.boxes.items() if box.isChecked()])
        self._on_start()
