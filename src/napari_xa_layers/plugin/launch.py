"""Starting napari with the docks."""

import ctypes
import gc
import platform
import sys
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QDockWidget

from napari_xa_layers.plugin.cine_controls import CineControls
from napari_xa_layers.plugin.separate.dock import SeparateDock
from napari_xa_layers.plugin.widgets.dock import DOCK_NAMES, MOTION, show_dock
from napari_xa_layers.vessels.segmentation.finder_model import load_model

_M_ARENA_MAX = -8


def open_window() -> tuple[napari.Viewer, SeparateDock]:
    """A napari window with the docks, in which the picture comes first."""
    viewer = napari.Viewer(title="XA Layers", show=False)
    for name in DOCK_NAMES:
        if name != MOTION:  # Separate leads there
            show_dock(viewer, name)
    viewer.show()
    dock = show_dock(viewer, DOCK_NAMES[0])
    window = dock.window()
    for panel in window.findChildren(QDockWidget):
        if getattr(panel, "name", "") in ("layer controls", "layer list"):
            panel.hide()  # the Window menu brings them back
    CineControls(dock.session, window, dock.session.guarded(dock.viewing.playback.toggle))
    # The docks lay above each other for a moment, which made the window taller than the screen.
    window.resize(window.size().boundedTo(window.screen().availableSize()))
    window.showMaximized()
    return viewer, dock


def share_one_heap() -> None:
    """glibc gives each job's thread a heap, so that what one job frees serves no other.

    This ends that for the whole process, if it comes before the window starts its threads.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def keep_window_responsive() -> None:
    """This changes settings of the whole process, so call it only where the window owns that."""
    # napari's first labels layer and first unit load libraries for a second, which would fall on a
    # click.
    napari.layers.Labels(np.zeros((2, 8, 8), np.uint8), units=("pixel", "mm", "mm"))
    # napari collects garbage whenever a layer goes, which takes 0.3 s if it visits the libraries.
    gc.freeze()
    # After each call into Qt, the window waits this long for a busy job to give up the interpreter.
    sys.setswitchinterval(0.0005)


def launch(path: Path | None, *, separate: bool = False, model: Path | None = None) -> None:
    """Show a run, a CD or, for None, the phantom, until the window is closed."""
    share_one_heap()
    _viewer, dock = open_window()
    keep_window_responsive()
    if model:
        dock.session.model = load_model(model)
    if path is None:
        dock.opener.open_phantom()
    else:
        dock.opener.open(path)
    if separate:
        dock.separate()
    napari.run()
