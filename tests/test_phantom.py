import numpy as np
import pytest

import napari_xa_layers as xa

SMALL = {"size_px": 128, "frame_count": 6, "injection_at_s": -5}


def test_a_seed_gives_one_run_and_another_seed_another():
    first, again, other = (xa.make_phantom(seed, **SMALL).run.frames for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_lazy_frames_equal_the_stored_ones():
    phantom = xa.make_phantom(**SMALL, pan_mm_per_s=(5, 9))
    assert np.array_equal(phantom.lazy_run().frames[::-1], phantom.run.frames[::-1])


def test_true_layers_add_up_to_the_noiseless_frames():
    phantom = xa.make_phantom(**SMALL, photons=None)
    layers = phantom.layers
    total = layers.breathing + layers.static + layers.vessel
    assert np.abs(total - phantom.run.frames).max() <= 0.501


def test_the_tree_fills_and_its_centrelines_lie_in_it():
    phantom = xa.make_phantom(size_px=256, frame_count=12, frames_per_s=5)
    lengths = phantom.centrelines.sum(axis=(1, 2))
    assert lengths[0] == 0 < lengths[5] < lengths[-1]
    assert phantom.layers.vessel[-1][phantom.centrelines[-1]].max() < -1


@pytest.mark.parametrize("stenosis", [0.5, 0.75])
def test_the_stenosis_takes_its_share_of_the_contrast(stenosis):
    depths = []
    for narrowing in (0, stenosis):
        phantom = xa.make_phantom(size_px=1024, stenosis=narrowing, injection_at_s=-5)
        depths.append(
            phantom.true_layers(0).vessel[tuple(phantom.stenosis_px(0).round().astype(int))]
        )
    assert 1 - depths[1] / depths[0] == pytest.approx(stenosis, abs=0.06)


def test_an_impossible_setting_is_named():
    with pytest.raises(xa.InputError, match="stenosis cannot be 2"):
        xa.make_phantom(stenosis=2)
