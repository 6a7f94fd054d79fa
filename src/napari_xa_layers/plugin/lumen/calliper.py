"""Measuring a straight distance with two clicks."""

import secrets
from collections.abc import Callable
from functools import partial

import numpy as np

from napari_xa_layers.annotation.model import Calliper
from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.tools.pointer import Drop, Press
from napari_xa_layers.plugin.widgets.controls import button
from napari_xa_layers.plugin.widgets.line_layer import MARK_COLOUR, Line
from napari_xa_layers.plugin.widgets.work_dock import WorkDock


class CalliperTool:
    def __init__(self, dock: WorkDock, on_change: Callable[[], object]) -> None:
        self._session, self._on_change = dock.session, on_change
        self.first_click: Press | None = None
        self.button = button(
            "Calliper",
            "Then click two points. Drag an end to move it; right-click it to delete.",
            self._forget,
        )
        self.button.setCheckable(True)

    def stop(self) -> None:
        self.button.setChecked(False)
        self._forget()

    def takes(self, press: Press) -> bool:
        """Act on a click, if it is the calliper's."""
        if not press.is_left:
            if near := self._near(press):
                self._replace(press.index, near[0], None)
            return near is not None
        if not self.button.isChecked():
            return False
        if (first := self.first_click) and first.index == press.index:
            ends = np.array([first.point, press.point]).tolist()
            self.stop()
            self._replace(press.index, None, Calliper(id=secrets.token_hex(4), ends=ends))
        else:
            self.first_click = press
            self._on_change()
        return True

    def grab(self, press: Press) -> Drop | None:
        near = self._near(press)
        return near and partial(self._move, press.index, *near)

    def drawn(self, index: int) -> tuple[list[Line], list[tuple[str, Array]]]:
        run = self._session.require_current().run
        unit, callipers = "mm" if run.calibration else "px", self._callipers(index)
        lines = [(np.array(calliper.ends), MARK_COLOUR) for calliper in callipers]
        return lines, [(f"{c.length(run):.2f} {unit}", np.array(c.ends[1])) for c in callipers]

    def _forget(self) -> None:
        self.first_click = None
        self._on_change()

    def _callipers(self, index: int) -> tuple[Calliper, ...]:
        return self._session.require_current().annotations.frame(index).callipers

    def _near(self, press: Press) -> tuple[Calliper, int] | None:
        ends = ((c, n) for c in self._callipers(press.index) for n in (0, 1))
        return next(
            (e for e in ends if np.hypot(*(press.point - e[0].ends[e[1]])) <= press.reach_px), None
        )

    def _move(self, index: int, old: Calliper, end: int, point: Array) -> None:
        ends = np.array(old.ends)
        ends[end] = point
        self._replace(index, old, Calliper(id=old.id, ends=ends.tolist()))

    def _replace(self, index: int, old: Calliper | None, new: Calliper | None) -> None:
        current = self._session.require_current()
        kept = tuple(c for c in (*self._callipers(index), new) if c and c != old)
        frame = current.annotations.frame(index).but(callipers=kept)
        current.edit(current.annotations.with_frames({index: frame}))
