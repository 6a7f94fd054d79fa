"""What `learned` adds to `steady`. The tests that both must pass are in test_beating_heart.py."""

import numpy as np
import pytest
from scipy import ndimage
from still_scenes import ANATOMY, TUBES

import napari_xa_layers as xa
from napari_xa_layers.separation.learned.alignment import bent, flow_between, textures_of
from napari_xa_layers.separation.learned.still_lines import StillLines

EARLIER = (-0.5 * np.log(ANATOMY / 150)).astype(np.float32)


def moved_by(flow):
    return ndimage.map_coordinates(EARLIER, np.indices(EARLIER.shape) + flow, mode="nearest")


@pytest.mark.parametrize("pan", [(0, 0), (30, -20)])
def test_an_earlier_frame_is_bent_onto_a_later_one_and_not_onto_its_new_vessel(pan):
    rows, columns = np.indices(EARLIER.shape)
    empty = moved_by([4 * np.sin(columns / 40) - pan[0], 3 * np.cos(rows / 50) - pan[1]])
    filled = (empty + TUBES[2] / 4).astype(np.float32)
    found, was_in_view = bent(EARLIER, flow_between(textures_of(EARLIER), textures_of(filled), pan))
    error = (found - empty)[was_in_view]
    assert error.std() < 0.3 * (moved_by(-np.reshape(pan, (2, 1, 1))) - empty)[was_in_view].std()
    assert abs(error[TUBES[2][was_in_view] > 0].mean()) < 0.1 * TUBES[2].max() / 4
    assert was_in_view[:20].any() == (pan == (0, 0)) and was_in_view[40:240, 10:220].all()


def test_moving_lung_leaves_less_behind_than_with_steady():
    made = xa.make_phantom(size_px=256, frame_count=24, frames_per_s=7.5)
    away = ndimage.minimum_filter(made.layers.vessel[12:], (1, 9, 9)) > -0.1
    learned, steady = (
        ndimage.gaussian_filter(xa.separate(made.run, method=name).vessel[12:], (0, 1.5, 1.5))
        for name in ("learned", "steady")
    )
    assert learned[away].std() < 0.8 * steady[away].std()


def test_copies_of_the_first_frame_change_no_later_layer():
    frames = np.asarray(xa.make_phantom(size_px=128, frame_count=8).run.frames)
    plain, repeated = (
        xa.separate(frames[[0] * copies + list(range(8))], 1.1, "learned").vessel[-7:]
        for copies in (0, 5)
    )
    np.testing.assert_allclose(plain, repeated, atol=0.05)


def lines_at(*columns):
    depth = np.zeros((40, 90), np.float32)
    depth[:, columns] = 0.1
    return depth


def test_a_line_lasts_if_it_stirs_or_follows_a_pan_and_not_if_it_beats():
    still = StillLines(lines_at(10, 35, 60), np.zeros((40, 90), bool))
    for pan, stir, beat in [(4, 1, 7), (9, -1, 3), (9, 0, 0)]:
        lasting = still.update(lines_at(10 + stir, 35 + pan, 60 + pan + beat), (0, pan))[20]
    assert lasting[[10, 44]].min() > 0.05 and lasting[55:].max() < 0.001


def test_a_filled_vessel_does_not_count_as_still_but_the_wire_that_it_leaves_behind_does():
    still = StillLines(first := lines_at(10, 20, 30, 40), np.ones((40, 90), bool))
    assert not still.update(first, (0, 0)).any()
    assert still.update(lines_at(10, 25, 35, 45), (0, 0))[20, 10] > 0.05


def test_the_networks_give_the_same_layer_on_any_number_of_threads(monkeypatch):
    frames, layers = np.asarray(xa.make_phantom(size_px=256, frame_count=6).run.frames), []
    for threads in "13":
        monkeypatch.setenv("XA_LAYERS_THREADS", threads)
        layers.append(xa.separate(frames, 0.56, "learned").vessel)
    np.testing.assert_array_equal(*layers)
