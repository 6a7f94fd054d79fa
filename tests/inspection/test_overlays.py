from functools import cache

import imagecodecs
import numpy as np
import pytest
from built_files import burn_in
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from napari_xa_layers import Run, find_runs, make_phantom, read_run
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min
from napari_xa_layers.core.inspection.overlays import Overlays
from napari_xa_layers.io import blank_text

NAME = "DOE^JANE 1961"
ROWS, COLUMNS = np.indices((256, 256))
OUTSIDE = {
    "circle": np.hypot(ROWS - 130, COLUMNS - 125) > 110,
    "corners": np.abs(ROWS - 127.5) + np.abs(COLUMNS - 127.5) > 220,
    "bars": np.abs(COLUMNS - 127.5) > 100,
    "one side": ROWS > 235,
}


@cache
def phantom(**settings):
    settings = {"size_px": 256, "frame_count": 7, "frames_per_s": 3} | settings
    return make_phantom(**settings).run.frames


def as_jpeg(frames, quality=75):
    return np.stack([imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(f, quality)) for f in frames])


STORAGES = {
    "lossless": lambda frames: frames,
    "jpeg": as_jpeg,
    "single frame": lambda frames: frames[4:5],
    "12 bits": lambda frames: frames * np.uint16(16),
    "unit floats": lambda frames: frames / np.float32(255),
    "blank first frame": lambda frames: np.concatenate([0 * frames[:1], frames]),
}


def assert_hugs(found, truth, slack_px):
    assert found[truth].all()
    assert not found[~local_max(truth, slack_px)].any()


def assert_nothing(frames):
    overlays = Overlays(frames)
    assert (overlays.border.sum(), overlays.text.sum()) == (0, 0)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", OUTSIDE)
def test_black_borders(storage, shape):
    overlays = Overlays(STORAGES[storage](np.where(OUTSIDE[shape], np.uint8(2), phantom())))
    assert overlays.border[OUTSIDE[shape]].mean() > 0.99
    assert not overlays.border[~local_max(OUTSIDE[shape], 3)].any()
    assert not overlays.text.any()


@pytest.mark.parametrize("level", [16, 255])
def test_borders_of_other_levels(level):
    frames = np.where(OUTSIDE["circle"], np.uint8(level), phantom())
    assert_hugs(Overlays(frames).border, OUTSIDE["circle"], 2)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(("level", "size_px"), [(255, 10), (255, 26), (0, 14)])
def test_text_over_anatomy(storage, level, size_px):
    frames, letters = burn_in(phantom(), NAME, (70, 30), level, size_px)
    overlays = Overlays(STORAGES[storage](frames))
    assert_hugs(overlays.text, letters, 22)
    assert not overlays.border.any()


@pytest.mark.parametrize("storage", STORAGES)
def test_text_across_the_rim_leaves_the_border_whole(storage):
    frames, name = burn_in(np.where(OUTSIDE["circle"], np.uint8(0), phantom()), NAME, (25, 4))
    overlays = Overlays(STORAGES[storage](frames))
    assert_hugs(overlays.text, name, 22)
    assert overlays.border[OUTSIDE["circle"]].mean() > 0.99


@pytest.mark.parametrize("counter", ["Frame {}", "{}/14"])
def test_a_changing_counter(counter):
    frames, letters = burn_in(np.tile(phantom(), (2, 1, 1)), counter, (220, 150))
    assert_hugs(Overlays(as_jpeg(frames)).text, letters, 20)


def test_text_in_a_noise_free_run():
    frames, letters = burn_in(phantom(photons=None), NAME)
    assert_hugs(Overlays(frames).text, letters, 20)


def test_upright_text():
    frames, letters = burn_in(phantom(), NAME)
    assert_hugs(Overlays(frames.transpose(0, 2, 1)).text, letters.T, 20)


@pytest.mark.parametrize(
    ("words", "angle_deg", "contrast"),
    [
        (NAME, 0, 30),
        (NAME, 0, -30),
        (NAME, 30, 90),
        (NAME, 135, 90),
        ("Иванова Мария", 0, 90),
        ("فاطمة حسن", 0, 90),
        ("ישראל ישראלי", 0, 90),
    ],
)
def test_grey_slanted_and_foreign_text(words, angle_deg, contrast):
    stencil, font = Image.new("L", (256, 256)), ImageFont.truetype(findfont("DejaVu Sans"), 16)
    ImageDraw.Draw(stencil).text((128, 128), words, 255, font, "mm")
    ink = np.asarray(stencil.rotate(angle_deg, Image.Resampling.BICUBIC)) / 255
    frames = (phantom() + contrast * ink).clip(0, 255).astype(np.uint8)
    assert Run(frames).covered_pixels[ink > 0.3].all()


COARSE = {
    "doubled pixels": lambda frames: frames.repeat(2, 1).repeat(2, 2),
    "trebled pixels": lambda frames: frames.repeat(3, 1).repeat(3, 2),
    "strong JPEG": lambda frames: as_jpeg(frames, 15),
    "16 levels": lambda frames: frames // 16,
}


@pytest.mark.parametrize("storage", COARSE)
def test_a_coarse_picture_is_not_taken_for_text(storage):
    assert Overlays(COARSE[storage](phantom())).text_boxes == ()


@pytest.mark.parametrize("shown_in", [0, 3, 6])
def test_text_that_one_frame_alone_shows(shown_in):
    frames, (marked, letters) = phantom().copy(), burn_in(phantom(), NAME)
    frames[shown_in] = marked[shown_in]
    assert_hugs(Overlays(frames).text, letters, 22)


@pytest.mark.parametrize(("contrast", "shown_in"), [(30, 17), (-30, 40), (90, 59)])
def test_grey_text_in_one_frame_of_a_long_flickering_run(contrast, shown_in):
    exposures = np.random.default_rng(0).uniform(0.7, 1, (60, 1, 1))
    frames = phantom(frame_count=60, frames_per_s=15) * exposures
    ink, letters = burn_in(np.zeros((1, 256, 256)), NAME, (120, 70), 100)
    frames[shown_in] += contrast * ink[0] / 100
    assert Run(frames.clip(0, 255).astype(np.uint8)).covered_pixels[letters].all()


def test_a_line_that_grows_in_one_frame_is_covered_to_its_end():
    frames = np.tile(phantom(), (3, 1, 1))
    longer, letters = burn_in(frames[:1], "Patient: DOE^JANE 1961")
    frames, _ = burn_in(frames, "Patient:")
    frames[14] = longer[0]
    assert Run(frames).covered_pixels[letters].all()


def test_text_with_a_shadow_in_a_large_frame():
    large = np.kron(phantom()[:1], np.ones((1, 4, 4), np.uint8))
    for size_px in (11, 60):
        shadowed, _ = burn_in(large, NAME, (302, 202), 0, size_px)
        frames, letters = burn_in(shadowed, NAME, (300, 200), 255, size_px)
        assert_hugs(Overlays(as_jpeg(frames)).text, letters, 60)


def test_a_covered_area_looks_covered_and_the_user_has_the_last_word():
    frames, letters = burn_in(phantom(), NAME)
    covered = blank_text(frames[3], Run(frames))
    assert len(np.unique(covered[letters])) == 2
    chosen = blank_text(frames[3], Run(frames, covered_boxes_override=((200, 100, 220, 150),)))
    assert np.array_equal(chosen[:150], frames[3, :150])
    assert len(np.unique(chosen[200:220, 100:150])) == 2


def with_metal(is_metal):
    return (phantom() * np.exp(-ndimage.gaussian_filter(0.9 * is_metal, 0.6))).astype(np.uint8)


def with_patch(where, level):
    return np.where(where, np.uint8(level), phantom())


def noisy(picture):
    return (picture + np.random.default_rng(0).normal(0, 3, (6, 256, 256))).astype(np.float32)


LOOKALIKES = {
    "phantom": phantom,
    "stent": lambda: with_metal(
        (np.abs(ROWS - 90) < 7)
        & (np.abs(COLUMNS - 120) < 45)
        & (((ROWS + COLUMNS) % 8 == 0) | ((ROWS - COLUMNS) % 8 == 0))
    ),
    "sternal wires": lambda: with_metal(np.abs(np.hypot(ROWS % 36 - 18, COLUMNS - 60) - 10) < 1),
    "small": lambda: phantom(size_px=64),
    "noise-free": lambda: phantom(photons=None),
    "still": lambda: phantom(photons=None, heartbeat=0, breathing_mm=0, injection_at_s=-5),
    "repeated": lambda: phantom()[[5] * 6],
    "saturated lung": lambda: np.clip(phantom() * 1.7, 0, 255).astype(np.uint8),
    "saturated corner": lambda: with_patch((ROWS < 60) & (COLUMNS < 60), 255),
    "saturated side": lambda: (phantom() + 8.0 * (60 - COLUMNS).clip(0)).clip(0, 255),
    "black diaphragm": lambda: with_patch(np.hypot(ROWS - 300, COLUMNS - 100) < 110, 0),
    "still black vessel": lambda: with_patch(np.abs(ROWS - 128 - 30 * np.sin(COLUMNS / 20)) < 3, 0),
    "catheter markers": lambda: with_patch((np.abs(ROWS - 99) < 4) & (COLUMNS % 12 < 4), 0)[4:5],
    "stripes": lambda: noisy(np.where(COLUMNS % 16 < 4, 60, 200)),
    "vessel on flat grey": lambda: np.where(np.abs(ROWS - COLUMNS - 9) < 3, 60, 200)[None],
    "bright vessel on black": lambda: np.where(np.abs(ROWS - COLUMNS - 9) < 3, 200, 0)[None],
    "ramp": lambda: (ROWS + COLUMNS)[None],
    "noise": lambda: np.random.default_rng(0).integers(256, size=(3, 256, 256)),
    "specks": lambda: (np.random.default_rng(0).random((1, 256, 256)) < 0.02) * 255,
    "blank": lambda: np.zeros((3, 64, 64)),
    "not a number": lambda: np.full((3, 64, 64), np.nan),
}


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_anatomy_is_no_overlay(kind):
    assert_nothing(LOOKALIKES[kind]())


def test_real_runs_have_no_overlays(real_data):
    for path in find_runs(real_data / "runs"):
        assert_nothing(read_run(path).frames)


@pytest.mark.parametrize("pattern", ["cine_coronary*", "cine_catheter*", "*xa1_jpeg_extended*"])
def test_real_borders(real_data, pattern):
    run = read_run(next((real_data / "dicom/real").glob(pattern)))
    brightest = np.max(run.frames[::8], axis=0)
    assert not run.overlays.text.any()
    assert run.overlays.border[local_max(brightest, 4) <= 2].mean() > 0.995
    assert not run.overlays.border[local_min(brightest, 2) > 20].any()


def test_neighbourhoods_agree_with_scipy():
    image = np.random.default_rng(0).random((20, 31))
    assert np.array_equal(local_max(image, 3, 5), ndimage.maximum_filter(image, (7, 11)))
    assert np.array_equal(local_min(image, 12), ndimage.minimum_filter(image, 25))
