"""Starting napari with the docks."""

from pathlib import Path

import napari

from napari_xa_layers.plugin.widgets.dock import DOCK_NAMES, show_dock


def launch(path: Path | None, *, separate: bool = False) -> None:
    """Show a run, a CD or, for None, the phantom, until the window is closed."""
    viewer = napari.Viewer(title="XA Layers")
    for name in DOCK_NAMES:
        show_dock(viewer, name)
    dock = show_dock(viewer, DOCK_NAMES[0])
    if path is None:
        dock.opener.open_phantom()
    else:
        dock.opener.open(path)
    if separate:
        dock.separate()
    napari.run()
