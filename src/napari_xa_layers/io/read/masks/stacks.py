"""One file with the masks of a whole run: TIFF, NumPy, NIfTI, or a film."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames, LazyFrames
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.arrays import FRAMES_LAST_NOTE
from napari_xa_layers.io.read import images, nifti, tiff
from napari_xa_layers.io.read.masks.pairs_table import EXPORTED_NAME
from napari_xa_layers.io.read.masks.pixels import classes_of
from napari_xa_layers.io.read.masks.stored import Shape, StoredMask, check_fits
from napari_xa_layers.io.read.numpy_files import MAX_IN_MEMORY_BYTES
from napari_xa_layers.io.read.runs import read_run
from napari_xa_layers.io.sources import parsing

ARRAY_SUFFIXES = (".npy", ".npz", *nifti.SUFFIXES)
FILM_SUFFIXES = (".avi", ".mp4")
_SUBJECT = "The file of masks"
#: MATLAB has rows, columns and frames; ITK has columns, rows and frames.
_FRAMES_LAST = (1, 5)
#: Programs disagree on how the axes of a flat image lie in NIfTI's space.
_NIFTI = tuple(range(1, 9))

FrameReaders = dict[int, Callable[[], StoredMask]]


def is_stack(path: Path) -> bool:
    with parsing(_SUBJECT):
        if nifti.is_named(path):
            return nifti.frame_count(path) > 1
        if (suffix := path.suffix.lower()) in (".tif", ".tiff"):
            return bool(listed_pairs(path)) or tiff.holds_stack(path)
        if suffix in ARRAY_SUFFIXES:
            shape = [side for side in _load(path)[0].shape if side > 1]
            return len(shape) > 2 and not (len(shape) == 3 and shape[2] <= 4)
        return suffix in FILM_SUFFIXES or (suffix == ".gif" and images.holds_stack(path))


def read_array(path: Path, frame_shape: Shape, *, on_black: bool = False) -> StoredMask:
    """Read a NumPy or NIfTI file that holds one frame's mask."""
    array, orientations = _load(path)
    check_fits((pixels := array.squeeze()).shape[:2], frame_shape)
    return StoredMask(classes_of(pixels, on_black=on_black), orientations=orientations)


def read_stack(path: Path, run: Run) -> FrameReaders:
    """Our TIFF of pairs lists its frames; any other stack has as many as the run."""
    if rows := listed_pairs(path):
        if path.absolute() in run.files:
            return {page: partial(_paired, path, page, row) for page, row in enumerate(rows)}
        if rows[0]["run"] != run.run_id:
            raise InputError(f"These masks belong to another run, {rows[0]['run']!s:.20}.")
        return {row["frame"]: partial(_paired, path, page, row) for page, row in enumerate(rows)}
    array, orientations = _load(path)
    if len(array.shape) > 3:
        array = np.squeeze(array)
    if not _has_frames_first(array, run) and sorted(array.shape) == sorted(run.frames.shape):
        array = np.moveaxis(np.asarray(array), array.shape.index(run.frame_count), 0)
        orientations = orientations or _FRAMES_LAST
    if not _has_frames_first(array, run):
        raise InputError(
            f"The masks have shape {tuple(array.shape)}, but the run has {tuple(run.frames.shape)}."
        )

    def read(index: int) -> StoredMask:
        pixels = np.asarray(array[index])
        classes = classes_of(pixels) if pixels.any() else np.zeros(pixels.shape[:2], np.uint8)
        return StoredMask(classes, orientations=orientations)

    return {index: partial(read, index) for index in range(run.frame_count)}


def holds_pairs(path: Path) -> bool:
    """Whether this is our TIFF of pairs. A file of another name is not opened."""
    return bool(EXPORTED_NAME.match(path.name) and listed_pairs(path))


def listed_pairs(path: Path) -> list[dict[str, Any]]:
    """The rows that our TIFF of pairs holds; none for any other file."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return []
    with _opened_tiff(path) as file:
        info = str((file.imagej_metadata or {}).get("Info", ""))
        return list(json.loads(info)["pairs"]) if info.startswith('{"pairs"') else []


def paired_frames(path: Path) -> LazyFrames:
    """The pictures in our TIFF of pairs."""
    first = _page(path, 0)
    shape = len(listed_pairs(path)), *first.shape
    return LazyFrames(shape, first.dtype, lambda position: _page(path, 2 * position))


def _paired(path: Path, position: int, row: dict[str, Any]) -> StoredMask:
    names = {int(number): name for number, name in json.loads(row["labels"] or "{}").items()}
    return StoredMask(_page(path, 2 * position + 1), names, row["reviewed"], orientations=(1,))


def _page(path: Path, number: int) -> Any:
    with _opened_tiff(path) as file:
        tiff.check_whole(file)
        return file.pages[number].asarray()


@contextmanager
def _opened_tiff(path: Path) -> Iterator[Any]:
    with (
        parsing(_SUBJECT),
        path.open("rb") as stream,
        tifffile.TiffFile(stream, name="masks") as file,
    ):
        yield file


def _has_frames_first(array: Frames, run: Run) -> bool:
    count, *sides = array.shape[:3] or (0,)
    return count == run.frame_count and sorted(sides) == sorted(run.frame_shape)


def _load(path: Path) -> tuple[Any, tuple[int, ...]]:
    """The array, and the orientations that its format leaves open."""
    if nifti.is_named(path):
        return np.asarray(nifti.read(path).frames), _NIFTI
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        stack = read_run(path)
        return stack.frames, _FRAMES_LAST if FRAMES_LAST_NOTE in stack.notes else ()
    _check_bytes(path.stat().st_size)
    with parsing(_SUBJECT), path.open("rb") as stream:
        if not isinstance(array := np.load(stream, allow_pickle=False), np.ndarray):
            _check_bytes(sum(entry.file_size for entry in array.zip.infolist()))
            if len(arrays := [each for each in array.values() if np.ndim(each) > 1]) != 1:
                raise InputError(f"The NumPy archive holds {len(arrays)} arrays, not one of masks.")
            array = arrays[0]
    if array.dtype.kind not in "buif":
        raise InputError(f"{_SUBJECT} must hold numbers, not {array.dtype.name} values.")
    return array, ()


def _check_bytes(count: int) -> None:
    if count > MAX_IN_MEMORY_BYTES:
        raise InputError(f"{_SUBJECT} is past the limit of 4 GB.")
