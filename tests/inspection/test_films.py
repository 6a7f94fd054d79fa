"""A film with bars, a screen or drawn lines gives what its plain frames give."""

from functools import cache

import numpy as np
import pytest
from built_files import burn_in
from films import arrow, box, drawn_on, ecg, on_a_screen, with_bars, write_film

import napari_xa_layers as xa
from napari_xa_layers.core.inspection.neighbourhoods import local_max

SIDE = 256


@cache
def phantom():
    return xa.make_phantom(size_px=SIDE, frame_count=6, frames_per_s=7.5, injection_at_s=-2)


def frames():
    return np.asarray(phantom().run.frames)


def as_run(stack):
    return xa.read_run(stack, phantom().spacing_mm, 7.5)


def window(top, left):
    return np.s_[..., top : top + SIDE, left : left + SIDE]


SURROUNDS = {
    "black bars": (lambda: with_bars(frames(), 0), (0, 100)),
    "grey all round": (lambda: with_bars(frames(), 128, (31, 9), (77, 140)), (31, 77)),
    "one white bar": (lambda: with_bars(frames(), 255, (0, 0), (60, 0)), (0, 60)),
    "bars within bars": (lambda: with_bars(with_bars(frames(), 16), 90, (40, 40)), (40, 200)),
    "screen": (lambda: on_a_screen(frames()), (70, 230)),
}


@pytest.mark.parametrize("kind", SURROUNDS)
def test_a_surround_changes_neither_the_mask_nor_the_assumed_spacing(kind):
    make, (top, left) = SURROUNDS[kind]
    plain, film = xa.Run(frames()), xa.Run(make())
    assert film.picture.box == (top, left, top + SIDE, left + SIDE)
    assert film.working_calibration == plain.working_calibration
    expected = xa.find_vessels(frames()[3])
    found = xa.find_vessels(film.frames[3])
    assert np.array_equal(found[window(top, left)], expected) and found.sum() == expected.sum()


def test_bars_move_the_tree_and_the_lumen_and_change_no_value():
    plain, film = as_run(frames()), as_run(with_bars(frames(), 0, (20, 0)))
    trees = [xa.find_tree(run, frame=3) for run in (plain, film)]
    np.testing.assert_allclose(trees[1].path_of("LAD") - (20, 100), trees[0].path_of("LAD"), atol=1)
    clicks = phantom().artery_px("LAD", 3)[[40, 400]]
    before = xa.measure_lumen(plain, clicks, frame=3)
    after = xa.measure_lumen(film, clicks + np.array([20, 100]), frame=3)
    assert after.minimal_diameter_mm == pytest.approx(before.minimal_diameter_mm, rel=0.02)
    np.testing.assert_allclose(after.path[0] - (20, 100), before.path[0], atol=0.5)


@pytest.mark.parametrize("method", ["default", "sw-cf", "ms", "dsa"])
def test_bars_change_no_layer(method):
    film = with_bars(frames(), 200, (10, 20))
    plain, barred = (xa.separate(as_run(stack), method=method) for stack in (frames(), film))
    assert np.array_equal(barred.vessel[window(10, 100)], plain.vessel)
    assert not barred.vessel[:, :10].any()
    assert (barred.static + barred.breathing)[:, :10] == pytest.approx(200)


def test_a_round_field_is_the_same_on_any_grey():
    outside = np.hypot(*(np.indices((SIDE, SIDE)) - 127.5)) > 124
    masks = [xa.find_vessels(np.where(outside, grey, frames()[3])) for grey in (0, 255)]
    assert xa.compare_masks(*masks).dice > 0.99


def test_a_compressed_film_has_its_picture_where_it_was_put(tmp_path):
    film, _ = drawn_on(with_bars(frames(), 0, (0, 0), (101, 99)), ecg(255, 240))
    run = xa.read_run(write_film(tmp_path / "a.mp4", film))
    np.testing.assert_allclose(run.picture.box, (0, 101, SIDE, 101 + SIDE), atol=1)
    assert not run.bright_contrast and not run.covered_pixels[:, 125:330].any()


@pytest.mark.parametrize(
    "draw",
    [ecg(255, 240), ecg(0, 240), ecg(255, 70, 1), box(255, 120, 120), box(0, 140, 120, 50, 3)]
    + [arrow(grey, 130, 110) for grey in (0, 255)],
)
def test_a_drawing_costs_its_own_pixels_and_no_others(draw):
    film, ink = drawn_on(frames(), draw)
    run = as_run(film)
    assert not run.bright_contrast and run.covered_boxes == ()
    for index in (0, 3):
        lost = ~run.usable_in(index)
        assert lost[ink[index]].mean() > 0.85 and local_max(ink[index], 3)[lost].mean() > 0.97
    masks = xa.find_vessels(run, frame=3), xa.find_vessels(frames()[3])
    assert xa.compare_masks(*(mask & ~lost for mask in masks)).dice > 0.95


def test_a_black_trace_changes_neither_cnr_nor_diameter():
    film, _ = drawn_on(frames(), ecg(0, 240))
    film, _ = drawn_on(film, box(0, *np.rint(phantom().stenosis_px(5)), half_px=22))
    runs, line = [as_run(frames()), as_run(film)], phantom().centrelines[5] > 0
    before, after = (xa.measure_contrast(r, line, frame=5, layers=xa.separate(r)) for r in runs)
    assert after.global_cnr == pytest.approx(before.global_cnr, rel=0.1)
    before, after = (
        xa.measure_lumen(r, phantom().artery_px("LAD", 5)[[40, 400]], frame=5) for r in runs
    )
    assert after.stenosis_percent == pytest.approx(before.stenosis_percent, abs=4)


def test_an_arrow_in_one_frame_costs_nothing_in_the_others():
    film = np.tile(frames(), (3, 1, 1))
    film[7:8], ink = drawn_on(film[7:8], arrow(255, 130, 110))
    run = xa.Run(film)
    assert not run.usable_in(7)[ink[0]].any()
    assert run.usable_in(6).all() and run.usable_in(8).all()


def test_a_name_beside_a_trace_is_still_covered():
    film, letters = burn_in(drawn_on(frames(), ecg(255, 60))[0], "DOE^JANE 1961", (52, 20))
    assert xa.Run(film).covered_pixels[letters].all()


def test_real_runs_have_no_drawings(real_data):
    for folder in ("other-runs", "smooth-patient"):
        for path in xa.find_runs(real_data / folder):
            assert not xa.read_run(path).overlays.has_ink
