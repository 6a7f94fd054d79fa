"""What every mask format is read into."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.arrays import upright

Shape = tuple[int, int]
Parsed = TypeVar("Parsed")

#: The number and the name of the class of vessels that have no name of their own.
UNNAMED, ANY_VESSEL = 1, "vessel"
#: The name of a class that lies over vessels and is none, such as "guiding catheter" or "wire_2".
DEVICE = re.compile(
    r"(.*[ _-])?((guide|guiding|micro)?(catheter|wire)|device|electrode|lead|sheath)s?"
    r"([ _-]?(tip|[0-9]+))?_*",
    re.I,
)


@dataclass(frozen=True, eq=False)
class StoredMask:
    """The marks of one frame."""

    #: (Y, X): 0 for the background, and a class's number elsewhere.
    classes: Array
    #: The vessels' names by class, where the file gives them.
    names: Mapping[int, str] = field(default_factory=dict)
    #: None where the file does not say.
    reviewed: bool | None = None
    #: Whether the file says that this is the lumen, however thin or empty it is.
    is_lumen: bool = False
    #: The EXIF orientations in which it may be meant, the likeliest first; () for its picture's.
    orientations: tuple[int, ...] = ()
    frame: int = 0

    @property
    def mask(self) -> Mask:
        return np.asarray(self.classes > 0)

    def turned(self, orientation: int) -> Self:
        return replace(self, classes=upright(self.classes, orientation), orientations=(1,))

    def vessels(self) -> list[tuple[str, Mask]]:
        """The pixels of each named class that is there."""
        present = set(np.unique(self.classes).tolist()) if self.names else set()
        return [(name, self.classes == n) for n, name in self.names.items() if n in present]

    @classmethod
    def of_parts(cls, parts: Iterable[tuple[str, Mask]], shape: Shape) -> Self:
        """Join parts, each with its name or "". Where two overlap, the later one holds.

        A device takes no pixel from another part: the artery goes on beneath a wire.
        """
        classes, numbers = np.zeros(shape, np.uint16), {"": UNNAMED}
        for name, pixels in parts:
            own = pixels & (classes == 0) if DEVICE.fullmatch(name) else pixels
            classes[own] = numbers.setdefault(name, UNNAMED + len(numbers))
        return cls(classes, {number: name for name, number in numbers.items() if name})


@dataclass(frozen=True)
class PictureMask:
    """A mask that is named after its picture or its frame, and not read yet."""

    name: str
    source: Path
    #: Takes the frame's shape, so that it can refuse another before it decodes anything.
    read: Callable[[Shape], StoredMask]
    #: The vessel that its folder is named after.
    vessel: str = ""
    #: Where a file lists several videos or folders: the names of the one that it belongs to.
    origin: tuple[str, ...] = ()
    #: Whether its own name is only a frame's number, so that `origin` must name the run.
    needs_origin: bool = False


@dataclass(frozen=True)
class RunMasks:
    """A file that says itself which frames of a run it marks, and is not read yet."""

    name: str
    source: Path
    frames: Callable[[Run], Mapping[int, Callable[[], StoredMask]]]
    #: Whether it cites its run, so that its name does not matter.
    cites_run: bool = False


def wrong_size(frame_shape: Shape) -> InputError:
    return InputError("A mask must be one picture of {} × {} pixels.".format(*frame_shape))


def check_unread(name: str, kind: str, subject: str) -> None:
    """Refuse a shape that is not read, unless it marks a device, which would not count anyway."""
    if not DEVICE.fullmatch(name):
        raise InputError(
            f"{subject} gives this picture {kind}, which cannot be read as a mask. Draw vessels as "
            "polygons or with the brush, and export no other shapes."
        )


def check_fits(shape: tuple[int, ...], frame_shape: Shape) -> None:
    """Refuse a size that no turn makes the frame's."""
    if shape not in (frame_shape, frame_shape[::-1]):
        raise wrong_size(frame_shape)


def until_changed(parse: Callable[[Path], Parsed]) -> Callable[[Path], Parsed]:
    """Remember what a file holds, as each of a thousand stills asks for the same one."""
    remembered = lru_cache(4)(lambda path, *_stamp: parse(path))

    def parsed(path: Path) -> Parsed:
        status = path.stat()
        result: Parsed = remembered(path, status.st_ino, status.st_mtime_ns, status.st_size)
        return result

    return parsed
