"""The followed artery over the frame in view, and a map of times with its scale."""

import numpy as np

from napari_xa_layers.measurement.flow.artery_flow import FLOW_COLOUR
from napari_xa_layers.measurement.flow.time_maps import MAP_COLOURS, TimeMap
from napari_xa_layers.plugin.widgets.line_layer import Line, LineLayer
from napari_xa_layers.plugin.widgets.own_layer import UNREVIEWED_COLOUR, OwnLayer
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.plugin.widgets.tool_marks import cross

_DRAW_MS = 30


class Drawing:
    def __init__(self, scope: Scope) -> None:
        self._scope, session, tool = scope, scope.session, scope.session.tools.flow
        self.lines = LineLayer(scope, "flow")
        self.map = OwnLayer(
            scope, "image", "times", colormap=MAP_COLOURS, interpolation2d="nearest"
        )
        self._mapped: TimeMap | None = None
        changes = tool.measured, tool.cursor_moved, session.view_changed, session.frame_changed
        scope.soon(self._draw, *changes, delay_ms=_DRAW_MS)

    def _draw(self) -> None:
        session, tool = self._scope.session, self._scope.session.tools.flow
        is_in_view = bool(session.current) and self._scope.is_in_view
        self._draw_map(tool.time_map if is_in_view else None)
        lines, flow, index = list[Line](), tool.flow, session.frame_index
        if is_in_view and flow and not tool.time_map:
            course, shape = flow.courses[index], flow.run.frame_shape
            colour = FLOW_COLOUR if flow.saved.reviewed else UNREVIEWED_COLOUR
            # It is dashed where no agent shows it, and its place is only a guess.
            drawn = flow.passage.followed.is_seen[index] | (np.arange(len(course)) % 6 < 2)
            lines.append((np.where(drawn[:, None], course, np.nan), colour))
            lines += [*cross(course[0], shape, colour), *cross(course[-1], shape, colour)]
            lines += cross(course[tool.cursor], shape, "white")
        elif is_in_view and not flow and (chosen := tool.chosen) and chosen[0] == index:
            # Following it takes seconds, in which the line can already be checked.
            colour = FLOW_COLOUR if chosen[1].reviewed else UNREVIEWED_COLOUR
            lines.append((np.array(chosen[1].trace.path, float), colour))
        self.lines.show(lines)

    def _draw_map(self, times: TimeMap | None) -> None:
        if times is self._mapped:
            return
        self._mapped = times
        self.map.remove()
        if times:
            layer = self.map.show(times.values)
            layer.name, layer.contrast_limits = times.label, times.limits
            layer.colorbar.visible = True
