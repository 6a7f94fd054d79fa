"""Saving and loading annotations, and exchanging masks with other programs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from qtpy.QtCore import QDateTime

from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.exchange.mask_files import MaskImport
from napari_xa_layers.annotation.exchange.mask_folders import export_masks
from napari_xa_layers.annotation.exchange.pairs import (
    PairFormat,
    describe_privacy,
    pair_paths,
    write_pairs,
)
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import (
    ask_file,
    ask_folder,
    ask_new_file,
    button,
    folded,
    may_replace,
    menu_button,
    row,
)
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.desk import Desk

_FILE_FILTER = "Annotations (*.json)"
_DATA_SETS: dict[PairFormat, str] = {
    "coco": "As COCO…",
    "nnunet": "For nnU-Net…",
    "nifti": "As NIfTI…",
    "dicom-seg": "As DICOM SEG…",
}


def take_over(session: Desk, read: Callable[[Run], MaskImport], done: str) -> None:
    """Import masks in the background. Then show a frame of them, a misplaced one first."""
    results = list[MaskImport]()

    def change(now: Case, _progress: Progress) -> Annotations:
        results.append(read(now.run))
        return results[0].applied_to(now.annotations)

    def tell() -> None:
        (found,) = results
        if (frames := found.doubts or found.frames) and session.frame_index not in frames:
            session.go_to_frame(min(frames))
        doubts = found.doubts and f" {found.describe_doubts()} Such a mask is left unreviewed."
        session.say(f"{done} Frames: {len(found.frames)}.{doubts or ''}")

    session.edit(change, tell, "Importing…")


class Files:
    def __init__(self, scope: Scope, import_layer: Callable[[], object]) -> None:
        self._scope, self._session = scope, scope.session
        queued = self._session.queued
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
            "Write the pixels behind the contrast values, as one picture for each frame.",
            {
                "As PNG…": queued(partial(self.export_masks, ".png")),
                "As TIFF…": queued(partial(self.export_masks, ".tif")),
            },
        )
        self.data_set_button = menu_button(
            "Export masks",
            "Write the accepted masks for other programs; if none is accepted, the proposals.",
            {title: queued(partial(self.export_pairs, kind)) for kind, title in _DATA_SETS.items()},
        )
        self.widget = folded(
            "Files",
            "Your work is saved automatically. Here you can pass it on, or go back.",
            row(self.save_button, self.load_button, self.revisions_button),
            row(self.import_button, self.data_set_button, self.export_button),
        )

    def save(self) -> None:
        current = self._session.require_current()
        name, work = f"{current.run.run_id}-annotations.json", current.annotations
        if path := ask_new_file(self._scope.widget, "Save the annotations", name, _FILE_FILTER):
            self._session.jobs.start(
                lambda _: work.save(path, overwrite=True),
                lambda _: self._session.say(f"Saved {path.name}."),
            )

    def load(self, path: Path) -> None:
        store = self._session.require_current().store
        self._session.edit(lambda _case, _progress: store.read(path), self._tell_what_came)

    def import_masks(self, ask: Callable[..., Path | None] | None = None) -> None:
        if path := (ask or ask_folder)(self._scope.widget, "Import masks"):
            take_over(
                self._session,
                lambda run: MaskImport(run).add_files(path),
                "Imported the masks.",
            )

    def export_pairs(self, format: PairFormat) -> None:
        current = self._session.require_current()
        run, work = current.run, current.annotations
        accepted = [index for index in work.masked_frames if work.frame(index).accepted_mask]
        if not (indices := accepted or work.masked_frames):
            raise InputError("No frame has a mask yet.")
        folder = ask_folder(self._scope.widget, "Export the masks into a folder", to_save=True)
        if not (folder and may_replace(pair_paths(folder, run, indices, format))):
            return

        def write(progress: Progress) -> str:
            write_pairs(folder, run, work, indices, format, overwrite=True, progress=progress)
            kind = "accepted" if accepted else "unreviewed"
            return f"Wrote {kind} masks: {len(indices)}. {describe_privacy(run, format)}"

        self._session.jobs.start(write, self._session.say, "Exporting…")

    def export_masks(self, suffix: Literal[".png", ".tif"]) -> None:
        case = self._session.require_current().case
        if folder := ask_folder(self._scope.widget, "Export the masks into a folder", to_save=True):
            self._session.jobs.start(
                lambda progress: export_masks(case, folder, suffix, progress),
                lambda count: self._session.say(f"Wrote {count} masks."),
                "Exporting…",
            )

    def _ask_and_load(self) -> None:
        if path := ask_file(self._scope.widget, "Load annotations", _FILE_FILTER):
            self.load(path)

    def _list_revisions(self) -> None:
        menu, current = present(self.revisions_button.menu()), self._session.current
        menu.clear()
        for path, saved_at in current.store.dated_revisions() if current else ():
            when = QDateTime.fromSecsSinceEpoch(int(saved_at)).toString("yyyy-MM-dd hh:mm:ss")
            menu.addAction(when, self._session.queued(partial(self.load, path)))
        if menu.isEmpty():
            present(menu.addAction("Nothing is saved yet")).setEnabled(False)

    def _tell_what_came(self) -> None:
        frames = self._session.require_current().annotations.frames
        if frames and self._session.frame_index not in frames:
            self._session.go_to_frame(min(frames))
        self._session.say(f"Annotated frames: {len(frames)}.")
