"""Measuring the lumen between two clicks, choosing a lesion, and correcting it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from psygnal import Signal

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.model import FrameAnnotation, Heartbeat, Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.heartbeat import follow_lesion, saved_heartbeat, with_heartbeat
from napari_xa_layers.vessels.lumen import Lumen, LumenCorrections
from napari_xa_layers.vessels.stenosis import NOT_MEASURABLE, Lesion
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.jobs import Plan, Queue
from napari_xa_layers.workspace.tool import Drop, Press
from napari_xa_layers.workspace.tools.callipers import Callipers
from napari_xa_layers.workspace.tools.pen import Pen

#: The pointer marks a section while it is within this share of the frame from it.
_HOVER_SHARE = 1 / 25


@dataclass(frozen=True, eq=False)
class Reading:
    """One line of the frame's list: a lesion, or a trace that has none."""

    trace: Trace
    #: None where the trace cannot be measured at all, as `problem` says.
    lumen: Lumen | None
    number: int = 0
    problem: str = ""

    @property
    def lesion(self) -> Lesion | None:
        return self.lumen.lesions[self.number] if self.lumen and self.lumen.lesions else None

    @property
    def heartbeat(self) -> Heartbeat | None:
        lumen, lesion = self.lumen, self.lesion
        return saved_heartbeat(self.trace, lumen, lesion) if lumen and lesion else None

    @property
    def title(self) -> str:
        """For example "LAD, lesion 1 of 2: 58 %"."""
        lesion, count = self.lesion, len(self.lumen.lesions) if self.lumen else 0
        if lesion is None:
            words = NOT_MEASURABLE
        else:
            grade = "occlusion" if lesion.is_occlusion else f"{lesion.stenosis_percent:.0f} %"
            name = f"lesion {self.number + 1} of {count}" if count > 1 else "narrowest place"
            words = f"{name}: {NOT_MEASURABLE if lesion.reason else grade}"
        return f"{self.trace.vessel}, {words}" if self.trace.vessel else words.capitalize()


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
    def is_under_way(self) -> bool:
        return False  # two clicks make a measurement, and a third begins another

    @property
    def hint(self) -> str:
        if self._first_click is not None:
            return "Click beyond the narrowing, on healthy vessel."
        if (reading := self.reading) is None:
            return "In a well-filled frame, click on healthy vessel before the narrowing."
        if reading.lumen is None or reading.lumen.reason:
            return "Try another frame or other clicks, or drag the grey walls."
        return "Check the walls. Drag a wall, or the lesion's ends in the plot, to correct."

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

    def click(self, press: Press) -> None:
        if press.is_left or not self.callipers.delete_at(press):
            self._number = 0
            super().click(press)

    def grab(self, press: Press) -> Drop | None:
        if drop := self.callipers.grab_end(press):
            return drop
        if not self._point_near(press):
            for reading in filter(None, [self.reading, *self.readings]):
                lumen = reading.lumen
                if lumen and (np.hypot(*(lumen.walls - press.point).T) <= press.reach_px).any():
                    return partial(self._drag_wall, reading, lumen)
        return super().grab(press)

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
            self._replace(trace, trace.but(lumen=corrections))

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

    def _mends_mask(self, frame: FrameAnnotation) -> bool:
        return False

    def _drag_wall(self, reading: Reading, lumen: Lumen, point: Array) -> None:
        self.choose(reading.trace.id, reading.number)
        self.correct(lumen.with_wall_through(point))

    def _refresh(self) -> None:
        opened, index = self._desk.current, self._desk.frame_index
        now = (opened.run, index) if opened and self._is_shown else None
        if now != self._measured_on:  # another frame's walls must not stay meanwhile
            self._measured_on = now
            self._measuring.clear()
            self._show([])
        self._measuring.refresh(self._plan)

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

        return partial(_readings, case, index, trace), adopt

    def _show(self, readings: list[Reading]) -> None:
        if readings != self.readings:
            self.readings, self.cursor = readings, None
        self.measured.emit()


def _readings(case: Case, index: int, trace: Trace, _progress: Progress) -> list[Reading]:
    try:
        lumen = case.lumen(index, trace)
    except InputError as error:
        return [Reading(trace, None, problem=str(error))]
    return [Reading(trace, lumen, number) for number in range(max(len(lumen.lesions), 1))]
