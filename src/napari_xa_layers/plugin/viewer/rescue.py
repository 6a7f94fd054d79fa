"""Asking before work that could not be saved is lost."""

import weakref
from pathlib import Path

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox

from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.shelf import Shelf

_Button = QMessageBox.StandardButton


class Rescue(QObject):
    """Watches runs close, and any window that it is installed on."""

    def __init__(self, runs: RunLayers, shelf: Shelf) -> None:
        super().__init__()
        self._runs, self._shelf = weakref.ref(runs), weakref.proxy(shelf)
        self._settled: weakref.WeakSet[OpenCase] = weakref.WeakSet()
        runs.run_closed.connect(self._on_closed)

    def eventFilter(self, _window: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Close and (runs := self._runs()):
            for opened in (*runs.open_cases, *self._shelf.unsaved_cases):
                opened.save_now()
                if not self._may_go(opened, _Button.Cancel):
                    event.ignore()
                    return True
        return False

    def _on_closed(self, opened: OpenCase) -> None:
        self._may_go(opened, _Button.NoButton)

    def _may_go(self, opened: OpenCase, way_back: QMessageBox.StandardButton) -> bool:
        problem, window = opened.saving_problem, QApplication.activeWindow()
        while problem and opened not in self._settled:
            answer = QMessageBox.warning(
                window,
                "Your work is not saved",
                f"The work on {opened.run.run_id} could not be saved. {problem}\n\n"
                "Save it to a file of your choice? Load… in Trace vessels brings it back.",
                _Button.Save | _Button.Discard | way_back,
            )
            if answer == _Button.Cancel:
                return False
            name = str(Path.home() / f"{opened.run.run_id}-annotations.json")
            if answer == _Button.Discard:
                self._settled.add(opened)
            elif chosen := QFileDialog.getSaveFileName(window, "Save your work", name)[0]:
                try:
                    opened.annotations.save(Path(chosen), overwrite=True)
                    self._settled.add(opened)
                except (InputError, OSError) as error:
                    problem = explain(error)
        return True
