"""The dock `Trace vessels`."""

from napari_xa_layers.plugin.trace.dock import TraceDock

__all__ = ["TraceDock"]
