"""What the canvas shows: the current run alone, one of its images, or several side by side."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from psygnal import Signal

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Box
from napari_xa_layers.core.layers import SUBTRACTION
from napari_xa_layers.plugin.viewer.layers import is_ours, layer_spacing_mm, tag_of
from napari_xa_layers.plugin.viewer.qt import canvas_widget, scene_rebuilt_once, throttled
from napari_xa_layers.plugin.viewer.run_layers import RunLayers

#: The role of the other run's frame that is shown beside the current run.
BESIDE = "other run"
#: A close-up has this margin around what it shows, and this least size, as shares of the picture.
_MARGIN_SHARE, _CLOSE_UP_SHARE = 0.05, 0.3


def _is_opaque(image: Layer) -> bool:
    return bool(image.visible and image.opacity == 1 and image.blending != "additive")


def _set_visible(layer: Layer, is_visible: bool) -> None:
    """napari rebuilds its scene at every assignment, even of the same value."""
    if layer.visible != is_visible:
        layer.visible = is_visible


class Canvas:
    #: A layer was shown or hidden.
    visibility_changed = Signal()

    def __init__(self, runs: RunLayers) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        #: Layers that were visible until another run became current.
        self._waiting: set[Layer] = set()
        self._before_grid: dict[Layer, bool] = {}
        self._is_changing_many = False
        runs.viewer.layers.events.connect(self._on_layer_event)
        runs.source_changing.connect(self.show_side_by_side)
        runs.source_settled.connect(self.show_current_run)
        runs.case_switched.connect(self._uncover_run)
        runs.rescaled.connect(self._follow_scale)
        runs.look_wanted.connect(self.show_part)
        #: The zoom at which the run fills the canvas.
        self.fitted_zoom = 0.0
        self._flipped_from: weakref.ref[Layer] | None = None
        runs.viewer.canvas.events.size.connect(throttled(self._follow_resize))
        runs.viewer.dims.events.range.connect(self._fit_slider)
        # napari 0.10 can leave the backdrop of its brush cursor on the canvas as a black square.
        if cursor := getattr(runs.viewer.canvas.overlays, "_brush_circle", None):
            cursor.box = False
        #: The frame to come back to from the 3-D view.
        self._flat_frame, self._is_flat = 0, True
        runs.frame_changed.connect(self._note_frame)
        runs.viewer.dims.events.ndisplay.connect(self._keep_frame, position="last")

    def show_current_run(self) -> None:
        """Runs lie on top of each other, so the others' layers are hidden until their turn."""
        runs = self._runs
        if runs.source is None:
            return
        own = {runs.source}
        if runs.current:
            own |= {*runs.layers_of(runs.current), *runs.images_of(runs.current)}
        with self._changing_many():
            for layer in runs.viewer.layers:
                if layer in own:
                    self.end_waiting(layer)
                elif is_ours(layer):
                    self._hide_until_current(layer)
        if (selection := runs.viewer.layers.selection).active in self._waiting:
            selection.active = runs.source  # napari's status bar and controls are of that layer
        self._fit_slider()
        runs.go_to_frame(runs.frame_index)
        self.fit_to_run()

    @contextmanager
    def _changing_many(self) -> Iterator[None]:
        """All that follows from showing or hiding a layer is done once, at the end."""
        self._is_changing_many = True
        try:
            with scene_rebuilt_once(self._runs.viewer):
                yield
        finally:
            self._is_changing_many = False
        self.visibility_changed.emit()
        self._show_scale_bar()

    def end_waiting(self, layer: Layer) -> None:
        """Show a layer again if it was hidden only for being another run's."""
        if layer in self._waiting:
            self._waiting.remove(layer)
            layer.visible = True

    def _note_frame(self) -> None:
        if self._is_flat and self._runs.viewer.dims.ndisplay == 2:
            self._flat_frame = self._runs.frame_index

    def _keep_frame(self, _event: object) -> None:
        is_flat = self._runs.viewer.dims.ndisplay == 2
        if is_flat and not self._is_flat:
            self._runs.go_to_frame(self._flat_frame)
        self._is_flat = is_flat

    def _fit_slider(self, _event: object = None) -> None:
        """napari's slider would also span longer runs that are hidden."""
        runs, dims = self._runs, self._runs.viewer.dims
        own = {runs.source, *runs.layers_of(runs.current)}
        if (
            runs.source is None
            or dims.ndim != 3
            or any(x.visible and x.ndim > 2 and x not in own for x in runs.viewer.layers)
        ):
            return
        first, last = runs.source.extent.world[:, 0]
        if tuple(dims.range[0][:2]) != (first, last):
            dims.set_range(0, (first, last, dims.range[0].step))

    @property
    def image_on_show(self) -> Layer | None:
        runs = self._runs
        images = runs.images_of(runs.current) if runs.current else []
        return next((layer for layer in reversed(images) if layer.visible), None)

    @property
    def overlays(self) -> list[Layer]:
        """What the docks draw over the current run."""
        return [x for x in self._runs.layers_of(self._runs.current) if not isinstance(x, Image)]

    def toggle_overlays(self) -> None:
        shown = not any(layer.visible for layer in self.overlays)
        with self._changing_many():
            for layer in self.overlays:
                layer.visible = shown

    def flip(self) -> None:
        """Go from a layer to the frame, and from the frame back to it or to the vessel layer."""
        self.show_side_by_side()
        runs, shown = self._runs, self.image_on_show
        if shown is not None and shown is not runs.source:
            self._flipped_from = weakref.ref(shown)
            self.bring_to_view(runs.source)
            return
        images = runs.images_of(runs.require_current())
        views = [x for x in images if (tag := tag_of(x)) and tag.role == SUBTRACTION]
        earlier = [x for x in images if self._flipped_from and x is self._flipped_from()]
        if not (choices := views + earlier):
            raise InputError("Separate the run first; it has no vessel layer yet.")
        self.bring_to_view(choices[-1])

    def part_on_show(self) -> Box | None:
        """The part of the frame that the canvas shows, if the user has zoomed in."""
        viewer, source = self._runs.viewer, self._runs.source
        camera = viewer.scene.camera
        if source is None or camera.zoom < 1.02 * self.fitted_zoom:
            return None
        half = np.divide(viewer.canvas.viewbox_size(viewer.layers), 2 * camera.zoom)
        corners = camera.center[-2:] + half * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        pixels = np.array([source.world_to_data((0, *corner))[-2:] for corner in corners]) + 0.5
        (top, left), (bottom, right) = np.rint([pixels.min(0), pixels.max(0)]).astype(int).tolist()
        return top, left, bottom, right

    def look_at(self, centre_px: Sequence[float], zoom: float) -> None:
        """Put a (row, column) in the middle; `zoom` is a multiple of the one that fits."""
        if (source := self._runs.source) is not None:
            camera = self._runs.viewer.scene.camera
            camera.center = tuple(source.data_to_world((0, *centre_px))[-2:])
            camera.zoom = zoom * self.fitted_zoom

    def show_part(self, pixels: Array | None) -> None:
        """Zoom to these (n, 2) pixels; with None, or with another run beside it, to the run."""
        runs = self._runs
        is_alone = not any((tag := tag_of(x)) and tag.role == BESIDE for x in runs.viewer.layers)
        if pixels is not None and is_alone and runs.current and runs.source is not None:
            low, high = pixels.min(axis=0), pixels.max(axis=0)
            run = runs.current.run
            side_px, shape = run.picture.side_px, np.array(run.frame_shape)
            sides_px = np.maximum(
                high - low + 2 * _MARGIN_SHARE * side_px, _CLOSE_UP_SHARE * side_px
            )
            canvas_px = np.array(runs.viewer.canvas.viewbox_size(runs.viewer.layers))
            scale = np.abs(runs.source.scale[-2:])
            if (zoom := (canvas_px / scale / sides_px).min()) > self.fitted_zoom > 0:
                half = np.minimum(canvas_px / scale / zoom, shape) / 2
                self.look_at(np.clip((low + high) / 2, half, shape - half), zoom / self.fitted_zoom)
                return
        self.fit_to_run()

    def view(self) -> tuple[tuple[float, float], float]:
        """The arguments of `look_at` that give the present view."""
        camera, source = self._runs.viewer.scene.camera, self._runs.source
        assert source is not None
        row, column = map(float, source.world_to_data((0, *camera.center[-2:]))[-2:])
        return (row, column), float(camera.zoom / (self.fitted_zoom or camera.zoom))

    def _follow_resize(self) -> None:
        """The same part of the run fills the new size."""
        with suppress(ReferenceError):
            if self._runs.viewer and self._runs.source is not None:
                view = self.view()
                self.fit_to_run()
                self.look_at(*view)

    def _hide_until_current(self, layer: Layer) -> None:
        if layer.visible:
            self._waiting.add(layer)
            layer.visible = False

    def bring_to_view(self, layer: Layer) -> None:
        """Show an image by hiding those of ours that cover it."""
        runs = self._runs
        _set_visible(layer, True)
        images = runs.images_of(runs.current) if runs.current else []
        if layer in images and not runs.viewer.canvas.grid.enabled:
            for covering in filter(is_ours, images[images.index(layer) + 1 :]):
                _set_visible(covering, False)
            self._uncover(layer)
            selection = runs.viewer.layers.selection
            if selection.active in images:  # napari's window controls then act on what is seen
                selection.active = layer

    def _uncover_run(self) -> None:
        if (shown := self.image_on_show) is not None:
            self._uncover(shown)

    def _uncover(self, layer: Layer) -> None:
        """The user's images are never hidden, so ours rises above them, or the user is told."""
        runs, layers = self._runs, self._runs.viewer.layers
        over = list(layers)[layers.index(layer) + 1 :]
        covering = [x for x in over if isinstance(x, Image) and not is_ours(x) and _is_opaque(x)]
        if not covering:
            return
        if is_ours(layer) and (top := layers.index(covering[-1]) + 1) <= runs.top_of_images(layer):
            runs.move_layer(layer, top)
        else:
            runs.say(f"Your layer {covering[-1].name} lies over it; hide that in the layer list.")

    def show_side_by_side(self, layers: Sequence[Layer] = ()) -> None:
        """Give these layers, and no others of ours, a labelled tile each; with none, end that."""
        viewer = self._runs.viewer
        grid = viewer.canvas.grid
        if not (layers or grid.enabled or self._before_grid):
            return
        before, self._before_grid = self._before_grid, {}
        with self._changing_many():
            for layer in (x for x in viewer.layers if is_ours(x) or x in layers or x in before):
                was_visible = before.get(layer, layer.visible)
                if layers:
                    self._before_grid[layer] = was_visible
                _set_visible(layer, layer in layers if layers else was_visible)
                layer.name_overlay.visible = layer in layers
        grid.stride, grid.shape, grid.enabled = 1, (-1, -1), bool(layers)
        for layer in layers:
            # A tile shows the last name that was announced, and the run's would not fit in it.
            name, tag = layer.name, tag_of(layer)
            layer.name = f"{tag.result.record.method} {tag.words}" if tag and tag.result else name
            layer.name = "original" if layer is self._runs.source else layer.name
            with layer.events.name.blocker():
                layer.name = name
        self._runs.layers_changed.emit()
        self.fit_to_run()

    @property
    def shows_frames(self) -> bool:
        """False while napari's axes are rolled, or its view is 3-D."""
        dims = self._runs.viewer.dims
        return set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}

    def show_one_frame(self) -> None:
        """Give a tool the one still view that it needs."""
        self.show_side_by_side()
        if not self.shows_frames:
            dims = self._runs.viewer.dims
            dims.ndisplay, dims.order = 2, tuple(range(dims.ndim))
            self.fit_to_run()

    def fit_to_run(self) -> None:
        viewer, source = self._runs.viewer, self._runs.source
        if source in list(viewer.layers):
            # napari would make a list equal to its own, which then gets a new layer's events.
            layers = [source, *(x for x in viewer.layers if (t := tag_of(x)) and t.role == BESIDE)]
            viewer.fit_to_view(
                layers=layers if layers != list(viewer.layers) else None, margin=0.01
            )
            self.fitted_zoom = viewer.scene.camera.zoom
        self._show_scale_bar()

    def _follow_scale(self, ratios: np.ndarray) -> None:
        """Whoever has zoomed in to calibrate keeps the same pixels in view."""
        camera = self._runs.viewer.scene.camera
        zoom, (depth, *centre), was_fitted = camera.zoom, camera.center, self.fitted_zoom
        self.fit_to_run()
        if zoom > 1.01 * was_fitted > 0:
            camera.zoom, camera.center = zoom / ratios.mean(), (depth, *(centre * ratios))

    def _show_scale_bar(self) -> None:
        # napari drops all units when layers disagree on them, and the bar would then mislead.
        viewer = self._runs.viewer
        in_mm = bool(viewer.layers) and all(layer_spacing_mm(layer) for layer in viewer.layers)
        borrows = any(
            x.visible and self._runs.owner_of(x) not in (None, self._runs.current)
            for x in viewer.layers
        )
        viewer.canvas.overlays.scale_bar.visible = in_mm and not borrows

    def _claim_opengl(self) -> None:
        """Keep a layer's removal from crashing the next redraw.

        napari 0.10 then sends its pending OpenGL commands to whichever context is current, which
        is often the window's rather than the canvas's.
        """
        if widget := canvas_widget(self._runs.viewer):
            widget.makeCurrent()

    def _on_layer_event(self, event: Any) -> None:
        """The layer list passes on its layers' events along with its own."""
        if event.type == "visible":
            if self._is_changing_many:
                return
            self.visibility_changed.emit()
        elif event.type == "inserted":
            if self._runs.owner_of(event.value) not in (None, self._runs.current):
                self._hide_until_current(event.value)
        elif event.type == "removing":
            self._claim_opengl()
        elif event.type == "removed":
            self._waiting.discard(event.value)
            self._before_grid.pop(event.value, None)
        if event.type in ("inserted", "removed", "units", "visible"):
            self._show_scale_bar()
