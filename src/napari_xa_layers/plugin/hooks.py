"""What napari calls to open a file or the sample, and to save a layer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_xa_layers import io
from napari_xa_layers.io.read.runs import read_stack
from napari_xa_layers.plugin.viewer.layers import (
    TAG_KEY,
    LayerData,
    LayerTag,
    phantom_layer_data,
    read_layer_data,
    run_layer_data,
)


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """Take on runs, and leave other files to other plugins."""
    paths = [path] if isinstance(path, str | Path) else path
    return read_layers if all(io.looks_readable(Path(one)) for one in paths) else None


def read_layers(path: str | Path | list[str]) -> list[LayerData]:
    """One layer for each run. napari passes a list for Open Files as Stack."""
    paths = [path] if isinstance(path, str | Path) else path
    if len(paths) == 1:
        return [read_layer_data(paths[0])]
    return [run_layer_data(run) for run in read_stack(paths)]


def phantom_sample() -> list[LayerData]:
    return [phantom_layer_data()]


def write_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save one image layer from File > Save, whose dialog has asked about replacing the file."""
    from napari_xa_layers.plugin.viewer.export import ExportedLayer, write_one

    tag = attributes.get("metadata", {}).get(TAG_KEY)
    if not isinstance(tag, LayerTag):
        if Path(path).suffix.lower() in (".tif", ".tiff"):
            # napari may pick this writer for anyone's image, which must be saved untouched.
            from napari_builtins.io import napari_write_image

            return [str(napari_write_image(path, data, attributes))]
        tag = LayerTag("original", io.run_from_array(data, name="run"))
    write_one(Path(path), ExportedLayer(tag, data, tuple(attributes["contrast_limits"])))
    return [path]
