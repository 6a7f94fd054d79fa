"""The compiled filters, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special

from napari_xa_layers.core import filters
from napari_xa_layers.separation import shifts

shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))
factors = st.tuples(st.integers(1, 6), st.integers(1, 6))


def noise(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@given(shapes, factors)
def test_binning_takes_block_means_and_unbinning_keeps_a_constant(shape, factors):
    image = noise(shape)
    whole = np.pad(image, [(0, -n % k) for n, k in zip(shape, factors, strict=True)], "edge")
    blocks = whole.reshape(-1, factors[0], whole.shape[1] // factors[1], factors[1])
    small = filters.binned(image, factors)
    np.testing.assert_allclose(small, blocks.mean(axis=(1, 3)), atol=1e-5)
    np.testing.assert_allclose(
        filters.unbinned(np.ones_like(small), shape, factors), np.ones(shape)
    )


@given(factors)
def test_shrinking_and_enlarging_shift_nothing(factors):
    plane = np.add.outer(np.arange(50), 2 * np.arange(47)).astype(np.float32)
    back = filters.unbinned(filters.binned(plane, factors), plane.shape, factors)
    np.testing.assert_allclose(back[12:-12, 12:-12], plane[12:-12, 12:-12], atol=1e-3)


@given(shapes, st.sampled_from([0.8, 2.0, 6.0]))
def test_blur_pad_and_grow_match_the_libraries(shape, sigma):
    image = noise(shape)
    blurred = ndimage.gaussian_filter(image, sigma, mode="nearest", truncate=2.5)
    np.testing.assert_allclose(filters.blur(image, sigma), blurred, atol=1e-5)
    np.testing.assert_array_equal(filters.pad(image, 3), np.pad(image, 3, "edge"))
    octagon = np.hypot(*np.mgrid[-2:3, -2:3]) < 2.5
    grown = ndimage.maximum_filter(image, footprint=octagon, mode="nearest")
    np.testing.assert_array_equal(filters.grow(image, 2), grown)
    np.testing.assert_array_equal(filters.grow(image > 1, 2), grown > 1)


@pytest.mark.parametrize("shift", [(0, 0), (3, -7), (-12.5, 0.5)])
def test_a_pan_is_found_to_a_fraction_of_a_cell(shift):
    scene = ndimage.gaussian_filter(noise((150, 170)), 2)
    moved = ndimage.shift(scene, shift, mode="nearest")
    assert shifts.rough_shift(scene, moved) == pytest.approx(shift, abs=0.3)
    moved[60:66] += 3  # a vessel has filled meanwhile
    assert shifts.fitted_shift(scene, moved) == pytest.approx(shift, abs=0.03)
    assert shifts.rough_shift(scene, scene[::-1].copy()) == (0, 0)


def test_an_image_moves_by_parts_of_a_cell():
    scene = ndimage.gaussian_filter(noise((40, 40)), 2)
    moved, expected = (move(scene, (2.5, -4 / 3)) for move in (shifts.shifted, ndimage.shift))
    np.testing.assert_allclose(moved[6:-6, 6:-6], expected[6:-6, 6:-6], atol=0.003)


def test_the_quick_sigmoid_and_the_cells_of_a_mask_match_the_libraries():
    logits = 30 * noise((9, 14))
    np.testing.assert_allclose(filters.sigmoid(logits), special.expit(logits), 1e-6, 1e-30)
    for mask in (logits > 0, (logits > 0).T, logits > np.inf):
        assert np.array_equal(filters.cells_of(mask), np.argwhere(mask))
