"""Tracing vessels with clicks, and correcting the traces by dragging."""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_xa_layers.annotation import Case, editing
from napari_xa_layers.annotation.mask_editing import with_lumen_added
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation, Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.measurement.lumen.accepting import with_own_change_accepted
from napari_xa_layers.measurement.lumen.readings import renamed
from napari_xa_layers.vessels.tracing.tracer import Tracer
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Action
from napari_xa_layers.workspace.tool import Drop, Press, Tool

_NEAREST_POINTS_PX = 2.0
#: The names that the tree gives.
ARTERIES = ("", "LM", "LAD", "LCx", "RCA")


class Pen(Tool):
    """A left click traces, and a right click ends or selects a trace."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        #: Whether a trace follows the vessel between clicks.
        self.snaps = True
        #: The frame that the state below belongs to.
        self._index = 0
        self._first_click: Array | None = None
        self._selected_id: str | None = None
        #: Whether the next click extends the selected trace.
        self._is_open = False
        #: The name that was typed for the next trace alone, and that of the trace it starts on.
        self._next_name = self._trunk_name = ""
        desk.frame_changed.connect(self._on_frame)

    @property
    def selected(self) -> Trace | None:
        """The trace that naming and deleting act on."""
        return next((t for t in self._traces(self._index) if t.id == self._selected_id), None)

    @property
    def name(self) -> str:
        return trace.vessel if (trace := self.selected) else self._next_name

    @property
    def is_under_way(self) -> bool:
        return self._is_open and self.selected is not None

    def first_clicks(self, index: int) -> list[Array]:
        is_there = self._first_click is not None and index == self._index
        return [np.asarray(self._first_click)] if is_there else []

    def stop(self) -> None:
        self._first_click, self._selected_id, self._is_open = None, None, False
        self._next_name = ""

    def click(self, press: Press) -> None:
        self._enter(press.index)
        trace, first = self.selected, self._first_click
        if not press.is_left:
            was_begun = self.is_under_way or first is not None
            self.stop()
            if not was_begun and (near := self._trace_near(press, press.reach_px)):
                self._selected_id = near.id
        elif trace and self.is_under_way:
            if np.hypot(*(press.point - trace.points[-1])) <= press.reach_px:
                self.stop()
            else:
                self._draw(trace, partial(editing.extended, trace, press.point), press.with_shift)
        elif first is None:
            trunk = self._trace_near(press, press.reach_px)
            self._first_click, self._selected_id, self._is_open = press.point, None, True
            self._trunk_name = trunk.vessel if trunk else ""
        elif np.hypot(*(press.point - first)) >= _NEAREST_POINTS_PX:
            make = partial(editing.new_trace, first, press.point, vessel=self._next_name)
            self._draw(None, make, press.with_shift)
        self._desk.tool_changed.emit()

    def grab(self, press: Press) -> Drop | None:
        """Take one of a trace's points, or a new point anywhere along it."""
        found = self._point_near(press)
        if not found and (trace := self._trace_near(press, press.reach_px / 2)):
            found = editing.with_point_inserted(trace, press.point)
        return found and partial(self._move_point, press, *found)

    def delete(self) -> None:
        """Delete the selected trace, or else the frame's last."""
        opened, index = self._desk.require_current(), self._desk.frame_index
        trace, was_begun = self.selected, self._first_click is not None
        self.stop()
        self._desk.tool_changed.emit()
        if not was_begun:
            if not (traces := self._traces(index)):
                raise InputError("This frame has no trace to delete.")
            doomed = trace or traces[-1]
            opened.edit(editing.with_trace_replaced(opened.annotations, index, doomed, None))

    def rename(self, text: str) -> None:
        """Name the selected trace, or else the next one."""
        name = editing.vessel_name(text)
        if (old := self.selected) is None:
            self._next_name = name
        elif old.vessel != name:
            self._replace(old, new := renamed(old, name))
            if new.labels != old.labels:
                self._desk.say(f"Its segment was not part of the {name}; choose the right one.")
        self._desk.tool_changed.emit()

    def set_serves_both(self, serves_both: bool) -> None:
        """Use the selected trace for contrast and lesions, or only for what it was drawn for."""
        if (old := self.selected) is None:
            raise InputError("Select a trace first; a right-click selects one.")
        new = old.but(serves_both=serves_both)
        if new.lists_lesions and not old.lists_lesions:
            self._replace_measured(old, new)
        else:
            self._replace(old, new)
        self._desk.tool_changed.emit()

    def _frame(self, index: int) -> FrameAnnotation:
        opened = self._desk.current
        return opened.annotations.frame(index) if opened else FrameAnnotation()

    def _traces(self, index: int) -> tuple[Trace, ...]:
        return self._frame(index).contrast_traces

    def _marks_for(self, frame: FrameAnnotation) -> dict[str, bool]:
        """What a trace in this frame is for. One that mends the mask adds its lumen to it."""
        return {"mends_mask": bool(frame.mask)}

    def _enter(self, index: int) -> None:
        if index != self._index:
            name = self._next_name if self._first_click is None else ""
            self.stop()
            self._index, self._next_name = index, name

    def _on_frame(self) -> None:
        """Clicks that wait their turn were made in the frame before, so they come first."""

        def follow() -> None:
            was_begun = self._selected_id or self._first_click is not None
            self._enter(self._desk.frame_index)
            if was_begun:
                self._desk.tool_changed.emit()

        self._desk.edits.add(follow)

    def _trace_near(self, press: Press, reach_px: float) -> Trace | None:
        near = [(np.hypot(*(t.path - press.point).T).min(), t) for t in self._traces(press.index)]
        distance, trace = min(near, key=lambda pair: pair[0], default=(np.inf, None))
        return trace if distance <= reach_px else None

    def _point_near(self, press: Press) -> tuple[Trace, int] | None:
        """Return the nearest trace with a point in reach, and that point's number."""
        near = [
            (distance, trace, number)
            for trace in reversed(self._traces(press.index))
            for number, distance in enumerate(np.hypot(*(trace.points - press.point).T))
            if distance <= press.reach_px
        ]
        return min(near, key=lambda found: found[0])[1:] if near else None

    def _move_point(self, press: Press, trace: Trace, number: int, point: Array) -> None:
        self._enter(press.index)
        if trace.id != self._selected_id:
            self.stop()
        move = partial(editing.with_point_moved, trace, number, point)
        self._draw(trace, move, press.with_shift or not trace.snapped)

    def _draw(
        self, old: Trace | None, make: Callable[[Tracer | None], Trace], is_straight: bool
    ) -> None:
        opened, index = self._desk.require_current(), self._index
        before, case, finder = opened.annotations, opened.case, opened.case.finder
        snaps, marks = self.snaps and not is_straight, self._marks_for(before.frame(index))
        trunk_name = self._trunk_name

        def draw(_progress: Progress) -> tuple[Trace, Annotations]:
            new = make(finder.tracer(index) if snaps else None)
            if old is None:
                by_tree = finder.named_tree(index).name_of(new.path).artery
                # A name of the user's own says more than the tree's.
                name = new.vessel or (by_tree if trunk_name in ARTERIES else "") or trunk_name
                new = new.but(vessel=name, **marks)
            new = with_own_change_accepted(case, index, old, new)
            after = editing.with_trace_replaced(before, index, old, new)
            if marks.get("mends_mask"):
                after = with_lumen_added(after, index, new, finder.tracer(index))
            traces = after.frame(index).traces
            return new if old or new in traces else traces[-1], after

        def adopt(made: tuple[Trace, Annotations]) -> None:
            self._first_click, self._selected_id, self._next_name = None, made[0].id, ""
            opened.edit(made[1], before)
            self._desk.tool_changed.emit()

        self._desk.edits.compute(draw, adopt)

    def _replace_measured(self, old: Trace, new: Trace) -> None:
        """For a change to the lumen's values, which are stored in the same step."""
        self._change(old, lambda case, index: with_own_change_accepted(case, index, old, new))

    def _change(
        self, old: Trace, make: Callable[[Case, int], Trace], on_done: Action = lambda: None
    ) -> None:
        """Replace a trace with one that is worked out in the background."""
        index = self._index

        def change(case: Case, _progress: Progress) -> Annotations:
            return editing.with_trace_replaced(case.annotations, index, old, make(case, index))

        def tell() -> None:
            self._desk.tool_changed.emit()
            on_done()

        self._desk.edit(change, tell)

    def _replace(self, old: Trace, new: Trace | None) -> None:
        opened = self._desk.require_current()
        opened.edit(editing.with_trace_replaced(opened.annotations, self._index, old, new))
