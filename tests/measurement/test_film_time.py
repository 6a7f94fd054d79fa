"""Flow in films that lack frames, repeat them, or hold two injections."""

from functools import cache

import numpy as np
import pytest
from built_files import write_images
from films import with_bars, write_film
from still_scenes import ANATOMY, SPACING_MM, TUBES, X_MM

import napari_xa_layers as xa
from napari_xa_layers.measurement.flow.table import flow_sentences
from napari_xa_layers.vessels.flow import passage

VELOCITY = 110.0


@cache
def phantom(velocity=VELOCITY, count=26, at_s=0.2):
    return xa.make_phantom(
        size_px=256, frame_count=count, injection_at_s=at_s, velocity_mm_per_s=velocity
    )


def frames():
    return np.asarray(phantom().run.frames)


def flow_of(run, scene=None, index=25, frame=None, shift=(0, 0)):
    points = (scene or phantom()).artery_px("LAD", index)[[15, 130, 250, 360]] + shift
    return xa.measure_flow(run, points, run.frame_count - 1 if frame is None else frame)


@cache
def whole():
    return flow_of(phantom().run)


def assert_holds_truth(flow, velocity=VELOCITY):
    low, high = flow.velocity_range_mm_per_s
    assert low < velocity < high and flow.velocity_mm_per_s == pytest.approx(velocity, rel=0.15)


def test_gaps_in_a_folder_are_gaps_in_time_and_widen_the_range(tmp_path):
    for at, path in enumerate(write_images(tmp_path, frames(), first=1)):
        if at in (6, 7, 8, 11):
            path.unlink()
    flow = flow_of(xa.read_run(tmp_path, phantom().spacing_mm, 15))
    assert_holds_truth(flow)
    assert np.ptp(flow.transit_range_ms) > 1.5 * np.ptp(whole().transit_range_ms)
    assert np.isnan(flow.timi_frame_count) and flow.reason == passage.NO_FIRST_FRAME
    assert flow.columns()["rate_source"] == "as given by the user"


def test_a_passage_that_lies_in_a_gap_has_no_velocity(tmp_path):
    for path in write_images(tmp_path, frames())[5:16]:
        path.unlink()
    flow = flow_of(xa.read_run(tmp_path, phantom().spacing_mm, 15))
    assert np.isnan(flow.velocity_mm_per_s) and flow.reason == passage.GAPS


def test_a_slowed_film_with_bars_and_dropped_frames_takes_the_users_rate(tmp_path):
    kept = np.delete(np.arange(26), [8, 9, 13])
    path = write_film(tmp_path / "a.mp4", with_bars(frames()[kept], 0), rate=5, places=kept)
    played = flow_of(xa.read_run(path, phantom().spacing_mm), shift=(0, 100))
    assert "5 frames/s, as the film plays" in " ".join(flow_sentences(played))
    corrected = type(played)(played.run.with_frame_rate(15), played.saved, played.passage)
    assert_holds_truth(corrected)
    assert "15 frames/s, as given by the user" in " ".join(flow_sentences(corrected))


@pytest.mark.parametrize("rate", [25, 30])
def test_repeated_frames_count_once(tmp_path, rate):
    shown = np.arange(26 * rate // 15) * 15 // rate
    run = xa.read_run(write_film(tmp_path / "a.mp4", frames()[shown], rate), phantom().spacing_mm)
    assert shown[run.new_frames].tolist() == list(range(26))
    flow = flow_of(run)
    assert_holds_truth(flow)
    assert flow.timi_step == pytest.approx(2, rel=0.03)
    # At 25 frames/s an exposure lasts one frame or two, so the counts are compared in exposures.
    exposures = shown[flow.last_frame] - shown[flow.first_frame]
    assert abs(exposures - (whole().last_frame - whole().first_frame)) <= 1
    assert flow.timi_frame_count == pytest.approx((flow.last_frame - flow.first_frame) * 30 / rate)
    assert {flow.first_frame, flow.last_frame} <= set(run.new_frames)


def test_the_injection_of_the_traced_frame_is_timed_and_mapped():
    fast = phantom(200.0, 46, 2.0)
    stack = np.concatenate([frames(), fast.run.frames[26:]])
    run = xa.read_run(stack, phantom().spacing_mm, 15)
    assert_holds_truth(flow_of(run, frame=25))
    second = flow_of(run, fast, 45)
    assert_holds_truth(second, 200)
    assert second.first_frame >= 30 and second.curve(-1).arrival_ms > 2000
    assert xa.arrival_map(run, 45).limits[0] > 2000


def test_the_time_to_peak_is_that_of_the_frames_injection():
    times = np.arange(40)[:, None, None] - X_MM / 40
    bolus = np.exp(-0.5 * ((times - 10) / 2) ** 2) + 0.7 * np.exp(-0.5 * ((times - 28) / 2) ** 2)
    noise = np.random.default_rng(0).normal(0, 1, (40, *ANATOMY.shape))
    run = xa.read_run(ANATOMY * np.exp(-TUBES[6] * bolus) + noise, SPACING_MM, 1)
    for frame, peak_s in ((None, 10), (12, 10), (30, 28)):
        peaks = xa.time_to_peak_map(run, stands_still=True, frame=frame)
        assert np.nanmedian(peaks.values) / 1000 == pytest.approx(peak_s + X_MM.mean() / 40, abs=1)
