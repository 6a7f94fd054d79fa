"""Finding layers whose motions are given."""

import numpy as np
import pytest
from motion_scenes import layer_error, layered_scene

import napari_xa_layers as xa

FRAMES, MOTIONS, LAYERS = layered_scene()


def error(**options):
    return layer_error(xa.separate_motion_layers(FRAMES, MOTIONS, **options), LAYERS)


def test_the_defaults_recover_the_layers_and_beat_least_squares():
    found = xa.separate_motion_layers(FRAMES, MOTIONS)
    assert (found.shape, found.dtype) == (LAYERS.shape, np.float32)
    assert layer_error(found, LAYERS) < 0.006
    assert layer_error(found, LAYERS) < 0.5 * error(data_term="l2", prior="none")
    assert np.abs(found.sum(axis=0) - LAYERS.sum(axis=0)).mean() < 0.004


def test_more_iterations_do_no_harm():
    assert error(iterations=960) < max(1.1 * error(), 0.004)


@pytest.mark.parametrize("prior", ["none", "tikhonov", "tv", "bilateral-tv"])
@pytest.mark.parametrize("data_term", ["l2", "l1", "robust"])
def test_every_energy_separates_clean_frames(data_term, prior):
    frames, motions, layers = layered_scene(1, outliers=False)
    found = xa.separate_motion_layers(frames, motions, data_term, prior)
    assert layer_error(found, layers) < 0.25 * layer_error(0, layers)


def test_the_exponent_spans_the_other_data_terms():
    for exponent, data_term in ((1, "l2"), (0.5, "l1")):
        np.testing.assert_array_equal(
            xa.separate_motion_layers(FRAMES, MOTIONS, exponent=exponent, iterations=8),
            xa.separate_motion_layers(FRAMES, MOTIONS, data_term, iterations=8),
        )


def test_neither_the_order_of_layers_nor_an_offset_matters():
    found = xa.separate_motion_layers(FRAMES - 0.5, MOTIONS[:, ::-1])
    assert layer_error(found[::-1], LAYERS) < 0.006


def test_threads_change_nothing(monkeypatch):
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("XA_LAYERS_THREADS", threads)
        results.append(xa.separate_motion_layers(FRAMES, MOTIONS, iterations=30))
    np.testing.assert_array_equal(*results)


def test_progress_rises_and_can_cancel():
    shares = []
    xa.separate_motion_layers(FRAMES, MOTIONS, iterations=20, progress=shares.append)
    assert shares == sorted(shares) and shares[0] == 0 and 0.8 < shares[-1] <= 1
    with pytest.raises(ZeroDivisionError):
        xa.separate_motion_layers(FRAMES, MOTIONS, progress=lambda share: 1 / 0)


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 1, 70), (3, 70, 2)])
def test_tiny_frames_and_motions_far_outside_them_work(shape):
    rng = np.random.default_rng(0)
    motions = rng.normal(0, 300, (shape[0], 2, 2, *shape[1:]))
    found = xa.separate_motion_layers(rng.random(shape), motions)
    assert found.shape == (2, *shape[1:]) and np.isfinite(found).all()


def spoiled(array, value):
    copy = np.array(array)
    copy.flat[-3] = value
    return copy


@pytest.mark.parametrize(
    ("frames", "motions", "options", "cause"),
    [
        (FRAMES[0], MOTIONS, {}, "frames, rows and columns"),
        (FRAMES[:1], MOTIONS[:1], {}, "at least 2 frames"),
        (FRAMES[:2], MOTIONS[:2], {}, "3 layers need at least 3 frames"),
        (FRAMES, MOTIONS[1:], {}, r"\(14, N, 2, 48, 56\)"),
        (FRAMES, np.moveaxis(MOTIONS, 2, -1), {}, "must have shape"),
        (FRAMES, MOTIONS[:, :0], {}, "1 to 8 motion layers"),
        (FRAMES, None, {}, "must be numbers"),
        (spoiled(FRAMES, np.nan), MOTIONS, {}, "frames hold NaN"),
        (FRAMES, spoiled(MOTIONS, np.inf), {}, "motions hold NaN or infinite"),
        (FRAMES, spoiled(MOTIONS, 1e30), {}, "past the limit"),
        (255 * FRAMES, MOTIONS, {}, "about 0 to 1"),
        (FRAMES, MOTIONS, {"data_term": "l3"}, "data_term cannot be 'l3'"),
        (FRAMES, MOTIONS, {"prior": "btv"}, "bilateral-tv"),
        (FRAMES, MOTIONS, {"exponent": 0}, "exponent"),
        (FRAMES, MOTIONS, {"iterations": 0}, "iterations"),
        (FRAMES, MOTIONS, {"weight": 1}, "no setting 'weight'"),
    ],
)
def test_bad_input_names_its_cause(frames, motions, options, cause):
    with pytest.raises(xa.InputError, match=cause):
        xa.separate_motion_layers(frames, motions, **options)
