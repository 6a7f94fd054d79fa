"""Follows the manual's steps on the phantom in a real window, and saves a picture of each task.

Buttons are found by their words, so this fails if one that the manual names has been renamed.
"""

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
import pydicom
from matplotlib.font_manager import findfont
from mouse import Mouse
from PIL import Image, ImageDraw, ImageFont, ImageOps
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QAbstractButton, QScrollArea

import napari_xa_layers as xa
from napari_xa_layers.plugin.export.dialog import show_export
from napari_xa_layers.plugin.launch import open_window
from napari_xa_layers.plugin.viewer.session import session_for
from napari_xa_layers.plugin.widgets.dock import show_dock

FRAME = 45
PHANTOM = xa.make_phantom()
#: The phantom patient's views: the C-arm's two angles, the stenosis, and the tree's seed.
VIEWS = [(-10, 35, 0.7, 0), (-30, 25, 0.65, 1), (5, 40, 0.7, 2), (-10, 35, 0.1, 0)]


def settle():
    """Run the window until nothing has been under way for half a second."""
    quiet = 0
    while quiet < 5:
        loop = QEventLoop()
        QTimer.singleShot(100, loop.quit)
        loop.exec()
        quiet = quiet + 1 if not session_for(napari.current_viewer()).jobs.running else 0


def press(dock, *titles):
    """Press buttons, or fold and unfold sections, one after another."""
    for title in titles:
        buttons = dock.findChildren(QAbstractButton)
        button = next(b for b in buttons if b.text().lstrip("▾▸ ") == title and b.isVisible())
        button.click()
        settle()


def scroll(dock, share):
    bar = dock.findChild(QScrollArea).verticalScrollBar()
    bar.setValue(round(share * bar.maximum()))


def write(picture, name):
    picture.convert("RGB").save(DOCS / "images" / f"{name}.jpg", quality=82)


def save(viewer, name):
    settle()
    write(Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)), name)


def save_dialog(dialog, name):
    settle()
    settle()  # the preview is drawn after the search for text
    write(Image.fromqpixmap(dialog.grab()), name)
    dialog.reject()


def go_to_dock(viewer, name):
    dock = show_dock(viewer, name)
    settle()
    return dock


def write_dicom(path, frames, angles=(0, 0)):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.XRayAngiographicImageStorage
    dataset.Modality, dataset.PatientID, dataset.FrameTime = "XA", "phantom", 66.7
    dataset.StudyInstanceUID = "2.25.1"
    dataset.PositionerPrimaryAngle, dataset.PositionerSecondaryAngle = angles
    dataset.PixelSpacing, dataset.ImagerPixelSpacing = [0.2793] * 2, [0.37] * 2
    dataset.set_pixel_data(np.asarray(frames), "MONOCHROME2", 8)
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def separating(viewer, dock):
    dock.opener.open_phantom()
    settle()
    dock.session.go_to_frame(FRAME)
    save(viewer, "opening")
    go_to_dock(viewer, "Patient views").parent().hide()  # this leaves more room for the image
    press(dock, "Separate")
    dock.session.go_to_frame(FRAME)
    press(dock, "Side by side")
    save(viewer, "separating")


def masks(viewer):
    dock = go_to_dock(viewer, "Trace vessels")
    dock.session.go_to_frame(FRAME - 5)
    press(dock, "Names and more tools", "Suggest tree")
    save(viewer, "whole-tree")
    press(dock, "Reject", "Names and more tools")
    for index in (FRAME + 4, FRAME + 2, FRAME - 2, FRAME):
        dock.session.go_to_frame(index)
        press(dock, "Propose mask", "Accept")
    save(viewer, "masks")

    press(dock, "Files")
    scroll(dock, 1)
    save(viewer, "saved-work")
    press(dock, "Compare masks")
    scroll(dock, 1)
    save(viewer, "exchanging-masks")
    press(dock, "Compare masks", "Files")

    frame = PHANTOM.run.frames[FRAME]
    pair = ImageOps.autocontrast(Image.fromarray(frame)), xa.find_vessels(frame) * np.uint8(255)
    write(Image.fromarray(np.hstack(pair)), "training")
    press(go_to_dock(viewer, "Measure contrast"), "Compare methods")
    save(viewer, "contrast")


def lesions(viewer):
    dock, mouse = go_to_dock(viewer, "Measure lumen"), Mouse(viewer)
    press(dock, "Find lesions")
    save(viewer, "tree")
    press(dock, "Undo")

    dock.session.go_to_frame(FRAME)
    course = PHANTOM.artery_px("LAD", FRAME)
    narrowest = np.hypot(*(course - PHANTOM.stenosis_px(FRAME)).T).argmin()
    dock.session.canvas.look_at(course[narrowest], 3.5)
    for point in course[[narrowest - 90, narrowest + 80]]:
        mouse.click(point)
        settle()
    press(dock, "Over the heartbeat")
    save(viewer, "lumen")
    save_dialog(show_export(dock.scope), "exporting")


def calibrating(viewer):
    dock, mouse = go_to_dock(viewer, "Measure lumen"), Mouse(viewer)
    dock.session.go_to_frame(3)
    press(dock, "Calibration", "Calibrate on catheter")
    for point in ((70, 22), (70, 46)):
        mouse.click(point)
        settle()
    dock.session.canvas.look_at((75, 70), 3.5)
    scroll(dock, 1)
    save(viewer, "calibrating")
    press(dock, "Forget this calibration", "Calibration")
    dock.session.say("")
    dock.session.canvas.fit_to_run()


def flow(viewer):
    press(go_to_dock(viewer, "Measure flow"), "Find arteries")
    save(viewer, "flow")


def motion_layers(viewer):
    dock = go_to_dock(viewer, "Motion layers")
    press(dock, "Subtract")
    save(viewer, "motion-layers")
    viewer.window.remove_dock_widget(dock)


def privacy(viewer):
    dock, frames = go_to_dock(viewer, "Separate layers"), []
    font = ImageFont.truetype(findfont("DejaVu Sans"), 16)
    for frame in PHANTOM.run.frames[FRAME - 4 : FRAME + 4]:
        picture = Image.fromarray(frame)
        ImageDraw.Draw(picture).text((330, 12), "PHANTOM, JANE\n1950-01-31", 255, font)
        frames.append(np.asarray(picture))
    press(dock, "Close")
    dock.opener.open(write_dicom(Path(SCRATCH.name, "with-text.dcm"), frames))
    settle()
    dialog = show_export(dock.scope)
    dialog.tabs.setCurrentIndex(1)
    save_dialog(dialog, "privacy")
    press(dock, "Close")


def patient(viewer):
    disc = Path(SCRATCH.name, "cd")
    for number, (*angles, stenosis, seed) in enumerate(VIEWS, start=1):
        run = xa.make_phantom(frame_count=34, injection_at_s=0.3, stenosis=stenosis, seed=seed).run
        write_dicom(disc / f"IM{number}", run.frames, angles)
    session_for(viewer).opener.open(disc)
    settle()
    dock = go_to_dock(viewer, "Patient views")
    press(dock, "Measure all", "Review ›")
    press(go_to_dock(viewer, "Measure lumen"), "Accept")
    dock.tabs.setCurrentIndex(1)
    press(dock, "LM")
    save(viewer, "patient")


def overview():
    sheet = Image.new("RGB", (2 * 800, 2 * 450))
    for number, name in enumerate(("separating", "masks", "lumen", "flow")):
        with Image.open(DOCS / "images" / f"{name}.jpg") as picture:
            tile = picture.resize((796, 446), Image.Resampling.LANCZOS)
        sheet.paste(tile, (number % 2 * 802, number // 2 * 452))
    write(sheet, "overview")


def own_napari():
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    (run,) = viewer.open_sample("napari-xa-layers", "phantom")
    press(go_to_dock(viewer, "Separate layers"), "Separate")
    labels = np.zeros(PHANTOM.run.frame_shape, int)
    layer = viewer.add_labels(labels, name="my regions", scale=run.scale[1:], units=run.units[1:])
    for label, layer.brush_size, aside_px in ((1, 5, 0), (2, 20, 28)):
        for point in PHANTOM.artery_px("LCx", FRAME)[120:260]:
            layer.paint(point - (0, aside_px), label)
    dock = go_to_dock(viewer, "Measure contrast")
    dock.session.go_to_frame(FRAME)
    dock.regions.layer.setCurrentText(layer.name)
    settle()
    for label, meaning in ((1, "foreground"), (2, "background")):
        dock.regions.table.boxes[label].setCurrentText(meaning)
    save(viewer, "own-napari")
    viewer.close()


def main():
    own_napari()
    os.environ["XA_LAYERS_HOME"] = str(Path(SCRATCH.name, "tour"))  # the phantom opens untouched
    viewer, dock = open_window()
    dock.window().showNormal()
    viewer.window.resize(1366, 768)
    separating(viewer, dock)
    for task in (masks, lesions, calibrating, flow, motion_layers, privacy, patient):
        task(viewer)
    viewer.close()
    overview()


if __name__ == "__main__":
    main()
