"""Mask subtraction, and the choice of the default method."""

import numpy as np
import pytest
from built_files import write_dicom
from pydicom.dataset import Dataset
from still_scenes import ROWS_MM, SPACING_MM, TUBES, shares_along, still_run, tube

import napari_xa_layers as xa


def as_run(frames):
    return xa.io.run_from_array(frames, spacing_mm=SPACING_MM)


def separate(frames, method="dsa", **options):
    return xa.separate(frames, SPACING_MM, method, **options)


@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"method": "default"},
        {"method": "motion-dsa"},
        {"method": "steady", "preset": "large-vessels"},
    ],
    ids=str,
)
def test_every_size_is_kept_when_the_patient_shifts_and_the_exposure_swings(choice):
    frames, truth = still_run((1.6, -2.3), exposure=1 + 0.08 * np.sin(np.arange(20)))
    vessel = separate(frames, **choice).vessel
    for diameter_mm in ROWS_MM:
        assert shares_along(vessel[17], truth[17], diameter_mm) == pytest.approx(1, abs=0.2)
    assert vessel[17, 10:-10, 10:-10][truth[17, 10:-10, 10:-10] > -0.01].std() < 1.5 * 1.5


def test_the_mask_and_the_shifts_are_found_and_reported():
    frames, _ = still_run((1.6, -2.3))
    layers = separate(frames)
    assert layers.findings["mask_frames"] == (0, 1, 2) and layers.record.inputs == {}
    np.testing.assert_allclose(
        layers.findings["shifts_px"][[11, 12]], [(0, 0), (1.6, -2.3)], atol=0.1
    )
    assert separate(frames[::-1]).findings["mask_frames"] == (17, 18, 19)


def test_given_mask_frames_and_shifts_hold_and_are_recorded_apart_from_parameters():
    frames, _ = still_run((2, 0))
    layers = separate(frames, mask_frames=[19], shifts_px={3: (0, 1)})
    assert np.abs(layers.vessel[19]).max() < 0.01 and layers.vessel[0].max() > 30
    assert tuple(layers.findings["shifts_px"][3]) == (0, 1)
    assert layers.record.inputs == {"mask_frames": [19], "shifts_px": {"3": [0, 1]}}
    assert layers.record.parameters == {}
    with pytest.raises(xa.InputError, match="no reference frame 20"):
        separate(frames, mask_frames=[20])


def test_a_stretch_of_the_run_uses_the_mask_from_before_it():
    frames, _ = still_run()
    stretch = xa.Separator(SPACING_MM, "dsa").stream(frames, range(15, 17))
    np.testing.assert_array_equal([x.vessel for x in stretch], separate(frames).vessel[15:17])


def test_a_blade_and_lettering_that_stay_behind_leave_no_ghost():
    frames, truth = still_run((3, 4))
    frames[:, :, 240:] //= 3
    frames[:, 4:10, 20:80:4] = 255
    vessel = separate(frames).vessel[17]
    assert np.abs(vessel[:, 234:250].mean(axis=0)).max() < 4
    assert np.abs(vessel[2:16, 18:90]).max() < 25
    assert shares_along(vessel, truth[17], 6) == pytest.approx(1, abs=0.1)


def mask_item(**values):
    item = Dataset()
    item.update({"MaskOperation": "AVG_SUB", **values})
    return item


def test_the_mask_module_of_a_file_is_followed(tmp_path):
    frames, _ = still_run((2, -3))
    items = [
        mask_item(MaskFrameNumbers=[2, 3], ApplicableFrameRange=[13, 16], MaskSubPixelShift=[2, 3]),
        mask_item(MaskFrameNumbers=20, ApplicableFrameRange=[19, 20], MaskSubPixelShift=[0, 0]),
        mask_item(MaskFrameNumbers=99),
    ]
    path = write_dicom(tmp_path / "leg.dcm", frames, MaskSubtractionSequence=items)
    layers = separate(path, "default")
    assert layers.record.method == "dsa" and layers.findings["mask_frames"] == (1, 2)
    assert layers.findings["shifts_px"][12:16].tolist() == [[2, -3]] * 4
    np.testing.assert_allclose(layers.findings["shifts_px"][16], (2, -3), atol=0.1)
    assert layers.vessel[18].std() < 3 < layers.vessel[17].std()


def with_wide_vessel(frames, diameter_mm):
    filling = np.clip((np.arange(len(frames)) - 3) / 4, 0, 1)[:, None, None]
    return frames * np.exp(-tube(diameter_mm, 95, 0.35) * filling)


@pytest.mark.parametrize("method", ["default", "steady"])
@pytest.mark.parametrize("diameter_mm", [15, 25, 35])
def test_a_wide_vessel_over_a_beating_heart_is_kept_and_the_rest_stays_clean(diameter_mm, method):
    empty = xa.make_phantom(size_px=256, frame_count=20, frames_per_s=7.5).run.frames
    frames = with_wide_vessel(empty, diameter_mm)
    vessel, core = separate(frames, method).vessel[12:], tube(diameter_mm, 95, 1) > 0.9
    assert np.mean(vessel[:, core] < 0.5 * (frames - empty)[12:, core]) > 0.9
    far_off = np.s_[:, :100]
    assert (vessel - separate(empty, method).vessel[12:])[far_off].std() < 0.6


@pytest.mark.parametrize("copy_noise", [0, 0.4], ids=["exact", "encoded again"])
@pytest.mark.parametrize("copies", [[2] + [1] * 14, [14] + [1] * 14, [3] * 15], ids=str)
def test_copies_of_a_frame_do_not_pass_for_stillness(copies, copy_noise):
    def recorded(frames):
        frames = np.repeat(frames, copies, axis=0)
        return frames + np.random.default_rng(0).normal(0, copy_noise, frames.shape)

    frames, _ = still_run()
    assert xa.Separator.for_run(as_run(recorded(frames[5:]))).method != "dsa"
    assert xa.Separator.for_run(as_run(recorded(frames[:15]))).method == "dsa"


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (lambda: xa.make_phantom(size_px=256, frame_count=24).run.frames, "learned"),
        (lambda: still_run(tubes={2: TUBES[2]})[0], "dsa"),
        (lambda: still_run()[0][10:], "learned"),
        (lambda: still_run()[0][5:], "learned"),
    ],
    ids=["coronary", "one thin vessel", "filled throughout", "filling from the start"],
)
def test_a_mask_is_subtracted_only_where_there_is_one(make, method):
    assert separate(make(), "default").record.method == method


def test_the_default_of_a_still_run_also_works_frame_by_frame():
    frames, truth = still_run()
    separator = xa.Separator.for_run(as_run(frames))
    assert separator.choice.describe() == "dsa, because the anatomy stands still"
    vessel = [separator.update(frame).vessel for frame in frames][-1]
    assert separator.method == "dsa"
    assert np.array_equal(vessel, separate(frames, "default").vessel[-1])
    assert shares_along(vessel, truth[-1], 25) == pytest.approx(1, abs=0.15)


def test_real_coronary_runs_get_the_coronary_settings(real_data):
    for folder in [*real_data.glob("other-runs/*"), *real_data.glob("runs/*_c1")]:
        choice = xa.Separator.for_run(xa.read_run(folder, spacing_mm=0.279)).choice
        assert (choice.method.name, choice.preset) == ("learned", None), folder.name
