"""One drag puts a wrong line on the right vessel, in Lumen and in Flow."""

from functools import partial

import numpy as np
import pytest
from tubes import distances_px, picture, trace_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.model import FlowTrace, FrameAnnotation, LesionLabel, trace_along
from napari_xa_layers.vessels.lumen.result import LumenCorrections
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Press

COLUMNS = np.linspace(8, 152, 600)
#: Two ways between the same ends, and a branch of the upper one that leads nowhere.
UPPER, LOWER = (
    np.c_[90 + side * 28 * np.sin(np.pi * ((COLUMNS - 20) / 120).clip(0, 1)) ** 2, COLUMNS]
    for side in (-1, 1)
)
BRANCH = np.linspace(UPPER[190], (12, 85), 300)
RUN = xa.Run(
    np.stack([picture(UPPER, LOWER, BRANCH, seed=seed, radius_px=3.5) for seed in range(2)]),
    xa.Calibration.typed(0.3),
    bright_contrast_override=False,
)
#: With a point at every bend, none of which may hold the line where it was.
PROPOSAL = trace_along(straight_path(UPPER[15:-15]), reviewed=False)


def open_in(desk, tool, trace):
    frame = FrameAnnotation(traces=(trace.but(is_for_lesion=True),))
    if tool is desk.tools.flow:
        frame = FrameAnnotation(flows=(FlowTrace(trace=trace),))
    desk.follow(opened := OpenCase(RUN))
    opened.edit(opened.annotations.with_frames({1: frame}))
    desk.go_to_frame(1)
    desk.set_home_tool(tool)
    tool.set_shown(True)
    desk.settle()


def line(desk):
    frame = desk.current.annotations.frame(1)
    (trace,) = (*frame.traces, *(flow.trace for flow in frame.flows))
    return trace


def drag(desk, start, stop):
    drop = desk.tool.grab(Press(1, np.array(start, float), 3))
    desk.queue(partial(drop, np.array(stop, float)))
    desk.settle()
    return line(desk)


@pytest.fixture(params=["lumen", "flow"])
def old(desk, request):
    open_in(desk, getattr(desk.tools, request.param), PROPOSAL)
    return line(desk)


def test_a_drag_onto_another_vessel_routes_the_line_through_it_and_is_undone(desk, old):
    new = drag(desk, UPPER[300], LOWER[300])
    assert distances_px(new.path, LOWER).max() < 4 and not new.lumen and not new.reviewed
    assert np.abs(np.subtract(new.points[::2], [old.path[0], old.path[-1]])).max() <= 3
    desk.queue(desk.undo)
    desk.settle()
    assert line(desk) == old


def test_a_dragged_end_keeps_earlier_drags_unless_it_passes_them(desk, old):
    drag(desk, UPPER[300], LOWER[300])
    new = drag(desk, line(desk).path[-1], LOWER[555])
    assert distances_px(new.path, LOWER).max() < 4 and new.path[-1][1] == pytest.approx(141, abs=3)
    new = drag(desk, new.path[-1], LOWER[200])
    assert not new.waypoints and max(column for _, column in new.path) == pytest.approx(56, abs=3)


def test_a_drag_into_a_branch_ends_the_line_there_and_does_not_double_back(desk, old):
    new = drag(desk, UPPER[330], BRANCH[240])
    assert distances_px(new.path, np.vstack([UPPER[:190], BRANCH[:240]])).max() < 4
    assert distances_px([new.path[-1]], BRANCH[240]) < 4 and "now ends there" in desk.message


def test_a_drag_beyond_an_end_lengthens_the_line(desk, old):
    drag(desk, old.path[-1], UPPER[350])
    new = drag(desk, UPPER[300], UPPER[460])
    assert distances_px(UPPER[20:455], np.array(new.path)).max() < 4


def test_a_drag_onto_no_vessel_is_refused(desk, old):
    assert drag(desk, UPPER[300], (20, 140)) == old and desk.message.startswith("No vessel is seen")


def test_a_small_drag_moves_a_wall_and_a_far_one_the_line(desk):
    label = LesionLabel(place=tuple(UPPER[300]), segment="6")
    open_in(desk, desk.tools.lumen, trace_of(UPPER[15:-15], labels=(label,)))
    desk.queue(partial(desk.tool.review, accept=True))
    desk.settle()
    old, wall = line(desk), np.add(UPPER[300], (3.5, 0))
    new = drag(desk, wall, np.add(wall, (3, 0)))
    assert new.path == old.path and len(new.lumen.walls) == 1
    new = drag(desk, np.add(wall, (3, 0)), LOWER[300])
    assert distances_px(new.path, LOWER).max() < 4
    assert new.lumen == LumenCorrections() and not new.labels
    assert np.nanmax(desk.tool.reading.lumen.diameter_mm[40:-40]) < 3
    assert all(r.accepted and not r.is_kept for r in desk.tool.readings)
    assert not desk.tool.has_changed
