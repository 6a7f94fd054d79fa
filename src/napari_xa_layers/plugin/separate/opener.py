"""Opening a file, or a CD with its list of runs."""

import os
from functools import partial
from pathlib import Path

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QListWidget

from napari_xa_layers.annotation.mask_files import MaskImport
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io import find_runs
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read.stills import Still, read_stills
from napari_xa_layers.plugin.hooks import phantom_sample
from napari_xa_layers.plugin.viewer.layers import TAG_KEY, LayerData, read_layer_data
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import ask_file, ask_folder, button, column, row
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.listing import THUMBNAIL_SIDE_PX, ListedRun, list_run

_LIST_HEIGHT_PX = 3 * THUMBNAIL_SIDE_PX + 20


class Opener:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._session = scope, scope.session
        self._paths: list[Path] = []
        #: The masks beside the listed stills.
        self._masks: dict[Path, Path | None] = {}
        self._opening, self._listing = scope.queue(), scope.queue()
        self.runs = QListWidget()
        self.runs.setToolTip("The runs in the folder. Click one to open it.")
        self.runs.setIconSize(QSize(THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX))
        self.runs.setFixedHeight(_LIST_HEIGHT_PX)
        self.runs.setWordWrap(True)
        self.runs.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.runs.itemClicked.connect(scope.session.guarded(self._open_listed))
        self.runs.itemActivated.connect(scope.session.guarded(self._open_listed))
        self.list_button = button("Runs", "Show or hide the folder's runs.", self.runs.setVisible)
        self.list_button.setCheckable(True)
        buttons = row(
            button(
                "Open…",
                "Open a DICOM file, TIFF stack, video, NumPy file or zipped study.",
                scope.session.guarded(self._ask_file),
            ),
            button(
                "CD/folder…",
                "Open a folder of frames, or list the runs of a CD.",
                scope.session.guarded(self._ask_folder),
            ),
            button(
                "Stills…",
                "List a folder of unrelated pictures with their masks, as public data sets come.",
                scope.session.guarded(self._ask_stills),
            ),
            self.list_button,
        )
        self.widget = column(buttons, self.runs)
        self.list_button.hide()
        self.runs.hide()

    def open(self, path: Path) -> None:
        """Open a run in the background, or list the runs of a folder that has several."""
        self._session.say("Opening…")
        folder = located(path.parent if path.name.upper() == "DICOMDIR" else path)
        if folder.is_dir():
            self._scope.run(lambda _: find_runs(folder), partial(self._list, folder))
        else:
            self._opened(path)

    def open_stills(self, folder: Path) -> None:
        def show(stills: list[Still]) -> None:
            self._list(folder, [still.path for still in stills])
            self._masks = {still.path: still.mask_path for still in stills}
            count = sum(still.mask_path is not None for still in stills)
            self._session.say(f"The folder holds {len(stills)} stills, {count} with a mask.")

        self._scope.run(lambda _: read_stills(folder), show)

    def open_phantom(self) -> None:
        self.add(phantom_sample()[0])

    def add(self, layer_data: LayerData) -> None:
        data, options, _ = layer_data
        self._session.say("")
        layer, session = self._session.viewer.add_image(data, **options), self._session
        if session.source is not layer:
            self._session.say(
                "Its values lie around 0, so it was added as a layer of the current run."
            )

    def _ask_file(self) -> None:
        if path := ask_file(self._scope.widget, "Open a run"):
            self.open(path)

    def _ask_folder(self) -> None:
        if folder := ask_folder(self._scope.widget, "Open a CD or a folder"):
            self.open(folder)

    def _ask_stills(self) -> None:
        if folder := ask_folder(self._scope.widget, "Open a folder of stills"):
            self.open_stills(folder)

    def _opened(self, path: Path) -> None:
        self._opening.add(partial(self._read, path))

    def _read(self, path: Path) -> None:
        def read(_progress: object) -> tuple[LayerData, str]:
            layer_data = read_layer_data(path)
            return layer_data, layer_data[1]["metadata"][TAG_KEY].run.fingerprint

        self._opening.compute(read, lambda found: self._show_run(path, *found))

    def _show_run(self, path: Path, layer_data: LayerData, fingerprint: str) -> None:
        """A path may hold another patient's run by now, as every CD has the same names."""
        session = self._session
        for earlier in session.open_cases:
            if earlier.run.path == path.absolute() and earlier.run.fingerprint == fingerprint:
                self._session.say("")
                session.choose(session.source_of(earlier))
                return
            # One still is open at a time, or browsing would pile them up.
            if earlier.run.path == path.absolute() or earlier.run.path in self._masks:
                session.remove_layers(session.layers_of(earlier))
        self.add(layer_data)
        if mask_path := self._masks.get(path):
            session.when_open(partial(self._take_mask, mask_path))

    def _take_mask(self, mask_path: Path) -> None:
        current = self._session.require_current()

        def adopt(found: MaskImport) -> None:
            if not current.annotations.frames:
                current.edit(found.applied_to(current.annotations))
                self._session.say(found.describe_doubts())

        self._scope.run(lambda _: MaskImport(current.run).add_files(mask_path), adopt)

    def _list(self, folder: Path, paths: list[Path]) -> None:
        if not paths:
            raise InputError("The folder holds no run.")
        if len(paths) == 1:
            self._opened(paths[0])
            return
        self._paths, self._masks = paths, {}
        self.runs.clear()
        self.runs.addItems([Path(os.path.relpath(path, folder)).as_posix() for path in paths])
        self._session.say(f"The folder holds {len(paths)} runs; click one to open it.")
        self.list_button.show()
        self._show_list(True)
        self._listing.clear()
        for index, path in enumerate(paths):
            self._listing.add(partial(self._look_into, index, path))

    def _look_into(self, index: int, path: Path) -> None:
        self._listing.compute(lambda _: list_run(path), partial(self._describe, index))

    def _describe(self, index: int, listed: ListedRun) -> None:
        item = present(self.runs.item(index))
        item.setText(f"{item.text()}\n{listed.summary}")
        if (pixels := listed.thumbnail) is not None:
            height, width = pixels.shape
            data = pixels.tobytes()
            image = QImage(data, width, height, width, QImage.Format.Format_Grayscale8)
            item.setIcon(QIcon(QPixmap.fromImage(image.copy())))

    def _open_listed(self) -> None:
        self._show_list(bool(self._masks))
        self._session.say("Opening…")
        self._opened(self._paths[self.runs.currentRow()])

    def _show_list(self, shown: bool) -> None:
        self.list_button.setChecked(shown)
        self.runs.setVisible(shown)
