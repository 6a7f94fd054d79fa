"""The brush strokes and polygons in Label Studio's JSON export."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from napari_xa_layers.core.frames import Mask
from napari_xa_layers.io.read.masks.coco import inside
from napari_xa_layers.io.read.masks.stored import (
    PictureMask,
    Shape,
    StoredMask,
    check_fits,
    check_unread,
)

_PICTURE = re.compile(r"[^?]+\.(png|jpe?g|bmp|gif|tiff?|webp)(?=$|[?&])", re.I)
#: What rectangles, ellipses, points, vectors, bitmasks and a video's regions have in their value.
_OTHER_GEOMETRY = {"x", "vertices", "imageDataURL", "sequence"}


def recognises(document: Any) -> bool:
    is_list = isinstance(document, list) and document and isinstance(document[0], dict)
    return bool(is_list and {"data", "annotations"} <= document[0].keys())


def list_pictures(tasks: Sequence[Mapping[str, Any]], source: Path) -> Iterator[PictureMask]:
    """Yield one mask for each annotation, so that two readers of one picture are noticed."""
    for task in tasks:
        addresses = filter(None, (_PICTURE.search(str(value)) for value in task["data"].values()))
        path = PureWindowsPath(unquote(next(addresses)[0]))
        for annotation in task["annotations"]:
            if not annotation.get("was_cancelled"):
                read = partial(_read, annotation["result"])
                yield PictureMask(path.stem, source, read, origin=path.parts[-2:-1])


def _read(results: Sequence[Mapping[str, Any]], frame_shape: Shape) -> StoredMask:
    # A region is listed once for each thing that is said of it, and only one of those is its label.
    regions: dict[Any, dict[str, Any]] = defaultdict(dict)
    for position, result in enumerate(results):
        regions[result.get("id", position)].update(result | result.get("value", {}))
    shape, areas = frame_shape, []
    for region in regions.values():
        name = next((own[0] for key, own in region.items() if key.endswith("labels") and own), "")
        if "rle" in region or ("points" in region and region.get("closed", True)):
            shape = int(region["original_height"]), int(region["original_width"])
            check_fits(shape, frame_shape)
            areas.append((name, region))
        elif region.keys() & {"points", *_OTHER_GEOMETRY}:
            kind = str(region.get("type", "unknown")).removesuffix("labels") or "unknown"
            check_unread(name, f"a shape of the kind {kind:.20}", "Label Studio's file")
    parts = ((name, _pixels(region, shape)) for name, region in areas)
    # A browser shows a picture upright.
    return replace(StoredMask.of_parts(parts, shape), orientations=(1,))


def _pixels(region: Mapping[str, Any], shape: Shape) -> Mask:
    if "rle" in region:
        return _brushed(bytes(region["rle"]), shape)
    return inside(np.array(region["points"], float) / 100 * shape[::-1], shape)


def _brushed(packed: bytes, shape: Shape) -> Mask:
    """Unpack the RGBA values of a stroke, whose alpha is the mask.

    The bits give the number of values, their width, and four widths for lengths. Each stretch then
    says whether it repeats one value, which width its length has, that length, and its values.
    """
    bits = io.StringIO("".join(f"{byte:08b}" for byte in packed))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    count, value_bits, values = take(32), take(5) + 1, bytearray()
    length_bits = [take(4) + 1 for _ in range(4)]
    if count != 4 * shape[0] * shape[1]:
        raise EOFError
    while len(values) < count:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        stretch = bytes(take(value_bits) for _ in range(1 if repeats else length))
        values += stretch * length if repeats else stretch
    alpha = np.frombuffer(values, np.uint8)[3:count:4].reshape(shape)
    return np.asarray(alpha > alpha.max() / 2)
