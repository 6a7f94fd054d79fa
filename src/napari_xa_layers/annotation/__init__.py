"""A case: a run with its traces and masks, the regions that follow, and where they are kept."""

from napari_xa_layers.annotation.case import Case, open_case, with_saved_work
from napari_xa_layers.annotation.exchange.mask_folders import with_masks_imported
from napari_xa_layers.annotation.exchange.pairs import write_pairs
from napari_xa_layers.annotation.model import ALL_VESSELS, Annotations
from napari_xa_layers.annotation.regions import Regions, RegionSettings

__all__ = [
    "ALL_VESSELS",
    "Annotations",
    "Case",
    "RegionSettings",
    "Regions",
    "open_case",
    "with_masks_imported",
    "with_saved_work",
    "write_pairs",
]
