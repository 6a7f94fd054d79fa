"""What clicks and drags do to traces."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtWidgets import QCheckBox, QComboBox

from napari_xa_layers.annotation import editing
from napari_xa_layers.annotation.mask_editing import with_lumen_added
from napari_xa_layers.annotation.model import MAX_NAME_LENGTH, Annotations, Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.widgets.controls import shrinkable
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.vessels.tracing import Tracer

_USUAL_NAMES = ("", "LM", "LAD", "LCx", "RCA")
_NEAREST_POINTS_PX = 2.0


class Pen:
    """Its methods are steps: call them through `Steps`.

    One that `mends_masks` adds its traces to the frame's mask, where there is one. Any other
    leaves the mask, and the traces that mend it, alone.
    """

    def __init__(
        self, dock: WorkDock, steps: Steps, on_change: Callable[[], object], *, mends_masks: bool
    ) -> None:
        self._mends_masks = mends_masks
        self._session, self._steps, self._on_change = dock.session, steps, on_change
        #: The frame that the state below belongs to.
        self.frame = 0
        #: The first click of a trace, until the second.
        self.start: Array | None = None
        #: The trace that naming and deleting act on, and whether a click extends it.
        self.selected: Trace | None = None
        self._is_open = False
        #: The earlier states of the open trace, so that it stays open through undo and redo.
        self._states: list[Trace] = []
        self._trunk_name = ""
        self.name = shrinkable(QComboBox())
        self.name.setEditable(True)
        self.name.addItems(_USUAL_NAMES)
        self.name.setCompleter(None)
        self.name.lineEdit().setPlaceholderText("no name")
        self.name.lineEdit().setMaxLength(MAX_NAME_LENGTH)
        self.name.setToolTip(
            "Name of the selected trace and of new ones. Each name is also measured alone."
        )
        self.name.lineEdit().editingFinished.connect(steps.queued(self.rename))
        self.name.activated.connect(steps.queued(self.rename))
        self.snap = QCheckBox("Snap")
        self.snap.setChecked(True)
        self.snap.setToolTip(
            "Follow the vessel between clicks. Off, or with Shift held, lines are straight."
        )
        dock.listen(dock.work.run_switched, self.finish)
        dock.listen(dock.work.changed, self._follow_undo)
        dock.listen(dock.session.frame_changed, lambda: steps.add_quietly(self._leave_frame))

    @property
    def is_tracing(self) -> bool:
        return self._is_open and self.selected is not None

    def click(self, index: int, point: Array, reach_px: float, *, straight: bool) -> None:
        if index != self.frame:
            self.finish()
            self.frame = index
        trace, start = self.selected, self.start
        if trace and self.is_tracing:
            if np.hypot(*(point - trace.points[-1])) <= reach_px:
                self.finish()
            else:
                self._replace(trace, partial(editing.extended, trace, point), straight)
        elif start is None:
            trunk = self.trace_near(index, point, reach_px)
            self.selected, self._is_open, self._states = None, True, []
            self.start, self._trunk_name = point, trunk.vessel if trunk else ""
            self._on_change()
        elif np.hypot(*(point - start)) >= _NEAREST_POINTS_PX:
            vessel = editing.vessel_name(self.name.currentText()) or self._trunk_name
            self._replace(None, partial(editing.new_trace, start, point, vessel=vessel), straight)

    def move_point(
        self, index: int, trace: Trace, number: int, point: Array, *, straight: bool
    ) -> None:
        if index != self.frame or not self.selected or trace.id != self.selected.id:
            self.finish()
            self.frame = index
        move = partial(editing.with_point_moved, trace, number, point)
        self._replace(trace, move, straight or not trace.snapped)

    def select(self, index: int, point: Array, reach_px: float) -> None:
        """End the open trace or, if there is none, select the trace at a point."""
        was_open = self.is_tracing or self.start is not None
        self.finish()
        if not was_open and (trace := self.trace_near(index, point, reach_px)):
            self.frame, self.selected = index, trace
            self.name.setCurrentText(trace.vessel)
            self._on_change()

    def finish(self) -> None:
        self.start, self.selected, self._is_open, self._states = None, None, False, []
        self._on_change()

    def delete(self) -> None:
        """Delete the selected trace, or else the frame's last."""
        current, index = self._session.require_current(), self._session.frame_index
        trace, was_begun = self.selected, self.start is not None
        self.finish()
        if not was_begun:
            if not (traces := self._traces(index)):
                raise InputError("This frame has no trace to delete.")
            doomed = trace or traces[-1]
            current.edit(editing.with_trace_replaced(current.annotations, index, doomed, None))

    def rename(self) -> None:
        name = editing.vessel_name(self.name.currentText())
        if (old := self.selected) and old.vessel != name:
            self.change(self.frame, old, old.but(vessel=name))

    def trace_near(self, index: int, point: Array, reach_px: float) -> Trace | None:
        near = [(np.hypot(*(t.path - point).T).min(), t) for t in self._traces(index)]
        distance, trace = min(near, key=lambda pair: pair[0], default=(np.inf, None))
        return trace if distance <= reach_px else None

    def point_near(self, index: int, point: Array, reach_px: float) -> tuple[Trace, int] | None:
        """Return the nearest trace with a point in reach, and that point's number."""
        near = [
            (distance, trace, number)
            for trace in reversed(self._traces(index))
            for number, distance in enumerate(np.hypot(*(trace.points - point).T))
            if distance <= reach_px
        ]
        return min(near, key=lambda found: found[0])[1:] if near else None

    def _traces(self, index: int) -> tuple[Trace, ...]:
        if (current := self._session.current) is None:
            return ()
        frame = current.annotations.frame(index)
        return frame.traces if self._mends_masks else frame.lumen_traces

    def _replace(
        self, old: Trace | None, make: Callable[[Tracer | None], Trace], straight: bool
    ) -> None:
        current, index = self._session.require_current(), self.frame
        before, finder = current.annotations, current.annotated.maker.finder
        snaps = self.snap.isChecked() and not straight

        def trace(_progress: Progress) -> tuple[Trace, Annotations]:
            new = make(finder.tracer(index) if snaps else None)
            mends = self._mends_masks and bool(before.frame(index).mask)
            new = new if old else new.but(mends_mask=mends)
            after = editing.with_trace_replaced(before, index, old, new)
            if mends:
                after = with_lumen_added(after, index, new, finder.tracer(index))
            return new, after

        self._steps.compute(trace, lambda made: self._adopt(made[0], made[1], before))

    def _adopt(self, new: Trace, after: Annotations, before: Annotations) -> None:
        self.start, self.selected = None, new
        self._states.append(new)
        self._session.require_current().edit(after, before)
        self._on_change()

    def change(self, index: int, old: Trace, new: Trace) -> None:
        """Replace a trace by a changed copy, which stays selected."""
        work, self.frame = self._session.require_current().annotations, index
        self._adopt(new, editing.with_trace_replaced(work, index, old, new), work)

    def _follow_undo(self) -> None:
        traces = self._traces(self.frame)
        if self.selected not in traces:
            self.selected = next((state for state in self._states if state in traces), None)

    def _leave_frame(self) -> None:
        if self._session.frame_index != self.frame and (self.selected or self.start is not None):
            self.finish()
