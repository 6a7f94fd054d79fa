"""The default method on vessels that never move, as in legs and brain, and on large ones."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import napari_xa_layers as xa

SPACING_MM = 0.28
Y_MM, X_MM = np.mgrid[:160, :200] * SPACING_MM
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 25, Y_MM.shape), 3)
ANATOMY = 130 + 0.6 * X_MM + TEXTURE


def cylinder(diameter_mm, distance_mm, per_mm=0.06):
    """The attenuation of a filled lumen."""
    return per_mm * np.sqrt(np.maximum(diameter_mm**2 - 4 * distance_mm**2, 0))


def artery(diameter_mm, row_mm=22):
    return cylinder(diameter_mm, Y_MM - row_mm - 2 * np.sin(X_MM / 9))


def frames_of(attenuation, concentrations, anatomy=ANATOMY):
    rng = np.random.default_rng(1)
    for concentration in concentrations:
        grey = anatomy * np.exp(-concentration * attenuation)
        yield np.rint(grey + rng.normal(0, 3, grey.shape)).astype(np.uint8)


def last_vessel_layer(attenuation, concentrations, anatomy=ANATOMY, **options):
    """The mean of the last three frames."""
    frames = np.stack(list(frames_of(attenuation, concentrations, anatomy)))
    return xa.separate(frames, SPACING_MM, "steady", **options).vessel[-3:].mean(axis=0)


def kept_share(vessel, attenuation, anatomy=ANATOMY, axis=None):
    truth = anatomy * np.expm1(-attenuation)
    return np.sum(vessel * (attenuation > 0), axis) / truth.sum(axis)


def filling(frames_per_s, seconds, then_s=2.0):
    return np.clip((np.arange(0, 0.4 + seconds + then_s, 1 / frames_per_s) - 0.4) / seconds, 0, 1)


@pytest.mark.parametrize(("frames_per_s", "seconds"), [(7.5, 0.5), (7.5, 5), (30, 3)])
@pytest.mark.parametrize("rate_is_known", [False, True])
def test_still_vessels_that_fill_are_kept(frames_per_s, seconds, rate_is_known):
    arteries = [artery(1.0, 7), artery(2.5, 19), artery(6.0, 34)]
    interval_ms = 1000 / frames_per_s if rate_is_known else None
    vessel = last_vessel_layer(
        sum(arteries), filling(frames_per_s, seconds), frame_interval_ms=interval_ms
    )
    shares = [kept_share(vessel, one) for one in arteries]
    assert 0.75 < shares[0] < 1.05
    assert shares[1:] == pytest.approx([1, 1], abs=0.1)


def test_a_still_vessel_does_not_fade_in_a_long_run_and_memory_does_not_grow():
    separator, sizes = xa.Separator(SPACING_MM, "steady"), []
    tracemalloc.start()
    for frame in frames_of(artery(1.5), filling(7.5, 1, then_s=40)):
        vessel = separator.update(frame).vessel
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert kept_share(vessel, artery(1.5)) > 0.88
    assert sizes[-1] - sizes[50] < vessel.nbytes


def test_a_vessel_that_empties_leaves_nothing_behind():
    vessel = last_vessel_layer(artery(3), [*filling(7.5, 1), 0.5, 0, 0, 0])
    assert np.abs(ndimage.gaussian_filter(vessel, 2)).max() < 1.5


def test_a_wire_goes_to_the_static_layer_and_leaves_no_gap_in_the_vessel_across_it():
    wire = cylinder(1.2, X_MM - 28, per_mm=0.3)
    anatomy = ANATOMY * np.exp(-wire)
    # The vessel fills while the wire may still be a vessel itself.
    vessel = last_vessel_layer(artery(3), filling(7.5, 0.3), anatomy)
    assert np.abs(vessel[(wire > 0) & (np.abs(Y_MM - 22) > 6)]).mean() < 1
    along = kept_share(vessel, artery(3), anatomy, axis=0)
    assert ndimage.uniform_filter1d(along, 4).min() > 0.65


def test_the_dark_line_that_sharpening_leaves_beside_a_blade_stays_out():
    bladed = ANATOMY * ndimage.gaussian_filter(np.where(X_MM > 42, 0.5, 1), 2)
    sharpened = 1.8 * bladed - 0.8 * ndimage.gaussian_filter(bladed, 8)
    vessel = last_vessel_layer(artery(3), np.zeros(20), sharpened)
    assert np.abs(vessel.mean(axis=0)).max() < 1


@pytest.mark.parametrize(("kept_from_start", "share"), [("moving", 0), ("all", 1), ("none", 0)])
def test_a_still_vessel_that_is_filled_from_the_start_is_kept_on_request(kept_from_start, share):
    vessel = last_vessel_layer(artery(3), np.ones(16), kept_from_start=kept_from_start)
    assert kept_share(vessel, artery(3)) == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize("diameter_mm", [4, 7])
def test_an_aneurysm_is_kept_although_it_is_no_line(diameter_mm):
    sac = cylinder(diameter_mm, np.hypot(Y_MM - 22, X_MM - 28))
    vessel = last_vessel_layer(np.maximum(sac, artery(2)), filling(7.5, 1))
    assert kept_share(vessel, sac) == pytest.approx(1, abs=0.12)


def test_a_wide_vessel_is_not_hollow():
    flat_topped = 0.12 * ndimage.gaussian_filter(1.0 * (artery(5.5) > 0), 1.5)
    vessel = last_vessel_layer(flat_topped, filling(7.5, 1))
    assert kept_share(vessel, flat_topped * (artery(1) > 0)) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("shape", ["aorta", "ventricle"])
def test_the_large_vessel_preset_keeps_what_the_defaults_lose(shape):
    made = xa.make_phantom(size_px=192, frame_count=20, injection_at_s=99, breathing_mm=0)
    y_mm, x_mm = np.mgrid[:192, :192] * made.spacing_mm
    distance_mm = y_mm - 65 if shape == "aorta" else np.hypot(y_mm - 70, (x_mm - 85) / 1.5)
    attenuation = cylinder(30 if shape == "aorta" else 45, distance_mm, per_mm=0.012)
    empty = made.run.frames
    frames = empty * np.exp(-attenuation * np.clip(np.arange(20) / 6 - 1, 0, 1)[:, None, None])

    def share(**options):
        vessel = xa.separate(frames, made.spacing_mm, "steady", **options).vessel[-1]
        return kept_share(vessel, attenuation, empty[-1])

    assert share(preset="large-vessels") == pytest.approx(1, abs=0.15)
    assert share() < 0.3
