"""Clicks and drags on the canvas."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_xa_layers.annotation.editing import with_point_inserted
from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.tools.calibrator import Calibrator
from napari_xa_layers.plugin.tools.pen import Pen
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.vessels.tracing import in_frame

#: On the screen: how near a click must be to take a point, and how far a click may slip.
_REACH_PX = 8
_SLIP_PX = 4
_LEFT = 1


@dataclass(frozen=True)
class Press:
    index: int
    #: (row, column), and how many of the frame's pixels lie within reach of it.
    point: Array
    reach_px: float
    is_left: bool
    with_shift: bool


#: Takes the (row, column) at which something that was grabbed is let go.
Drop = Callable[[Array], object]


class Pointer:
    """Clicks go to the calibrator or to `on_click`. Drags pan, unless `grab` takes something."""

    def __init__(
        self,
        dock: WorkDock,
        steps: Steps,
        pen: Pen,
        calibrator: Calibrator,
        on_click: Callable[[Press], object],
        grab: Callable[[Press], Drop | None],
        on_drag: Callable[[], object],
    ) -> None:
        self._dock, self._session, self._steps = dock, dock.session, steps
        self._pen, self._calibrator = pen, calibrator
        self._on_click, self._grab, self._on_drag = on_click, grab, on_drag
        #: Where the thing that is being dragged is now.
        self.dragged_to: Array | None = None
        dock.listen(dock.work.view_changed, self._make_view_still)
        self._view_before: tuple[float, tuple[float, ...]] | None = None
        dock.viewer.mouse_drag_callbacks.append(self._on_press)
        # napari zooms on a double-click; between these two, one that ends a trace is taken back.
        dock.viewer.mouse_double_click_callbacks.insert(0, self._before_double_click)
        dock.viewer.mouse_double_click_callbacks.append(self._after_double_click)

    def release(self) -> None:
        if (viewer := self._session.viewer) and self._on_press in viewer.mouse_drag_callbacks:
            viewer.mouse_drag_callbacks.remove(self._on_press)
            viewer.mouse_double_click_callbacks.remove(self._before_double_click)
            viewer.mouse_double_click_callbacks.remove(self._after_double_click)

    def _make_view_still(self) -> None:
        if self._dock.is_in_view:
            self._session.canvas.show_side_by_side()

    def _before_double_click(self, viewer: Any, event: Any) -> None:
        camera = viewer.scene.camera
        ends_trace = self._is_free(viewer, event) and (self._pen.is_tracing or self._steps.is_busy)
        self._view_before = (camera.zoom, camera.center) if ends_trace else None
        if self._is_free(viewer, event):  # a double-click to zoom begins no trace
            self._steps.add_quietly(self._pen.finish)

    def _after_double_click(self, viewer: Any, _event: Any) -> None:
        if self._view_before:
            viewer.scene.camera.zoom, viewer.scene.camera.center = self._view_before

    def _is_free(self, viewer: Any, event: Any) -> bool:
        """Whether no other tool has the mouse, and the canvas shows a frame of the run."""
        active, last = viewer.layers.selection.active, viewer.dims.ndim - 1
        return (
            self._session.current is not None
            and self._dock.is_in_view
            and (active is None or active.mode == "pan_zoom")
            and set(viewer.dims.displayed) == {last - 1, last}
            and "Alt" not in event.modifiers
        )

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        source = self._session.source
        if source is None or not self._is_free(viewer, event):
            return
        is_tiled, shape, pressed_at = (
            viewer.canvas.grid.enabled,
            source.data.shape[1:],
            np.array(event.pos),
        )
        press = Press(
            self._session.frame_index,
            np.array(source.world_to_data(event.position)[-2:]),
            _REACH_PX / (event.camera_zoom * float(np.abs(source.scale[-2:]).mean())),
            event.button == _LEFT,
            "Shift" in event.modifiers,
        )
        calibrates = self._calibrator.is_waiting
        drop = self._grab(press) if press.is_left and not (calibrates or is_tiled) else None
        is_drag, now, camera = False, press.point, viewer.scene.camera
        could_pan, camera.mouse_pan = camera.mouse_pan, camera.mouse_pan and not drop
        try:
            while event.type != "mouse_release":
                yield
                is_drag = is_drag or np.hypot(*(event.pos - pressed_at)) > _SLIP_PX
                if drop and is_drag:
                    at = source.world_to_data(event.position)[-2:]
                    self.dragged_to = now = np.clip(at, 0, np.subtract(shape, 1))
                    self._on_drag()
        finally:
            self.dragged_to, camera.mouse_pan = None, could_pan
        if source is not self._session.source:
            return
        if is_drag and drop:
            self._steps.add(partial(drop, now))
        elif is_drag or not in_frame(press.point, shape):
            return
        elif is_tiled:  # a tool needs one still view, so this click only leads there
            self._session.canvas.show_side_by_side()
        elif calibrates:
            self._steps.add(partial(self._calibrator.click, press.index, press.point))
        else:
            self._steps.add(partial(self._on_click, press))


def trace_with(pen: Pen, press: Press) -> None:
    """A left click traces, and a right click ends or selects a trace."""
    if press.is_left:
        pen.click(press.index, press.point, press.reach_px, straight=press.with_shift)
    else:
        pen.select(press.index, press.point, press.reach_px)


def grab_trace(pen: Pen, press: Press, *, inserts: bool) -> Drop | None:
    """Take a trace's point or, if `inserts`, a new point anywhere on a trace."""
    found = pen.point_near(press.index, press.point, press.reach_px)
    if (
        not found
        and inserts
        and (trace := pen.trace_near(press.index, press.point, press.reach_px / 2))
    ):
        found = with_point_inserted(trace, press.point)
    return found and partial(pen.move_point, press.index, *found, straight=press.with_shift)
