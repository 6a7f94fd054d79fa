"""The layers of one separation, as they fill."""

import math
import tempfile
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.frames import Frames, Image, LazyFrames
from napari_xa_layers.core.layers import PARTS, Layers
from napari_xa_layers.separation.motion.guides import MotionGuide
from napari_xa_layers.separation.separator import Separator

#: A layer larger than this lives in a temporary file.
SPILL_ABOVE_BYTES = 64 * 2**20


class SpilledFrames(LazyFrames):
    """Float32 frames in a private temporary file, which even a crash does not leave behind.

    A memory map would count against the process's memory as it filled.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._store = _FrameFile(shape[1:])
        super().__init__(shape, np.float32, self._store.read)

    def __setitem__(self, index: int, frame: Image) -> None:
        self._store.write(index, frame)


class _FrameFile:
    def __init__(self, frame_shape: tuple[int, ...]) -> None:
        self._frame_shape = frame_shape
        self._frame_bytes = 4 * math.prod(frame_shape)
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="xa-layers-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def read(self, index: int) -> Image:
        frame = np.zeros(self._frame_shape, np.float32)  # unwritten frames read as zeros
        with self._lock:
            self._file.seek(index * self._frame_bytes)
            self._file.readinto(frame.data)
        return frame

    def write(self, index: int, frame: Image) -> None:
        with self._lock:
            self._file.seek(index * self._frame_bytes)
            self._file.write(np.ascontiguousarray(frame, np.float32).data)


def empty_stack(shape: tuple[int, ...]) -> Image | SpilledFrames:
    """Return float32 zeros, (T, Y, X), to be filled frame by frame."""
    if 4 * math.prod(shape) > SPILL_ABOVE_BYTES:
        return SpilledFrames(shape)
    return np.zeros(shape, np.float32)


class Result:
    """Three stacks of the run's shape, with the frames that are done and how they were made."""

    def __init__(self, case: Case, separator: Separator, frame_range: range | None = None) -> None:
        self.recipe, self.record = separator.recipe, separator.record(case, frame_range)
        self._guides, shape = self._guides_of(case), case.run.frames.shape
        self.stacks = {role: empty_stack(shape) for role in PARTS}
        self.done = np.zeros(shape[0], bool)
        #: The method's further layers and what it found, once every frame is done.
        self.extra: Mapping[str, Frames] = {}
        self.findings: Mapping[str, Any] = {}
        #: One of the frames with most agent, once every frame is done.
        self.fullest_frame = self.record.first_frame
        #: How long a frame took, where the method takes them one at a time.
        self.ms_per_frame: float | None = None

    @property
    def done_range(self) -> range:
        """The frames separated so far; they fill in order."""
        return range(self.record.first_frame, self.record.first_frame + int(self.done.sum()))

    def store(self, index: int, layers: Layers) -> None:
        for role, stack in self.stacks.items():
            stack[index] = getattr(layers, role)
        self.done[index] = True

    def layers(self, index: int) -> Layers:
        return Layers(**{role: stack[index] for role, stack in self.stacks.items()})

    def is_stale(self, case: Case) -> bool:
        """Whether anything that these layers were made from has changed since."""
        run, record, method = case.run, self.record, self.recipe.method
        inputs = method.inputs_of(run)
        return (
            record.calibration.spacing_mm != run.working_calibration.spacing_mm
            or record.frame_interval_ms != run.frame_interval_ms
            or record.bright_contrast != run.bright_contrast
            or record.covered_boxes != run.covered_boxes
            or bool(inputs and record.inputs != method.inputs(**inputs).describe())
            or self._guides != self._guides_of(case)
        )

    def _guides_of(self, case: Case) -> tuple[tuple[MotionGuide, ...], bool]:
        """The user's motions, if the method takes any, and whether more are looked for."""
        work, takes_them = case.annotations, "motions" in self.recipe.method.inputs.model_fields
        guides = tuple(guide for guide in work.motion_guides if takes_them and guide.has_motion)
        return guides, work.finds_more_motions or not guides

    def describe(self, *, working: bool, stale: bool) -> str:
        """One line on how far the separation is, and whether it still holds."""
        done, record = len(self.done_range), self.record
        if working and not done:
            return f"{record.method}: preparing… The very first use also compiles the method."
        line = f"{record.method}: {done} of {record.frame_count} frames"
        if self.ms_per_frame:
            line += f" separated, in {self.ms_per_frame:.0f} ms each"
        if stale:
            line += ". Out of date: what it was made from has changed, so separate again."
        return line
