"""The dock `Patient views`."""

from napari_xa_layers.plugin.patient.dock import PatientDock

__all__ = ["PatientDock"]
