"""Folders of unrelated frames beside their masks, as public data sets come."""

import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read import images, nifti
from napari_xa_layers.io.read.masks.names import NNUNET_PICTURES, masks_of_pictures
from napari_xa_layers.io.read.masks.pairs_table import rows_of
from napari_xa_layers.io.read.masks.reader import read_masks
from napari_xa_layers.io.read.masks.sources import entered, list_masks, visible_entries
from napari_xa_layers.io.read.masks.stacks import holds_pairs
from napari_xa_layers.io.read.masks.stored import PictureMask, StoredMask
from napari_xa_layers.io.read.runs import read_run
from napari_xa_layers.io.sequences import is_mask_name

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", *NNUNET_PICTURES)


class NoStillsError(InputError):
    """The path is no folder of pictures, as opposed to one whose masks cannot be read."""


@dataclass(frozen=True)
class Still:
    """One picture, read when it is asked for."""

    path: Path = field(repr=False)
    #: The file that holds its mask, or the folder if there are several.
    mask_path: Path | None = field(default=None, repr=False)

    @property
    def run(self) -> Run:
        """The picture as a run of one frame; one that we exported has its spacing."""
        run = nifti.read(self.path) if nifti.is_named(self.path) else read_run(self.path)
        return with_listed_spacing(run)

    @property
    def frame(self) -> Array:
        frame: Array = self.run.frames[0]
        return frame

    @property
    def mask(self) -> Mask | None:
        """The mask that lies beside it, if any."""
        stored = self._stored
        return stored.mask if stored else None

    @property
    def is_reviewed(self) -> bool:
        """Whether it has a mask that is no mere proposal. Masks from elsewhere count."""
        stored = self._stored
        return stored is not None and stored.reviewed is not False

    @property
    def vessels(self) -> dict[str, Mask]:
        """The parts of the mask that have a name."""
        stored = self._stored
        return dict(stored.vessels()) if stored else {}

    @property
    def _stored(self) -> StoredMask | None:
        return next(read_masks(self.mask_path, self.run), None) if self.mask_path else None


def with_listed_spacing(run: Run) -> Run:
    """Give pictures that we exported the spacing from their table."""
    rows = rows_of(run.files[0].name, run.files[0])
    return replace(run, calibration=rows[0].calibration) if rows else run


def read_stills(folder: str | os.PathLike[str]) -> list[Still]:
    """List a folder of unrelated pictures, whose sizes may differ, with their masks.

    Parameters
    ----------
    folder : str or Path
        It holds PNG, PGM, JPEG, BMP, TIFF or NIfTI pictures, or a folder `images` of them. A mask
        has its picture's name, with a word such as "mask" or "gt", or in a folder that is called
        so. The folders of COCO, nnU-Net, CVAT and Label Studio are read as they come.

    Returns
    -------
    list of Still
        In natural order, each with `frame`, `mask`, `vessels` and `run`.

    Examples
    --------
    >>> from PIL import Image
    >>> Path("stills").mkdir()
    >>> for size_px in (64, 96):
    ...     frame = xa.make_phantom(size_px=size_px, frame_count=1).run.frames[0]
    ...     Image.fromarray(frame).save(f"stills/{size_px}.png")
    >>> [still.frame.shape for still in xa.read_stills("stills")]
    [(64, 64), (96, 96)]
    """
    root = entered(folder)
    if not root.is_dir():
        raise NoStillsError("There is no such folder.")
    if root.name.lower() in _IMAGE_FOLDERS:
        homes, root = [root], root.parent
    else:
        subfolders = (entry for entry in visible_entries(root) if entry.is_dir())
        homes = [sub for sub in subfolders if sub.name.lower() in _IMAGE_FOLDERS]
    pictures = [file for home in homes or [root] for file in _pictures_in(home)]
    if not pictures:  # CVAT puts them into a folder for each subset
        subsets = (sub for home in homes for sub in visible_entries(home) if sub.is_dir())
        pictures = [file for subset in subsets for file in _pictures_in(subset)]
    if not pictures:
        raise NoStillsError("The folder holds no pictures, and no folder called images.")
    entries = [e for home in (root, *homes) for e in list_masks(home, among_pictures=True)]
    sources = defaultdict(list)
    for position, mask in masks_of_pictures(
        [entry for entry in entries if isinstance(entry, PictureMask)], pictures
    ):
        sources[position].append(mask.source)
    return [
        Still(path, located(os.path.commonpath(sources[position])) if sources[position] else None)
        for position, path in enumerate(pictures)
    ]


def _pictures_in(folder: Path) -> list[Path]:
    files = (file for file in visible_entries(folder) if not is_mask_name(file.stem))
    return [
        file
        for file in files
        if (file.suffix.lower() in images.SUFFIXES and not holds_pairs(file))
        or (nifti.is_named(file) and nifti.frame_count(file) == 1)
    ]
