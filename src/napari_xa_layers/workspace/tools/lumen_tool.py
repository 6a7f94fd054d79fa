"""Measuring the lumen between two clicks, choosing a lesion, and correcting it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from psygnal import Signal
from scipy.spatial.distance import cdist

from napari_xa_layers.annotation import Case, editing
from napari_xa_layers.annotation.lesion_editing import with_lesions, with_lesions_of_run
from napari_xa_layers.annotation.model import FrameAnnotation, Heartbeat, Trace
from napari_xa_layers.annotation.rerouting import Grip, rerouted
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.lumen.accepting import (
    with_own_change_accepted,
    with_values_accepted,
    without_kept_lesion,
)
from napari_xa_layers.measurement.lumen.differences import trace_differences
from napari_xa_layers.measurement.lumen.heartbeat import follow_lesion, with_heartbeat
from napari_xa_layers.measurement.lumen.readings import Reading, readings_of
from napari_xa_layers.vessels.lesions.proposals import ProposedLesions
from napari_xa_layers.vessels.lumen.result import Lumen, LumenCorrections, Point
from napari_xa_layers.vessels.lumen.stenosis import NOT_MEASURABLE, Lesion
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Plan, Queue
from napari_xa_layers.workspace.tool import Drop, Press
from napari_xa_layers.workspace.tools.callipers import Callipers
from napari_xa_layers.workspace.tools.pen import Pen

#: The pointer marks a section while it is within this share of the frame from it.
_HOVER_SHARE = 1 / 25
#: A close-up shows a trace up to this share of the picture from its lesion.
_SHOWN_SHARE = 0.22


class LumenTool(Pen):
    """Its traces leave the mask alone. All of a frame's lumens stay on show; one is chosen."""

    #: `readings` or `reading` changed.
    measured = Signal()
    cursor_moved = Signal()

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.callipers = Callipers(desk)
        self.readings: list[Reading] = []
        #: The section of the chosen lumen that the pointer is at.
        self.cursor: int | None = None
        self._is_shown, self._number = False, 0
        #: The run, as it was, and the frame that the readings are of.
        self._measured_on: tuple[Run, int] | None = None
        self._measuring = Queue(desk.jobs)
        for signal in (desk.work_changed, desk.frame_changed, desk.tool_changed):
            signal.connect(self._refresh)

    @property
    def selected(self) -> Trace | None:
        """The frame's last trace serves until another is chosen, but not while one is begun."""
        traces = () if self._first_click is not None else self._traces(self._index)
        return super().selected or next(reversed(traces), None)

    @property
    def reading(self) -> Reading | None:
        chosen = self.selected
        own = [r for r in self.readings if chosen and r.trace.id == chosen.id]
        return own[min(self._number, len(own) - 1)] if own else None

    @property
    def is_measuring(self) -> bool:
        """Whether a trace is chosen whose values are still being worked out."""
        return self.selected is not None and self.reading is None and self._measuring.is_busy

    @property
    def has_changed(self) -> bool:
        """Whether the chosen trace's fit differs from what was accepted."""
        own = [r for r in self.readings if self.reading and r.trace is self.reading.trace]
        return bool(own and trace_differences(own))

    @property
    def can_accept(self) -> bool:
        reading = self.reading
        return reading is not None and (reading.trace.accepted is None or self.has_changed)

    @property
    def can_reject(self) -> bool:
        reading = self.reading
        return reading is not None and (reading.is_kept or not reading.trace.reviewed)

    @property
    def is_under_way(self) -> bool:
        return False  # two clicks make a measurement, and a third begins another

    @property
    def hint(self) -> str:
        if self._first_click is not None:
            return "Click beyond the narrowing, on healthy vessel."
        if self.is_measuring:
            return "Measuring…"
        if (reading := self.reading) is None:
            return "Press Find lesions, or click on healthy vessel before a narrowing."
        if not reading.trace.reviewed:
            return "Check the proposed walls and the segment, then Accept or Reject."
        if self.has_changed:
            return "The fit differs from what was accepted. Check the walls, then Accept."
        if reading.lumen is None or reading.lumen.reason:
            return "Try another frame or other clicks, or drag the blue walls."
        return "Check the walls. Drag a wall to edit it, or a wrong line onto its vessel."

    def set_shown(self, is_shown: bool) -> None:
        """Lumens are measured only while something shows them."""
        self._is_shown = is_shown
        self._refresh()

    def start(self) -> None:
        self._enter(self._desk.frame_index)

    def stop(self) -> None:
        chosen = self._selected_id
        super().stop()
        self._selected_id = chosen

    def choose(self, trace_id: str, number: int = 0) -> None:
        self._enter(self._desk.frame_index)
        self._first_click, self._selected_id, self._number = None, trace_id, number
        self.cursor = None
        self._desk.tool_changed.emit()

    def look_at(self, places: Sequence[Point]) -> None:
        """Zoom to the chosen trace. Of a long one, only the part around these places is shown."""
        if trace := self.selected:
            path = np.array(trace.path)
            reach_px = _SHOWN_SHARE * self._desk.require_current().run.picture.side_px
            near = path[cdist(path, places).min(axis=1) <= reach_px] if places else path
            self._desk.look_wanted.emit(np.vstack([near, *places]))

    def click(self, press: Press) -> None:
        if press.is_left or not self.callipers.delete_at(press):
            self._number = 0
            super().click(press)

    def grab(self, press: Press) -> Drop | None:
        if drop := self.callipers.grab_end(press):
            return drop
        near = [(_distance_px(r, press.point), r) for r in (self.reading, *self.readings) if r]
        distance_px, reading = min(near, key=lambda pair: pair[0], default=(np.inf, None))
        if reading is None or distance_px > press.reach_px:
            return None
        return partial(self._drop, press, reading)

    def hover(self, point: Array) -> None:
        if (reading := self.reading) and (lumen := reading.lumen):
            at, side_px = lumen.index_near(point), max(self._desk.require_current().run.frame_shape)
            if np.hypot(*(lumen.path[at] - point)) < _HOVER_SHARE * side_px:
                self.point_at(at)

    def point_at(self, section: int) -> None:
        if section != self.cursor:
            self.cursor = section
            self.cursor_moved.emit()

    def require_lesion(self) -> tuple[Reading, Lumen, Lesion]:
        if not ((reading := self.reading) and reading.lumen and reading.lesion):
            raise InputError("No lesion is measured in this frame.")
        return reading, reading.lumen, reading.lesion

    def move_stretch(self, kind: str, old: tuple[int, int], new: tuple[int, int]) -> None:
        self.correct(self.require_lesion()[1].with_stretch(kind, old, new))

    def set_reference(self) -> None:
        _, lumen, lesion = self.require_lesion()
        self.correct(lumen.with_reference_around(lesion))

    def correct(self, corrections: LumenCorrections) -> None:
        if trace := self.selected:
            self._replace_measured(trace, trace.but(lumen=corrections))

    def set_segment(self, segment: str) -> None:
        if (reading := self.reading) and segment != reading.segment:
            self._replace(reading.trace, reading.in_segment(segment))

    def find_in_frame(self) -> None:
        desk, index = self._desk, self._desk.frame_index
        opened = desk.require_current()
        before, finder = opened.annotations, opened.case.finder

        def adopt(found: ProposedLesions) -> None:
            opened.edit(with_lesions(before, found, [index]), before)
            desk.say(found.note)

        desk.edits.compute(lambda _: finder.named_tree(index).lesions, adopt, "Finding lesions…")

    def find_in_run(self) -> None:
        def tell() -> None:
            self._desk.say(self._desk.require_current().annotations.lesion_search)
            self.go_to_proposal()

        self._desk.edit(
            lambda case, progress: with_lesions_of_run(case.annotations, case.finder, progress),
            tell,
            "Finding lesions…",
        )

    def review(self, *, accept: bool) -> None:
        """Accept or reject the chosen proposal, or what has changed along an accepted trace."""
        trace, reading = self.selected, self.reading
        if trace is None or (
            trace.reviewed and not (self.can_accept if accept else self.can_reject)
        ):
            raise InputError("No proposal is chosen in this frame.")
        if accept:
            self._change(trace, partial(with_values_accepted, trace=trace))
        else:
            self._replace(
                trace, without_kept_lesion(reading) if reading and trace.reviewed else None
            )

    def go_to_proposal(self) -> bool:
        """Choose the run's next proposed lesion, and return whether there is one."""
        frames, now = self._desk.require_current().annotations.frames, self._desk.frame_index
        for index in sorted(frames, key=lambda index: (index < now, index)):
            for trace in frames[index].traces:
                if trace.is_proposed_lesion:
                    self._desk.go_to_frame(index)
                    self.choose(trace.id)
                    self.look_at([label.place for label in trace.labels])
                    return True
        return False

    def follow_over_heartbeat(self) -> None:
        (reading, lumen, lesion), desk = self.require_lesion(), self._desk
        if lesion.reason:
            raise InputError(f"This lesion is {NOT_MEASURABLE}; try another frame.")

        def keep(beat: Heartbeat) -> None:
            self._replace(reading.trace, with_heartbeat(reading.trace, lumen, lesion, beat))
            desk.say(f"Followed from frame {min(beat.lesions)} to {max(beat.lesions)}.")

        follow = partial(follow_lesion, desk.require_current().case, self._index, lumen, lesion)
        desk.edits.compute(follow, keep, "Following the lesion…")

    def _traces(self, index: int) -> tuple[Trace, ...]:
        return self._frame(index).lumen_traces

    def _marks_for(self, frame: FrameAnnotation) -> dict[str, bool]:
        return {"is_for_lesion": True}

    def _drop(self, press: Press, reading: Reading, point: Array) -> None:
        """Move an end, or a wall, or the line. Without snapping, it goes straight to the point."""
        self.choose(reading.trace.id, reading.number)
        # An earlier drag may have changed the trace while this one waited its turn.
        if (trace := self.selected) is None or trace.id != reading.trace.id:
            return
        lumen, grip = reading.lumen, Grip.at(trace, press.point, press.reach_px)
        if lumen and not grip.is_end and lumen.is_drag_of_wall(press.point, point):
            self.correct(replace(lumen, corrections=trace.lumen).with_wall_through(point))
        elif press.with_shift or not (self.snaps and trace.snapped):
            held = self._point_near(press) or editing.with_point_inserted(trace, press.point)
            self._move_point(press, *held, point)
        else:
            self._reroute(grip, point)

    def _reroute(self, grip: Grip, point: Array) -> None:
        notes: list[str] = []

        def make(case: Case, index: int) -> Trace:
            new, note = rerouted(grip, point, case.finder.tracer(index))
            notes.append(note)
            return with_own_change_accepted(case, index, grip.trace, new)

        self._number = 0
        self._change(grip.trace, make, lambda: self._desk.say(notes[0]))

    def _refresh(self) -> None:
        opened, index = self._desk.current, self._desk.frame_index
        now = (opened.run, index) if opened and self._is_shown else None
        if now != self._measured_on:  # another frame's walls must not stay meanwhile
            self._measured_on = now
            self._measuring.clear()
            self.readings, self.cursor = [], None
        self._measuring.refresh(self._plan)
        self.measured.emit()

    def _plan(self) -> Plan | None:
        """Measure one trace that lacks its readings, the chosen one first."""
        if self._measured_on is None:
            return None
        case, index = self._desk.require_current().case, self._measured_on[1]
        traces, known = self._traces(index), {reading.trace for reading in self.readings}
        lacking = [trace for trace in traces if trace not in known]
        if not lacking:
            self._show([reading for reading in self.readings if reading.trace in traces])
            return None
        trace = self.selected if self.selected in lacking else lacking[-1]

        def adopt(new: list[Reading]) -> None:
            kept = [r for r in self.readings if r.trace.id != new[0].trace.id]
            order = {one.id: position for position, one in enumerate(self._traces(index))}
            present = [reading for reading in kept + new if reading.trace.id in order]
            self._show(sorted(present, key=lambda reading: order[reading.trace.id]))
            self._measuring.refresh(self._plan)

        return lambda _: readings_of(case, index, trace), adopt

    def _show(self, readings: list[Reading]) -> None:
        if readings != self.readings:
            self.readings, self.cursor = readings, None
        self.measured.emit()


def _distance_px(reading: Reading, point: Array) -> float:
    """From a point to a reading's line or walls. Between the walls it is 0."""
    to_line_px = float(np.hypot(*(reading.trace.path - point).T).min())
    if (lumen := reading.lumen) is None:
        return to_line_px
    radii_px = np.hypot(*(lumen.walls[1] - lumen.walls[0]).T) / 2
    return float(np.clip((np.hypot(*(lumen.path - point).T) - radii_px).min(), 0, to_line_px))
