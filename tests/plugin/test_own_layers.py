"""The plugin in someone's own viewer, with napari's layers and tools."""

import csv
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from mouse import NO_BUTTON
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QMessageBox, QPushButton
from tubes import SIDE_PX, SPACING_MM, beating_run, mask_along, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import FrameAnnotation, area_of

KEY, FRAME = Qt.Key, 6
SHAPE = (SIDE_PX, SIDE_PX)
VESSEL = mask_along(upper(FRAME))
BESIDE = np.zeros(SHAPE, bool)
BESIDE[10:21, 30:71] = True
LABELS = VESSEL + 2 * BESIDE.astype(np.int32)
SCALE = (SPACING_MM, SPACING_MM)


def true_cnr(image, inside=VESSEL, outside=BESIDE):
    return abs(image[inside].mean() - image[outside].mean()) / image[outside].std()


def shown_cnr(dock, kind="original"):
    text = next(r.cells["local_cnr"][0] for r in dock.frame.table.rows if r.layer.kind == kind)
    return pytest.approx(float(text), rel=0.006) if text[:1].isdigit() else None


def rectangle(top, left, bottom, right):
    return np.array([(top, left), (top, right), (bottom, right), (bottom, left)], float)


@pytest.fixture
def current(show_run, session):
    opened = show_run(beating_run())
    session.go_to_frame(FRAME)
    return opened


@pytest.fixture
def dock(open_dock, current):
    return open_dock("Measure contrast")


@pytest.fixture
def use(dock, settle):
    def choose(layer, meanings):
        dock.regions.layer.setCurrentText(layer.name)
        settle()
        for key, meaning in meanings.items():
            dock.regions.table.boxes[key].setCurrentText(meaning)
        settle()

    return choose


def test_labels_mean_nothing_until_the_user_says_and_then_follow_the_brush(
    viewer, open_dock, show_run, session, mouse, settle, separate, qtbot, choose, tmp_path
):
    current, dock = show_run(beating_run(calibrated=False)), open_dock("Measure contrast")
    separate("ms")
    session.go_to_frame(FRAME)
    layer, frame = viewer.add_labels(LABELS.copy()), current.run.frames[FRAME]
    dock.regions.layer.setCurrentText(layer.name)
    settle()
    assert shown_cnr(dock) is None and "2 more" in dock.regions.note.text()
    dock.regions.table.boxes[1].setCurrentText("foreground")
    dock.regions.table.boxes[2].setCurrentText("background")
    settle()
    vessel_layer = current.results["ms"].stacks["vessel"][FRAME]
    assert shown_cnr(dock) == true_cnr(frame)
    assert shown_cnr(dock, "vessel") == true_cnr(vessel_layer)

    layer.selected_label, layer.mode = 2, "paint"
    mouse.press((140, 120))
    mouse.move((140, 150))
    wider = true_cnr(frame, outside=layer.data == 2)
    assert wider < 0.9 * true_cnr(frame)
    qtbot.waitUntil(lambda: shown_cnr(dock) == wider)  # the button is still down
    mouse.release((140, 150))
    layer.undo()
    qtbot.waitUntil(lambda: shown_cnr(dock) == true_cnr(frame))

    choose(tmp_path / "table.csv")
    dock.export_button.click()
    settle()
    rows = [r for r in csv.DictReader((tmp_path / "table.csv").open()) if r["layer"] == "original"]
    assert [float(row["global_cnr"]) for row in rows] == pytest.approx(
        [true_cnr(one) for one in current.run.frames]
    )
    assert {row["annotations"] for row in rows} == {"regions"} and not current.annotations.frames
    dock.regions.keep_button.click()
    viewer.layers.remove(layer)
    settle()
    assert shown_cnr(dock) == true_cnr(frame) and "painted" in dock.frame.caption.text()


@pytest.mark.parametrize(
    ("labels", "placement"),
    [
        (LABELS[5:, 3:], {"scale": SCALE, "translate": np.multiply(SCALE, (5, 3))}),
        (LABELS.repeat(3, 1), {"scale": np.divide(SCALE, (1, 3)), "translate": (0, -0.1)}),
        (LABELS, {"scale": np.multiply(SCALE, 1000), "units": ("um", "um")}),
        (LABELS[None], {"scale": (1, *SCALE), "translate": (FRAME, 0, 0)}),
    ],
)
def test_labels_count_where_they_are_shown(viewer, dock, current, use, labels, placement):
    use(viewer.add_labels(labels, **placement), {1: "foreground", 2: "background"})
    assert shown_cnr(dock) == true_cnr(current.run.frames[FRAME])
    expected = [FRAME] if labels.ndim == 3 else list(range(12))
    assert dock.session.own_regions.case.annotated_frames == expected


def test_labels_without_a_scale_are_laid_over_the_run_if_the_user_agrees_and_stay_there(
    viewer, dock, current, use, questions, settle, qtbot
):
    questions.answer = QMessageBox.StandardButton.Yes
    use(layer := viewer.add_labels(LABELS), {1: "foreground", 0: "background", 2: "left out"})
    expected = true_cnr(current.run.frames[FRAME], outside=LABELS == 0)
    assert len(questions.texts) == 1 and shown_cnr(dock) == expected
    current.calibrate(xa.Calibration.typed(0.2))
    qtbot.wait(50)
    settle()
    assert layer.scale == pytest.approx((0.2, 0.2)) and shown_cnr(dock) == expected


def test_a_meaning_stays_with_its_shape(viewer, dock, current, use, settle, qtbot):
    row, column = np.rint(upper(FRAME)[300]).astype(int)
    shapes = [rectangle(0, 0, 5, 5), rectangle(row - 1, column - 1, row + 1, column + 1)]
    layer = viewer.add_shapes([*shapes, rectangle(10, 30, 20, 70)], scale=SCALE)
    use(layer, {1: "not used", 2: "foreground", 3: "background"})
    inside, frame = np.zeros(SHAPE, bool), current.run.frames[FRAME]
    inside[row - 1 : row + 2, column - 1 : column + 2] = True
    assert shown_cnr(dock) == true_cnr(frame, inside)
    layer.selected_data = {0}
    layer.remove_selected()
    layer.add_ellipses([rectangle(100, 100, 150, 150)])
    qtbot.waitUntil(lambda: "1 more" in dock.regions.note.text())
    settle()
    assert shown_cnr(dock) == true_cnr(frame, inside)
    layer.translate = (3 * SPACING_MM, 0)
    moved = true_cnr(frame, np.roll(inside, 3, 0), np.roll(BESIDE, 3, 0))
    qtbot.waitUntil(lambda: shown_cnr(dock) == moved)
    layer.data = layer.data[::-1]
    qtbot.waitUntil(lambda: "3 more" in dock.regions.note.text())


def test_several_labels_are_imported_only_as_the_user_says(
    viewer, open_dock, current, settle, session
):
    dock = open_dock("Trace vessels")
    viewer.add_labels(LABELS, scale=SCALE)
    dock.files.import_button.menu().actions()[2].trigger()
    settle()
    question = dock.other_masks.question
    assert not current.annotations.frames and not question.import_button.isEnabled()
    question.table.boxes[1].setCurrentText("foreground")
    question.table.boxes[2].setCurrentText("background")
    question.import_button.click()
    settle()
    painted = FrameAnnotation(foreground=area_of(VESSEL), background=area_of(BESIDE))
    assert current.annotations.frames == {FRAME: painted}


def test_the_masks_are_one_layer_that_napari_edits(viewer, open_dock, current, mouse, settle):
    dock = open_dock("Trace vessels")
    titles = [button.text() for button in dock.findChildren(QPushButton)]
    assert titles.count("Brush") == titles.count("Eraser") == 1
    dock.propose_button.click()
    settle()
    layer = viewer.layers["masks"]
    assert layer.data.shape == (12, *SHAPE) and np.unique(layer.data).tolist() == [0, 2]
    assert not current.case.masks.any()
    dock.accept_button.click()
    proposed = current.case.masks[FRAME]
    assert proposed[VESSEL].mean() > 0.9 and np.array_equal(layer.data, current.case.masks)

    viewer.layers.selection.active, layer.mode = layer, "polygon"
    settle()
    for corner in ((5, 20), (5, 60), (25, 60), (25, 20)):
        mouse.move(corner, NO_BUTTON)
        mouse.click(corner)
    mouse.key(KEY.Key_Return)
    assert current.case.masks[FRAME, 7:24, 22:59].all()
    layer.selected_label, layer.mode = 0, "fill"
    settle()
    mouse.click((15, 40))
    assert np.array_equal(current.case.masks[FRAME], proposed)
    mouse.key(KEY.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert layer.data[FRAME, 15, 40] == 1

    layer.data[2, :3, :3] = 1
    layer.data_setitem((np.array([3]), np.array([4]), np.array([5])), 1)
    current.wait_until_saved()
    assert xa.open_case(current.run).masks.sum(axis=(1, 2))[:5].tolist() == [0, 0, 9, 1, 0]
    copy = viewer.add_layer(type(layer)(layer.data.copy()))
    layer.data = np.broadcast_to(LABELS == 1, copy.data.shape).astype(np.uint8)
    assert (current.case.masks == VESSEL).all() and copy.data[2].sum() == 9


def test_the_masks_of_a_long_run_take_no_room(viewer, open_dock, show_run, session, settle):
    frames = np.broadcast_to(beating_run().frames[FRAME], (3000, *SHAPE))
    current, dock = show_run(xa.Run(frames)), open_dock("Trace vessels")
    viewer.add_labels(LABELS)  # napari's first such layer loads libraries
    QTest.qWait(400)
    settle()
    tracemalloc.start()
    dock.tool_buttons["Brush"].click()
    viewer.layers["masks"].paint((1500, 50, 50), 1)
    most_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert current.annotations.masked_frames == [1500] and most_bytes < frames.size / 8


def test_the_users_layers_stay_on_top_in_order_and_in_sight(
    viewer, open_dock, show_run, session, separate, settle
):
    frames = beating_run(seed=1).frames
    theirs = [viewer.add_image(frames), viewer.add_image(frames // 2), viewer.add_labels(LABELS)]
    theirs += [viewer.add_shapes([rectangle(1, 1, 9, 9)]), viewer.add_points([(5, 5)])]
    viewing = open_dock("Separate layers").viewing
    settle()
    viewer.layers.selection.active = theirs[2]
    for act in (
        lambda: separate("ms"),
        session.canvas.flip,
        viewing.side_by_side.click,
        viewing.side_by_side.click,
        lambda: show_run(beating_run(calibrated=False)),
        lambda: separate("ms"),
    ):
        act()
        settle()
        assert [layer for layer in viewer.layers if layer in theirs] == theirs
        assert all(layer.visible for layer in theirs) and list(viewer.layers)[-3:] == theirs[2:]
    assert session.canvas.image_on_show.name.endswith("ms vessel (evened)")


@pytest.mark.parametrize("ending", ["", "viewer.close()"])
def test_a_script_may_end_with_the_docks_open(ending):
    script = f"""
import napari
from qtpy.QtTest import QTest
from napari_xa_layers.plugin.widgets.dock import DOCK_NAMES, show_dock
viewer = napari.Viewer()
viewer.open_sample("napari-xa-layers", "phantom")
for name in reversed(DOCK_NAMES):
    viewer.window.add_plugin_dock_widget("napari-xa-layers", name)
show_dock(viewer, "Trace vessels")
while "regions" not in viewer.layers:
    QTest.qWait(100)
{ending}
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=240
    )
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
