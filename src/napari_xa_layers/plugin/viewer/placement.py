"""Where the user's Labels and Shapes layers lie on the run."""

import numpy as np
from napari.layers import Labels, Layer

from napari_xa_layers.annotation.own_marks import Marks, PlacedLabels, PlacedShapes, Shape
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array


def marks_of(layer: Layer, source: Layer, *, in_pixels: bool = False) -> Marks:
    """Take what a layer shows over a run. `in_pixels` takes its steps for the run's pixels."""
    if layer.ndim > 3:
        raise InputError("The layer has more axes than frames, rows and columns.")
    scale = source.scale[-3:] if in_pixels else _unit_ratios(layer, source)
    # Over a single frame, the world's first axis counts the frames.
    places = (np.r_[pixel[0], source.data_to_world(pixel)][-3:] for pixel in np.eye(4, 3, -1))
    origin, *ends = (np.array(layer.world_to_data(place / scale)) for place in places)
    matrix, frame_shape = (
        np.transpose(np.subtract(ends, origin)),
        tuple(source.level_shapes[0][: source.ndim][-2:]),
    )
    if isinstance(layer, Labels):
        labels = layer.data[0] if layer.multiscale else layer.data
        return PlacedLabels(labels, matrix, origin, frame_shape)
    to_run = np.linalg.inv(matrix[:, -layer.ndim :])
    px_per_step = np.sqrt(abs(np.linalg.det(to_run[-2:, -2:])))
    shapes = [
        _shape(kind, (vertices - origin) @ to_run.T, width * px_per_step)
        for kind, vertices, width in zip(
            layer.shape_type, layer.data, layer.edge_width, strict=True
        )
    ]
    return PlacedShapes(shapes, frame_shape)


def lacks_scale(layer: Layer, source: Layer) -> bool:
    """Whether labels of the run's size were added without its scale, as napari does unless told."""
    is_unscaled = np.all(layer.scale == 1) and not np.allclose(source.scale[-2:], 1)
    return bool(
        isinstance(layer, Labels)
        and is_unscaled
        and np.array_equal(layer.level_shapes[0][-2:], source.level_shapes[0][1:3])
    )


def _unit_ratios(layer: Layer, source: Layer) -> Array:
    """How many of the run's units make one of the layer's, as from micrometres to millimetres."""
    pairs = zip(layer.units[-2:], source.units[-2:], strict=True)
    ratios = [
        (1 * own).m_as(other) if all((1 * u).check("[length]") for u in (own, other)) else 1
        for own, other in pairs
    ]
    return np.array([1, *ratios], float)


def _shape(kind: str, vertices: Array, line_width_px: float) -> Shape:
    frames = set(np.rint(vertices[:, 0]).astype(int).tolist()) if vertices.shape[1] == 3 else {None}
    if len(frames) > 1:
        raise InputError("A shape reaches over several frames; draw each within one frame.")
    return Shape(kind, vertices[:, -2:], frames.pop(), line_width_px)
