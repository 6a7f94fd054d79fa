"""Telling a dark agent from a bright one."""

import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.core.inspection.polarity import contrast_is_bright

STILL = {"heartbeat": 0, "breathing_mm": 0}
SCENES = {
    "injection": {},
    "opens filled": {"injection_at_s": -5},
    "still vessels fill": STILL,
    "still and filled": {"injection_at_s": -5, **STILL},
    "one frame": {"injection_at_s": -5, "frame_count": 1},
    "pan": {"pan_mm_per_s": (3, -4)},
    "low dose": {"photons": 400},
    "small": {"size_px": 96},
    "no noise": {"photons": None},
}


def frames_of(**settings):
    usual = {"size_px": 256, "frame_count": 8, "frames_per_s": 3}
    return xa.make_phantom(**usual | settings).run.frames


def is_bright(frames):
    return contrast_is_bright(frames, np.ones(frames.shape[1:], bool))


def with_bright_strokes(frames):
    frames = frames.copy()
    frames[:, 10:22, 20:200:4] = frames[:, 235:245, 100:240:4] = frames[:, 16, 20:200] = 255
    return frames


@pytest.mark.parametrize("settings", SCENES.values(), ids=SCENES)
def test_the_agent_is_found_dark_or_bright(settings):
    frames = frames_of(**settings)
    assert not is_bright(frames)
    assert is_bright(255 - frames)


def test_bright_text_decides_nothing_even_where_it_was_not_found():
    frames = frames_of()
    assert not is_bright(with_bright_strokes(frames))
    assert is_bright(255 - with_bright_strokes(frames))


def test_pixels_that_are_not_usable_decide_nothing():
    frames = frames_of(injection_at_s=-5, frame_count=1).copy()
    frames[:, 60:200:9, 20:110] = 255
    usable = np.ones((256, 256), bool)
    usable[55:205, 15:115] = False
    assert not contrast_is_bright(frames, usable)
    assert not contrast_is_bright(255 - frames, np.zeros_like(usable))


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 8, 300), (1, 64, 64), (9, 200, 150)])
def test_without_an_agent_the_answer_is_dark(shape):
    noise = np.random.default_rng(0).normal(100, 5, shape)
    assert not is_bright(noise)
    assert not is_bright(-noise)
    assert not is_bright(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("gain", [1e-30, 1 / 255, 1e30])
def test_grey_scale_blank_frames_and_nan_do_not_matter(gain):
    frames = (255 - frames_of()) * gain
    frames[0], frames[3, 5, 5] = 0, np.nan
    assert is_bright(frames)


def test_real_runs_are_dark_and_their_negatives_bright(real_data):
    paths = [*real_data.glob("runs/p*"), *real_data.glob("dicom/real/cine_*.dcm")]
    assert len(paths) == 25
    for run in map(xa.read_run, paths):
        assert not run.bright_contrast, run.name
        assert xa.Run(255 - np.asarray(run.frames)).bright_contrast, run.name


@pytest.mark.parametrize(
    ("name", "bright"),
    [("rf_shutter_circle_and_rectangle", True), ("wg04_xa1_uncompressed", False)],
)
def test_real_stills(real_data, name, bright):
    assert xa.read_run(real_data / "dicom" / "real" / f"{name}.dcm").bright_contrast is bright
