import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from tubes import mask_along, picture, wave

import napari_xa_layers as xa
from napari_xa_layers.measurement import MEASURES


def striped():
    """At 1 mm a pixel: row 7 is foreground, rows 2-4 and 10-12 local, 0-1 and 13-14 far."""
    image = np.full((15, 4), 50.0)
    image[7] = [18, 22, 18, 22]
    image[2:5], image[10:13] = 96, 104
    image[:2], image[13:] = 110, 110
    centreline = np.zeros(image.shape, bool)
    centreline[7] = True
    return image, centreline


def test_figures_match_a_calculation_by_hand():
    found = xa.measure_contrast(*striped(), spacing_mm=1)
    assert (found.foreground_pixels, found.local_pixels, found.global_pixels) == (4, 24, 40)
    assert (found.foreground_mean, found.foreground_sd) == (20, 2)
    assert (found.local_mean, found.local_sd) == (100, 4)
    assert found.local_cnr == 20
    assert found.global_mean == 104
    assert found.global_cnr == pytest.approx(84 / math.sqrt((3 * 64 + 4 * 36) / 10))
    assert set(found.reasons()) == {"noise_sd", "noise_cnr"}  # too few pixels to show noise


def test_jeffries_matusita_distance_matches_a_calculation_by_hand():
    image, centreline = striped()
    image[7] += 74
    bhattacharyya = 36 / (4 * 20) + math.log(20 / 16) / 2
    expected = math.sqrt(2 * (1 - math.exp(-bhattacharyya)))
    assert xa.measure_contrast(image, centreline, 1).jm_distance == pytest.approx(expected)


def test_figures_of_a_vessel_layer_match_a_calculation_by_hand():
    frame, centreline = striped()
    missed = np.zeros_like(frame)
    missed[5:10] = 1.5
    found = xa.measure_contrast(
        frame / 2 - 50, centreline, 1, frame=frame, layer_sum=frame - missed
    )
    assert found.retention == 0.5
    assert found.corrected_local_cnr == pytest.approx(40 / 2.5)
    assert found.reconstruction_error == pytest.approx(30 / frame.sum())


def test_unsigned_layers_do_not_wrap_around():
    frame, centreline = striped()
    frame = frame.astype(np.uint8)
    found = xa.measure_contrast(frame, centreline, 1, frame=frame, layer_sum=frame + 1)
    assert found.reconstruction_error == pytest.approx(frame.size / frame.sum())


@given(st.floats(0.1, 0.6), st.floats(0.1, 0.6))
def test_regions_follow_the_distance_in_millimetres(row_mm, column_mm):
    image, centreline = picture(wave()), mask_along(wave()[200:400])
    distance = ndimage.distance_transform_edt(~centreline, sampling=(row_mm, column_mm)) - 1e-9
    found = xa.measure_contrast(image, centreline, (row_mm, column_mm))
    for cnr, background in (
        (found.local_cnr, (distance > 2) & (distance <= 5)),
        (found.global_cnr, distance > 2),
    ):
        contrast = image[distance <= 0.5].mean() - image[background].mean()
        assert cnr == pytest.approx(abs(contrast) / image[background].std())


def test_pixels_outside_the_field_of_view_do_not_count():
    image, centreline = striped()
    found = xa.measure_contrast(image, centreline, 1, field_of_view=image != 110)
    assert found.global_cnr == found.local_cnr == 20


def test_widths_can_be_changed():
    assert xa.measure_contrast(*striped(), 1, local_background_mm=7).local_pixels == 40


@pytest.mark.parametrize("level", [0, 0.1, 1e6 / 3])
def test_a_flat_background_gives_no_number(level):
    _, centreline = striped()
    found = xa.measure_contrast(np.where(centreline, -5, level), centreline, 1)
    assert found.local_cnr is None
    assert found.reasons()["local_cnr"] == "the local background has zero deviation"


def test_an_empty_centreline_gives_no_number():
    image, centreline = striped()
    found = xa.measure_contrast(image, centreline & False, 1)
    assert found.global_cnr is None
    assert found.reasons()["global_cnr"] == "the foreground is empty"


def test_figures_are_those_of_the_image_as_it_was_given():
    image, centreline = striped()
    found = xa.measure_contrast(image, centreline, 1)
    image[:] = 0
    assert found.figures()["local_cnr"] == 20
    assert list(found.figures()) == list(MEASURES)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": np.zeros((2, 15, 4))}, "rows and columns"),
        ({"image": np.full((15, 4), np.nan)}, "NaN"),
        ({"centreline": np.zeros((4, 15), bool)}, "centreline has shape"),
        ({"spacing_mm": None}, "pixel spacing"),
        ({"spacing_mm": -1}, "pixel spacing"),
        ({"foreground_mm": 3}, "background must start"),
        ({"width": 3}, "no setting"),
    ],
)
def test_bad_input_is_named(change, cause):
    image, centreline = striped()
    with pytest.raises(xa.InputError, match=cause):
        xa.measure_contrast(**{"image": image, "centreline": centreline, "spacing_mm": 1, **change})
