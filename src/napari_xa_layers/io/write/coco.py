"""Masks as COCO polygons that give back the very same pixels."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, pairwise
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

from napari_xa_layers.core.frames import Mask
from napari_xa_layers.io.read.masks.stored import StoredMask


def coco_document(
    earlier: Mapping[str, Any],
    other: Mapping[str, Any],
    kept_files: set[str],
    masks: Iterable[tuple[str, StoredMask]],
    class_names: Mapping[int, str],
) -> dict[str, Any]:
    """Return an earlier document with only the kept pictures, and with masks by picture added.

    A kept picture may also come from the `other` split's document.
    """
    images = [image for image in earlier.get("images", ()) if image["file_name"] in kept_files]
    image_ids = {image["id"] for image in images}
    shapes = [shape for shape in earlier.get("annotations", ()) if shape["image_id"] in image_ids]
    shape_ids = count(1 + max((shape["id"] for shape in shapes), default=0))
    new_ids = count(1 + max(image_ids, default=0))
    moved = {
        i["id"]: next(new_ids) for i in other.get("images", ()) if i["file_name"] in kept_files
    }
    images += [i | {"id": moved[i["id"]]} for i in other.get("images", ()) if i["id"] in moved]
    shapes += [
        shape | {"id": next(shape_ids), "image_id": moved[shape["image_id"]]}
        for shape in other.get("annotations", ())
        if shape["image_id"] in moved
    ]
    for image_id, (file_name, stored) in zip(new_ids, masks, strict=False):
        height, width = stored.classes.shape
        size = {"width": width, "height": height}
        images.append({"id": image_id, "file_name": file_name, **size, "reviewed": stored.reviewed})
        for number in np.unique(stored.classes[stored.mask]).tolist():
            pixels = stored.classes == number
            rows, columns = ndimage.find_objects(pixels.astype(np.uint8))[0]
            left, top = columns.start, rows.start
            shapes.append(
                {
                    "id": next(shape_ids),
                    "image_id": image_id,
                    "category_id": number,
                    "segmentation": list(outlines(pixels)),
                    "area": int(pixels.sum()),
                    "bbox": [left, top, columns.stop - left, rows.stop - top],
                    "iscrowd": 0,
                }
            )
    categories = [{"id": n, "name": name, "supercategory": ""} for n, name in class_names.items()]
    lists = {"images": images, "categories": categories, "annotations": shapes}
    return {"info": {}, "licenses": [], **earlier, **lists}


def outlines(mask: Mask) -> Iterator[list[float]]:
    """Yield polygons as x, y, x, y, …, where the first pixel spans 0 to 1."""
    # A polygon cannot have a hole, so the mask is cut across at the top of each.
    holes, _ = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)
    cuts = sorted({0, len(mask), *(rows.start for rows, _ in ndimage.find_objects(holes))})
    for top, bottom in pairwise(cuts):
        for ring in find_contours(np.pad(mask[top:bottom], 1), 0.5):
            steps = np.diff(ring, axis=0)
            corners = ring[:-1][(steps != np.roll(steps, 1, axis=0)).any(axis=1)]
            yield (corners[:, ::-1] + [-0.5, top - 0.5]).ravel().tolist()
