"""A run that is opened again is as it was left."""

import weakref
from contextlib import suppress

from napari_xa_layers.annotation.model import LastView
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.plugin.viewer.canvas import Canvas
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.viewer.qt import one_shot_timer
from napari_xa_layers.plugin.viewer.results import ResultLayers, set_window
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.open_run import OpenRun

#: Closing removes layer after layer, so the view is noted beforehand, whenever it has settled.
_SETTLED_MS = 300


class Resume:
    def __init__(self, runs: RunLayers, canvas: Canvas, results: ResultLayers) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        self._canvas, self._results = canvas, results
        self._settling = one_shot_timer(_SETTLED_MS, self.note_view)
        for signal in (
            runs.frame_changed,
            runs.viewer.scene.camera.events,
            runs.viewer.layers.events,
        ):
            signal.connect(self._on_change)
        runs.run_opened.connect(self._restore)

    def _on_change(self, _event: object = None) -> None:
        self._settling.start()

    def note_view(self) -> None:
        with suppress(ReferenceError):
            if self._runs.viewer and (current := self._runs.current):
                current.view = self._view_of(current) or current.view

    def _view_of(self, current: OpenRun) -> LastView | None:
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
            # Motions that the user gave are not saved, so their layers cannot come back.
            method=result.record.method if result and result.given is None else "",
            window=tuple(layer.contrast_limits),
            centre=centre,
            zoom=zoom,
        )

    def _restore(self, current: OpenRun) -> None:
        if (view := current.view) is None or current.results:
            return
        self._runs.go_to_frame(view.frame)
        layers = {"original": self._runs.source}
        if (choice := current.last_choice) and choice.method == view.method:
            with suppress(InputError):  # the Separate dock says what is wrong with the settings
                separator = Separator.for_run(current.run, choice.method, **choice.parameters)
                frames = choice.frame_range(current.run.frame_count)
                job = self._results.separate(current, separator, frames, follow=False)
                layers |= self._results.layers(current, job.separation.result)
        if (layer := layers.get(view.role)) is not None and view.window[0] < view.window[1]:
            self._canvas.bring_to_view(layer)
            set_window(layer, view.window)
        self._canvas.look_at(view.centre, view.zoom)
