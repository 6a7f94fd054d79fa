"""Listing the masks that a file or a folder holds, without reading their pixels."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import read_json
from napari_xa_layers.io.archives import is_named_as_archive, located
from napari_xa_layers.io.read.masks import coco, cvat, dicom_seg, label_studio, stacks
from napari_xa_layers.io.read.masks.class_names import CVAT_FOLDER, NNUNET_FOLDERS
from napari_xa_layers.io.read.masks.names import UNREVIEWED, VESSEL
from napari_xa_layers.io.read.masks.pairs_table import PAIRS_TABLE, checksum, rows_of
from napari_xa_layers.io.read.masks.pixels import PICTURE_SUFFIXES, read_picture
from napari_xa_layers.io.read.masks.stored import (
    UNNAMED,
    PictureMask,
    RunMasks,
    Shape,
    StoredMask,
    until_changed,
)
from napari_xa_layers.io.read.nifti import stem_of
from napari_xa_layers.io.sequences import is_mask_name, names_masks, natural_key
from napari_xa_layers.io.sources import parsing

Entry = PictureMask | RunMasks
_MOST_NOTES_BYTES = 10**6
_SUFFIXES = (*PICTURE_SUFFIXES, *stacks.ARRAY_SUFFIXES, *stacks.FILM_SUFFIXES)


def list_masks(path: Path, *, among_pictures: bool = False, on_black: bool = False) -> list[Entry]:
    """Return the masks in a file, in a folder, or in the folder of masks within it.

    `among_pictures` passes over the folder's own pictures, unless they are called masks.
    """
    if not path.exists():
        raise InputError("The folder or file of masks does not exist.")
    if path.is_file():
        if not (entries := list(_in_file(path, on_black))):
            raise InputError(
                "The file holds no masks as a picture, a stack, NIfTI, DICOM SEG, COCO, or an "
                "export of CVAT or Label Studio."
            )
        return entries
    # Within a folder of masks, another such folder holds old ones.
    if is_mask_name(path.name) and (entries := list(_in_folder(path, among_pictures, on_black))):
        return entries
    for group in _mask_folders(path):
        if entries := [entry for folder in group for entry in _in_folder(folder, False, on_black)]:
            return entries
    return list(_in_folder(path, among_pictures, on_black))


def entered(path: str | os.PathLike[str]) -> Path:
    """A zip archive counts as a folder, or as the one folder that it holds."""
    path = located(path)
    if is_named_as_archive(path) and path.is_dir():
        inside = [entry for entry in visible_entries(path) if entry.name != "__MACOSX"]
        return inside[0] if len(inside) == 1 else path
    return path


def visible_entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(visible, key=natural_key)


def _mask_folders(root: Path) -> Iterator[list[Path]]:
    """The subfolders that may hold the masks, the likeliest first."""
    folders = [path for path in visible_entries(root) if path.is_dir()]
    yield [path for path in folders if path.name.lower() in (*NNUNET_FOLDERS, CVAT_FOLDER)]
    for folder in sorted(folders, key=lambda path: "mask" not in path.name.lower()):
        only_names = folder.name == "labels" and (root / PAIRS_TABLE).exists()
        if is_mask_name(folder.name) and not only_names:
            yield [folder]


def _in_folder(folder: Path, among_pictures: bool, on_black: bool) -> Iterator[Entry]:
    for path in visible_entries(folder):
        if path.is_dir() and VESSEL.fullmatch(path.name) and not among_pictures:
            for entry in _in_folder(path, False, on_black):
                if isinstance(entry, PictureMask):
                    yield replace(entry, vessel=path.name)
        elif path.is_file() and _may_hold_masks(path, among_pictures):
            yield from _in_file(path, on_black)


def _may_hold_masks(file: Path, among_pictures: bool) -> bool:
    if file.suffix.lower() not in _LISTS:
        return not among_pictures or is_mask_name(stem_of(file))
    # A damaged list of masks must be reported, but another program's notes are none of our concern.
    if names_masks(file.parent.name) or file.stat().st_size > _MOST_NOTES_BYTES:
        return True
    return b"annotations" in file.read_bytes().replace(b"\0", b"")


def _in_file(path: Path, on_black: bool) -> Iterator[Entry]:
    name = stem_of(path)
    if list_pictures := _LISTS.get(path.suffix.lower()):
        yield from list_pictures(path)
    elif not path.name.lower().endswith(_SUFFIXES):
        if dicom_seg.is_segmentation(path):
            yield RunMasks(name, path, partial(dicom_seg.read_segmentation, path), cites_run=True)
    elif stacks.is_stack(path):
        yield RunMasks(name, path, partial(stacks.read_stack, path))
    else:
        yield PictureMask(name, path, partial(_read_file, path, on_black))


@until_changed
def _in_json(path: Path) -> list[PictureMask]:
    document = read_json(path, "The JSON file of masks", coco.MOST_MB)
    with parsing("The JSON file of masks"):
        if coco.recognises(document):
            return list(coco.list_pictures(document, path))
        if label_studio.recognises(document):
            return list(label_studio.list_pictures(document, path))
    return []


@until_changed
def _in_xml(path: Path) -> list[PictureMask]:
    if path.stat().st_size > coco.MOST_MB * 2**20:
        raise InputError(f"The XML file of masks is past the limit of {coco.MOST_MB} MB.")
    with parsing("The XML file of masks"):
        document = ElementTree.fromstring(path.read_bytes())
        return list(cvat.list_pictures(document, path)) if document.tag == "annotations" else []


#: The files that hold the masks of many pictures.
_LISTS = {".json": _in_json, ".xml": _in_xml}


def _read_file(path: Path, on_black: bool, shape: Shape) -> StoredMask:
    read = read_picture if path.suffix.lower() in PICTURE_SUFFIXES else stacks.read_array
    stored = read(path, shape, on_black=on_black)
    if UNREVIEWED in path.name.lower():
        stored = replace(stored, reviewed=False)
    rows = rows_of(path.name, path)
    labelled = path.absolute().parent.with_name("labels") / f"{rows[0].name}.png" if rows else None
    if not (labelled and labelled.is_file() and rows[0].names) or labelled == path.absolute():
        return stored
    # Our pairs hold a mask twice. The picture in masks counts, unless only the other was changed.
    labels = read_picture(labelled, shape).classes
    is_unchanged = checksum(stored.mask) == rows[0].checksum
    mask = labels > 0 if is_unchanged else stored.mask
    return replace(stored, classes=mask * np.maximum(labels, UNNAMED))
