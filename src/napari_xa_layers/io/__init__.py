"""Reading runs and writing results."""

from napari_xa_layers.io.arrays import run_from_array
from napari_xa_layers.io.reading import (
    SavedLayer,
    find_runs,
    looks_readable,
    read_layer,
    read_record,
    read_run,
)

__all__ = [
    "SavedLayer",
    "find_runs",
    "looks_readable",
    "read_layer",
    "read_record",
    "read_run",
    "run_from_array",
]
