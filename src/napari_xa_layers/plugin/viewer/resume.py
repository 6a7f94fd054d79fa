"""A run that is opened again is as it was left."""

import weakref
from contextlib import suppress
from functools import partial

from napari.layers import Layer

from napari_xa_layers.plugin.viewer.canvas import Canvas
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.viewer.qt import throttled
from napari_xa_layers.plugin.viewer.results import ResultLayers, set_window
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.workspace.last_view import LastView
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.separations import REPEATED, Separation, Separations

#: Closing removes layer after layer, so the view is noted beforehand, soon after each change.
_NOTING_MS = 300


class Resume:
    def __init__(
        self, runs: RunLayers, canvas: Canvas, separations: Separations, results: ResultLayers
    ) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        self._canvas, self._separations, self._results = canvas, separations, results
        note_soon = throttled(self.note_view, _NOTING_MS)
        viewer = runs.viewer
        for signal in (runs.frame_changed, viewer.scene.camera.events, viewer.layers.events):
            signal.connect(note_soon)
        runs.run_opened.connect(self._restore)

    def note_view(self) -> None:
        with suppress(ReferenceError):
            if self._runs.viewer and (current := self._runs.current):
                current.view = self._view_of(current) or current.view

    def _view_of(self, current: OpenCase) -> LastView | None:
        if (layer := self._canvas.image_on_show) is None:
            return None
        choice, tag = current.last_choice, tag_of(layer)
        result = current.results.get(choice.method) if choice else None
        if not (tag and result and tag.result is result):
            layer = self._runs.source
        if layer is None or (tag := tag_of(layer)) is None:
            return None
        centre, zoom = self._canvas.view()
        return LastView(
            frame=self._runs.frame_index,
            role=tag.role,
            method=result.record.method if result else "",
            window=tuple(layer.contrast_limits),
            centre=centre,
            zoom=zoom,
        )

    def _restore(self, current: OpenCase) -> None:
        if (view := current.view) is None or current.results:
            return
        self._runs.go_to_frame(view.frame)
        self._canvas.look_at(view.centre, view.zoom)
        self._show(view, {"original": self._runs.source})

        def show_layer(separation: Separation) -> None:
            layers = self._results.layers(current, separation.result)
            self._show(view, layers | {"original": self._runs.source})

        if (choice := current.last_choice) and choice.method == view.method:
            frames = choice.frame_range(current.run.frame_count)
            self._runs.edits.add(
                partial(self._separations.request, Request.of(choice), frames, REPEATED, show_layer)
            )

    def _show(self, view: LastView, layers: dict[str, Layer]) -> None:
        if (layer := layers.get(view.role)) is not None and view.window[0] < view.window[1]:
            self._canvas.bring_to_view(layer)
            set_window(layer, view.window)
