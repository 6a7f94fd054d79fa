"""Walls, lesions and callipers as thin lines over the frame. Nothing is drawn in the lumen."""

import numpy as np

from napari_xa_layers.measurement.lumen.table import EDITED
from napari_xa_layers.plugin.widgets.line_layer import MARK_COLOUR, Line, LineLayer
from napari_xa_layers.plugin.widgets.own_layer import OwnLayer
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.vessels.lumen.result import (
    DIAMETER_COLOUR,
    DOUBT_COLOUR,
    LESION_COLOUR,
    Lumen,
)

#: From and to, outside a wall, as shares of the usual diameter.
_TICK = (0.25, 1.0)
_DRAW_MS = 30


def _lumen_lines(lumen: Lumen) -> list[Line]:
    lines, dashes = [], np.arange(len(lumen.path)) % 5 < 4
    for colour, on in lumen.section_colours().values():
        drawn = on & dashes if colour == DOUBT_COLOUR else on
        lines += [(wall, colour) for wall in np.where(drawn[:, None], lumen.walls, np.nan)]
    for end in (0, -1):
        lines += ticks(lumen, end, DIAMETER_COLOUR)
    return lines


def ticks(lumen: Lumen, at: int, colour: str) -> list[Line]:
    """Two short lines that point at a section from outside."""
    along = np.gradient(lumen.path, axis=0)[at]
    across = along[::-1] * [1, -1] / (np.hypot(*along) or 1)
    widths = np.hypot(*(lumen.walls[1] - lumen.walls[0]).T)
    offsets = widths[at] / 2 + np.multiply(_TICK, max(np.percentile(widths, 75), 6))
    return [(lumen.path[at] + side * offsets[:, None] * across, colour) for side in (-1, 1)]


def _beside(marks: list[Line]) -> tuple[float, float]:
    """Words run up and to the right from their point, and must not cover the vessel."""
    row, column = max((mark[1] for mark, _ in marks), key=lambda at: at[1] - at[0])
    return row, column


class Drawing:
    def __init__(self, scope: Scope) -> None:
        self._scope, session, tool = scope, scope.session, scope.session.tools.lumen
        self.lines = LineLayer(scope, "lumen")
        text = {"color": MARK_COLOUR, "anchor": "upper_left", "size": 10}
        self.labels = OwnLayer(
            scope, "points", "lengths", ndim=2, face_color="transparent", border_width=0, text=text
        )
        changes = tool.measured, tool.cursor_moved, session.view_changed
        scope.soon(self._draw, *changes, delay_ms=_DRAW_MS)

    def _draw(self) -> None:
        session, tool = self._scope.session, self._scope.session.tools.lumen
        lines, labels = list[Line](), list[tuple[str, tuple[float, float]]]()
        if (current := session.current) and self._scope.is_in_view:
            unit = "mm" if current.run.calibration else "px"
            for calliper in current.annotations.frame(session.frame_index).callipers:
                lines.append((np.array(calliper.ends), MARK_COLOUR))
                labels.append((f"{calliper.length(current.run):.2f} {unit}", calliper.ends[1]))
            for reading in tool.readings:
                lumen, lesion, is_chosen = reading.lumen, reading.lesion, reading is tool.reading
                lines += _lumen_lines(lumen) if lumen and reading.number == 0 else []
                if lumen and lesion:
                    marks = ticks(lumen, lesion.narrowest, LESION_COLOUR)
                    lines += marks if is_chosen else []
                    grade = "?" if lesion.reason else f"{lesion.stenosis_percent:.0f} %"
                    # An exported picture has these words, and no others, to qualify the value.
                    grade += f", {EDITED}" if lumen.corrections else ""
                    grade += "" if reading.trace.reviewed else ", proposed"
                    labels.append((grade, _beside(marks)))
                if lumen and reading.number == 0:  # Accept takes these along
                    for aneurysm in lumen.aneurysms:
                        lines += (marks := ticks(lumen, aneurysm.widest, LESION_COLOUR))
                        labels.append(("aneurysm", _beside(marks)))
                if lumen and is_chosen and tool.cursor is not None:
                    lines += ticks(lumen, tool.cursor, "white")
        self.lines.show(lines)
        if labels:
            layer = self.labels.show(np.array([at for _, at in labels]))
            layer.text.string = [words for words, _ in labels]
        else:
            self.labels.clear()
