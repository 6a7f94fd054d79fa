"""The motions that a user gives for a run, as they are saved: landmarks, or a file's motions."""

import base64
import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.value import Value
from napari_xa_layers.separation.motion.checks import check_displacements
from napari_xa_layers.separation.motion.fields import Motion, Shape, regrid
from napari_xa_layers.separation.motion.landmarks import MAX_LANDMARKS, Landmark, motion_of

#: Every revision of the work holds its motions, so a denser one is kept on a coarser grid.
MAX_NODES = 2**20
_NodeCount = Annotated[int, Field(ge=2)]


class SavedLandmark(Value, frozen=True):
    id: str = Field(max_length=64)
    #: (frame, row, column) where the user put it, and (row, column) in every frame.
    pins: tuple[tuple[NonNegativeInt, float, float], ...]
    track_px: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, id: str, landmark: Landmark) -> Self:
        pins = tuple((index, *at) for index, at in sorted(landmark.pins.items()))
        return cls(id=id, pins=pins, track_px=landmark.track_px.tolist())

    @property
    def landmark(self) -> Landmark:
        pins = {index: (row, column) for index, row, column in self.pins}
        return Landmark(pins, np.array(self.track_px))


class PackedMotion(Value, frozen=True):
    """`Motion.nodes`, as little-endian float32 in Base64."""

    shape: tuple[PositiveInt, Literal[2], _NodeCount, _NodeCount]
    nodes: str

    @classmethod
    def of(cls, motion: Motion) -> Self:
        rows, columns = motion.grid_shape
        share = min(1.0, math.sqrt(MAX_NODES / (len(motion.nodes) * rows * columns)))
        nodes = regrid(motion.nodes, (max(2, int(share * rows)), max(2, int(share * columns))))
        return cls(shape=nodes.shape, nodes=base64.b64encode(nodes.astype("<f4").data).decode())

    def motion(self, frame_shape: Shape) -> Motion:
        try:
            nodes = np.frombuffer(base64.b64decode(self.nodes), "<f4").reshape(self.shape)
        except ValueError:
            raise InputError("A saved motion is damaged; remove it and load it again.") from None
        check_displacements(nodes)
        return Motion(nodes.astype(np.float32), frame_shape)


class MotionGuide(Value, frozen=True):
    """One layer of the user's own: it follows its landmarks, or a motion that was loaded."""

    id: str = Field(max_length=64)
    name: str = Field(max_length=64)
    landmarks: tuple[SavedLandmark, ...] = Field(default=(), max_length=MAX_LANDMARKS)
    loaded: PackedMotion | None = None

    @property
    def title(self) -> str:
        count = len(self.landmarks)
        return self.name if self.loaded else f"{self.name}: {count} landmark{'s' * (count != 1)}"

    @property
    def has_motion(self) -> bool:
        return bool(self.loaded or self.landmarks)

    def fits(self, run_shape: tuple[int, ...]) -> bool:
        count = run_shape[0]
        is_whole = all(len(landmark.track_px) == count for landmark in self.landmarks)
        return is_whole and (self.loaded is None or self.loaded.shape[0] == count)

    def motion(self, frame_shape: Shape) -> Motion:
        if self.loaded:
            return self.loaded.motion(frame_shape)
        return motion_of([saved.landmark for saved in self.landmarks], frame_shape)
