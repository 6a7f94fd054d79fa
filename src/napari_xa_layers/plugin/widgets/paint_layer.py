"""The run's masks or painted areas as a Labels layer that napari's own tools edit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Layer
from psygnal import Signal

from napari_xa_layers.annotation.painting import Palette
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer, label_colours
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.painted_stack import PaintedStack

NO_MODE = "pan_zoom"
_STROKE_MS = 10
_BRUSH_SHARE_OF_FRAME = 1 / 64


class PaintLayer:
    """Label n has the n-th colour. Whatever is written to the layer is saved and can be undone."""

    #: The user may have picked or dropped a tool with napari's own controls.
    mode_changed = Signal()

    def __init__(
        self, scope: Scope, role: str, palette: Palette, colours: list[str], opacity: float = 0.5
    ) -> None:
        self._session = session = scope.session
        self._palette = palette
        colormap = label_colours(dict(enumerate(colours, start=1)))
        self.own = OwnLayer(
            scope, "labels", role, self._connect, colormap=colormap, opacity=opacity
        )
        self._stack: PaintedStack | None = None
        self._is_pressed = self._is_in_stroke = False
        self._store_soon = scope.soon(self.store, delay_ms=_STROKE_MS)
        self._announce_mode = scope.soon(
            lambda: self.mode_changed.emit(), session.viewer.layers.selection.events.active
        )
        scope.listen(self._redraw, session.work_changed)
        scope.listen(self._let_go, session.source_changing)
        scope.on_close(self._let_go)

    @property
    def mode(self) -> str:
        """napari's name for the tool that the mouse now uses on this layer."""
        layer = self.own.layer
        is_active = layer is not None and self._session.viewer.layers.selection.active is layer
        return str(layer.mode) if layer is not None and is_active else NO_MODE

    def show(self) -> Layer:
        if (layer := self.own.layer) is not None:
            return layer
        self._stack = PaintedStack(self._session.require_current(), self._palette, self._on_written)
        return self.own.show(self._stack)

    def store(self) -> None:
        if self._stack is not None and self._stack.store(goes_on=self._is_in_stroke):
            self._is_in_stroke = self._is_pressed

    def _connect(self, layer: Layer) -> None:
        layer.brush_size = max(3, round(_BRUSH_SHARE_OF_FRAME * max(layer.data.shape[1:])))
        layer.mouse_drag_callbacks.append(self._follow_stroke)
        layer.events.mode.connect(self._follow_mode)
        layer.events.data.connect(self._take_new_data)

    def _follow_mode(self, event: Any) -> None:
        self._session.keys.bind_to(event.source, but=["Enter"] if event.mode == "polygon" else [])
        self._announce_mode()

    def _on_written(self) -> None:
        """A brush writes many times for each move of the mouse, and a script once."""
        if self._is_pressed:
            self._store_soon()
        else:
            self.store()

    def _take_new_data(self, event: Any) -> None:
        layer, stack = event.source, self._stack
        if stack is not None and (given := layer.data) is not stack:
            layer.data = stack
            if tuple(given.shape) == stack.shape:
                stack[:] = np.abs(given).clip(0, 255)
            else:
                words = (
                    f"The layer's new data has shape {given.shape}, but the run has {stack.shape}."
                )
                self._session.complain(InputError(words))

    def _redraw(self) -> None:
        if (layer := self.own.layer) is not None:
            layer.refresh(extent=False, thumbnail=False)

    def _let_go(self) -> None:
        self.store()
        self._is_pressed = self._is_in_stroke = False

    def _follow_stroke(self, _layer: Layer, event: Any) -> Iterator[None]:
        """The figures follow a stroke as it is painted, but it is undone as a whole."""
        self._is_pressed, self._is_in_stroke = True, False
        yield
        while event.type == "mouse_move":
            yield
        self._let_go()
