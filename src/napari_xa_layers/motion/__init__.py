"""Layers that move independently, and subtraction angiography that survives breathing."""

from napari_xa_layers.motion.solver import separate_motion_layers
from napari_xa_layers.motion.subtraction import METHODS

__all__ = ["METHODS", "separate_motion_layers"]
