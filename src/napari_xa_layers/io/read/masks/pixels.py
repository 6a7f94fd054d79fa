"""The marked pixels of one picture, as drawing programs and public data sets write them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from napari_xa_layers.core.frames import Array
from napari_xa_layers.io.read import tiff
from napari_xa_layers.io.read.masks.stored import Shape, StoredMask, check_fits
from napari_xa_layers.io.sources import parsing, read_head

PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".gif", ".bmp", ".jpg", ".jpeg")
#: The key under which our PNG files say whether they were reviewed.
REVIEWED_KEY = "reviewed"
_FEWEST_LOSSY_LEVELS = 8


def read_picture(path: Path, frame_shape: Shape, *, on_black: bool = False) -> StoredMask:
    """Read a mask as it is stored. `on_black` is as in `classes_of`."""
    reviewed = None
    with parsing("A mask"), path.open("rb") as stream:
        if tiff.recognises(read_head(path)):
            with tifffile.TiffFile(stream, name="mask") as file:
                tiff.check_whole(file)
                shape = tuple(side for side in file.series[0].shape if side != 1)
                check_fits(shape[:2] if shape[2:] in ((2,), (3,), (4,)) else shape, frame_shape)
                pixels = file.series[0].asarray().reshape(shape)
        else:
            with Image.open(stream) as image:
                check_fits(image.size[::-1], frame_shape)
                pixels = np.asarray(
                    image.convert("RGB") if image.mode == "P" and on_black else image
                )
                reviewed = {"true": True, "false": False}.get(image.info.get(REVIEWED_KEY, ""))
    orientation = orientation_of(path)
    return StoredMask(
        classes_of(pixels, on_black=on_black),
        reviewed=reviewed,
        orientations=() if orientation == 1 else (orientation, 1),
    )


def orientation_of(path: Path) -> int:
    """A picture's EXIF or TIFF orientation; 1 for any other file."""
    orientation = 1
    if path.suffix.lower() in PICTURE_SUFFIXES:
        with parsing("A picture"), path.open("rb") as file:
            if tiff.recognises(read_head(path)):
                orientation = tiff.read_look(file)[0]
            else:
                with suppress(UnidentifiedImageError), Image.open(file) as image:
                    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


def classes_of(pixels: Array, *, on_black: bool = False) -> Array:
    """Return (Y, X) with 0 for the ground, and a class's number, level or colour elsewhere.

    Most of a frame is no vessel, so the ground is what fills most of it. An area that may be of any
    size must lie `on_black`.
    """
    values = np.nan_to_num(np.maximum(np.atleast_3d(pixels).astype(np.float32), 0))
    opacity = None
    if values.shape[-1] in (2, 4):
        values, opacity = values[..., :-1], values[..., -1]
        shown = values[opacity > 0]
        if not opacity.all() and (len(shown) < opacity.size / 2 or (shown == shown[0]).all()):
            values, opacity = opacity[..., None], None
            on_black = True
    sample = values[::3, ::3].reshape(-1, values.shape[-1])
    ground = np.median(sample, axis=0)
    if on_black or (sample == ground).all(axis=1).mean() <= 0.5:
        ground = np.zeros_like(ground)
    levels = np.maximum.reduce([np.abs(v - g) for v, g in zip(values.T, ground, strict=True)]).T
    if opacity is not None:  # an eraser makes pixels transparent
        levels *= opacity > opacity.max() / 2
    if _is_blurred(levels):
        return np.asarray(levels > levels.max() / 2, np.uint8)
    if values.shape[-1] == 3 and (values != values[..., :1]).any():
        return np.asarray(np.where(levels > 0, colour_class(values), 0))
    return np.asarray(np.ceil(levels.clip(max=2**30)), np.int32)


def colour_class(colours: Array) -> Array:
    """One number above 0 for each 8-bit (…, 3) colour."""
    return np.asarray(colours.clip(max=255).astype(np.int32) @ [2**16, 2**8, 1] + 2**24)


def _is_blurred(levels: Array) -> bool:
    """JPEG, resizing and probabilities leave faint levels that change from pixel to pixel.

    Class numbers are few, or lie in patches.
    """
    top = levels.max()
    if top <= 127 and not (levels % 1).any():
        return False
    inner = levels[:-1, :-1]
    is_patch = ((inner == levels[1:, :-1]) & (inner == levels[:-1, 1:]))[
        (inner > 0) & (inner <= top / 2)
    ]
    return bool(
        is_patch.size and is_patch.mean() < 0.5 and len(np.unique(levels)) > _FEWEST_LOSSY_LEVELS
    )
