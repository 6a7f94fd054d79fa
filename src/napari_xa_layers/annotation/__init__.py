"""Traces and painted areas, the regions that follow from them, and where they are kept."""

from napari_xa_layers.annotation.annotated_run import AnnotatedRun, find_annotations
from napari_xa_layers.annotation.model import ALL_VESSELS
from napari_xa_layers.annotation.regions import Regions, RegionSettings
from napari_xa_layers.annotation.store import with_saved_work

__all__ = [
    "ALL_VESSELS",
    "AnnotatedRun",
    "RegionSettings",
    "Regions",
    "find_annotations",
    "with_saved_work",
]
