"""ARCADE's training frames, each split into its anatomy and its arteries, on cells."""

import csv

import cv2
import numpy as np

from napari_xa_layers.core.filters import binned, blur, grow
from napari_xa_layers.separation.attenuation import GreyScale
from napari_xa_layers.vessels.finder import detect

#: A generous outline, so that little of an artery stays in the anatomy.
LEAST_LOGIT = -1.5


def training_frames(stills):
    """Each `train` frame once, unless the other set has it as a `val` frame."""
    with (stills / "lesions" / "also_in_arcade.csv").open() as file:
        pairs = {row["name"]: row["name_in_arcade"] for row in csv.DictReader(file)}
    barred = {in_arcade for name, in_arcade in pairs.items() if name.startswith("val")}
    return [
        path
        for folder, left_out in (("arcade", barred), ("lesions", pairs))
        for path in sorted((stills / folder / "images").glob("train_*"))
        if path.stem not in left_out
    ]


def split(path):
    """Return the attenuation of a frame's anatomy, with its catheter, and that of its arteries."""
    frame = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.float32)
    (mask_path,) = (path.parents[1] / "masks").glob(f"{path.stem}.*")
    found = detect(frame)
    marked = cv2.imread(str(mask_path), cv2.IMREAD_GRAYSCALE) > 0
    arteries = marked | (found.on_pixels(found.vessel) > LEAST_LOGIT)
    arteries = grow(binned(arteries, (2, 2)) > 0.3, 2)
    cells = GreyScale.of(frame[::8, ::8], 0, "unknown").attenuation(binned(frame, (2, 2)))
    # OpenCV's inpainting expects values of about the size of grey levels.
    anatomy = cv2.inpaint(1000 * cells + 2000, arteries.view(np.uint8), 3, cv2.INPAINT_NS)
    anatomy = np.where(arteries, blur((anatomy - 2000) / 1000, 1.2), cells)
    return anatomy, np.maximum(blur(cells - anatomy, 0.5), 0)


def split_stills(stills, cache, every=2):
    """Return (stills, 2, rows, columns), from `cache` if that file exists."""
    if not cache.exists():
        paths = training_frames(stills)[::every]
        np.save(cache, np.array([split(path) for path in paths], np.float16))
    return np.load(cache)
