"""`xa-layers view`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.archives import located


def view(run: Path | None = None, /, *, model: Path | None = None) -> None:
    """Open napari with the docks.

    Parameters
    ----------
    run
        A run's file, a folder of frames or of runs, a CD, or a zip archive. Without it, the
        phantom opens, which is a synthetic run to practise on.
    model
        Find vessels with your own network: an ONNX file, such as train writes.
    """
    if obstacle := window_obstacle():
        raise InputError(obstacle)
    if run is not None and not located(run).exists():
        raise InputError("There is no such file or folder.")
    from napari_xa_layers.plugin.launch import launch

    launch(run, model=model)


def window_obstacle() -> str | None:
    """Why no window can open here, if there is a reason."""
    displays = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform.startswith("linux") and not displays:
        return "There is no display to open a window on."
    if not any(find_spec(binding) for binding in ("PyQt6", "PySide6", "PyQt5")):
        return "A window needs Qt; install this package with its extra [gui]."
    return None
