"""Grouping views, and measuring all of them, without mixing patients or losing work."""

from dataclasses import replace

import numpy as np
import pytest
from onnx_files import write_network
from patients import anonymised, save_work, write_study, write_view
from tubes import trace_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import Calliper, FrameAnnotation, trace_along
from napari_xa_layers.annotation.motion_editing import with_motions_loaded
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.separation.motion.fields import Motion
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.workspace import shelf as shelf_module
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Press

FOUND = {0: FrameAnnotation(callipers=(Calliper(id="found", ends=((1, 1), (9, 9))),))}


def names(shelf):
    return sorted(sorted(view.name for view in views) for views in shelf.groups.values())


def open_view(desk, shelf, path):
    shelf.take_in(opened := OpenCase(xa.read_run(path)))
    desk.follow(opened)
    desk.settle()
    return opened


@pytest.fixture
def quick_search(monkeypatch):
    def search(case, progress):
        return case.annotations.with_frames(FOUND)

    monkeypatch.setattr(shelf_module, "with_findings_proposed", search)


@pytest.fixture
def two_views(tmp_path):
    same = {"PatientID": "P", "PatientName": "A^B", "StudyInstanceUID": "2.25.1"}
    return [write_study(tmp_path / name, number, **same) for number, name in enumerate("ab")]


def test_a_groups_code_is_too_long_to_be_drawn_twice(desk, shelve, two_views):
    shelf = shelve(*two_views)
    shelf.group(shelf.views)
    desk.settle()
    assert len(shelf.views[0].work.study_id.removeprefix("group-")) >= 16


def test_studies_in_doubt_are_offered_grouped_and_ungrouped(desk, shelve, tmp_path):
    paths = [write_study(tmp_path / n, k, PatientID="AAB"[k]) for k, n in enumerate("abc")]
    shelf = shelve(*paths)
    assert names(shelf) == [["a"], ["b"], ["c"]]
    (match,) = shelf.possible_matches
    shelf.group_with(match)
    desk.settle()
    assert names(shelve(*paths)) == [["a", "b"], ["c"]] and not shelf.possible_matches
    assert "joins 2 studies" in shelf.worksheet.cautions[0]
    shelf.ungroup(shelf.views[1:2])
    desk.settle()
    assert names(shelve(*paths)) == [["a"], ["b"], ["c"]]


def test_a_run_can_be_taken_out_of_the_patient_whom_its_file_names(desk, shelve, two_views):
    shelf = shelve(*two_views)
    shelf.ungroup(shelf.views[:1])
    desk.settle()
    assert names(shelve(*two_views)) == [["a"], ["b"]]


def test_the_phantom_joins_no_group(desk, shelve, tmp_path):
    np.save(path := tmp_path / "run.npy", np.zeros((2, 32, 32)))
    shelf = shelve(path)
    shelf.take_in(phantom := OpenCase(xa.make_phantom(size_px=128, frame_count=2).run))
    with pytest.raises(xa.InputError, match="still being read"):
        shelf.group(shelf.views, "P7")
    desk.settle()
    shelf.group(shelf.views, "P7")
    desk.settle()
    assert not phantom.annotations.study_id
    phantom.set(study_id="P7")  # as an earlier release may have saved it
    phantom.close()
    assert names(shelf) == [["phantom"], ["run.npy"]]


def test_an_anonymised_copy_counts_once(shelve, tmp_path):
    original = write_view(tmp_path / "a", (128, 0.7))
    shelf = shelve(original, anonymised(original, tmp_path / "b"))
    assert names(shelf) == [["a", "b"]] and len(shelf.worksheet.lines) == 1


@pytest.mark.parametrize("with_shift", [False, True])
def test_a_label_stays_with_its_lesion_when_an_end_is_dragged(desk, shelve, tmp_path, with_shift):
    path = write_view(tmp_path / "a", (70, 0.5), (178, 0.7))
    shelf, tool = shelve(path), desk.tools.lumen
    opened = open_view(desk, shelf, path)
    trace = trace_of([(80, 20), (80, 236)], is_for_lesion=True)
    opened.edit(opened.annotations.with_frames({1: FrameAnnotation(traces=(trace,))}))
    desk.go_to_frame(1)
    desk.set_home_tool(tool)
    tool.set_shown(True)
    desk.settle()
    desk.queue(lambda: tool.set_segment("7"))
    desk.settle()
    shelf.join(shelf.worksheet.lines)
    desk.settle()
    shelf.part(shelf.worksheet.lines[1:])
    desk.settle()
    labelled = [
        (line.row["segment"], bool(line.row["joined_as"])) for line in shelf.worksheet.lines
    ]
    assert labelled == [("7", True), ("", False)]
    drop = tool.grab(replace(Press(1, np.array([80.0, 236.0]), 3), with_shift=with_shift))
    desk.queue(lambda: drop(np.array([80.0, 125.0])))
    desk.settle()
    (row,) = (line.row for line in shelf.worksheet.lines if line.row["at_column"] < 125)
    assert (row["segment"], row["joined_as"]) == ("", "")


def test_results_outlast_a_run_that_is_closed_meanwhile(desk, shelve, two_views, quick_search):
    shelf = shelve(*two_views)
    opened = open_view(desk, shelf, two_views[0])
    shelf.propose_findings()
    desk.follow(None)
    opened.close()
    shelf.forget(opened)
    desk.settle()
    assert [xa.open_case(path).annotations.frames for path in two_views] == [FOUND, FOUND]
    assert desk.message.startswith("All views are searched")


def test_a_file_that_is_gone_is_told_and_stops_no_other(desk, shelve, two_views, quick_search):
    shelf = shelve(*two_views)
    two_views[0].unlink()
    shelf.propose_findings()
    desk.settle()
    assert desk.is_complaint and desk.message.startswith("a: Nothing was done")
    assert xa.open_case(two_views[1]).annotations.frames == FOUND


def test_results_outlast_a_full_disk(desk, shelve, two_views, quick_search, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    shelf = shelve(*two_views)
    with monkeypatch.context() as full:
        full.setattr(Store, "save", fail)
        shelf.propose_findings()
        desk.settle()
    assert desk.is_complaint and "not saved" in desk.message and "No space" in desk.message
    assert len(shelf.worksheet.lines) == len(shelf.unsaved_cases) == 2
    open_view(desk, shelf, two_views[0]).wait_until_saved()
    shelf.propose_findings()
    desk.settle()
    assert [xa.open_case(path).annotations.frames for path in two_views] == [FOUND, FOUND]
    assert not (shelf.unsaved_cases or desk.is_complaint)


@pytest.fixture(scope="module")
def narrowed_phantom():
    return xa.make_phantom(frame_count=4, frames_per_s=7.5, injection_at_s=-2, stenosis=0.7)


@pytest.mark.parametrize(("artery", "count"), [("LCx", 1), ("LAD", 0)])
def test_a_view_with_a_measurement_is_searched_for_other_lesions(
    desk, shelve, tmp_path, narrowed_phantom, artery, count
):
    np.save(path := tmp_path / "run.npy", narrowed_phantom.run.frames)
    line = np.rint(narrowed_phantom.artery_px(artery, 0)[40:700]).astype(int)
    own = trace_along(line, reviewed=True).but(is_for_lesion=True)
    save_work(path, frames={0: FrameAnnotation(traces=(own,))}, flow_search="Found the LAD.")
    shelf = shelve(path)
    shelf.propose_findings()
    desk.settle()
    proposed = [line.row for line in shelf.worksheet.lines if not line.is_reviewed]
    assert [row["stenosis_percent"] for row in proposed] == pytest.approx([70] * count, abs=10)
    assert own in shelf.views[0].work.frame(0).traces


def test_an_empty_search_is_repeated_but_no_rejected_lesion_comes_back(
    desk, shelve, tmp_path, narrowed_phantom
):
    np.save(path := tmp_path / "run.npy", narrowed_phantom.run.frames)
    save_work(path, flow_search="Found the LAD.")
    shelf, counts = shelve(path), []
    for model in (write_network(tmp_path / "m.onnx", ["Abs", "Neg"]), None, None):
        desk.queue(lambda model=model: desk.use_model(model))
        desk.settle()
        shelf.propose_findings()
        desk.settle()
        counts.append((len(shelf.worksheet.lines), "All views are searched" in desk.message))
        shelf.set(shelf.views, frames={})
        desk.settle()
    assert counts == [(0, False), (1, True), (0, True)]


def test_work_from_another_window_reaches_open_and_listed_views(desk, shelve, two_views):
    shelf = shelve(*two_views)
    opened = open_view(desk, shelf, two_views[0])
    for path in two_views:
        save_work(path, frames=FOUND)
    revisions = opened.store.revisions()
    shelf.catch_up()
    desk.settle()
    assert len(shelf.worksheet.lines) == 2 and opened.store.revisions() == revisions


def test_loaded_motions_give_one_recipe(desk):
    run = xa.make_phantom(size_px=128, frame_count=4).run
    desk.follow(opened := OpenCase(run))
    opened.edit(with_motions_loaded(opened.annotations, [Motion.still(4, run.frame_shape)]))
    made = []
    request = Request("motion-dsa")
    desk.queue(lambda: desk.separations.request(request, on_start=made.append))
    desk.settle()
    opened.wait_until_saved()
    settings = xa.Separator.for_run(xa.open_case(run), "motion-dsa").settings
    assert settings == made[0].result.recipe.settings and settings.automatic_layers == 0
