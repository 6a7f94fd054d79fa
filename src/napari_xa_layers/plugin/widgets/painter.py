"""One brush, one eraser and napari's other tools, for whatever the user has chosen to paint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from psygnal import Signal

from napari_xa_layers.plugin.widgets.paint_layer import NO_MODE, PaintLayer
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.workspace.tool import Tool


@dataclass(frozen=True)
class PaintTarget:
    title: str
    layer: PaintLayer
    #: Gives the label to paint with.
    label: Callable[[], int]


class PaintTool(Tool):
    """One of napari's modes, such as "paint", "polygon", "fill" or "erase"."""

    def __init__(self, painter: "Painter", mode: str, hint: str) -> None:
        self.painter, self.mode, self._hint = painter, mode, hint

    @property
    def hint(self) -> str:
        return f"{self._hint.format(self.painter.target.title)} Esc puts the tool away."

    def start(self) -> None:
        self.painter.arm(self.mode)

    def stop(self) -> None:
        self.painter.disarm()


class Painter:
    """`hints` has a sentence for each mode that gets a button; {} is what is painted."""

    target_changed = Signal()

    def __init__(
        self, scope: Scope, targets: Sequence[PaintTarget], hints: Mapping[str, str]
    ) -> None:
        self._session, self.targets, self.target = scope.session, targets, targets[0]
        self._armed_for: PaintTarget | None = None
        self.tools = {mode: PaintTool(self, mode, hint) for mode, hint in hints.items()}
        self._layers = list(dict.fromkeys(target.layer for target in targets))
        scope.listen(self._follow_napari, *(layer.mode_changed for layer in self._layers))

    @property
    def tool(self) -> PaintTool | None:
        tool = self._session.tool
        return tool if isinstance(tool, PaintTool) and tool.painter is self else None

    def choose(self, target: PaintTarget) -> None:
        """Paint this from now on, with the tool in hand or else the brush."""
        self.target = target
        self.target_changed.emit()
        self._session.use(self.tool or self.tools["paint"])

    def arm(self, mode: str) -> None:
        for other in self._layers:
            if other is not self.target.layer:
                self._put_down(other)
        # A label that was picked with napari's own controls stays.
        if self.target.layer.mode != mode or self._armed_for is not self.target:
            layer = self.target.layer.show()
            layer.visible, layer.selected_label = True, self.target.label()
            self._session.viewer.layers.selection.active = layer
            layer.mode = mode
        self._armed_for = self.target

    def disarm(self) -> None:
        if self.tool is None:
            self._put_down(self.target.layer)

    def _put_down(self, paint_layer: PaintLayer) -> None:
        paint_layer.store()
        if (layer := paint_layer.own.layer) is not None:
            was_armed, layer.mode = paint_layer.mode != NO_MODE, NO_MODE
            if was_armed:
                self._session.viewer.layers.selection.active = self._session.source

    def _follow_napari(self) -> None:
        active = next((layer for layer in self._layers if layer.mode != NO_MODE), None)
        if active is None:
            if self.tool:
                self._session.put_tool_away()
        elif not (self.tool and (self.tool.mode, self.target.layer) == (active.mode, active)):
            own = [target for target in self.targets if target.layer is active]
            label = active.show().selected_label
            self.target = self._armed_for = next((t for t in own if t.label() == label), own[0])
            self.target_changed.emit()
            hint = "Change the {} with napari's tool."
            self._session.use(
                self.tools.setdefault(active.mode, PaintTool(self, active.mode, hint))
            )
