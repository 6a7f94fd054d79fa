"""The dialog that saves layers as stacks, a film or a picture, and masks as pairs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QTabWidget,
    QVBoxLayout,
)

from napari_xa_layers import io
from napari_xa_layers.annotation.exchange.pairs import PairFormat, pair_paths, write_pairs
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.frames import Array, Box
from napari_xa_layers.core.progress import Progress, part_of
from napari_xa_layers.io.write.film import film_pictures
from napari_xa_layers.io.write.framing import LEAST_DPI
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.plugin.export.cover_editor import CoverEditor
from napari_xa_layers.plugin.export.options import FilmOptions, PictureOptions, check_box
from napari_xa_layers.plugin.export.preview import ExportPreview
from napari_xa_layers.plugin.viewer.export import (
    ExportedLayer,
    drawing_of,
    shared_frames,
    write_one,
)
from napari_xa_layers.plugin.viewer.layers import LayerTag, tag_of
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    ask_folder,
    ask_new_file,
    button,
    column,
    may_replace,
    row,
    text_label,
)
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.jobs import Work

PICTURE, FILM, PAIRS, PAIR_STACK = "picture", "mp4", "pairs", "pair-stack"
_KINDS = {
    PICTURE: "Picture (PNG or SVG)",
    FILM: "Film (MP4)",
    "tiff": "Layers as TIFF",
    "dicom": "Layers as DICOM",
    PAIRS: "Frames and masks (PNG folders)",
    PAIR_STACK: "Frames and masks (one TIFF)",
}
_DESCRIPTIONS = {
    **{name: kind.description for name, kind in io.OUTPUT_FORMATS.items()},
    PICTURE: "The ticked layers side by side, each with its present grey-level range.",
    PAIRS: "The folders images and masks, for a training script, and a table of what is reviewed.",
    PAIR_STACK: "A stack with a channel for the frames and one for the masks, and a table.",
}


class ExportDialog(QDialog):
    def __init__(self, scope: Scope, kind: str = PICTURE) -> None:
        super().__init__(scope.widget)
        self._session = session = scope.session
        self._opened, index = session.require_current(), session.frame_index
        self.setWindowTitle(f"Export {self._opened.run.run_id}")
        self.setModal(True)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.kind = QComboBox()
        self.kind.setToolTip("What to write.")
        for name, title in _KINDS.items():
            self.kind.addItem(title, name)
        self.kind.setCurrentIndex(self.kind.findData(kind))
        self.note = text_label()
        self.layers = QListWidget()
        self.layers.setToolTip("Tick the layers to write.")
        self.layers.setStyleSheet("QListWidget::indicator:unchecked { border: 1px solid grey }")
        self.picture, self.film = PictureOptions(index), FilmOptions(self._opened.run.frame_count)
        self._crop = session.canvas.part_on_show()
        self._drawings = [
            drawing_of(x) for x in session.canvas.overlays if x.visible and x.ndim == 2
        ]
        self.zoomed = check_box(
            "Only the part on screen", "Keep the present zoom.", bool(self._crop)
        )
        self.zoomed.setEnabled(bool(self._crop))
        work = self._opened.annotations
        self._accepted = [i for i in work.masked_frames if work.frame(i).accepted_mask]
        others = len(work.masked_frames) - len(self._accepted)
        self.unreviewed = check_box(
            f"Unreviewed masks too ({others}; {len(self._accepted)} are accepted)",
            "Also write the proposals. The file masks.csv says which masks were reviewed.",
            not self._accepted,
        )
        self.unreviewed.setEnabled(others > 0)
        self.cover = CoverEditor(scope)
        self.save_button = button("Save…", "Choose where to write.", self._save)
        self.save_button.setEnabled(False)
        self.keep_button = button(
            "Keep boxes", "Save the boxes with the run, and write nothing.", self._keep_boxes
        )
        self._is_waiting = False
        choices = column(
            row("Write", self.kind),
            self.note,
            self.layers,
            self.zoomed,
            self.picture.widget,
            self.film.widget,
            self.unreviewed,
        )
        cast(QVBoxLayout, choices.layout()).addStretch()
        layout = QVBoxLayout(self)
        self.preview = ExportPreview(scope, self, self._plan_preview)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.preview.widget, "Preview")
        self.tabs.addTab(self.cover.widget, "Covered text")
        layout.addWidget(row(choices, self.tabs))
        cancel_button = button("Cancel", "Write nothing.", self.reject)
        layout.addWidget(row(cancel_button, self.keep_button, self.save_button))
        self.save_button.setDefault(True)
        self._images = self._offer_layers()
        self.kind.currentIndexChanged.connect(self._describe)
        self.preview.follow(choices)
        self.tabs.currentChanged.connect(self.preview.refresh)
        self._describe()
        self.resize(860, 480)
        run = self._opened.run
        survey = scope.run(lambda _: CoverEditor.survey(run, index), self._show_cover)
        self.finished.connect(lambda _: survey.cancel())
        session.separations.ended.connect(self._save_when_separated)
        self.finished.connect(
            lambda _: session.separations.ended.disconnect(self._save_when_separated)
        )

    def _show_cover(self, found: tuple[tuple[Box, ...], Array]) -> None:
        self.cover.show(*found)
        self.preview.refresh()
        self.save_button.setEnabled(True)

    def _offer_layers(self) -> list[Layer]:
        session = self._session
        current = session.require_current()
        # A vessel layer and its evened view make the same file, so only one of them is offered.
        images = [x for x in session.images_of(current) if session.results.view_of(x) is x]
        on_show = [layer for layer in images if layer.visible][-1:]
        for layer in images:
            item = QListWidgetItem(session.short_name(layer), self.layers)
            ticked = layer in on_show or layer is session.source
            item.setCheckState(Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked)
        return images

    def _exported(self, layer: Layer) -> ExportedLayer:
        session, run, tag = self._session, self._opened.run, tag_of(layer)
        if tag is None or session.owner_of(layer) is None:
            tag = LayerTag("other layer", run)
        return ExportedLayer(replace(tag, run=run), layer.data, tuple(layer.contrast_limits))

    def _describe(self) -> None:
        kind = self.kind.currentData()
        self.picture.widget.setVisible(kind == PICTURE)
        self.film.widget.setVisible(kind == FILM)
        self.zoomed.setVisible(kind in (PICTURE, FILM))
        self.unreviewed.setVisible(kind in (PAIRS, PAIR_STACK))
        self.layers.setVisible(kind not in (PAIRS, PAIR_STACK))
        self.note.setText(_DESCRIPTIONS[kind])
        self.tabs.setTabVisible(0, kind in (PICTURE, FILM))
        self.tabs.setCurrentIndex(0 if kind in (PICTURE, FILM) else 1)

    def _keep_boxes(self) -> None:
        self.cover.store()
        self.accept()

    def _save(self) -> None:
        if self.cover.store() and self._session.separations.of(self._opened):
            self._is_waiting = True
            self.save_button.setEnabled(False)
            self.note.setText("Separating again with the new boxes…")
        else:
            self._write()

    def _save_when_separated(self) -> None:
        if self._is_waiting and not self._session.separations.of(self._opened):
            self._is_waiting = False
            self.save_button.setEnabled(True)
            self._describe()
            self._write()

    def _ticked_layers(self) -> list[ExportedLayer]:
        return [
            self._exported(layer)
            for index, layer in enumerate(self._images)
            if present(self.layers.item(index)).checkState() == Qt.CheckState.Checked
        ]

    def _plan_preview(self) -> Callable[[Path], object]:
        """The picture as it will be written; of a film, the frame on show."""
        layers, run = self._ticked_layers(), self.cover.run
        frames = shared_frames(layers)
        if any(x.record and x.record.covered_boxes != run.covered_boxes for x in layers):
            raise InputError("The layers will be separated again with the new boxes when you save.")
        panels, crop = [x.panel for x in layers], self._crop if self.zoomed.isChecked() else None
        if self.kind.currentData() == FILM:
            frames, options = self.film.indices(frames), self.film.style()
            only = [min(max(self._session.frame_index, frames.start), frames.stop - 1)]
            pictures = film_pictures(run, panels, frames, only, crop=crop, **options)
            return lambda path: next(pictures).save(path)
        indices = self.picture.indices(frames)
        style = replace(self.picture.style(self._drawings), dpi=LEAST_DPI)
        return lambda path: io.write_figure(path, run, panels, indices, crop=crop, style=style)

    def _write(self) -> None:
        run, kind, layers = self._opened.run, self.kind.currentData(), self._ticked_layers()
        plan = {FILM: self._plan_film, PICTURE: self._plan_picture}.get(kind, self._plan_stacks)
        try:
            is_pairs = kind in (PAIRS, PAIR_STACK)
            work = self._plan_pairs() if is_pairs else plan(layers, shared_frames(layers))
        except InputError as error:
            self.note.setText(explain(error))
            return
        if work:
            covered = _DESCRIPTIONS[kind] if kind == "dicom" else describe_blanking(run)
            self._session.jobs.start(
                lambda progress: f"{work(progress)} {covered}", self._session.say, "Exporting…"
            )
            self.accept()

    def _plan_pairs(self) -> Work | None:
        run, work = self._opened.run, self._opened.annotations
        indices = work.masked_frames if self.unreviewed.isChecked() else self._accepted
        if not indices:
            raise InputError(
                "No mask is accepted yet." if work.masked_frames else "No frame has a mask yet."
            )
        if (folder := ask_folder(self, "Folder for the pairs", to_save=True)) is None:
            return None
        format: PairFormat = "png" if self.kind.currentData() == PAIRS else "tiff"

        def write(progress: Progress) -> str:
            write_pairs(folder, run, work, indices, format, overwrite=True, progress=progress)
            return f"Saved {len(indices)} frames with their masks."

        return write if may_replace(pair_paths(folder, run, indices, format)) else None

    def _plan_stacks(self, layers: list[ExportedLayer], _frames: range) -> Work | None:
        if (folder := ask_folder(self, "Folder for the layers", to_save=True)) is None:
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

        return write if may_replace(paths) else None

    def _plan_film(self, layers: list[ExportedLayer], frames: range) -> Work | None:
        run, frames = layers[0].tag.run, self.film.indices(frames)
        crop, options = self._crop if self.zoomed.isChecked() else None, self.film.style()
        if (path := ask_new_file(self, "Save film", f"{run.run_id}.mp4", "Film (*.mp4)")) is None:
            return None

        def write(progress: Progress) -> str:
            panels = [layer.panel for layer in layers]
            io.write_film(
                path,
                run,
                panels,
                frame_range=frames,
                crop=crop,
                overwrite=True,
                progress=progress,
                **options,
            )
            return f"Saved {path.name}."

        return write

    def _plan_picture(self, layers: list[ExportedLayer], frames: range) -> Work | None:
        run, indices = layers[0].tag.run, self.picture.indices(frames)
        crop, style = (
            self._crop if self.zoomed.isChecked() else None,
            self.picture.style(self._drawings),
        )
        file_filter = "Picture (*.png *.svg)"
        if (path := ask_new_file(self, "Save picture", f"{run.run_id}.png", file_filter)) is None:
            return None

        def write(_progress: Progress) -> str:
            io.write_figure(
                path,
                run,
                [layer.panel for layer in layers],
                indices,
                crop=crop,
                style=style,
                overwrite=True,
            )
            return f"Saved {path.name}."

        return write


def show_export(scope: Scope, kind: str = PICTURE) -> ExportDialog:
    dialog = ExportDialog(scope, kind)
    dialog.show()
    return dialog


def export_button(scope: Scope, kind: str = PICTURE) -> QPushButton:
    tooltip = "Save a picture, a film, layers, or frames with their masks."
    return button("Export…", tooltip, scope.session.guarded(lambda: show_export(scope, kind)))
