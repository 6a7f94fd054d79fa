"""Traces and painted areas, the regions that follow from them, and where they are kept."""

from napari_xa_layers.annotation.annotated_run import AnnotatedRun, find_annotations
from napari_xa_layers.annotation.mask_folders import with_masks_imported
from napari_xa_layers.annotation.model import ALL_VESSELS, Annotations
from napari_xa_layers.annotation.pairs import write_pairs
from napari_xa_layers.annotation.regions import Regions, RegionSettings
from napari_xa_layers.annotation.store import load_saved_work, with_saved_work

__all__ = [
    "ALL_VESSELS",
    "AnnotatedRun",
    "Annotations",
    "RegionSettings",
    "Regions",
    "find_annotations",
    "load_saved_work",
    "with_masks_imported",
    "with_saved_work",
    "write_pairs",
]
