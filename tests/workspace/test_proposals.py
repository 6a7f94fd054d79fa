"""Lesions, names and carried masks as proposals, and the user's own finder."""

from functools import partial

import numpy as np
import pytest
from cohorts import read_csv

import napari_xa_layers as xa
from napari_xa_layers.annotation.editing import with_traces_carried
from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.cli import main
from napari_xa_layers.measurement.patient.unattended import with_findings_proposed
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.vessels.segmentation.finder_model import load_model
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Press
from napari_xa_layers.workspace.tools import masking

PHANTOM = xa.make_phantom(frame_count=6, frames_per_s=7.5, injection_at_s=-2, stenosis=0.7)
#: An ONNX field that makes a file differ, and changes no output.
DOC_STRING = b"\x32\x04mine"


@pytest.fixture
def opened(desk):
    desk.follow(OpenCase(PHANTOM.run))
    desk.go_to_frame(3)
    return desk.current


def act(desk, action):
    desk.queue(action)
    desk.settle()


def test_a_proposed_lesion_is_shown_renamed_and_accepted(desk, opened):
    desk.set_home_tool(tool := desk.tools.lumen)
    tool.set_shown(True)
    act(desk, tool.find_in_run)
    reading = max(tool.readings, key=lambda reading: reading.lesion.stenosis_percent)
    assert np.hypot(*(PHANTOM.stenosis_px(desk.frame_index) - reading.place)) < 8
    assert "LAD" in reading.title and reading.title.endswith("(proposed)")
    tool.choose(reading.trace.id)
    act(desk, partial(tool.set_segment, "9a"))
    act(desk, partial(tool.review, accept=True))
    assert (
        tool.reading.title.startswith("Additional first diagonal") and tool.reading.trace.reviewed
    )
    act(desk, tool.find_in_frame)
    places = [reading.place for reading in tool.readings]
    assert sum(np.hypot(*(np.subtract(place, reading.place))) < 8 for place in places) == 1


def test_a_rejected_lesion_is_not_proposed_again_unattended(desk, opened):
    desk.set_home_tool(tool := desk.tools.lumen)
    act(desk, tool.find_in_run)
    while tool.go_to_proposal():
        tool.review(accept=False)
    traces = [
        t for frame in with_findings_proposed(opened.case).frames.values() for t in frame.traces
    ]
    assert not traces and {"6", "11"} <= dict(opened.annotations.segments_shown).keys()
    findings = ViewFindings.of(opened.case)
    assert findings.rejected_lesions == 1
    assert findings.lesion_search.startswith("Proposed lesions: 1 rejected. The finder misses")
    act(desk, tool.find_in_run)
    assert ViewFindings.of(opened.case).rejected_lesions == 0
    act(desk, tool.delete)
    assert ViewFindings.of(opened.case).rejected_lesions == 1
    opened.undo()
    assert "1 not reviewed." in ViewFindings.of(opened.case).lesion_search


@pytest.mark.parametrize("is_proposed", [True, False])
def test_a_segment_outlasts_any_name_but_another_arterys(desk, opened, is_proposed):
    desk.set_home_tool(tool := desk.tools.lumen)
    tool.set_shown(True)
    if is_proposed:
        act(desk, tool.find_in_frame)
    else:
        for point in PHANTOM.artery_px("LAD", 3)[[200, 500]]:
            desk.click(Press(3, point, 3))
        desk.settle()
    segment = tool.reading.segment
    assert segment in ("6", "7")
    for name, kept in (("lad", segment), ("culprit", segment), ("", segment), ("RCA", "")):
        act(desk, partial(tool.rename, name))
        assert tool.reading.segment == kept
    act(desk, partial(tool.set_segment, "13"))
    assert (tool.selected.vessel, tool.reading.segment) == ("LCx", "13")


@pytest.mark.parametrize("accept", [True, False])
def test_reviewing_a_mask_leaves_the_frames_proposed_lesions_alone(desk, opened, accept):
    act(desk, desk.tools.lumen.find_in_frame)
    lesions = opened.annotations.frame(3).traces
    with pytest.raises(xa.InputError, match="no trace to carry"):
        with_traces_carried(opened.annotations, 3, 1, opened.case.finder)
    act(desk, partial(masking.propose_mask, desk))
    masking.review(desk, accept=accept)
    frame = opened.annotations.frame(3)
    assert frame.traces == lesions != () and bool(frame.accepted_mask) == accept
    assert frame.awaits_review and not frame.has_proposed_marks


def test_a_new_trace_takes_its_name_from_the_tree(desk, opened):
    desk.set_home_tool(desk.tools.pen)
    for point in PHANTOM.artery_px("LAD", 3)[[200, 500]]:
        desk.click(Press(3, point, 3))
    desk.settle()
    assert opened.annotations.vessels == ["LAD"] and desk.tools.pen.name == "LAD"


def test_a_corrected_mask_is_carried_but_replaces_no_accepted_one(desk, opened):
    act(desk, partial(masking.propose_all_masks, desk))
    desk.go_to_frame(2)
    masking.review(desk, accept=True)
    kept, tip = opened.annotations.frame(2), -60
    desk.use(desk.tools.remover)
    desk.click(Press(3, PHANTOM.artery_px("LAD", 3)[tip], 3))
    act(desk, partial(masking.carry, desk, 2))
    assert opened.annotations.frame(2) == kept and 4 in opened.annotations.unreviewed_frames
    carried = mask_of(opened.annotations.frame(4).mask, (512, 512))
    course = np.rint(PHANTOM.artery_px("LAD", 4)).astype(int)
    assert carried[tuple(course[200])] and not carried[tuple(course[tip])]


def test_results_record_the_users_own_finder(desk, opened, tmp_path):
    (model := tmp_path / "own.onnx").write_bytes(load_model().onnx_bytes + DOC_STRING)
    act(desk, partial(desk.use_model, model))
    act(desk, partial(masking.propose_mask, desk))
    name = opened.annotations.frame(3).mask_proposed_by
    assert name.startswith("own ") and xa.find_tree(opened.case, frame=3).model == name
    np.save(tmp_path / "run.npy", PHANTOM.run.frames[:2])
    options = ["--model", str(model), "--frames", "filled", "-o", str(tmp_path / "pairs")]
    assert main(["segment", str(tmp_path / "run.npy"), *options]) == 0
    assert [row["proposed_by"] for row in read_csv(tmp_path / "pairs" / "masks.csv")] == [name] * 2
