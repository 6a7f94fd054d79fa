"""Separating frames with any method: one at a time, as a stream, or all at once."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.calibration import Calibration, SpacingLike, spacing_pair
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import (
    Array,
    Frames,
    Image,
    LazyFrames,
    Mask,
    checked_frame,
    checked_range,
    infer_full_scale,
)
from napari_xa_layers.core.layers import ROLES, Layers
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Intensity, Run
from napari_xa_layers.separation.contract import (
    Acquisition,
    Method,
    OfflineAlgorithm,
    OnlineAlgorithm,
)
from napari_xa_layers.separation.methods import find_method


class Separator:
    """Splits the frames of one run into breathing, static and vessel layers.

    Parameters
    ----------
    spacing_mm : float or (row, column), optional
        Pixel spacing. Without it, a typical one for the frame size is assumed.
    method : str
        A name from `METHODS`, or "default".
    full_scale : float, optional
        Grey level of white. Without it, the first frame that is not blank decides.
    frame_interval_ms : float, optional
    field_of_view : (Y, X) bool array, optional
    intensity : "linear", "log" or "unknown"
        How the stored values relate to X-ray intensity.
    bright_contrast : bool
        Whether the agent is bright. The vessel layer is then positive.
    preset : str, optional
        One of the method's named sets of parameters.
    **parameters
        The method's parameters, which outrank the preset.
    """

    def __init__(
        self,
        spacing_mm: SpacingLike | None = None,
        method: str | Method = "default",
        *,
        full_scale: float | None = None,
        frame_interval_ms: float | None = None,
        field_of_view: Mask | None = None,
        intensity: Intensity = "unknown",
        bright_contrast: bool = False,
        preset: str | None = None,
        **parameters: Any,
    ) -> None:
        self._method = find_method(method)
        self.method = self._method.name
        self.is_online = self._method.is_online
        self.settings = self._method.settings({**self._method.preset(preset), **parameters})
        self.spacing_mm = None if spacing_mm is None else spacing_pair(spacing_mm)
        self.full_scale = _positive("full_scale", full_scale)
        self.frame_interval_ms = _positive("frame_interval_ms", frame_interval_ms)
        self.field_of_view = None if field_of_view is None else np.array(field_of_view, bool)
        if intensity not in ("linear", "log", "unknown"):
            raise InputError(f"intensity must be linear, log or unknown, not {intensity!r}.")
        self.intensity = intensity
        self.bright_contrast = bright_contrast
        self._frame_shape = None if self.field_of_view is None else self.field_of_view.shape
        self._online: OnlineAlgorithm[Any] | None = None
        self._frames_seen = 0

    @classmethod
    def for_run(cls, run: Run, method: str | Method = "default", **options: Any) -> Self:
        """Return a separator that knows all that the run does; `options` outrank the run."""
        known: dict[str, Any] = {
            "spacing_mm": run.spacing_mm,
            "full_scale": run.full_scale,
            "frame_interval_ms": run.frame_interval_ms,
            # A method that follows motion would drag burnt-in text out of where it is blanked.
            "field_of_view": run.field_of_view & ~run.overlays.text,
            "intensity": run.intensity,
        }
        known |= {name: value for name, value in options.items() if value is not None}
        if "bright_contrast" not in known:
            known["bright_contrast"] = run.bright_contrast
        return cls(method=method, **known)

    def update(self, frame: Array) -> Layers:
        """Return the layers of the next frame, each (Y, X). A refused frame changes nothing."""
        algorithm = self._method.algorithm
        if not issubclass(algorithm, OnlineAlgorithm):
            raise InputError(
                f"{self.method} needs later frames, so it cannot take one at a time; "
                "use separate()."
            )
        return self._update(algorithm, frame, self._frames_seen)

    def stream(
        self,
        frames: Frames,
        frame_range: range | None = None,
        progress: Progress = ignore_progress,
    ) -> Iterator[Layers]:
        """Yield the layers of each frame in turn, holding no more than the method needs."""
        indices = checked_range(frame_range, frames)
        algorithm = self._method.algorithm
        if issubclass(algorithm, OnlineAlgorithm):
            return (self._update(algorithm, frames[index], index) for index in indices)
        return self._stream_offline(algorithm, frames, indices, progress)

    def record(self, run: Run, frame_range: range | None = None) -> SeparationRecord:
        """Describe the layers that this separator makes of `run`."""
        indices = checked_range(frame_range, run.frames)
        calibration = run.working_calibration
        if self.spacing_mm not in (None, calibration.spacing_mm):
            calibration = Calibration.typed(spacing_pair(self.spacing_mm))
        return SeparationRecord(
            method=self.method,
            parameters=self.settings.model_dump(mode="json"),
            run_id=run.run_id,
            calibration=calibration,
            frame_interval_ms=self.frame_interval_ms,
            full_scale=self.full_scale or _first_full_scale(run.frames, indices),
            bright_contrast=self.bright_contrast,
            first_frame=indices.start,
            frame_count=len(indices),
            warm_up_frames=self._method.warm_up_frames,
            simulated_alpha=run.simulated_alpha,
        )

    def _update(self, algorithm: type[OnlineAlgorithm[Any]], frame: Array, index: int) -> Layers:
        image = self._checked(frame, index)
        self._frames_seen += 1
        if _is_blank(image):  # it holds nothing to learn from, and would upset what was learnt
            return self._background_only(image)
        if self._online is None:
            self.full_scale = self.full_scale or infer_full_scale(np.asarray(frame))
            self._online = algorithm(self.settings, self._acquisition(image.shape))
        return self._restore_polarity(self._online.update(self._darken_agent(image)))

    def _stream_offline(
        self,
        algorithm: type[OfflineAlgorithm[Any]],
        frames: Frames,
        indices: range,
        progress: Progress,
    ) -> Iterator[Layers]:
        self.full_scale = self.full_scale or _first_full_scale(frames, indices)
        prepared = LazyFrames(
            (len(indices), *frames.shape[1:]),
            np.float32,
            lambda i: self._darken_agent(self._checked(frames[indices[i]], indices[i])),
        )
        self._checked(frames[indices.start], indices.start)
        offline = algorithm(self.settings, self._acquisition(frames.shape[1:]))
        yield from map(self._restore_polarity, offline.separate(prepared, progress))

    def _checked(self, frame: Array, index: int) -> Image:
        image = checked_frame(frame, f"Frame {index}")
        self._frame_shape = self._frame_shape or image.shape
        if image.shape != self._frame_shape:
            raise InputError(
                f"Frame {index} has shape {image.shape}, but the run has {self._frame_shape}."
            )
        return image

    def _acquisition(self, frame_shape: tuple[int, ...]) -> Acquisition:
        return Acquisition(
            frame_shape=(frame_shape[0], frame_shape[1]),
            spacing_mm=self.spacing_mm or Calibration.assumed(frame_shape).spacing_mm,
            full_scale=self.full_scale or 1.0,
            frame_interval_ms=self.frame_interval_ms,
            field_of_view=self.field_of_view,
            intensity=self.intensity,
        )

    @property
    def _background_role(self) -> str:
        return "breathing" if self.settings.has_breathing_layer else "static"

    def _background_only(self, image: Image) -> Layers:
        empty = Layers(*(np.zeros_like(image) for _ in ROLES))
        return replace(empty, **{self._background_role: image})

    def _darken_agent(self, image: Image) -> Image:
        return np.float32(self.full_scale or 1.0) - image if self.bright_contrast else image

    def _restore_polarity(self, layers: Layers) -> Layers:
        if not self.bright_contrast:
            return layers
        flipped = {role: 0 - getattr(layers, role) for role in ROLES}
        flipped[self._background_role] += np.float32(self.full_scale or 1.0)
        return Layers(**flipped)


def separate(
    run: Run | Frames,
    spacing_mm: SpacingLike | None = None,
    method: str | Method = "default",
    **options: Any,
) -> Layers:
    """Separate a run or a (T, Y, X) array; each layer is (T, Y, X). `options` are `Separator`'s."""
    if isinstance(run, Run):
        separator = Separator.for_run(run, method, spacing_mm=spacing_mm, **options)
        frames = run.frames
    else:
        separator = Separator(spacing_mm, method, **options)
        frames = run if hasattr(run, "shape") else _stacked(run)
    stream = separator.stream(frames)
    stacks = {role: np.empty(frames.shape, np.float32) for role in ROLES}
    for index, layers in enumerate(stream):
        for role, stack in stacks.items():
            stack[index] = getattr(layers, role)
    return Layers(**stacks)


def _stacked(frames: Any) -> Array:
    try:
        return np.asarray(frames)
    except ValueError:
        raise InputError("The frames differ in size.") from None


def _is_blank(image: Array) -> bool:
    middle_row = image[len(image) // 2]  # settles nearly every real frame at once
    return bool(middle_row.min() == middle_row.max() and image.min() == image.max())


def _first_full_scale(frames: Frames, indices: range) -> float | None:
    for index in indices:
        frame = np.asarray(frames[index])
        if not _is_blank(checked_frame(frame, f"Frame {index}")):
            return infer_full_scale(frame)
    return None


def _positive(name: str, value: float | None) -> float | None:
    if value is None:
        return None
    if not isinstance(value, int | float | np.number) or not 0 < value < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)
