"""Separating frames with any method: one at a time, as a stream, or all at once."""

import math
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.calibration import Calibration, SpacingLike, spacing_pair
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.frames import (
    Array,
    Frames,
    Image,
    LazyFrames,
    Mask,
    check_size,
    checked_frame,
    checked_range,
    infer_full_scale,
    is_blank,
)
from napari_xa_layers.core.inspection.overlays import Overlays
from napari_xa_layers.core.layers import ROLES, Layers
from napari_xa_layers.core.progress import Progress, ignore_progress, progress_bar
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Intensity, Run
from napari_xa_layers.io import read_run
from napari_xa_layers.separation.choice import DefaultChoice, choose_default
from napari_xa_layers.separation.contract import (
    Acquisition,
    Algorithm,
    Method,
    OfflineAlgorithm,
)
from napari_xa_layers.separation.methods import find_method, is_default
from napari_xa_layers.separation.steady import ALL_VESSELS_PRESET, STEADY


class AssumedSpacingWarning(UserWarning):
    """A run was separated without its pixel spacing."""


class Separator:
    """Splits the frames of one run into breathing, static and vessel layers.

    Parameters
    ----------
    spacing_mm : float or (row, column), optional
        Pixel spacing. Without it, a typical one for the frame size is assumed.
    method : str
        A name from `METHODS`. "default" is chosen for the run by `for_run`, `stream` or `record`,
        whichever sees it first, and `choice` then says why. `update` alone uses `steady`.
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
        The method's parameters, which outrank the preset, and its inputs.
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
        self.spacing_mm = None if spacing_mm is None else spacing_pair(spacing_mm)
        self.full_scale = _positive("full_scale", full_scale)
        self.frame_interval_ms = _positive("frame_interval_ms", frame_interval_ms)
        self.field_of_view = None if field_of_view is None else np.array(field_of_view, bool)
        if intensity not in ("linear", "log", "unknown"):
            raise InputError(f"intensity must be linear, log or unknown, not {intensity!r}.")
        self.intensity = intensity
        self.bright_contrast = bright_contrast
        #: Why "default" became this method, once it has seen the run.
        self.choice: DefaultChoice | None = None
        self._is_open = is_default(method) and preset is None
        self._parameters = parameters
        self._use(find_method(method), preset)
        #: The run whose text is taken out: that of `for_run`, or else the one seen last.
        self._run: Run | None = None
        self._is_for_run = False
        self._latest: Algorithm[Any, Any] | None = None
        self._updates: _FrameByFrame | None = None

    @classmethod
    def for_run(cls, run: Run, method: str | Method = "default", **options: Any) -> Self:
        """Return a separator that knows all that the run does; `options` outrank the run."""
        known: dict[str, Any] = {
            "spacing_mm": run.working_calibration.spacing_mm,
            "full_scale": run.full_scale,
            "frame_interval_ms": run.frame_interval_ms,
            "field_of_view": run.usable_pixels,
            "intensity": run.intensity,
            **find_method(method).inputs_of(run),
        }
        known |= {name: value for name, value in options.items() if value is not None}
        if "bright_contrast" not in known:
            known["bright_contrast"] = run.bright_contrast
        separator = cls(method=method, **known)
        separator._run, separator._is_for_run = run, True
        separator._choose(run.frames, run)
        return separator

    def update(self, frame: Array) -> Layers:
        """Return the layers of the next frame, each (Y, X). A refused frame changes nothing.

        The frame is taken as it is, so give it one of `run.frames_without_text`.
        """
        if self.choice and not self.is_online:  # the one that keeps as much, frame by frame
            self.choice = DefaultChoice(STEADY, ALL_VESSELS_PRESET, self.choice.reason)
            self._use(STEADY, ALL_VESSELS_PRESET)
        if not self.is_online:
            raise InputError(
                f"{self.method} needs later frames, so it cannot take one at a time; "
                "use separate()."
            )
        self._is_open, self._updates = False, self._updates or _FrameByFrame(self)
        layers = self._updates.update(frame, self._updates.count)
        self.full_scale = self._updates.full_scale
        return layers

    def stream(
        self,
        frames: Frames,
        frame_range: range | None = None,
        progress: Progress = ignore_progress,
    ) -> Iterator[Layers]:
        """Yield the layers of each frame in turn, holding no more than the method needs.

        Burnt-in text is taken out of the frames first. Each call starts afresh. `progress` takes
        the share done, and cancels by raising.
        """
        indices = checked_range(frame_range, frames)
        self._choose(frames)
        return self._stream(frames, indices, progress)

    def record(self, run: Run, frame_range: range | None = None) -> SeparationRecord:
        """Describe the layers that this separator makes of `run`."""
        indices = checked_range(frame_range, run.frames)
        self._run = self._run if self._is_for_run else run
        self._choose(run.frames)
        frames = self._without_text(run.frames)
        calibration = run.working_calibration
        if self.spacing_mm not in (None, calibration.spacing_mm):
            calibration = Calibration.typed(spacing_pair(self.spacing_mm))
        return SeparationRecord(
            method=self.method,
            parameters=self.settings.model_dump(mode="json"),
            inputs=self.inputs.describe(),
            run_id=run.run_id,
            calibration=calibration,
            frame_interval_ms=self.frame_interval_ms,
            full_scale=self.full_scale or _first_full_scale(frames, indices),
            bright_contrast=self.bright_contrast,
            first_frame=indices.start,
            frame_count=len(indices),
            warm_up_frames=self._method.warm_up_frames,
            covered_boxes=self._run_of(run.frames).covered_boxes,
            simulated_alpha=run.simulated_alpha,
        )

    @property
    def findings(self) -> Mapping[str, Any]:
        """What the method found in the last `stream`, once that has ended."""
        return self._latest.findings if self._latest else {}

    @property
    def extra(self) -> dict[str, Frames]:
        """The further layers of the last `stream`, once that has ended."""
        if self._latest is None:
            return {}
        white = self._latest.acquisition.full_scale
        return {
            name: _mapped(frames, partial(self._turned, white))
            for name, frames in self._latest.extra.items()
        }

    def _use(self, method: Method, preset: str | None, run: Run | None = None) -> None:
        parameters = {**method.preset(preset), **self._parameters}
        inputs = {n: parameters.pop(n) for n in method.inputs.model_fields if n in parameters}
        self.settings = method.settings(parameters)
        self.inputs = validated(method.inputs, {**(method.inputs_of(run) if run else {}), **inputs})
        self._method, self.method, self.is_online = method, method.name, method.is_online

    def _choose(self, frames: Frames, run: Run | None = None) -> None:
        """Settle what "default" stands for. Parameters of `steady` rule out another method."""
        if self._is_open:
            has_mask = run is not None and run.mask_plan.asks_for_subtraction
            prepared = self._prepared(self._without_text(frames), range(frames.shape[0]))
            choice = choose_default(*prepared, has_mask)
            if self._parameters and choice.method is not STEADY:
                choice = DefaultChoice(STEADY, ALL_VESSELS_PRESET, choice.reason)
            self.choice, self._is_open = choice, False
            self._use(choice.method, choice.preset, run)

    def _run_of(self, frames: Frames) -> Run:
        if self._run is None or not (self._is_for_run or frames is self._run.frames):
            self._run = _bare_run(frames)
        return self._run

    def _without_text(self, frames: Frames) -> Frames:
        run = self._run_of(frames)
        if frames.shape[1:] != run.frame_shape:
            raise InputError(
                f"The frames have shape {frames.shape[1:]}, but the run has {run.frame_shape}."
            )
        return run.cover.without_text(frames)

    def _stream(self, frames: Frames, indices: range, progress: Progress) -> Iterator[Layers]:
        frames, furthest = self._without_text(frames), 0.0

        def report(share_done: float) -> None:
            nonlocal furthest
            progress(furthest := max(furthest, share_done))

        if issubclass(kind := self._method.algorithm, OfflineAlgorithm):
            prepared, acquisition = self._prepared(frames, indices)
            self._latest = offline = kind(self.settings, acquisition, self.inputs)
            restore = partial(self._restore_polarity, acquisition.full_scale)
            stream: Iterator[Layers] = map(restore, offline.separate(prepared, indices, report))
        else:
            updates = _FrameByFrame(self)
            stream = (updates.update(frames[index], index) for index in indices)
        for done, layers in enumerate(stream, start=1):
            self._latest = updates.algorithm if self.is_online else self._latest
            yield layers
            report(done / len(indices))

    def _prepared(self, frames: Frames, indices: range) -> tuple[LazyFrames, Acquisition]:
        """The frames as an algorithm takes them, and what it knows of them."""
        shape = frames.shape[1:]
        white = self.full_scale or _first_full_scale(frames, indices) or 1.0

        def prepare(index: int) -> Image:
            return self._turned(white, self._checked(frames[index], index, shape))

        prepare(indices.start)
        return LazyFrames(frames.shape, np.float32, prepare), self._acquisition(shape, white)

    def _checked(self, frame: Array, index: int, shape: tuple[int, ...] | None) -> Image:
        image = checked_frame(frame, f"Frame {index}")
        shape = shape if self.field_of_view is None else self.field_of_view.shape
        if shape not in (None, image.shape):
            raise InputError(f"Frame {index} has shape {image.shape}, but the run has {shape}.")
        return image

    def _acquisition(self, frame_shape: tuple[int, ...], white: float) -> Acquisition:
        return Acquisition(
            frame_shape=(frame_shape[0], frame_shape[1]),
            spacing_mm=self.spacing_mm or Calibration.assumed(frame_shape).spacing_mm,
            full_scale=white,
            frame_interval_ms=self.frame_interval_ms,
            field_of_view=self.field_of_view,
            intensity=self.intensity,
        )

    @property
    def _background_role(self) -> str:
        return "breathing" if self.settings.has_breathing_layer else "static"

    def _turned(self, white: float, image: Image) -> Image:
        """Algorithms see a dark agent, so a run with a bright one is turned over and back."""
        return np.float32(white) - image if self.bright_contrast else image

    def _restore_polarity(self, white: float, layers: Layers) -> Layers:
        if not self.bright_contrast:
            return layers
        flipped: dict[str, Any] = {role: 0 - getattr(layers, role) for role in ROLES}
        flipped[self._background_role] += np.float32(white)
        return Layers(**flipped)


class _FrameByFrame:
    """One pass of an online method. Its algorithm starts with the first frame that is not blank."""

    def __init__(self, separator: Separator) -> None:
        self._separator, self.full_scale, self.count = separator, separator.full_scale, 0
        self._shape: tuple[int, ...] | None = None
        self.algorithm: Any = None

    def update(self, frame: Array, index: int) -> Layers:
        separator = self._separator
        image = separator._checked(frame, index, self._shape)
        self._shape, self.count = image.shape, self.count + 1
        if is_blank(image):  # it holds nothing to learn from, and would upset what was learnt
            empty: dict[str, Any] = {role: np.zeros_like(image) for role in ROLES}
            empty[separator._background_role] = image
            return Layers(**empty)
        white = self.full_scale = self.full_scale or infer_full_scale(np.asarray(frame))
        self.algorithm = self.algorithm or separator._method.algorithm(
            separator.settings, separator._acquisition(image.shape, white), separator.inputs
        )
        return separator._restore_polarity(
            white, self.algorithm.update(separator._turned(white, image))
        )


def separate(
    run: Run | Frames | str | os.PathLike[str],
    spacing_mm: SpacingLike | None = None,
    method: str | Method = "default",
    *,
    frames_per_s: float | None = None,
    progress: bool | Progress = False,
    **options: Any,
) -> Layers:
    """Split a run into breathing, static and vessel layers.

    Parameters
    ----------
    run : Run, (T, Y, X) array or path
    spacing_mm : float or (row, column), optional
        Pixel spacing, in place of the run's. With neither, one is assumed, with a warning.
    method : str
        A name from `METHODS`. "default" is chosen for the run; `Layers.record` names it.
    frames_per_s : float, optional
        Frame rate, in place of the run's.
    progress : bool or callable
        True shows a bar. A callable takes the share done, and cancels by raising.
    **options
        Those of `Separator`: the method's parameters and inputs, `preset`, `bright_contrast`, …

    Returns
    -------
    Layers
        `breathing`, `static` and `vessel`, each (T, Y, X) float32 in the run's grey levels.
        They add up to the frames without their burnt-in text; see `record.covered_boxes`.
    """
    if isinstance(run, str | os.PathLike):
        run = read_run(run)
    elif not isinstance(run, Run):
        frames = run if hasattr(run, "shape") else _stacked(run)
        run = _bare_run(frames)
    if frames_per_s is not None:
        run = run.with_frame_rate(frames_per_s)
    separator = Separator.for_run(run, method, spacing_mm=spacing_mm, **options)
    record = separator.record(run)
    if record.calibration.plane == "assumed":
        sentence = f"The pixel spacing is unknown, so it is {record.calibration.describe()}."
        warnings.warn(f"{sentence} Give spacing_mm.", AssumedSpacingWarning, stacklevel=2)
    for caution in run.cautions:
        warnings.warn(caution, stacklevel=2)
    stacks: dict[str, Any] = {role: np.empty(run.frames.shape, np.float32) for role in ROLES}
    quiet = nullcontext(progress if callable(progress) else ignore_progress)
    with progress_bar(record.method) if progress is True else quiet as report:
        for index, layers in enumerate(separator.stream(run.frames, progress=report)):
            for role, stack in stacks.items():
                stack[index] = getattr(layers, role)
    return Layers(**stacks, record=record, extra=separator.extra, findings=separator.findings)


def _bare_run(frames: Frames) -> Run:
    """As for `update`, the agent is dark and no border is looked for."""
    check_size(frames.shape)
    overlays = Overlays(frames, may_have_border=False)
    return Run(frames, known_overlays=overlays, bright_contrast_override=False)


def _mapped(frames: Frames, change: Callable[[Image], Image]) -> LazyFrames:
    return LazyFrames(frames.shape, np.float32, lambda index: change(frames[index]))


def _stacked(frames: Any) -> Array:
    try:
        return np.asarray(frames)
    except ValueError:
        raise InputError("The frames differ in size.") from None


def _first_full_scale(frames: Frames, indices: range) -> float | None:
    for index in indices:
        frame = np.asarray(frames[index])
        if not is_blank(checked_frame(frame, f"Frame {index}")):
            return infer_full_scale(frame)
    return None


def _positive(name: str, value: float | None) -> float | None:
    if value is None:
        return None
    if not isinstance(value, int | float | np.number) or not 0 < value < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)
