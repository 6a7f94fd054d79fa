"""The figures of one lesion, in this frame and over the heartbeat."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_xa_layers.annotation.model import Heartbeat
from napari_xa_layers.measurement.lumen.lesion_values import LESION_VALUES
from napari_xa_layers.measurement.lumen.table import describe_lesion
from napari_xa_layers.vessels.lumen.result import Lumen
from napari_xa_layers.vessels.lumen.stenosis import Lesion


class LesionFigures(QWidget):
    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(1)
        grid.setHorizontalSpacing(2)
        self.cells = [[QLabel() for _ in range(3)] for _ in range(len(LESION_VALUES) + 1)]
        for row, cells in enumerate(self.cells):
            for column, cell in enumerate(cells):
                cell.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
                grid.addWidget(cell, row, column)
                grid.setColumnStretch(column, 1)
            cells[1].setStyleSheet("font-weight: bold" if row else "")
        self.cells[1][1].setToolTip(
            "In brackets: the lowest and highest value that this frame allows."
        )
        self.cells[0][2].setToolTip("Median ± standard deviation over the neighbouring frames.")
        self.show_lesion(None, None, None)

    def show_lesion(
        self, lumen: Lumen | None, lesion: Lesion | None, beat: Heartbeat | None
    ) -> None:
        lines = (
            describe_lesion(lumen, lesion, beat)
            if lumen and lesion
            else [(value.title, "–", "") for value in LESION_VALUES]
        )
        heading = ("", "This frame", f"{len(beat.lesions)} frames" if beat else "")
        for cells, texts in zip(self.cells, [heading, *lines], strict=True):
            for cell, text in zip(cells, texts, strict=True):
                cell.setText(text)
