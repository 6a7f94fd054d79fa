import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_xa_layers.core.closing import close_with_disc
from napari_xa_layers.separation.closing_settings import ClosingSettings


def closing_by_definition(frame, spacing_mm, diameter_mm):
    rows, columns = np.indices(frame.shape).reshape(2, -1)
    distance_mm = np.hypot(
        np.subtract.outer(rows, rows) * spacing_mm[0],
        np.subtract.outer(columns, columns) * spacing_mm[1],
    )
    in_disc = distance_mm <= diameter_mm / 2 * (1 + 1e-9)
    dilated = np.where(in_disc, frame.ravel(), -np.inf).max(axis=1)
    return np.where(in_disc, dilated, np.inf).min(axis=1).reshape(frame.shape)


GREY_LEVELS = {
    "8 bits": lambda random, shape: random.integers(0, 256, shape),
    "16 bits": lambda random, shape: random.integers(0, 65536, shape),
    "signed": lambda random, shape: random.integers(-2000, 2000, shape),
    "fractions": lambda random, shape: random.normal(0, 1e30, shape) * random.random(shape) ** 60,
}


@settings(max_examples=60)
@pytest.mark.parametrize("levels", GREY_LEVELS)
@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    spacing_mm=st.tuples(*[st.sampled_from([0.1, 0.25, 0.28, 0.5, 0.77, 1.0, 5.0])] * 2),
    diameter_mm=st.sampled_from([1, 2, 3.3, 5, 8.5, 12, 30]),
)
def test_equals_the_definition(levels, shape, spacing_mm, diameter_mm):
    frame = GREY_LEVELS[levels](np.random.default_rng(0), shape).astype(np.float32)
    closed = close_with_disc(frame, spacing_mm, diameter_mm)
    assert closed.dtype == np.float32
    np.testing.assert_array_equal(closed, closing_by_definition(frame, spacing_mm, diameter_mm))


@pytest.mark.parametrize("spacing_mm", [(0.28, 0.28), (0.139, 0.139), (0.25, 0.25), (0.14, 0.3)])
def test_a_dark_disc_stays_and_one_pixel_less_is_filled(spacing_mm):
    rows, columns = np.ogrid[-120:180, -50:50]
    disc = np.hypot(rows * spacing_mm[0], columns * spacing_mm[1]) <= 4.25
    frame = np.where(disc, 10, 200).astype(np.float32)
    np.testing.assert_array_equal(close_with_disc(frame, spacing_mm, 8.5), frame)
    for pixel in np.argwhere(disc)[::37]:
        dented = frame.copy()
        dented[tuple(pixel)] = 200
        assert (close_with_disc(dented, spacing_mm, 8.5) == 200).all()


@pytest.mark.parametrize("threads", ["1", "3"])
def test_bands_and_threads_leave_no_seam(threads, monkeypatch):
    monkeypatch.setenv("XA_LAYERS_THREADS", threads)
    frame = np.random.default_rng(1).integers(0, 256, (300, 5)).astype(np.float32)
    frame[-1, -1] = 300.5  # only the last thread learns that bytes won't do
    np.testing.assert_array_equal(
        close_with_disc(frame, (0.5, 1.0), 5), closing_by_definition(frame, (0.5, 1.0), 5)
    )


def test_skipping_the_closing_leaves_no_breathing_layer():
    skipped = ClosingSettings(closing=False)
    assert not skipped.has_breathing_layer
    assert not skipped.breathing_layer(np.ones((4, 4), np.float32), (1.0, 1.0)).any()
