"""A film with bars, a screen or drawn lines gives what its plain frames give."""

from functools import cache

import numpy as np
import pytest
from built_files import burn_in
from films import arrow, box, drawn_on, ecg, on_a_screen, with_bars, write_film

import napari_xa_layers as xa
from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.inspection.ink import ink_in
from napari_xa_layers.core.inspection.neighbourhoods import local_max
from napari_xa_layers.separation.motion.fields import Motion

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


@pytest.mark.parametrize("method", ["default", "sw-cf", "ms", "dsa", "motion-dsa"])
def test_bars_change_no_layer(method):
    film = with_bars(frames(), 200, (10, 20))
    plain, barred = (xa.separate(as_run(stack), method=method) for stack in (frames(), film))
    assert np.array_equal(barred.vessel[window(10, 100)], plain.vessel)
    assert not barred.vessel[:, :10].any()
    assert (barred.static + barred.breathing)[:, :10] == pytest.approx(200)


@pytest.mark.parametrize("method", ["default", "sw-cf", "rpca-window", "motion-dsa"])
def test_a_repeated_frame_is_no_new_exposure(method):
    shown = [0, 0, 1, 2, 2, 2, 3, 4, 4, 5]
    film = with_bars(frames()[shown], 0).astype(np.float32)
    film[4, ::7, 100:300:3] += 1  # as compression does
    options = {"iterations": 20} if method == "motion-dsa" else {}
    plain, held = (xa.separate(as_run(x), method=method, **options) for x in (frames(), film))
    assert np.array_equal(held.vessel[window(0, 100)], plain.vessel[shown])
    totals = held.breathing + held.static + held.vessel
    np.testing.assert_allclose(totals[4] - totals[3], film[4] - film[3], atol=1e-3)
    if method == "sw-cf":
        part = xa.Separator.for_run(run := as_run(film), method).stream(run.frames, range(4, 8))
        assert len(list(part)) == 4


def test_motions_are_given_and_found_in_the_films_own_pixels_and_frames():
    shown, ramp = [0, 0, 1, 2, 2, 3, 4, 5], np.linspace(0, 1, 6)[:, None, None, None]
    places = np.indices((SIDE + 30, SIDE + 200)) - np.array([10, 100])[:, None, None]
    fields = (ramp * (2 + 0.02 * places)).astype(np.float32)
    options = {"method": "motion-dsa", "iterations": 20, "automatic_layers": 0}
    plain, film = (
        xa.separate(as_run(stack), motions=[Motion.from_dense(own)], **options)
        for stack, own in (
            (frames(), fields[window(10, 100)]),
            (with_bars(frames()[shown], 0, (10, 20)), fields[shown]),
        )
    )
    np.testing.assert_allclose(film.vessel[window(10, 100)], plain.vessel[shown], atol=0.1)
    (before,), (after,) = plain.findings["motions"], film.findings["motions"]
    np.testing.assert_allclose(after.dense(7)[window(10, 100)], before.dense(5), atol=0.05)
    moving = film.extra["moving 1"][4][window(10, 100)]
    np.testing.assert_allclose(moving, plain.extra["moving 1"][2], atol=0.1)


def test_the_frames_between_two_blanks_or_title_cards_are_no_repeats():
    for card in (
        np.zeros_like(frames()[:1]),
        burn_in(0 * frames()[:1] + 250, "RAO 30", (99, 99))[0],
    ):
        run = xa.Run(np.concatenate([card, card, frames(), card]))
        assert run.new_frames.tolist() == [0, *range(2, 9)]
    calm = frames()[0] + np.random.default_rng(0).normal(0, 0.3, (20, SIDE, SIDE))
    calm[[0, 4, 9, 15]] = 0
    assert len(xa.Run(calm).new_frames) == 20


@pytest.mark.parametrize(("gap_px", "axis"), [(0, 2), (2, 2), (40, 2), (0, 1), (20, 1)])
def test_two_pictures_in_one_film_are_refused(gap_px, axis):
    gap = np.zeros_like(frames()).take(range(gap_px), axis)
    film = np.concatenate([frames(), gap, frames()[::-1].transpose(0, 2, 1) // 2 + 20], axis)
    for stack in (film, with_bars(film, 0, (30, 30))):
        with pytest.raises(xa.InputError, match="more than one X-ray picture"):
            xa.find_vessels(stack[3])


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
        assert lost[ink[index]].all() and local_max(ink[index], 3)[lost].mean() > 0.97
    masks = xa.find_vessels(run, frame=3), xa.find_vessels(frames()[3])
    assert xa.compare_masks(*(mask & ~lost for mask in masks)).dice > 0.95


@pytest.mark.parametrize("grey", [60, 200])
def test_a_grey_drawing_is_found(grey):
    for draw in (arrow(grey, 130, 110), box(grey, 120, 120)):
        film, ink = drawn_on(frames()[3:4], draw)
        assert not xa.Run(film).usable_in(0)[ink[0]].any()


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


def test_an_electrode_in_an_enlarged_real_run_is_no_drawing(real_data):
    for frame in xa.read_run(real_data / "other-runs/xacv2828_rao2_cra32").frames[:30:4]:
        assert not ink_in(resized(frame, (720, 720))).any()


def test_real_runs_have_no_drawings(real_data):
    for folder in ("other-runs", "smooth-patient"):
        for path in xa.find_runs(real_data / folder):
            assert not xa.read_run(path).overlays.has_ink
