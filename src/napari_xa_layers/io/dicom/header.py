"""A DICOM header, read as forgivingly as real files need."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from types import SimpleNamespace
from typing import Any, BinaryIO

from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import STANDARD_VR, STR_VR

from napari_xa_layers.io.sources import SourceFile

#: What pydicom raises for a value of the wrong length or type, and for a sequence that is cut off.
_MALFORMED_VALUE = (BytesLengthException, NotImplementedError, OSError, ValueError, struct.error)
PIXEL_DATA = 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF


def recognises(head: bytes) -> bool:
    """Whether there is the DICM mark or, without a preamble, a plausible first element."""
    if head[128:132] == b"DICM":
        return True
    if len(head) < 16:
        return False
    group, element, length = struct.unpack_from("<HHI", head)
    is_explicit = head[4:6].decode("latin-1") in STANDARD_VR
    return group in (2, 8) and element <= 0x20 and (is_explicit or length <= 128)


def _value_in(dataset: Dataset, tag: BaseTag) -> Any:
    element = dataset.get_item(tag, keep_deferred=True)
    is_unstated = element.VR in (None, "UN") and dictionary_has_tag(tag)
    is_text = (dictionary_VR(tag) if is_unstated else element.VR) in STR_VR
    if is_text and isinstance(element.value, bytes):
        return element.value.decode("latin-1").strip(" \0")
    try:
        return dataset[tag].value
    except _MALFORMED_VALUE:
        return None


class Tags:
    """Attribute values by keyword or number; a missing or malformed one is empty.

    Text is taken from the stored bytes: pydicom refuses decimal commas, and its warnings quote
    identifiers.
    """

    def __init__(self, *datasets: Dataset) -> None:
        #: The first one that has a value for an attribute gives it.
        self.datasets = datasets

    def value(self, name: str | int) -> Any:
        tag = Tag(name)
        values = (_value_in(dataset, tag) for dataset in self.datasets if tag in dataset)
        return next((value for value in values if value not in (None, "", b"", [])), None)

    def texts(self, name: str | int) -> list[str]:
        value = self.value(name)
        if value is None:
            return []
        if isinstance(value, str | bytes):
            value = (value if isinstance(value, str) else value.decode("latin-1")).split("\\")
        is_list = hasattr(value, "append")
        return [str(part).strip(" \0") for part in (value if is_list else [value])]

    def text(self, name: str | int) -> str:
        return "\\".join(self.texts(name))

    def numbers(self, name: str | int) -> list[float]:
        try:
            numbers = [float(text.replace(",", ".")) for text in self.texts(name)]
        except ValueError:
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def number(self, name: str | int) -> float | None:
        numbers = self.numbers(name)
        return numbers[0] if len(numbers) == 1 else None

    def items(self, name: str | int) -> list["Tags"]:
        value = self.value(name)
        items = value if hasattr(value, "append") else []
        return [Tags(item) for item in items if isinstance(item, Dataset)]

    def for_frames(self) -> Iterator["Tags"]:
        """Each frame's attributes in an enhanced object, else those of the whole image, once."""
        shared = self.items("SharedFunctionalGroupsSequence")[:1]
        common = [dataset for groups in shared for dataset in groups._functional_groups()]
        for own in self.items("PerFrameFunctionalGroupsSequence") or [Tags()]:
            yield Tags(*own._functional_groups(), *common, *self.datasets)

    def _functional_groups(self) -> list[Dataset]:
        tags = [tag for dataset in self.datasets for tag in dataset.keys()]  # noqa: SIM118
        public = [tag for tag in tags if not tag.is_private]
        return [item.datasets[0] for tag in public for item in self.items(tag)[:1]]


@dataclass(frozen=True, eq=False)
class Header:
    """All that precedes the pixels, and where they lie."""

    source: SourceFile
    tags: Tags
    is_little_endian: bool
    #: None where the file has no pixels.
    pixel_offset: int | None
    pixel_length: int
    pixel_vr: str | None
    #: A deflated file cannot be read in parts.
    inflated: bytes | None

    @property
    def size(self) -> int:
        return self.source.size if self.inflated is None else len(self.inflated)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.source.open() as file:
            yield file if self.inflated is None else BytesIO(self.inflated)


def read_header(source: SourceFile) -> Header:
    pixel_elements: list[tuple[str | None, int]] = []

    def is_pixel_data(tag: int, vr: str | None, length: int) -> bool:
        if tag == PIXEL_DATA:
            pixel_elements.append((vr, length))
        return tag == PIXEL_DATA

    with source.open() as file:

        def read(length: int = -1) -> bytes:
            return file.read(min(length, source.size))  # a damaged length allocates nothing

        # pydicom's warnings would quote the file's path.
        unnamed: Any = SimpleNamespace(read=read, seek=file.seek, tell=file.tell)
        dataset: Any = read_partial(unnamed, stop_when=is_pixel_data, force=True)
        is_deflated = dataset.buffer is not unnamed
        position = (dataset.buffer if is_deflated else file).tell()
    vr, length = pixel_elements[-1] if pixel_elements else (None, 0)
    return Header(
        source,
        Tags(dataset, dataset.file_meta),
        is_little_endian=dataset.original_encoding[1],
        pixel_offset=position + (12 if vr else 8) if pixel_elements else None,
        pixel_length=length,
        pixel_vr=vr,
        inflated=dataset.buffer.getvalue() if is_deflated else None,
    )
