"""Timing the agent along an artery between two clicks, and correcting the proposed frames."""

from collections.abc import Callable
from functools import partial

import numpy as np
from psygnal import Signal

from napari_xa_layers.annotation import Annotations, Case, editing
from napari_xa_layers.annotation.flow_editing import (
    with_flow_along,
    with_flow_replaced,
    with_flows_proposed,
    without_flow,
)
from napari_xa_layers.annotation.model import FlowTrace, Trace
from napari_xa_layers.annotation.rerouting import Grip, rerouted
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.measurement.flow.artery_flow import Flow, FlowValues, flow_of
from napari_xa_layers.measurement.flow.time_maps import TimeMap, arrival_map, time_to_peak_map
from napari_xa_layers.vessels.flow.tree_motion import fullest_frames
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Plan, Queue
from napari_xa_layers.workspace.tool import Drop, Press, Tool

_CAPTION = "Following the artery…"


class FlowTool(Tool):
    """One of the run's flow traces is chosen, and stays so in every frame."""

    #: `figures`, `flow` or `time_map` changed.
    measured = Signal()
    cursor_moved = Signal()

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        #: The chosen trace with its curves, once they are read.
        self.flow: Flow | None = None
        self.time_map: TimeMap | None = None
        #: The section whose curve is shown.
        self.cursor = 0
        self._chosen: tuple[int, str] | None = None
        self._first: Press | None = None
        self._is_shown = False
        self._reading = Queue(desk.jobs)
        desk.current_changed.connect(self.hide_map)
        desk.work_changed.connect(self._refresh)

    @property
    def flows(self) -> list[tuple[int, FlowTrace]]:
        return self._desk.current.annotations.flows if self._desk.current else []

    @property
    def chosen(self) -> tuple[int, FlowTrace] | None:
        """The first trace serves until another is chosen."""
        own = [(index, flow) for index, flow in self.flows if (index, flow.id) == self._chosen]
        return next(iter(own + self.flows), None)

    @property
    def figures(self) -> FlowValues | None:
        """With the curves where they are read, as those also renew a stale transit."""
        opened, chosen, flow = self._desk.current, self.chosen, self.flow
        if not (opened and chosen):
            return None
        is_read = flow and flow.run is opened.run and flow.saved == chosen[1]
        return flow if is_read else FlowValues(opened.run, chosen[1])

    @property
    def is_measuring(self) -> bool:
        """Whether an artery is chosen whose curves are still being read."""
        return self.chosen is not None and self.flow is None and self._reading.is_busy

    @property
    def hint(self) -> str:
        if self.first_clicks(self._desk.frame_index):
            return "Click the landmark, downstream on the same artery."
        if (chosen := self.chosen) is None:
            return "Press Find arteries, or click an artery's origin in a filled frame."
        if self.is_measuring:
            return _CAPTION
        if (figures := self.figures) and not figures.has_frames:
            return "There is no count. Mend the line or set both frames, or else remove it."
        if not chosen[1].reviewed:
            return "Check the landmark and both frames, then Accept or Reject."
        return "Check both frames. In the traced frame, drag a wrong line onto its artery."

    def set_shown(self, is_shown: bool) -> None:
        """Curves are read only while something shows them."""
        self._is_shown = is_shown
        self._refresh()

    def first_clicks(self, index: int) -> list[Array]:
        return [self._first.point] if self._first and self._first.index == index else []

    def stop(self) -> None:
        self._first = None

    def click(self, press: Press) -> None:
        first = self.first_clicks(press.index)
        self._first = press if press.is_left and not first else None
        if first and press.is_left and np.hypot(*(press.point - first[0])) > press.reach_px:
            self._measure(press.index, partial(_named_trace, press.index, first[0], press.point))
        self._desk.tool_changed.emit()

    def grab(self, press: Press) -> Drop | None:
        """Take the origin, the landmark or any point between, in the traced frame."""
        if (chosen := self.chosen) is None or chosen[0] != press.index:
            return None
        grip = Grip.at(chosen[1].trace, press.point, press.reach_px)
        if np.hypot(*(grip.pixel - press.point)) > press.reach_px:
            return None
        return lambda point: self._measure(
            press.index, lambda case: rerouted(grip, point, case.finder.tracer(press.index))
        )

    def hover(self, point: Array) -> None:
        if flow := self.flow:
            index = self._desk.frame_index
            section = flow.section_near(point, index)
            if np.hypot(*(flow.courses[index, section] - point)) < flow.run.picture.side_px / 25:
                self.point_at(section)

    def point_at(self, section: int) -> None:
        if section != self.cursor:
            self.cursor = section
            self.cursor_moved.emit()

    def choose(self, index: int, flow_id: str) -> None:
        self._chosen = index, flow_id
        self._desk.go_to_frame(index)
        self._refresh()

    def show_whole(self, index: int, flow_id: str) -> None:
        """Choose an artery, and have all of it in view."""
        self.choose(index, flow_id)
        self._desk.look_wanted.emit(None)

    def find_arteries(self) -> None:
        def tell() -> None:
            self._desk.say(self._desk.require_current().annotations.flow_search)
            self.go_to_proposal()

        propose = partial(with_flows_proposed, around=self._desk.frame_index)
        self._desk.edit(propose, tell, "Finding and following the arteries…")

    def accept(self) -> None:
        """Store the transit that is on show, which a new polarity or cover may have changed."""
        flow = self._require_chosen()[1]
        if self.flow and not flow.is_timed_in(self.flow.run):
            flow = flow.timed(self.flow.run, self.flow.passage.transit)
        self._replace(flow.but(trace=flow.trace.but(reviewed=True)))
        self.go_to_proposal()

    def delete(self) -> None:
        opened = self._desk.require_current()
        opened.edit(without_flow(opened.annotations, *self._require_chosen()))
        self.go_to_proposal()

    def rename(self, text: str) -> None:
        flow = self._require_chosen()[1]
        self._replace(flow.but(trace=flow.trace.but(vessel=editing.vessel_name(text))))

    def set_frames(self, **frames: int | None) -> None:
        """Correct `first_frame` or `last_frame`; None goes back to the proposed one."""
        flow, run = self._require_chosen()[1].but(**frames), self._desk.require_current().run
        FlowValues(run, flow).check_frames()
        self._replace(flow)

    def map_arrival(self) -> None:
        index = self._desk.frame_index

        def make(case: Case, progress: Progress) -> TimeMap:
            return arrival_map(case, fullest_frames(case.run, case.finder, index)[0], progress)

        self._map(make, "Following the tree…")

    def map_time_to_peak(self) -> None:
        make = partial(time_to_peak_map, frame=self._desk.frame_index)
        self._map(make, "Finding each pixel's peak…")

    def hide_map(self) -> None:
        self.time_map = None
        self.measured.emit()

    def _map(self, make: Callable[[Case, Progress], TimeMap], caption: str) -> None:
        def show(time_map: TimeMap) -> None:
            self.time_map = time_map
            self._desk.go_to_frame(time_map.frame)
            self.measured.emit()

        self._desk.edits.compute(partial(make, self._desk.require_current().case), show, caption)

    def _measure(self, index: int, make: Callable[[Case], tuple[Trace, str]]) -> None:
        """`make` gives the trace, and what the user must be told of it."""
        made: list[tuple[Trace, str]] = []

        def change(case: Case, progress: Progress) -> Annotations:
            made.append(make(case))
            return with_flow_along(case, index, made[0][0], progress)

        def show() -> None:
            ((trace, note),) = made
            self.choose(index, trace.id)
            self._desk.say(note)

        self._desk.edit(change, show, _CAPTION)

    def _require_chosen(self) -> tuple[int, FlowTrace]:
        if (chosen := self.chosen) is None:
            raise InputError("No flow is measured in this run.")
        return chosen

    def _replace(self, new: FlowTrace) -> None:
        (index, old), opened = self._require_chosen(), self._desk.require_current()
        opened.edit(with_flow_replaced(opened.annotations, index, old.id, new))

    def go_to_proposal(self) -> None:
        if proposals := [(index, flow.id) for index, flow in self.flows if not flow.reviewed]:
            self.show_whole(*proposals[0])

    def _refresh(self) -> None:
        figures, flow, chosen = self.figures, self.flow, self.chosen
        self.flow = None
        if figures and flow and chosen:
            is_same = figures.run is flow.run and chosen[0] == flow.passage.index
            if is_same and figures.saved.trace.path == flow.saved.trace.path:
                self.flow = Flow(flow.run, figures.saved, flow.passage)
        self._reading.refresh(self._plan)
        self.measured.emit()

    def _plan(self) -> Plan | None:
        if self.flow or not self._is_shown or (chosen := self.chosen) is None:
            return None

        def adopt(flow: Flow) -> None:
            self.flow, self.cursor = flow, len(flow.path) // 2
            self._refresh()

        return partial(flow_of, self._desk.require_current().case, *chosen), adopt


def _named_trace(index: int, start: Array, stop: Array, case: Case) -> tuple[Trace, str]:
    trace = editing.new_trace(start, stop, case.finder.tracer(index))
    return trace.but(vessel=case.finder.named_tree(index).name_of(trace.path).artery), ""
