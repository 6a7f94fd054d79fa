"""The dialog that saves layers as stacks, a film or a figure."""

import re
from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QVBoxLayout,
)

from napari_xa_layers import io
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.progress import Progress, part_of
from napari_xa_layers.core.views import SUBTRACTION
from napari_xa_layers.plugin.viewer.export import ExportedLayer, shared_frames, write_one
from napari_xa_layers.plugin.viewer.layers import LayerTag, tag_of
from napari_xa_layers.plugin.widgets.controls import (
    ask_folder,
    ask_new_file,
    button,
    may_replace,
    row,
    text_label,
)
from napari_xa_layers.plugin.widgets.dock import Dock

Work = Callable[[Progress], str]

_FILM, _FIGURE = "mp4", "figure"
_FIGURE_DESCRIPTION = "PNG or SVG of chosen frames, each layer in its present window."
_KINDS = {
    **{name: name.upper() for name in io.OUTPUT_FORMATS},
    _FILM: "Film (MP4), side by side",
    _FIGURE: "Figure (PNG or SVG)",
}


class ExportDialog(QDialog):
    def __init__(self, dock: Dock) -> None:
        super().__init__(dock)
        self._dock = dock
        self.setWindowTitle("Export")
        self.setModal(True)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.kind = QComboBox()
        self.kind.setToolTip("What to write.")
        for name, title in _KINDS.items():
            self.kind.addItem(title, name)
        self.note = text_label()
        self.layers = QListWidget()
        self.layers.setToolTip("Tick the layers to write.")
        self.frames = QLineEdit(str(dock.session.frame_index))
        self.frames.setToolTip("The figure's frames, counted from 0, such as 20, 35, 50.")
        self._frames_row = row("Frames", self.frames)
        self.save_button = button("Save…", "Choose where to write.", self._save)
        layout = QVBoxLayout(self)
        buttons = row(button("Cancel", "Write nothing.", self.reject), self.save_button)
        for widget in (row("Format", self.kind), self.note, self.layers, self._frames_row, buttons):
            layout.addWidget(widget)
        self.save_button.setDefault(True)
        self._offered = self._offer_layers()
        self.kind.currentIndexChanged.connect(self._describe)
        self._describe()
        self.resize(380, 340)

    def _offer_layers(self) -> list[ExportedLayer]:
        session = self._dock.session
        current = session.require_current()
        # A vessel layer and its evened view make the same file, so only one of them is offered.
        images = [x for x in session.images_of(current) if session.results.view_of(x) is x]
        on_show = [layer for layer in images if layer.visible][-1:]
        offered = []
        for layer in images:
            tag = tag_of(layer)
            if tag is None or session.owner_of(layer) is None:
                tag = LayerTag("other layer", current.run)
            offered.append(ExportedLayer(tag, layer.data, tuple(layer.contrast_limits)))
            item = QListWidgetItem(
                session.short_name(layer).replace(SUBTRACTION, "vessel"), self.layers
            )
            ticked = layer in on_show or layer is session.source
            item.setCheckState(Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked)
        return offered

    def _describe(self) -> None:
        kind = self.kind.currentData()
        self._frames_row.setVisible(kind == _FIGURE)
        self.note.setText(
            _FIGURE_DESCRIPTION if kind == _FIGURE else io.OUTPUT_FORMATS[kind].description
        )

    def _save(self) -> None:
        layers = [
            layer
            for index, layer in enumerate(self._offered)
            if self.layers.item(index).checkState() == Qt.CheckState.Checked
        ]
        plan = {_FILM: self._plan_film, _FIGURE: self._plan_figure}
        try:
            work = plan.get(self.kind.currentData(), self._plan_stacks)(
                layers, shared_frames(layers)
            )
        except InputError as error:
            self.note.setText(explain(error))
            return
        if work:
            self._dock.run_shown_task("Exporting…", work, self._dock.say)
            self.accept()

    def _plan_stacks(self, layers: list[ExportedLayer], _frames: range) -> Work | None:
        if (folder := ask_folder(self, "Folder for the layers")) is None:
            return None
        suffix = io.OUTPUT_FORMATS[self.kind.currentData()].suffix
        paths: list[Path] = []
        for layer in layers:
            stem = f"{layer.tag.run.run_id} {layer.label}".replace(" ", "_")
            twins = sum(path.name.startswith(stem) for path in paths)
            paths.append(folder / f"{stem}{f'_{twins + 1}' if twins else ''}{suffix}")

        def write(progress: Progress) -> str:
            for count, (path, layer) in enumerate(zip(paths, layers, strict=True)):
                write_one(
                    path, layer, part_of(progress, count / len(paths), (count + 1) / len(paths))
                )
            return f"Saved {', '.join(path.name for path in paths)}."

        return write if may_replace(self, paths) else None

    def _plan_film(self, layers: list[ExportedLayer], frames: range) -> Work | None:
        run = layers[0].tag.run
        if (path := ask_new_file(self, "Save film", f"{run.run_id}.mp4", "Film (*.mp4)")) is None:
            return None

        def write(progress: Progress) -> str:
            panels = [layer.panel for layer in layers]
            io.write_film(path, run, panels, frame_range=frames, overwrite=True, progress=progress)
            return f"Saved {path.name}."

        return write

    def _plan_figure(self, layers: list[ExportedLayer], frames: range) -> Work | None:
        run, words = layers[0].tag.run, re.findall(r"[^\s,;]+", self.frames.text())
        indices = [int(word) for word in words if word.isdecimal() and int(word) in frames]
        if not words or len(indices) < len(words):
            raise InputError(f"List frames from {frames[0]} to {frames[-1]}, with commas between.")
        file_filter = "Figure (*.png *.svg)"
        if (path := ask_new_file(self, "Save figure", f"{run.run_id}.png", file_filter)) is None:
            return None

        def write(_progress: Progress) -> str:
            io.write_figure(path, run, [layer.panel for layer in layers], indices, overwrite=True)
            return f"Saved {path.name}."

        return write
