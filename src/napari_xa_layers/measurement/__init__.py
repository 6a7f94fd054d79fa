"""Contrast-to-noise ratio and its kin, and the tables that hold them."""

from napari_xa_layers.measurement.centreline import measure_contrast
from napari_xa_layers.measurement.contrast import MEASURES, Contrast

__all__ = ["MEASURES", "Contrast", "measure_contrast"]
