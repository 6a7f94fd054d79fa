"""COCO's outlines and run-length masks, as ARCADE, CVAT and Label Studio write them."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.io.read.masks.stored import (
    PictureMask,
    Shape,
    StoredMask,
    check_fits,
    check_unread,
)

SUBJECT = "The COCO file"
MOST_MB = 500


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def list_pictures(document: Mapping[str, Any], source: Path) -> Iterator[PictureMask]:
    # IDs are compared as text, as some programs quote them in one list only.
    names = {str(kind["id"]): str(kind["name"]) for kind in document.get("categories", ())}
    shapes = defaultdict(list)
    for shape in document["annotations"]:
        name = names.get(str(shape.get("category_id")), "")
        shapes[str(shape["image_id"])].append((name, shape.get("segmentation")))
    if shapes.keys() - {str(image["id"]) for image in document["images"]}:
        raise InputError(f"{SUBJECT} has annotations of a picture that it does not list.")
    for image in document["images"]:
        path = PureWindowsPath(image["file_name"].strip())  # it knows both kinds of slash
        read = partial(_read, image, shapes[str(image["id"])])
        yield PictureMask(path.stem, source, read, origin=path.parts[:-1])


def inside(corners: Array, shape: Shape) -> Mask:
    """The pixels within a polygon of (n, 2) x and y, where the first pixel spans 0 to 1."""
    if not (np.abs(corners) <= 2 * max(shape)).all():
        raise InputError("An outline reaches far outside its picture.")
    if len(corners) < 3:
        return np.zeros(shape, bool)
    return _decoded(_library().frPyObjects([corners.ravel().tolist()], *shape)[0])


def _read(image: Mapping[str, Any], shapes: list[tuple[str, Any]], frame: Shape) -> StoredMask:
    shape = int(image.get("height") or frame[0]), int(image.get("width") or frame[1])
    check_fits(shape, frame)
    for name, outline in shapes:
        if not (outline and any(outline)):
            check_unread(name, "a box or points without an outline", SUBJECT)
    parts = ((name, part) for name, outline in shapes for part in _parts(outline or [], shape))
    stored = StoredMask.of_parts(parts, shape)
    reviewed = image.get("reviewed")
    return replace(stored, reviewed=None if reviewed is None else reviewed is True)


def _parts(outline: Any, shape: Shape) -> Iterator[Mask]:
    if isinstance(outline, dict):
        counts = outline["counts"]
        is_plain = isinstance(counts, list)
        if tuple(outline["size"]) != shape or (is_plain and sum(counts) != shape[0] * shape[1]):
            raise InputError(f"{SUBJECT} holds a mask that differs in size from its picture.")
        pixels = _decoded(_library().frPyObjects(outline, *shape) if is_plain else outline)
        # Where packed lengths end too soon, pycocotools leaves the rest to chance.
        if not is_plain and _library().encode(pixels.view(np.uint8))["counts"].decode() != counts:
            raise EOFError
        yield pixels
    else:
        for polygon in [outline] if outline and np.isscalar(outline[0]) else outline:
            yield inside(np.array(polygon, float).reshape(-1, 2), shape)


def _decoded(run_lengths: Any) -> Mask:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of NumPy 2
        return np.asarray(_library().decode(run_lengths) > 0)


def _library() -> Any:
    from pycocotools import mask

    return mask
