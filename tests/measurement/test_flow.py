"""Flow on the phantom, whose velocity is known, and the reasons for giving no number."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from cohorts import read_csv
from scipy import ndimage
from still_scenes import ANATOMY, ROWS_MM, SPACING_MM, TUBES, X_MM

import napari_xa_layers as xa
from napari_xa_layers.annotation.flow_editing import with_flow_replaced
from napari_xa_layers.cli import main
from napari_xa_layers.core.record import LastSeparation
from napari_xa_layers.measurement.flow.time_curve import TimeCurve
from napari_xa_layers.vessels.flow import passage
from napari_xa_layers.vessels.paths import lengths_along


@cache
def phantom(**settings):
    return xa.make_phantom(**{"size_px": 256, "frame_count": 26, "injection_at_s": 0.2} | settings)


def clicks(scene, index=25):
    return scene.artery_px("LAD", index)[[15, 130, 250, 360]]


@cache
def flow_in(**settings):
    return xa.measure_flow(phantom(**settings).run, clicks(phantom(**settings)), 25, vessel="LAD")


@pytest.mark.parametrize("velocity", [110.0, 220.0])
def test_the_phantoms_velocity_and_count_are_found(velocity):
    flow = flow_in(velocity_mm_per_s=velocity)
    low, high = flow.velocity_range_mm_per_s
    assert flow.velocity_mm_per_s == pytest.approx(velocity, rel=0.12)
    assert low < velocity < high and flow.reason == ""
    assert flow.timi_step == pytest.approx(2)
    # The count starts beyond the catheter, and ends when the first faint agent is at the landmark.
    assert -6 < flow.timi_frame_count - 30 * flow.length_mm / velocity < 2
    assert flow.corrected_timi_frame_count == pytest.approx(flow.timi_frame_count / 1.7)


def test_the_artery_is_followed_and_its_curve_rises_when_the_agent_comes():
    flow, scene = flow_in(velocity_mm_per_s=110.0), phantom(velocity_mm_per_s=110.0)
    for index in range(8, 26):
        truth, near_half = scene.artery_px("LAD", index), flow.courses[index, :20]
        assert np.hypot(*(near_half[:, None] - truth).T).min(axis=0).max() < 2
    section = flow.section_near(scene.artery_px("LAD", 25)[250])
    # Half of the phantom's agent is there 15 mm behind its front.
    half_ms = 200 + 1000 * (250 * scene.spacing_mm / 2 + 15) / 110
    curve = flow.curve(section)
    assert (flow.arrival_ms[section], curve.arrival_ms) == pytest.approx([half_ms] * 2, abs=70)
    assert abs(curve.baseline) < 0.2 * curve.peak and np.isnan(curve.washout_ms)


def test_the_users_frames_outrank_the_proposed_ones():
    scene, proposed = phantom(velocity_mm_per_s=220.0), flow_in(velocity_mm_per_s=220.0)
    measure = partial(xa.measure_flow, scene.run, clicks(scene), 25, vessel="LAD")
    flow = measure(first_frame=np.int64(2), last_frame=20)
    assert flow.timi_frame_count == pytest.approx(36) and flow.columns()["frames_corrected"]
    assert flow.velocity_mm_per_s == proposed.velocity_mm_per_s
    for frames, words in (({"first_frame": 24}, "come after"), ({"last_frame": 26}, "last_frame=")):
        with pytest.raises(xa.InputError, match=words):
            measure(**frames)


def test_a_count_needs_a_rate_but_no_spacing():
    scene, known = phantom(velocity_mm_per_s=220.0), flow_in(velocity_mm_per_s=220.0)
    flow = xa.measure_flow(scene.run.frames, clicks(scene), frame=25, frames_per_s=7.5, vessel="")
    assert flow.timi_step == pytest.approx(4) and "spacing" in flow.reason
    assert flow.timi_frame_count == pytest.approx(2 * known.timi_frame_count)
    assert np.isnan([flow.velocity_mm_per_s, flow.corrected_timi_frame_count]).all()
    timeless = replace(known, run=replace(known.run, times_ms=None))
    assert "frame rate" in timeless.reason and timeless.first_frame == known.first_frame
    assert np.isnan([timeless.timi_frame_count, timeless.transit_ms, *timeless.arrival_ms]).all()


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"injection_at_s": -3.0}, passage.STARTS_FILLED),
        ({"agent_share": 0.0}, passage.NEVER_FILLS),
        ({"velocity_mm_per_s": 3000.0}, passage.TOO_FAST),
        ({"velocity_mm_per_s": 45.0}, passage.NEVER_FILLS),
        ({"velocity_mm_per_s": 45.0, "seed": 1}, passage.NEVER_FILLS),
    ],
)
def test_what_cannot_be_timed_has_a_reason(settings, reason):
    flow = flow_in(**settings)
    assert flow.reason == reason
    assert np.isnan([flow.velocity_mm_per_s, flow.timi_frame_count]).all()


def test_a_trace_upstream_or_out_of_view_gives_no_number():
    scene = phantom(velocity_mm_per_s=110.0)
    upstream = xa.measure_flow(scene.run, clicks(scene)[::-1], 25)
    assert np.isnan(upstream.velocity_mm_per_s) and "stream" in upstream.reason
    # The table moves, and the artery's far half only comes into view once it is full.
    shifts = np.clip(16 * (25 - np.arange(26)), 0, 110)
    pairs = zip(scene.run.frames, shifts, strict=True)
    frames = np.stack([ndimage.shift(f, (0, by), order=0, mode="nearest") for f, by in pairs])
    panned = xa.measure_flow(replace(scene.run, frames=frames), clicks(scene), 25)
    assert panned.reason == passage.OUT_OF_VIEW and np.isnan(panned.timi_frame_count)


@pytest.mark.parametrize("count", [1, 3])
def test_tiny_runs_and_traces_have_a_reason_and_bad_input_raises(count):
    scene = phantom(injection_at_s=-3.0)
    frames, (start, *_, end) = scene.run.frames[-count:], clicks(scene)
    for points in ([start, end], [start, start]):
        assert passage.TOO_FEW_FRAMES in xa.measure_flow(frames, points, count - 1).reason
    for points, frame in (([start], 0), ([start, (-5, 0)], 0), ([start, end], 9), ("aorta", 0)):
        with pytest.raises(xa.InputError):
            xa.measure_flow(frames, points, frame)


def test_the_arrival_map_gets_later_downstream():
    scene = phantom(velocity_mm_per_s=110.0)
    times, course = xa.arrival_map(scene.run, 25), scene.artery_px("LAD", 25)[130:380:40]
    true_ms = 1000 * lengths_along(course) * scene.spacing_mm / 110
    found_ms = times.values[tuple(np.rint(course).astype(int).T)]
    np.testing.assert_allclose(found_ms - found_ms[0], true_ms, atol=110)
    assert times.unit == "ms" and np.isnan(times.values[0, -1])
    with pytest.raises(xa.InputError, match="starts with agent"):
        xa.arrival_map(phantom(injection_at_s=-3.0).run)


def test_time_to_peak_follows_a_bolus_through_still_anatomy():
    peaks = 9 + X_MM / 20
    bolus = np.exp(-0.5 * ((np.arange(26)[:, None, None] - peaks) / 2) ** 2)
    frames = ANATOMY * np.exp(-TUBES[6] * bolus) + np.random.default_rng(0).normal(
        0, 1, bolus.shape
    )
    run = xa.Run(frames, xa.Calibration.typed(SPACING_MM), bright_contrast_override=False)
    case = xa.Case(run.with_frame_rate(4))
    case = case.with_annotations(case.annotations.but(last_separation=LastSeparation(method="dsa")))
    times, inside = xa.time_to_peak_map(case).values, TUBES[6] > 0.25
    assert np.percentile(np.abs(times - 250 * peaks)[inside], 90) < 100
    assert np.isnan(times[round(ROWS_MM[25] / SPACING_MM) :]).mean() > 0.99
    with pytest.raises(xa.InputError, match="stands still"):
        xa.time_to_peak_map(phantom(velocity_mm_per_s=110.0).run)


def test_a_region_moves_with_the_heart_and_leaves_out_the_arteries():
    scene, region = phantom(velocity_mm_per_s=220.0), np.zeros((256, 256), bool)
    row, column = np.rint(scene.stenosis_px(25)).astype(int)
    region[row - 20 : row + 20, column - 20 : column + 20] = True
    curve = xa.region_curve(scene.run, region, 25)
    moves = [scene.stenosis_px(index) - scene.stenosis_px(25) for index in range(12, 26)]
    assert np.abs(moves).max() > 4 and np.abs(curve.shifts[12:] - moves).max() < 3
    empty = phantom(agent_share=0.0).run.frames
    assert scene.run.frames[25][region].mean() < empty[25][region].mean() - 2
    assert curve.values[25] == pytest.approx(empty[25][region].mean(), abs=1.5)
    assert np.nanstd(curve.values) < 2


def test_a_curves_figures():
    run = xa.Run(np.zeros((80, 32, 32))).with_frame_rate(10)
    curve = TimeCurve(run, 100 - np.interp(np.arange(80), [10, 30, 70], [0, 20, 0]), 8, sign=-1)
    assert (curve.baseline, curve.peak) == pytest.approx((100, 80), abs=0.5)
    times_ms = curve.arrival_ms, curve.time_to_peak_ms, curve.washout_ms
    assert times_ms == pytest.approx((2000, 1000, 2000), abs=50)
    assert (curve.rise_per_s, curve.fall_per_s) == pytest.approx((-10, 5), rel=0.05)
    noise = replace(curve, values=np.random.default_rng(0).normal(100, 1, 80))
    assert np.isnan(noise.peak) and "noise" in noise.describe()


def test_end_diastole_is_estimated_where_the_phantom_starts_to_contract():
    scene = phantom(frame_count=40, injection_at_s=-3.0, breathing_mm=0.0)
    frames, is_estimated = xa.end_diastolic_frames(scene.run)
    sizes = np.array([scene.artery_px("LAD", index).std(axis=0).sum() for index in range(40)])
    at_rest = sizes > sizes.max() - 1e-6
    last_at_rest = np.flatnonzero(at_rest[:-1] & ~at_rest[1:])
    assert is_estimated and len(frames) >= 2
    assert np.abs(np.subtract.outer(frames, last_at_rest)).min(axis=1).max() <= 1
    assert xa.end_diastolic_frames(phantom(heartbeat=0.0, injection_at_s=-3.0).run).frames == []


def test_end_diastole_meets_the_ecg_of_a_real_cine(real_data):
    run = xa.read_run(real_data / "dicom/real/cine_coronary_96_frames_jpeg_baseline.dcm")
    assert not xa.end_diastolic_frames(run).is_estimated
    assert xa.end_diastolic_frames(replace(run, ecg=None)).frames == pytest.approx([52, 76], abs=3)


def test_an_artery_keeps_to_its_catheter_while_others_fill_first(real_data):
    run = xa.read_run(real_data / "smooth-patient" / "LAO42CAU23.mp4")
    flow = xa.measure_flow(run, "LCx")
    assert flow.first_frame == pytest.approx(11, abs=2)  # model-labelled
    assert np.abs(flow.path[0] - flow.saved.trace.path[0]).max() < 4
    assert np.abs(flow.courses[8:25, 0] - flow.path[0]).max() < 0.1 * max(run.frame_shape)


def flow_in_a_tube(frames_and_columns):
    """A still artery at 5 frames/s, whose front passes these columns in these frames."""
    rows, columns = np.indices((128, 256))
    tube = 0.3 * np.exp(-(((rows - 64 - 9 * np.sin(columns / 22)) / 3.5) ** 2))
    fronts = np.interp(range(24), *np.transpose(frames_and_columns))
    frames = np.array([150 * (1 - tube * (columns < front)) for front in fronts])
    frames += np.random.default_rng(0).normal(0, 1, frames.shape)
    points = [(64 + 9 * np.sin(column / 22), column) for column in (20, 128, 236)]
    return xa.measure_flow(frames, points, 23, 0.4, 5, vessel="LAD", bright_contrast=False)


def test_slow_flow_is_counted_but_a_stalled_injection_is_not():
    assert flow_in_a_tube([(2, 0), (20, 256)]).timi_frame_count == pytest.approx(90, abs=12)
    stalled = flow_in_a_tube([(2, 0), (5, 140), (14, 160), (20, 256)])
    assert stalled.reason == passage.STALLS and stalled.first_frame == 3
    assert np.isnan([stalled.timi_frame_count, stalled.velocity_mm_per_s]).all()
    assert replace(stalled, saved=stalled.saved.but(last_frame=19)).timi_frame_count == 96
    # In a film that plays in slow motion, the same pause is only a systole.
    assert replace(stalled, run=stalled.run.with_frame_rate(30)).reason == ""


def test_a_faint_artery_is_kept_where_a_dark_one_crosses_it():
    scene, rng = phantom(size_px=384, velocity_mm_per_s=220.0), np.random.default_rng(0)
    rows, columns = np.indices(scene.run.frame_shape)
    along = np.arange(70, 320)

    def axis(index, columns):
        return 190 + 12 * np.sin(index / 2) + 0.3 * (columns - 190) + 9 * np.sin(columns / 22)

    # It moves in its own way, and fills in 10 frames from left to right.
    frames = [
        frame * (1 - 0.1 * np.exp(-(((rows - axis(index, columns)) / 3.5) ** 2)) * is_filled)
        for index, frame in enumerate(scene.run.frames)
        for is_filled in [(columns > 50) & (columns < 70 + 25 * (index - 3))]
    ]
    run = replace(scene.run, frames=np.array(frames) + rng.normal(0, 1, np.shape(frames)))
    truth = np.c_[axis(25, along), along]
    flow = xa.measure_flow(run, truth[[0, 60, 125, 190, -1]], 25, vessel="")
    assert np.abs(flow.path[:, 0] - axis(25, flow.path[:, 1])).max() < 4
    assert flow.transit_ms == pytest.approx(10 * 1000 / 15, rel=0.07)


def test_measure_points_to_the_command_for_flow(tmp_path, capsys):
    scene = phantom(velocity_mm_per_s=220.0)
    np.save(tmp_path / "run.npy", scene.run.frames)
    work = xa.open_case(tmp_path / "run.npy").annotations
    saved = flow_in(velocity_mm_per_s=220.0).saved
    with_flow_replaced(work, 25, saved.id, saved).save(tmp_path / "work.json")
    command = ["measure", str(tmp_path / "run.npy"), "-o", str(tmp_path / "contrast.csv")]
    assert main([*command, "--annotations", str(tmp_path / "work.json")]) != 0
    assert "xa-layers flow" in capsys.readouterr().err


def test_the_command_writes_a_table_curves_and_pictures(tmp_path, capsys):
    scene = phantom(velocity_mm_per_s=220.0)
    np.save(tmp_path / "Smith.npy", scene.run.frames)
    command = ["flow", str(tmp_path / "Smith.npy"), "-o", str(tmp_path / "out"), "--frame", "25"]
    command += ["--spacing-mm", str(scene.spacing_mm), "--frames-per-s", "15", "--vessel", "LAD"]
    command += ["--maps", "--points", *(f"{row:.0f},{column:.0f}" for row, column in clicks(scene))]
    assert main(command) == 0
    (row,) = read_csv(tmp_path / "out/flow.csv")
    assert (row["kind"], row["vessel"], row["timi_step"]) == ("flow", "LAD", "2")
    assert float(row["velocity_mm_per_s"]) == pytest.approx(220, rel=0.12)
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"flow.csv", "flow-1.csv", "flow-1.png", "arrival.png", "arrival.tif"}
    printed = capsys.readouterr().out
    assert "foreshortened" in printed and "Smith" not in printed
