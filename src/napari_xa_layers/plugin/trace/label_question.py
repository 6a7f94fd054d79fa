"""Asking what the labels of a layer mean, before it is imported."""

from collections.abc import Callable
from functools import partial

from napari.layers import Layer
from qtpy.QtWidgets import QDialog, QVBoxLayout

from napari_xa_layers.annotation.own_marks import Meaning, Meanings
from napari_xa_layers.plugin.widgets.controls import button, main_button, row, text_label
from napari_xa_layers.plugin.widgets.meaning_table import MeaningTable
from napari_xa_layers.plugin.widgets.scope import Scope


class LabelQuestion(QDialog):
    def __init__(
        self,
        scope: Scope,
        layer: Layer,
        keys: set[int],
        known: Meanings,
        take_over: Callable[[Meanings], object],
    ) -> None:
        super().__init__(scope.widget)
        self.setWindowTitle("Import the Labels layer")
        self._layer, self._keys, self._meanings = layer, keys, dict(known)
        self.table = MeaningTable(list(Meaning), lambda key, meaning: self._set({key: meaning}))
        self.all_button = button(
            "All are vessels",
            "Take every label as part of the vessel mask, as for numbered segments.",
            lambda: self._set(dict.fromkeys(keys, Meaning.MASK)),
        )
        self.import_button = main_button("Import", "Undo brings your marks back.", self.accept)
        layout = QVBoxLayout(self)
        layout.addWidget(text_label(f"The layer has {len(keys)} labels. What does each mean?"))
        layout.addWidget(self.table)
        cancel = button("Cancel", "Import nothing.", self.reject)
        layout.addWidget(row(self.all_button, cancel, self.import_button))
        self.finished.connect(self.deleteLater)
        self.accepted.connect(scope.session.queued(partial(take_over, self._meanings)))
        self._set({})

    def _set(self, meanings: Meanings) -> None:
        self._meanings.update(meanings)
        self.table.show_keys(self._layer, self._keys, self._meanings)
        self.import_button.setEnabled(self._keys <= self._meanings.keys())
