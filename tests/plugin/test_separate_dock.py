import threading
import time
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtGui import QOpenGLContext
from still_scenes import still_run

import napari_xa_layers as xa
from napari_xa_layers.core.frames import LazyFrames
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.widgets.form import settings_form
from napari_xa_layers.plugin.widgets.scored_layers import scored_layers
from napari_xa_layers.separation.methods import DEFAULT_METHOD


@pytest.fixture
def dock(open_dock):
    return open_dock("Separate layers")


class GatedRun:
    """A run whose frames from 6 on reach a separation only once the gate is open."""

    def __init__(self, phantom):
        self.gate = threading.Event()
        self.gate.set()
        self._frames = phantom.run.frames
        self.run = replace(phantom.run, frames=LazyFrames(phantom.shape, np.uint8, self._read))

    def _read(self, index):
        if index >= 6 and threading.current_thread() is not threading.main_thread():
            self.gate.wait(120)
        return self._frames[index]


@pytest.fixture
def midway(dock, show_run, small_phantom, qtbot):
    """A separation that has done six frames: (its result, the gate that holds it)."""
    gated = GatedRun(small_phantom)
    opened = show_run(gated.run)
    dock.form.method.value = DEFAULT_METHOD
    gated.gate.clear()
    dock.separate_button.click()
    qtbot.waitUntil(lambda: bool(opened.results), timeout=240_000)
    result = opened.results[DEFAULT_METHOD]
    qtbot.waitUntil(lambda: result.done.sum() == 6, timeout=240_000)
    yield result, gated.gate
    gated.gate.set()


def test_one_click_gives_the_layers_of_the_api(
    viewer, dock, show_run, small_phantom, settle, qtbot
):
    show_run(small_phantom.run)
    qtbot.mouseClick(dock.separate_button, Qt.MouseButton.LeftButton)
    settle()
    assert len(viewer.layers) == 6
    expected = xa.separate(small_phantom.run)
    for role in ("breathing", "static", "vessel"):
        layer = viewer.layers[f"phantom {DEFAULT_METHOD} {role}"]
        assert np.array_equal(layer.data, getattr(expected, role))
        assert tag_of(layer).role == role
        assert tuple(layer.scale) == (1, *small_phantom.run.spacing_mm)
        assert layer.units == viewer.layers[0].units
    assert {layer.opacity for layer in viewer.layers} == {1}
    filling = small_phantom.layers.vessel.sum(axis=(1, 2))
    assert filling[viewer.dims.current_step[0]] < 0.85 * filling.min()
    assert "16 of 16 frames" in dock.status.text()
    assert "ms each" in dock.status.text()
    shown = [layer for layer in viewer.layers if layer.visible][-1]
    black, white = shown.contrast_limits
    assert tag_of(shown).role == "subtraction" and black < shown.data[12].min() < 0 < white


def test_the_same_method_replaces_and_another_stands_beside(
    viewer, dock, show_run, small_phantom, settle
):
    show_run(small_phantom.run)
    for method, rank in (("sw-cf", 5), ("sw-cf", 2), ("cf", 5)):
        dock.form.method.value = method
        dock.form.parameters.rank.value = rank
        dock.separate()
        settle()
        viewer.layers[-1].name = f"renamed {method}"
    assert len(viewer.layers) == 11
    expected = xa.separate(small_phantom.run, method="sw-cf", rank=2).vessel
    assert np.array_equal(viewer.layers["renamed sw-cf"].data, expected)


def test_a_frame_range_leaves_the_other_frames_undone(dock, show_run, small_phantom, settle):
    opened = show_run(small_phantom.run)
    dock.first_frame.value, dock.last_frame.value = 9, 4
    dock.separate()
    settle()
    assert "not a stretch" in dock.session.message
    dock.last_frame.value = 12
    dock.separate()
    settle()
    assert opened.results[DEFAULT_METHOD].done_range == range(9, 13)


def test_pause_holds_and_resume_finishes(dock, midway, settle, qtbot):
    result, gate = midway
    dock.status_area.pause_button.click()
    gate.set()
    qtbot.wait(500)
    assert result.done.sum() <= 7
    assert dock.status_area.pause_button.text() == "Resume"
    dock.status_area.pause_button.click()
    settle()
    assert result.done.all()


def test_cancel_keeps_what_is_done(viewer, dock, midway, settle, small_phantom):
    result, gate = midway
    dock.status_area.cancel_button.click()
    gate.set()
    settle()
    assert result.done.sum() in (6, 7)
    assert np.array_equal(viewer.layers[-1].data[:6], xa.separate(small_phantom.run).vessel[:6])
    assert not dock.status_area.cancel_button.isVisible()


def test_layers_can_be_removed_renamed_and_moved_midway(viewer, dock, midway, settle):
    result, gate = midway
    viewer.layers.remove(viewer.layers[1])
    viewer.layers[0].name = "renamed"
    viewer.layers.reverse()
    gate.set()
    settle()
    assert result.done.all()
    assert dock.run_chooser.currentText() == "renamed"
    assert not dock.session.message


@pytest.mark.parametrize("what", ["run", "results", "dock"])
def test_closing_midway_stops_the_work(viewer, session, dock, midway, settle, what):
    result, gate = midway
    if what == "dock":
        viewer.window.remove_dock_widget(dock)
    else:
        session.remove_layers(list(viewer.layers[:1] if what == "run" else viewer.layers[1:]))
    gate.set()
    settle()
    assert result.done.sum() <= 7
    assert not session.separations.under_way


def test_two_runs_separate_at_once(viewer, session, dock, midway, small_phantom, settle, qtbot):
    first, gate = midway
    other = xa.make_phantom(3, size_px=128, frame_count=5).run
    viewer.add_image(other.frames, name="other")
    dock.run_chooser.setCurrentText("other")
    dock.separate()
    qtbot.waitUntil(lambda: session.current is not None, timeout=60_000)
    gate.set()
    settle()
    assert np.array_equal(first.stacks["vessel"], xa.separate(small_phantom.run).vessel)
    assert np.array_equal(viewer.layers[-1].data, xa.separate(other.frames).vessel)
    assert all(layer.name.startswith("other") for layer in viewer.layers if layer.visible)
    assert not viewer.canvas.overlays.scale_bar.visible


def test_an_assumed_spacing_shows_no_millimetres_until_one_is_typed(
    viewer, dock, show_run, small_phantom, settle, qtbot
):
    opened = show_run(replace(small_phantom.run, calibration=None))
    dock.separate()
    settle()
    assert "assumed" in dock.facts.summary.text()
    assert {str(unit) for layer in viewer.layers for unit in layer.units} == {"pixel"}
    qtbot.keyClicks(dock.facts.spacing.native, "0,5")
    qtbot.keyClick(dock.facts.spacing.native, Qt.Key.Key_Return)
    assert opened.run.spacing_mm == (0.5, 0.5)
    assert {(*layer.scale, str(layer.units[2])) for layer in viewer.layers} == {
        (1, 0.5, 0.5, "millimeter")
    }
    assert viewer.layers[-1].name.endswith("(out of date)")
    dock.separate()
    settle()
    assert viewer.layers[-1].name == f"phantom {DEFAULT_METHOD} vessel"


def test_the_polarity_can_be_overruled(dock, show_run, small_phantom, settle):
    inverted = replace(small_phantom.run, frames=255 - small_phantom.run.frames)
    opened = show_run(inverted)
    dock.facts.polarity.value = True
    dock.separate()
    settle()
    vessel = opened.results[DEFAULT_METHOD].stacks["vessel"]
    assert np.allclose(vessel, -xa.separate(small_phantom.run).vessel)


def test_the_slider_enhances_and_side_by_side_comes_and_goes(
    viewer, dock, show_run, small_phantom, settle
):
    show_run(small_phantom.run)
    dock.separate()
    settle()
    dock.viewing.beta.value = 2
    enhanced, vessel = viewer.layers[-3], viewer.layers[-1]
    assert np.allclose(enhanced.data[12], small_phantom.run.frames[12] + 2 * vessel.data[12])
    assert enhanced.visible
    assert not vessel.visible
    dock.viewing.side_by_side.click()
    assert viewer.canvas.grid.actual_shape(viewer.layers) == (1, 2)
    dock.viewing.all_layers.click()
    assert viewer.canvas.grid.actual_shape(viewer.layers) == (2, 2)
    dock.viewing.side_by_side.click()
    assert not viewer.canvas.grid.enabled
    assert enhanced.visible
    dock.viewing.side_by_side.click()
    dock.close_button.click()
    assert not viewer.layers
    assert not viewer.canvas.grid.enabled


def test_playback_follows_the_runs_own_clock(
    viewer, dock, show_run, small_phantom, qtbot, monkeypatch
):
    from napari_xa_layers.plugin.widgets import playback

    show_run(small_phantom.run.with_frame_rate(7.5))
    viewer.dims.set_current_step(0, 0)
    clock = type("Clock", (), {"now": time.monotonic(), "monotonic": lambda self: self.now})()
    monkeypatch.setattr(playback, "time", clock)
    dock.viewing.playback.button.click()
    clock.now += 1.4
    qtbot.waitUntil(lambda: viewer.dims.current_step[0] == 10, timeout=20_000)
    dock.viewing.playback.button.click()


def test_bad_input_gets_one_sentence(viewer, dock, settle, tmp_path):
    (tmp_path / "notes.dcm").write_text("no image")
    dock.opener.open(tmp_path / "notes.dcm")
    settle()
    assert "DICOM" in dock.session.message
    frames = np.random.default_rng(0).random((12, 32, 32))
    frames[3, 4, 4] = np.nan
    viewer.add_image(frames)
    dock.separate()
    settle()
    assert "NaN" in dock.session.message


def test_a_folder_of_runs_is_listed_with_the_bad_one(viewer, dock, settle, tmp_path, small_phantom):
    for name in ("a", "é c"):
        np.save(tmp_path / f"{name}.npy", small_phantom.run.frames)
    (tmp_path / "b.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:5000])
    dock.opener.open(tmp_path)
    settle()
    views = dock.session.shelf.views
    assert [bool(view.problem) for view in views] == [False, True, False]
    assert views[2].listing.timing == "16 frames"
    dock.opener.show_view(views[2])
    settle()
    assert [layer.name for layer in viewer.layers] == ["é c"]


def test_the_real_cine_opens_with_its_ecg_and_separates(viewer, dock, real_data, settle):
    path = real_data / "dicom/real/cine_coronary_96_frames_jpeg_baseline.dcm"
    (layer,) = viewer.open(path, plugin="napari-xa-layers")
    dock.separate()
    settle()
    assert layer.metadata["frames_per_s"] == pytest.approx(1000 / 33)
    assert list(dock.timeline.r_waves.xData) == [19, 52, 76]
    assert 40 < dock.timeline.cursor.value() < 85
    assert viewer.layers[-1].data[50].min() < -10


@pytest.mark.parametrize("name", list(xa.METHODS))
def test_each_methods_form_gives_back_its_defaults(qapp, name):
    defaults = xa.METHODS[name].defaults
    form = settings_form(defaults)
    assert form.asdict() == defaults.model_dump()
    assert all(control.tooltip for control in form)


def test_the_form_does_not_round_a_tuned_value(qapp):
    assert settings_form(xa.METHODS["ed-cf"].settings({"decay": 1 - 1e-7})).decay.value == 1 - 1e-7


def test_a_layer_that_gets_new_frames_is_opened_anew(viewer, dock, small_phantom, settle):
    layer = viewer.add_image(small_phantom.run.frames)
    settle()
    layer.data = small_phantom.run.frames[4:]
    dock.separate()
    settle()
    assert np.array_equal(viewer.layers[-1].data, xa.separate(layer.data).vessel)


def test_a_duplicate_keeps_its_record_and_an_edited_layer_loses_it(
    viewer, session, dock, show_run, small_phantom, settle
):
    opened = show_run(small_phantom.run)
    dock.form.method.value = "steady"
    dock.form.parameters.diameter_mm.value = 5
    dock.separate()
    settle()
    vessel = viewer.layers[-1]
    data, state, kind = vessel.as_layer_data_tuple()
    copy = viewer.add_layer(Layer.create(deepcopy(data), state, kind))
    dock.form.parameters.diameter_mm.value = 12
    dock.separate()
    settle()
    assert [tag_of(x).result.record.parameters["diameter_mm"] for x in (copy, vessel)] == [5, 12]
    assert np.array_equal(copy.data, xa.separate(small_phantom.run, diameter_mm=5).vessel)
    opened.set(frames_per_s=3)
    assert vessel.name.endswith("(out of date)")
    opened.calibrate(xa.Calibration.typed(2))
    assert (copy.scale[1], copy.name.endswith("(out of date)")) == (2, True)
    vessel.data = vessel.data * 2
    assert tag_of(vessel).result is None
    viewer.layers[0].name = "DOE John"
    viewer.add_image(vessel.data, name="median (doe_john)")
    names = [scored.source.name for scored in scored_layers(session, opened)]
    assert not any("doe" in name.lower() for name in names)


def test_a_float_file_is_a_run_unless_it_looks_subtracted(
    session, dock, small_phantom, settle, tmp_path
):
    frames = small_phantom.run.frames.astype(np.float32)
    for name, stack in (("a", frames), ("b", frames[::-1]), ("c", frames - frames[0])):
        np.save(tmp_path / f"{name}.npy", stack)
        dock.opener.open(tmp_path / f"{name}.npy")
        settle()
    assert [layer.name for layer in session.images_of(session.current)] == ["b", "c"]
    assert "as a layer" in dock.session.message


def test_a_layer_is_removed_in_the_canvas_own_opengl_context(viewer, show_run, small_phantom):
    show_run(small_phantom.run)
    canvas, contexts = viewer.window._qt_viewer.canvas.native, []
    viewer.layers.events.removed.connect(lambda _: contexts.append(QOpenGLContext.currentContext()))
    canvas.doneCurrent()
    viewer.layers.pop()
    assert contexts == [canvas.context()]


def test_the_method_is_chosen_for_the_run_and_can_be_overruled(dock, show_run, settle):
    opened = show_run(xa.io.run_from_array(still_run()[0], spacing_mm=0.56))
    assert "dsa, because the anatomy stands still" in dock.choice_label.text()
    dock.separate()
    settle()
    dock.form.method.value = "ms"
    opened.set(frames_per_s=3)
    dock.separate()
    settle()
    assert list(opened.results) == ["dsa", "ms"]
