"""A points layer for placing and correcting landmarks. Removing it loses none of them."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Points
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication

from napari_xa_layers.plugin.widgets.dock import Dock
from napari_xa_layers.separation.motion.landmarks import Landmark, Pins, check_pins, track_landmark
from napari_xa_layers.workspace.motion_guides import Guide
from napari_xa_layers.workspace.open_run import OpenRun
from napari_xa_layers.workspace.task import Task

#: The modes of a points layer.
PLACING, CORRECTING = "add", "select"

_PINNED_COLOUR, _TRACKED_COLOUR = "#ffc53d", "#0090ff"
_MARKER_SHARE_OF_FRAME = 1 / 36
_REDRAW_MS = 10
_keys = itertools.count()


class LandmarkEditor:
    def __init__(self, dock: Dock, on_change: Callable[[], None]) -> None:
        self._dock, self._session, self._on_change = dock, dock.session, on_change
        self.layer: Points | None = None
        self._edited: tuple[OpenRun, Guide] | None = None
        #: The landmark and the position of each point, as last drawn or seen.
        self._keys: list[int] = []
        self._points = np.zeros((0, 3))
        #: The pins of landmarks whose tracks are on their way.
        self._pending: dict[int, tuple[Pins, Task]] = {}
        self._is_drawing = False
        # napari goes on using its points after it announces a change, so redraw a moment later.
        self._redraw_timer = QTimer(dock)
        self._redraw_timer.setSingleShot(True)
        self._redraw_timer.setInterval(_REDRAW_MS)
        self._redraw_timer.timeout.connect(self._draw)
        dock.listen(self._session.current_changed, self._check)
        dock.listen(self._session.layers_changed, self._check)

    @property
    def mode(self) -> str | None:
        return None if self.layer is None else str(self.layer.mode)

    @property
    def is_tracking(self) -> bool:
        return bool(self._pending)

    def edit(self, guide: Guide, mode: str) -> None:
        open_run = self._session.require_current()
        if self._edited != (open_run, guide):
            self.stop()
        if self.layer is None:
            source = self._session.source
            assert source is not None
            self._session.canvas.show_side_by_side()
            self._session.canvas.bring_to_view(source)
            self.layer = self._session.add_layer(
                open_run,
                "points",
                None,
                role="landmarks",
                name=f"{source.name} landmarks",
                size=max(open_run.run.frame_shape) * _MARKER_SHARE_OF_FRAME,
                face_color=_PINNED_COLOUR,
                border_color="black",
                opacity=0.8,
            )
            self._keys, self._points = [], np.zeros((0, 3))
            self.layer.events.data.connect(self._on_data)
            self.layer.events.mode.connect(self._on_mode)
        self._edited = open_run, guide
        self._draw()
        self.layer.visible = True
        self._session.viewer.layers.selection.active = self.layer
        self.layer.mode = mode
        self._on_change()

    def stop(self) -> None:
        layer, self.layer, self._edited = self.layer, None, None
        if layer is not None:
            layer.events.data.disconnect(self._on_data)
            layer.events.mode.disconnect(self._on_mode)
            self._session.remove_layers([layer])
            self._on_change()

    def _check(self) -> None:
        if self._edited and not (
            self._edited[0] is self._session.current and self.layer in self._session.viewer.layers
        ):
            self.stop()

    def _on_mode(self, _event: object) -> None:
        self._on_change()

    def _on_data(self, event: Any) -> None:
        if not self._is_drawing and event.action in ("added", "changed", "removed"):
            self._dock.guarded(partial(self._take_edit, event))()

    def _take_edit(self, event: Any) -> None:
        assert self.layer is not None and self._edited is not None
        before, self._points = self._points, np.array(self.layer.data)
        self._redraw_timer.start()
        if len(self._points) < len(before):
            removed = {self._keys[index] for index in event.data_indices}
            self._keys = np.delete(self._keys, event.data_indices).tolist()
            for key in removed:
                if key in self._pending:
                    self._pending.pop(key)[1].cancel()
                self._edited[0].guides.set_landmark(self._edited[1], key, None)
            self._on_change()
            return
        self._keys += [next(_keys) for _ in self._points[len(before) :]]
        moved = np.flatnonzero((self._points[: len(before)] != before).any(axis=1))
        for index in [*moved, *range(len(before), len(self._points))]:
            self._pin(self._keys[index], *self._points[index].tolist())

    def _pin(self, key: int, frame: float, row: float, column: float) -> None:
        assert self._edited is not None
        open_run, guide = self._edited
        known = guide.landmarks[key].pins if key in guide.landmarks else {}
        pins = {
            **(self._pending[key][0] if key in self._pending else known),
            round(frame): (row, column),
        }
        check_pins(open_run.run, pins)
        if key in self._pending:
            self._pending[key][1].cancel()
        self._pending[key] = (
            pins,
            self._dock.run_task(
                partial(track_landmark, open_run.run, pins),
                partial(self._adopt, open_run, guide, key),
                on_end=partial(self._end, key, pins),
            ),
        )

    def _end(self, key: int, pins: Pins) -> None:
        if key in self._pending and self._pending[key][0] is pins:
            del self._pending[key]
        self._redraw_timer.start()

    def _adopt(self, open_run: OpenRun, guide: Guide, key: int, landmark: Landmark) -> None:
        open_run.guides.set_landmark(guide, key, landmark)
        self._on_change()

    def _draw(self) -> None:
        """Show every landmark in every frame, unless that would undo what the user is doing."""
        if self.layer is None or self._edited is None or self._pending:
            return
        if QApplication.mouseButtons() != Qt.MouseButton.NoButton:
            self._redraw_timer.start()
            return
        rows = [
            (key, (index, *position), _PINNED_COLOUR if index in mark.pins else _TRACKED_COLOUR)
            for key, mark in self._edited[1].landmarks.items()
            for index, position in enumerate(mark.track_px)
        ]
        self._keys = [key for key, _, _ in rows]
        self._points = np.array([point for _, point, _ in rows], float).reshape(-1, 3)
        self._is_drawing = True
        try:
            self.layer.selected_data = set()
            self.layer.data = self._points.copy()
            if rows:
                self.layer.face_color = [colour for _, _, colour in rows]
            self.layer.current_face_color = _PINNED_COLOUR
        finally:
            self._is_drawing = False
