"""Everything in a folder that the user would count as a run, so that none goes missing unsaid."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.dicom.header import read_header
from napari_xa_layers.io.read.folders import FRAMES_FOLDER, SEQUENCE_MARK, entries
from napari_xa_layers.io.read.runs import find_runs, looks_readable
from napari_xa_layers.io.sources import SourceFile

_RUN_SUFFIXES = (".avi", ".dcm", ".mp4", ".npy", ".npz", ".tif", ".tiff")


def list_runs(root: Path, not_in: Sequence[Path] = ()) -> list[Path]:
    """Return a folder's runs, damaged ones too, less those in the given subfolders."""
    paths = find_runs(root := located(root))
    paths += sorted(_damaged_runs(root, set(paths)))
    others = [path.resolve() for path in not_in if root.resolve() in path.resolve().parents]
    paths = [path for path in paths if not any(map(path.resolve().is_relative_to, others))]
    if not paths:
        raise InputError("The folder holds no runs.")
    return paths


def _damaged_runs(root: Path, runs: set[Path]) -> Iterator[Path]:
    """Yield what is too damaged for `find_runs` to know it as a run."""
    with_runs = {folder for run in runs for folder in run.parents}
    with_series = {run.parent for run in runs if run.name.endswith(SEQUENCE_MARK)}
    pending = [root] if root.is_dir() else []
    while pending:
        if (folder := pending.pop()) in runs:
            continue
        try:
            files, subfolders = entries(folder)
        except InputError:
            continue
        subfolders = [sub for sub in subfolders if not sub.name.startswith("__")]
        is_laid_out = {FRAMES_FOLDER, "centrelines"} & {sub.name.lower() for sub in subfolders}
        if is_laid_out and folder not in with_runs:
            yield folder
            continue
        if folder not in with_series:
            yield from (file for file in files if file not in runs and _is_damaged(file))
        pending += [sub for sub in subfolders if not os.path.islink(sub)]  # noqa: PTH114


def _is_damaged(file: Path) -> bool:
    if (suffix := file.suffix.lower()) not in _RUN_SUFFIXES:
        return False
    if not looks_readable(file):
        return True
    return suffix == ".dcm" and _lacks_its_pixels(file)


def _lacks_its_pixels(file: Path) -> bool:
    try:
        header = read_header(SourceFile(file))
    except InputError:
        return True
    return header.pixel_offset is None and header.tags.text("Modality") in ("", "XA", "RF")
