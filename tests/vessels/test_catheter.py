from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers import Calibration, InputError, Run
from napari_xa_layers.vessels.calibration.known_size import Gauge, doubt_about

CLICKS = np.array([[62.0, 52], [65, 73]])


def catheter_run(width_px, angle_deg, *, lumen=1.0, bright=False, blur_px=0.625, depth=30):
    """A tube through (64, 64), drawn four times finer and then blurred and binned."""
    y, x = (np.indices((512, 512)) + 0.5) / 4 - 64.5
    off = y * np.sin(np.radians(angle_deg)) + x * np.cos(np.radians(angle_deg))
    whole, inner = (np.sqrt(np.maximum((s * width_px / 2) ** 2 - off**2, 0)) for s in (1, 0.78))
    shadow = (
        ndimage.gaussian_filter(whole - (1 - lumen) * inner, 4 * blur_px)
        .reshape(128, 4, 128, 4)
        .mean(axis=(1, 3))
    )
    frame = 120 + 0.3 * np.arange(128) - depth * shadow / shadow.max()
    frame = np.pad(frame, (0, 384), "edge") + np.random.default_rng(0).normal(0, 2, (512, 512))
    return Run((255 - frame if bright else frame)[None], bright_contrast_override=bright)


@pytest.mark.parametrize(
    ("width_px", "angle_deg", "options"),
    [(7, 0, {}), (9.5, 35, {}), (14, -25, {"bright": True}), (10, 10, {"lumen": 0.0})],
)
def test_rough_clicks_across_a_catheter_give_its_spacing(width_px, angle_deg, options):
    run = catheter_run(width_px, angle_deg, **options)
    gauge = Gauge.on_catheter(run, 0, CLICKS, 6)
    calibration = gauge.calibration(run)
    assert calibration.spacing_mm == pytest.approx((2 / width_px,) * 2, rel=0.04)
    assert calibration.plane == "patient"
    assert "6 F catheter" in calibration.source and "±" in calibration.source
    assert abs(calibration.spacing_mm[0] * width_px / 2 - 1) < gauge.error_share < 0.15
    across = np.array([np.sin(np.radians(angle_deg)), np.cos(np.radians(angle_deg))])
    assert np.abs((np.array(gauge.edges) - 64) @ across) == pytest.approx(width_px / 2, abs=0.5)


def test_a_shadow_too_blurred_for_a_width_says_so():
    with pytest.raises(InputError, match="too blurred"):
        xa.calibrate_on_catheter(catheter_run(7, 15, blur_px=1.4), CLICKS, 6)


def test_a_stretch_that_runs_off_the_catheter_is_refused():
    frames = catheter_run(8, 0).frames.copy()
    frames[0, :50, :128] = catheter_run(8, 0, depth=0).frames[0, :50, :128]
    with pytest.raises(InputError, match="straight stretch"):
        xa.calibrate_on_catheter(Run(frames, bright_contrast_override=False), CLICKS, 6)


def test_the_soft_catheter_of_a_real_cine_gives_one_spacing(real_data):
    run = xa.read_run(real_data / "dicom/real/cine_coronary_96_frames_jpeg_baseline.dcm")
    early = xa.calibrate_on_catheter(run, [(77, 245), (77, 265)], 6, frame=9).spacing_mm[0]
    late = xa.calibrate_on_catheter(run, [(63, 241), (63, 261)], 6, frame=55).spacing_mm[0]
    assert early == pytest.approx(late, rel=0.08)
    # The shadow is 5.8 pixels wide at half its depth, which is 0.866 of a full tube's width.
    assert 2 / early == pytest.approx(5.8 / 0.866, rel=0.05)


def test_a_real_rib_is_no_catheter(real_data):
    with pytest.raises(InputError, match="too blurred"):
        xa.calibrate_on_catheter(
            xa.read_run(real_data / "runs/p3_c6"), [(152, 399), (144, 417)], 6, frame=3
        )


def test_logarithmic_grey_levels_get_no_second_logarithm():
    linear = catheter_run(9.5, 35)
    linear = replace(linear, frames=120 * (linear.frames.clip(1) / 120) ** 3)
    logarithmic = replace(linear, frames=100 * np.log(linear.frames / 15).clip(0), intensity="log")
    one, other = (xa.calibrate_on_catheter(run, CLICKS, 6) for run in (linear, logarithmic))
    assert other.spacing_mm == pytest.approx(one.spacing_mm, rel=0.01)


def test_a_moving_catheter_is_fitted_in_the_frames_around():
    still = catheter_run(8, 20).frames[0]
    noise = np.random.default_rng(1).normal(0, 6, (7, 512, 512))
    frames = np.stack([np.roll(still, 5 * (k - 3), 1) for k in range(7)]) + noise
    calibration = xa.calibrate_on_catheter(
        Run(frames, bright_contrast_override=False), CLICKS, 5, frame=3
    )
    assert calibration.spacing_mm[0] == pytest.approx(5 / 3 / 8, rel=0.04)


def test_the_edge_of_a_shutter_is_no_catheter():
    edge = 20 + 100 * ndimage.gaussian_filter1d(1.0 * (np.arange(512) > 58), 5)
    frames = edge + np.random.default_rng(0).normal(0, 1, (1, 512, 512))
    with pytest.raises(InputError, match="No catheter"):
        xa.calibrate_on_catheter(Run(frames, bright_contrast_override=False), CLICKS, 6)


@pytest.mark.parametrize(
    "known",
    [
        {"calibration": Calibration.typed(0.2, "detector")},
        {"calibration": Calibration.typed(0.16, "patient"), "detector_spacing_mm": (0.2, 0.2)},
    ],
)
def test_a_spacing_at_the_patient_is_queried_unless_it_is_smaller_than_the_detector_s(known):
    run = replace(catheter_run(9.5, 35), **known)
    with pytest.warns(UserWarning, match="smaller than the 0.2 mm at the detector"):
        xa.calibrate_on_catheter(run, CLICKS, 6)
    assert doubt_about(run, Calibration.typed(0.18, "patient")) is None


@pytest.mark.parametrize("frame", [np.zeros((512, 512)), catheter_run(7, 0).frames[0]])
def test_clicks_beside_the_catheter_are_refused(frame):
    run = Run(frame[None], bright_contrast_override=False)
    with pytest.raises(InputError, match="No catheter"):
        xa.calibrate_on_catheter(run, [(300, 300), (300, 320)], 6)


def calibrate_on_line(run, ends, length_mm):
    return Gauge(frame=0, ends=ends.tolist(), is_catheter=False, size=length_mm).calibration(run)


def test_a_line_keeps_the_shape_of_the_pixels():
    run = Run(np.zeros((1, 64, 64)), Calibration.typed((0.4, 0.2)))
    calibration = calibrate_on_line(run, np.array([[0, 0], [15, 40]]), 5)
    assert calibration.spacing_mm == pytest.approx((0.2, 0.1))


@pytest.mark.parametrize(("stop", "cause"), [((0, 1), "too close"), ((0, 10), "no possible")])
def test_an_impossible_line_is_refused(stop, cause):
    with pytest.raises(InputError, match=cause):
        calibrate_on_line(Run(np.zeros((1, 64, 64))), np.array([(0, 0), stop]), 100)


def test_a_spacing_far_from_the_expected_one_is_doubted():
    run = Run(np.zeros((1, 512, 512)))
    assert doubt_about(run, Calibration.typed(0.21)) is None
    assert "far from 0.2793 mm" in doubt_about(run, Calibration.typed(0.095))
