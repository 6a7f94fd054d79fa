"""Masks, filling and lesions through a run."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from tubes import beating_run, distances_px, lower, mask_along, picture, upper

import napari_xa_layers as xa
from napari_xa_layers.core.kernels import THREADS_VARIABLE
from napari_xa_layers.vessels.devices.run_devices import RunDevices
from napari_xa_layers.vessels.lesions.proposals import worth_listing
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.finder import Detection
from napari_xa_layers.vessels.segmentation.masks import Agreement
from napari_xa_layers.vessels.tracking.motion import VesselMotion
from napari_xa_layers.vessels.tracking.steady_mask import steady_lumen


@cache
def phantom(stenosis=0.7):
    return xa.make_phantom(frame_count=8, frames_per_s=7.5, injection_at_s=-2, stenosis=stenosis)


def test_the_tracker_follows_a_beating_tree():
    finder = VesselFinder(phantom().run)
    for index in range(7):
        before, after = (phantom().artery_px("LAD", i)[::20] for i in (index, index + 1))
        for near in (None, before):
            motion = VesselMotion.between(
                finder.detection(index), finder.detection(index + 1), near
            )
            assert np.median(np.hypot(*(motion.moved(before) - after).T)) < 3


def test_a_runs_masks_are_each_frames_own_and_the_same_on_any_number_of_cores(monkeypatch):
    run = beating_run()
    masks = xa.find_vessels(run)
    assert (masks.shape, masks.dtype) == (run.frames.shape, bool)
    assert not masks[:3].any()
    for index in range(3, 12):
        assert Agreement.of(masks[index], xa.find_vessels(run, frame=index)).dice > 0.95
    monkeypatch.setenv(THREADS_VARIABLE, "3")
    assert np.array_equal(xa.find_vessels(run.frames), masks)


def detection(shift, gap_logit=8, has_speck=False):
    """A cross of vessels, with a stretch that is less sure than the rest."""
    vessel = np.full((200, 200), -8, np.float32)
    vessel[98:103, 20:180] = vessel[30:170, 48:53] = 8
    vessel[98:103, 85:100] = gap_logit
    vessel[20:25, 140:160] = 5 if has_speck else -8
    vessel = np.roll(vessel, shift, (0, 1))
    return Detection(vessel.shape, -vessel, vessel, np.full_like(vessel, -8))


@pytest.mark.parametrize(("gap_logit", "piece_count"), [(-1.5, 1), (-8, 2)])
def test_neighbours_close_a_doubtful_gap_but_no_plain_one(gap_logit, piece_count):
    found = detection((0, 0), gap_logit, has_speck=True)
    before, after = detection((9, -6)), detection((-7, 12))
    motions = VesselMotion.between(found, before).reversed(), VesselMotion.between(after, found)
    mask = steady_lumen(found, [*zip((before, after), motions, strict=True)])
    assert ndimage.label(found.lumen(), np.ones((3, 3)))[1] == 3
    assert ndimage.label(mask, np.ones((3, 3)))[1] == piece_count


def test_filling_rises_with_the_agent():
    run = xa.make_phantom(frame_count=8, frames_per_s=4).run
    scores = xa.filling_scores(run)
    assert scores[:3].max() < 0.1 < scores[4] < scores[7]
    assert scores.max() == 1
    assert {6, 7} <= set(VesselFinder(run).filled_frames()) <= {4, 5, 6, 7}
    assert not VesselFinder(replace(run, frames=run.frames[:3], times_ms=None)).filled_frames()


def test_a_removed_vessel_stays_removed_both_ways():
    finder = VesselFinder(beating_run())
    corrected = finder.lumen_mask(7)
    corrected[95:] = False
    carried = finder.carried_masks(7, corrected, 5)
    assert list(carried) == [2, 3, 4, 5, 6, 8, 9, 10, 11]
    assert not carried.pop(2).any()
    for index, mask in carried.items():
        assert mask[mask_along(upper(index))].mean() > 0.9
        assert not mask[mask_along(lower(index))].any()


def test_an_added_vessel_moves_along_until_it_fades(monkeypatch):
    finder = VesselFinder(beating_run())
    proposed = finder.lumen_mask
    monkeypatch.setattr(finder, "lumen_mask", lambda i: proposed(i) & (np.arange(160) < 100))
    carried = finder.carried_masks(5, proposed(5), 3)
    assert not carried.pop(2).any()
    for index, mask in carried.items():
        assert mask[mask_along(upper(index))].mean() > 0.85
        assert distances_px(np.argwhere(mask), np.vstack([upper(index), lower(index)])).max() < 10


def test_a_lesion_that_lasts_is_listed_once_in_a_frame_that_shows_it():
    (lesion,) = xa.find_lesions(phantom().run)
    assert np.hypot(*(lesion.position - phantom().stenosis_px(lesion.frame))) < 8
    assert lesion.stenosis_percent == pytest.approx(70, abs=12)
    assert lesion.artery == "LAD"
    assert lesion.frame in lesion.seen_in
    assert len(lesion.seen_in) >= 4


def test_a_narrowing_that_two_suspects_share_is_listed_once():
    frames = phantom().run.frames
    surer, again = (xa.find_tree(phantom().run, frame=at).lesions[0] for at in (2, len(frames) - 1))
    surer, shift = replace(surer, confidence=2.0), np.subtract(again.position, surer.position)
    assert worth_listing([again, surer], lambda pixels, *_: pixels + shift) == [surer]
    assert worth_listing([again, surer], lambda pixels, *_: pixels + shift + 30) == [surer, again]


def test_no_proposal_of_a_real_run_measures_next_to_nothing(real_data):
    lesions = xa.find_lesions(xa.read_run(real_data / "smooth-patient" / "LAO42CRA23.mp4"))
    assert not lesions.reason
    assert not [lesion for lesion in lesions if lesion.stenosis_percent < 15]


def test_a_lesion_of_one_frame_is_not_listed():
    frames = phantom(stenosis=0).run.frames.copy()
    frames[3] = phantom().run.frames[3]
    assert xa.find_tree(frames[3]).lesions
    assert xa.find_lesions(frames) == []


def test_a_run_without_agent_says_that_no_lesions_were_sought():
    lesions = xa.find_lesions(np.stack([picture(seed=seed) for seed in range(3)]))
    assert lesions == []
    assert "No lesions were sought" in lesions.note


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (np.zeros((64, 64, 3)), "colours"),
        (np.zeros((2, 2, 64, 64)), "frames, rows and columns"),
        (np.zeros((0, 64, 64)), "frames, rows and columns"),
        (np.full((2, 64, 64), np.nan), "NaN"),
        (np.zeros((2, 64, 64), bool), "grey levels"),
    ],
)
@pytest.mark.parametrize("find", [xa.find_vessels, xa.find_lesions])
def test_what_is_no_run_is_refused(find, frames, cause):
    with pytest.raises(xa.InputError, match=cause):
        find(frames)


@pytest.mark.parametrize(("early_radius", "is_catheter"), [(4, True), (2, False)])
def test_a_tube_from_before_the_agent_is_catheter_only_if_it_keeps_the_catheters_width(
    early_radius, is_catheter
):
    def scene(radius, has_artery):
        vessel, device = np.full((2, 200, 200), -8, np.float32)
        device[:60, 46:54] = vessel[60:130, 50 - radius : 50 + radius] = 8
        vessel[130:146, 20:180] = 8 if has_artery else -8
        return Detection(vessel.shape, -np.maximum(vessel, device), vessel, device)

    first = scene(early_radius, False)
    without_tip = first.tube_cells & (np.arange(200) < 122)[:, None]  # as `devices_in` gives it
    mask = RunDevices.at(first, without_tip).marked_in(scene(4, True)).lumen()
    assert mask[70:115, 50].mean() == (not is_catheter)
    assert mask[131:145, 25:175].all()


def test_an_artery_that_fills_where_a_device_has_been_stays_a_vessel():
    tube, nothing = np.full((2, 200, 200), -8, np.float32)
    tube[:130, 46:54] = 8
    first = Detection(tube.shape, -tube, nothing, tube)
    filled = RunDevices.at(first, tube > 0).marked_in(Detection(tube.shape, -tube, tube, nothing))
    assert filled.lumen()[:125, 50].all()


def test_a_left_main_with_its_first_agent_is_no_device(real_data):
    run = xa.read_run(real_data / "runs" / "p2_c5", spacing_mm=0.279)
    devices = VesselFinder(run).devices()
    assert not (devices.first.to_pixels(devices.axis)[:, 1] > 140).any()


def test_one_number_is_refused_as_the_spacing_of_oblong_pixels():
    run = xa.Run(xa.make_phantom(size_px=128, frame_count=2).run.frames, pixel_aspect=4 / 3)
    for call in (
        lambda spacing: xa.open_case(run, spacing_mm=spacing),
        lambda spacing: xa.find_lesions(run, spacing_mm=spacing),
        lambda spacing: xa.measure_lumen(run, [(40, 40), (60, 60)], spacing, frame=0),
    ):
        with pytest.raises(xa.InputError, match=r"not square.*0\.4 x 0\.3"):
            call(0.3)
        call((0.4, 0.3))


def test_the_flows_courses_come_from_the_trees_that_were_searched_for_lesions(monkeypatch):
    run = xa.Run(phantom().run.frames[:2])
    alone = VesselFinder(run).main_courses()
    (finder := VesselFinder(run)).lesions()
    monkeypatch.setattr(finder, "named_tree", None)
    shared = finder.main_courses()
    assert len(alone["LAD"].path)
    for artery, course in alone.items():
        assert (shared[artery].frame, shared[artery].reason) == (course.frame, course.reason)
        assert np.array_equal(shared[artery].path, course.path)
