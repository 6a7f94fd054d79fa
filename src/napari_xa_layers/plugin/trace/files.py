"""Saving and loading annotations, and exchanging masks with other programs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from qtpy.QtCore import QDateTime

from napari_xa_layers.annotation.mask_folders import export_masks, with_masks_imported
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    ask_file,
    ask_folder,
    ask_new_file,
    button,
    folded,
    menu_button,
    row,
)
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock

_FILE_FILTER = "Annotations (*.json)"


class Files:
    """Its methods are steps: call them through `Steps`."""

    def __init__(self, dock: WorkDock, steps: Steps, import_layer: Callable[[], object]) -> None:
        self._dock, self._session, self._steps = dock, dock.session, steps
        queued = steps.queued
        self.save_button = button(
            "Save as…", "Save all annotations and the calibration to one file.", queued(self.save)
        )
        self.load_button = button(
            "Load…",
            "Replace the annotations with those of a file. Undo brings yours back.",
            queued(self._ask_and_load),
        )
        self.import_button = menu_button(
            "Import masks",
            "Read masks or centrelines that were made elsewhere. Undo brings yours back.",
            {
                "From a folder…": queued(self.import_masks),
                "From a file or stack…": queued(partial(self.import_masks, ask_file)),
                "From a Labels layer": queued(import_layer),
            },
        )
        self.revisions_button = menu_button(
            "Revisions", "Go back to an automatically saved state. Undo brings yours back.", {}
        )
        present(self.revisions_button.menu()).aboutToShow.connect(self._list_revisions)
        self.export_button = menu_button(
            "Export regions",
            "Write centrelines, masks, paint and regions as one picture per frame.",
            {
                "As PNG…": queued(partial(self.export_masks, ".png")),
                "As TIFF…": queued(partial(self.export_masks, ".tif")),
            },
        )
        self.widget = folded(
            "Files",
            "Your work is saved automatically. Here you can pass it on, or go back.",
            row(self.save_button, self.load_button, self.revisions_button),
            row(self.import_button, self.export_button),
        )

    def save(self) -> None:
        current = self._session.require_current()
        name, work = f"{current.run.run_id}-annotations.json", current.annotations
        if path := ask_new_file(self._dock, "Save the annotations", name, _FILE_FILTER):
            self._steps.compute(
                lambda _: work.save(path, overwrite=True),
                lambda _: self._dock.say(f"Saved {path.name}."),
            )

    def load(self, path: Path) -> None:
        self._steps.edit(lambda now, _: Annotations.load(path, now.run), self._tell_what_came)

    def import_masks(self, ask: Callable[..., Path | None] | None = None) -> None:
        if folder := (ask or ask_folder)(self._dock, "Import masks"):
            self._steps.edit(
                lambda now, _: with_masks_imported(now.annotations, folder, now.run),
                self._tell_what_came,
                "Importing…",
            )

    def export_masks(self, suffix: Literal[".png", ".tif"]) -> None:
        annotated = self._session.require_current().annotated
        if folder := ask_folder(self._dock, "Export the masks into a folder", to_save=True):
            self._steps.compute(
                lambda progress: export_masks(annotated, folder, suffix, progress),
                lambda count: self._dock.say(f"Wrote {count} masks."),
                "Exporting…",
            )

    def _ask_and_load(self) -> None:
        if path := ask_file(self._dock, "Load annotations", _FILE_FILTER):
            self.load(path)

    def _list_revisions(self) -> None:
        menu, current = present(self.revisions_button.menu()), self._session.current
        menu.clear()
        for path, saved_at in current.store.dated_revisions() if current else ():
            when = QDateTime.fromSecsSinceEpoch(int(saved_at)).toString("yyyy-MM-dd hh:mm:ss")
            menu.addAction(when, self._steps.queued(partial(self.load, path)))
        if menu.isEmpty():
            present(menu.addAction("Nothing is saved yet")).setEnabled(False)

    def _tell_what_came(self) -> None:
        frames = self._session.require_current().annotations.frames
        if frames and self._session.frame_index not in frames:
            self._session.go_to_frame(min(frames))
        self._dock.say(f"Annotated frames: {len(frames)}.")
