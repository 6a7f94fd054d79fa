"""The patient's findings as a table."""

from collections.abc import Callable, Sequence
from html import escape

from qtpy.QtCore import QItemSelectionModel, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
)

from napari_xa_layers.measurement.patient.summary import Summary
from napari_xa_layers.measurement.patient.worksheet import Line
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.own_layer import UNREVIEWED_COLOUR

_HEADER = ("View", "Vessel", "Value", "Joined")
_ROW_PX, _VESSEL_PX = 21, 76


class WorksheetTable(QTableWidget):
    def __init__(self, on_click: Callable[[Line], object]) -> None:
        super().__init__(0, len(_HEADER))
        self.lines: list[Line] = []
        self.setToolTip(
            "Click a reading to go to it. Pink ones are not reviewed, or have changed. "
            "⚠ means that another view disagrees."
        )
        self.setHorizontalHeaderLabels(_HEADER)
        self.setStyleSheet("* { font-size: 11px } QHeaderView::section { padding: 0 3px }")
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the keys stay with the image
        header = present(self.horizontalHeader())
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(_HEADER.index("Value"), QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(_HEADER.index("Vessel"), QHeaderView.ResizeMode.Fixed)
        self.setColumnWidth(_HEADER.index("Vessel"), _VESSEL_PX)
        present(self.verticalHeader()).setMinimumSectionSize(_ROW_PX)
        present(self.verticalHeader()).setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)

        def click(row: int, _column: int) -> None:
            if QApplication.keyboardModifiers() == Qt.KeyboardModifier.NoModifier:
                on_click(self.lines[row])

        self.cellClicked.connect(click)

    @property
    def selected(self) -> list[Line]:
        return [self.lines[index.row()] for index in present(self.selectionModel()).selectedRows()]

    def select(self, lines: Sequence[Line]) -> None:
        flags = QItemSelectionModel.SelectionFlag
        self.clearSelection()
        for line in lines:
            index = present(self.model()).index(line.number - 1, 0)
            present(self.selectionModel()).select(index, flags.Select | flags.Rows)

    def show_worksheet(self, summary: Summary) -> None:
        sheet = summary.sheet
        if [_identity(line) for line in sheet.lines] != [_identity(line) for line in self.lines]:
            self.clearSelection()  # it would come to lie on other findings
        self.lines = sheet.lines
        self.setRowCount(len(sheet.lines))
        for row, line in enumerate(sheet.lines):
            view = f"{line.view_number} {line.view.phase}".strip()
            check = summary.checks.get(line, "")
            notes = "; ".join(filter(None, [line.accepted_note, line.row.get("lumen_note")]))
            details = f"{line.finding}; frame {line.row['frame']}. {check} {notes}"
            value = line.finding + (", no lesion" if line.counts_as == "normal" else "")
            value += " ⚠" if check else ""
            for column, text in enumerate((view, line.vessel, value, sheet.describe_join(line))):
                item = QTableWidgetItem(text)
                item.setToolTip(f"<p>{escape(details)}</p>")
                if line.differs_from_accepted or not line.is_reviewed:
                    item.setForeground(QColor(UNREVIEWED_COLOUR))
                self.setItem(row, column, item)


def _identity(line: Line) -> tuple[object, ...]:
    return tuple(line.row.get(name) for name in ("run", "frame", "trace", "kind", "lesion"))
