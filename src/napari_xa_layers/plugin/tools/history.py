"""Undo and Redo, which say what they change and go to where it is."""

from functools import partial

from napari_xa_layers.plugin.tools.pen import Pen
from napari_xa_layers.plugin.widgets.controls import button
from napari_xa_layers.plugin.widgets.keys import REDO, UNDO
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock


class History:
    def __init__(self, dock: WorkDock, steps: Steps, pen: Pen) -> None:
        self._dock, self._session, self._pen = dock, dock.session, pen
        self.keys = {UNDO: partial(self._step, True), REDO: partial(self._step, False)}
        self.undo_button = button(
            "Undo", "Take back the last change.", steps.queued(self.keys[UNDO])
        )
        self.redo_button = button("Redo", "Make the change again.", steps.queued(self.keys[REDO]))

    def show(self) -> None:
        if current := self._session.current:
            self.undo_button.setEnabled(current.can_undo or self._pen.start is not None)
            self.redo_button.setEnabled(current.can_redo)
            self.undo_button.setToolTip(f"Undo {current.next_change(undo=True)[0]} (Ctrl+Z).")
            self.redo_button.setToolTip(
                f"Redo {current.next_change(undo=False)[0]} (Ctrl+Shift+Z)."
            )

    def _step(self, undo: bool) -> None:
        if undo and self._pen.start is not None:
            self._pen.finish()
            return
        current = self._session.require_current()
        words, frames = current.next_change(undo=undo)
        (current.undo if undo else current.redo)()
        if frames and self._session.frame_index not in frames:
            self._session.go_to_frame(frames[0])
        self._dock.say(f"{'Undid' if undo else 'Redid'} {words}.")
