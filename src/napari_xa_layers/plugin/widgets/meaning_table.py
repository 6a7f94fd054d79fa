"""Asking what each label or shape of a layer means."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from napari.layers import Labels, Layer
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QComboBox, QFormLayout, QFrame, QLabel, QScrollArea, QWidget

from napari_xa_layers.annotation.own_marks import UNMARKED, Meaning, Meanings
from napari_xa_layers.plugin.widgets.controls import set_entries, shrinkable
from napari_xa_layers.plugin.widgets.wheel_guard import WheelGuard

#: More rows than this would freeze the window, and nobody would fill them in.
MOST_KEYS = 100
TOO_MANY_KEYS = f"The layer has over {MOST_KEYS} labels or shapes; join those that mean the same."
_ROWS_IN_SIGHT = 4


class MeaningTable(QScrollArea):
    """A row for each label or shape, and one for all other pixels."""

    def __init__(
        self, choices: Sequence[Meaning], on_chosen: Callable[[int, Meaning], object]
    ) -> None:
        super().__init__()
        self._choices, self._on_chosen = choices, on_chosen
        self._titles: dict[int, str] = {}
        #: By the label, or by the shape counted from 1.
        self.boxes: dict[int, QComboBox] = {}
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)

    def show_keys(self, layer: Layer, keys: Collection[int], meanings: Meanings) -> None:
        titles = {key: _title(layer, key) for key in sorted(keys)[:MOST_KEYS]}
        titles[UNMARKED] = "everything else"
        if titles != self._titles:
            self._titles = titles
            self._make_rows()
        for key, box in self.boxes.items():
            is_known = meanings.get(key) in self._choices
            set_entries(box, self._choices, self._choices.index(meanings[key]) if is_known else -1)

    def _make_rows(self) -> None:
        page, self.boxes = QWidget(), {}
        form = QFormLayout(page)
        form.setContentsMargins(0, 0, 0, 0)
        form.setSpacing(2)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for key, title in self._titles.items():
            box = self.boxes[key] = shrinkable(QComboBox())
            box.setPlaceholderText("What is it?")
            box.setToolTip("What these pixels count as. Until you choose, they count as nothing.")
            box.currentIndexChanged.connect(partial(self._choose, key))
            form.addRow(QLabel(title), box)
        self.setWidget(page)
        WheelGuard(page)
        box.ensurePolished()
        self.setFixedHeight(min(len(self.boxes), _ROWS_IN_SIGHT) * (box.sizeHint().height() + 2))

    def _choose(self, key: int, position: int) -> None:
        self._on_chosen(key, self._choices[position])


def _title(layer: Layer, key: int) -> str:
    """Rich text, without any of the user's."""
    if isinstance(layer, Labels):
        colour = QColor.fromRgbF(*layer.colormap.map(key)[:3]).name()
        return f'<span style="color: {colour}">■</span> label {key}'
    if key > layer.nshapes:  # it has just been deleted
        return f"shape {key}"
    return f"{layer.shape_type[key - 1]} {key}"
