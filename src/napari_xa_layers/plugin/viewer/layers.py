"""What a napari layer is to this plugin. Users rename layers, so its metadata says."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from napari_xa_layers.core.frames import sample_frames
from napari_xa_layers.core.layers import SUBTRACTION
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.io import read_layer, read_run

if TYPE_CHECKING:
    from napari.layers import Layer

    from napari_xa_layers.workspace.result import Result

LayerData = tuple[Any, dict[str, Any], str]

TAG_KEY = "xa_layers"
SMOOTH = "linear"
#: Ends the name of the vessel layer's evened view in napari's own list.
EVENED = " (evened)"
_WINDOW_SAMPLE_FRAMES = 3


@dataclass(frozen=True, eq=False)
class LayerTag:
    """Kept at `layer.metadata["xa_layers"]`. It is frozen, as copies and exports share it."""

    #: "original", "breathing", "static", "vessel", "subtraction", "enhanced", "extra" for a
    #: method's further layers, or a dock's own word.
    role: str
    #: The run that the layer shows or was made from, with its present calibration.
    run: Run
    #: The separation that the layer belongs to, if any.
    result: "Result | None" = None
    #: Which of the method's further layers this is.
    extra_name: str = ""
    #: Weight of the vessel layer in an enhanced view.
    beta: float | None = None
    #: Whether the user duplicated the layer, which then outlasts a new separation.
    is_copy: bool = False
    #: Whether a file's values lie around 0, as those of a vessel layer do and no scanner's.
    looks_subtracted: bool = False
    #: Whether it is the phantom, which makes way for a real run.
    is_sample: bool = False
    #: Whether the user added the layer, and it has merely been taken as a run.
    is_users: bool = False

    @property
    def title(self) -> str:
        return self.extra_name or self.role

    @property
    def words(self) -> str:
        """What users call it. The evened view is the vessel layer as the screen shows it."""
        return "vessel" if self.role == SUBTRACTION else self.title

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a run may hold open files


def tag_of(layer: "Layer") -> LayerTag | None:
    tag = layer.metadata.get(TAG_KEY)
    return tag if isinstance(tag, LayerTag) else None


def is_ours(layer: "Layer") -> bool:
    """Only such a layer may be hidden or moved."""
    return (tag := tag_of(layer)) is not None and not tag.is_users


def retag(layer: "Layer", **changes: Any) -> None:
    if tag := tag_of(layer):
        layer.metadata = {**layer.metadata, TAG_KEY: replace(tag, **changes)}


def is_image_stack(layer: "Layer") -> bool:
    """Whether the layer is an image with frames, rows and columns."""
    from napari.layers import Image

    return isinstance(layer, Image) and layer.ndim == 3


def layer_spacing_mm(layer: "Layer") -> tuple[float, float] | None:
    """The spacing of a layer whose rows and columns have a unit of length."""
    row_mm, column_mm = map(_in_mm, layer.units[-2:])
    if row_mm is None or column_mm is None:
        return None
    return abs(row_mm * float(layer.scale[-2])), abs(column_mm * float(layer.scale[-1]))


@cache
def _in_mm(unit: Any) -> float | None:
    """pint is slow, and this is asked of every layer at every change."""
    return float((1 * unit).m_as("mm")) if (1 * unit).check("[length]") else None


def may_be_result(layer: "Layer") -> bool:
    """Whether a stack may be some method's result for a run of its shape, rather than a run."""
    return (tag := tag_of(layer)) is None or tag.looks_subtracted


def is_unplaced(layer: "Layer") -> bool:
    return layer_spacing_mm(layer) is None and bool(np.all(layer.scale == 1))


def copy_geometry(source: "Layer", layer: "Layer") -> None:
    ndim, per_axis = layer.ndim, ("scale", "translate", "units", "axis_labels")
    values = {name: getattr(source, name)[-ndim:] for name in per_axis}
    # Of a run that is turned within its plane, a flat layer takes that plane's part.
    values["rotate"] = source.rotate[-ndim:, -ndim:]
    values["shear"] = source.shear[-ndim * (ndim - 1) // 2 :]
    affine = source.affine.affine_matrix[-ndim - 1 :, -ndim - 1 :]
    # Each assignment makes napari slice the layer again.
    for name, value in values.items():
        if np.any(getattr(layer, name) != value):
            setattr(layer, name, value)
    if not np.array_equal(layer.affine.affine_matrix, affine):
        layer.affine = affine


def run_geometry(run: Run) -> dict[str, Any]:
    """Scale and units for a run's layers: millimetres only where they are known."""
    unit = "mm" if run.spacing_mm else "pixel"
    return {
        "scale": (1.0, *(run.spacing_mm or (run.pixel_aspect, 1.0))),
        "units": ("pixel", unit, unit),
    }


def run_layer_data(run: Run, role: str = "original") -> LayerData:
    """Describe the layer that shows a run. This decodes a few frames to find a window."""
    sample = sample_frames(run.frames, _WINDOW_SAMPLE_FRAMES)
    window = display_window(sample, role, run.field_of_view)
    looks_subtracted = run.frames.dtype.kind == "f" and window[0] < 0 and run.path is not None
    options = {
        "name": run.name,
        "axis_labels": ("frame", "y", "x"),
        "contrast_limits": window,
        "rgb": False,
        "multiscale": False,
        "interpolation2d": SMOOTH,
        "metadata": {
            TAG_KEY: LayerTag("original", run, looks_subtracted=looks_subtracted),
            "frames_per_s": run.frames_per_s,
        },
        **run_geometry(run),
    }
    return run.frames, options, "image"


def phantom_layer_data() -> LayerData:
    from napari_xa_layers.phantom import make_phantom

    data, options, kind = run_layer_data(make_phantom().lazy_run())
    options["metadata"][TAG_KEY] = replace(options["metadata"][TAG_KEY], is_sample=True)
    return data, options, kind


def read_layer_data(path: str | Path) -> LayerData:
    """Describe the layer for a run on disk; one that we saved returns in its own grey levels."""
    saved = read_layer(path)
    return run_layer_data(saved.run, saved.role) if saved else run_layer_data(read_run(path))
