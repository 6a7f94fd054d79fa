"""The dock `Separate layers`."""

from napari_xa_layers.plugin.separate.dock import SeparateDock

__all__ = ["SeparateDock"]
