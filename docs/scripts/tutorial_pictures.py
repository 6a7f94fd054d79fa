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
import numpy as np
from mouse import Mouse
from PIL import Image
from qtpy.QtCore import QEventLoop, Qt, QTimer

import napari_xa_layers as xa
from napari_xa_layers.plugin.launch import open_window
from napari_xa_layers.plugin.viewer.session import session_for
from napari_xa_layers.plugin.widgets.dock import show_dock

FRAME = 45


def settle():
    """Run the window until nothing has been under way for half a second."""
    quiet = 0
    while quiet < 5:
        loop = QEventLoop()
        QTimer.singleShot(100, loop.quit)
        loop.exec()
        quiet = quiet + 1 if not session_for(napari.current_viewer()).jobs.running else 0


def save(viewer, name):
    settle()
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.save(DOCS / "images" / f"{name}.jpg", quality=82)


def main():
    viewer, separate = open_window()
    separate.window().showNormal()
    viewer.window.resize(1366, 768)
    separate.opener.open_phantom()
    separate.separate()
    settle()
    session = separate.session
    session.go_to_frame(FRAME)
    separate.viewing.side_by_side.click()
    save(viewer, "separate")

    show_dock(viewer, "Trace vessels")
    settle()
    mouse = Mouse(viewer)
    for index in (FRAME + 4, FRAME + 2, FRAME - 2, FRAME):
        session.go_to_frame(index)
        for key in (Qt.Key.Key_M, Qt.Key.Key_A):
            mouse.key(key)
            settle()
    save(viewer, "trace")
    show_dock(viewer, "Measure contrast").comparison.button.click()
    save(viewer, "measure")

    lumen, phantom = show_dock(viewer, "Measure lumen"), xa.make_phantom()
    settle()
    course = phantom.artery_px("LAD", FRAME)
    narrowest = np.hypot(*(course - phantom.stenosis_px(FRAME)).T).argmin()
    session.canvas.look_at(course[narrowest], 3.5)
    for point in course[[narrowest - 90, narrowest + 80]]:
        mouse.click(point)
        settle()
    lumen.beat_button.click()
    save(viewer, "lumen")
    viewer.close()

    names = ("separate", "trace", "lumen", "measure")
    overview = Image.new("RGB", (2 * 800, 2 * 450))
    for number, name in enumerate(names):
        with Image.open(DOCS / "images" / f"{name}.jpg") as picture:
            tile = picture.resize((796, 446), Image.Resampling.LANCZOS)
        overview.paste(tile, (number % 2 * 802, number // 2 * 452))
    overview.save(DOCS / "images/overview.jpg", quality=85)


if __name__ == "__main__":
    main()
