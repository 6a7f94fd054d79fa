"""The noise of one frame is right, or undefined."""

from functools import cache, partial

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.measurement.contrast.noise import noise_sd

TOO_SMOOTH = "the local background is too smooth to tell its noise from the anatomy"
RUNS = ["runs/p1_c1", "runs/p3_c4", "other-runs/xacv2847_lao1_cra32", "other-runs/vukicevic_spider"]


@cache
def phantom():
    return xa.make_phantom(frame_count=1, injection_at_s=-2, photons=None)


def anatomy():
    layers = phantom().true_layers(0)
    return (layers.breathing + layers.static + layers.vessel).astype(float)


def noise(sd, smoothing_px=0):
    values = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(512, 512)), smoothing_px)
    return sd * values / values.std()


def measured(image):
    return xa.measure_contrast(image, phantom().centrelines[0], phantom().spacing_mm)


def filled_frame(folder):
    """The run, the index of a filled frame, and its centreline."""
    line = sorted((folder / "centrelines").iterdir())[4]
    run = xa.read_run(folder / "frames", spacing_mm=0.279)
    return run, int(line.stem), np.asarray(Image.open(line)) > 0


@pytest.mark.parametrize("smoothing_px", [0, 0.6, 1.0])
@pytest.mark.parametrize("sd", [2, 8])
@pytest.mark.parametrize("stored", [np.asarray, np.rint])
def test_known_noise_is_found(sd, smoothing_px, stored):
    frame = stored(anatomy() + noise(sd, smoothing_px))
    assert measured(frame).noise_sd == pytest.approx(sd, rel=0.08)


@pytest.mark.parametrize("stored", [np.asarray, np.rint])
@pytest.mark.parametrize(
    ("smooth", "has_value"),
    [
        (partial(ndimage.gaussian_filter, sigma=0.5), True),
        (partial(ndimage.uniform_filter, size=2), True),
        (partial(ndimage.median_filter, size=3), True),
        *((partial(ndimage.gaussian_filter, sigma=sigma), False) for sigma in (1.5, 2, 3)),
        *((partial(ndimage.uniform_filter, size=size), False) for size in (5, 7)),
    ],
)
def test_a_smoothed_frame_has_the_right_noise_or_none(smooth, has_value, stored):
    frame = stored(smooth(anatomy() + noise(3, 0.7)))
    found = measured(frame)
    if has_value:
        assert found.noise_sd == pytest.approx((frame - smooth(anatomy())).std(), rel=0.15)
    else:
        assert (found.noise_sd, found.noise_cnr) == (None, None)
        assert found.reasons() == {"noise_sd": TOO_SMOOTH, "noise_cnr": TOO_SMOOTH}


def test_the_noise_follows_the_grey_scale():
    frame = np.rint(anatomy() + noise(1, 0.8))
    assert measured(frame / 255 + 0.1).noise_sd * 255 == pytest.approx(measured(frame).noise_sd)


@pytest.mark.parametrize("fill", [255, np.nan])
def test_an_area_without_detail_does_not_lower_the_noise(fill):
    frame = 100 + noise(3)
    frame[:, :256] = fill
    assert noise_sd(frame, np.arange(frame.size)) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("name", RUNS)
def test_smoothing_a_real_frame_lowers_its_noise(real_data, name):
    run, index, line = filled_frame(real_data / name)
    for stored in (np.asarray, np.rint):
        found = [
            xa.measure_contrast(
                stored(ndimage.gaussian_filter(run.frames[index].astype(float), sigma)), line, 0.279
            ).noise_sd
            for sigma in (0, 0.5, 0.7, 1, 1.5, 2, 3)
        ]
        given = [sd for sd in found if sd is not None]
        assert found[0] > found[1] and given == sorted(given, reverse=True)


@pytest.mark.parametrize("name", RUNS)
def test_a_real_vessel_layer_has_the_noise_of_its_frame(real_data, name):
    run, index, line = filled_frame(real_data / name)
    frame, layer = (
        xa.measure_contrast(run, line, frame=index, layers=layers)
        for layers in (None, xa.separate(run))
    )
    assert layer.noise_sd == pytest.approx(frame.noise_sd, rel=0.06)
