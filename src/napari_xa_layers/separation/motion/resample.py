"""Frames and layers at other resolutions."""

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Image
from napari_xa_layers.separation.motion.fields import Shape


def resized_all(frames: Array, shape: Shape) -> Image:
    if frames.shape[1:] == shape:
        return np.asarray(frames, np.float32)
    return np.stack([resized(frame, shape) for frame in frames])


def rescale_layers(layers: Image, zoom: Array, shape: Shape) -> Image:
    """Magnify (N, height, width) layers about their centre, onto a canvas of `shape`."""
    if layers.shape[1:] == shape and (zoom == 1).all():
        return layers
    offset = (np.subtract(layers.shape[1:], 1) - np.subtract(shape, 1) / zoom) / 2
    return np.stack(
        [
            ndimage.affine_transform(
                layer, np.diag(1 / zoom), offset, shape, order=1, mode="nearest"
            )
            for layer in layers
        ]
    )


def visible_part(layers: Image, frame_shape: Shape) -> Image:
    """A view of the layers without their margin."""
    top, left = np.subtract(layers.shape[-2:], frame_shape) // 2
    return layers[..., top : top + frame_shape[0], left : left + frame_shape[1]]


def shape_within(shape: Shape, spacing_mm: tuple[float, float], longest_px: float) -> Shape:
    """The shape with square pixels and this longest side, but nowhere finer than `shape`."""
    extent_mm = np.multiply(shape, spacing_mm)
    rows, columns = np.clip(np.rint(extent_mm * longest_px / extent_mm.max()), 1, shape)
    return int(rows), int(columns)
