"""Masks from elsewhere in the viewer: taking them over, and comparing any two."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from napari.layers import Labels, Layer
from qtpy.QtWidgets import QComboBox

from napari_xa_layers.annotation.agreement import MaskSet, describe_agreement
from napari_xa_layers.annotation.mask_files import LUMEN, MaskImport, read_masks
from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.annotation.placed_masks import placed_masks
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.stored import StoredMask
from napari_xa_layers.plugin.trace.files import take_over
from napari_xa_layers.plugin.viewer.layers import tag_of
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
from napari_xa_layers.plugin.widgets.scope import Scope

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
        read = self._layer_reader(selected if selected in layers else layers[-1])

        def imported(run: Run) -> MaskImport:
            if not (found := MaskImport(run).add_vessels(read)).frames:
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
        return [x for x in self._session.viewer.layers if isinstance(x, Labels) and not tag_of(x)]

    def _layer_reader(self, layer: Layer) -> Callable[[], Iterator[StoredMask]]:
        """Reads a layer's marks where they are shown over the run."""
        session, source = self._session, present(self._session.source)
        if layer.ndim > 3:
            raise InputError("The Labels layer has more axes than frames, rows and columns.")
        # napari gives a layer no scale unless it is told one, and then its steps are the pixels.
        scale = source.scale[-3:] if np.all(np.equal(layer.scale, 1)) else 1
        origin, *ends = (
            np.array(layer.world_to_data(np.divide(source.data_to_world(pixel), scale)))
            for pixel in np.eye(4, 3, -1)
        )
        return partial(
            placed_masks,
            layer.data[0] if layer.multiscale else layer.data,
            np.transpose(np.subtract(ends, origin)),
            origin,
            session.require_current().run,
            session.frame_index,
        )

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
            stored = self._layer_reader(self._labels_layers()[position])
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
