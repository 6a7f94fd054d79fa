"""The masks that come with the pictures which a command is given."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from napari_xa_layers.cli.batch import for_each_run, stills_in
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read import nifti
from napari_xa_layers.io.read.listing import list_runs
from napari_xa_layers.io.read.masks.names import NNUNET_PICTURES
from napari_xa_layers.io.read.masks.pairs_table import EXPORTED_NAME, pair_name
from napari_xa_layers.io.read.masks.sources import entered, visible_entries
from napari_xa_layers.io.read.masks.stacks import holds_pairs, listed_pairs, paired_frames
from napari_xa_layers.io.read.stills import NoStillsError, read_stills, with_listed_spacing


@dataclass(frozen=True)
class Pictures:
    """The runs or the stills at a path, and the masks beside them."""

    paths: Sequence[Path]
    #: Whether they are single pictures or our pairs, which have no layers.
    are_stills: bool
    #: The file or folder of each picture's mask.
    masks: dict[Path, Path]

    @classmethod
    def at(cls, path: Path) -> Self:
        try:
            stills = read_stills(path)
        except NoStillsError:
            stills = []
        masks = {still.path.absolute(): still.mask_path for still in stills if still.mask_path}
        # The numbered pictures of a training set would pass for a run.
        is_training_set = bool(masks) and all(
            EXPORTED_NAME.match(still.path.name)
            or still.path.parent.name.lower() in NNUNET_PICTURES
            for still in stills
        )
        if stills and (is_training_set or stills_in(path)):
            return cls([still.path for still in stills], True, masks)
        if stacks := _exported_stacks(entered(path)):
            return cls(list(stacks), True, stacks)
        runs = list_runs(path) if located(path).is_dir() else []
        return cls(runs if len(runs) > 1 else [path], False, masks)

    @property
    def are_many(self) -> bool:
        return len(self.paths) > 1

    def masks_of(self, run: Run) -> Path | None:
        sources = [self.masks[file] for file in run.files if file in self.masks]
        return located(os.path.commonpath(sources)) if sources else None

    def pair_name(self, run: Run, index: int) -> str | None:
        """The name under which we exported a frame, which tells the run that it came from."""
        file = run.files[0]
        if not (self.are_stills and (exported := EXPORTED_NAME.match(file.name))):
            return None
        if rows := listed_pairs(file):
            return str(rows[index]["name"])
        return exported[0] if exported[1] else pair_name(exported[0], index)

    def for_each(self, act: Callable[[Run], None], output: Path) -> int:
        """Return the exit status."""
        if self.are_many:
            return for_each_run(self.paths, act, output, lambda p: with_listed_spacing(_read(p)))
        act(with_listed_spacing(_read(self.paths[0])))
        return 0


def _exported_stacks(path: Path) -> dict[Path, Path]:
    """Our TIFF and NIfTI pairs: each stack of frames, with the file that holds its masks."""
    folders = filter(lambda folder: folder.is_dir(), (path, path / "images"))
    files = [file for folder in folders for file in visible_entries(folder)] or [path]
    stacks = {}
    for file in (file.absolute() for file in files):
        masks = file.parent.with_name("masks") / file.name if nifti.is_named(file) else file
        if EXPORTED_NAME.match(file.name) and _needs_own_reader(file) and masks.is_file():
            stacks[file] = masks
    return stacks


def _needs_own_reader(path: Path) -> bool:
    return nifti.is_named(path) or holds_pairs(path)


def _read(path: Path) -> Run:
    if not _needs_own_reader(path):
        return read_run(path)
    if nifti.is_named(path):
        return nifti.read(path)
    return Run(paired_frames(path), name=path.stem, path=path, files=(path,))
