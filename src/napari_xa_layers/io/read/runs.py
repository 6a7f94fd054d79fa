"""Opening and finding runs, whatever holds them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from napari_xa_layers.core.calibration import Calibration, SpacingLike, check_pixel_shape
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Frames, LazyFrames
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import dicom
from napari_xa_layers.io.archives import (
    ArchivePath,
    is_file,
    is_folder,
    is_named_as_archive,
    located,
)
from napari_xa_layers.io.arrays import run_from_array
from napari_xa_layers.io.provenance import Provenance
from napari_xa_layers.io.read import folders
from napari_xa_layers.io.read.formats import DICOM, input_format
from napari_xa_layers.io.sequences import natural_key

PathLike = str | os.PathLike[str]

#: `looks_readable` gives up on a tree after this many folders.
_FOLDERS_IN_A_GLANCE = 200


def read_run(
    path: PathLike | Frames,
    spacing_mm: SpacingLike | None = None,
    frames_per_s: float | None = None,
) -> Run:
    """Open a cine run. Every frame is checked to be whole, but is decoded only when asked for.

    Parameters
    ----------
    path : str, Path or (T, Y, X) array
        A file, a folder of frames, or a folder whose tree holds exactly one run. A zip archive
        counts as a folder. An array is taken as the frames themselves.
    spacing_mm : float or (row, column), optional
        The pixel spacing, in place of the file's.
    frames_per_s : float, optional
        The frame rate, in place of the file's times.

    Returns
    -------
    Run
        With `frames` (T, Y, X), `spacing_mm`, `times_ms` and `field_of_view`.

    Raises
    ------
    InputError
        If there is no run, or it is damaged or past the limits.

    Examples
    --------
    >>> np.save("example.npy", xa.make_phantom(size_px=128, frame_count=4).run.frames)
    >>> xa.read_run("example.npy", spacing_mm=1.1, frames_per_s=15)
    <Run: 4 frames...128 × 128 pixels, 1.1 mm...>
    """
    typed = None if spacing_mm is None else Calibration.typed(spacing_mm)
    if isinstance(path, str | os.PathLike):
        run = _read_path(located(path))
    elif hasattr(path, "shape") and hasattr(path, "dtype"):
        run = run_from_array(path)
    else:
        raise InputError(f"A run is read from a path or an array, not from {type(path).__name__}.")
    check_pixel_shape(typed, run.pixel_aspect)
    run = replace(run, calibration=typed or run.calibration)
    return run if frames_per_s is None else run.with_frame_rate(frames_per_s)


def _read_path(path: Path) -> Run:
    if is_file(path):
        run = folders.read_with_other_parts(path)
    else:
        found = folders.only_run(path) if is_folder(path) else folders.marked_sequence(path)
        if found is None:
            raise InputError("There is no such file or folder.")
        run, path = found.read(), found.path
    for file in run.files:
        if isinstance(file, ArchivePath):
            file.check_whole()
    path = located(os.path.abspath(path))  # noqa: PTH100
    return replace(run, path=path, name=_name(path))


def read_stack(paths: Sequence[PathLike]) -> list[Run]:
    """Open chosen files: those with one frame each as one run, and else each as its own."""
    files = sorted((Path(path).absolute() for path in paths), key=natural_key)
    runs = list({run.files: run for run in map(read_run, files)}.values())  # parts give one run
    if len(runs) == 1 or any(run.frame_count > 1 for run in runs):
        return runs
    is_dicom = all(input_format(file) is DICOM for file in files)
    run = dicom.Series(files).read() if is_dicom else folders.read_chosen(files)
    return [replace(run, name=files[0].parent.name)]


def find_runs(folder: PathLike) -> list[Path]:
    """List the runs on a CD, in a folder tree or in a zip archive.

    Parameters
    ----------
    folder : str or Path

    Returns
    -------
    list of Path
        One for `read_run` for each run, in natural order. A damaged run is listed, so that opening
        it says what is wrong. A series of single frames that shares its folder with other runs has
        the path of its first file with "#series" appended.

    Examples
    --------
    >>> np.save("example.npy", xa.make_phantom(size_px=128, frame_count=4).run.frames)
    >>> [path.name for path in xa.find_runs(".")]
    ['example.npy']
    """
    root = located(folder)
    if root.is_dir():
        return [found.path for found in folders.runs_in_tree(root)]
    if not root.is_file() and folders.marked_sequence(root) is None:
        raise InputError("There is no such file or folder.")
    return [root] if looks_readable(root) else []


def looks_readable(path: PathLike) -> bool:
    """Whether a file is of a format that we read, even if damaged, or a folder holds a run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    bool

    Examples
    --------
    >>> np.save("example.npy", xa.make_phantom(size_px=128, frame_count=4).run.frames)
    >>> xa.io.looks_readable("example.npy")
    True
    """
    path = located(path)
    try:
        if path.is_dir():
            return any(islice(folders.walk(path), _FOLDERS_IN_A_GLANCE))
        return bool(input_format(path) if path.is_file() else folders.marked_sequence(path))
    except (InputError, OSError):
        return is_named_as_archive(path) and path.is_dir()  # opening it says why it is refused


@dataclass(frozen=True, eq=False)
class SavedLayer:
    """A file that we wrote. Its run holds the layer's own grey levels, without DICOM's offset."""

    run: Run
    role: str
    record: SeparationRecord | None
    #: The frame of the source run that the file starts with.
    first_frame: int


def read_record(path: PathLike) -> SeparationRecord | None:
    """How a file that we wrote was made; None for any other.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    SeparationRecord or None
        With `method`, `parameters` and `calibration`.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> layers = xa.separate(run, method="sw-cf")
    >>> xa.io.write_stack(Path("a.tif"), run, layers.vessel, role="vessel", record=layers.record)
    >>> xa.io.read_record("a.tif").method
    'sw-cf'
    """
    provenance = _provenance(located(path))
    return provenance.record if provenance else None


def read_layer(path: PathLike) -> SavedLayer | None:
    """Open a TIFF, DICOM or MP4 file that we wrote; None for any other.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    SavedLayer or None
        With `run`, `role`, `record` and `first_frame`.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> layers = xa.separate(run, method="sw-cf")
    >>> xa.io.write_stack(Path("a.tif"), run, layers.vessel, role="vessel", record=layers.record)
    >>> xa.io.read_layer("a.tif").role
    'vessel'
    """
    provenance = _provenance(located(path))
    if provenance is None:
        return None
    run = read_run(path)
    stored, offset, step = run.frames, provenance.offset, provenance.step

    def grey_levels(index: int) -> Array:
        return ((np.asarray(stored[index], np.float64) - offset) * step).astype(np.float32)

    if (offset, step) != (0, 1):
        frames = LazyFrames(stored.shape, np.float32, grey_levels)
        # These are still the frames of the file, which goes on identifying them.
        run = replace(run, frames=frames, full_scale=provenance.full_scale, notes=(), _facts=None)  # type: ignore[arg-type]
    return SavedLayer(run, provenance.role, provenance.record, provenance.first_frame)


def _provenance(path: Path) -> Provenance | None:
    try:
        return input_format(path).read_provenance(path) if path.is_file() else None
    except InputError:
        return None


def _name(path: Path) -> str:
    if path.is_dir():
        folder = path.parent if path.name.lower() == folders.FRAMES_FOLDER else path
        return folder.stem if is_named_as_archive(folder) else folder.name
    file = Path(path.name.removesuffix(folders.SEQUENCE_MARK))
    has_extension = any(letter.isalpha() for letter in file.suffix)  # a UID's last part is none
    return file.stem if has_extension else file.name
