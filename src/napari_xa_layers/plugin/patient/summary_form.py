"""The drawing of the patient's tree, and what the user says of it."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from qtpy.QtCore import QByteArray, QPointF, QRectF, QSignalBlocker, QSizeF, Qt, QTimer
from qtpy.QtGui import QFocusEvent, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import QCheckBox, QComboBox, QPlainTextEdit, QSizePolicy, QWidget

from napari_xa_layers.annotation.model import Dominance
from napari_xa_layers.measurement.lumen.segments import ARTERY_WORDS, place_words
from napari_xa_layers.measurement.patient.schematic import (
    HEIGHT,
    WIDTH,
    schematic_svg,
    segment_near,
)
from napari_xa_layers.measurement.patient.summary import Summary
from napari_xa_layers.measurement.patient.worksheet import Worksheet
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import column, row, set_entries, shrinkable
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.view import View

_DOMINANCES = get_args(Dominance)
#: The drawing is shown at about half its size.
_FONT_PX = 20
#: The conclusion is saved once the typing has paused for this long.
_PAUSE_MS = 700


class TreeDrawing(QWidget):
    def __init__(self, on_click: Callable[[str], object]) -> None:
        super().__init__()
        self._on_click, self._renderer = on_click, QSvgRenderer(self)
        self._summary = Summary(Worksheet([]))
        self.setMinimumHeight(HEIGHT // 4)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMouseTracking(True)

    def show_summary(self, summary: Summary) -> None:
        self._summary = summary
        self._renderer.load(QByteArray(schematic_svg(summary, _FONT_PX).encode()))
        self.update()

    def paintEvent(self, _event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self._renderer.render(painter, self._place)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        words = "Click a segment to call it clear, or to take that back."
        if segment := self._segment_at(present(event)):
            words = f"{place_words('', segment)}: {self._summary.states[segment]}. {words}"
        self.setToolTip(words)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        event = present(event)
        if event.button() == Qt.MouseButton.LeftButton and (segment := self._segment_at(event)):
            self._on_click(segment)

    @property
    def _place(self) -> QRectF:
        size = QSizeF(WIDTH, HEIGHT).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        return QRectF(QPointF((self.width() - size.width()) / 2, 0), size)

    def _segment_at(self, event: QMouseEvent) -> str:
        at = (event.position() - self._place.topLeft()) * (WIDTH / self._place.width())
        return segment_near(self._summary, at.x(), at.y())


class _Conclusion(QPlainTextEdit):
    def __init__(self, on_leaving: Callable[[], object]) -> None:
        super().__init__()
        self._on_leaving = on_leaving

    def focusOutEvent(self, event: QFocusEvent | None) -> None:
        self._on_leaving()
        super().focusOutEvent(event)


class SummaryForm:
    def __init__(self, scope: Scope) -> None:
        self._session, self._shelf = scope.session, scope.session.shelf
        #: The views that the form is of. What is being typed belongs to their patient alone.
        self._views: list[View] = []
        self.tree = TreeDrawing(self._toggle_segment)
        self.clear = {artery: QCheckBox(artery) for artery in ARTERY_WORDS}
        for artery, box in self.clear.items():
            box.setToolTip(
                f"Say that you have read the {ARTERY_WORDS[artery]} in all views, and that its "
                "shown segments have no lesion but those that are listed."
            )
            box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            box.clicked.connect(partial(self._mark_artery, artery))
        self.dominance = shrinkable(QComboBox())
        self.dominance.setToolTip("The artery that gives off the posterior descending one.")
        self.dominance.activated.connect(lambda at: self._edit(dominance=_DOMINANCES[at]))
        self.conclusion = _Conclusion(self.save_conclusion)
        self.conclusion.setToolTip("Your conclusion, for the report's first page.")
        self.conclusion.setTabChangesFocus(True)
        self.conclusion.setFixedHeight(3 * self.conclusion.fontMetrics().lineSpacing() + 14)
        self._pause = QTimer(scope.widget)
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(self.save_conclusion)
        self._is_typed = False
        self.conclusion.textChanged.connect(self._note_typing)
        self.widget = column(
            self.tree,
            row("Clear", *self.clear.values()),
            row("Dominance", self.dominance),
            self.conclusion,
        )

    def show(self, summary: Summary) -> None:
        if (views := self._shelf.patient_views) != self._views:
            self.save_conclusion()
        self._views, verdict = views, summary.verdict
        is_open = any(view.opened for view in views)  # the edits are saved with an open one
        self.widget.setEnabled(is_open and bool(summary.sheet.views))
        self.conclusion.setPlaceholderText(
            "Your conclusion. It is printed, so use no name." if is_open else "Open a view first."
        )
        self.tree.show_summary(summary)
        for artery, box in self.clear.items():
            box.setChecked(summary.is_reviewed(artery))
        proposed = summary.proposed_dominance
        titles = [f"proposed: {proposed}" if proposed else "not stated", *_DOMINANCES[1:]]
        set_entries(self.dominance, titles, _DOMINANCES.index(verdict.dominance))
        if not self._is_typed and self.conclusion.toPlainText() != verdict.conclusion:
            with QSignalBlocker(self.conclusion):
                self.conclusion.setPlainText(verdict.conclusion)

    def _mark_artery(self, artery: str, is_clear: bool) -> None:
        self._edit(clear=self._latest().with_artery_clear(artery, is_clear))

    def _toggle_segment(self, segment: str) -> None:
        self._edit(clear=tuple(sorted(set(self._latest().verdict.clear) ^ {segment})))

    def _latest(self) -> Summary:
        """The form follows the work a moment later, and a quick second click comes sooner."""
        return Summary(self._shelf.worksheet)

    def _note_typing(self) -> None:
        self._is_typed = True
        self._pause.start(_PAUSE_MS)

    def save_conclusion(self) -> None:
        self._pause.stop()
        if self._is_typed:
            self._is_typed = False
            self._edit(conclusion=self.conclusion.toPlainText())

    def _edit(self, **changes: Any) -> None:
        self._session.guarded(partial(self._shelf.edit_verdict, self._views, **changes))()
