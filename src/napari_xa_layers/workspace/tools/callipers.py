"""Straight distances: drawn with two clicks, moved by an end, deleted with a right click."""

import secrets

import numpy as np

from napari_xa_layers.annotation.model import Calliper
from napari_xa_layers.core.frames import Array
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.tool import Drop, Press
from napari_xa_layers.workspace.tools.two_clicks import TwoClicks


class Callipers(TwoClicks):
    def __init__(self, desk: Desk) -> None:
        hints = "Click one end of the distance.", "Click the other end of the distance."
        super().__init__(desk, hints, self._add)

    def grab_end(self, press: Press) -> Drop | None:
        if (near := self._end_near(press)) is None:
            return None
        old, end = near
        return lambda point: self._put(old, press.index, np.array([old.ends[1 - end], point]))

    def delete_at(self, press: Press) -> bool:
        if near := self._end_near(press):
            self._put(near[0], press.index, None)
        return near is not None

    def _add(self, index: int, ends: Array) -> None:
        self._desk.put_tool_away()
        self._put(None, index, ends)

    def _end_near(self, press: Press) -> tuple[Calliper, int] | None:
        for calliper in self._desk.require_current().annotations.frame(press.index).callipers:
            for end, point in enumerate(calliper.ends):
                if np.hypot(*(press.point - point)) <= press.reach_px:
                    return calliper, end
        return None

    def _put(self, old: Calliper | None, index: int, ends: Array | None) -> None:
        opened = self._desk.require_current()
        frame = opened.annotations.frame(index)
        kept = [calliper for calliper in frame.callipers if calliper != old]
        if ends is not None:
            kept.append(Calliper(id=old.id if old else secrets.token_hex(4), ends=ends.tolist()))
        opened.edit(opened.annotations.with_frames({index: frame.but(callipers=tuple(kept))}))
