"""What a tool has begun, and what the spacing was measured on, drawn over the frame."""

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.plugin.widgets.line_layer import MARK_COLOUR, Line, LineLayer
from napari_xa_layers.plugin.widgets.scope import Scope

_DRAW_MS = 30
_CROSS_SHARE_OF_FRAME = 1 / 170


def cross(point: Array, frame_shape: tuple[int, int], colour: str = MARK_COLOUR) -> list[Line]:
    size_px = _CROSS_SHARE_OF_FRAME * max(frame_shape)
    return [(point + size_px * np.array([-way, way]), colour) for way in np.eye(2)]


class ToolMarks:
    def __init__(self, scope: Scope) -> None:
        self._scope, session = scope, scope.session
        self.lines = LineLayer(scope, "marks")
        changes = session.tool_changed, session.work_changed, session.frame_changed
        scope.soon(self._draw, *changes, session.pointer.dragged, delay_ms=_DRAW_MS)

    def _draw(self) -> None:
        session, lines = self._scope.session, list[Line]()
        if session.current and self._scope.is_in_view:
            index, gauge = session.frame_index, session.tools.calibrator.gauge
            points = [*session.tool.first_clicks(index), session.pointer.dragged_to]
            if gauge and gauge.frame == index:
                lines += [(np.array(edge), MARK_COLOUR) for edge in gauge.edges]
                points += [] if gauge.edges else list(np.array(gauge.ends))
            shape = session.current.run.frame_shape
            lines += [line for at in points if at is not None for line in cross(at, shape)]
        self.lines.show(lines)
