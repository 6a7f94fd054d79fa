"""Walls, lesions and callipers as thin lines over the frame. Nothing is drawn in the lumen."""

from collections.abc import Callable, Sequence

import numpy as np
from napari.layers import Layer

from napari_xa_layers.core.frames import Array
from napari_xa_layers.measurement.lumen_table import (
    DIAMETER_COLOUR,
    DOUBT_COLOUR,
    LESION_COLOUR,
    section_colours,
)
from napari_xa_layers.plugin.widgets.line_layer import MARK_COLOUR, Line, LineLayer
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer, locked
from napari_xa_layers.plugin.widgets.work_dock import WorkDock
from napari_xa_layers.vessels.lumen import Lumen
from napari_xa_layers.vessels.stenosis import Lesion

#: From and to, outside a wall, as shares of the usual diameter.
_TICK = (0.25, 1.0)


def lumen_lines(lumen: Lumen, lesion: Lesion | None) -> list[Line]:
    lines, dashes = [], np.arange(len(lumen.path)) % 5 < 4
    for colour, on in section_colours(lumen).values():
        drawn = on & dashes if colour == DOUBT_COLOUR else on
        lines += [(wall, colour) for wall in np.where(drawn[:, None], lumen.walls, np.nan)]
    for end in (0, -1):
        lines += ticks(lumen, end, DIAMETER_COLOUR)
    return lines + (ticks(lumen, lesion.narrowest, LESION_COLOUR) if lesion else [])


def ticks(lumen: Lumen, at: int, colour: str) -> list[Line]:
    """Two short lines that point at a section from outside."""
    along = np.gradient(lumen.path, axis=0)[at]
    across = along[::-1] * [1, -1] / (np.hypot(*along) or 1)
    widths = np.hypot(*(lumen.walls[1] - lumen.walls[0]).T)
    offsets = widths[at] / 2 + np.multiply(_TICK, max(np.percentile(widths, 75), 6))
    return [(lumen.path[at] + side * offsets[:, None] * across, colour) for side in (-1, 1)]


def cross(point: Array, size_px: float) -> list[Line]:
    return [(point + size_px * np.array([-way, way]), MARK_COLOUR) for way in np.eye(2)]


class Drawing:
    def __init__(self, dock: WorkDock, on_added: Callable[[Layer], object]) -> None:
        self.lines = LineLayer(dock, "lumen", on_added)
        text = {"color": MARK_COLOUR, "anchor": "upper_left", "size": 10}
        self.labels = OwnLayer(
            dock,
            "points",
            "lengths",
            lambda layer: on_added(locked(layer)),
            ndim=2,
            face_color="transparent",
            border_width=0,
            text=text,
        )

    def show(self, lines: Sequence[Line], labels: Sequence[tuple[str, Array]]) -> None:
        self.lines.show(lines)
        if labels:
            self.labels.show(np.array([at for _, at in labels])).text.string = [
                w for w, _ in labels
            ]
        else:
            self.labels.remove()
