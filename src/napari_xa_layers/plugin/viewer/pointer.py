"""Hands clicks and drags on the canvas to the active tool."""

import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal

from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.viewer.canvas import Canvas
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.vessels.tracing.tracer import in_frame
from napari_xa_layers.workspace.desk import NO_TOOL
from napari_xa_layers.workspace.tool import Press

#: On the screen: how near a click must be to take a point, and how far a click may slip.
_REACH_PX = 8
_SLIP_PX = 4
_LEFT = 1


class Pointer:
    """Drags pan, unless the tool grabs something."""

    #: `dragged_to` changed.
    dragged = Signal()

    def __init__(self, runs: RunLayers, canvas: Canvas) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        self._canvas = canvas
        #: Where the thing that is being dragged is now.
        self.dragged_to: Array | None = None
        self._view_before: tuple[float, tuple[float, ...]] | None = None

    def attach(self) -> None:
        viewer = self._runs.viewer
        viewer.mouse_drag_callbacks.append(self._on_press)
        viewer.mouse_move_callbacks.append(self._on_move)
        # napari zooms on a double-click; between these two, one that ends a trace is taken back.
        viewer.mouse_double_click_callbacks.insert(0, self._before_double_click)
        viewer.mouse_double_click_callbacks.append(self._after_double_click)

    def detach(self) -> None:
        if viewer := self._runs.viewer:
            viewer.mouse_drag_callbacks.remove(self._on_press)
            viewer.mouse_move_callbacks.remove(self._on_move)
            viewer.mouse_double_click_callbacks.remove(self._before_double_click)
            viewer.mouse_double_click_callbacks.remove(self._after_double_click)

    def _is_free(self, viewer: Any, event: Any) -> bool:
        """Whether none of napari's tools has the mouse, and the canvas shows a frame of the run."""
        active = viewer.layers.selection.active
        return (
            self._runs.current is not None
            and self._runs.tool is not NO_TOOL
            and (active is None or active.mode == "pan_zoom")
            and self._canvas.shows_frames
            and "Alt" not in event.modifiers
        )

    def _pixel_at(self, event: Any) -> Array:
        assert self._runs.source is not None
        return np.array(self._runs.source.world_to_data(event.position)[-2:])

    def _before_double_click(self, viewer: Any, event: Any) -> None:
        runs, camera, self._view_before = self._runs, viewer.scene.camera, None
        if self._is_free(viewer, event):
            if runs.tool.is_under_way or runs.edits.is_busy:
                self._view_before = camera.zoom, camera.center
            runs.edits.add(lambda: runs.use(runs.tool))  # a double-click to zoom begins nothing

    def _after_double_click(self, viewer: Any, _event: Any) -> None:
        if self._view_before:
            viewer.scene.camera.zoom, viewer.scene.camera.center = self._view_before

    def _on_move(self, viewer: Any, event: Any) -> None:
        if self._is_free(viewer, event):
            self._runs.tool.hover(self._pixel_at(event))

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        runs, source = self._runs, self._runs.source
        if source is None or not self._is_free(viewer, event):
            return
        is_tiled, shape = viewer.canvas.grid.enabled, source.data.shape[1:]
        press = Press(
            runs.frame_index,
            self._pixel_at(event),
            _REACH_PX / (event.camera_zoom * float(np.abs(source.scale[-2:]).mean())),
            event.button == _LEFT,
            "Shift" in event.modifiers,
        )
        drop = runs.tool.grab(press) if press.is_left and not is_tiled else None
        pressed_at, is_drag, now, camera = (
            np.array(event.pos),
            False,
            press.point,
            viewer.scene.camera,
        )
        could_pan, camera.mouse_pan = camera.mouse_pan, camera.mouse_pan and not drop
        try:
            while event.type != "mouse_release":
                yield
                is_drag = is_drag or np.hypot(*(event.pos - pressed_at)) > _SLIP_PX
                if drop and is_drag and source is runs.source:
                    self.dragged_to = now = self._pixel_at(event).clip(0, np.subtract(shape, 1))
                    self.dragged.emit()
        finally:
            self.dragged_to, camera.mouse_pan = None, could_pan
            self.dragged.emit()
        if source is not runs.source:
            return
        if is_drag and drop:
            runs.queue(partial(drop, now))
        elif is_drag or not in_frame(press.point, shape):
            return
        elif is_tiled:  # a tool needs one still view, so this click only leads there
            self._canvas.show_side_by_side()
        else:
            runs.click(press)
