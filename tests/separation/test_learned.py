"""What `learned` adds to `steady`. The tests that both must pass are in test_beating_heart.py."""

import numpy as np
import pytest
from scipy import ndimage
from still_scenes import ANATOMY, TUBES

import napari_xa_layers as xa
from napari_xa_layers.separation.learned.alignment import bent, flow_between, textures_of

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
