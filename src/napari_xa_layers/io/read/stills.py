"""Folders of unrelated frames beside their masks, as public data sets come."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read import images
from napari_xa_layers.io.read.mask_pixels import MASK_SUFFIXES, read_classes
from napari_xa_layers.io.read.runs import read_run
from napari_xa_layers.io.sequences import is_mask_name, natural_key, plain_stem

_IMAGE_FOLDERS = ("images", "image", "imgs", "img")


@dataclass(frozen=True)
class Still:
    """One picture, read when it is asked for."""

    path: Path = field(repr=False)
    mask_path: Path | None = field(default=None, repr=False)

    @property
    def run(self) -> Run:
        """The picture as a run of one frame."""
        return read_run(self.path)

    @property
    def frame(self) -> Array:
        frame: Array = self.run.frames[0]
        return frame

    @property
    def mask(self) -> Mask | None:
        """The mask that lies beside it, if any."""
        if self.mask_path is None:
            return None
        return read_classes(self.mask_path, "The still's mask", self.run.frame_shape) > 0


def read_stills(folder: str | os.PathLike[str]) -> list[Still]:
    """List a folder of unrelated pictures, whose sizes may differ, with their masks.

    Parameters
    ----------
    folder : str or Path
        It holds PNG, PGM, JPEG, BMP or TIFF pictures, or a folder `images` of them. A mask has its
        picture's name, with a word such as "mask" or "gt", or in a folder that is called so.

    Returns
    -------
    list of Still
        In natural order, each with `frame`, `mask` and `run`.
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise InputError("There is no such folder.")
    if root.name.lower() in _IMAGE_FOLDERS:
        home, root = root, root.parent
    else:
        home = next((sub for sub in _entries(root) if sub.name.lower() in _IMAGE_FOLDERS), root)
    pictures = [file for file in _entries(home) if file.suffix.lower() in images.SUFFIXES]
    # A folder called "masks" outranks one called "labels", which may hold only some.
    beside = sorted(
        (s for s in _entries(root) if s.is_dir() and is_mask_name(s.name)),
        key=lambda s: "mask" in s.name.lower(),
    )
    masks = [file for file in pictures if is_mask_name(file.stem)]
    masks += [
        file for sub in beside for file in _entries(sub) if file.suffix.lower() in MASK_SUFFIXES
    ]
    by_name = {plain_stem(mask.stem): mask for mask in masks}
    stills = [
        Still(p, by_name.get(plain_stem(p.stem))) for p in pictures if not is_mask_name(p.stem)
    ]
    if not stills:
        raise InputError("The folder holds no pictures, and no folder called images.")
    return stills


def _entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(visible, key=natural_key)
