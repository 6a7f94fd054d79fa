"""What the canvas shows: the current run alone, one of its images, or several side by side."""

import weakref
from collections.abc import Sequence
from typing import Any

from napari.layers import Layer
from psygnal import Signal

from napari_xa_layers.plugin.viewer.layers import layer_spacing_mm, tag_of
from napari_xa_layers.plugin.viewer.run_layers import RunLayers


class Canvas:
    #: A layer was shown or hidden.
    visibility_changed = Signal()

    def __init__(self, runs: RunLayers) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        #: Layers that were visible until another run became current.
        self._waiting: set[Layer] = set()
        self._before_grid: dict[Layer, bool] = {}
        runs.viewer.layers.events.connect(self._on_layer_event)
        runs.source_changing.connect(self.show_side_by_side)
        runs.source_settled.connect(self.show_current_run)
        runs.rescaled.connect(self.fit_to_run)

    def show_current_run(self) -> None:
        """Runs lie on top of each other, so the others' layers are hidden until their turn."""
        runs = self._runs
        if runs.source is None:
            return
        own = {runs.source}
        if runs.current:
            own |= {*runs.layers_of(runs.current), *runs.images_of(runs.current)}
        for layer in runs.viewer.layers:
            if layer in own and layer in self._waiting:
                self._waiting.remove(layer)
                layer.visible = True
            elif layer not in own and tag_of(layer):
                self._hide_until_current(layer)
        runs.go_to_frame(runs.frame_index)
        self.fit_to_run()

    def _hide_until_current(self, layer: Layer) -> None:
        if layer.visible:
            self._waiting.add(layer)
            layer.visible = False

    def bring_to_view(self, layer: Layer) -> None:
        """Show an image by hiding the current run's images that cover it."""
        runs = self._runs
        layer.visible = True
        images = runs.images_of(runs.current) if runs.current else []
        if layer in images and not runs.viewer.canvas.grid.enabled:
            for covering in images[images.index(layer) + 1 :]:
                covering.visible = False
            selection = runs.viewer.layers.selection
            if selection.active in images:  # napari's window controls then act on what is seen
                selection.active = layer

    def show_side_by_side(self, layers: Sequence[Layer] = ()) -> None:
        """Show these layers alone, each in its own labelled tile; with none, end that view."""
        viewer = self._runs.viewer
        grid = viewer.canvas.grid
        if not (layers or grid.enabled or self._before_grid):
            return
        before, self._before_grid = self._before_grid, {}
        for layer in viewer.layers:
            was_visible = before.get(layer, layer.visible)
            if layers:
                self._before_grid[layer] = was_visible
            layer.visible = layer in layers if layers else was_visible
            # Flush right, a long name loses its start rather than the role at its end.
            layer.name_overlay.position, layer.name_overlay.font_size = "top_right", 9
            layer.name_overlay.visible = layer in layers
        grid.stride, grid.shape, grid.enabled = 1, (-1, -1), bool(layers)
        self.fit_to_run()

    def fit_to_run(self) -> None:
        viewer, source = self._runs.viewer, self._runs.source
        if source in list(viewer.layers):
            # napari would make a list equal to its own, which then gets a new layer's events.
            viewer.fit_to_view(layers=[source] if len(viewer.layers) > 1 else None)
        self._show_scale_bar()

    def _show_scale_bar(self) -> None:
        # napari drops all units when layers disagree on them, and the bar would then mislead.
        viewer = self._runs.viewer
        in_mm = bool(viewer.layers) and all(layer_spacing_mm(layer) for layer in viewer.layers)
        viewer.canvas.overlays.scale_bar.visible = in_mm

    def _claim_opengl(self) -> None:
        """Keep a layer's removal from crashing the next redraw.

        napari 0.10 then sends its pending OpenGL commands to whichever context is current, which
        is often the window's rather than the canvas's.
        """
        window = getattr(self._runs.viewer, "window", None)
        if qt_viewer := getattr(window, "_qt_viewer", None):
            qt_viewer.canvas.native.makeCurrent()

    def _on_layer_event(self, event: Any) -> None:
        """The layer list passes on its layers' events along with its own."""
        if event.type == "visible":
            self.visibility_changed.emit()
        elif event.type == "inserted":
            if self._runs.owner_of(event.value) not in (None, self._runs.current):
                self._hide_until_current(event.value)
        elif event.type == "removing":
            self._claim_opengl()
        elif event.type == "removed":
            self._waiting.discard(event.value)
            self._before_grid.pop(event.value, None)
        if event.type in ("inserted", "removed", "units"):
            self._show_scale_bar()
