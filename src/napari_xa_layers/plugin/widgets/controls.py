"""Small controls that look and behave alike in every dock."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from napari.utils.theme import get_theme
from qtpy.QtCore import QSignalBlocker, QStandardPaths, Qt, Signal
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from napari_xa_layers.plugin.viewer.qt import confirm, present


def button(text: str, tooltip: str, on_click: Callable[..., object]) -> QPushButton:
    control = QPushButton(text)
    control.setToolTip(tooltip)
    control.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # after a click, the keys stay with the image
    control.pressed.connect(_finish_typing)
    control.clicked.connect(on_click)
    return control


def _finish_typing() -> None:
    """What is being typed in a field counts before the button acts."""
    if (field := QApplication.focusWidget()) and not isinstance(field, QPushButton):
        field.clearFocus()


def main_button(text: str, tooltip: str, on_click: Callable[..., object]) -> QPushButton:
    """The button of a dock's main step."""
    control = button(text, tooltip, on_click)
    control.setStyleSheet("font-weight: bold")
    return control


def menu_button(
    text: str, tooltip: str, actions: Mapping[str, Callable[..., object]]
) -> QPushButton:
    control = button(text, tooltip, lambda: None)
    control.setMenu(QMenu(control))
    for title, action in actions.items():
        present(control.menu()).addAction(title, action)
    return control


def hint_label() -> QLabel:
    """Says what to do next. Its height is fixed, so that the buttons below stay where they are."""
    label = text_label()
    label.setStyleSheet("font-weight: bold")
    label.setAlignment(Qt.AlignmentFlag.AlignTop)
    label.setFixedHeight(2 * label.fontMetrics().lineSpacing() + 10)
    return label


def text_label(text: str = "") -> QLabel:
    """A wrapping label that never takes users' text for markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def note_area(*labels: QLabel, lines: int) -> QScrollArea:
    """Notes that scroll within a fixed height, so that no button moves when they grow."""
    area, content = QScrollArea(), column(*labels)
    cast(QVBoxLayout, content.layout()).addStretch()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFixedHeight(lines * area.fontMetrics().lineSpacing() + 4)
    return area


def row(*parts: Any) -> QWidget:
    """Lay Qt widgets, magicgui widgets and captions side by side."""
    widget = QWidget()
    layout = QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, str):
            layout.addWidget(QLabel(part))
        else:
            layout.addWidget(getattr(part, "native", part), 1)
    return widget


def column(*parts: Any) -> QWidget:
    """Stack Qt or magicgui widgets."""
    widget = QWidget()
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(getattr(part, "native", part))
    return widget


class Folded(QWidget):
    """A section that starts folded away. It grows and shrinks with its content."""

    #: Carries whether the content is now shown.
    toggled = Signal(bool)

    def __init__(self, title: str, tooltip: str, content: QWidget) -> None:
        super().__init__()
        self._title, self._content = title, content
        self.heading = button("", tooltip, lambda: self._unfold(content.isHidden()))
        self.heading.setStyleSheet("text-align: left; padding-left: 6px")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self.heading)
        layout.addWidget(content)
        self.collapse()

    def expand(self) -> None:
        self._unfold(True)

    def collapse(self) -> None:
        self._unfold(False)

    def _unfold(self, shown: bool) -> None:
        self.heading.setText(f"{'▾' if shown else '▸'} {self._title}")
        self._content.setVisible(shown)
        self.toggled.emit(shown)


def folded(title: str, tooltip: str, *parts: Any) -> Folded:
    """A folded section of Qt or magicgui widgets."""
    return Folded(title, tooltip, column(*parts))


def shrinkable(box: Any) -> Any:
    """Keep long entries of a combo box from widening the dock."""
    native = getattr(box, "native", box)
    native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    native.setMinimumContentsLength(6)
    return box


def set_entries(box: QComboBox, entries: Sequence[str], chosen: int) -> None:
    """Refill a combo box without signalling."""
    with QSignalBlocker(box):
        if list(entries) != [box.itemText(index) for index in range(box.count())]:
            box.clear()
            box.addItems(entries)
        box.setCurrentIndex(chosen)


def theme_colours(viewer: Any) -> tuple[str, str]:
    """The (background, text) colours for a plot; `viewer.events.theme` says when they change."""
    theme = get_theme(viewer.theme)
    return theme.background.as_hex(), theme.text.as_hex()


class _Place:
    """A dialog starts where the last of its kind ended."""

    def __init__(self) -> None:
        self.last = ""

    @property
    def start(self) -> str:
        own = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
        return self.last or (own if Path(own).is_dir() else str(Path.home()))

    def remember(self, chosen: str) -> Path | None:
        if not chosen:
            return None
        self.last = str(Path(chosen).parent)
        return Path(chosen)


# Kept apart, so that nothing is saved beside the patient's data by default.
_OPENED, _SAVED = _Place(), _Place()


def ask_file(parent: QWidget, title: str, file_filter: str = "All files (*)") -> Path | None:
    return _OPENED.remember(
        QFileDialog.getOpenFileName(parent, title, _OPENED.start, file_filter)[0]
    )


def ask_folder(parent: QWidget, title: str, *, to_save: bool = False) -> Path | None:
    place = _SAVED if to_save else _OPENED
    return place.remember(QFileDialog.getExistingDirectory(parent, title, place.start))


def ask_new_file(parent: QWidget, title: str, name: str, file_filter: str) -> Path | None:
    """Ask where to save. The user has agreed to replace a path that is returned and exists."""
    start = str(Path(_SAVED.start, name))
    path = _SAVED.remember(QFileDialog.getSaveFileName(parent, title, start, file_filter)[0])
    if path is None or (path.suffix and f"*{path.suffix.lower()}" in file_filter):
        return path
    path = path.with_name(path.name + Path(name).suffix)  # the dialog asked about another name
    return path if may_replace([path]) else None


def may_replace(paths: Sequence[Path]) -> bool:
    """Ask before files are replaced; true if there are none."""
    names = [path.name for path in paths if path.exists()]
    listed = ", ".join(names[:6]) + "…" * bool(names[6:])
    return not names or confirm(f"Replace {listed}?")
