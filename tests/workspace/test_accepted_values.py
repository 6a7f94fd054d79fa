"""Accepted values are stored, and a later fit neither changes nor drops them unseen."""

import json
from functools import partial

import numpy as np
import pytest
from tubes import narrowed, trace_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import (
    Annotations,
    FrameAnnotation,
    Heartbeat,
    LesionLabel,
    LesionSizes,
)
from napari_xa_layers.measurement.lumen.accepting import with_values_accepted
from napari_xa_layers.measurement.lumen.differences import NOT_STORED
from napari_xa_layers.measurement.lumen.lesion_values import LESION_VALUES
from napari_xa_layers.measurement.lumen.table import vessel_columns
from napari_xa_layers.measurement.patient.findings import describe_row, finding_rows
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.measurement.patient.worksheet import Worksheet
from napari_xa_layers.study.patients.patient_report import illustrated_findings, patient_report
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Press

TRACE = trace_of([(80, 20), (80, 235)], is_for_lesion=True)
TWO = (80, 0.6), (176, 0.45)


def run_of(*lesions, **options):
    frames = np.stack([narrowed(*lesions, **options)] * 2)
    return xa.Run(frames, xa.Calibration.typed(0.25), bright_contrast_override=False)


def case_of(run, trace):
    work = Annotations.empty(run).with_frames({1: FrameAnnotation(traces=(trace,))})
    return xa.open_case(run).with_annotations(work)


def accepted(*lesions, trace=TRACE):
    """Other pixels under the same trace then stand in for a later release's fit."""
    return with_values_accepted(case_of(run_of(*lesions), trace), 1, trace)


def open_in(desk, run, *traces):
    desk.follow(opened := OpenCase(run))
    opened.edit(opened.annotations.with_frames({1: FrameAnnotation(traces=traces)}))
    desk.go_to_frame(1)
    desk.set_home_tool(tool := desk.tools.lumen)
    tool.set_shown(True)
    desk.settle()
    return tool


def act(desk, action):
    desk.queue(action)
    desk.settle()


def row_at(rows, column):
    (row,) = (row for row in rows if abs(row["at_column"] - column) < 14)
    return row


def test_two_clicks_and_corrections_store_what_is_shown_in_one_undo_step(desk):
    tool = open_in(desk, run := run_of((128, 0.5)))
    for point in ((80, 25), (80, 230)):
        desk.click(Press(1, np.array(point), 2))
    desk.settle()
    first = tool.reading.lesion.stenosis_percent
    act(desk, partial(tool.grab(Press(1, np.array([83, 128]), 2)), np.array([81.0, 128])))
    assert tool.reading.lesion.stenosis_percent > first + 8 and not tool.can_accept
    desk.current.wait_until_saved()
    (row,) = finding_rows(xa.open_case(run))
    assert row["differs_from_accepted"] is False and row["accepted_version"] == xa.__version__
    for value in LESION_VALUES:
        assert row[f"accepted_{value.column}"] == pytest.approx(value.of(tool.reading.lesion))
    act(desk, desk.undo)
    assert tool.reading.accepted.sizes.stenosis_percent == pytest.approx(first)


def test_a_proposal_has_no_values_until_it_is_accepted_even_if_corrected(desk):
    tool = open_in(desk, run_of((128, 0.5)), TRACE.but(reviewed=False))
    act(desk, tool.set_reference)
    assert tool.selected.accepted is None and tool.selected.lumen
    act(desk, partial(tool.review, accept=True))
    assert tool.reading.accepted.sizes.stenosis_percent == pytest.approx(50, abs=5)


def test_a_new_spacing_scales_the_accepted_lengths_and_is_no_difference():
    case = case_of(run_of((128, 0.5)), accepted((128, 0.5)))
    (before,) = finding_rows(case)
    work = case.annotations.but(calibration=xa.Calibration.typed(0.2))
    (after,) = finding_rows(case.with_annotations(work))
    assert after["differs_from_accepted"] is False
    assert after["accepted_minimal_diameter_mm"] == pytest.approx(
        0.8 * before["minimal_diameter_mm"]
    )


def test_rounding_is_no_difference():
    percent = LESION_VALUES[0]
    assert not percent.differ(49.49, 49.51) and not percent.differ(49.6, 50.4)
    assert percent.differ(49.3, 50.0)


def test_another_fit_is_told_in_the_tables_and_the_report():
    trace = accepted((128, 0.7))
    then = f"{trace.accepted.lesions[0].sizes.stenosis_percent:.0f} %"
    case = case_of(run_of((128, 0.5)), trace)
    (row,) = xa.findings_table(case).itertuples()
    assert row.differs_from_accepted and row.reviewed
    assert (row.stenosis_percent, row.accepted_stenosis_percent) == pytest.approx((50, 70), abs=5)
    assert f"stenosis {then}" in vessel_columns(case, 1, "all")["lumen_note"]
    sheet = Worksheet([illustrated_findings(case)])
    assert sheet.lines[0].finding.endswith(f"accepted as {then}")
    page = patient_report(sheet)
    assert "differ from what was accepted: no. 1" in page and row.accepted_note in page


@pytest.mark.parametrize("purpose", [{}, {"is_for_lesion": False, "serves_both": True}])
def test_an_accepted_lesion_that_the_fit_lacks_stays_listed_with_its_label(purpose):
    labelled = TRACE.but(**purpose)
    if not purpose:
        labelled = TRACE.but(labels=(LesionLabel(place=(80, 176), segment="7"),))
    rows = ViewFindings.of(case_of(run_of(TWO[0]), accepted(*TWO, trace=labelled))).rows
    lost = row_at(rows, 176)
    assert lost["stenosis_percent"] < 10 and "lists no lesion here" in lost["accepted_note"]
    assert lost["accepted_stenosis_percent"] == pytest.approx(45, abs=5)
    assert [row["segment"] for row in rows] == ["", "" if purpose else "7"]


def test_accepted_lesions_that_cannot_be_measured_stay_listed():
    case = case_of(run_of(diameter_px=0), accepted(*TWO))
    rows = illustrated_findings(case).rows
    assert [row["stenosis_percent"] for row in rows] == [None, None]
    assert [row["accepted_stenosis_percent"] for row in rows] == pytest.approx([60, 45], abs=5)
    assert describe_row(rows[1]).startswith("not measurable here, accepted as 4")


def test_a_lesion_that_nobody_saw_is_not_reviewed():
    rows = finding_rows(case_of(run_of(*TWO), accepted(TWO[0])))
    assert row_at(rows, 80)["reviewed"] and not row_at(rows, 176)["reviewed"]


def test_an_accepted_aneurysm_stays_listed():
    trace = accepted((128, -0.9))
    same, lost = (
        [row for row in finding_rows(case_of(run, trace)) if row["kind"] == "aneurysm"]
        for run in (run_of((128, -0.9)), run_of())
    )
    assert [row["differs_from_accepted"] for row in same + lost] == [False, True]
    assert lost[0]["accepted_dilation_ratio"] == pytest.approx(same[0]["dilation_ratio"])
    assert describe_row(lost[0]).startswith("no aneurysm, accepted as ")


def test_a_correction_accepts_no_earlier_difference_but_the_button_does(desk):
    tool = open_in(desk, run_of(TWO[0]), trace := accepted(*TWO))
    act(desk, tool.set_reference)
    assert tool.has_changed and tool.selected.accepted == trace.accepted
    act(desk, partial(tool.review, accept=True))
    assert not tool.has_changed and len(tool.readings) == 2
    act(desk, partial(tool.correct, TRACE.lumen))
    assert not tool.has_changed and len(tool.readings) == 2 and not tool.can_reject
    tool.choose(trace.id, 1)
    act(desk, partial(tool.review, accept=False))
    assert len(tool.readings) == 1 and not tool.has_changed
    act(desk, desk.undo)
    assert desk.message == "Undid the accepted values of frame 1." and len(tool.readings) == 2


@pytest.mark.parametrize("diameter_px", [12, 0])
def test_a_file_of_version_3_keeps_each_accepted_lesion(tmp_path, diameter_px):
    sizes = LesionSizes(minimal_diameter=3, reference_diameter=12, length=25)
    trace = TRACE.but(
        proposed_by="built-in",
        labels=tuple(LesionLabel(place=(80, c), segment=s) for c, s in ((80, "6"), (176, "7"))),
        heartbeats=(Heartbeat(place=(80, 82), lesions={1: sizes}),),
    )
    run = run_of(TWO[0], diameter_px=diameter_px)
    stored = case_of(run, trace).annotations.model_dump(mode="json") | {"format_version": 3}
    del stored["frames"]["1"]["traces"][0]["accepted"]
    (path := tmp_path / "old.json").write_text(json.dumps(stored))
    first, second = ViewFindings.of(xa.open_case(run, annotation_file=path)).rows
    assert (first["segment"], second["segment"]) == ("6", "7") and second["reviewed"]
    assert first["differs_from_accepted"] and first["accepted_stenosis_percent"] == 75
    assert second["accepted_stenosis_percent"] is None and second["accepted_note"]


def test_a_trace_without_stored_values_says_so_until_it_is_accepted(desk):
    tool = open_in(desk, run_of((128, 0.5)), TRACE)
    sheet = Worksheet([ViewFindings.of(desk.current.case)])
    assert sheet.lines[0].accepted_note == NOT_STORED and "without stored" in sheet.cautions[0]
    act(desk, partial(tool.review, accept=True))
    assert not Worksheet([ViewFindings.of(desk.current.case)]).cautions
