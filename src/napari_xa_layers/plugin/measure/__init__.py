"""The dock `Measure contrast`, and the parts that `Trace vessels` shares with it."""

from napari_xa_layers.plugin.measure.dock import MeasureDock

__all__ = ["MeasureDock"]
