"""Painting foreground, background and what to leave out."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QComboBox, QPushButton

from napari_xa_layers.plugin.widgets.controls import button, folded, row
from napari_xa_layers.plugin.widgets.own_layer import REGION_COLOURS
from napari_xa_layers.plugin.widgets.paint_layer import PaintKind, PaintLayer
from napari_xa_layers.plugin.widgets.work_dock import WorkDock

KINDS = (
    PaintKind("foreground", REGION_COLOURS["foreground"], "foreground"),
    PaintKind("background", REGION_COLOURS["local_background"], "background"),
    PaintKind("leave out of this frame", "#e5484d", "left_out"),
    PaintKind("leave out of every frame", "#8c1d18", "left_out", for_run=True),
)
_TOOLS = {
    "paint": ("Brush", "Paint with the brush; [ and ] change its size in pixels."),
    "polygon": ("Polygon", "Click the corners of an area, and double-click to fill it."),
    "erase": ("Eraser", "Remove paint, so that the derived regions hold there again."),
}


class Painting:
    def __init__(self, dock: WorkDock, on_change: Callable[[], object]) -> None:
        self._dock, self._on_change = dock, on_change
        self.layer = PaintLayer(dock, "paint", KINDS, on_tool_change=self._show_tool)
        self.kind = QComboBox()
        self.kind.addItems([kind.title for kind in KINDS])
        self.kind.setToolTip(
            "What the painted pixels count as. Paint outranks the derived regions."
        )
        self.kind.currentIndexChanged.connect(dock.guarded(self._choose_kind))
        self.tools: dict[str, QPushButton] = {}
        for mode, (text, tooltip) in _TOOLS.items():
            self.tools[mode] = button(text, tooltip, dock.guarded(partial(self._toggle, mode)))
            self.tools[mode].setCheckable(True)
        self.widget = folded(
            "Paint regions",
            "Paint regions instead of tracing, correct them, or mark areas to leave out.",
            row("Paint as", self.kind),
            row(*self.tools.values()),
        )

    @property
    def hint(self) -> str:
        _, how = _TOOLS.get(self.layer.mode or "", ("", "Paint on the image."))
        return f"{how} Esc returns to tracing."

    def _toggle(self, mode: str) -> None:
        if self.tools[mode].isChecked() and self._dock.session.current:
            self.layer.start(KINDS[self.kind.currentIndex()], mode)
        else:
            self.layer.stop()
        self._show_tool()

    def _choose_kind(self) -> None:
        mode = "polygon" if self.layer.mode == "polygon" else "paint"
        self.layer.start(KINDS[self.kind.currentIndex()], mode)

    def _show_tool(self) -> None:
        for mode, tool in self.tools.items():
            tool.setChecked(mode == self.layer.mode)
        self._on_change()
