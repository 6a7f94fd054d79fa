from dataclasses import replace

import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers import InputError
from napari_xa_layers.vessels.calibration.catheter_fit import CatheterFit
from napari_xa_layers.vessels.calibration.catheter_search import (
    agreed_fit,
    catheter_cells,
    find_catheter,
)
from napari_xa_layers.vessels.segmentation.finder import Detection

# The phantom's spacing is declared at the detector, though nothing magnifies it.
pytestmark = pytest.mark.filterwarnings("ignore:This gives")


@pytest.fixture(scope="module")
def filled():
    return xa.make_phantom(frame_count=4, injection_at_s=-2).run


def test_the_phantom_s_catheter_is_found(filled):
    calibration = xa.calibrate_on_catheter(filled, french=6)
    assert calibration.spacing_mm == pytest.approx(filled.spacing_mm, rel=0.04)
    assert calibration.plane == "patient" and "6 F catheter" in calibration.source


def test_oblong_pixels_give_the_same_millimetres(filled):
    row_mm, column_mm = filled.spacing_mm
    spacing_mm = (row_mm / 2, column_mm)
    frames = np.asarray(filled.frames).repeat(2, axis=1)
    run = xa.Run(frames, xa.Calibration.typed(spacing_mm), bright_contrast_override=False)
    assert xa.calibrate_on_catheter(run, french=6).spacing_mm == pytest.approx(spacing_mm, rel=0.04)


@pytest.mark.parametrize("part", [np.s_[:2], np.s_[:, :, 170:]], ids=["two frames", "out of view"])
def test_too_little_catheter_asks_for_clicks(filled, part):
    with pytest.raises(InputError, match="two clicks"):
        xa.calibrate_on_catheter(xa.Run(np.asarray(filled.frames)[part]), french=6)


def test_a_blank_run_asks_for_clicks():
    with pytest.raises(InputError, match="two clicks"):
        xa.calibrate_on_catheter(xa.Run(np.zeros((4, 64, 64))), french=6)


@pytest.mark.parametrize(
    ("options", "cause"), [({}, "french=6"), ({"french": 6, "frame": 1}, "points too")]
)
def test_incomplete_arguments_are_refused(filled, options, cause):
    with pytest.raises(InputError, match=cause):
        xa.calibrate_on_catheter(filled, **options)


def test_only_a_device_from_the_edge_to_the_trunk_is_the_catheter():
    vessel, device = np.full((2, 512, 512), -9, np.float32)
    vessel[100:116, 150:250] = vessel[105:111, 250:450] = vessel[105:450, 444:450] = 9
    device[104:112, :150] = 9
    catheter = device > 0
    device[300:308, 455:] = 9  # a lead that meets a thin branch
    device[120:300, 200:208] = 9  # a rib beside the trunk
    found, usable = Detection((512, 512), 0 * vessel, vessel, device), np.ones((512, 512), bool)
    assert np.array_equal(catheter_cells(found, usable), catheter)
    unfilled = replace(found, vessel=np.where(np.arange(512) < 250, vessel, -9))
    assert not catheter_cells(unfilled, usable).any()


def fits_of(*widths_px):
    return {at: CatheterFit(np.zeros((2, 2, 2)), 0.06, px) for at, px in enumerate(widths_px)}


def test_one_stray_fit_is_outvoted():
    index, fit = agreed_fit(fits_of(8.1, 5.0, 8.0, 8.2, 7.9))
    assert (index, fit.width_px) == (2, 8.0)


@pytest.mark.parametrize("widths_px", [(8, 8.1, 6), (8, 8.1, 7.9, 6, 6.1)])
def test_frames_that_disagree_ask_for_clicks(widths_px):
    with pytest.raises(InputError, match=r"from 6\.0 to 8\.1 pixels.*two clicks"):
        agreed_fit(fits_of(*widths_px))


def test_a_real_catheter_is_found_where_clicks_put_it(real_data):
    run = xa.read_run(real_data / "dicom/real/cine_coronary_96_frames_jpeg_baseline.dcm")
    clicked = xa.calibrate_on_catheter(run, [(77, 245), (77, 265)], 6, frame=9)
    found = xa.calibrate_on_catheter(run, french=6)
    assert found.spacing_mm == pytest.approx(clicked.spacing_mm, rel=0.04)


def test_a_catheter_that_few_frames_show_is_found_among_ribs(real_data):
    _, fit = find_catheter(xa.read_run(real_data / "runs/p3_c6"))
    assert np.hypot(*(fit.edges.mean(axis=(0, 1)) - (105, 24))) < 20


def test_real_ribs_are_not_taken_for_the_catheter(real_data):
    with pytest.raises(InputError, match="two clicks"):
        xa.calibrate_on_catheter(
            xa.read_run(real_data / "other-runs/xacv2847_lao1_cra32"), french=6
        )
