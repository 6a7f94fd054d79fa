"""Every case in the two expected.json files of the test data."""

import hashlib
import json

import numpy as np
import pytest

from napari_xa_layers import InputError, find_runs, read_run


def sha256(frames):
    return hashlib.sha256(np.ascontiguousarray(frames, "<i4").tobytes()).hexdigest()


def check_shared_keys(run, frames, expected):
    assert list(frames.shape) == list(run.frames.shape) == expected["shape"]
    assert frames.dtype == run.frames.dtype
    if "sha256" in expected:
        assert sha256(frames) == expected["sha256"]
    if expected["spacing_mm"] is None:
        assert run.spacing_mm is None
    else:
        assert run.spacing_mm == pytest.approx(expected["spacing_mm"], rel=1e-3)
    fewest, most = expected.get("field_of_view_pixels", [frames[0].size] * 2)
    assert fewest <= run.field_of_view.sum() <= most


def check_case(path, expected):
    if expected["outcome"] == "InputError":
        with pytest.raises(InputError):
            read_run(path)
        return
    run = read_run(path)
    frames = np.asarray(run.frames)
    check_shared_keys(run, frames, expected)
    t, y, x = np.indices(frames.shape)
    ramp = expected["values"]
    values = ramp["first"] + ramp["per_frame"] * t + ramp["per_row"] * y + x
    assert np.abs(frames - values).max() <= expected["tolerance"]
    if expected["times_ms"] is None:
        assert run.times_ms is None
    else:
        assert run.times_ms == pytest.approx(expected["times_ms"], abs=0.05)


def test_synthetic_cases(real_data, subtests):
    folder = real_data / "dicom" / "cases"
    listing = json.loads((folder / "expected.json").read_text())
    for name, expected in listing["read_run"].items():
        with subtests.test(name):
            check_case(folder / expected["path"], expected)
    disc = folder / listing["find_runs"]["path"]
    assert set(find_runs(disc)) == {disc / run for run in listing["find_runs"]["runs"]}


def test_public_files(real_data, subtests):
    folder = real_data / "dicom" / "real"
    for name, expected in json.loads((folder / "expected.json").read_text())["read_run"].items():
        with subtests.test(name):
            run = read_run(folder / name)
            frames = np.asarray(run.frames)
            check_shared_keys(run, frames, expected)
            assert frames.dtype == expected["dtype"]
            assert run.full_scale == 2 ** expected["bits_stored"] - 1
            if "mean" in expected:
                assert abs(frames.mean() - expected["mean"]) <= expected["mean_tolerance"]
            increment = None if run.times_ms is None else run.times_ms[1]
            assert increment == expected["first_increment_ms"]
            if "r_wave_pointer" in expected:
                assert [n + 1 for n in run.ecg.r_wave_frames] == expected["r_wave_pointer"]


def test_each_real_run_is_found_once(real_data):
    assert find_runs(real_data / "runs") == sorted((real_data / "runs").iterdir())
