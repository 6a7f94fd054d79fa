"""The dock Separate follows a layer that keeps getting frames."""

import re
from pathlib import Path

import napari
import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.annotation.own_marks import Meaning

WAIT_MS = 240_000


@pytest.fixture
def dock(open_dock):
    return open_dock("Separate layers")


@pytest.fixture
def frames(small_phantom):
    return np.asarray(small_phantom.run.frames[:7])


@pytest.fixture
def wait_for(qtbot, dock):
    """Call it with the number of frames that must have been shown or dropped."""

    def wait(count):
        feed = dock.live.feed
        qtbot.waitUntil(lambda: feed.shown_count + feed.dropped_count == count, timeout=WAIT_MS)

    return wait


def test_the_manuals_script(viewer, dock, wait_for, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/live.md").read_text("utf-8")
    monkeypatch.setattr(napari, "Viewer", lambda: viewer)
    monkeypatch.setattr(napari, "run", lambda: wait_for(45))
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    names["timer"].stop()
    vessel, last = viewer.layers["grabber live vessel"], names["run"].frames[-1]
    assert vessel.data[xa.find_vessels(last)].mean() < -4 * np.median(np.abs(vessel.data))
    assert np.array_equal(vessel.scale, names["layer"].scale)


def test_frames_that_are_assigned_or_written_give_the_layers_of_update(
    viewer, dock, frames, wait_for, qtbot
):
    layer = viewer.add_image(np.dstack([frames[0]] * 3), scale=(0.7, 0.7), units="mm")
    labels = np.zeros(frames.shape[1:], int)
    labels[60:80, 60:90], labels[120:160, 20:60] = 1, 2
    viewer.add_labels(labels, scale=(0.7, 0.7), units="mm")
    live, separator = dock.live, xa.Separator(0.7)
    live.follow_button.click()
    assert viewer.layers[1] is live.shown
    for index, frame in enumerate(frames):
        if index % 2:
            layer.data = np.dstack([frame] * 3)
        else:
            layer.data[:] = frame[..., None]
            layer.refresh()
        wait_for(index + 1)
        vessel = separator.update(frame).vessel
        assert np.array_equal(live.shown.data, vessel)
    live.regions.layer.setCurrentIndex(1)
    qtbot.waitUntil(lambda: 2 in live.regions.table.boxes)
    for key, meaning in ((1, Meaning.FOREGROUND), (2, Meaning.BACKGROUND)):
        live.regions.table.boxes[key].setCurrentText(meaning)
    one, other = (
        xa.measure_contrast(image, foreground=labels == 1, background=labels == 2).local_cnr
        for image in (vessel, frame)
    )
    wanted = f"CNR: vessel layer {one:.2f}, frame {other:.2f}"
    qtbot.waitUntil(lambda: live.contrast.text() == wanted, timeout=WAIT_MS)
    assert re.match(r"Delay: \d+ ms.*\nFrames: 7 shown, 0 dropped", live.status.text())


def test_a_growing_stack_is_no_run_until_it_is_let_go(
    viewer, session, dock, frames, wait_for, settle, qtbot
):
    layer = viewer.add_image(frames[:1])
    layer.data = frames[:2]  # while the run is still opening
    settle()
    assert session.current.run.frame_count == 2
    dock.follow(layer)
    wait_for(1)
    shapes = viewer.add_shapes([[[0, 9, 9], [0, 9, 30], [0, 30, 9]]], shape_type="polygon")
    session.own_regions.meanings(shapes).update({1: Meaning.FOREGROUND, 0: Meaning.BACKGROUND})
    dock.live.regions.layer.setCurrentIndex(1)
    layer.data = frames[:5]
    wait_for(4)
    assert session.source is None and dock.live.feed.dropped_count == 2
    expected = [*xa.Separator().stream([frames[1], frames[4]])][-1].vessel
    assert np.array_equal(dock.live.shown.data, expected)
    qtbot.waitUntil(lambda: dock.live.contrast.text().startswith("CNR"), timeout=WAIT_MS)
    dock.live.follow_button.click()
    settle()
    assert session.current.run.frame_count == 5


def test_what_cannot_be_followed_is_told_and_removing_the_layer_ends_it(
    viewer, session, dock, frames, wait_for, settle, qtbot
):
    live = dock.live
    live.follow_button.click()
    assert "Add an image layer" in session.message
    layer = viewer.add_image(frames[0].astype(float))
    dock.follow(layer)
    wait_for(1)
    layer.data = np.full((40, 50), np.nan)
    qtbot.waitUntil(lambda: "NaN" in live.status.text(), timeout=WAIT_MS)
    layer.data = frames[1, :150]
    wait_for(3)
    assert live.shown.data.shape == layer.data.shape and live.shown.data.any()
    dock.form.method.value = "rpca"
    assert "needs later frames" in session.message and live.feed is None
    dock.form.method.value = "steady"
    dock.follow(layer)
    viewer.layers.remove(layer)
    settle()
    assert live.follow_button.text() == "Follow" and list(viewer.layers) == [live.shown]
