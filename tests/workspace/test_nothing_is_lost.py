"""Saved work outlasts newer releases, other windows, anonymising and turned frames."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from cohorts import write_traced_dicom
from PIL import Image
from tubes import beating_run, lower, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import FrameAnnotation, area_of, centreline_of, mask_of
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.workspace.last_view import LastView
from napari_xa_layers.workspace.open_case import OpenCase

RUN = beating_run()
LAD, RCA = trace_of(upper(5)), trace_of(lower(5))


def put(window, **fields):
    work = window.annotations
    window.edit(work.with_frames({5: work.frame(5).but(**fields)}))
    window.wait_until_saved()


def look_at(run, frame=1):
    window = OpenCase(run)
    window.view = LastView(frame=frame, role="original", window=(0, 9), centre=(1, 1), zoom=1)
    window.close()


def plant(home, run, number, values):
    """Put a revision where releases up to 0.2.0 kept them."""
    path = home / "annotations" / run.fingerprint / f"{number:08d}-old{number}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"run_fingerprint": run.fingerprint, **values}))
    return path


def as_stored(path):
    return {"points": [path[0], path[-1]], "path": path, "vessel": "LAD"}


def test_a_newer_releases_work_outlasts_any_number_of_visits_and_edits(user_data_folder):
    newer = plant(user_data_folder, RUN, 1, {"format_version": 99})
    for frame in range(8):
        look_at(RUN, frame)
    assert Store(RUN).revisions() == [newer] and OpenCase(RUN).view.frame == 7
    assert "update XA Layers" in xa.open_case(RUN).run.notes[-1]
    for rate in range(1, 14):
        (window := OpenCase(RUN)).set(frames_per_s=rate)
        window.close()
    assert Store(RUN).revisions()[5:] == [newer]


@pytest.mark.parametrize("accepter_saves_first", [True, False])
@pytest.mark.parametrize(
    ("before", "accepted", "other"),
    [
        ({}, {"mask": ((0, 9),)}, {"mask": ((50, 9),), "mask_reviewed": False}),
        ({}, {"foreground": ((0, 9),)}, {"background": ((50, 9),), "paint_reviewed": False}),
        (
            {"mask": ((0, 9),), "mask_reviewed": False},
            {"mask": ((0, 9),), "mask_reviewed": True},
            {"mask": (), "mask_reviewed": True},
        ),
        ({"traces": (LAD.but(reviewed=False),)}, {"traces": (LAD,)}, {"traces": ()}),
    ],
)
def test_what_one_window_accepts_outlasts_the_others_proposal_or_rejection(
    before, accepted, other, accepter_saves_first
):
    put(OpenCase(RUN), **before)
    edits = [(OpenCase(RUN), accepted), (OpenCase(RUN), other)]
    for window, fields in edits[:: 1 if accepter_saves_first else -1]:
        put(window, **fields)
    assert xa.open_case(RUN).annotations.frame(5).rejected() == FrameAnnotation(**accepted)


def test_an_anonymised_copy_has_the_same_work_and_its_own_id(tmp_path, user_data_folder):
    write_traced_dicom(tmp_path / "a.dcm", 1, PatientName="Doe^Jane")
    (window := OpenCase(xa.read_run(tmp_path / "a.dcm"))).set(covered_boxes=((1, 2, 9, 30),))
    window.close()
    window.annotations.save(tmp_path / "work.json")
    dataset = pydicom.dcmread(tmp_path / "a.dcm")
    dataset.PatientName = "anonymous"
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(tmp_path / "b.dcm")
    for options in ({}, {"annotation_file": tmp_path / "work.json"}):
        copy = xa.open_case(tmp_path / "b.dcm", **options)
        assert copy.run.covered_boxes == ((1, 2, 9, 30),)
        assert copy.annotations.frames == window.annotations.frames != {}
    assert copy.run.run_id != window.run.run_id
    put(OpenCase(copy.run_as_read), mask=((0, 9),))
    assert xa.open_case(tmp_path / "a.dcm").annotations.frame(5).mask == ((0, 9),)


def test_work_under_the_files_own_key_is_found_and_then_by_its_copies(tmp_path, user_data_folder):
    np.save(tmp_path / "a.npy", RUN.frames)
    np.savez(tmp_path / "b.npz", frames=RUN.frames)
    first, copy = xa.read_run(tmp_path / "a.npy"), xa.read_run(tmp_path / "b.npz")
    old = {"format_version": 2, "run_shape": [12, 160, 160]}
    plant(user_data_folder, first, 1, old | {"frames_per_s": 9})
    plant(user_data_folder, copy, 1, old)  # it was only looked at
    assert [xa.open_case(run).annotations.frames_per_s for run in (first, copy)] == [9, 9]
    other = RUN.frames.copy()
    other[7, 80, 80] += 1
    assert xa.open_case(replace(RUN, frames=other)).annotations.frames_per_s is None


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("columns", [160, 150])
@pytest.mark.parametrize("was_visited", [False, True])
def test_marks_of_0_1_0_are_turned_with_their_frames(
    tmp_path, user_data_folder, orientation, columns, was_visited
):
    stored, path = np.zeros((160, columns), np.uint8), [[20, c] for c in range(10, 60)]
    stored[20, 10:60], stored[100:105, 30:33] = 200, 100
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    run = xa.read_run(tmp_path / "a.png")
    frames = {"0": {"traces": [as_stored(path)], "background": area_of(stored == 100)}}
    old = {"format_version": 1, "run_shape": [1, 160, columns], "frames": frames}
    plant(user_data_folder, run, 1, old)
    if was_visited:  # 0.2.0 copied what it could read, and dropped the rest
        shape = list(run.frames.shape)
        kept = frames if shape == old["run_shape"] else {}
        visit = {"format_version": 2, "run_shape": shape, "frames": kept, "frames_per_s": 9}
        plant(user_data_folder, run, 2, visit)
    work, upright = xa.open_case(run).annotations, run.frames[0]
    assert np.array_equal(centreline_of(work.frame(0).traces, upright.shape), upright == 200)
    assert np.array_equal(mask_of(work.frame(0).background, upright.shape), upright == 100)
    assert work.frames_per_s == (9 if was_visited else None)


def test_marks_of_0_1_0_on_an_array_with_frames_last_keep_their_pixels(tmp_path, user_data_folder):
    stored, path = np.zeros((80, 80, 10), np.uint8), [[r, 2 + r // 20] for r in range(10, 50)]
    stored[33][tuple(np.transpose(path))] = 200
    np.save(tmp_path / "a.npy", stored)
    run, frames = xa.read_run(tmp_path / "a.npy"), {"33": {"traces": [as_stored(path)]}}
    old = {"format_version": 1, "run_shape": [80, 80, 10], "frames": frames, "frames_per_s": 9}
    plant(user_data_folder, run, 1, old)
    work = xa.open_case(run).annotations
    marked = [centreline_of(work.frame(index).traces, (80, 80)) for index in range(10)]
    assert np.array_equal(marked, np.asarray(run.frames) == 200)
    assert (work.unreviewed_frames, work.vessels, work.frames_per_s) == ([2, 3, 4], ["LAD"], 9)


def test_a_case_goes_to_another_process_without_its_files(tmp_path):
    write_traced_dicom(tmp_path / "a.dcm", 1)
    case = xa.open_case(tmp_path / "a.dcm", 1.5)
    pickled, frames = pickle.dumps(case), np.asarray(case.run.frames)
    (tmp_path / "a.dcm").unlink()
    again = pickle.loads(pickled)
    assert (again.run.run_id, again.run.spacing_mm) == (case.run.run_id, (1.5, 1.5))
    assert np.array_equal(again.run.frames, frames) and again.annotations == case.annotations


@pytest.mark.filterwarnings("ignore:Neighbouring frames")
def test_functions_take_a_case_as_they_take_its_run():
    (window := OpenCase(RUN)).calibrate(xa.Calibration.typed(0.5))
    window.close()
    case, points = xa.open_case(RUN), upper(5)[[50, 400]]
    assert xa.separate(case).record.calibration.spacing_mm == (0.5, 0.5)
    of_case, of_run = (xa.measure_lumen(source, points, frame=5) for source in (case, RUN))
    assert of_case.minimal_diameter_mm == pytest.approx(of_run.minimal_diameter_mm * 0.5 / 0.3)
