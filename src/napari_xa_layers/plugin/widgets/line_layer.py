"""Lines over the frame that stay thin however far the user zooms."""

from collections.abc import Sequence

import numpy as np
from napari.utils.colormaps.standardize_color import transform_color

from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer
from napari_xa_layers.plugin.widgets.scope import Scope

MARK_COLOUR = "#00e5ff"
#: On the screen.
_LINE_PX = 1.7
_THUMBNAIL_VECTORS = 64

#: (n, 2) points that are joined where they are finite, and their colour.
Line = tuple[Array, str]


class LineLayer:
    def __init__(self, scope: Scope, role: str) -> None:
        self._session = scope.session
        self._own = OwnLayer(scope, "vectors", role, ndim=2, vector_style="line", opacity=1)
        scope.listen(self._keep_lines_thin, self._session.viewer.scene.camera.events.zoom)

    def show(self, lines: Sequence[Line]) -> None:
        pieces = [np.stack([p[:-1], np.diff(p, axis=0)], axis=1) for p, _ in lines]
        pieces = [piece[np.isfinite(piece).all(axis=(1, 2))] for piece in pieces]
        if any(counts := [*map(len, pieces)]):
            layer = self._own.show(np.concatenate(pieces))
            # At each change napari draws its thumbnail anew, a vector at a time.
            layer._max_vectors_thumbnail = _THUMBNAIL_VECTORS
            colours = transform_color([colour for _, colour in lines])
            layer.edge_color = np.repeat(colours, counts, axis=0)
            self._keep_lines_thin()
        else:
            self._own.clear()

    def _keep_lines_thin(self, _event: object = None) -> None:
        if (layer := self._own.layer) is not None and len(layer.data):
            screen_px = self._session.viewer.scene.camera.zoom * np.abs(layer.scale).mean()
            if layer.edge_width != (width := _LINE_PX / screen_px):
                layer.edge_width = width
