"""motion-dsa: it finds the motions, takes the background away and keeps the vessels."""

from dataclasses import replace

import numpy as np
import pytest
from motion_scenes import as_run, breathing_shifts, diaphragm_frames
from PIL import Image
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.separation.motion import subtraction
from napari_xa_layers.separation.motion.fields import Motion


def phantom(**settings):
    defaults = {"size_px": 160, "frame_count": 24, "frames_per_s": 7.5, "photons": 20_000}
    return xa.make_phantom(**(defaults | settings))


def subtracted(frames, spacing_mm=1.4, **options):
    return xa.separate(frames, spacing_mm, "motion-dsa", **options).vessel


def subtract_motion_layers(run, motions=(), **options):
    return xa.separate(run, method="motion-dsa", motions=motions, **options)


def median_subtracted(frames):
    return frames - np.median(frames, axis=0)


def assert_vessels_whole(found, truth):
    inside = truth < truth.min() / 3
    assert found[inside].sum() / truth[inside].sum() == pytest.approx(1, abs=0.07)
    assert np.mean(found[inside] > 0.6 * truth[inside]) < 0.01


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"pan_mm_per_s": (0, 10)},
        {"pan_mm_per_s": (-8, -6), "seed": 1},
        {"injection_at_s": -3},
        {"injection_at_s": -3, "heartbeat": 0},
    ],
    ids=["breathing", "sideways pan", "oblique pan", "late start", "vessels move with a layer"],
)
def test_the_background_goes_and_the_vessels_stay(settings):
    made = phantom(**settings)
    frames, truth = made.run.frames, made.layers.vessel
    found = xa.separate(made.run, method="motion-dsa").vessel
    background = truth > -0.3
    assert found[background].std() < 0.5 * median_subtracted(frames)[background].std()
    right_of_catheter = np.s_[12:, :, 32:]
    assert_vessels_whole(found[right_of_catheter], truth[right_of_catheter])


def test_a_faint_branch_that_mostly_rests_stays():
    frames = diaphragm_frames(breathing_shifts(24)).astype(np.float32)
    truth = np.zeros_like(frames)
    for index in range(4, 24):
        truth[index, 15 + 6 * (index % 4 == 0), 10:80] = -4
    found = subtracted(frames + truth, 0.6) - subtracted(frames, 0.6)
    assert found[truth < 0].mean() < 0.8 * -4


def filling_tube(diameter_mm, count=24):
    """A vessel that crosses bone, never moves and stays filled: the median would erase it."""
    made = phantom(frame_count=1, photons=None, injection_at_s=100)
    anatomy, mm = made.run.frames[0], np.arange(160) * made.spacing_mm
    across = (mm - 90 - 8 * np.sin(mm[:, None] / 25)) / (diameter_mm / 2)
    filled = np.clip((np.arange(count)[:, None, None] - 2 - mm[:, None] / 50) / 2, 0, 1)
    truth = anatomy * np.expm1(-0.02 * diameter_mm * np.sqrt(np.clip(1 - across**2, 0, 1)) * filled)
    noise = np.random.default_rng(0).normal(0, 1, truth.shape)
    return np.rint(anatomy + truth + noise), truth, made.spacing_mm


@pytest.mark.parametrize("diameter_mm", [5, 14, 32])
def test_a_still_vessel_of_any_width_stays_whole(diameter_mm):
    frames, truth, spacing_mm = filling_tube(diameter_mm)
    assert_vessels_whole(subtracted(frames, spacing_mm), truth)
    assert_vessels_whole(subtracted(frames[::-1], spacing_mm), truth[::-1])


@pytest.mark.parametrize("diameter_mm", [5, 14])
def test_a_still_vessel_stays_whole_when_the_patient_shifts(diameter_mm):
    frames, truth, spacing_mm = filling_tube(diameter_mm)
    for stack in (frames, truth):
        stack[14:] = ndimage.shift(stack[14:], (0, 1, -1), order=0, mode="nearest")
    assert_vessels_whole(subtracted(frames, spacing_mm)[:, 3:-3], truth[:, 3:-3])


@pytest.mark.parametrize("diameter_mm", [20, 30, 40])
def test_a_wide_vessel_stays_while_the_patient_breathes(diameter_mm):
    made = phantom()
    y_mm, x_mm = np.indices(made.shape[1:]) * made.spacing_mm
    across = (y_mm - 62 - 3 * np.sin(x_mm / 12)) / (diameter_mm / 2)
    filled = np.clip((np.arange(24)[:, None, None] - 3) / 4, 0, 1)
    added = made.run.frames * np.expm1(-0.45 * np.sqrt(np.clip(1 - across**2, 0, 1)) * filled)
    found = subtracted(made.run.frames + added, made.spacing_mm) - made.layers.vessel
    inside = added < added.min() / 3
    assert found[inside].sum() / added[inside].sum() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("down_px", "right_px"), [(6, 0), (0, 25), (4, -15)])
def test_the_motion_is_found_with_its_direction_and_size(down_px, right_px):
    shifts = breathing_shifts(20, down_px, right_px)
    result = subtract_motion_layers(as_run(diaphragm_frames(shifts)))
    assert np.abs(-result.findings["motions"][0].shifts_px - shifts).max() < 1
    assert result.vessel.std() < 1.3
    # The replayed dome follows the frames' own.
    replay = np.asarray(result.extra["moving 1"])
    assert np.corrcoef(*(median_subtracted(x).ravel() for x in (replay, diaphragm_frames(shifts))))[
        0, 1
    ] == pytest.approx(1, abs=0.05)


def test_a_run_in_which_nothing_moves_gets_no_moving_layer():
    result = subtract_motion_layers(as_run(diaphragm_frames(np.zeros((20, 2)))))
    assert not result.findings["motions"] and result.vessel.std() < 1


def test_motions_run_on_across_stretches_and_blank_frames(monkeypatch):
    monkeypatch.setattr(subtraction, "BLOCK_FRAMES", 16)
    shifts = breathing_shifts(32, 0, 20)
    frames = diaphragm_frames(shifts)
    frames[[0, 9]] = 0
    result = subtract_motion_layers(as_run(frames), automatic_layers=1)
    assert np.abs(-result.findings["motions"][0].shifts_px - shifts).max() < 2.5
    assert np.asarray(result.extra["moving 1"]).shape == frames.shape
    assert result.vessel.std() < 1.3


def test_a_given_motion_is_used_and_recorded():
    shifts = breathing_shifts(12)
    run = as_run(diaphragm_frames(shifts))
    given = [Motion.from_shifts(100 - shifts, run.frame_shape)]
    result = subtract_motion_layers(run, given, automatic_layers=0)
    np.testing.assert_allclose(-result.findings["motions"][0].shifts_px, shifts, atol=1e-4)
    assert result.vessel.std() < 1.3 < subtracted(run.frames, automatic_layers=0).std()
    assert result.record.inputs["motions"].startswith("1, SHA-256 ")
    with pytest.raises(xa.InputError, match="another length"):
        subtract_motion_layers(run, [given[0].of_frames(slice(5))])


def test_a_bright_agent_gives_the_same_layers_turned_over():
    run = as_run(diaphragm_frames(breathing_shifts(12)))
    dark = subtract_motion_layers(run)
    bright = subtract_motion_layers(
        replace(run, frames=255 - run.frames, bright_contrast_override=True)
    )
    np.testing.assert_allclose(bright.vessel, -dark.vessel, atol=1e-3)
    np.testing.assert_allclose(
        bright.extra["moving 1"][3], 255 - dark.extra["moving 1"][3], atol=1e-3
    )


def test_borders_text_shutters_flicker_and_oblong_pixels_leave_no_ghost():
    frames = diaphragm_frames(breathing_shifts(16), (96, 160)).astype(np.float32)
    frames *= np.random.default_rng(0).uniform(0.85, 1, (16, 1, 1))
    frames[:, :, :20], frames[:, 50:56, 30:60:3] = 0, 255
    field_of_view = np.ones(frames.shape[1:], bool)
    field_of_view[:, -15:] = False
    layers = xa.separate(frames, (1.4, 0.8), "motion-dsa", field_of_view=field_of_view)
    assert not layers.vessel[:, :, :20].any() and not layers.vessel[:, :, -15:].any()
    assert not layers.vessel[:, 50:56, 30:60:3].any()
    assert layers.vessel[:, :, 20:-15].std() < 1.3
    np.testing.assert_allclose(layers.breathing + layers.static + layers.vessel, frames, atol=1e-3)


@pytest.mark.parametrize(("gain", "offset"), [(1, -120), (4, 30_000)], ids=["signed", "faint"])
def test_unusual_grey_levels_still_find_the_motion(gain, offset):
    frames = gain * diaphragm_frames(breathing_shifts(16)).astype(np.int32) + offset
    assert subtracted(frames).std() < 0.3 * median_subtracted(frames).std()


def test_progress_is_frequent_and_never_goes_back():
    shares = []
    frames = diaphragm_frames(breathing_shifts(12))
    list(xa.Separator(method="motion-dsa").stream(frames, progress=shares.append))
    assert len(shares) > 200 and np.diff(shares).min() > -1e-9 and 0.95 < shares[-1] <= 1


def test_one_frame_is_refused():
    with pytest.raises(xa.InputError, match="at least 2 frames"):
        subtracted(diaphragm_frames([(0, 0)]))


def test_a_real_breathing_run_beats_median_subtraction(real_data):
    folder = real_data / "runs" / "p3_c6"
    frames = np.asarray(xa.read_run(folder).frames)
    path = sorted(folder.glob("centrelines/*.png"))[4]
    centreline, index = np.asarray(Image.open(path)) > 0, int(path.stem)
    ours, plain = (
        xa.measure_contrast(layer[index], centreline, spacing_mm=0.278875).global_cnr
        for layer in (subtracted(frames, 0.278875), median_subtracted(frames))
    )
    assert ours > 1.3 * plain
