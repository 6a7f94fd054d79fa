"""Painting areas with napari's brush, polygon, fill and eraser."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_xa_layers.annotation.model import Annotations, Area, area_of, mask_of
from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer, label_colours
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Tool

_STROKE_MS = 10
_BRUSH_SHARE_OF_FRAME = 1 / 64


@dataclass(frozen=True)
class PaintKind:
    title: str
    colour: str
    #: The field that holds the area: of `Annotations` if `for_run`, else of `FrameAnnotation`.
    field: str
    for_run: bool = False
    #: The field of `Annotations` that keeps the frame in which the area was begun, if any.
    frame_field: str = ""

    def area(self, work: Annotations, index: int) -> Area:
        area: Area = getattr(work if self.for_run else work.frame(index), self.field)
        return area

    def with_area(self, work: Annotations, index: int, area: Area) -> Annotations:
        if self.for_run:
            is_begun = self.frame_field and not self.area(work, index)
            return work.but(**{self.field: area}, **({self.frame_field: index} if is_begun else {}))
        return work.with_frames({index: work.frame(index).but(**{self.field: area})})


class PaintTool(Tool):
    """One of napari's tools on a `PaintLayer`: "paint", "polygon", "fill" or "erase"."""

    def __init__(self, layer: "PaintLayer", mode: str, hint: str) -> None:
        self.layer, self.mode, self._hint = layer, mode, hint

    @property
    def hint(self) -> str:
        return f"{self._hint} Esc puts the tool away."

    def start(self) -> None:
        self.layer.arm(self.mode)

    def stop(self) -> None:
        self.layer.disarm()


class PaintLayer:
    """A labels layer that mirrors painted areas; label n is the n-th kind.

    `hints` has a sentence for each of napari's modes that gets a button. A layer that does not
    `stay` is there only while it is painted on.
    """

    def __init__(
        self,
        scope: Scope,
        role: str,
        kinds: tuple[PaintKind, ...],
        hints: dict[str, str],
        *,
        opacity: float = 0.5,
        stays: bool = True,
    ) -> None:
        self._session = session = scope.session
        self._kinds, self._stays = kinds, stays
        #: What the brush paints.
        self.kind = kinds[0]
        self.tools = {mode: PaintTool(self, mode, hint) for mode, hint in hints.items()}
        colours = label_colours({label: kind.colour for label, kind in enumerate(kinds, start=1)})
        self.own = OwnLayer(scope, "labels", role, self._connect, colormap=colours, opacity=opacity)
        #: The run and frame that the layer shows, their areas, and the labels that these make.
        self._shown: tuple[OpenCase, int, list[Area], Array] | None = None
        self._is_pressed = self._is_in_stroke = False
        self._store_soon = scope.soon(self._store, delay_ms=_STROKE_MS)
        self._follow_soon = scope.soon(
            self._follow_napari, session.viewer.layers.selection.events.active
        )
        scope.listen(self._forget, session.case_switched)
        scope.listen(self._load, session.work_changed, session.frame_changed)

    @property
    def is_armed(self) -> bool:
        return isinstance(tool := self._session.tool, PaintTool) and tool.layer is self

    def arm(self, mode: str) -> None:
        layer = self.show()
        layer.visible, layer.selected_label = True, self._kinds.index(self.kind) + 1
        self._session.viewer.layers.selection.active = layer
        layer.mode = mode

    def disarm(self) -> None:
        if (layer := self.own.layer) is not None and not self.is_armed:
            self._store()
            layer.mode = "pan_zoom"
            if self._session.viewer.layers.selection.active is layer:
                self._session.viewer.layers.selection.active = self._session.source
            if not self._stays:
                self.own.remove()

    def show(self) -> Layer:
        if (layer := self.own.layer) is not None:
            return layer
        return self.own.show(self._labels(self._session.require_current()))

    def _connect(self, layer: Layer) -> None:
        layer.brush_size = max(3, round(_BRUSH_SHARE_OF_FRAME * max(layer.data.shape)))
        # napari 0.10 can leave the backdrop of its brush cursor on the canvas as a black square.
        if cursor := getattr(self._session.viewer.canvas.overlays, "_brush_circle", None):
            cursor.box = False
        for painted in (layer.events.labels_update, layer.events.set_data, layer.events.paint):
            painted.connect(self._store_soon)
        layer.mouse_drag_callbacks.append(self._follow_stroke)
        layer.events.mode.connect(self._follow_soon)

    def _follow_napari(self) -> None:
        """The user may also pick or drop a tool with napari's own controls."""
        session, layer = self._session, self.own.layer
        is_active = layer is not None and session.viewer.layers.selection.active is layer
        mode = str(layer.mode) if layer is not None and is_active else "pan_zoom"
        if mode == "pan_zoom":
            if self.is_armed:
                session.put_tool_away()
        elif not (self.is_armed and session.tool is self.tools.get(mode)):
            session.use(self.tools.setdefault(mode, PaintTool(self, mode, "Paint on the image.")))

    def _areas(self, opened: OpenCase, index: int) -> list[Area]:
        return [kind.area(opened.annotations, index) for kind in self._kinds]

    def _labels(self, opened: OpenCase) -> Array:
        index, shape = self._session.frame_index, opened.run.frame_shape
        areas, labels = self._areas(opened, index), np.zeros(shape, np.uint8)
        for label, area in enumerate(areas, start=1):
            labels[mask_of(area, shape)] = label
        self._shown = opened, index, areas, labels.copy()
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
        opened, index, _, loaded = self._shown
        labels = np.array(layer.data)
        if labels.shape != loaded.shape or not (changed := labels != loaded).any():
            return
        work = opened.annotations
        for label, kind in enumerate(self._kinds, start=1):
            mask = mask_of(kind.area(work, index), labels.shape)
            mask[changed] = labels[changed] == label
            work = kind.with_area(work, index, area_of(mask))
        self._shown = opened, index, [kind.area(work, index) for kind in self._kinds], labels
        goes_on, self._is_in_stroke = self._is_in_stroke, self._is_pressed
        opened.edit(work, goes_on=goes_on)
