"""The dock `Measure lumen`."""

from napari_xa_layers.plugin.lumen.dock import LumenDock

__all__ = ["LumenDock"]
