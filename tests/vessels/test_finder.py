from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.vessels.segmentation.masks import Agreement, mask_centreline, without_branch
from napari_xa_layers.vessels.tracing.tracer import DoubtfulTraceWarning


@cache
def phantom():
    return xa.make_phantom(frame_count=3, frames_per_s=0.8)


@cache
def filled():
    return phantom().run.frames[2]


def test_the_mask_follows_the_tree_and_leaves_an_empty_frame_alone():
    mask = xa.find_vessels(filled())
    assert mask[phantom().centrelines[2]].mean() > 0.8
    assert mask.mean() < 0.1
    assert xa.find_vessels(phantom().run.frames[0]).mean() < 0.005


@pytest.mark.parametrize("side_px", [300, 1024])
@pytest.mark.parametrize("bright", [False, True])
def test_size_depth_and_polarity_do_not_matter(side_px, bright):
    frame = ndimage.zoom(filled().astype(np.uint16) * 256, side_px / 512, order=1)
    mask = xa.find_vessels(65535 - frame if bright else frame, bright_contrast=bright)
    expected = ndimage.zoom(xa.find_vessels(filled()), side_px / 512, order=0)
    assert Agreement.of(mask, expected).dice > 0.75


def test_a_blank_frame_has_no_vessel():
    assert not xa.find_vessels(np.zeros((64, 80))).any()
    assert not xa.find_vessels(np.zeros((2, 64, 80))).any()


def test_a_trace_through_the_background_is_doubted():
    with pytest.warns(DoubtfulTraceWarning):
        xa.trace_vessel(phantom().run.frames[0], [(400, 300), (450, 420)])


def test_a_click_removes_a_branch_or_a_loose_piece_and_spares_the_trunk():
    trunk, branch, loose = np.zeros((3, 100, 100), bool)
    trunk[45:55, 5:95], branch[55:90, 48:52], loose[5:9, 10:40] = True, True, True
    mask = trunk | branch | loose
    assert np.array_equal(without_branch(mask, np.array([7, 20]), 3), trunk | branch)
    rest = without_branch(mask, np.array([80, 50]), 3)
    assert rest[trunk | loose].mean() > 0.99
    assert not rest[60:].any()
    assert np.array_equal(without_branch(mask, np.array([25, 80]), 3), mask)
    assert mask_centreline(trunk).sum(axis=0).max() <= 2


def test_dice_by_hand():
    first, second = np.zeros((2, 20, 40), bool)
    first[8:13], second[9:12] = True, True
    assert Agreement.of(first, second).dice == pytest.approx(0.75)
    assert Agreement.of(first, second).centreline_dice > 0.9
    assert Agreement.of(first, ~first & first).dice == 0


@pytest.mark.parametrize("name", ["ica_nj", "dca1"])
def test_masks_agree_with_published_ones(real_data, name):
    stills = xa.read_stills(real_data / "stills" / name)[::3]
    assert np.mean([Agreement.of(xa.find_vessels(s.frame), s.mask).dice for s in stills]) > 0.74
