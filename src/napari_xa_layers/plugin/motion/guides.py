"""The list of the user's own motions, with the buttons that add, correct and remove them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QComboBox

from napari_xa_layers.plugin.motion.landmark_editor import CORRECTING, PLACING, LandmarkEditor
from napari_xa_layers.plugin.widgets.controls import (
    ask_file,
    button,
    column,
    folded,
    row,
    set_entries,
)
from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.separation.motion.fields import Motion
from napari_xa_layers.separation.motion.storage import load_motions
from napari_xa_layers.workspace.motion_guides import Guide, MotionGuides

_HINTS = {
    PLACING: "Click edges that move together, such as the diaphragm. Each click is tracked.",
    CORRECTING: "In any frame, drag a landmark to where it belongs. Delete removes a selected one.",
}


class GuideList:
    def __init__(self, dock: Dock, on_change: Callable[[], None]) -> None:
        self._dock, self._on_change = dock, on_change
        self.editor = LandmarkEditor(dock, self._changed)
        self.new_button = button(
            "Add by landmarks",
            "Add a layer that follows the points you click.",
            dock.guarded(self._add),
        )
        self.load_button = button(
            "Load motions…",
            "Add layers from a .npz, .npy or .csv file of displacements in pixels.",
            dock.guarded(self._ask_for_file),
        )
        self.chosen = QComboBox()
        self.chosen.setToolTip("Your own layers. The buttons below act on the one chosen here.")
        self.chosen.activated.connect(dock.guarded(self._choose))
        self.place_button, self.correct_button = (
            button(text, _HINTS[mode], dock.guarded(partial(self._toggle, mode)))
            for text, mode in (("Place", PLACING), ("Correct", CORRECTING))
        )
        for control in (self.place_button, self.correct_button):
            control.setCheckable(True)
        self.remove_button = button("Remove", "Remove this layer.", dock.guarded(self._remove))
        self.automatic = QCheckBox("Also find motions automatically")
        self.automatic.setToolTip("Look for more moving layers besides your own.")
        self.automatic.clicked.connect(dock.guarded(self._set_automatic))
        self._details = column(
            self.chosen,
            row(self.place_button, self.correct_button, self.remove_button),
            self.automatic,
        )
        self.widget = folded(
            "Your own motions",
            "Add a layer by clicking landmarks, or load motions from a file.",
            row(self.new_button, self.load_button),
            self._details,
        )
        dock.listen(dock.session.current_changed, self._refresh)
        self._refresh()

    def load(self, path: Path) -> None:
        open_run = self._dock.session.require_current()
        run, guides = open_run.run, open_run.guides

        def adopt(motions: list[Motion]) -> None:
            guides.set_loaded(motions)
            self._changed()
            self._dock.say("The motions are loaded; press Subtract to use them.")

        self._dock.run_task(lambda _: load_motions(path, run), adopt)

    @property
    def _guides(self) -> MotionGuides:
        return self._dock.session.require_current().guides

    @property
    def _guide(self) -> Guide:
        return self._guides.guides[int(self.chosen.currentIndex())]

    def _ask_for_file(self) -> None:
        if path := ask_file(self._dock, "Load motions", "Motions (*.npz *.npy *.csv *.tsv *.txt)"):
            self.load(path)

    def _add(self) -> None:
        self._guides.add_for_landmarks()
        self._refresh()
        self.chosen.setCurrentIndex(self.chosen.count() - 1)
        self._edit(PLACING)

    def _choose(self) -> None:
        if self.editor.mode and not self._guide.loaded:
            self._edit(self.editor.mode)
        else:
            self.editor.stop()
            self._refresh()

    def _toggle(self, mode: str) -> None:
        if self.editor.mode == mode:
            self.editor.stop()
        else:
            self._edit(mode)

    def _edit(self, mode: str) -> None:
        self.editor.edit(self._guide, mode)
        self._dock.say(_HINTS[mode])

    def _remove(self) -> None:
        self.editor.stop()
        self._guides.remove(self._guide)
        self._changed()

    def _set_automatic(self) -> None:
        self._guides.set_automatic(self.automatic.isChecked())
        self._changed()

    def _changed(self) -> None:
        self._refresh()
        self._on_change()

    def _refresh(self) -> None:
        current = self._dock.session.current
        guides = self._guides.guides if current else []
        self.widget.setEnabled(current is not None)
        self._details.setVisible(bool(guides))
        index = min(max(self.chosen.currentIndex(), 0), len(guides) - 1)
        set_entries(self.chosen, [guide.title for guide in guides], index)
        for control, mode in ((self.place_button, PLACING), (self.correct_button, CORRECTING)):
            control.setEnabled(bool(guides) and not self._guide.loaded)
            control.setChecked(self.editor.mode == mode)
        if guides:
            given = self._guides.given
            self.automatic.setChecked(given.automatic)
            self.automatic.setEnabled(bool(given.sources))
        if not self.editor.mode and self._dock.message.text() in _HINTS.values():
            self._dock.say("")
