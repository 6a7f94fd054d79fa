"""The default method on the phantom: vessels keep their depth, whatever else happens."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import napari_xa_layers as xa

SETTLED = 12
SMALL = {"size_px": 256, "frame_count": 30, "injection_at_s": 0.3}


@cache
def phantom(**settings):
    return xa.make_phantom(**SMALL | settings)


def vessel_layer(made, frames=None, **options):
    """Separate as for a bare array, so without the frame rate."""
    frames = made.run.frames if frames is None else frames
    return xa.separate(frames, made.spacing_mm, "steady", **options).vessel


def kept_share(vessel, made, first=SETTLED, truth=None):
    truth = made.layers.vessel if truth is None else truth
    lines = made.centrelines[first:]
    return vessel[first:][lines].sum() / truth[first:][lines].sum()


def clutter(vessel, made, first=SETTLED, within=True):
    """The root mean square of the vessel layer, in grey levels, away from the true vessels."""
    away = ndimage.minimum_filter(made.layers.vessel[first:], (1, 9, 9)) > -0.1
    return np.sqrt(np.mean(vessel[first:][away & within] ** 2))


def profile(image, made, name, index):
    """Depth along an artery, averaged over about 2 mm."""
    depths = ndimage.map_coordinates(image, made.artery_px(name, index).T, order=1)
    return -ndimage.uniform_filter1d(depths, round(4 / made.spacing_mm))


def weakest_share(vessel, made, first):
    """The least share that is kept anywhere along the main arteries, in any frame."""
    shares = []
    for index in range(first, len(vessel)):
        for name in ("LAD", "LCx"):
            found = profile(vessel[index], made, name, index)
            true = profile(made.layers.vessel[index], made, name, index)
            shares.extend(found[true > 15] / true[true > 15])
    return min(shares)


@pytest.mark.parametrize("frames_per_s", [7.5, 15, 30])
@pytest.mark.parametrize("rate_is_known", [False, True])
def test_a_healthy_vessel_keeps_its_depth_and_shows_no_gap(frames_per_s, rate_is_known):
    made = phantom(frames_per_s=frames_per_s, stenosis=0, frame_count=36)
    vessel = vessel_layer(made, frame_interval_ms=1000 / frames_per_s if rate_is_known else None)
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.05)
    assert weakest_share(vessel, made, SETTLED) > 0.55
    assert clutter(vessel, made) < 1.5


@pytest.mark.parametrize("stenosis", [0.5, 0.75])
def test_a_stenosis_keeps_its_depth(stenosis):
    made = phantom(stenosis=stenosis, size_px=512, frames_per_s=7.5, frame_count=18)
    vessel = vessel_layer(made)

    def depth(image, index):
        at = np.argmin(np.hypot(*(made.artery_px("LAD", index) - made.stenosis_px(index)).T))
        along = profile(image, made, "LAD", index)
        return 1 - along[at] / np.mean([along[at - 60], along[at + 60]])

    errors = [depth(vessel[t], t) - depth(made.layers.vessel[t], t) for t in range(10, 18)]
    assert abs(np.mean(errors)) < 0.05
    assert np.abs(errors).max() < 0.15


def test_the_vessel_layer_keeps_the_width_of_vessels():
    made = phantom()
    vessel, truth = vessel_layer(made)[SETTLED:], made.layers.vessel[SETTLED:]
    rim = (truth < -3) & (ndimage.maximum_filter(truth, (1, 3, 3)) > -1)
    assert vessel[rim].sum() / truth[rim].sum() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("frames_per_s", [7.5, 30])
def test_a_run_that_opens_on_filled_vessels_shows_them_from_its_first_frame(frames_per_s):
    made = phantom(injection_at_s=-5, frames_per_s=frames_per_s, stenosis=0)
    vessel = vessel_layer(made, frame_interval_ms=1000 / frames_per_s)
    for index, line in enumerate(made.centrelines):
        share = vessel[index][line].sum() / made.layers.vessel[index][line].sum()
        assert share == pytest.approx(1, abs=0.12), index
    assert weakest_share(vessel, made, 0) > 0.5
    assert clutter(vessel, made, first=22) < 1.5


def test_a_table_pan_is_followed():
    made = phantom(pan_mm_per_s=(8, -12), breathing_mm=0)
    vessel = vessel_layer(made)
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.07)
    assert clutter(vessel, made) < 1.2


@pytest.mark.parametrize("logarithmic", [False, True])
def test_brightness_swings_at_the_start_leave_no_trace(logarithmic):
    made = phantom()
    exposure = np.ones((30, 1, 1))
    exposure[:8, 0, 0] = [0.3, 1.2, 0.6, 1.15, 0.8, 1.1, 0.95, 1.03]
    frames, truth = made.run.frames * exposure, made.layers.vessel
    if logarithmic:
        frames = 100 * np.log(frames / 10)
        truth = 100 * np.log1p(truth / (made.layers.breathing + made.layers.static))
    vessel = vessel_layer(made, frames, full_scale=400 if logarithmic else 300)
    assert kept_share(vessel, made, truth=truth) == pytest.approx(1, abs=0.05)
    assert clutter(vessel, made) < 1.5


def written_on(frames, grey):
    """The frames with two lines of letter-like strokes, one of which changes like a counter."""
    frames, label = frames.copy(), np.s_[8:26, 150:240]
    strokes = np.random.default_rng(0).random((len(frames), 6, 90)) < 0.6
    strokes[:, :, ::2] = strokes[:, 2:4] = False
    strokes[:, :, :80] = strokes[0, :, :80]
    for frame, pattern in zip(frames, strokes.repeat(3, axis=1), strict=True):
        frame[label][pattern if grey else strokes[0].repeat(3, axis=0)] = grey
    return frames, label


@pytest.mark.parametrize("grey", [0, 255])
@pytest.mark.parametrize("pan_mm_per_s", [(0, 0), (8, -12)])
def test_burnt_in_text_stays_out_from_the_first_frame(grey, pan_mm_per_s):
    made = phantom(pan_mm_per_s=pan_mm_per_s)
    frames, label = written_on(made.run.frames, grey)
    vessel = vessel_layer(made, frames)
    assert not vessel[frames != made.run.frames].any()
    assert np.abs(vessel[:, *label]).mean(axis=(1, 2)).max() < 0.3
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("bright_agent", [False, True])
@pytest.mark.parametrize("pan_mm_per_s", [(0, 0), (4, -6)])
def test_blades_and_a_black_border_stay_out(pan_mm_per_s, bright_agent):
    made = phantom(pan_mm_per_s=pan_mm_per_s)
    rows, columns = np.mgrid[:256, :256]
    blades = ndimage.gaussian_filter(np.where((columns > 236) | (rows < 8), 0.4, 1), 1.5)
    radius = np.hypot(rows - 128, columns - 128)
    frames = made.run.frames * blades
    frames = np.where(radius > 150, 0, 255 - frames if bright_agent else frames).astype(np.uint8)
    vessel = vessel_layer(made, frames, bright_contrast=bright_agent) * (-1 if bright_agent else 1)
    assert not vessel[:, radius > 151].any()
    assert clutter(vessel, made, within=(radius > 142) | (np.abs(blades - 0.7) < 0.299)) < 1.5
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.07)


def test_whatever_lies_outside_the_shutter_changes_nothing():
    made = phantom()
    inside = np.hypot(*(np.mgrid[:256, :256] - 128)) < 120
    junk = np.random.default_rng(0).integers(30, 256, made.shape, np.uint8)
    vessel = vessel_layer(made, np.where(inside, made.run.frames, junk), field_of_view=inside)
    assert not vessel[:, ~inside].any()
    assert clutter(vessel, made) < 1.5


def test_frames_without_noise_work():
    made = phantom(photons=None)
    vessel = vessel_layer(made)
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.05)
    assert clutter(vessel, made) < 2


@pytest.mark.parametrize("steps", [(2, 1), (1, 3), (3, 3)])
def test_the_size_and_shape_of_pixels_do_not_matter(steps):
    made = phantom(size_px=512, frames_per_s=7.5, frame_count=18, stenosis=0.5)
    part = np.s_[:, 1 : 500 : steps[0], :: steps[1]]
    spacing_mm = tuple(step * made.spacing_mm for step in steps)
    vessel = xa.separate(made.run.frames[part], spacing_mm, "steady").vessel[10:]
    lines, truth = made.centrelines[part][10:], made.layers.vessel[part][10:]
    assert vessel[lines].sum() / truth[lines].sum() == pytest.approx(1, abs=0.07)


def test_no_frame_depends_on_a_later_one():
    made = phantom()
    np.testing.assert_array_equal(vessel_layer(made, made.run.frames[:9]), vessel_layer(made)[:9])


def test_lower_sensitivity_or_share_keeps_less():
    made = phantom()
    usual = vessel_layer(made)
    assert kept_share(vessel_layer(made, sensitivity=0.25), made) < kept_share(usual, made) - 0.05
    assert np.mean(vessel_layer(made, faint_share=0)[SETTLED:] == 0) > 0.7 > np.mean(usual == 0)
