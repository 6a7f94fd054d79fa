"""Nothing changes, leaks or is lost by accident, and the view behaves as a cine viewer's."""

import numpy as np
import pytest
from mouse import RIGHT
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication, QPushButton
from tubes import beating_run

import napari_xa_layers as xa
from napari_xa_layers.plugin.cine_controls import CineControls
from napari_xa_layers.plugin.widgets.dock import DOCK_NAMES
from napari_xa_layers.vessels.calibration.known_size import Gauge


def turn_wheel(widget, notches=-1):
    at, plain = QPointF(5, 5), Qt.KeyboardModifier.NoModifier
    turn = QPoint(0, 120 * notches)
    event = QWheelEvent(
        at, at, QPoint(), turn, Qt.MouseButton.NoButton, plain, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(widget, event)


@pytest.fixture
def dock(open_dock):
    return open_dock("Separate layers")


@pytest.fixture
def open_file(dock, session, settle, tmp_path):
    """Call it to put a run at one and the same path, and to open that."""

    def open_(seed=0):
        np.save(tmp_path / "IM1.npy", beating_run(seed=seed).frames)
        dock.opener.open(tmp_path / "IM1.npy")
        settle()
        return session.current

    return open_


def test_the_wheel_changes_no_setting(dock, open_file):
    current = open_file()
    before = current.annotations, dock.form.method.value
    for control in (dock.facts.polarity, dock.form.method, dock.form.preset, dock.last_frame):
        turn_wheel(control.native)
    assert (current.annotations, dock.form.method.value, dock.last_frame.value) == (*before, 11)


def test_calibrating_ends_side_by_side_before_the_first_click(
    dock, viewer, open_dock, open_file, settle
):
    open_file()
    dock.separate()
    settle()
    trace = open_dock("Trace vessels")
    dock.viewing.side_by_side.click()
    assert viewer.canvas.grid.enabled
    trace.calibration.line_button.click()
    assert not viewer.canvas.grid.enabled


def test_an_implausible_calibration_is_not_applied_unasked(open_dock, open_file, mouse, questions):
    current, trace = open_file(), open_dock("Trace vessels")
    trace.calibration.line_button.click()
    mouse.click((10, 20))
    mouse.click((10, 120))
    assert "far from" in questions.texts[0]
    assert current.run.calibration is None


def test_the_french_size_is_corrected_after_reopening(dock, open_dock, open_file):
    gauge = Gauge(frame=0, ends=((10, 10), (10, 13)), is_catheter=True, size=7)
    (first := open_file()).calibrate(gauge.calibration(first.run), gauge)
    dock.close_button.click()
    calibrator, again = open_dock("Trace vessels").calibration, open_file()
    assert calibrator.french.currentText() == "7 F"
    calibrator.french.setCurrentText("6 F")
    assert again.run.spacing_mm == pytest.approx((2 / 3, 2 / 3))


@pytest.mark.parametrize("name", DOCK_NAMES)
def test_buttons_stay_where_they_are_as_messages_grow(open_dock, open_file, qtbot, settle, name):
    open_file()
    dock = open_dock(name)
    qtbot.wait(400)  # the dock notices that it is in view, and then fills its table
    settle()
    qtbot.wait(50)
    buttons = [b for b in dock.findChildren(QPushButton) if b.isVisible()]
    rows = [b.mapTo(dock, QPoint()).y() for b in buttons]
    dock.session.say("A long message. " * 8)
    qtbot.wait(50)
    moved = [
        b.text() for b, y in zip(buttons, rows, strict=True) if b.mapTo(dock, QPoint()).y() != y
    ]
    assert moved == []


def test_a_run_comes_back_as_it_was_left(dock, session, open_file, settle):
    open_file()
    dock.separate()
    settle()
    session.go_to_frame(7)
    session.canvas.look_at((40, 100), 3)
    session.canvas.image_on_show.contrast_limits = (-30, 5)
    dock.close_button.click()
    open_file()
    settle()
    centre, zoom = session.canvas.view()
    assert (session.frame_index, *centre, zoom) == pytest.approx((7, 40, 100, 3))
    assert session.canvas.image_on_show.name.endswith("vessel (evened)")
    assert session.canvas.image_on_show.contrast_limits == [-30, 5]
    assert session.canvas.image_on_show.data[7].min() < -20


def test_the_same_path_on_another_cd_is_another_run(session, open_file):
    first_id = open_file(0).run.run_id
    assert np.array_equal(open_file(1).run.frames[5], beating_run(seed=1).frames[5])
    assert [run.run.run_id != first_id for run in session.open_cases] == [True]


def test_the_phantom_makes_way_and_other_runs_leave_slider_and_units_alone(
    dock, viewer, session, open_file, show_run, settle
):
    dock.opener.open_phantom()
    settle()
    open_file()
    assert len(viewer.layers) == 1
    short = show_run(beating_run(frame_count=5))
    assert viewer.dims.nsteps[0] == 5 and viewer.layers.extent.units is not None
    assert dock.run_chooser.run_id.text() == short.run.run_id
    session.choose(session.sources()[0])
    assert viewer.dims.nsteps[0] == 12 and viewer.layers.extent.units is not None
    assert not viewer.canvas.overlays.scale_bar.visible


def test_work_that_cannot_be_saved_is_not_closed_unasked(
    dock, open_file, user_data_folder, questions, qtbot
):
    (user_data_folder / "annotations").touch()
    open_file().set(frames_per_s=15)
    qtbot.waitUntil(dock.status_area.warning.isVisible)
    dock.viewing.playback.button.click()
    assert dock.status_area.warning.isVisible()
    dock.close_button.click()
    assert "could not be saved" in questions.texts[0]


def test_results_follow_a_run_that_is_moved_and_turned(
    dock, viewer, session, open_dock, open_file, settle
):
    open_file()
    dock.separate()
    open_dock("Trace vessels")
    settle()
    session.source.translate, session.source.rotate = (0, 30, -20), 30
    expected = session.source.data_to_world((0, 10, 50))[1:]
    assert len(viewer.layers) > 5
    for layer in viewer.layers:
        assert layer.data_to_world((0, 10, 50)[-layer.ndim :])[-2:] == pytest.approx(expected)


def test_the_controls_of_a_cine_viewer(dock, viewer, session, open_file, mouse, settle):
    open_file()
    dock.separate()
    settle()
    controls, zoom = CineControls(session, dock.window(), lambda: None), viewer.scene.camera.zoom
    session.go_to_frame(5)
    turn_wheel(controls._canvas, -2)
    layer = session.canvas.image_on_show
    width = np.ptp(layer.contrast_limits)
    mouse.drag([(80, 40), (80, 60), (80, 120)], RIGHT)
    assert (session.frame_index, viewer.scene.camera.zoom) == (7, zoom)
    assert np.ptp(layer.contrast_limits) > 1.1 * width
    for expected in (session.source, layer):
        mouse.key(Qt.Key.Key_F)
        assert session.canvas.image_on_show is expected


def test_the_run_fills_a_window_that_is_resized(viewer, session, show_run, qtbot):
    show_run(xa.Run(beating_run().frames))
    viewer.window.resize(1300, 900)
    qtbot.waitUntil(
        lambda: 160 * viewer.scene.camera.zoom == pytest.approx(min(viewer.canvas.size), rel=0.03)
    )


def test_comparing_methods_adds_one_layer_for_each(open_dock, open_file, session, settle, qtbot):
    current, comparison = open_file(), open_dock("Measure contrast").comparison
    comparison.button.click()
    qtbot.waitUntil(lambda: len(current.results) == 4, timeout=120_000)
    settle()
    assert [layer.name.split()[-1] for layer in session.images_of(current)[1:]] == ["vessel"] * 4


def test_runs_with_and_without_a_spacing_take_turns_without_a_warning(
    dock, session, settle, tmp_path, monkeypatch
):
    monkeypatch.setattr("napari._vispy.canvas.show_warning", (warned := []).append)
    for seed in range(2):
        np.save(tmp_path / f"{seed}.npy", beating_run(seed=seed).frames)
        dock.opener.open(tmp_path / f"{seed}.npy")
        settle()
        if not seed:
            session.current.set(calibration=xa.Calibration.typed(0.3))
    assert str(session.source.units[-1]) == "pixel"
    for source, unit in zip(session.sources(), ("millimeter", "pixel"), strict=True):
        session.choose(source)
        settle()
        assert str(source.units[-1]) == unit
    assert not warned


def test_a_calibration_keeps_the_place_that_was_zoomed_to(viewer, session, open_file, settle):
    current, camera = open_file(), viewer.scene.camera
    camera.zoom, camera.center = (zoom := 4 * camera.zoom), (0, 40, 60)
    current.set(calibration=xa.Calibration.typed(0.25))
    settle()
    assert (camera.zoom, *camera.center[1:]) == pytest.approx((4 * zoom, 10, 15))
