"""Three questions that researchers ask, put to the phantom, whose true answers are known."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.measurement.fidelity import erasing_words
from napari_xa_layers.separation.low_contrast import simulate_low_contrast

FRAME = 15


@cache
def phantom(**settings):
    return xa.make_phantom(frame_count=FRAME + 1, frames_per_s=7.5, **settings)


@cache
def vessel_layer():
    return xa.separate(phantom().run).vessel[FRAME]


def measured(image, **options):
    return xa.measure_contrast(image, phantom().centrelines[FRAME], phantom().spacing_mm, **options)


def test_a_quarter_of_the_dose_halves_the_noise_cnr():
    full, quarter = (measured(phantom(photons=n).run.frames[FRAME]) for n in (2000, 500))
    assert quarter.noise_cnr / full.noise_cnr == pytest.approx(0.5, rel=0.1)
    assert quarter.local_cnr / full.local_cnr > 0.9


@pytest.mark.parametrize(("smoothing_px", "tolerance"), [(0, 0.1), (0.6, 0.25), (1.0, 0.25)])
@pytest.mark.parametrize("sd", [2, 8])
def test_known_noise_is_found_in_one_frame(sd, smoothing_px, tolerance):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(512, 512)), smoothing_px)
    anatomy = ndimage.gaussian_filter(phantom(photons=None).run.frames[FRAME].astype(float), 1)
    frame = np.rint(anatomy + sd * noise / noise.std())
    assert measured(frame).noise_sd == pytest.approx(sd, rel=tolerance)


@pytest.mark.parametrize("size_px", [256, 512])
def test_a_simulated_quarter_of_the_agent_is_like_a_true_one(size_px):
    made, true = (phantom(size_px=size_px, agent_share=share) for share in (1, 0.25))
    simulated = simulate_low_contrast(made.run, 0.25)
    ours, theirs = (
        xa.measure_contrast(
            xa.separate(run).vessel[FRAME], made.centrelines[FRAME], made.spacing_mm
        )
        for run in (simulated, true.run)
    )
    assert ours.local_cnr == pytest.approx(theirs.local_cnr, rel=0.15)
    assert ours.noise_sd == pytest.approx(theirs.noise_sd, rel=0.1)
    assert "% of their contrast" in simulated.notes[-1]


def test_a_method_that_erases_is_not_better():
    frame, layer = phantom().run.frames[FRAME], vessel_layer()
    is_large = phantom().centrelines[FRAME] & (
        layer < np.median(layer[phantom().centrelines[FRAME]])
    )
    strip = 1.25 * layer * (ndimage.distance_transform_edt(~is_large) * phantom().spacing_mm <= 1)
    strip += 0.05 * layer
    honest, erasing = measured(layer, frame=frame), measured(strip, frame=frame)
    assert erasing.global_cnr > honest.global_cnr
    assert "raised by erasing" in erasing_words(erasing.figures())
    assert erasing_words(honest.figures()) == ""


def test_no_gain_improves_the_figures_beside_cnr():
    frame = phantom().run.frames[FRAME]
    plain, gained = (measured(gain * vessel_layer(), frame=frame).figures() for gain in (1, 3))
    for name in ("stretches_lost", "width_kept", "noise_left"):
        assert gained[name] == pytest.approx(plain[name], abs=1e-4)


def test_a_filled_mask_is_no_centreline():
    with pytest.raises(xa.InputError, match="filled"):
        xa.measure_contrast(
            vessel_layer(),
            ndimage.binary_dilation(phantom().centrelines[FRAME], iterations=4),
            0.28,
        )
