"""All that the docks of one viewer share."""

import weakref
from functools import partial
from typing import Any

from psygnal import Signal

from napari_xa_layers.plugin.viewer.canvas import Canvas
from napari_xa_layers.plugin.viewer.caption import show_caption
from napari_xa_layers.plugin.viewer.keys import REDO, UNDO, Keys, Shortcuts
from napari_xa_layers.plugin.viewer.opener import Opener
from napari_xa_layers.plugin.viewer.own_regions import OwnRegions
from napari_xa_layers.plugin.viewer.pointer import Pointer
from napari_xa_layers.plugin.viewer.rescue import Rescue
from napari_xa_layers.plugin.viewer.results import ResultLayers
from napari_xa_layers.plugin.viewer.resume import Resume
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.workspace.desk import NO_TOOL
from napari_xa_layers.workspace.separations import Separations
from napari_xa_layers.workspace.shelf import Shelf
from napari_xa_layers.workspace.tool import Tool
from napari_xa_layers.workspace.tools import masking
from napari_xa_layers.workspace.tools.toolbox import Toolbox

_sessions: "weakref.WeakKeyDictionary[Any, Session]" = weakref.WeakKeyDictionary()


class Session(RunLayers):
    """The open runs, their separations, the tools, and what the canvas shows of them."""

    #: A dock came into view or went out of it.
    view_changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.canvas, self.tools = Canvas(self), Toolbox(self)
        self.separations = Separations(self)
        self.results = ResultLayers(self, self.canvas, self.separations)
        self.resume = Resume(self, self.canvas, self.separations, self.results)
        self.shelf = Shelf(self)
        self.rescue = Rescue(self, self.shelf)
        self.opener, self.own_regions = Opener(self, self.shelf), OwnRegions(self)
        self.run_adopted.connect(self.shelf.take_in)
        self.run_closed.connect(self.shelf.forget)
        self.frame_changed.connect(self._show_caption)
        self.work_changed.connect(self._show_caption)
        self.keys, self.pointer = Keys(self), Pointer(self, self.canvas)
        self._dock_count = 0
        #: The docks in view, by name and latest last, each with its own tool.
        self.in_view: dict[str, Tool] = {}
        self.tool_changed.connect(self._make_room_for_tool)
        viewer.dims.events.order.connect(self._disarm)
        viewer.dims.events.ndisplay.connect(self._disarm)
        self.choose_any()

    def dock_opened(self) -> None:
        """The keys and the mouse are ours only while a dock is open."""
        self._dock_count += 1
        if self._dock_count == 1:
            self.pointer.attach()
            self.keys.add(self._shortcuts())
            self._show_caption()

    def dock_closed(self) -> None:
        self._dock_count -= 1
        if self._dock_count == 0:
            self.pointer.detach()
            self.keys.remove(self._shortcuts())
            self.jobs.cancel_shown()
            self._show_caption()

    def set_in_view(self, dock_name: str, tool: Tool | None) -> None:
        """Tell that a dock is in view, with its own tool, or with None that it is not."""
        if self.in_view.get(dock_name) is tool:
            return
        self.in_view.pop(dock_name, None)
        if tool is not None:
            self.in_view[dock_name] = tool
        if tool not in (None, NO_TOOL):
            self.canvas.show_side_by_side()
        own_tools = (own for own in reversed(self.in_view.values()) if own is not NO_TOOL)
        self.set_home_tool(next(own_tools, NO_TOOL))
        self.view_changed.emit()

    def _show_caption(self) -> None:
        if self.viewer:
            show_caption(self, self._dock_count > 0)

    def _shortcuts(self) -> Shortcuts:
        queued: Shortcuts = {
            "Enter": self.put_tool_away,
            "Escape": self.put_tool_away,
            "Delete": lambda: self.tool.delete(),
            "Backspace": lambda: self.tool.delete(),
            UNDO: self.undo,
            REDO: self.redo,
            "W": partial(masking.go_to_well_filled, self),
            ",": partial(masking.go_to_annotated, self, -1),
            ".": partial(masking.go_to_annotated, self, 1),
        }
        at_once = {"F": self.guarded(self.canvas.flip), "H": self.canvas.toggle_overlays}
        return {key: self.queued(action) for key, action in queued.items()} | at_once

    def _make_room_for_tool(self) -> None:
        if self.tool is not self.home_tool:
            self.canvas.show_one_frame()

    def _disarm(self, _event: object) -> None:
        """With other axes on show, the pointer is over no pixel of the frame."""
        if not self.canvas.shows_frames:
            self.put_tool_away()


def session_for(viewer: Any) -> Session:
    """Return the session that all docks of this viewer share."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # docks are handed a proxy
    if viewer not in _sessions:
        _sessions[viewer] = Session(viewer)
    return _sessions[viewer]
