"""The tools and jobs, without a window."""

import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from unittest.mock import ANY

import numpy as np
import pytest
from tubes import beating_run, distances_px, lower, narrowed, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.measurement.patient.findings import finding_rows
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Press
from napari_xa_layers.workspace.tools import masking

FRAME = 6


def start(desk, run, tool, index=FRAME):
    desk.follow(OpenCase(run))
    desk.go_to_frame(index)
    desk.set_home_tool(tool)
    return desk.current


def click(desk, *points, **options):
    for point in points:
        desk.click(Press(desk.frame_index, np.array(point, float), 3, **options))
    desk.settle()


def traces(desk):
    return desk.current.annotations.frame(desk.frame_index).traces


@pytest.fixture
def lumen_tool(desk):
    frames = np.stack([narrowed((70, 0.4), (190, 0.7), seed=seed) for seed in range(3)])
    run = xa.Run(frames, xa.Calibration.typed(0.25), bright_contrast_override=False)
    start(desk, run, desk.tools.lumen, 1)
    desk.tools.lumen.set_shown(True)
    click(desk, (80, 15), (80, 120), (80, 135), (80, 245))
    return desk.tools.lumen


def test_the_controllers_load_neither_napari_nor_qt():
    code = "import sys; import napari_xa_layers.workspace.tools.toolbox"
    check = "sys.exit(bool({'napari', 'qtpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", f"{code}; {check}"], check=True)


def test_quick_clicks_and_undo_wait_for_the_trace_before(desk):
    start(desk, beating_run(), desk.tools.pen)
    for position in (30, 300, 570):
        desk.click(Press(FRAME, upper(FRAME)[position], 3))
    desk.queue(desk.undo)
    desk.settle()
    (trace,) = traces(desk)
    assert len(trace.points) == 2 and distances_px(trace.path, upper(FRAME)).max() < 2.5
    assert desk.tool.is_under_way


def test_a_name_goes_to_one_trace_and_to_no_other_run(desk):
    pen = desk.tools.pen
    start(desk, beating_run(), pen)
    pen.rename("LAD")
    click(desk, *upper(FRAME)[[30, 300]])
    desk.put_tool_away()
    click(desk, *lower(FRAME)[[30, 300]])
    assert [trace.vessel for trace in traces(desk)] == ["LAD", ANY]
    assert traces(desk)[1].vessel == pen.name != "LAD"
    desk.put_tool_away()
    pen.rename("RCA")
    start(desk, beating_run(seed=1), pen)
    assert pen.name == ""


def test_paint_added_while_masks_are_proposed_stays_reviewed(desk):
    opened = start(desk, beating_run(), desk.tools.pen)
    desk.queue(partial(masking.propose_all_masks, desk))
    painted = opened.annotations.frame(FRAME).but(mask=((0, 50),))
    opened.edit(opened.annotations.with_frames({FRAME: painted}))
    desk.settle()
    masking.review(desk, accept=False)
    assert opened.annotations.frame(FRAME) == painted
    assert mask_of(opened.annotations.frame(7).mask, (160, 160)).sum() > 1000


def test_clicks_during_a_catheter_fit_are_kept(desk):
    desk.user.agrees = True
    frames = np.stack([narrowed(seed=seed) for seed in range(3)])
    opened = start(desk, xa.Run(frames, bright_contrast_override=False), desk.tools.lumen, 1)
    desk.use(desk.tools.calibrator.on_catheter)
    click(desk, (70, 60), (90, 60), (80, 100), (80, 240))
    assert opened.run.spacing_mm[0] == pytest.approx(2 / 12, rel=0.05) and len(traces(desk)) == 1


def test_a_catheter_that_is_found_is_shown_in_its_frame(desk):
    desk.user.agrees = True
    run = xa.make_phantom(frame_count=4, injection_at_s=-2).run
    opened = start(desk, run, desk.tools.lumen, 0)
    desk.queue(partial(desk.tools.calibrator.resize, 5, is_catheter=True))
    desk.queue(desk.tools.calibrator.find_catheter)
    desk.settle()
    assert opened.run.calibration == xa.calibrate_on_catheter(run, french=5)
    assert desk.frame_index == opened.annotations.gauge.frame and "blue edges" in desk.message


def test_the_frame_is_not_pulled_from_under_the_user(desk):
    start(desk, beating_run(), desk.tools.pen, 0)
    desk.queue(partial(masking.go_to_well_filled, desk))
    desk.go_to_frame(1)
    desk.settle()
    assert desk.frame_index == 1 and "Well-filled frames" in desk.message


def test_a_second_measurement_hides_no_other_and_naming_keeps_the_choice(desk, lumen_tool):
    first, second = lumen_tool.readings
    assert [r.lesion.stenosis_percent for r in (first, second)] == pytest.approx([40, 70], abs=6)
    lumen_tool.choose(first.trace.id)
    lumen_tool.rename("LAD")
    desk.settle()
    assert lumen_tool.reading.title.startswith("LAD, ")
    assert lumen_tool.reading.trace.id == first.trace.id and len(lumen_tool.readings) == 2


def test_the_heartbeats_values_are_saved_undone_and_recalibrated(desk, lumen_tool):
    desk.queue(lumen_tool.follow_over_heartbeat)
    desk.settle()
    in_mm = lumen_tool.reading.heartbeat.median_and_sd("reference_diameter")[0]
    desk.current.wait_until_saved()
    row = finding_rows(xa.open_case(desk.current.run, 0.5))[1]
    assert row["heartbeat_frames"] == 3
    assert row["heartbeat_median_reference_diameter_mm"] == pytest.approx(2 * in_mm)
    lumen_tool.set_reference()
    desk.settle()
    assert not traces(desk)[1].heartbeats
    desk.undo()
    assert traces(desk)[1].heartbeats
    desk.undo()
    assert desk.message.startswith("Undid the values over the heartbeat")


def test_a_job_is_paused_resumed_and_cancelled(desk):
    steps, reached, outcomes = [], threading.Semaphore(0), []

    def work(progress):
        for step in range(10**9):
            steps.append(step)
            reached.release()
            progress(0.5)

    job = desk.jobs.start(work, outcomes.append, "Counting…")
    desk.jobs.toggle_pause()
    assert job.is_paused and desk.jobs.shown == [job]
    held_at = len(steps)
    desk.jobs.toggle_pause()
    while len(steps) < held_at + 5:
        assert reached.acquire(timeout=60)
    desk.jobs.cancel_shown()
    desk.settle()
    assert not (outcomes or desk.message or desk.jobs.shown)


def test_bad_input_is_explained_and_later_actions_go_on(desk):
    start(desk, beating_run(), desk.tools.pen)
    desk.edits.add(partial(desk.separations.request, Request("cf", None, {"rank": 0})))
    desk.edits.add(partial(desk.separations.request, Request("ms")))
    desk.settle()
    assert "rank cannot be 0" in desk.message and desk.is_complaint
    assert desk.current.results["ms"].done.all() and desk.current.last_choice.method == "ms"


def test_one_number_for_pixels_that_are_not_square_is_questioned(desk):
    desk.follow(OpenCase(replace(beating_run(calibrated=False, frame_count=2), pixel_aspect=4 / 3)))
    desk.tools.calibrator.type_spacing(Calibration.typed(0.3))
    assert "0.4 x 0.3" in desk.user.questions[0] and desk.current.run.calibration is None
    desk.tools.calibrator.type_spacing(Calibration.typed((0.4, 0.3)))
    assert desk.current.run.spacing_mm == (0.4, 0.3)
