"""Contrast-to-noise ratio and its kin, and the tables that hold them."""

from napari_xa_layers.measurement.contrast.centreline import measure_contrast
from napari_xa_layers.measurement.contrast.values import MEASURES, Contrast

__all__ = ["MEASURES", "Contrast", "measure_contrast"]
