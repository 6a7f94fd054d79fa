"""Lines over the frame that stay thin however far the user zooms."""

from collections.abc import Sequence

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer
from napari_xa_layers.plugin.widgets.scope import Scope

MARK_COLOUR = "#00e5ff"
#: On the screen.
_LINE_PX = 1.7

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
        colours = [colour for piece, (_, colour) in zip(pieces, lines, strict=True) for _ in piece]
        if colours:
            self._own.show(np.concatenate(pieces)).edge_color = colours
            self._keep_lines_thin()
        else:
            self._own.clear()

    def _keep_lines_thin(self, _event: object = None) -> None:
        if (layer := self._own.layer) is not None:
            screen_px = self._session.viewer.scene.camera.zoom * np.abs(layer.scale).mean()
            layer.edge_width = _LINE_PX / screen_px
