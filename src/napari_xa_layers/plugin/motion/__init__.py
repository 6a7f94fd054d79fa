"""The Motion layers dock."""

from napari_xa_layers.plugin.motion.dock import MotionDock

__all__ = ["MotionDock"]
