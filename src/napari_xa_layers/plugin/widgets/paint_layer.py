"""Painting areas with napari's brush, polygon, fill and eraser."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_xa_layers.annotation.model import Annotations, Area, area_of, mask_of
from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.widgets.keys import REDO, UNDO
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer, label_colours
from napari_xa_layers.plugin.widgets.queue import Soon
from napari_xa_layers.plugin.widgets.work_dock import WorkDock
from napari_xa_layers.workspace.open_run import OpenRun

_STROKE_MS = 10
_BRUSH_SHARE_OF_FRAME = 1 / 64


@dataclass(frozen=True)
class PaintKind:
    title: str
    colour: str
    #: The field that holds the area: of `Annotations` if `for_run`, else of `FrameAnnotation`.
    field: str
    for_run: bool = False

    def area(self, work: Annotations, index: int) -> Area:
        area: Area = getattr(work if self.for_run else work.frame(index), self.field)
        return area

    def with_area(self, work: Annotations, index: int, area: Area) -> Annotations:
        if self.for_run:
            return work.but(**{self.field: area})
        return work.with_frames({index: work.frame(index).but(**{self.field: area})})


class PaintLayer:
    """A labels layer that mirrors painted areas; label n is the n-th kind."""

    def __init__(
        self,
        dock: WorkDock,
        role: str,
        kinds: tuple[PaintKind, ...],
        on_tool_change: Callable[[], object],
    ) -> None:
        #: Called with each new layer, for the dock to bind its keys.
        self.on_added: Callable[[Layer], object] = lambda layer: None
        self._on_tool_change = on_tool_change
        self._dock, self._session, self._kinds = dock, dock.session, kinds
        colours = {label: kind.colour for label, kind in enumerate(kinds, start=1)}
        self.own = OwnLayer(
            dock, "labels", role, self._connect, colormap=label_colours(colours), opacity=0.5
        )
        #: The run and frame that the layer shows, their areas, and the labels that these make.
        self._shown: tuple[OpenRun, int, list[Area], Array] | None = None
        self._is_pressed = self._is_in_stroke = False
        self._storing = Soon(dock, self._store, _STROKE_MS)
        dock.listen(dock.viewer.layers.selection.events.active, self._announce_tool)
        dock.listen(dock.work.run_switched, self._forget)
        dock.listen(dock.work.changed, self._load)
        dock.listen(dock.session.frame_changed, self._load)

    @property
    def mode(self) -> str | None:
        """The napari tool that paints on the layer now, if any."""
        layer = self.own.layer
        is_active = layer is not None and self._session.viewer.layers.selection.active is layer
        return str(layer.mode) if layer and is_active and layer.mode != "pan_zoom" else None

    def start(self, kind: PaintKind, mode: str) -> Layer:
        """Hand the mouse to one of napari's tools: "paint", "polygon" or "erase"."""
        layer = self.show()
        layer.visible, layer.selected_label = True, self._kinds.index(kind) + 1
        self._session.viewer.layers.selection.active = layer
        layer.mode = mode
        return layer

    def stop(self) -> None:
        if (layer := self.own.layer) is not None:
            layer.mode = "pan_zoom"
            if self._session.viewer.layers.selection.active is layer:
                self._session.viewer.layers.selection.active = self._session.source

    def show(self) -> Layer:
        if (layer := self.own.layer) is not None:
            return layer
        return self.own.show(self._labels(self._session.require_current()))

    def _connect(self, layer: Layer) -> None:
        layer.brush_size = max(3, round(_BRUSH_SHARE_OF_FRAME * max(layer.data.shape)))
        # napari 0.10 can leave the backdrop of its brush cursor on the canvas as a black square.
        if cursor := getattr(self._session.viewer.canvas.overlays, "_brush_circle", None):
            cursor.box = False
        layer.events.labels_update.connect(self._storing.request)
        layer.events.set_data.connect(self._storing.request)
        layer.events.paint.connect(self._storing.request)
        layer.mouse_drag_callbacks.append(self._follow_stroke)
        layer.events.mode.connect(self._announce_tool)
        layer.bind_key("Escape", lambda _: self.stop(), overwrite=True)
        # napari's own history knows nothing of frames or traces.
        if current := self._session.current:
            layer.bind_key(UNDO, lambda _: current.undo(), overwrite=True)
            layer.bind_key(REDO, lambda _: current.redo(), overwrite=True)
        self.on_added(layer)

    def _announce_tool(self, _event: object = None) -> None:
        self._on_tool_change()

    def _areas(self, open_run: OpenRun, index: int) -> list[Area]:
        return [kind.area(open_run.annotations, index) for kind in self._kinds]

    def _labels(self, open_run: OpenRun) -> Array:
        index, shape = self._session.frame_index, open_run.run.frame_shape
        areas, labels = self._areas(open_run, index), np.zeros(shape, np.uint8)
        for label, area in enumerate(areas, start=1):
            labels[mask_of(area, shape)] = label
        self._shown = open_run, index, areas, labels.copy()
        return labels

    def _forget(self) -> None:
        self._shown = None

    def _load(self) -> None:
        current, index = self._session.current, self._session.frame_index
        if current is None or self.own.layer is None:
            self._shown = None
        elif self._shown is None or self._shown[:3] != (
            current,
            index,
            self._areas(current, index),
        ):
            self._store()
            self.own.show(self._labels(current))

    def _follow_stroke(self, _layer: Layer, event: Any) -> Iterator[None]:
        """The figures follow a stroke as it is painted, but it is undone as a whole."""
        self._is_pressed, self._is_in_stroke = True, False
        yield
        while event.type == "mouse_move":
            yield
        self._store()
        self._is_pressed = self._is_in_stroke = False

    def _store(self) -> None:
        """Put what differs from the labels as they were loaded into the annotations."""
        if self._shown is None or (layer := self.own.layer) is None:
            return
        open_run, index, _, loaded = self._shown
        labels = np.array(layer.data)
        if labels.shape != loaded.shape or not (changed := labels != loaded).any():
            return
        work = open_run.annotations
        for label, kind in enumerate(self._kinds, start=1):
            mask = mask_of(kind.area(work, index), labels.shape)
            mask[changed] = labels[changed] == label
            work = kind.with_area(work, index, area_of(mask))
        self._shown = open_run, index, [kind.area(work, index) for kind in self._kinds], labels
        goes_on, self._is_in_stroke = self._is_in_stroke, self._is_pressed
        open_run.edit(work, goes_on=goes_on)
