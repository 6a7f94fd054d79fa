"""The Motion layers dock in a real viewer."""

import gc
import weakref

import numpy as np
import pytest
import tifffile
from cohorts import read_csv
from motion_scenes import as_run, breathing_shifts, diaphragm_frames
from mouse import RIGHT, Mouse
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QScrollArea
from still_scenes import still_run
from tubes import trace_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import FrameAnnotation
from napari_xa_layers.cli import main
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.plugin.export.dialog import show_export
from napari_xa_layers.plugin.motion import dock as dock_module
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.widgets.scored_layers import scored_layers

SHIFTS = breathing_shifts(10)
APEX = np.array([52.8, 48])


def make_run(name="a", seed=0):
    return as_run(diaphragm_frames(SHIFTS, seed=seed), name=name, spacing_mm=0.8)


@pytest.fixture
def dock(open_dock):
    return open_dock("Motion layers")


@pytest.fixture
def subtract(dock, settle):
    def press():
        dock.subtract_button.click()
        settle()

    return press


def roles(layers):
    return [tag_of(layer).title for layer in layers]


def shown(viewer):
    return roles(layer for layer in viewer.layers if layer.visible)


def test_one_click_gives_layers_motion_and_both_subtractions(
    viewer, session, dock, show_run, subtract, settle, tmp_path, monkeypatch
):
    assert not dock.subtract_button.isEnabled()
    opened = show_run(make_run())
    subtract()
    assert shown(viewer) == ["original", "subtraction", "moving 1", "static", "subtraction"]
    assert viewer.canvas.grid.enabled and "1 moving layer " in dock.status.text()
    np.testing.assert_allclose(dock.plot.curves[0].yData, 0.8 * SHIFTS[:, 0], atol=0.5)
    assert all(tuple(layer.scale) == (1, 0.8, 0.8) for layer in viewer.layers)

    dock.views.compare_button.click()
    dock.mask_form.mask_frames.setText("4")
    dock.mask_form.mask_frames.editingFinished.emit()
    settle()
    dock.views.compare_button.click()
    mask, vessel = (layer for layer in viewer.layers if layer.visible)
    assert np.abs(mask.data[4]).max() < 0.01 < vessel.data[4].std()
    assert mask.contrast_limits == vessel.contrast_limits
    titles = [scored.title for scored in scored_layers(session, opened)]
    assert "motion-dsa vessel" in titles and "dsa vessel" in titles

    monkeypatch.setattr(
        "napari_xa_layers.plugin.export.dialog.ask_folder", lambda *_, **__: tmp_path
    )
    dialog = show_export(dock.scope, "tiff")
    settle()
    for index in range(dialog.layers.count()):
        dialog.layers.item(index).setCheckState(Qt.CheckState.Checked)
    dialog.save_button.click()
    settle()
    (path,) = tmp_path.glob("*moving_1*")
    np.testing.assert_array_equal(
        tifffile.imread(path), viewer.layers["a motion-dsa moving 1"].data
    )
    assert len(list(tmp_path.glob("*_dsa_vessel*"))) == 1

    opened.calibrate(Calibration.typed(0.4))
    np.testing.assert_allclose(dock.plot.curves[0].yData, 0.4 * SHIFTS[:, 0], atol=0.3)
    assert "Out of date" in dock.status.text()


def test_landmarks_are_clicked_tracked_corrected_and_used(
    open_dock, viewer, session, dock, show_run, subtract, settle
):
    opened, mouse = show_run(make_run()), Mouse(viewer)
    dock.guides.widget.expand()
    dock.guides.new_button.click()
    session.go_to_frame(0)
    mouse.click(APEX)
    settle()
    (saved,) = opened.annotations.motion_guides[0].landmarks
    landmark = saved.landmark
    assert np.abs(landmark.track_px - APEX - SHIFTS).max() < 1.5
    viewer.layers.remove("landmarks")  # a view only
    dock.guides.automatic.click()
    subtract()
    result = opened.results["motion-dsa"]
    assert result.record.parameters["automatic_layers"] == 0
    assert np.abs(-result.findings["motions"][0].shifts_px - SHIFTS).max() < 1.5
    assert "motions" in result.record.inputs and "motions" not in result.record.parameters
    opened.calibrate(Calibration.typed(0.7))
    comparison = open_dock("Measure contrast").comparison
    for name, box in comparison.boxes.items():
        box.setChecked(name == "motion-dsa")
    comparison.button.click()
    settle()
    assert not opened.results["motion-dsa"].is_stale(opened.case)
    open_dock("Motion layers")
    subtract()

    dock.guides.edit_button.click()
    session.go_to_frame(6)
    settle()
    start = landmark.track_px[6]
    mouse.drag([start + np.array([0, step]) for step in range(0, 10, 2)])
    settle()
    corrected = opened.annotations.motion_guides[0].landmarks[0].landmark
    assert sorted(corrected.pins) == [0, 6] and corrected.track_px[6, 1] > start[1] + 4
    assert "have changed" in dock.status.text()

    mouse.click(corrected.track_px[6], RIGHT)
    assert not opened.annotations.motion_guides[0].landmarks
    dock.guides.remove_button.click()
    settle()
    assert not opened.annotations.motion_guides and not shows_landmarks(viewer)
    for _ in range(3):
        session.undo()
    assert opened.annotations.motion_guides[0].landmarks == (saved,)


def test_the_command_repeats_a_subtraction_with_its_given_motions(
    viewer, session, dock, open_dock, subtract, settle, choose, tmp_path
):
    np.save(path := tmp_path / "run.npy", make_run().frames)
    np.save(tmp_path / "wrong.npy", 2 * SHIFTS[::-1])
    viewer.open(path, plugin="napari-xa-layers")
    settle()
    opened, frame = session.current, FrameAnnotation(traces=(trace_of([(30, 20), (60, 70)]),))
    opened.calibrate(Calibration.typed(0.8))
    opened.edit(opened.annotations.with_frames({6: frame}))
    choose(tmp_path / "wrong.npy")
    dock.guides.load_button.click()
    subtract()
    choose(tmp_path / "dock.csv")
    open_dock("Measure contrast").export_button.click()
    settle()
    opened.wait_until_saved()
    assert main(["measure", str(path), "-o", str(tmp_path / "command.csv")]) == 0
    in_dock, repeated = (
        [row for row in read_csv(tmp_path / name) if row["method"] == "motion-dsa"]
        for name in ("dock.csv", "command.csv")
    )
    assert in_dock == repeated and "motions" in repeated[0]["inputs"]


def test_saved_motions_load_again_and_a_bad_file_is_explained(
    dock, show_run, subtract, settle, tmp_path, monkeypatch
):
    opened, path = show_run(make_run()), tmp_path / "möt ion.npz"
    subtract()
    first = opened.results["motion-dsa"]
    monkeypatch.setattr(dock_module, "ask_new_file", lambda *_: path)
    dock.save_button.click()
    settle()
    dock.session.tools.landmarks.load(path)
    settle()
    subtract()
    second = opened.results["motion-dsa"]
    assert second is not first and not dock.guides.automatic.isChecked()
    np.testing.assert_allclose(second.stacks["vessel"], first.stacks["vessel"], atol=0.5)

    np.save(tmp_path / "short.npy", np.ones((3, 2)))
    dock.session.tools.landmarks.load(tmp_path / "short.npy")
    settle()
    assert "(10, N, 2)" in dock.session.message and len(opened.annotations.motion_guides) == 1


def test_layers_may_be_renamed_moved_removed_or_replaced(
    viewer, session, dock, show_run, subtract, settle
):
    opened = show_run(make_run())
    subtract()
    for number, layer in enumerate(viewer.layers):
        layer.name = f"mine {number}"
    dock.subtract_button.click()
    viewer.layers.reverse()
    session.remove_layers([x for x in viewer.layers if tag_of(x).role in ("subtraction", "vessel")])
    for control in (dock.views.result_button, dock.views.compare_button, dock.views.all_button):
        control.click()
    settle()
    assert roles(session.layers_of(opened)).count("moving 1") == 1
    assert not dock.session.message


def shows_landmarks(viewer):
    return any(len(layer.data) for layer in viewer.layers if layer.name == "landmarks")


def test_two_runs_cancelling_and_closing(viewer, session, dock, show_run, open_dock, settle, qtbot):
    first = show_run(make_run("a"))
    dock.subtract_button.click()
    qtbot.waitUntil(lambda: "motion-dsa" in first.results, timeout=60_000)
    second = show_run(make_run("b", 1))
    assert "motion-dsa" in first.results and not second.results and not dock.plot.curves
    assert [layer.name for layer in viewer.layers if layer.visible] == ["b"]

    def cancel(separation):
        if separation.result.record.method == "motion-dsa":
            dock.status_area.cancel_button.click()

    session.separations.started.connect(cancel, priority=1)
    dock.subtract_button.click()
    settle()
    session.separations.started.disconnect(cancel)
    assert not second.results["motion-dsa"].done.all()

    dock.guides.new_button.click()
    dock.subtract_button.click()
    session.remove_layers([session.source])
    settle()
    assert session.current is first and dock.plot.curves
    assert not shows_landmarks(viewer)
    assert not dock.session.message

    dock.guides.new_button.click()
    result = weakref.ref(first.results["motion-dsa"])
    viewer.window.remove_dock_widget(dock.parent())
    settle()
    assert first.results["motion-dsa"] is result() and not shows_landmarks(viewer)
    reopened = open_dock("Motion layers")
    assert reopened.plot.curves and reopened.guides.chosen.count() == 1

    viewer.layers.clear()
    settle()
    gc.collect()
    assert result() is None


def test_it_fits_a_small_window_explains_itself_and_makes_way(
    viewer, session, dock, show_run, subtract, open_dock, qtbot
):
    viewer.window.resize(1366, 768)
    show_run(make_run())
    subtract()
    dock.guides.widget.expand()
    dock.guides.new_button.click()
    session.put_tool_away()
    for viewer.theme in ("light", "dark"):
        qtbot.wait(50)
        scroll = dock.findChild(QScrollArea)
        assert scroll.widget().minimumSizeHint().width() <= scroll.viewport().width()
        assert scroll.verticalScrollBar().maximum() == 0
    kinds = (QAbstractButton, QAbstractSpinBox, QComboBox)
    controls = [x for kind in kinds for x in dock.findChildren(kind) if x.window() is dock.window()]
    assert len(controls) > 15 and all(control.toolTip() for control in controls)

    dock.views.all_button.click()
    open_dock("Separate layers")
    qtbot.waitUntil(lambda: not viewer.canvas.grid.enabled)
    assert "landmarks" not in roles(viewer.layers) and shown(viewer)[-1] == "subtraction"


def test_a_shift_is_corrected_saved_and_fitted_again(session, dock, show_run, settle):
    frames = still_run(shift_px=(3, -2))[0]
    opened, form = show_run(as_run(frames, spacing_mm=0.56)), dock.mask_form
    dock.mask_button.click()
    settle()
    session.go_to_frame(15)
    assert (form.down.value(), form.right.value()) == pytest.approx((3, -2), abs=0.1)
    assert form.mask_frames.placeholderText().startswith("found: 0, 1")
    fitted = opened.results["dsa"].stacks["vessel"]

    form.down.setValue(0)
    settle()
    corrected = opened.results["dsa"].stacks["vessel"]
    assert np.abs(corrected[15] - fitted[15]).mean() > 1
    np.testing.assert_array_equal(corrected[14], fitted[14])
    opened.wait_until_saved()
    assert list(xa.annotation.with_saved_work(opened.case.run_as_read).mask_plan.shifts_px) == [15]

    opened.undo()
    assert opened.results["dsa"].is_stale(opened.case)
    opened.redo()
    form.refit_button.click()
    settle()
    np.testing.assert_array_equal(opened.results["dsa"].stacks["vessel"], fitted)
