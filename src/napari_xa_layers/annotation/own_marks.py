"""Labels and shapes that were drawn with other tools, laid on a run's pixels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask

from napari_xa_layers.annotation.model import FrameAnnotation, area_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Frames, Mask
from napari_xa_layers.io.read.masks.stored import StoredMask
from napari_xa_layers.vessels.paths import evenly_spaced
from napari_xa_layers.vessels.radii import tube_along

#: The key of the pixels that no label or shape covers. Shapes count from 1.
UNMARKED = 0
_ELLIPSE_POINTS = 180


class Meaning(StrEnum):
    """What the user says that a label or a shape is."""

    MASK = "vessel mask"
    FOREGROUND = "foreground"
    BACKGROUND = "background"
    LEFT_OUT = "left out"
    UNUSED = "not used"


Meanings = Mapping[int, Meaning]


class Marks(Protocol):
    @property
    def holds_for_all_frames(self) -> bool: ...

    def keys_in(self, index: int) -> set[int]:
        """The labels or shapes that a frame has."""

    def masks_in(self, index: int, groups: Sequence[Sequence[int]]) -> list[Mask]:
        """For each group of keys, the run's pixels that any of them covers in a frame."""


@dataclass(frozen=True, eq=False)
class PlacedLabels:
    """The run's (frame, row, column) lies at `matrix @ (frame, row, column) + offset` in them."""

    labels: Frames
    matrix: Array
    offset: Array
    frame_shape: tuple[int, int]

    def __post_init__(self) -> None:
        if not self.holds_for_all_frames and not np.allclose(self.matrix[0, 1:], 0):
            raise InputError("The labels are tilted out of the plane of the frames.")

    @property
    def holds_for_all_frames(self) -> bool:
        return len(self.labels.shape) == 2

    def keys_in(self, index: int) -> set[int]:
        plane = self._plane(index)
        return set(np.unique(plane[plane != UNMARKED]).tolist()) if plane.any() else set()

    def masks_in(self, index: int, groups: Sequence[Sequence[int]]) -> list[Mask]:
        plane, start = self._plane(index), self._start(index)[-2:]
        # Rounding keeps a border that lies between two pixels from wavering.
        matrix, start = self.matrix[-2:, 1:].round(9), start.round(6)
        if plane.shape != self.frame_shape or start.any() or (matrix != np.eye(2)).any():
            plane = ndimage.affine_transform(
                plane, matrix, start, self.frame_shape, order=0, mode="grid-constant"
            )
        return [np.isin(plane, keys) for keys in groups]

    def _start(self, index: int) -> Array:
        return np.asarray(self.matrix[:, 0] * index + self.offset)

    def _plane(self, index: int) -> Array:
        if self.holds_for_all_frames:
            return np.asarray(self.labels[...])
        if (own := round(self._start(index)[0])) in range(self.labels.shape[0]):
            return np.asarray(self.labels[own])
        return np.zeros(self.frame_shape, np.uint8)


@dataclass(frozen=True, eq=False)
class Shape:
    #: napari's word: "rectangle", "ellipse", "polygon", "line" or "path".
    kind: str
    #: (n, 2) in the run's pixels. Those of an ellipse are the corners of its box.
    vertices: Array
    #: None for every frame.
    frame: int | None
    line_width_px: float

    def mask(self, frame_shape: tuple[int, int]) -> Mask:
        outline = self.vertices
        if self.kind in ("line", "path"):
            points = evenly_spaced(outline, 0.5)
            radii_px = np.full(len(points), max(self.line_width_px / 2, 0.5))
            return tube_along(np.rint(points).astype(int), radii_px, frame_shape)
        if self.kind == "ellipse":
            turn = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
            radii = (outline[[1, 3]] - outline[0]) / 2
            outline = outline.mean(axis=0) + np.c_[np.cos(turn), np.sin(turn)] @ radii
        return np.asarray(polygon2mask(frame_shape, outline.round(3)))


@dataclass(frozen=True, eq=False)
class PlacedShapes:
    shapes: Sequence[Shape]
    frame_shape: tuple[int, int]

    @property
    def holds_for_all_frames(self) -> bool:
        return all(shape.frame is None for shape in self.shapes)

    def keys_in(self, index: int) -> set[int]:
        return {key for key, one in enumerate(self.shapes, start=1) if one.frame in (None, index)}

    def masks_in(self, index: int, groups: Sequence[Sequence[int]]) -> list[Mask]:
        masks = np.zeros((len(groups), *self.frame_shape), bool)
        is_marked = np.zeros(self.frame_shape, bool)
        for key in self.keys_in(index):
            is_marked |= (own := self.shapes[key - 1].mask(self.frame_shape))
            masks[[key in keys for keys in groups]] |= own
        masks[[UNMARKED in keys for keys in groups]] |= ~is_marked
        return list(masks)


def keys_of(marks: Marks, indices: Iterable[int]) -> set[int]:
    return set[int]().union(*map(marks.keys_in, [0] if marks.holds_for_all_frames else indices))


def painted_frames(
    marks: Marks, meanings: Meanings, indices: Iterable[int]
) -> dict[int, FrameAnnotation]:
    """Return the marks of these frames as paint. Where shapes overlap, the background gives way."""
    kinds = Meaning.FOREGROUND, Meaning.BACKGROUND, Meaning.LEFT_OUT
    groups = [[key for key, meaning in meanings.items() if meaning is kind] for kind in kinds]

    def painted(index: int) -> FrameAnnotation:
        if not marks.keys_in(index):
            return FrameAnnotation()
        foreground, background, left_out = marks.masks_in(index, groups)
        return FrameAnnotation().but(
            foreground=area_of(foreground & ~left_out),
            background=area_of(background & ~foreground & ~left_out),
            left_out=area_of(left_out),
        )

    if marks.holds_for_all_frames:
        return dict.fromkeys(indices, painted(0))
    return {index: painted(index) for index in indices}


def vessel_masks(marks: Marks, keys: Sequence[int], indices: Iterable[int]) -> Iterator[StoredMask]:
    """Yield what these labels or shapes cover, for the frames in which they cover anything."""
    for index in indices:
        if marks.keys_in(index) and (mask := marks.masks_in(index, [keys])[0]).any():
            yield StoredMask(mask, frame=index)
