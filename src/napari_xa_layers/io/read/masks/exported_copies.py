"""Knowing a run's pairs in a folder, also if they were exported from another copy of its file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, shows_anatomy
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read import nifti
from napari_xa_layers.io.read.masks.pairs_table import (
    EXPORTED_NAME,
    PAIRS_TABLE,
    PairRow,
    pixels_tag,
    read_rows,
)
from napari_xa_layers.io.read.masks.stacks import holds_pairs, listed_pairs, paired_frames
from napari_xa_layers.io.read.masks.stored import PictureMask, RunMasks
from napari_xa_layers.io.sources import parsing

#: So many of the sampled pixels must be equal; the others may lie under a cover.
_EQUAL_SHARE = 0.75
_SAMPLE_SIDE = 24


def as_exported(run: Run, entries: Sequence[PictureMask | RunMasks]) -> Run:
    """Return the run with the ID that its masks among these are named after."""
    ours = [entry for entry in entries if EXPORTED_NAME.match(entry.name)]
    files, named = {one.source.absolute() for one in ours}, {one.name[:14] for one in ours}
    tables = {folder / PAIRS_TABLE for file in files for folder in file.parents[:2]}
    ids = {i for t in tables if t.is_file() for i in ids_of_copies(run, t.parent, read_rows(t))}
    if not ids:  # a TIFF of pairs may have come without its table
        stacks = (listed_pairs(file)[0] for file in files if holds_pairs(file))
        ids = {row["run"] for row in stacks if row.get("pixels") == pixels_tag(run)}
    ids &= named
    return run if not ids or run.run_id in ids else replace(run, run_id_override=min(ids))


def ids_of_copies(run: Run, folder: Path, rows: Sequence[PairRow]) -> set[str]:
    """The IDs among a folder's rows that are this run's, or those of copies of it."""
    tag, last_rows = pixels_tag(run), {row.run_id: row for row in rows}

    @lru_cache(None)
    def own_sample(index: int) -> Array:
        return _sample(np.asarray(run.frames[index]))

    def is_copy(row: PairRow) -> bool:
        if row.run_id == run.run_id or row.cells.get("pixels"):
            return row.run_id == run.run_id or row.cells["pixels"] == tag
        # Before there was that column, only the picture can tell.
        if row.frame >= run.frame_count or not (found := _exported_sample(folder, row)):
            return False
        shape, sample = found
        return shape == run.frame_shape and (sample == own_sample(row.frame)).mean() > _EQUAL_SHARE

    return {run_id for run_id, row in last_rows.items() if is_copy(row)}


def _exported_sample(folder: Path, row: PairRow) -> tuple[tuple[int, ...], Array] | None:
    names = {
        "tiff": f"{row.run_id}.tif",
        "nifti": f"images/{row.run_id}.nii.gz",
        "nnunet": f"imagesTr/{row.name}_0000.png",
    }
    if not (path := folder / names.get(row.format, f"images/{row.name}.png")).is_file():
        return None
    return _sample_of_file(path, path.stat().st_mtime_ns, row.frame)


@lru_cache(20_000)
def _sample_of_file(
    path: Path, _changed_ns: int, index: int
) -> tuple[tuple[int, ...], Array] | None:
    try:
        picture = read_picture(path, index)
    except InputError:
        return None
    return (picture.shape, _sample(picture)) if shows_anatomy(picture) else None


def read_picture(path: Path, index: int) -> Array:
    """Read a run's frame from the PNG, TIFF or NIfTI file that it was exported to."""
    with parsing("A picture in the folder"):
        if path.suffix == ".tif":
            page = [row["frame"] for row in listed_pairs(path)].index(index)
            return np.asarray(paired_frames(path)[page])
        if nifti.is_named(path):
            return np.asarray(nifti.read(path).frames[index])
        with path.open("rb") as file, Image.open(file) as picture:
            return np.asarray(picture)


def _sample(picture: Array) -> Array:
    """From the middle, which has no black border."""
    lines = (
        np.linspace(0.3 * side, 0.7 * side, _SAMPLE_SIDE).astype(int) for side in picture.shape
    )
    return np.asarray(picture[np.ix_(*lines)])
