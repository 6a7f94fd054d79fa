"""Painting foreground, background and what to leave out."""

from qtpy.QtWidgets import QComboBox

from napari_xa_layers.plugin.widgets.controls import folded, row
from napari_xa_layers.plugin.widgets.own_layer import REGION_COLOURS
from napari_xa_layers.plugin.widgets.paint_layer import PaintKind, PaintLayer
from napari_xa_layers.plugin.widgets.scope import Scope
from napari_xa_layers.plugin.widgets.tool_controls import tool_button

KINDS = (
    PaintKind("foreground", REGION_COLOURS["foreground"], "foreground"),
    PaintKind("background", REGION_COLOURS["local_background"], "background"),
    PaintKind("leave out of this frame", "#e5484d", "left_out"),
    PaintKind("leave out of every frame", "#8c1d18", "left_out", for_run=True),
)
_TOOLS = {
    "paint": ("Brush", "Paint with the brush; [ and ] change its size in pixels."),
    "polygon": ("Polygon", "Click the corners of an area, and double-click to fill it."),
    "erase": ("Eraser", "Remove paint, so that the automatic regions apply there again."),
}


class Painting:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        self.layer = PaintLayer(scope, "paint", KINDS, {m: hint for m, (_, hint) in _TOOLS.items()})
        self.kind = QComboBox()
        self.kind.addItems([kind.title for kind in KINDS])
        self.kind.setToolTip(
            "What the painted pixels count as. Paint overrides the automatic regions."
        )
        self.kind.currentIndexChanged.connect(self._session.guarded(self._choose_kind))
        self.tools = {
            mode: tool_button(scope, self.layer.tools[mode], *words)
            for mode, words in _TOOLS.items()
        }
        self.widget = folded(
            "Paint regions",
            "Paint regions instead of tracing, correct them, or mark areas to leave out.",
            row("Paint as", self.kind),
            row(*self.tools.values()),
        )

    def _choose_kind(self) -> None:
        self.layer.kind, tools = KINDS[self.kind.currentIndex()], self.layer.tools
        self._session.use(tools["polygon" if self._session.tool is tools["polygon"] else "paint"])
