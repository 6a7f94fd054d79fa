import csv
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from tubes import narrowed, trace_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation, LesionLabel
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.cli import main
from napari_xa_layers.measurement.lumen.heartbeat import follow_lesion
from napari_xa_layers.measurement.lumen.lesion_page import write_lesion_page
from napari_xa_layers.measurement.lumen.table import vessel_columns
from napari_xa_layers.measurement.patient.findings import finding_rows
from napari_xa_layers.vessels.lesions.proposals import ProposedLesion
from napari_xa_layers.vessels.lumen import fit as lumen_fit

ENDS, SPACING_MM = [(80, 25), (80, 230)], 0.25
measured_along = partial(trace_of, serves_both=True)
TRACE = measured_along(np.array(ENDS))


def case(frames, *traces):
    run = xa.Run(
        np.stack(frames),
        xa.Calibration.typed(SPACING_MM),
        bright_contrast_override=False,
        name="Doe Jane",
    )
    work = Annotations.empty(run).with_frames({0: FrameAnnotation(traces=traces)})
    return Case(run, work)


def drawn(*vessels, shape=(256, 320), noise=1.5, density=0.02):
    """A frame with round vessels, each an (n, 2) axis with its diameters in pixels."""
    points, chord = (np.indices(np.multiply(shape, 2)).reshape(2, -1).T - 0.5) / 2, 0
    for axis, diameters in vessels:
        radii = np.r_[np.broadcast_to(diameters, len(axis)) / 2, 0]
        away, nearest = KDTree(axis).query(points, distance_upper_bound=radii.max())
        chord = np.maximum(chord, 2 * np.sqrt(np.maximum(radii[nearest] ** 2 - away**2, 0)))
    chord = ndimage.gaussian_filter(chord.reshape(np.multiply(shape, 2)), 1.4)
    chord = chord.reshape(shape[0], 2, shape[1], 2).mean(axis=(1, 3))
    frame = 150 * np.exp(-density * chord) + np.random.default_rng(0).normal(0, noise, shape)
    return np.rint(frame).astype(np.uint8)


COLUMNS = np.arange(0, 320, 0.25)
AXIS = np.c_[128 + 14 * np.sin(COLUMNS / 50), COLUMNS]


def bump(column, half_length):
    return np.exp(-(((COLUMNS - column) / half_length) ** 4))


def on_axis(*columns):
    return AXIS[np.searchsorted(COLUMNS, columns)]


@pytest.mark.parametrize("share", [0.3, 0.5, 0.75])
def test_a_known_stenosis(share):
    lumen = xa.measure_lumen(narrowed((128, share)), ENDS, SPACING_MM)
    assert lumen.reference_diameter_mm == pytest.approx(3, abs=0.1)
    assert lumen.minimal_diameter_mm == pytest.approx(3 * (1 - share), abs=0.15)
    assert lumen.stenosis_percent == pytest.approx(100 * share, abs=5)
    assert lumen.lesion_length_mm == pytest.approx(7.8, abs=1.5)
    low, high = lumen.stenosis_range_percent
    assert low < 100 * share < high < low + 30 and not lumen.reason


def test_the_spacing_changes_no_percentage():
    frame = narrowed((128, 0.5), branch_at=150, noise=4)
    lumens = [xa.measure_lumen(frame, ENDS, mm) for mm in (None, 0.05, 0.21, 0.9)]
    assert np.ptp([lumen.stenosis_percent for lumen in lumens]) < 1e-6


def test_turning_the_frame_or_swapping_the_clicks_changes_little():
    frame, ends = narrowed((128, 0.5), branch_at=150, noise=4), np.array(ENDS)
    ways = [
        (frame, ends),
        (frame, ends[::-1]),
        (np.rot90(frame), np.c_[255 - ends[:, 1], ends[:, 0]]),
    ]
    assert np.ptp([xa.measure_lumen(*way).stenosis_percent for way in ways]) < 2


@pytest.mark.parametrize("diameter_mm", [4, 6, 10, 15])
def test_wide_vessels(diameter_mm):
    diameter_px = diameter_mm / 0.28
    frame = drawn(
        (AXIS, diameter_px * (1 - bump(160, max(20, 0.6 * diameter_px)) / 2)), shape=(400, 320)
    )
    lumen = xa.measure_lumen(frame, on_axis(40, 280), 0.28)
    assert lumen.reference_diameter_mm == pytest.approx(diameter_mm, rel=0.06)
    assert lumen.stenosis_percent == pytest.approx(50, abs=7)


def test_an_aneurysm_is_measured_and_makes_no_stenosis():
    frame = drawn((AXIS, 12 * (1 + np.exp(-(((COLUMNS - 160) / 16) ** 2)))))
    lumen = xa.measure_lumen(frame, on_axis(60, 260), SPACING_MM)
    (aneurysm,) = lumen.aneurysms
    assert (aneurysm.maximal_diameter, aneurysm.reference_diameter) == pytest.approx(
        (6, 3), rel=0.08
    )
    assert lumen.stenosis_percent < 15
    in_doubt = replace(lumen, doubts=("an overlap",) * len(lumen.path))
    assert in_doubt.aneurysms and not in_doubt.without_doubtful_values().aneurysms
    rows = finding_rows(case([frame], measured_along(AXIS[240:1040])))
    assert rows[-1]["dilation_ratio"] == pytest.approx(2, abs=0.2)


def test_bends_are_no_lesions():
    axis = np.c_[128 + 20 * np.sin(COLUMNS / 10), COLUMNS]
    assert xa.measure_lumen(drawn((axis, 10)), axis[200:1100:180]).stenosis_percent < 15


def test_the_reference_steps_where_a_large_branch_leaves():
    branch = on_axis(160) + np.arange(0, 150, 0.25)[:, None] * [0.7, 0.7]
    frame = drawn((AXIS, 12.5 - 2.5 * np.tanh((COLUMNS - 165) / 8)), (branch, 12))
    lumen = xa.measure_lumen(frame, on_axis(70, 260))
    before, after = (lumen.reference[lumen.index_near(at)] for at in on_axis(125, 205))
    assert (before, after) == pytest.approx((15, 10), abs=0.9)
    assert lumen.stenosis_percent < 20


def test_the_reference_never_dips_into_a_long_lesion():
    lumen = xa.measure_lumen(drawn((AXIS, 13 * (1 - 0.45 * bump(160, 55)))), on_axis(70, 250))
    assert lumen.reference == pytest.approx(13, abs=1)
    assert lumen.stenosis_percent == pytest.approx(45, abs=7)


def test_clicks_inside_a_lesion_find_the_reference_beyond_them():
    lumen = xa.measure_lumen(drawn((AXIS, 13 * (1 - 0.55 * bump(160, 22)))), on_axis(145, 175))
    assert lumen.stenosis_percent == pytest.approx(55, abs=7)


def test_an_ostial_lesion_gets_a_reference_unaided():
    artery = COLUMNS >= 90
    diameters = 14 * (1 - 0.6 * bump(96, 14))
    catheter = on_axis(88) + np.arange(0, 150, 0.25)[:, None] * [-0.8, -0.6]
    frame = drawn((AXIS[artery], diameters[artery]), (catheter, 8))
    lumen = xa.measure_lumen(frame, on_axis(92, 240))
    assert lumen.lesions[0].reference_diameter == pytest.approx(14, abs=1.2)
    assert lumen.stenosis_percent == pytest.approx(60, abs=8)


def test_a_run_brings_its_spacing_polarity_and_intensity_scale():
    frame = drawn((AXIS, 14 * (1 - bump(160, 16) / 2)), density=0.05, noise=0.8)
    plain = xa.measure_lumen(frame, on_axis(60, 260), SPACING_MM)
    stored = np.rint(255 - 150 * np.log(frame / 50)).astype(np.uint8)
    run = xa.Run(
        np.stack([stored] * 2),
        xa.Calibration.typed(SPACING_MM),
        intensity="log",
        bright_contrast_override=True,
    )
    lumen = xa.measure_lumen(run, on_axis(60, 260), frame=1)
    assert lumen.reference_diameter_mm == pytest.approx(plain.reference_diameter_mm, rel=0.015)
    assert lumen.stenosis_percent == pytest.approx(plain.stenosis_percent, abs=2)
    assert KDTree(AXIS).query(xa.trace_vessel(run, on_axis(140, 180), frame=1))[0].max() < 2.5


@pytest.mark.parametrize("frame", [None, 2, -1, 0.5])
def test_a_run_needs_the_number_of_one_of_its_frames(frame):
    with pytest.raises(xa.InputError, match="from 0 to 1"):
        xa.measure_lumen(xa.Run(np.stack([narrowed()] * 2)), ENDS, frame=frame)


def test_a_standardised_frame_is_refused_and_signed_stored_values_are_not():
    frame = narrowed((128, 0.5))
    with pytest.raises(xa.InputError, match="below zero"):
        xa.measure_lumen((frame - frame.mean()) / frame.std(), ENDS)
    signed = frame.astype(np.int16) - 2048
    assert xa.measure_lumen(signed, ENDS).stenosis_percent == pytest.approx(50, abs=5)


def test_nothing_is_measured_under_covered_text():
    run = replace(case([narrowed((128, 0.5))]).run, covered_boxes_override=((70, 120, 90, 140),))
    lumen = xa.measure_lumen(run, ENDS)
    assert np.isnan([lumen.stenosis_percent, lumen.diameter[lumen.index_near((80, 128))]]).all()
    assert lumen.reason == f"not measurable here: {lumen_fit.HIDDEN}"


def test_percent_needs_no_spacing_but_millimetres_do():
    lumen = xa.measure_lumen(255 - narrowed((128, 0.5)), ENDS, bright_contrast=True)
    assert lumen.stenosis_percent == pytest.approx(50, abs=5)
    assert np.isnan([lumen.minimal_diameter_mm, *lumen.diameter_mm]).all()


def test_oblong_pixels_give_the_same_millimetres():
    frame = narrowed((128, 0.5)).repeat(2, axis=0)
    lumen = xa.measure_lumen(frame, np.multiply(ENDS, (2, 1)), (SPACING_MM / 2, SPACING_MM))
    assert lumen.reference_diameter_mm == pytest.approx(3, abs=0.15)


def test_several_lesions_are_listed_worst_first():
    lumen = xa.measure_lumen(narrowed((80, 0.4), (175, 0.65)), ENDS, SPACING_MM)
    assert [x.stenosis_percent for x in lumen.lesions] == pytest.approx([65, 40], abs=5)


def test_a_branch_makes_no_lesion_and_no_false_reference():
    lumen = xa.measure_lumen(narrowed(branch_at=128), ENDS, SPACING_MM)
    assert lumen.diameter_mm == pytest.approx(3, abs=0.3)
    assert np.isfinite(lumen.walls).all()
    assert lumen.stenosis_percent < 12
    assert lumen.reference_diameter_mm == pytest.approx(3, abs=0.1)


def test_an_occlusion_is_reported_as_one():
    lumen = xa.measure_lumen(narrowed((128, 1.0), (134, 1.0)), ENDS, SPACING_MM)
    assert (lumen.is_occluded, lumen.stenosis_percent) == (True, 100)


def test_background_has_no_diameter():
    lumen = xa.measure_lumen(narrowed()[100:], [(30, 25), (30, 230)], SPACING_MM)
    assert np.isnan(lumen.stenosis_percent)
    assert all(lumen.reasons) and np.isnan(lumen.diameter).all()
    assert lumen.reason == f"not measurable here: {lumen_fit.NO_VESSEL}"


def test_a_trace_from_one_vessel_to_another_is_no_occlusion():
    rows = np.arange(0, 256, 0.25)
    first, second = (np.c_[rows, column + 12 * np.sin(rows / 40)] for column in (100, 170))
    lumen = xa.measure_lumen(drawn((first, 11), (second, 11)), [first[200], second[800]])
    assert np.isnan(lumen.stenosis_percent) and "not measurable here" in lumen.reason


def test_no_stenosis_is_read_before_the_agent_arrives(real_data):
    rng = np.random.default_rng(0)
    for path in xa.find_runs(real_data / "runs")[::3]:
        lumen = xa.measure_lumen(xa.read_run(path).frames[0], rng.uniform(120, 400, (3, 2)))
        assert np.isnan(lumen.stenosis_percent) and lumen.reason


def test_tables_have_every_lesion_and_say_where_there_is_no_number():
    healthy = [np.add(AXIS, [row, 0]) for row in (-100, -65, -30, 5)]
    frame = drawn(
        *((axis, 10) for axis in healthy),
        (np.add(AXIS, [40, 0]), 12 * (1 - 0.7 * bump(160, 12))),
        (np.add(AXIS, [75, 0]), 12 * (1 - 0.4 * bump(160, 12))),
        shape=(300, 320),
    )
    traces = [measured_along(axis[100:1200]) for axis in healthy]
    traces += [measured_along(np.add(AXIS[450:850], [row, 0])) for row in (40, 75, 130)]
    run = case([frame], *traces)
    columns = vessel_columns(run, 0, "all")
    assert columns["stenosis_low_percent"] < 70 < columns["stenosis_high_percent"]
    listed = [float(part.strip("% ")) for part in columns["all_stenoses"].split(",")]
    assert len(listed) == 6 and listed[:2] == pytest.approx([70, 40], abs=6)
    assert "1 more place is not measurable here" in columns["lumen_note"]
    *_, last = rows = finding_rows(run)
    assert len(rows) == 7 and last["stenosis_percent"] is None
    assert last["lumen_note"].startswith("not measurable here: ")


def test_a_trace_that_mends_a_mask_is_in_no_table():
    run = case([narrowed((128, 0.5))], TRACE.but(mends_mask=True, serves_both=False))
    assert not finding_rows(run) and vessel_columns(run, 0, "all")["stenosis_percent"] is None


def test_walls_can_be_dragged_where_nothing_was_measured():
    run = case([narrowed(diameter_px=0)])
    lumen = run.lumen(0, TRACE)
    for row in (84, 76):
        lumen = run.lumen(0, TRACE.but(lumen=lumen.with_wall_through(np.array([row, 128.0]))))
    assert lumen.diameter_mm[lumen.index_near((80, 128))] == pytest.approx(2, abs=0.1)
    assert np.isnan(lumen.stenosis_percent)


def test_dragging_a_wall_the_ends_and_the_reference():
    run = case([narrowed((128, 0.5))])
    lumen = run.lumen(0, TRACE)
    (lesion,) = lumen.lesions

    def corrected(corrections):
        return run.lumen(0, TRACE.but(lumen=corrections))

    assert corrected(
        lumen.with_wall_through(np.array([81.0, 128]))
    ).minimal_diameter_mm == pytest.approx(1, abs=0.1)
    longer = lumen.with_stretch("lesions", (lesion.first, lesion.last), (70, 130))
    assert corrected(longer).lesion_length_mm == pytest.approx(lumen.along[60], abs=0.01)
    inside = (lesion.narrowest - 4, lesion.narrowest + 4)
    assert corrected(lumen.with_stretch("references", inside, inside)).stenosis_percent < 10
    assert corrected(lumen.with_reference_around(lesion)).stenosis_percent == pytest.approx(
        50, abs=5
    )


@pytest.mark.parametrize("noise", [1.5, 8])
@pytest.mark.parametrize("pull_px", [-2, -0.2, 0.2, 2])
def test_dragging_a_wall_never_narrows_a_margin(noise, pull_px):
    run = case([narrowed((128, 0.5), noise=noise)])
    lumen = run.lumen(0, TRACE)
    at = lumen.lesions[0].narrowest
    wall = lumen.walls[0, at] + (pull_px, 0)
    edited = run.lumen(0, TRACE.but(lumen=lumen.with_wall_through(wall)))
    # The reference's part of a margin goes with the width, which the drag changes.
    assert (
        edited.calibre.margins[:, at] >= lumen.calibre.margins[:, at] - 0.004 * abs(pull_px)
    ).all()
    assert np.isfinite(edited.stenosis_percent)


def test_a_lesion_is_followed_while_the_vessel_is_filled(tmp_path):
    frames = [np.roll(narrowed((128, 0.5), seed=i), (3 * i, 2 * i), (0, 1)) for i in range(5)]
    run = case([*frames, narrowed(diameter_px=0)])
    lumen = run.lumen(0, TRACE)
    beat = follow_lesion(run, 0, lumen, lumen.lesions[0])
    assert list(beat.lesions) == [0, 1, 2, 3, 4]
    assert beat.median_and_sd("stenosis_percent") == pytest.approx((50, 1), abs=4)
    write_lesion_page(tmp_path / "page.svg", run.run, 0, lumen, lumen.lesions[0], beat)
    page = (tmp_path / "page.svg").read_text("utf-8")
    assert "5 frames" in page and run.run.run_id in page and "Doe Jane" not in page


def test_the_command_reports_the_lesion_and_its_correction(tmp_path):
    np.save(tmp_path / "run.npy", np.stack([narrowed((128, 0.5), seed=i) for i in range(2)]))
    run = xa.read_run(tmp_path / "run.npy")
    empty, dragged = Annotations.empty(run), TRACE.lumen.model_copy(update={"walls": ((81, 128),)})
    frames = {
        0: FrameAnnotation(traces=(TRACE,)),
        1: FrameAnnotation(traces=(TRACE.but(lumen=dragged),)),
    }
    Store(run).save(empty, empty.with_frames(frames))
    assert not main(
        ["measure", str(run.path), "--spacing-mm", "0.25", "-o", str(tmp_path / "a.csv")]
    )
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    rows = [row for row in rows if row["layer"] == "original"]
    assert [row["lumen_corrected"] for row in rows] == ["false", "true"]
    assert [float(row["stenosis_percent"]) for row in rows] == pytest.approx([50, 67], abs=5)


def test_a_step_down_to_a_thin_branch_is_no_lesion_but_a_waist_is():
    def widens_again(diameters):
        lumen = xa.measure_lumen(drawn((AXIS, diameters)), on_axis(60, 260))
        lesion = lumen.lesions[0]
        return ProposedLesion((0, 0), None, "RCA", "2", 0.6, AXIS, lumen, lesion).widens_again

    waist, branch = 13 * (1 - 0.6 * bump(160, 14)), 9 - 4 * np.tanh((COLUMNS - 160) / 8)
    assert widens_again(waist) and not widens_again(branch)


def test_a_proposal_lists_its_own_lesion_and_only_significant_others():
    run = case([narrowed((60, 0.33), (128, 0.42), (195, 0.65))])
    proposed = TRACE.but(proposed_by="a finder", labels=(LesionLabel(place=(80, 128)),))
    assert len(run.lumen(0, TRACE).lesions) == 3
    listed = [lesion.stenosis_percent for lesion in run.lumen(0, proposed).lesions]
    assert listed == pytest.approx([65, 42], abs=5)
