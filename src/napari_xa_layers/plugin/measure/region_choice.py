"""Choosing whose regions are measured: the run's own marks, or one of the user's layers."""

from qtpy.QtWidgets import QComboBox

from napari_xa_layers.annotation.exchange.mask_files import MaskImport
from napari_xa_layers.annotation.own_marks import Meaning
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.widgets.controls import (
    button,
    column,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.meaning_table import MOST_KEYS, TOO_MANY_KEYS, MeaningTable
from napari_xa_layers.plugin.widgets.scope import Scope

_OURS = "masks, traces and paint"
_CHOICES = Meaning.FOREGROUND, Meaning.BACKGROUND, Meaning.LEFT_OUT, Meaning.UNUSED


class RegionChoice:
    def __init__(self, scope: Scope) -> None:
        self._session = session = scope.session
        self._regions = session.own_regions
        self.layer = shrinkable(QComboBox())
        self.layer.setToolTip(
            "What is measured: your marks from the dock Trace vessels, or any Labels or Shapes "
            "layer of your own."
        )
        self.layer.currentIndexChanged.connect(session.guarded(self._choose))
        self.table = MeaningTable(_CHOICES, self._regions.set_meaning)
        self.keep_button = button(
            "Keep with the run",
            "Save these regions as the run's paint, for tomorrow and for the commands. Undo takes "
            "that back.",
            session.queued(self._keep),
        )
        self.note = text_label()
        self._details = column(self.table, row(self.note, self.keep_button))
        self.widget = column(row("Regions", self.layer), self._details)
        scope.listen(self._show, session.layers_changed, self._regions.changed)
        self._show()

    def _choose(self) -> None:
        try:
            self._regions.choose([None, *self._regions.candidates()][self.layer.currentIndex()])
        finally:
            self._show()

    def _keep(self) -> None:
        current, frames = self._session.require_current(), self._regions.case.annotations.frames
        if not frames:
            raise InputError("Say which label or shape is the foreground or the background first.")
        current.edit(MaskImport(current.run).add_paint(frames).applied_to(current.annotations))
        self._session.say(f"The regions are saved as paint. Frames: {len(frames)}.")

    def _show(self) -> None:
        regions, layers = self._regions, self._regions.candidates()
        chosen = regions.layer if regions.layer in layers else None
        # napari names a new layer after the run, which would fill the list's whole width.
        names = [self._session.short_name(layer).removeprefix("- ") for layer in layers]
        set_entries(self.layer, [_OURS, *names], [None, *layers].index(chosen))
        self._details.setVisible(chosen is not None)
        if chosen is None:
            return
        meanings = regions.meanings(chosen)
        self.table.show_keys(chosen, regions.keys, meanings)
        if len(regions.keys) > MOST_KEYS:
            self.note.setText(TOO_MANY_KEYS)
        elif count := len(regions.keys - meanings.keys()):
            self.note.setText(f"{count} more to choose.")
        else:
            self.note.setText(regions.problem or ("" if regions.keys else "Draw on that layer."))
