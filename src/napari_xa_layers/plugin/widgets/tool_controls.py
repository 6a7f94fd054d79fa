"""Controls for the tools that several docks offer."""

from functools import partial

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QPushButton, QWidget

from napari_xa_layers.annotation.model import MAX_NAME_LENGTH
from napari_xa_layers.plugin.widgets.controls import button, column, hint_label, row, shrinkable
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.tool import Tool
from napari_xa_layers.workspace.tools.pen import ARTERIES, Pen


def tool_button(scope: Scope, tool: Tool, text: str, tooltip: str) -> QPushButton:
    """It is down while its tool is active. Pressing it again puts the tool away.

    Right after a failure, pressing it means "try again", and keeps the tool.
    """
    session = scope.session

    def toggle(has_failed: bool) -> None:
        session.require_current()
        active = session.viewer.layers.selection.active
        if active is not None and active.mode != "pan_zoom" and not session.owner_of(active):
            session.viewer.layers.selection.active = session.source  # or its tool keeps the mouse
        session.use(session.home_tool if session.tool is tool and not has_failed else tool)

    def show() -> None:
        control.setChecked(session.tool is tool)

    control = button(text, tooltip, lambda: session.queue(partial(toggle, session.is_complaint)))
    control.setCheckable(True)
    control.clicked.connect(show)
    scope.listen(show, session.tool_changed)
    return control


def tool_hint(scope: Scope) -> QLabel:
    """Says what the active tool waits for."""
    session, label = scope.session, hint_label()

    def show() -> None:
        no_run = "Opening the run…" if session.source else "Open a run in Separate layers."
        label.setText(session.tool.hint if session.current else no_run)

    changes = session.tool_changed, session.work_changed, session.frame_changed
    scope.listen(show, *changes, session.tools.lumen.measured, session.tools.flow.measured)
    show()
    return label


def history_buttons(scope: Scope) -> tuple[QPushButton, QPushButton]:
    """Undo and Redo, which say what they would change."""
    session = scope.session
    undo = button("Undo", "Take back the last change.", session.queued(session.undo))
    redo = button("Redo", "Make the change again.", session.queued(session.redo))

    def show() -> None:
        if opened := session.current:
            undo.setEnabled(opened.can_undo or bool(session.tool.first_clicks(session.frame_index)))
            redo.setEnabled(opened.can_redo)
            undo.setToolTip(f"Undo {opened.next_change(undo=True)[0]} (Ctrl+Z).")
            redo.setToolTip(f"Redo {opened.next_change(undo=False)[0]} (Ctrl+Shift+Z).")

    scope.listen(show, session.work_changed, session.tool_changed)
    show()
    return undo, redo


class PenOptions:
    """The vessel's name, whether traces follow the vessel, and what else a trace is used for."""

    def __init__(self, scope: Scope, pen: Pen, other_use: tuple[str, str]) -> None:
        """`other_use` is the title and the tooltip of what the trace can serve for besides."""
        self._session, self._pen = scope.session, pen
        self.name = shrinkable(QComboBox())
        self.name.setEditable(True)
        self.name.addItems(ARTERIES)
        self.name.setCompleter(None)
        self.name.setToolTip(
            "The name of the selected trace or, if none is selected, of the next one that you "
            "draw. Each named vessel gets its own contrast values."
        )
        field = self.name.lineEdit()
        field.setPlaceholderText("no name")
        field.setMaxLength(MAX_NAME_LENGTH)
        field.editingFinished.connect(self._rename)
        self.name.activated.connect(self._rename)
        self.snap = QCheckBox("Snap")
        self.snap.setChecked(pen.snaps)
        self.snap.setToolTip(
            "Follow the vessel between clicks. Off, or with Shift held, lines are straight."
        )
        self.snap.toggled.connect(lambda snaps: setattr(pen, "snaps", snaps))
        session = self._session
        self.serves_both = QCheckBox(other_use[0])
        self.serves_both.setToolTip(other_use[1])
        self.serves_both.clicked.connect(lambda on: session.queue(partial(pen.set_serves_both, on)))
        self.widget: QWidget = column(row("Vessel", self.name, self.snap), self.serves_both)
        scope.listen(self._show, session.tool_changed, session.work_changed, session.frame_changed)
        self._show()

    def _rename(self, *_signal_arguments: object) -> None:
        text = self.name.currentText()
        self.name.lineEdit().setModified(False)
        self._session.queue(lambda: self._pen.rename(text))

    def _show(self) -> None:
        trace = self._pen.selected
        self.serves_both.setEnabled(trace is not None)
        self.serves_both.setChecked(bool(trace and trace.serves_both))
        if not self.name.lineEdit().isModified():
            with QSignalBlocker(self.name):
                self.name.setCurrentText(self._pen.name)
