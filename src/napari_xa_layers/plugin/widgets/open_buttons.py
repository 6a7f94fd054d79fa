"""The buttons that open a file, a CD, stills, or something recent."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.controls import ask_file, ask_folder, button, menu_button, row
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.recent import forget_paths, recent_paths


def open_buttons(scope: Scope) -> QWidget:
    session, opener = scope.session, scope.session.opener

    def asking(
        ask: Callable[[QWidget, str], Path | None], title: str, open_: Callable[[Path], object]
    ) -> Callable[..., None]:
        return session.guarded(lambda: (path := ask(scope.widget, title)) and open_(path))

    recent = menu_button("Recent", "Open a run or a CD again.", {})
    menu = present(recent.menu())

    def list_recent() -> None:
        menu.clear()
        for path in (paths := recent_paths()):
            name = "/".join(path.parts[-2:]).replace("&", "&&")
            menu.addAction(name, session.guarded(partial(opener.open, path)))
        present(menu.addAction("Clear this list", forget_paths)).setEnabled(bool(paths))

    menu.aboutToShow.connect(list_recent)
    return row(
        button(
            "Open…",
            "Open a DICOM file, TIFF stack, video, NumPy file or zipped study.",
            asking(ask_file, "Open a run", opener.open),
        ),
        button(
            "CD/folder…",
            "Open a folder of frames, or list the runs of a CD.",
            asking(ask_folder, "Open a CD or a folder", opener.open),
        ),
        button(
            "Stills…",
            "List a folder of unrelated pictures with their masks, as public data sets come.",
            asking(ask_folder, "Open a folder of stills", opener.open_stills),
        ),
        recent,
    )
