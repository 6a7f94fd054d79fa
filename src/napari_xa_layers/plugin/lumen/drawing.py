"""Walls, lesions and callipers as thin lines over the frame. Nothing is drawn in the lumen."""

from collections.abc import Callable, Sequence

import numpy as np
from napari.layers import Layer

from napari_xa_layers.core.frames import Array
from napari_xa_layers.measurement.lumen_table import DIAMETER_COLOUR, LESION_COLOUR
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer, locked
from napari_xa_layers.plugin.widgets.work_dock import WorkDock
from napari_xa_layers.vessels.lumen import Lesion, Lumen

MARK_COLOUR = "#00e5ff"
#: On the screen.
_LINE_PX = 1.4
#: From and to, outside a wall, as shares of the usual diameter.
_TICK = (0.25, 1.0)

#: (n, 2) points that are joined where they are finite, and their colour.
Line = tuple[Array, str]


def lumen_lines(lumen: Lumen, lesion: Lesion | None) -> list[Line]:
    is_narrow = np.zeros(len(lumen.path), bool)
    for each in lumen.lesions:
        is_narrow[each.first : each.last + 1] = True
    lines = [(wall, DIAMETER_COLOUR) for wall in lumen.walls]
    lines += [(np.where(is_narrow[:, None], wall, np.nan), LESION_COLOUR) for wall in lumen.walls]
    # Dashes show where the trace goes on although nothing can be measured.
    dashed = np.isnan(lumen.diameter) & (np.arange(len(is_narrow)) % 4 < 2)
    lines.append((np.where(dashed[:, None], lumen.path, np.nan), "#b0b4ba"))
    for end in (0, -1):
        lines += ticks(lumen, end, DIAMETER_COLOUR)
    return lines + (ticks(lumen, lesion.narrowest, LESION_COLOUR) if lesion else [])


def ticks(lumen: Lumen, at: int, colour: str) -> list[Line]:
    """Two short lines that point at a section from outside."""
    along = np.gradient(lumen.path, axis=0)[at]
    across = along[::-1] * [1, -1] / (np.hypot(*along) or 1)
    widths = np.nan_to_num(np.hypot(*(lumen.walls[1] - lumen.walls[0]).T))
    offsets = widths[at] / 2 + np.multiply(_TICK, max(np.percentile(widths, 75), 6))
    return [(lumen.path[at] + side * offsets[:, None] * across, colour) for side in (-1, 1)]


def cross(point: Array, size_px: float) -> list[Line]:
    return [(point + size_px * np.array([-way, way]), MARK_COLOUR) for way in np.eye(2)]


class Drawing:
    def __init__(self, dock: WorkDock, on_added: Callable[[Layer], object]) -> None:
        self._session = dock.session

        def lock(layer: Layer) -> None:
            on_added(locked(layer))

        self.lines = OwnLayer(
            dock, "vectors", "lumen", lock, ndim=2, vector_style="line", opacity=1
        )
        text = {"color": MARK_COLOUR, "anchor": "upper_left", "size": 10}
        self.labels = OwnLayer(
            dock,
            "points",
            "lengths",
            lock,
            ndim=2,
            face_color="transparent",
            border_width=0,
            text=text,
        )
        dock.listen(dock.viewer.scene.camera.events.zoom, self._keep_lines_thin)

    def show(self, lines: Sequence[Line], labels: Sequence[tuple[str, Array]]) -> None:
        pieces = [np.stack([p[:-1], np.diff(p, axis=0)], axis=1) for p, _ in lines]
        pieces = [piece[np.isfinite(piece).all(axis=(1, 2))] for piece in pieces]
        colours = [colour for piece, (_, colour) in zip(pieces, lines, strict=True) for _ in piece]
        if colours:
            self.lines.show(np.concatenate(pieces)).edge_color = colours
            self._keep_lines_thin()
        else:
            self.lines.remove()
        if labels:
            self.labels.show(np.array([at for _, at in labels])).text.string = [
                w for w, _ in labels
            ]
        else:
            self.labels.remove()

    def _keep_lines_thin(self, _event: object = None) -> None:
        if (layer := self.lines.layer) is not None:
            screen_px = self._session.viewer.scene.camera.zoom * np.abs(layer.scale).mean()
            layer.edge_width = _LINE_PX / screen_px
