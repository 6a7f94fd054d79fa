import csv
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from mouse import NO_BUTTON, RIGHT
from napari.utils.key_bindings import coerce_keybinding
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QCheckBox,
    QComboBox,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QTableWidget,
)
from tubes import beating_run, distances_px, lower, picture, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import centreline_of, mask_of
from napari_xa_layers.annotation.regions import Zone
from napari_xa_layers.cli import main
from napari_xa_layers.plugin.widgets.dock import DOCK_NAMES

KEY = Qt.Key
CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
FRAME = 6


@pytest.fixture
def dock(open_dock):
    return open_dock("Trace vessels")


@pytest.fixture
def current(dock, show_run, session):
    opened = show_run(beating_run())
    session.go_to_frame(FRAME)
    return opened


def traces(opened, index=FRAME):
    return opened.annotations.frame(index).traces


def name(dock, text):
    dock.pen_options.name.setCurrentText(text)
    dock.pen_options.name.lineEdit().editingFinished.emit()


def shown_cnr(dock):
    return dock.figures.table.item(0, 0).text()


def test_from_opening_to_a_table_that_the_command_repeats(
    viewer, dock, open_dock, mouse, session, settle, qtbot, tmp_path, choose, questions, separate
):
    questions.answer = QMessageBox.StandardButton.Yes
    path = tmp_path / "Doe Jane.npy"
    np.save(path, beating_run().frames)
    viewer.open(path, plugin="napari-xa-layers")
    settle()
    assert "not known" in dock.spacing.text()
    dock.calibration.length.setValue(30)
    dock.calibration.line_button.click()
    mouse.click((10, 20))
    mouse.click((10, 120))
    assert session.current.run.spacing_mm == pytest.approx((0.3, 0.3), rel=0.02)
    session.go_to_frame(FRAME)
    name(dock, "=LAD")
    for position in (30, 300, 570):  # faster than the traces are found
        mouse.click(upper(FRAME)[position])
    mouse.key(KEY.Key_N)
    settle()
    (trace,) = traces(session.current)
    assert distances_px(trace.path, upper(FRAME)).max() < 2.5
    assert len(trace.points) == 3
    assert session.frame_index == FRAME + 1
    mouse.key(KEY.Key_A)
    mouse.key(KEY.Key_R)
    assert dock.tally.text() == "8 frames annotated, 6 unreviewed."

    separate("ms")
    choose(tmp_path / "dock.csv")
    open_dock("Measure contrast").export_button.click()
    settle()
    session.current.wait_until_saved()
    assert main(["measure", str(path), "-o", str(tmp_path / "command.csv")]) == 0
    text = (tmp_path / "dock.csv").read_text()
    assert text == (tmp_path / "command.csv").read_text()
    assert "Doe" not in text
    rows = list(csv.DictReader(text.splitlines()))
    assert {row["vessel"] for row in rows} == {"all", "'=LAD"}
    assert {row["frame"] for row in rows if row["reviewed"] == "true"} == {"6", "7"}


_KILLED_WINDOW = """
import sys, napari
from qtpy.QtTest import QTest
from mouse import Mouse
from tubes import upper
from napari_xa_layers import Calibration
from napari_xa_layers.plugin.widgets.dock import show_dock

def wait_for(condition):
    while not condition():
        QTest.qWait(20)

viewer = napari.Viewer()
session = show_dock(viewer, "Trace vessels").session
viewer.open(sys.argv[1], plugin="napari-xa-layers")
wait_for(lambda: session.current)
QTest.qWait(200)
session.current.calibrate(Calibration.typed(0.3))
session.go_to_frame(6)
for position in (30, 570):
    Mouse(viewer).click(upper(6)[position])
wait_for(lambda: session.current.store.load().annotations.frames)
print("traced", flush=True)
napari.run()
"""


def test_work_comes_back_after_the_process_was_killed(
    viewer, dock, session, settle, qtbot, tmp_path
):
    path = tmp_path / "run.npy"
    np.save(path, beating_run().frames)
    command = [sys.executable, "-c", _KILLED_WINDOW, str(path)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE) as window:
        watchdog = threading.Timer(180, window.kill)
        watchdog.start()
        said = window.stdout.readline()
        window.kill()
        watchdog.cancel()
    assert said.strip() == b"traced"
    viewer.open(path, plugin="napari-xa-layers")
    settle()
    session.go_to_frame(FRAME)
    assert distances_px(traces(session.current)[0].path, upper(FRAME)).max() < 2.5
    qtbot.waitUntil(lambda: "mm of vessel" in dock.figures.caption.text())
    assert float(shown_cnr(dock)) > 3


def test_branching_moving_deleting_and_undoing(viewer, dock, current, mouse, settle):
    course = upper(FRAME)
    name(dock, "LAD")
    mouse.click(course[30])
    zoom = viewer.scene.camera.zoom
    mouse.double_click(course[300])
    settle()
    assert (viewer.scene.camera.zoom, dock.session.tool.is_under_way) == (zoom, False)
    (trunk,) = traces(current)
    mouse.click(course[150])
    mouse.click((10, 50), modifiers=SHIFT)
    mouse.key(KEY.Key_Return)
    settle()
    _, branch = traces(current)
    assert (branch.vessel, branch.snapped) == ("LAD", False)

    centre = viewer.scene.camera.center
    mouse.drag([trunk.points[-1], course[400], course[500]])
    settle()
    assert viewer.scene.camera.center == centre
    assert distances_px(course[35:495], np.array(traces(current)[0].path)).max() < 3
    mouse.drag([(140, 20), (140, 30), (140, 40)])
    assert viewer.scene.camera.center != centre
    assert not dock.session.tools.pen.first_clicks(FRAME)

    mouse.click(course[250], RIGHT)
    mouse.key(KEY.Key_Delete)
    assert traces(current) == (branch,)
    for _ in range(2):
        mouse.key(KEY.Key_Z, CONTROL)
    assert traces(current) == (trunk, branch)
    for _ in range(2):
        mouse.key(KEY.Key_Z, CONTROL | SHIFT)
    assert traces(current) == (branch,)


def test_the_overlay_and_figures_follow_the_region_settings(
    viewer, dock, current, mouse, qtbot, session
):
    def zone_at(point):
        return current.case.regions(FRAME).zones[tuple(np.rint(point).astype(int))]

    mouse.click(upper(FRAME)[30])
    mouse.click(upper(FRAME)[570])
    qtbot.waitUntil(lambda: "regions" in viewer.layers and viewer.layers["regions"].data.any())
    assert (viewer.layers["regions"].data > 0).mean() < 0.08  # outlines, and no tint
    assert zone_at(lower(FRAME)[300]) == Zone.OTHER_VESSEL
    dock.region_form.switch.click()
    qtbot.waitUntil(lambda: zone_at(lower(FRAME)[300]) == Zone.FAR_BACKGROUND)
    dock.region_form.widths["local_background_mm"].setValue(15)
    line = centreline_of(traces(current), current.run.frame_shape)
    expected = xa.measure_contrast(current.run.frames[FRAME], line, 0.3, local_background_mm=15)
    qtbot.waitUntil(lambda: shown_cnr(dock) == f"{expected.local_cnr:.2f}")
    dock.region_form.widths["foreground_mm"].setValue(9)
    assert "background must start" in dock.session.message
    assert dock.region_form.widths["foreground_mm"].value() == 0.5
    session.go_to_frame(FRAME + 1)
    qtbot.waitUntil(lambda: not viewer.layers["regions"].data.any() and shown_cnr(dock) == "")


def test_painting_needs_no_spacing_and_a_stroke_is_one_step(
    viewer, dock, show_run, session, mouse, qtbot
):
    current = show_run(beating_run(calibrated=False))
    session.go_to_frame(FRAME)
    dock.painting.kind.setCurrentText("foreground")
    mouse.drag(upper(FRAME)[100:200:20])
    qtbot.waitUntil(lambda: shown_cnr(dock) == "–")
    assert "background is empty" in dock.figures.caption.text()
    dock.painting.kind.setCurrentText("background")
    dock.polygon_button.click()
    for corner in ((5, 20), (5, 60), (25, 60)):
        mouse.click(corner)
        mouse.move(corner, NO_BUTTON)
    mouse.double_click((25, 20))
    qtbot.waitUntil(lambda: shown_cnr(dock) != "–")
    labels, frame = viewer.layers["paint"].data[FRAME], current.run.frames[FRAME]
    inside, outside = frame[labels == 1], frame[labels == 2]
    assert float(shown_cnr(dock)) == pytest.approx(
        (outside.mean() - inside.mean()) / outside.std(), rel=0.01
    )
    assert not traces(current)
    assert np.flatnonzero(viewer.layers["paint"].data.any(axis=(1, 2))) == [FRAME]
    for _ in range(2):
        mouse.key(KEY.Key_Z, CONTROL)
    assert not current.annotations.frames
    assert not viewer.layers["paint"].data.any()


def test_the_catheter_calibrates_and_makes_layers_stale(
    dock, show_run, session, mouse, settle, qtbot, questions, separate
):
    questions.answer = QMessageBox.StandardButton.Yes  # so small a frame has no typical spacing
    frames = np.stack(
        [picture(np.linspace((0, 80), (159, 84), 500), seed=s, radius_px=5) for s in range(3)]
    )
    current = show_run(xa.Run(frames, bright_contrast_override=False))
    separate("ms")
    dock.calibration.catheter_button.click()
    for click in ((20, 10), (20, 30)):
        mouse.click(click)
    settle()
    assert "No catheter" in dock.session.message
    dock.calibration.catheter_button.click()
    for click in ((80, 72), (78, 91)):
        mouse.click(click)
    settle()
    assert current.run.spacing_mm == pytest.approx((0.2, 0.2), rel=0.1)
    dock.calibration.french.setCurrentText("9 F")
    assert current.run.spacing_mm == pytest.approx((0.3, 0.3), rel=0.1)
    assert "9 F catheter" in dock.spacing.text()
    qtbot.waitUntil(lambda: "out of date" in dock.figures.caption.text())
    assert not current.annotations.frames


def test_suggestions_and_files(dock, current, session, mouse, settle, show_run, tmp_path, choose):
    session.go_to_frame(0)
    mouse.key(KEY.Key_W)
    mouse.key(KEY.Key_T)
    settle()
    (index,) = current.annotations.unreviewed_frames
    assert index == session.frame_index >= 3
    work = current.annotations
    for path, act in (
        (tmp_path / "work.json", dock.files.save_button.click),
        (tmp_path, dock.files.export_button.menu().actions()[0].trigger),
    ):
        choose(path)
        act()
        settle()
    mouse.key(KEY.Key_R)
    session.go_to_frame(0)
    assert not current.annotations.frames
    dock.files.import_button.menu().actions()[0].trigger()
    settle()
    assert current.annotations.unreviewed_frames == [index] == [session.frame_index]
    choose(tmp_path / "work.json")
    dock.files.load_button.click()
    settle()
    assert current.annotations == work
    other = show_run(beating_run(seed=1))
    dock.files.load_button.click()
    settle()
    assert "another run" in dock.session.message
    assert not other.annotations.frames


def test_layers_runs_and_the_dock_may_go_at_any_moment(
    viewer, dock, current, open_dock, show_run, session, mouse, settle, qtbot
):
    source = session.source
    for position in (30, 300):
        mouse.click(upper(FRAME)[position])
    qtbot.waitUntil(lambda: {"regions", "trace points"} <= {layer.name for layer in viewer.layers})
    source.name, viewer.layers["regions"].name = "renamed", "mine"
    viewer.layers.move(0, len(viewer.layers))
    qtbot.waitUntil(lambda: viewer.layers[0] is source)
    mouse.click(upper(FRAME)[570])
    viewer.layers.remove("mine")
    settle()
    assert len(traces(current)[0].points) == 3

    dock.carry_button.click()
    other = show_run(beating_run(seed=1))
    session.go_to_frame(FRAME)
    for position in (30, 300):
        mouse.click(lower(FRAME)[position])
    settle()
    assert distances_px(traces(other)[0].path, lower(FRAME)).max() < 2.5
    assert len(traces(current)) == 1
    dock.carry_button.click()
    viewer.layers.remove(session.source)
    settle()
    assert session.current is current

    open_dock("Separate layers")
    session.go_to_frame(FRAME)
    qtbot.waitUntil(lambda: not dock.scope.is_in_view)
    mouse.click((20, 20))
    mouse.key(KEY.Key_Delete)
    assert not dock.session.tools.pen.first_clicks(FRAME)
    assert traces(current)
    viewer.window.remove_dock_widget(dock)
    settle()
    assert list(viewer.layers) == [source]
    assert coerce_keybinding("N") not in viewer.keymap
    viewer.window.remove_dock_widget(open_dock("Separate layers"))
    assert coerce_keybinding("W") not in viewer.keymap


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0), (0, 2, 1)])
def test_the_brush_paints_under_the_pointer_whatever_the_order_of_axes(
    viewer, dock, current, session, mouse, settle, order
):
    dock.tool_buttons["Brush"].click()
    viewer.dims.order = order
    if not session.canvas.shows_frames:
        mouse.click((20, 100))
        assert not current.annotations.frames and session.tool is session.tools.pen
        dock.tool_buttons["Brush"].click()
    session.go_to_frame(FRAME)
    mouse.click((20, 100))
    settle()
    painted = np.argwhere(mask_of(current.annotations.frame(FRAME).mask, (160, 160)))
    assert painted.mean(axis=0) == pytest.approx((20, 100), abs=1)


def test_no_tool_stays_armed_in_another_dock(dock, current, open_dock, session, mouse, settle):
    dock.tool_buttons["Brush"].click()
    open_dock("Measure contrast")
    mouse.drag([(20, 20), (20, 40), (20, 60)])
    settle()
    assert not current.annotations.frames and not dock.tool_buttons["Brush"].isChecked()
    session.go_to_frame(0)
    mouse.key(KEY.Key_W)
    settle()
    assert session.frame_index >= 3


@pytest.mark.parametrize("title", DOCK_NAMES)
def test_the_dock_fits_and_explains_every_control(viewer, open_dock, show_run, qtbot, title):
    viewer.window.resize(1366, 768)
    viewer.window._qt_viewer.dockLayerControls.hide()  # as `xa-layers view` does
    viewer.window._qt_viewer.dockLayerList.hide()
    dock = open_dock(title)
    show_run(beating_run())
    qtbot.wait(300)
    scroll = dock.findChild(QScrollArea)
    assert scroll.verticalScrollBar().maximum() == 0
    assert scroll.widget().minimumSizeHint().width() <= scroll.viewport().width()
    kinds = (QPushButton, QCheckBox, QComboBox, QAbstractSpinBox, QTableWidget)
    controls = [control for kind in kinds for control in dock.findChildren(kind)]
    assert [control for control in controls if not control.toolTip()] == []
