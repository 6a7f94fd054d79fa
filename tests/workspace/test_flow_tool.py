"""Measuring, correcting and proposing flow, without a window."""

from functools import partial

import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.measurement.flow.artery_flow import STALE, FlowValues
from napari_xa_layers.measurement.flow.table import flow_rows
from napari_xa_layers.measurement.patient.findings import describe_row
from napari_xa_layers.measurement.patient.unattended import with_findings_proposed
from napari_xa_layers.study.patients.patient_report import illustrated_findings
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Press

PHANTOM = xa.make_phantom(frame_count=14, frames_per_s=7.5, injection_at_s=0.2)


@pytest.fixture
def tool(desk):
    desk.follow(OpenCase(PHANTOM.run))
    desk.set_home_tool(desk.tools.flow)
    desk.tools.flow.set_shown(True)
    return desk.tools.flow


def act(desk, action):
    desk.queue(action)
    desk.settle()


def test_two_clicks_are_measured_corrected_undone_and_saved(desk, tool):
    course = PHANTOM.artery_px("LAD", 13)
    for point in course[[30, 750]]:
        desk.click(Press(13, point, 3))
    act(desk, partial(tool.rename, "LAD"))
    proposed = tool.flow
    assert proposed.velocity_mm_per_s == pytest.approx(150, rel=0.15)
    act(desk, partial(tool.set_frames, last_frame=proposed.last_frame + 1))
    assert tool.flow.timi_frame_count == pytest.approx(proposed.timi_frame_count + 4)
    act(desk, partial(tool.set_frames, first_frame=13))
    assert desk.message.endswith("must come after the first, 13.")

    desk.current.wait_until_saved()
    findings = illustrated_findings(xa.open_case(PHANTOM.run))
    (row,) = findings.rows
    assert (row["vessel"], row["frames_corrected"], row["reviewed"]) == ("LAD", True, True)
    assert describe_row(row).startswith(f"TIMI count {tool.flow.timi_frame_count:.0f}, corrected")
    assert findings.pictures[0].startswith("iVBOR")

    act(desk, partial(tool.grab(Press(13, course[750], 5)), course[500]))
    assert tool.flow.length_mm < 0.75 * proposed.length_mm and tool.flow.saved.last_frame is None
    act(desk, desk.undo)
    assert desk.message == "Undid the flow of frame 13."
    assert tool.flow.last_frame == proposed.last_frame + 1
    desk.current.set(frames_per_s=15.0)
    assert tool.figures.velocity_mm_per_s == pytest.approx(2 * proposed.velocity_mm_per_s)


def test_a_new_polarity_or_cover_leaves_no_stale_transit(desk, tool):
    for point in PHANTOM.artery_px("LAD", 13)[[30, 750]]:
        desk.click(Press(13, point, 3))
    desk.settle()
    case, velocity = desk.current.case, tool.figures.velocity_mm_per_s
    ((index, saved),) = case.annotations.flows
    row, column = saved.trace.path[-1]
    cover = (row - 60, column - 60, row + 30, column + 30)
    for change in ({"bright_contrast": True}, {"covered_boxes": (cover,)}):
        changed = case.with_annotations(case.annotations.but(**change))
        assert FlowValues(changed.run, saved).reason == STALE
        (timed_again,) = flow_rows(changed, index)
        assert timed_again["timi_frame_count"] is None and timed_again["flow_note"] != STALE
        assert timed_again["differs_from_accepted"]
        assert f"Velocity: {velocity:.0f} mm/s" in timed_again["accepted_note"]
    desk.current.set(covered_boxes=((0, 0, 9, 9),))
    desk.settle()
    assert tool.figures.velocity_mm_per_s == pytest.approx(velocity, rel=0.01)
    desk.current.set(bright_contrast=True)
    desk.settle()
    act(desk, tool.accept)
    (accepted,) = flow_rows(desk.current.case, index)
    assert accepted["differs_from_accepted"] is False and accepted["timi_frame_count"] is None


def test_proposed_arteries_run_downstream_and_stay_rejected(desk, tool):
    act(desk, tool.find_arteries)
    index, flow = next(pair for pair in tool.flows if pair[1].trace.vessel == "LAD")
    apart = np.hypot(*(PHANTOM.artery_px("LAD", index)[:, None] - flow.trace.path).T)
    assert np.mean(apart.min(axis=1) < 4) > 0.8
    assert apart[0].argmin() < 200 and apart[-1].argmin() > 600
    assert not flow.reviewed and desk.frame_index == tool.flows[0][0]
    act(desk, tool.accept)
    count = len(tool.flows)
    act(desk, tool.find_arteries)
    assert [flow.reviewed for _, flow in tool.flows] == [True] + [False] * (count - 1)
    while tool.flows:
        act(desk, tool.delete)
    desk.current.set(lesion_search="Done.")
    assert with_findings_proposed(desk.current.case).flows == [] and tool.flow is None
