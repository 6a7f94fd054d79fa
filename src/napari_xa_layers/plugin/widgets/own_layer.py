"""A layer that a dock lays over the current run."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils import CyclicLabelColormap

from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.widgets.scope import Scope

UNREVIEWED_COLOUR = "#ff2bd6"
REGION_COLOURS = {
    "foreground": "#f5a300",
    "local_background": "#00a2c7",
    "global_background": "#6e56cf",
}


def _lock(layer: Layer) -> None:
    """napari's own tools would change the picture and not the annotations."""
    layer.editable = False
    layer.events.editable.connect(lambda _: setattr(layer, "editable", False))


def label_colours(colours: dict[int, str]) -> CyclicLabelColormap:
    """napari's direct colour map would freeze the window for a second while it compiles."""
    labels = range(max(colours) + 1)
    return CyclicLabelColormap(colors=[colours.get(label, "transparent") for label in labels])


class OwnLayer:
    """It stays above the images. When another run is chosen it goes, unless it can serve that too.

    It holds no work of its own, so the user may remove it: it returns when it is next needed.
    """

    def __init__(
        self,
        scope: Scope,
        kind: str,
        role: str,
        on_added: Callable[[Layer], object] = _lock,
        **options: Any,
    ) -> None:
        self._session, self._kind, self._role, self._options = scope.session, kind, role, options
        self._on_added = on_added
        self._layer: Layer | None = None
        # The layer list must not be changed from within one of its own events.
        scope.soon(self._tidy, self._session.layers_changed, self._session.case_switched)
        scope.on_close(self.remove)

    @property
    def layer(self) -> Layer | None:
        """The layer, while it is in the viewer and belongs to the current run."""
        current = self._session.current
        is_there = self._layer is not None and self._session.owner_of(self._layer) is current
        return self._layer if current and is_there else None

    def show(self, data: Any) -> Layer:
        """Give the layer new data, adding it first if need be."""
        if self.layer is None and self._can_be_handed_over:
            self._session.hand_over(layer := present(self._layer))
            layer.data = data
            self._tidy()
            self._session.canvas.end_waiting(layer)
            if not layer.visible:  # a new run starts with its overlays on show
                layer.visible = True
            return layer
        if (layer := self.layer) is not None:
            if self._kind != "labels" or layer.data.shape != data.shape:
                layer.data = data
            elif not np.array_equal(layer.data, data):
                layer.data[...] = data  # new data would make napari measure every layer again
                layer.refresh(extent=False, thumbnail=False)
            return layer
        self.remove()
        selection = self._session.viewer.layers.selection
        selected = selection.active
        layer = self._layer = self._session.add_layer(
            self._session.require_current(),
            self._kind,
            data,
            role=self._role,
            name=self._role,
            **self._options,
        )
        selection.active = selected
        self._session.keys.bind_to(layer)
        self._on_added(layer)
        return layer

    def clear(self) -> None:
        """Show no points or lines. The layer stays, as adding and removing stall the window."""
        if (layer := self.layer) is not None and len(layer.data):
            layer.data = layer.data[:0]

    def remove(self) -> None:
        layer, self._layer = self._layer, None
        if layer is not None and self._session.viewer is not None:
            self._session.remove_layers([layer])

    @property
    def _can_be_handed_over(self) -> bool:
        """A mere drawing that belongs to an open run. It is hidden while that is not current."""
        return (
            self._on_added is _lock
            and self._kind != "image"
            and self._session.owner_of(self._layer) is not None
        )

    def _tidy(self) -> None:
        if (layer := self.layer) is None:
            if not self._can_be_handed_over:
                self.remove()
            return
        layers = self._session.viewer.layers
        images = self._session.images_of(self._session.require_current())
        if images and layers.index(images[-1]) > layers.index(layer):
            self._session.move_layer(layer, layers.index(images[-1]) + 1)
