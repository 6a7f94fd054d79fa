"""The dock `Measure contrast`."""

from napari_xa_layers.plugin.measure.dock import MeasureDock

__all__ = ["MeasureDock"]
