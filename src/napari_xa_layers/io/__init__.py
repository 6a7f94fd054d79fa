"""Reading runs and writing results."""

from napari_xa_layers.io.arrays import run_from_array
from napari_xa_layers.io.read.runs import (
    SavedLayer,
    find_runs,
    looks_readable,
    read_layer,
    read_record,
    read_run,
)
from napari_xa_layers.io.read.stills import Still, read_stills
from napari_xa_layers.io.write.figure import write_figure
from napari_xa_layers.io.write.film import write_film
from napari_xa_layers.io.write.formats import OUTPUT_FORMATS, layer_paths, write_layers, write_stack
from napari_xa_layers.io.write.framing import Drawing, PictureStyle
from napari_xa_layers.io.write.key_file import key_path
from napari_xa_layers.io.write.panels import Panel
from napari_xa_layers.io.write.privacy import blank_text

__all__ = [
    "OUTPUT_FORMATS",
    "Drawing",
    "Panel",
    "PictureStyle",
    "SavedLayer",
    "Still",
    "blank_text",
    "find_runs",
    "key_path",
    "layer_paths",
    "looks_readable",
    "read_layer",
    "read_record",
    "read_run",
    "read_stills",
    "run_from_array",
    "write_figure",
    "write_film",
    "write_layers",
    "write_stack",
]
