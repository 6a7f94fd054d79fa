"""Tracking clicked points, and the motion made from them."""

import numpy as np
import pytest
from motion_scenes import as_run, breathing_shifts, diaphragm_frames

import napari_xa_layers as xa
from napari_xa_layers.separation.motion.landmarks import Landmark, motion_of, track_landmark

SHIFTS = breathing_shifts(16, 7, 10)
APEX = np.array([52.8, 48])


def test_a_point_is_followed_both_ways_from_its_frame():
    run = as_run(diaphragm_frames(SHIFTS), spacing_mm=0.6)
    track = track_landmark(run, {6: tuple(APEX + SHIFTS[6])}).track_px
    assert np.abs(track - APEX - SHIFTS).max() < 1.5


def test_fine_and_oblong_pixels_are_tracked_in_their_own_units():
    frames = diaphragm_frames(SHIFTS).repeat(2, axis=1).repeat(3, axis=2)
    truth = (APEX + SHIFTS) * (2, 3)
    run = as_run(frames, spacing_mm=(0.3, 0.2))
    assert np.abs((track_landmark(run, {0: tuple(truth[0])}).track_px - truth) / (2, 3)).max() < 1.5


def test_a_vessel_that_sweeps_past_does_not_carry_the_point_away():
    frames = diaphragm_frames(SHIFTS)
    for index, frame in enumerate(frames):
        frame[:, 20 + 4 * index : 25 + 4 * index] //= 2
    track = track_landmark(as_run(frames, spacing_mm=0.6), {0: tuple(APEX)}).track_px
    assert np.abs(track - APEX - SHIFTS)[:, 0].max() < 2


def test_a_point_on_a_wire_follows_the_wire():
    frames = diaphragm_frames(np.zeros((8, 2)))
    for index, frame in enumerate(frames):
        frame[:20, 30 + 3 * index : 33 + 3 * index] //= 2
    track = track_landmark(as_run(frames, spacing_mm=0.6), {0: (18, 31)}).track_px
    np.testing.assert_allclose(track, [(18, 31 + 3 * index) for index in range(8)], atol=1.5)


def test_one_correction_mends_a_track_that_was_lost_at_a_jump():
    shifts = SHIFTS.copy()
    shifts[5:, 0] += 32
    run = as_run(diaphragm_frames(shifts, (130, 96)), spacing_mm=0.6)
    truth = shifts + np.array([71.5, 48])
    pins = {1: tuple(truth[1])}
    assert np.abs(track_landmark(run, pins).track_px - truth).max() > 3
    mended = track_landmark(run, pins | {13: tuple(truth[13])}).track_px
    assert np.abs(mended - truth).max() < 1.5
    np.testing.assert_array_equal(mended[[1, 13]], truth[[1, 13]])


def test_a_point_rests_in_blank_frames_and_must_lie_in_the_run():
    run = as_run(np.zeros((4, 9, 9), np.uint8))
    np.testing.assert_allclose(track_landmark(run, {2: (0, 8)}).track_px, [(0, 8)] * 4, atol=1e-6)
    for pins in ({}, {4: (1, 1)}, {0: (9, 1)}, {0: (np.nan, 1)}):
        with pytest.raises(xa.InputError, match="landmark"):
            track_landmark(run, pins)


@pytest.mark.parametrize(
    "points", [[(30, 30)], [(30, 30), (30, 30)], [(10, 10), (20, 20), (40, 40)]]
)
def test_landmarks_that_move_together_shift_the_layer(points):
    motion = motion_of([Landmark({}, SHIFTS + point) for point in points], (64, 80))
    for index, shift in enumerate(SHIFTS - SHIFTS.mean(axis=0)):
        assert np.abs(motion.dense(index) + shift[:, None, None]).max() < 1e-3


def test_landmarks_that_move_differently_bend_the_layer():
    tracks = [np.array([(32 - reach, x), (32 + reach, x)]) for reach, x in ((2, 8), (6, 56))]
    down = motion_of([Landmark({}, track) for track in tracks], (65, 65)).dense(1)[0]
    assert (down[34, 8], down[38, 56]) == pytest.approx((-2, -6), abs=0.3)
    assert down.min() > -6.1 and down.max() < -1.9
