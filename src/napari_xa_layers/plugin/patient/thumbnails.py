"""A patient's views as thumbnails, and the list of patients."""

from html import escape

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QBrush, QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import QApplication, QComboBox, QListView, QListWidget, QListWidgetItem

from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import set_entries, shrinkable
from napari_xa_layers.plugin.widgets.own_layer import UNREVIEWED_COLOUR
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.listing import THUMBNAIL_SIDE_PX, Listing
from napari_xa_layers.workspace.view import View

#: A cell is as wide as a view's angles need, and low enough to leave room for the worksheet.
_ICON_PX = 64
_CELL_PX = QSize(THUMBNAIL_SIDE_PX + 26, _ICON_PX + 30)


class Thumbnails:
    def __init__(self, scope: Scope) -> None:
        self._session, self._shelf = scope.session, scope.session.shelf
        #: The views that the list shows, and the listing that each item has its picture from.
        self.views: list[View] = []
        self._pictured: dict[int, Listing | None] = {}
        self._current: View | None = None
        #: What the list of patients calls each of the shelf's groups.
        self.titles: dict[str | None, str] = {}
        self.patients = shrinkable(QComboBox())
        self.patients.setToolTip("The patient whose views and findings are shown.")
        self.patients.activated.connect(self._choose_patient)
        self.list = QListWidget()
        self.list.setToolTip("Click a view to open it. With Ctrl or Shift held, select several.")
        self.list.setViewMode(QListView.ViewMode.IconMode)
        self.list.setMovement(QListView.Movement.Static)
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.list.setIconSize(QSize(_ICON_PX, _ICON_PX))
        self.list.setGridSize(_CELL_PX)
        self.list.setFixedHeight(2 * _CELL_PX.height() + 6)
        self.list.setStyleSheet("font-size: 11px")
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the keys stay with the image
        self.list.itemClicked.connect(self._open)

    @property
    def selected(self) -> list[View]:
        return [
            view for row, view in enumerate(self.views) if present(self.list.item(row)).isSelected()
        ]

    def show(self) -> None:
        groups, chosen = self._shelf.groups, self._shelf.chosen
        position = next((at for at, views in enumerate(groups.values()) if chosen in views), -1)
        self.titles = {key: _title(at, key, groups[key]) for at, key in enumerate(groups, start=1)}
        set_entries(self.patients, [*self.titles.values()], position)
        views = [*groups.values()][position] if position >= 0 else []
        if views != self.views:
            self.views, self._pictured, self._current = views, {}, None
            self.list.clear()
            self.list.addItems([""] * len(views))
        numbered = self._shelf.patient_views
        counted = {view.identity.copy_key for view in numbered}
        copies = [v for v in views if v not in numbered and v.identity.copy_key in counted]
        for row, view in enumerate(views):
            number = f"{numbered.index(view) + 1}. " if view in numbered and numbered[1:] else ""
            self._describe(row, view, number, is_copy=view in copies)
        current = next((v for v in views if v.opened and v.opened is self._session.current), None)
        if current and current is not self._current:
            with QSignalBlocker(self.list):
                self.list.clearSelection()
                self.list.setCurrentRow(views.index(current))
        self._current = current

    def _describe(self, row: int, view: View, number: str, *, is_copy: bool) -> None:
        item, listing = present(self.list.item(row)), view.listing
        name = (listing and listing.angles.replace("°,", "").replace("°", "")) or view.name
        marks = ["a copy"] if is_copy else [view.state, view.work.phase if view.work else ""]
        item.setText(f"{number}{name.rpartition('/')[2]}\n{', '.join(filter(None, marks))} ")
        item.setForeground(QBrush(QColor(UNREVIEWED_COLOUR)) if view.awaits_review else QBrush())
        details = view.problem or (listing.timing if listing else "")
        item.setToolTip(f"<pre>{escape(view.name)}\n{escape(details)}</pre>")
        if row not in self._pictured or self._pictured[row] is not listing:
            self._pictured[row] = listing
            item.setIcon(_icon(listing))

    def _choose_patient(self, position: int) -> None:
        self._session.opener.show_view([*self._shelf.groups.values()][position][0])

    def _open(self, item: QListWidgetItem) -> None:
        if QApplication.keyboardModifiers() == Qt.KeyboardModifier.NoModifier:
            self._session.opener.show_view(self.views[self.list.row(item)])


def _title(number: int, key: str | None, views: list[View]) -> str:
    study_id = next((view.identity.given for view in views if view.identity.given), "")
    name = (study_id or f"Patient {number}") if key else "Not grouped"
    name = "Phantom" if views[0].identity.is_phantom else name
    return f"{name} ({len(views)} run{'s' * (len(views) > 1)})"


def _icon(listing: Listing | None) -> QIcon:
    """A view that is not read yet gets an empty picture, so that its words stay in place."""
    if listing is None:
        (empty := QPixmap(THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX)).fill(QColor("black"))
        return QIcon(empty)
    height, width = listing.thumbnail.shape
    data = listing.thumbnail.tobytes()
    return QIcon(
        QPixmap.fromImage(
            QImage(data, width, height, width, QImage.Format.Format_Grayscale8).copy()
        )
    )
