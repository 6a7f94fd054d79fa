"""The marked pixels of a mask file, as drawing programs and public data sets write them."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, check_size
from napari_xa_layers.io.read.tiff import check_whole
from napari_xa_layers.io.sources import parsing

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".gif", ".bmp", ".jpg", ".jpeg")
_FEWEST_LOSSY_LEVELS = 8


def read_classes(path: Path, subject: str, frame_shape: tuple[int, ...]) -> Array:
    """Return (Y, X) with 0 for the background, and a class's number or level elsewhere."""
    refusal = InputError(
        f"{subject} must be one picture of {frame_shape[0]} × {frame_shape[1]} pixels."
    )
    with parsing(subject):
        if path.suffix.lower() in (".tif", ".tiff"):
            with tifffile.TiffFile(path) as file:
                check_whole(file)
                shape = tuple(side for side in file.series[0].shape if side != 1)
                if shape not in (frame_shape, (*frame_shape, 3), (*frame_shape, 4)):
                    raise refusal
                return classes_of(file.series[0].asarray().reshape(shape))
        with Image.open(path) as image:
            if image.size[::-1] != frame_shape:
                raise refusal
            check_size((1, *frame_shape))
            pixels = np.asarray(image.convert("RGBA") if image.mode == "LA" else image)
            if image.mode == "P" and (ground := np.bincount(pixels.ravel()).argmax()):
                # A palette may come in any order and any colours; most of a frame is no vessel.
                return np.where(pixels == ground, 0, np.where(pixels == 0, ground, pixels))
            return pixels if image.mode == "P" else classes_of(pixels)


def classes_of(pixels: Array) -> Array:
    """`read_classes` for an array, with or without colour channels."""
    if pixels.ndim == 3:
        is_see_through = pixels.shape[-1] == 4 and not pixels[..., 3].all()
        pixels = pixels[..., 3] if is_see_through else pixels[..., :3].max(axis=-1)
    pixels = np.nan_to_num(np.maximum(pixels, 0))
    return np.asarray(pixels > pixels.max() / 2 if _is_blurred(pixels) else pixels, pixels.dtype)


def _is_blurred(pixels: Array) -> bool:
    """JPEG, resizing and probabilities leave faint levels that change from pixel to pixel.

    Class numbers are few, or lie in patches.
    """
    top = pixels.max()
    if not (top > 127 or (pixels.dtype.kind == "f" and (pixels % 1).any())):
        return False
    inner = pixels[:-1, :-1]
    is_patch = ((inner == pixels[1:, :-1]) & (inner == pixels[:-1, 1:]))[
        (inner > 0) & (inner <= top / 2)
    ]
    return bool(
        is_patch.size and len(np.unique(pixels)) > _FEWEST_LOSSY_LEVELS and is_patch.mean() < 0.5
    )
