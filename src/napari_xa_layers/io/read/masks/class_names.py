"""The names of classes that lie beside mask pictures, and which of them are vessels."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
from charset_normalizer import from_bytes

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import read_json
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.inspection.neighbourhoods import STEPS_ACROSS, first_beyond
from napari_xa_layers.io.read.masks.pixels import colour_class
from napari_xa_layers.io.read.masks.stored import DEVICE, StoredMask
from napari_xa_layers.io.sources import parsing

NNUNET_FILE, _CVAT_FILE = "dataset.json", "labelmap.txt"
NNUNET_FOLDERS = ("labelstr", "labelsts")
CVAT_FOLDER = "segmentationclass"

#: Says only that a class is a vessel, not which.
_GENERAL = re.compile(r"(vessel|arter(y|ie)|foreground|lumen|mask|all|)s?", re.I)
_NO_VESSEL = re.compile(r"_*(background|ignore)s?_*", re.I)
#: A way across a device is at most this many times the shortest, and so does not run along it.
_LONGEST_CROSSING = 3.0
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CVAT_LINE = re.compile(r"([^:]+):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)")


def names_beside(mask_file: Path) -> dict[int, str]:
    """The names that nnU-Net's or CVAT's own list gives to the classes of a file."""
    folder = mask_file.absolute().parent
    if folder.name.lower() in NNUNET_FOLDERS and (file := folder.with_name(NNUNET_FILE)).is_file():
        described = read_json(file, NNUNET_FILE, most_mb=50)
        with parsing(NNUNET_FILE):
            labels = described["labels"]
            if "0" in labels:  # nnU-Net's first version lists names by number
                return {int(number): str(name) for number, name in labels.items()}
            # A list of numbers is a region made of other classes.
            return {int(n): name for name, n in labels.items() if not isinstance(n, list)}
    if folder.name.lower() == CVAT_FOLDER and (file := folder.with_name(_CVAT_FILE)).is_file():
        text = str(from_bytes(file.read_bytes(), cp_isolation=_ENCODINGS).best() or "")
        return dict(_cvat_class(x) for x in map(str.strip, text.splitlines()) if x[:1] not in "#")
    return {}


def only_vessels(stored: StoredMask, own_names: Collection[str]) -> StoredMask:
    """Leave out classes such as the catheter, unless the user gave a vessel that name."""
    names = {n: x if x in own_names else _tidied(x) for n, x in stored.names.items() if n}
    devices, others = (
        np.isin(stored.classes, [n for n, x in names.items() if kind(x) and x not in own_names])
        for kind in (DEVICE.fullmatch, _NO_VESSEL.fullmatch)
    )
    return replace(
        stored,
        classes=_continued_beneath(np.where(devices | others, 0, stored.classes), devices),
        names={n: x for n, x in names.items() if x in own_names or not _GENERAL.fullmatch(x)},
    )


def _continued_beneath(classes: Array, devices: Mask) -> Array:
    """A picture has one class in each pixel, so a wire cuts the artery that it lies over.

    A device's pixel gets a vessel's class if that vessel lies on both sides of the device there.
    """
    if not devices.any():
        return classes
    pixels, widest = np.argwhere(devices), max(devices.shape) // 8
    padded, is_device, lengths, found = np.pad(classes, 1), np.pad(devices, 1), [], []
    for step in STEPS_ACROSS:
        one, other = (first_beyond(is_device, pixels + 1, way, widest) for way in (step, -step))
        lengths.append(np.hypot(*(one - other).T))
        found.append(padded[*one.T] * (padded[*other.T] > 0))
    is_bridged = (np.array(found) > 0) & (lengths <= _LONGEST_CROSSING * np.min(lengths, axis=0))
    shortest = np.where(is_bridged, lengths, np.inf).argmin(axis=0)
    classes[devices] = np.choose(shortest, found) * is_bridged.any(axis=0)
    return classes


def _cvat_class(line: str) -> tuple[int, str]:
    if not (parts := _CVAT_LINE.match(line)):
        raise InputError(f"Each line of {_CVAT_FILE} must start as LAD:250,50,83 does.")
    name, *colour = parts.groups()
    return int(colour_class(np.array(colour, float))), name


def _tidied(name: str) -> str:
    printable = (letter if letter.isprintable() else " " for letter in normalize("NFC", name))
    return " ".join("".join(printable).split())
