"""The mouse and the keys on the canvas."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from napari.utils.key_bindings import coerce_keybinding

from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.trace.calibrator import Calibrator
from napari_xa_layers.plugin.trace.pen import Pen
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock
from napari_xa_layers.vessels.tracing import in_frame

#: On the screen: how near a click must be to take a point, and how far a click may slip.
_REACH_PX = 8
_SLIP_PX = 4
_LEFT, _RIGHT = 1, 2


class Pointer:
    """Clicks trace; drags pan as always, unless they start on a point of a trace."""

    def __init__(
        self,
        dock: WorkDock,
        steps: Steps,
        pen: Pen,
        calibrator: Calibrator,
        on_drag: Callable[[], object],
    ) -> None:
        self._dock, self._session, self._steps = dock, dock.session, steps
        self._pen, self._calibrator, self._on_drag = pen, calibrator, on_drag
        #: The point that is being dragged: where it lay, and where it is now.
        self.dragged: tuple[tuple[int, int], Array] | None = None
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
        index, shape, button = self._session.frame_index, source.data.shape[1:], event.button
        point, pressed_at = np.array(source.world_to_data(event.position)[-2:]), np.array(event.pos)
        reach_px = _REACH_PX / (event.camera_zoom * float(np.abs(source.scale[-2:]).mean()))
        straight, calibrates = "Shift" in event.modifiers, self._calibrator.is_waiting
        may_grab = button == _LEFT and not calibrates
        grabbed = self._pen.point_near(index, point, reach_px) if may_grab else None
        is_drag, now, camera = False, point, viewer.scene.camera
        could_pan, camera.mouse_pan = camera.mouse_pan, camera.mouse_pan and not grabbed
        try:
            while event.type != "mouse_release":
                yield
                is_drag = is_drag or np.hypot(*(event.pos - pressed_at)) > _SLIP_PX
                if grabbed and is_drag:
                    at = source.world_to_data(event.position)[-2:]
                    now = np.clip(at, 0, np.subtract(shape, 1))
                    self.dragged = grabbed[0].points[grabbed[1]], now
                    self._on_drag()
        finally:
            self.dragged, camera.mouse_pan = None, could_pan
        if source is not self._session.source:
            return
        if is_drag and grabbed:
            self._steps.add(partial(self._pen.move_point, index, *grabbed, now, straight=straight))
        elif is_drag or not in_frame(point, shape):
            return
        elif calibrates:
            self._steps.add(partial(self._calibrator.click, index, point))
        elif button == _LEFT:
            self._steps.add(partial(self._pen.click, index, point, reach_px, straight=straight))
        elif button == _RIGHT:
            self._steps.add(partial(self._pen.select, index, point, reach_px))


class Keys:
    """Shortcuts on the viewer, which act only while the user is tracing or measuring."""

    def __init__(self, dock: WorkDock, actions: Mapping[str, Callable[[], object]]) -> None:
        self._dock = dock
        self._actions = {key: partial(self._act, action) for key, action in actions.items()}
        keymap = dock.viewer.keymap
        self._earlier = {
            coerce_keybinding(key): keymap.get(coerce_keybinding(key)) for key in actions
        }
        self.bind_to(dock.viewer)

    def bind_to(self, provider: Any) -> None:
        """A selected layer's own keys come first, so the dock's layers get these too."""
        for key, action in self._actions.items():
            provider.bind_key(key, action, overwrite=True)

    def release(self) -> None:
        if viewer := self._dock.viewer:
            for key, earlier in self._earlier.items():
                if viewer.keymap.get(key) in self._actions.values():
                    viewer.bind_key(key, earlier, overwrite=True)

    def _act(self, action: Callable[[], object], _provider: object) -> None:
        if self._dock.session.current and self._dock.regions_are_wanted:
            action()
