"""A table with a row for each layer and a column for each figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from napari_xa_layers.measurement.contrast.fidelity import erasing_words
from napari_xa_layers.measurement.contrast.summary import FrameScore, Summary, summarise
from napari_xa_layers.measurement.contrast.table import UNDEFINED, describe_figure, describe_mean
from napari_xa_layers.measurement.contrast.values import MEASURES
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.scored_layers import ScoredLayer

_ROW_PX = 21
_NAMES_PX = 116
_PADDING_PX = 7
_SWATCH_PX = (4, 12)
_STYLE = "* { font-size: 11px } QHeaderView::section, QTableView::item { padding: 0 }"
_COLUMNS_THAT_FIT = 4


@dataclass(frozen=True)
class FigureRow:
    layer: ScoredLayer
    #: The text and the tooltip of each figure's cell, by the figure's name.
    cells: dict[str, tuple[str, str]]
    has_warm_up: bool
    #: What the user should know of this row, such as why a figure is undefined.
    notes: list[str]


def figure_row(layer: ScoredLayer, scores: Sequence[FrameScore], *, as_mean: bool) -> FigureRow:
    """Return the row of one frame's score, or of the mean ± SD over several."""
    summary = summarise(scores)
    cells = {
        name: (_mean_cell(summary, name) if as_mean else _cell(scores, name)) for name in MEASURES
    }
    if as_mean:
        notes = [
            f"{n} of {len(scores)} frames left out, as {why}" for why, n in summary.left_out.items()
        ]
        notes += filter(None, [summary.reasons.get("local_cnr")])
    else:
        notes = [score.reasons["local_cnr"] for score in scores if "local_cnr" in score.reasons]
    if words := erasing_words(summary.means):
        notes.append(words)
    is_early = layer.kind in ("vessel", "enhanced") and any(
        layer.source.is_warm_up(score.frame) for score in scores
    )
    return FigureRow(layer, cells, is_early, notes)


def _cell(scores: Sequence[FrameScore], name: str) -> tuple[str, str]:
    for score in scores:
        if score.figures[name] is not None or name in score.reasons:
            text = describe_figure(score.figures[name], is_ratio=MEASURES[name].is_ratio)
            return text, score.reasons.get(name, "")
    return "", ""


def _mean_cell(summary: Summary, name: str) -> tuple[str, str]:
    if name not in summary.means and name not in summary.reasons:
        return "", ""
    over = f"Over {len(summary.frames)} frames"
    return describe_mean(summary, name), summary.reasons.get(name, over)


def row_notes(rows: Sequence[FigureRow]) -> list[str]:
    """Return what must stand beside the rows, one sentence each."""
    layers_by_note: dict[str, list[str]] = {}
    for row in rows:
        for note in row.notes if row.layer.kind not in ("static", "breathing") else ():
            layers_by_note.setdefault(note, []).append(row.layer.title)
    sentences = [
        f"{titles[0] if len(titles) == 1 else f'{len(titles)} layers'}: {note}."
        for note, titles in layers_by_note.items()
    ]
    if any(row.has_warm_up for row in rows):
        sentences.append("* Warm-up: the method had seen few frames yet.")
    if any(row.layer.source.stale for row in rows):
        sentences.append(
            "Some layers are out of date, as the run's settings changed; separate again."
        )
    return sentences


class FigureTable(QTableWidget):
    #: The user clicked the row of this `ScoredLayer`.
    layer_chosen = Signal(object)

    def __init__(self, figures: Sequence[str], most_rows: int) -> None:
        super().__init__(0, len(figures))
        self._figures, self._most_rows = list(figures), most_rows
        self.rows: list[FigureRow] = []
        self.setToolTip(
            "Click a row to see its layer. Point at a heading for its meaning and unit."
        )
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setStyleSheet(_STYLE)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the arrow keys stay with the frames
        present(self.horizontalHeader()).setMinimumSectionSize(_ROW_PX)
        if len(figures) <= _COLUMNS_THAT_FIT:
            present(self.horizontalHeader()).setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        names = present(self.verticalHeader())
        names.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        names.setMinimumSectionSize(_ROW_PX)
        names.setDefaultSectionSize(_ROW_PX)
        names.setFixedWidth(_NAMES_PX)
        names.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        for column, name in enumerate(self._figures):
            heading = QTableWidgetItem("\n".join(MEASURES[name].title.rsplit(" ", 1)))
            heading.setToolTip(MEASURES[name].description)
            self.setHorizontalHeaderItem(column, heading)
        self.cellClicked.connect(self._choose)
        names.sectionClicked.connect(self._choose)
        self.show_rows([])

    def _choose(self, number: int, _column: int = 0) -> None:
        self.layer_chosen.emit(self.rows[number].layer)

    def show_rows(self, rows: list[FigureRow]) -> None:
        self.rows = rows
        self.setRowCount(len(rows))
        # A deviation goes under its mean, so that what shows erasing stays in sight.
        has_sd = any("±" in text for row in rows for text, _ in row.cells.values())
        row_px = _ROW_PX + has_sd * self.fontMetrics().height() * 3 // 4
        present(self.verticalHeader()).setDefaultSectionSize(row_px)
        for number, row in enumerate(rows):
            name = QTableWidgetItem(row.layer.title + " *" * row.has_warm_up)
            name.setToolTip(f"<p>{escape(row.layer.title)}</p>")
            swatch = QPixmap(*_SWATCH_PX)
            swatch.fill(QColor(row.layer.colour))
            name.setData(Qt.ItemDataRole.DecorationRole, swatch)
            self.setVerticalHeaderItem(number, name)
            for column, figure in enumerate(self._figures):
                text, tooltip = row.cells[figure]
                text = text.replace(UNDEFINED, "–")  # the word is wider than a cell
                cell = QTableWidgetItem(text.replace(" ± ", "\n±").replace(" ", ""))
                cell.setToolTip(tooltip)
                cell.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.setItem(number, column, cell)
        scrolls = len(self._figures) > _COLUMNS_THAT_FIT
        if scrolls:
            self._fit_columns()
        bars = present(self.horizontalHeader()).sizeHint().height() + 2 * self.frameWidth()
        bars += scrolls * present(self.horizontalScrollBar()).sizeHint().height()
        self.setFixedHeight(
            bars + min(row_px * max(len(rows), 1), (_ROW_PX + 5 * has_sd) * self._most_rows)
        )

    def _fit_columns(self) -> None:
        """Qt's own fit is too loose for retention to stand in sight beside both CNRs."""
        self.ensurePolished()
        for column in range(self.columnCount()):
            cells = [self.item(number, column) for number in range(self.rowCount())]
            texts = [present(cell).text() for cell in (self.horizontalHeaderItem(column), *cells)]
            widest_px = max(
                map(self.fontMetrics().horizontalAdvance, "\n".join(texts).splitlines())
            )
            self.setColumnWidth(column, widest_px + _PADDING_PX)
