"""Goes through the tutorial on the phantom in a real window, and saves its screenshots."""

import os
import sys
import tempfile
from pathlib import Path

SCRATCH = tempfile.TemporaryDirectory()
os.environ["XA_LAYERS_HOME"] = SCRATCH.name
os.environ["NAPARI_CONFIG"] = str(Path(SCRATCH.name, "napari.yaml"))
DOCS = Path(__file__).parents[1]
sys.path.insert(0, str(DOCS.parent / "tests"))

import napari
from mouse import Mouse
from PIL import Image
from qtpy.QtCore import QEventLoop, Qt, QTimer

import napari_xa_layers as xa
from napari_xa_layers.plugin.viewer.tasks import is_idle
from napari_xa_layers.plugin.widgets.dock import DOCK_NAMES, show_dock

FRAME = 45


def settle():
    """Run the window until nothing has been under way for half a second."""
    quiet = 0
    while quiet < 5:
        loop = QEventLoop()
        QTimer.singleShot(100, loop.quit)
        loop.exec()
        quiet = quiet + 1 if is_idle() else 0


def save(viewer, name):
    settle()
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.save(DOCS / "images" / f"{name}.jpg", quality=82)


def main():
    viewer = napari.Viewer(title="XA Layers")
    viewer.window.resize(1366, 768)
    for name in DOCK_NAMES:
        show_dock(viewer, name)
    separate = show_dock(viewer, "Separate layers")
    separate.opener.open_phantom()
    separate.separate()
    settle()
    separate.session.go_to_frame(FRAME)
    separate.viewing.side_by_side.click()
    save(viewer, "separate")
    separate.viewing.side_by_side.click()

    trace = show_dock(viewer, "Trace vessels")
    settle()
    mouse, phantom = Mouse(viewer), xa.make_phantom()
    for artery in ("LAD", "LCx"):
        course = phantom.artery_px(artery, FRAME)
        for point in (course[20], course[-60]):
            mouse.click(point)
            settle()
        mouse.key(Qt.Key.Key_Return)
    save(viewer, "trace")
    trace.proposals.carry_button.click()
    settle()

    show_dock(viewer, "Measure contrast").comparison.button.click()
    save(viewer, "measure")
    viewer.close()


if __name__ == "__main__":
    main()
