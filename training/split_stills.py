"""ARCADE's training frames, each split into its anatomy, its arteries and its devices."""

import csv

import cv2
import numpy as np

from napari_xa_layers.core.filters import binned, blur, grow
from napari_xa_layers.separation.attenuation import GreyScale
from napari_xa_layers.vessels.segmentation.finder import detect

#: A generous outline, so that little of an artery stays in the anatomy.
LEAST_LOGIT = -1.5
BORDER_ATTENUATION = 0.4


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
    """Return the attenuation of a frame's anatomy, of its arteries and of its devices."""
    frame = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.float32)
    (mask_path,) = (path.parents[1] / "masks").glob(f"{path.stem}.*")
    found = detect(frame)
    marked = cv2.imread(str(mask_path), cv2.IMREAD_GRAYSCALE) > 0
    arteries = marked | (found.on_pixels(found.vessel) > LEAST_LOGIT)
    arteries = grow(binned(arteries, (2, 2)) > 0.3, 2)
    devices = grow(binned(found.devices(), (2, 2)) > 0.3, 2)
    either = arteries | devices
    cells = GreyScale.of(frame[::8, ::8], 0, "unknown").attenuation(binned(frame, (2, 2)))
    # OpenCV's inpainting expects values of about the size of grey levels.
    anatomy = cv2.inpaint(1000 * cells + 2000, either.view(np.uint8), 3, cv2.INPAINT_NS)
    anatomy = np.where(either, blur((anatomy - 2000) / 1000, 1.2), cells)
    tubes = np.maximum(blur(cells - anatomy, 0.5), 0)
    is_device = blur((devices & ~arteries).astype(np.float32), 0.7)
    return anatomy, tubes * (1 - is_device), tubes * is_device


def without_border(parts):
    rows, columns = (
        np.flatnonzero(np.median(parts[0], axis) < BORDER_ATTENUATION)[[6, -6]] for axis in (1, 0)
    )
    return np.array(parts, np.float32)[:, slice(*rows), slice(*columns)]


def split_stills(stills):
    """Return the three parts of every second frame, without its black border."""
    return [without_border(split(path)) for path in training_frames(stills)[::2]]
