"""Files that are read again for every frame, and the errors of the libraries that parse them."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb
from typing import BinaryIO

from napari_xa_layers.core.errors import InputError, explain

#: Enough of a file's start to tell its format.
HEAD_BYTES = 132
_STAMPED_BYTES = 4096
#: The modules that turn bytes into values.
_DECODERS = (
    *("PIL.", "av.", "imagecodecs.", "pydicom.", "highdicom.", "tifffile.", "nibabel."),
    *("json.", "xml.", "zipfile.", "gzip.", "numpy.lib.format.", "numpy.lib._format_impl."),
    *(
        "numpy.lib._npyio_impl.",
        f"{__package__}.codestreams.",
        f"{__package__}.dicom.encapsulation.",
    ),
)


@contextmanager
def parsing(subject: str) -> Iterator[None]:
    """Turn whatever a parser raises into an `InputError`; its own words may quote the header.

    Only a decoder's failure means damage. Any other may be ours, on a sound file.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, PermissionError | FileNotFoundError | NotADirectoryError):
            raise InputError(explain(error)) from None
        modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
        is_decoders = any(f"{module}.".startswith(_DECODERS) for module in modules)
        if is_decoders or isinstance(error, EOFError | OSError | struct.error | zlib.error):
            raise InputError(f"{subject} is damaged or cut off.") from None
        raise InputError(
            f"{subject} holds something that this program does not expect "
            f"({type(error).__name__} in {modules[-1].rpartition('.')[2]}), so it was not read."
        ) from None


def read_head(path: Path) -> bytes:
    with parsing("The file"), path.open("rb") as file:
        return file.read(HEAD_BYTES)


class SourceFile:
    """A file as it was on opening. No handle is kept, so threads share nothing and discs eject."""

    def __init__(self, path: Path, subject: str = "The file") -> None:
        self.path = path.absolute()
        #: How messages refer to the file: only a frame's file is ever named.
        self.subject = subject
        with parsing(subject), self.path.open("rb") as file:
            self._stamp = _stamp(self.path, file)
        self.size = self._stamp[0]

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield the file at its start; raise `InputError` if it has changed or cannot be parsed."""
        try:
            file = self.path.open("rb")
        except OSError:
            raise InputError(
                f"{self.subject} can no longer be read; was it moved, or its disc ejected?"
            ) from None
        with file, parsing(self.subject):
            self._refuse_changes(file)
            yield file
            self._refuse_changes(file)

    def _refuse_changes(self, file: BinaryIO) -> None:
        if _stamp(self.path, file) != self._stamp:
            raise InputError(f"{self.subject} has changed since the run was opened; open it again.")


def _stamp(path: Path, file: BinaryIO) -> tuple[int, int, int]:
    status = path.stat()
    file.seek(0)
    checksum = zlib.crc32(file.read(_STAMPED_BYTES))
    file.seek(0)
    return status.st_size, status.st_mtime_ns, checksum


def read_exactly(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    data = file.read(length)
    if len(data) != length:
        raise EOFError
    return data
