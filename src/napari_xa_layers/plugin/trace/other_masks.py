"""Masks from elsewhere in the viewer: taking them over, and comparing any two."""

from collections.abc import Callable
from functools import partial

from napari.layers import Labels, Layer
from qtpy.QtWidgets import QComboBox

from napari_xa_layers.annotation.agreement import MaskSet, describe_agreement
from napari_xa_layers.annotation.annotated_run import AnnotatedRun
from napari_xa_layers.annotation.mask_files import as_annotation, masks_in_array, read_masks
from napari_xa_layers.annotation.mask_folders import with_vessels
from napari_xa_layers.annotation.model import Annotations, mask_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.widgets.controls import (
    ask_folder,
    button,
    folded,
    row,
    set_entries,
    shrinkable,
    text_label,
)
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.vessels.masks import is_filled

_OURS, _FRESH, _FOLDER = _FIXED = ("these masks", "fresh proposals", "a folder…")


class OtherMasks:
    """Its methods are steps: call them through `Steps`."""

    def __init__(self, dock: WorkDock, steps: Steps) -> None:
        self._dock, self._session, self._steps = dock, dock.session, steps
        self.first, self.second = shrinkable(QComboBox()), shrinkable(QComboBox())
        for box in (self.first, self.second):
            box.setToolTip("The masks to compare; napari's Labels layers are listed too.")
        self.compare_button = button(
            "Compare", "Show Dice and centreline Dice.", steps.queued(self.compare)
        )
        self.result = text_label()
        self.widget = folded(
            "Compare masks",
            "Dice and centreline Dice between any two sets of masks of this run.",
            row(self.first, "with", self.second, self.compare_button),
            self.result,
        )
        dock.listen(dock.session.layers_changed, self._list)
        dock.listen(dock.work.changed, lambda: self.result.setText(""))
        self._list()

    def import_layer(self) -> None:
        """Take over the selected Labels layer, or else the topmost."""
        if not (layers := self._labels_layers()):
            raise InputError("There is no Labels layer to import.")
        selected = self._session.viewer.layers.selection.active
        data, index = (
            (selected if selected in layers else layers[-1]).data,
            self._session.frame_index,
        )

        def imported(now: AnnotatedRun, _progress: object) -> Annotations:
            if not (masks := list(masks_in_array(data, now.run, index))):
                raise InputError("The Labels layer is empty.")
            filled = any(is_filled(stored.mask) for stored in masks)
            return with_vessels(now.annotations, {s.frame: as_annotation(s, filled) for s in masks})

        self._steps.edit(imported, lambda: self._dock.say("Imported the Labels layer."))

    def compare(self) -> None:
        index, first = self._session.frame_index, self._reader(self.first)
        if first and (second := self._reader(self.second)):
            self._steps.compute(
                lambda _: describe_agreement(first(), second(), index),
                self.result.setText,
                "Comparing…",
            )

    def _labels_layers(self) -> list[Layer]:
        return [x for x in self._session.viewer.layers if isinstance(x, Labels) and not tag_of(x)]

    def _list(self) -> None:
        entries = [*_FIXED, *(layer.name for layer in self._labels_layers())]
        for box, usual in ((self.first, 0), (self.second, 1)):
            set_entries(
                box, entries, entries.index(t) if (t := box.currentText()) in entries else usual
            )

    def _reader(self, box: QComboBox) -> Callable[[], MaskSet] | None:
        now, index = self._session.require_current().annotated, self._session.frame_index
        run, work = now.run, now.annotations
        if (position := box.currentIndex() - len(_FIXED)) >= 0:
            stored = partial(masks_in_array, self._labels_layers()[position].data, run, index)
        elif box.currentText() == _OURS:
            return lambda: {
                i: partial(mask_of, work.frame(i).mask, run.frame_shape) for i in work.masked_frames
            }
        elif box.currentText() == _FRESH:
            return lambda: {
                i: partial(now.maker.finder.lumen_mask, i) for i in range(run.frame_count)
            }
        elif folder := ask_folder(self._dock, "A folder of masks"):
            stored = partial(
                read_masks, folder / "masks" if (folder / "masks").is_dir() else folder, run
            )
        else:
            return None
        return lambda: {mask.frame: mask.mask.copy for mask in stored()}
