"""The list from which any dock picks the current run."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox

from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import row, set_entries, shrinkable, text_label
from napari_xa_layers.plugin.widgets.scope import Scope


class RunChooser(QComboBox):
    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self._session = scope.session
        shrinkable(self)
        self.setToolTip("The run that all docks work on. Any stack of images can serve.")
        self.setPlaceholderText("No run is open")
        self.run_id = text_label()
        self.run_id.setToolTip("The neutral name under which this run appears in all exports.")
        self.run_id.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.run_id.setWordWrap(False)
        self.widget = row("Run", self)
        present(self.widget.layout()).setContentsMargins(4, 2, 4, 0)
        present(self.widget.layout()).addWidget(self.run_id)
        self.currentIndexChanged.connect(scope.session.guarded(self._choose))
        scope.listen(self._refresh, self._session.layers_changed)
        scope.listen(self._refresh, self._session.current_changed)
        self._refresh()

    def _choose(self) -> None:
        if self.currentIndex() >= 0:
            self._session.choose(self._session.sources()[self.currentIndex()])

    def _refresh(self) -> None:
        sources, source = self._session.sources(), self._session.source
        self.run_id.setText(self._session.current.run.run_id if self._session.current else "")
        chosen = sources.index(source) if source in sources else -1
        set_entries(self, [layer.name for layer in sources], chosen)
