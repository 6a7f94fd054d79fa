"""Masks from elsewhere in the viewer: taking them over, and comparing any two."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from napari.layers import Labels, Layer
from qtpy.QtWidgets import QComboBox

from napari_xa_layers.annotation.agreement import MaskSet, describe_agreement
from napari_xa_layers.annotation.exchange.mask_files import LUMEN, MaskImport, read_masks
from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.annotation.own_marks import (
    Marks,
    Meaning,
    Meanings,
    keys_of,
    painted_frames,
    vessel_masks,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.stored import StoredMask
from napari_xa_layers.plugin.trace.files import take_over
from napari_xa_layers.plugin.trace.label_question import LabelQuestion
from napari_xa_layers.plugin.viewer.placement import lacks_scale, marks_of
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    ask_folder,
    button,
    folded,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.meaning_table import MOST_KEYS, TOO_MANY_KEYS
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.open_case import OpenCase

_OURS, _FRESH, _FOLDER = _FIXED = ("these masks", "fresh proposals", "a folder…")


class OtherMasks:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._session = scope, scope.session
        self.first, self.second = shrinkable(QComboBox()), shrinkable(QComboBox())
        for box in (self.first, self.second):
            box.setToolTip("The masks to compare; napari's Labels layers are listed too.")
        self.compare_button = button(
            "Compare", "Show Dice and centreline Dice.", self._session.queued(self.compare)
        )
        self.result = text_label()
        self.question: LabelQuestion | None = None
        self.widget = folded(
            "Compare masks",
            "Dice and centreline Dice between any two sets of masks of this run.",
            row(self.first, "with", self.second),
            self.compare_button,
            self.result,
        )
        scope.listen(self._list, scope.session.layers_changed)
        scope.listen(lambda: self.result.setText(""), self._session.work_changed)
        self._list()

    def import_layer(self) -> None:
        """Take over the selected Labels layer, or else the topmost."""
        if not (layers := self._labels_layers()):
            raise InputError("There is no Labels layer to import.")
        selected = self._session.viewer.layers.selection.active
        layer = selected if selected in layers else layers[-1]
        opened, (marks, indices) = self._session.require_current(), self._placed(layer)

        def ask(keys: set[int]) -> None:
            if not keys:
                raise InputError("The Labels layer has no mark on the run's frames.")
            if len(keys) > MOST_KEYS:
                raise InputError(TOO_MANY_KEYS)
            if len(keys) == 1:
                self._take_over(opened, marks, indices, dict.fromkeys(keys, Meaning.MASK))
                return
            known = self._session.own_regions.meanings(layer)
            take = partial(self._take_over, opened, marks, indices)
            self.question = LabelQuestion(self._scope, layer, keys, known, take)
            self.question.open()

        self._session.edits.compute(lambda _: keys_of(marks, indices), ask)

    def _take_over(
        self, opened: OpenCase, marks: Marks, indices: Sequence[int], meanings: Meanings
    ) -> None:
        if opened is not self._session.current:
            raise InputError("Another run was chosen meanwhile, so nothing was imported.")
        vessels = [key for key, meaning in meanings.items() if meaning is Meaning.MASK]

        def imported(run: Run) -> MaskImport:
            found = MaskImport(run).add_vessels(partial(vessel_masks, marks, vessels, indices))
            if not found.add_paint(painted_frames(marks, meanings, indices)).frames:
                raise InputError("The Labels layer has no mark on the run's frames.")
            return found

        take_over(self._session, imported, "Imported the Labels layer.")

    def compare(self) -> None:
        index, first = self._session.frame_index, self._reader(self.first)
        if first and (second := self._reader(self.second)):
            self._scope.run(
                lambda _: describe_agreement(first(), second(), index),
                self.result.setText,
                "Comparing…",
            )

    def _labels_layers(self) -> list[Layer]:
        return [x for x in self._session.own_regions.candidates() if isinstance(x, Labels)]

    def _placed(self, layer: Layer) -> tuple[Marks, Sequence[int]]:
        """A layer's marks and their frames. A flat mask is that of the frame on show."""
        session, source = self._session, present(self._session.source)
        marks = marks_of(layer, source, in_pixels=lacks_scale(layer, source))
        every = range(session.require_current().run.frame_count)
        return marks, [session.frame_index] if marks.holds_for_all_frames else every

    def _list(self) -> None:
        entries = [*_FIXED, *(layer.name for layer in self._labels_layers())]
        for box, usual in ((self.first, 0), (self.second, 1)):
            set_entries(
                box, entries, entries.index(t) if (t := box.currentText()) in entries else usual
            )

    def _reader(self, box: QComboBox) -> Callable[[], MaskSet] | None:
        now = self._session.require_current().case
        run, work = now.run, now.annotations
        if (position := box.currentIndex() - len(_FIXED)) >= 0:
            marks, indices = self._placed(self._labels_layers()[position])
            stored: Callable[[], Iterable[StoredMask]] = partial(_every_label, marks, indices)
        elif box.currentText() == _OURS:
            return lambda: {
                i: partial(mask_of, work.frame(i).mask, run.frame_shape) for i in work.masked_frames
            }
        elif box.currentText() == _FRESH:
            return lambda: {i: partial(now.finder.lumen_mask, i) for i in range(run.frame_count)}
        elif folder := ask_folder(self._scope.widget, "A folder of masks"):
            stored = partial(
                read_masks, folder / LUMEN if (folder / LUMEN).is_dir() else folder, run
            )
        else:
            return None
        return lambda: {mask.frame: mask.mask.copy for mask in stored()}


def _every_label(marks: Marks, indices: Sequence[int]) -> Iterable[StoredMask]:
    return vessel_masks(marks, list(keys_of(marks, indices)), indices)
