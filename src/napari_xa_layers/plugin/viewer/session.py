"""All that the docks of one viewer share."""

import weakref
from typing import Any

from napari_xa_layers.plugin.viewer.canvas import Canvas
from napari_xa_layers.plugin.viewer.rescue import Rescue
from napari_xa_layers.plugin.viewer.results import ResultLayers
from napari_xa_layers.plugin.viewer.resume import Resume
from napari_xa_layers.plugin.viewer.run_layers import RunLayers

_sessions: "weakref.WeakKeyDictionary[Any, Session]" = weakref.WeakKeyDictionary()


class Session(RunLayers):
    """The open runs, with what the canvas shows of them and their separations."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self.canvas = Canvas(self)
        self.results = ResultLayers(self, self.canvas)
        self.resume = Resume(self, self.canvas, self.results)
        self.rescue = Rescue(self)
        self.choose_any()


def session_for(viewer: Any) -> Session:
    """Return the session that all docks of this viewer share."""
    viewer = getattr(viewer, "__wrapped__", viewer)  # docks are handed a proxy
    if viewer not in _sessions:
        _sessions[viewer] = Session(viewer)
    return _sessions[viewer]
