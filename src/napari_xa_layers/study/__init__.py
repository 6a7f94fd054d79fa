"""Comparing and tuning methods on a folder of annotated runs."""

from napari_xa_layers.study.cohort import CohortOptions
from napari_xa_layers.study.comparing import compare
from napari_xa_layers.study.dilution import low_contrast
from napari_xa_layers.study.member import Overrides
from napari_xa_layers.study.outputs import StudyResult
from napari_xa_layers.study.session import StudyOptions
from napari_xa_layers.study.tuning import tune
from napari_xa_layers.study.workers import Status, Watcher, Workers

__all__ = [
    "CohortOptions",
    "Overrides",
    "Status",
    "StudyOptions",
    "StudyResult",
    "Watcher",
    "Workers",
    "compare",
    "low_contrast",
    "tune",
]
