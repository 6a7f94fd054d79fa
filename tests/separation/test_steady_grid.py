"""The default method's compiled filters, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_xa_layers.core import filters as grid
from napari_xa_layers.separation.steady import pan
from napari_xa_layers.separation.steady.lines import Hysteresis, line_responses

shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))
factors = st.tuples(st.integers(1, 6), st.integers(1, 6))


def noise(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@given(shapes, factors)
def test_shrink_takes_block_means_and_enlarge_keeps_a_constant(shape, factors):
    image = noise(shape)
    whole = np.pad(image, [(0, -n % k) for n, k in zip(shape, factors, strict=True)], "edge")
    blocks = whole.reshape(-1, factors[0], whole.shape[1] // factors[1], factors[1])
    small = grid.shrink(image, factors)
    np.testing.assert_allclose(small, blocks.mean(axis=(1, 3)), atol=1e-5)
    np.testing.assert_allclose(grid.enlarge(np.ones_like(small), shape, factors), np.ones(shape))


@given(factors)
def test_shrinking_and_enlarging_shift_nothing(factors):
    plane = np.add.outer(np.arange(50), 2 * np.arange(47)).astype(np.float32)
    back = grid.enlarge(grid.shrink(plane, factors), plane.shape, factors)
    np.testing.assert_allclose(back[12:-12, 12:-12], plane[12:-12, 12:-12], atol=1e-3)


@given(shapes, st.sampled_from([0.8, 2.0, 6.0]))
def test_blur_pad_and_grow_match_the_libraries(shape, sigma):
    image = noise(shape)
    blurred = ndimage.gaussian_filter(image, sigma, mode="nearest", truncate=2.5)
    np.testing.assert_allclose(grid.blur(image, sigma), blurred, atol=1e-5)
    np.testing.assert_array_equal(grid.pad(image, 3), np.pad(image, 3, "edge"))
    octagon = np.hypot(*np.mgrid[-2:3, -2:3]) < 2.5
    grown = ndimage.maximum_filter(image, footprint=octagon, mode="nearest")
    np.testing.assert_array_equal(grid.grow(image, 2), grown)
    np.testing.assert_array_equal(grid.grow(image > 1, 2), grown > 1)


@pytest.mark.parametrize("angle_deg", range(0, 180, 11))
def test_a_line_answers_alike_in_every_direction(angle_deg):
    rows, columns = np.mgrid[-15:16, -15:16]
    across = rows * np.cos(np.radians(angle_deg)) + columns * np.sin(np.radians(angle_deg))
    line = np.exp(-(across**2) / 4.5).astype(np.float32)
    assert line_responses(-line)[0][15, 15] == pytest.approx(0.34, abs=0.07)
    assert line_responses(line)[1][15, 15] == pytest.approx(-0.34, abs=0.07)


def test_hysteresis_keeps_what_is_long_and_seeded_or_very_strong():
    score = np.zeros((9, 30), np.float32)
    score[0, :20] = score[2, :20] = 1.5
    score[2, 5] = score[4, 5] = 8
    score[6, 5] = 80
    kept = Hysteresis(low=1.0, high=2.0, least_excess=5.0, least_span=10.0).join(score)
    assert kept.sum(axis=1).tolist() == [0, 0, 20, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("shift", [(0, 0), (3, -7), (-12.5, 0.5)])
def test_a_pan_is_found_to_a_fraction_of_a_cell(shift):
    scene = ndimage.gaussian_filter(noise((150, 170)), 2)
    found = pan.find_shift(scene, ndimage.shift(scene, shift))
    assert found == pytest.approx(shift, abs=0.3)
    assert pan.find_shift(scene, scene[::-1].copy()) == (0, 0)


def test_a_smooth_shift_moves_by_parts_of_a_cell():
    scene = ndimage.gaussian_filter(noise((40, 40)), 2)
    moved = pan.shifted_smoothly(scene, (5, -4), (2, 3))
    expected = ndimage.shift(scene, (2.5, -4 / 3))
    np.testing.assert_allclose(moved[6:-6, 6:-6], expected[6:-6, 6:-6], atol=0.003)
