"""Questions that researchers ask, put to the phantom, whose true answers are known."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.measurement.contrast.fidelity import erasing_words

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
