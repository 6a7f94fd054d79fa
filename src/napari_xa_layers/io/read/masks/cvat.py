"""The polygons and brushed masks in CVAT's own XML, for images and for video."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.io.read.masks.coco import inside
from napari_xa_layers.io.read.masks.stored import PictureMask, Shape, StoredMask, check_fits

#: Each shape with its label.
Shapes = list[tuple[str, Element]]


def list_pictures(document: Element, source: Path) -> Iterator[PictureMask]:
    for image in document.findall("image"):
        shapes = [(shape.get("label", ""), shape) for shape in image]
        size = int(image.attrib["height"]), int(image.attrib["width"])
        name = PureWindowsPath(image.attrib["name"]).stem
        yield PictureMask(name, source, partial(_read, shapes, size))
    by_frame: dict[int, Shapes] = defaultdict(list)
    for track in document.findall("track"):
        for shape in track:
            if shape.get("outside") != "1":
                by_frame[int(shape.attrib["frame"])].append((track.get("label", ""), shape))
    for frame, shapes in by_frame.items():
        rows, columns = (
            document.findtext(f".//original_size/{s}", "0") for s in ("height", "width")
        )
        yield PictureMask(
            f"index-{frame}", source, partial(_read, shapes, (int(rows), int(columns)))
        )


def _read(shapes: Shapes, size: Shape, frame_shape: Shape) -> StoredMask:
    check_fits(size, frame_shape)
    areas = [(name, shape) for name, shape in shapes if shape.tag in ("polygon", "mask")]
    if not areas and any(shape.tag != "tag" for _, shape in shapes):
        raise InputError("CVAT's file gives this picture shapes, but no polygon or brushed mask.")
    return StoredMask.of_parts(((name, _pixels(shape, size)) for name, shape in areas), size)


def _pixels(shape: Element, size: Shape) -> Mask:
    if shape.tag == "polygon":
        corners = [point.split(",") for point in shape.attrib["points"].split(";")]
        return inside(np.array(corners, float), size)
    top, left, rows, columns = (int(shape.attrib[k]) for k in ("top", "left", "height", "width"))
    lengths, pixels = np.array(shape.attrib["rle"].split(","), int), np.zeros(size, bool)
    box = pixels[top : top + rows, left : left + columns]
    if lengths.sum() != box.size or box.shape != (rows, columns):
        raise InputError("CVAT's file holds a mask that does not fit its box or its picture.")
    # The lengths are those of ground and mask in turn, row by row within the box.
    box[:] = np.repeat(np.arange(len(lengths)) % 2, lengths).reshape(box.shape)
    return pixels
