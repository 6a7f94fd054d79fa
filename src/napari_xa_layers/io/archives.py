"""Zip archives as folders. Their files are unpacked in memory only, so no copy is left behind."""

import io
import os
import stat
import threading
import zipfile
import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Generator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.sources import parsing

MAX_FILES = 50_000
MAX_FILE_BYTES = 2 * 2**30
MAX_TOTAL_BYTES = 32 * 2**30
#: The list of files is refused unread if it is longer than `MAX_FILES` long names make it.
_MAX_LIST_BYTES = 600 * MAX_FILES
#: So much is unpacked of a file whose header alone is looked at.
_HEAD_BYTES = 2**16
#: Unpacked files are kept up to this number and size, and the last two whatever their size.
_KEPT_FILES, _KEPT_BYTES = 256, 2**29
_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_IS_ENCRYPTED = 1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_TOO_MANY = f"The zip archive is past the limit of {MAX_FILES:,} files; unpack it first."

Parts = tuple[str, ...]

if TYPE_CHECKING:
    _SystemPath = Path
else:
    _SystemPath = type(Path())  # before Python 3.12, Path itself cannot be subclassed


def located(path: str | os.PathLike[str]) -> Path:
    """Return a path that also works as, or within, an archive: study.zip/DICOM/IM1."""
    plain = Path(path).expanduser()
    if (file := _file_on_the_way(plain)) is None:
        return plain
    return ArchivePath(plain) if _is_archive(file) else plain


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, this says False where a link cannot be followed."""
    return path.is_file() if isinstance(path, ArchivePath) else os.path.isfile(path)  # noqa: PTH113


def is_folder(path: Path) -> bool:
    return path.is_dir() if isinstance(path, ArchivePath) else os.path.isdir(path)  # noqa: PTH112


def is_named_as_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _is_archive(file: Path) -> bool:
    """NumPy's .npz files are zip archives too, but each is one run."""
    if is_named_as_archive(file):
        return True
    with suppress(OSError), file.open("rb") as opened:
        head = opened.read(132)
        return head.startswith(_STARTS) and b".npy" not in head and file.suffix.lower() != ".npz"
    return False


def _file_on_the_way(path: Path) -> Path | None:
    """The path itself or the one above it that is a file of the operating system."""
    existing = next(filter(os.path.exists, (path, *path.parents)), None)
    return Path(existing) if existing and os.path.isfile(existing) else None  # noqa: PTH113


class ArchivePath(_SystemPath):
    """A path for reading, to which an archive is a folder. Outside one, it is like any other."""

    def _inside(self) -> "tuple[_Archive, Parts] | None":
        file = _file_on_the_way(self)
        if file is None or not _is_archive(file):
            return None
        status = file.stat()
        archive = _archive(file.absolute(), status.st_size, status.st_mtime_ns)
        return archive, self.parts[len(file.parts) :]

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        if (file := _file_on_the_way(self)) is None or file == self:
            return super().stat(follow_symlinks=follow_symlinks)
        outer, mode, size = file.stat(), stat.S_IFDIR, 0
        if self.is_file() and (inside := self._inside()):
            mode, size = stat.S_IFREG, inside[0].files[inside[1]].file_size
        elif not self.is_dir():
            raise FileNotFoundError(2, "No such file in the archive")
        fields = mode | 0o400, *outer[1:6], size, *outer[7:]
        return os.stat_result(fields, {"st_mtime_ns": outer.st_mtime_ns})

    def exists(self, **_: Any) -> bool:
        return self.is_dir() or self.is_file()

    def is_dir(self, **_: Any) -> bool:
        if _file_on_the_way(self) == self:  # even a damaged one, whose listing says why
            return _is_archive(Path(self))
        inside = self._inside()
        return inside[1] in inside[0].folders if inside else Path(self).is_dir()

    def is_file(self, **_: Any) -> bool:
        if _file_on_the_way(self) == self:
            return not self.is_dir()
        inside = self._inside()
        return inside is not None and inside[1] in inside[0].files

    def iterdir(self) -> Generator[Self, None, None]:
        if (inside := self._inside()) is None:
            yield from super().iterdir()
        else:
            yield from (self / name for name in inside[0].folders.get(inside[1], ()))

    def open(self, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if (inside := self._inside()) is None:
            return super().open(mode, *arguments, **options)
        archive, parts = inside
        if parts not in archive.files or mode not in ("r", "rb"):
            raise FileNotFoundError(2, "No such file in the archive")
        # Python 3.14's own buffer reaches past the head, which would unpack every listed file.
        file = io.BufferedReader(_Member(archive, archive.files[parts]), _HEAD_BYTES // 8)
        return file if mode == "rb" else io.TextIOWrapper(file, options.get("encoding"))

    def lies_unpacked(self) -> bool:
        """Whether each of this archive's files is also in the folder of its name beside it."""
        folder = Path(self).with_suffix("")
        with suppress(InputError, OSError):
            if folder.is_dir() and (inside := self._inside()):
                members = inside[0].files.items()
                return any(
                    all(_is_copy(top.joinpath(*parts), member) for parts, member in members)
                    for top in (folder, folder.parent)
                )
        return False

    def check_whole(self) -> None:
        """Raise `InputError` if this file does not match its checksum."""
        if inside := self._inside():
            _unpacked(inside[0], inside[0].files[inside[1]])


def _is_copy(file: Path, member: zipfile.ZipInfo) -> bool:
    """Two patients' files often agree in name and size."""
    is_as_long = is_file(file) and file.stat().st_size == member.file_size
    return is_as_long and zlib.crc32(file.read_bytes()) == member.CRC


class _Unheld(io.RawIOBase):
    """A stream with a position and a size, but no handle of the operating system."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(22, "Invalid argument")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = self._between(self._position, min(self._position + len(target), self._size))
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _between(self, start: int, stop: int) -> bytes | memoryview:
        raise NotImplementedError


class _ArchiveFile(_Unheld):
    """Opened for each read, so that an open run keeps no disc from being ejected."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(size)
        self._path, self.is_listing = path, True

    def read(self, size: int = -1) -> bytes:
        if self.is_listing and size > _MAX_LIST_BYTES and self._position + size <= self._size:
            raise InputError(_TOO_MANY)
        return super().read(min(size, max(0, self._size - self._position))) or b""

    def _between(self, start: int, stop: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read(max(0, stop - start))


class _Archive:
    def __init__(self, path: Path, size: int) -> None:
        file = _ArchiveFile(path, size)
        with parsing("The zip archive"):
            self._zip = zipfile.ZipFile(file)
        file.is_listing = False
        members = [m for m in self._zip.infolist() if not m.filename.endswith(("/", "\\"))]
        _check_members(members)
        self.files: dict[Parts, zipfile.ZipInfo] = {}
        self.folders: dict[Parts, set[str]] = defaultdict(set, {(): set()})
        for member in members:
            names = member.filename.replace("\\", "/").split("/")
            parts = tuple(name.replace(":", "_") for name in names if name not in ("", ".", ".."))
            self.files[parts] = member
            for depth, name in enumerate(parts):
                self.folders[parts[:depth]].add(name)

    def read(self, member: zipfile.ZipInfo, length: int) -> bytes:
        """Unpack a file's start. Reading to its end checks its checksum."""
        unpacked = io.BytesIO()
        with parsing("The zip archive"), self._zip.open(member) as file:
            while piece := file.read(min(2**22, length - unpacked.tell())):
                unpacked.write(piece)
            if unpacked.tell() < min(length, member.file_size):
                raise EOFError
        return unpacked.getvalue()


@lru_cache(8)
def _archive(path: Path, size: int, _changed_ns: int) -> _Archive:
    return _Archive(path, size)


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    sizes = [member.file_size for member in members]
    if len(members) > MAX_FILES:
        raise InputError(_TOO_MANY)
    if max(sizes, default=0) > MAX_FILE_BYTES or sum(sizes) > MAX_TOTAL_BYTES:
        raise InputError(
            f"The zip archive is past the limit of {MAX_FILE_BYTES // 2**30} GB for a file or "
            f"{MAX_TOTAL_BYTES // 2**30} GB in all; unpack it first."
        )
    if any(member.flag_bits & _IS_ENCRYPTED for member in members):
        raise InputError("The zip archive needs a password; unpack it first.")
    if any(member.compress_type not in _METHODS for member in members):
        raise InputError("The zip archive has a compression that is not read; unpack it first.")


class _Member(_Unheld):
    def __init__(self, archive: _Archive, member: zipfile.ZipInfo) -> None:
        super().__init__(member.file_size)
        self._archive, self._member = archive, member
        self._data = _kept.get(member, b"")

    def _between(self, start: int, stop: int) -> memoryview:
        if start < stop > len(self._data):
            if stop <= _HEAD_BYTES < self._size:
                self._data = self._archive.read(self._member, _HEAD_BYTES)
            else:
                self._data = _unpacked(self._archive, self._member)
        return memoryview(self._data)[start:stop]


_kept: OrderedDict[zipfile.ZipInfo, bytes] = OrderedDict()
_unpacking = threading.Lock()


def _unpacked(archive: _Archive, member: zipfile.ZipInfo) -> bytes:
    """A compressed file can only be read from its start, so it is kept for the next frame."""
    with _unpacking:
        if member not in _kept:
            _kept[member] = archive.read(member, member.file_size + 1)
            while len(_kept) > _KEPT_FILES or (
                len(_kept) > 2 and sum(map(len, _kept.values())) > _KEPT_BYTES
            ):
                _kept.popitem(last=False)
        return _kept[member]
