"""The dock `Measure flow`."""

from napari_xa_layers.plugin.flow.dock import FlowDock

__all__ = ["FlowDock"]
