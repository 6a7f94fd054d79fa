"""The list of the user's own motions, with the buttons that add, correct and remove them."""

import numpy as np
from qtpy.QtWidgets import QCheckBox, QComboBox

from napari_xa_layers.plugin.widgets.controls import (
    ask_file,
    button,
    column,
    folded,
    row,
    set_entries,
    text_label,
)
from napari_xa_layers.plugin.widgets.line_layer import Line, LineLayer
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.plugin.widgets.tool_controls import history_buttons, tool_button
from napari_xa_layers.plugin.widgets.tool_marks import cross

_PINNED_COLOUR, _TRACKED_COLOUR = "#ffc53d", "#0090ff"
#: A landmark's cross is this many times as large as a tool's mark.
_CROSS_SCALE = 3


class GuideList:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._session = scope, scope.session
        session, self._tool = scope.session, scope.session.tools.landmarks
        self.new_button = button(
            "Add by landmarks",
            "Add a layer that follows the points you click.",
            session.queued(self._tool.add_guide),
        )
        self.load_button = button(
            "Load motions…",
            "Add layers from a .npz, .npy or .csv file of displacements in pixels.",
            session.queued(self._ask_for_file),
        )
        self.chosen = QComboBox()
        self.chosen.setToolTip("Your own layers. The buttons below act on the one chosen here.")
        self.chosen.activated.connect(self._tool.choose)
        self.edit_button = tool_button(scope, self._tool, "Landmarks", self._tool.hint)
        self.hint = text_label(self._tool.hint)
        self.remove_button = button(
            "Remove", "Remove this layer.", session.queued(self._tool.remove_guide)
        )
        self.automatic = QCheckBox("Also find motions automatically")
        self.automatic.setToolTip("Look for more moving layers besides your own.")
        self.automatic.clicked.connect(session.guarded(self._set_automatic))
        self._details = column(
            self.chosen, row(self.edit_button, self.remove_button), self.hint, self.automatic
        )
        self.widget = folded(
            "Your own motions",
            "Add a layer by clicking landmarks, or load motions from a file.",
            row(self.new_button, self.load_button),
            self._details,
            row(*history_buttons(scope)),
        )
        self.marks = LineLayer(scope, "landmarks")
        changes = session.work_changed, session.tool_changed
        scope.listen(self._refresh, *changes)
        scope.soon(self._draw, *changes, session.frame_changed, session.pointer.dragged)
        self._refresh()

    def _ask_for_file(self) -> None:
        file_filter = "Motions (*.npz *.npy *.csv *.tsv *.txt)"
        if path := ask_file(self._scope.widget, "Load motions", file_filter):
            self._tool.load(path)

    def _set_automatic(self) -> None:
        self._session.require_current().set(finds_more_motions=self.automatic.isChecked())

    def _refresh(self) -> None:
        current, guides, guide = self._session.current, self._tool.guides, self._tool.guide
        self.widget.setEnabled(current is not None)
        self._details.setVisible(bool(guides))
        self.hint.setVisible(self._session.tool is self._tool)
        if current and guide:
            set_entries(self.chosen, [one.title for one in guides], guides.index(guide))
            self.edit_button.setEnabled(not guide.loaded)
            has_motions = any(one.has_motion for one in guides)
            self.automatic.setChecked(current.annotations.finds_more_motions or not has_motions)
            self.automatic.setEnabled(has_motions)

    def _draw(self) -> None:
        session, guide, lines = self._session, self._tool.guide, list[Line]()
        if session.current and guide and session.tool is self._tool:
            index, (rows, columns) = session.frame_index, session.current.run.frame_shape
            size = _CROSS_SCALE * rows, _CROSS_SCALE * columns
            for saved in guide.landmarks:
                colour = _PINNED_COLOUR if index in saved.landmark.pins else _TRACKED_COLOUR
                lines += cross(np.array(saved.track_px[index]), size, colour)
            if (dragged_to := session.pointer.dragged_to) is not None:
                lines += cross(dragged_to, size, _PINNED_COLOUR)
            session.canvas.bring_to_view(session.source)
        self.marks.show(lines)
