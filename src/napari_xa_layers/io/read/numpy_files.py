"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, check_size
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.arrays import (
    FRAMES_LAST_NOTE,
    grey_frames,
    has_frames_last,
    run_from_array,
    split_axes,
)
from napari_xa_layers.io.sources import SourceFile, read_exactly

#: Archives and Fortran-ordered arrays cannot be read one frame at a time.
MAX_IN_MEMORY_BYTES = 4 * 2**30
_ZIP_START = b"PK\x03\x04"


def recognises(head: bytes) -> bool:
    return head.startswith(npy.MAGIC_PREFIX) or (head.startswith(_ZIP_START) and b".npy" in head)


def holds_stack(path: Path) -> bool:
    with SourceFile(path).open() as file:
        if _is_archive(file):
            return bool(_stack_names(zipfile.ZipFile(file)))
        return _is_stack(file)


def read(path: Path) -> Run:
    source = SourceFile(path, "The NumPy file")
    with source.open() as file:
        if _is_archive(file):
            return _in_memory(source, _only_stack(zipfile.ZipFile(file)))
        shape, is_fortran, dtype = _header(file)
        start, (leading_count, run_shape) = file.tell(), split_axes(_frames_first(shape))
        check_size(run_shape)
        if start + math.prod(shape) * dtype.itemsize != source.size:
            raise EOFError
        if is_fortran or has_frames_last(shape):
            return _in_memory(source, file)
    frame_shape = shape[leading_count:]
    length = math.prod(frame_shape) * dtype.itemsize

    def read_frame(index: int) -> Array:
        with source.open() as file:
            data = read_exactly(file, start + index * length, length)
        return np.frombuffer(data, dtype).reshape(frame_shape).copy()

    return Run(grey_frames(run_shape, dtype, read_frame), files=(source.path,))


def _is_archive(file: IO[bytes]) -> bool:
    is_archive = file.read(len(_ZIP_START)) == _ZIP_START
    file.seek(0)
    return is_archive


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = npy.read_magic(file)
    shape, is_fortran, dtype = (
        npy.read_array_header_1_0(file) if major == 1 else npy.read_array_header_2_0(file)
    )
    if dtype.kind not in "uif":
        raise InputError(f"The NumPy file must hold grey levels, not {dtype.name} values.")
    return shape, is_fortran, dtype


def _is_stack(file: IO[bytes]) -> bool:
    try:
        return split_axes(_frames_first(_header(file)[0]))[0] > 0
    except InputError:
        return False


def _stack_names(archive: zipfile.ZipFile) -> list[str]:
    arrays = [name for name in archive.namelist() if name.endswith(".npy")]
    return [name for name in arrays if _is_stack(archive.open(name))]


def _only_stack(archive: zipfile.ZipFile) -> IO[bytes]:
    names = _stack_names(archive)
    if "frames.npy" not in names and len(names) != 1:
        raise InputError(
            f"The NumPy archive holds {len(names)} stacks of grey levels; "
            'it needs exactly one, or one called "frames".'
        )
    return archive.open("frames.npy" if "frames.npy" in names else names[0])


def _in_memory(source: SourceFile, file: IO[bytes]) -> Run:
    file.seek(0)
    shape, _, dtype = _header(file)
    check_size(split_axes(_frames_first(shape))[1])
    if math.prod(shape) * dtype.itemsize > MAX_IN_MEMORY_BYTES:
        raise InputError(
            "An array that must be read whole is past the limit of 4 GB; save it as a "
            "C-ordered .npy file with the frames on the first axis."
        )
    file.seek(0)
    array, notes = npy.read_array(file, allow_pickle=False), tuple[str, ...]()
    if has_frames_last(shape):
        array, notes = np.moveaxis(array.squeeze(), -1, 0).copy(), (FRAMES_LAST_NOTE,)
    return Run(run_from_array(array).frames, files=(source.path,), notes=notes)


def _frames_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not has_frames_last(shape):
        return shape
    rows, columns, count = (length for length in shape if length > 1)
    return count, rows, columns
