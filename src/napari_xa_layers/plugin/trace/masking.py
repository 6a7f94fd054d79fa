"""Proposing a frame's lumen mask, correcting it, and the view of the vessels within it."""

from collections.abc import Callable, Sequence
from functools import partial

from napari.layers import Layer
from qtpy.QtWidgets import QPushButton

from napari_xa_layers.annotation.mask_editing import with_branch_removed, with_masks_proposed
from napari_xa_layers.annotation.model import mask_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.views import MASKED, SUBTRACTION, masked_frames
from napari_xa_layers.plugin.tools.pointer import Press
from napari_xa_layers.plugin.trace.overlay import MASK_COLOUR
from napari_xa_layers.plugin.viewer.layers import tag_of
from napari_xa_layers.plugin.widgets.controls import button, main_button, row
from napari_xa_layers.plugin.widgets.paint_layer import PaintKind, PaintLayer
from napari_xa_layers.plugin.widgets.work_dock import Steps, WorkDock

_KIND = PaintKind("mask", MASK_COLOUR, "mask")
TRACE, REMOVE = "trace", "remove"
#: By napari's name for the tool, where it is one of napari's: the title, the key and the hint.
TOOLS = {
    TRACE: ("Trace", "V", "Click two points on a vessel to trace it, or to add it to the mask."),
    REMOVE: ("Remove", "D", "Click a piece or a branch of the mask to remove it."),
    "paint": ("Brush", "B", "Paint to add to the mask; [ and ] change the size."),
    "erase": ("Eraser", "E", "Rub out part of the mask; [ and ] change the size."),
}


class Masking:
    """Its methods are steps: call them through `Steps`."""

    def __init__(self, dock: WorkDock, steps: Steps, on_change: Callable[[], object]) -> None:
        self._dock, self._session, self._steps, self._on_change = (
            dock,
            dock.session,
            steps,
            on_change,
        )
        self._removes = False
        self.layer = PaintLayer(dock, "mask", (_KIND,), self._show_tool)
        self.propose_button = main_button(
            "Propose mask", "Find the filled vessels in this frame (M).", steps.queued(self.propose)
        )
        self.all_button = button(
            "All frames",
            "Propose a mask for every frame that has none.",
            steps.queued(self.propose_all),
        )
        self.delete_button = button(
            "Delete mask", "Delete this frame's mask.", steps.queued(self.delete)
        )
        self.view_button = button(
            "Masked view",
            "Show the vessel layer inside the masks alone, for a talk. It gets no CNR.",
            steps.queued(self.show_masked),
        )
        self.tools: dict[str, QPushButton] = {}
        for tool, (title, key, hint) in TOOLS.items():
            self.tools[tool] = button(
                title, f"{hint} ({key})", steps.queued(partial(self.choose, tool))
            )
            self.tools[tool].setCheckable(True)
        self.tools[TRACE].setChecked(True)
        self.tool_row = row(*self.tools.values())
        self.keys = {key: partial(self.choose, tool) for tool, (_, key, _) in TOOLS.items()}
        dock.listen(dock.work.changed, self._refresh_masked)
        dock.listen(dock.work.view_changed, self._put_tools_away)

    @property
    def tool(self) -> str:
        return self.layer.mode or (REMOVE if self._removes else TRACE)

    def choose(self, tool: str) -> None:
        self._removes = tool == REMOVE
        if tool in (TRACE, REMOVE):
            self.layer.stop()
            self.layer.own.remove()
        else:
            self.layer.start(_KIND, tool).opacity = 0.3
        self._show_tool()

    def propose(self) -> None:
        index = self._session.frame_index
        if self._session.require_current().annotations.frame(index).mask:
            raise InputError("This frame has a mask; reject or delete it to get a new one.")
        self._propose([index], None)

    def propose_all(self) -> None:
        self._propose(
            range(self._session.require_current().run.frame_count), "Finding the vessels…"
        )

    def remove_at(self, press: Press) -> None:
        self._steps.edit(
            lambda now, _: with_branch_removed(
                now.annotations, press.index, press.point, press.reach_px
            )
        )

    def delete(self) -> None:
        current, index = self._session.require_current(), self._session.frame_index
        frame = current.annotations.frame(index).but(mask=(), mask_reviewed=True)
        current.edit(current.annotations.with_frames({index: frame}))

    def show_masked(self) -> None:
        current = self._session.require_current()
        if not (views := self._layers(SUBTRACTION)):
            raise InputError("Separate the run first; the masked view shows its vessel layer.")
        if not current.annotations.masked_frames:
            raise InputError("No frame has a mask yet; propose one first.")
        self._session.remove_layers(self._layers(MASKED))
        frames = masked_frames(
            views[-1].data,
            lambda i: mask_of(current.annotations.frame(i).mask, current.run.frame_shape),
        )
        window = tuple(views[-1].contrast_limits)
        layer = self._session.add_layer(
            current, "image", frames, role=MASKED, name=MASKED, contrast_limits=window
        )
        self._session.canvas.bring_to_view(layer)

    def _layers(self, role: str) -> list[Layer]:
        own = self._session.layers_of(self._session.current)
        return [layer for layer in own if (tag := tag_of(layer)) and tag.role == role]

    def _propose(self, indices: Sequence[int], caption: str | None) -> None:
        def tell() -> None:
            work = self._session.require_current().annotations
            if not any(work.frame(index).mask for index in indices):
                self._dock.say("No filled vessel was found.")

        self._steps.edit(
            lambda now, progress: with_masks_proposed(
                now.annotations, indices, now.maker.finder, progress
            ),
            tell,
            caption,
        )

    def _refresh_masked(self) -> None:
        for layer in self._layers(MASKED):
            layer.refresh()

    def _put_tools_away(self) -> None:
        if not self._dock.is_in_view and self.tool != TRACE:
            self.choose(TRACE)

    def _show_tool(self) -> None:
        for tool, control in self.tools.items():
            control.setChecked(tool == self.tool)
        self._on_change()
