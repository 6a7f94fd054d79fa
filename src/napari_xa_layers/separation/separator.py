"""Separating frames with any method: one at a time, as a stream, or all at once."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.case_like import CaseLike, RunWithInputs, run_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import (
    Array,
    Frames,
    Image,
    Indices,
    LazyFrames,
    Mask,
    check_size,
    checked_range,
    infer_full_scale,
    is_blank,
)
from napari_xa_layers.core.inspection.overlays import Overlays
from napari_xa_layers.core.inspection.repeats import first_showings
from napari_xa_layers.core.layers import PARTS, Layers
from napari_xa_layers.core.progress import Progress, ignore_progress, progress_bar
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Intensity, Run
from napari_xa_layers.io import read_run
from napari_xa_layers.separation.conditions import Conditions
from napari_xa_layers.separation.contract import (
    Algorithm,
    Method,
    MethodSettings,
    OfflineAlgorithm,
    PreparedAlgorithm,
)
from napari_xa_layers.separation.excerpt import Excerpt
from napari_xa_layers.separation.recipe import Recipe, Request, make_recipe
from napari_xa_layers.separation.rehearsal import rehearsal_frames

_USUAL_SHAPE = 512, 512


class AssumedSpacingWarning(UserWarning):
    """A run was separated without its pixel spacing."""


class Separator:
    """Splits the frames of one run into breathing, static and vessel layers.

    Parameters
    ----------
    spacing_mm : float or (row, column), optional
        Pixel spacing. Without it, a typical one for the frame size is assumed.
    method : str
        A name from `METHODS`. `for_run` settles what "default" stands for. Without a run,
        `update` uses `learned`, and `stream` chooses for its frames, as `record` tells.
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
        intensity: Intensity | None = None,
        bright_contrast: bool | None = None,
        preset: str | None = None,
        _source: Run | CaseLike | None = None,
        **parameters: Any,
    ) -> None:
        self._run = run_of(_source)
        self._is_spacing_given = spacing_mm is not None
        self._conditions = Conditions.checked(
            self._run,
            spacing_mm=spacing_mm,
            full_scale=full_scale,
            frame_interval_ms=frame_interval_ms,
            field_of_view=field_of_view,
            intensity=intensity,
            bright_contrast=bright_contrast,
        )
        self._request = Request(method, preset, parameters)
        #: The method, its settings and its inputs. They never change.
        self.recipe = make_recipe(_source, self._request, self._conditions)
        #: Without a run of its own: the run that was seen last, and its recipe.
        self._seen: tuple[Run, Recipe] | None = None
        self._latest: Algorithm[Any, Any] | None = None
        self._updates = _FrameByFrame(self.recipe, self._conditions, self._run)

    @classmethod
    def for_run(cls, run: Run | CaseLike, method: str | Method = "default", **options: Any) -> Self:
        """Return a separator that knows all that a run or a case does; `options` outrank that."""
        given = {name: value for name, value in options.items() if value is not None}
        return cls(method=method, _source=run, **given)

    @property
    def method(self) -> str:
        return self.recipe.method.name

    @property
    def settings(self) -> MethodSettings:
        return self.recipe.settings

    @property
    def choice(self) -> Recipe | None:
        """The recipe, if it was chosen for the run; its `describe` says why."""
        return self.recipe if self.recipe.reason else None

    @property
    def full_scale(self) -> float | None:
        """The grey level of white that `update` works with."""
        return self._updates.white

    def update(self, frame: Array) -> Layers:
        """Return the layers of the next frame, each (Y, X). A refused frame changes nothing.

        The frame is taken as it is, so give it one of `run.frames_without_text`.
        """
        self._check_online()
        return self._updates.update(frame, self._updates.count)

    def warm_up(self, frame_shape: tuple[int, int] | None = None) -> None:
        """Load and compile what the method needs, so that no later frame waits for that.

        It separates a few synthetic frames of this (Y, X) shape, which is by default that of the
        run or field of view, or else 512 × 512. No result changes.
        """
        self._check_online()
        field = self._conditions.field_of_view
        frames = rehearsal_frames(frame_shape or (_USUAL_SHAPE if field is None else field.shape))
        updates = _FrameByFrame(self.recipe, self._conditions, self._run)
        for index, frame in enumerate(frames):
            updates.update(frame, index)

    def reset(self) -> None:
        """Forget the frames that `update` has seen, so that the next one starts a new run."""
        self._updates = _FrameByFrame(self.recipe, self._conditions, self._run)

    def stream(
        self,
        frames: Frames | Iterable[Array],
        frame_range: range | None = None,
        progress: Progress = ignore_progress,
    ) -> Iterator[Layers]:
        """Yield the layers of each frame in turn, holding no more than the method needs.

        Each call starts afresh. Text and drawn lines are taken out of a (T, Y, X) stack first,
        a run's repeated frames count once, and `progress` takes the share done, and cancels by
        raising. The frames of any other iterable are taken as they come and as they are, like
        those of `update`.
        """
        if not isinstance(frames, Frames):
            return self._stream_as_they_come(frames, frame_range)
        indices = self._checked_range(frame_range, frames)
        run, recipe = self._run_and_recipe(frames)
        shown_in = _shown_in(frames, run, recipe.method)
        return self._stream(recipe, _without_overlays(frames, run), shown_in, indices, progress)

    def record(self, run: Run | CaseLike, frame_range: range | None = None) -> SeparationRecord:
        """Describe the layers that this separator makes of a run."""
        run, conditions = run_of(run), self._conditions
        indices = self._checked_range(frame_range, run.frames)
        covered, recipe = self._run_and_recipe(run.frames, run)
        calibration, spacing_mm = run.working_calibration, conditions.spacing_mm
        is_replaced = self._is_spacing_given and run.calibration is None
        if spacing_mm and (is_replaced or spacing_mm != calibration.spacing_mm):
            calibration = Calibration.typed(spacing_mm)
        shown_in = _shown_in(run.frames, covered, recipe.method)
        frames_per_exposure = Excerpt(run.frames.shape, None, shown_in).frames_per_exposure
        return SeparationRecord(
            **recipe.choice.model_dump(),
            inputs=recipe.inputs.describe(),
            run_id=run.run_id,
            calibration=calibration,
            frame_interval_ms=conditions.frame_interval_ms,
            full_scale=conditions.white_of(covered.cover.without_text(run.frames), indices),
            bright_contrast=conditions.bright_contrast,
            first_frame=indices.start,
            frame_count=len(indices),
            warm_up_frames=round(recipe.method.warm_up_frames * frames_per_exposure),
            covered_boxes=covered.covered_boxes,
            simulated_alpha=run.simulated_alpha,
            run_notes=run.all_notes,
        )

    @property
    def findings(self) -> Mapping[str, Any]:
        """What the method found in the last `stream`, once that has ended."""
        return self._latest.findings if self._latest else {}

    @property
    def extra(self) -> dict[str, Frames]:
        """The further layers of the last `stream`, once that has ended."""
        if self._latest is None or (excerpt := self._latest.acquisition.excerpt) is None:
            return {}
        turned = partial(self._conditions.turned, self._latest.acquisition.full_scale)
        extra = self._latest.extra
        return {name: excerpt.in_run(_mapped(frames, turned)) for name, frames in extra.items()}

    def _check_online(self) -> None:
        if not (self.recipe.method.is_online or self.choice):
            raise InputError(
                f"{self.method} needs later frames, so it cannot take one at a time; "
                "use separate()."
            )

    def _stream_as_they_come(
        self, frames: Iterable[Array], frame_range: range | None
    ) -> Iterator[Layers]:
        self._check_online()
        if not isinstance(frames, Iterable) or isinstance(frames, str):
            raise InputError(f"stream takes frames, not {type(frames).__name__}.")
        if frame_range is not None:
            raise InputError("frame_range needs a (T, Y, X) stack of frames.")
        updates = _FrameByFrame(self.recipe, self._conditions, self._run)
        return (updates.update(frame, index) for index, frame in enumerate(frames))

    def _checked_range(self, frame_range: range | None, frames: Frames) -> range:
        indices = checked_range(frame_range, frames)
        self.recipe.method.algorithm.check_size(len(indices), frames.shape[1:])
        return indices

    def _run_and_recipe(self, frames: Frames, run: Run | None = None) -> tuple[Run, Recipe]:
        """The run whose text is taken out of these frames, and the recipe for them."""
        if self._run is not None:
            if frames.shape[1:] != (shape := self._run.frame_shape):
                raise InputError(
                    f"The frames have shape {frames.shape[1:]}, but the run has {shape}."
                )
            return self._run, self.recipe
        seen = self._seen
        if seen is None or seen[0].frames is not frames or run not in (None, seen[0]):
            run = run or _bare_run(frames)
            seen = self._seen = run, make_recipe(run, self._request, self._conditions)
        return seen

    def _stream(
        self, recipe: Recipe, frames: Frames, shown_in: Indices, indices: range, progress: Progress
    ) -> Iterator[Layers]:
        excerpt, furthest = Excerpt(frames.shape, self._conditions.picture, shown_in), 0.0
        conditions, exposures = self._conditions.for_excerpt(excerpt), excerpt.exposures_in(indices)
        firsts = shown_in[exposures].tolist()

        def report(share_done: float) -> None:
            nonlocal furthest
            progress(furthest := max(furthest, share_done))

        updates = _FrameByFrame(recipe, conditions, None)
        stream: Iterator[Layers]
        if issubclass(kind := recipe.method.algorithm, OfflineAlgorithm):
            prepared, acquisition = conditions.prepared(excerpt.without_repeats(frames), exposures)
            updates.algorithm = offline = kind(recipe.settings, acquisition, recipe.inputs)
            updates.white = acquisition.full_scale
            made = map(updates.in_own_polarity, offline.separate(prepared, exposures, report))
            stream = map(
                updates.in_whole_frame, made, (partial(frames.__getitem__, i) for i in firsts)
            )
        else:
            stream = (updates.update(frames[index], index) for index in firsts)
        for layers, exposure, first in zip(stream, exposures, firsts, strict=True):
            self._latest, showing = updates.algorithm, excerpt.showing(exposure, indices)
            for index in showing:
                is_only = showing == range(first, first + 1)
                yield layers if is_only else updates.repeated(layers, frames, first, index)
                report((index + 1 - indices.start) / len(indices))


class _FrameByFrame:
    """One pass through frames. Its algorithm starts with the first frame that is not blank."""

    def __init__(self, recipe: Recipe, conditions: Conditions, run: Run | None) -> None:
        self._recipe, self._run = recipe, run
        self._conditions = conditions
        self._background = "breathing" if recipe.settings.has_breathing_layer else "static"
        self._shape: tuple[int, ...] | None = None
        self.white, self.count = conditions.full_scale, 0
        self.algorithm: Any = None

    def update(self, frame: Array, index: int) -> Layers:
        image, cropped = (
            self._conditions.checked_frame(frame, index, self._shape),
            self._conditions.cropped,
        )
        self._shape, self.count = image.shape, self.count + 1
        layers = self._of_picture(cropped(image), cropped(np.asarray(frame)), index)
        return self.in_whole_frame(layers, lambda: image)

    def in_whole_frame(self, layers: Layers, read_frame: Callable[[], Array]) -> Layers:
        """What lies around the picture is background."""
        if (picture := self._conditions.picture) is None:
            return layers
        around: dict[str, Any] = dict.fromkeys(PARTS, 0.0) | {self._background: read_frame()}
        whole: dict[str, Any] = {p: picture.set_in(getattr(layers, p), around[p]) for p in PARTS}
        return Layers(**whole)

    def repeated(self, layers: Layers, frames: Frames, first: int, index: int) -> Layers:
        """The layers of one frame for a repeat of it. What compression changed is background."""
        before, now = (self._conditions.checked_frame(frames[i], i, None) for i in (first, index))
        copies: dict[str, Any] = {part: getattr(layers, part).copy() for part in PARTS}
        copies[self._background] += now - before
        return Layers(**copies)

    def _of_picture(self, image: Image, stored: Array, index: int) -> Layers:
        if is_blank(image):  # it holds nothing to learn from, and would upset what was learnt
            empty: dict[str, Any] = {part: np.zeros_like(image) for part in PARTS}
            empty[self._background] = image
            return Layers(**empty)
        white = self.white = self.white or infer_full_scale(stored)
        self.algorithm = self.algorithm or self._started(image.shape, white)
        image = self._conditions.turned(white, image)
        if isinstance(self.algorithm, PreparedAlgorithm):
            return self.in_own_polarity(self.algorithm.layers_of(image, index))
        return self.in_own_polarity(self.algorithm.update(image))

    def in_own_polarity(self, layers: Layers) -> Layers:
        if not self._conditions.bright_contrast:
            return layers
        flipped: dict[str, Any] = {part: 0 - getattr(layers, part) for part in PARTS}
        flipped[self._background] += np.float32(self.white)
        return Layers(**flipped)

    def _started(self, shape: tuple[int, ...], white: float) -> Algorithm[Any, Any]:
        recipe, conditions, run = self._recipe, self._conditions, self._run
        acquisition = conditions.acquisition(shape, white)
        algorithm = recipe.method.algorithm(recipe.settings, acquisition, recipe.inputs)
        if run and isinstance(algorithm, PreparedAlgorithm):
            algorithm.prepare(
                conditions.prepared(run.frames_without_text, range(run.frame_count))[0]
            )
        return algorithm


def separate(
    run: Run | CaseLike | Frames | str | os.PathLike[str],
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
    run : Run, Case, (T, Y, X) array or path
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

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> layers = xa.separate(run, method="sw-cf")
    >>> layers.vessel.shape
    (4, 128, 128)
    >>> figure = layers.plot()
    """
    inputs = run.method_inputs() if isinstance(run, CaseLike) else {}
    run = _as_run(run_of(run))
    if frames_per_s is not None:
        run = run.with_frame_rate(frames_per_s)
    source = RunWithInputs(run, inputs)
    separator = Separator.for_run(source, method, spacing_mm=spacing_mm, **options)
    record = separator.record(run)
    if record.calibration.plane == "assumed":
        sentence = f"The pixel spacing is unknown, so it is {record.calibration.describe()}."
        warnings.warn(f"{sentence} Give spacing_mm.", AssumedSpacingWarning, stacklevel=2)
    for caution in run.cautions:
        warnings.warn(caution, stacklevel=2)
    stacks: dict[str, Any] = {part: np.empty(run.frames.shape, np.float32) for part in PARTS}
    quiet = nullcontext(progress if callable(progress) else ignore_progress)
    with progress_bar(record.method) if progress is True else quiet as report:
        for index, layers in enumerate(separator.stream(run.frames, progress=report)):
            for part, stack in stacks.items():
                stack[index] = getattr(layers, part)
    return Layers(**stacks, record=record, extra=separator.extra, findings=separator.findings)


def _as_run(source: Run | Frames | str | os.PathLike[str]) -> Run:
    if isinstance(source, Run):
        return source
    if isinstance(source, str | os.PathLike):
        return read_run(source)
    return _bare_run(source if hasattr(source, "shape") else _stacked(source))


def _bare_run(frames: Frames) -> Run:
    """As for `update`, the agent is dark, and neither a border nor repeats are looked for."""
    check_size(frames.shape)
    overlays = Overlays(frames, is_bare=True)
    return Run(frames, known_overlays=overlays, bright_contrast_override=False)


def _without_overlays(frames: Frames, run: Run) -> Frames:
    """Drawn lines differ from frame to frame, so other frames than the run's are searched anew."""
    if frames.shape[0] == run.frame_count or not run.overlays.has_ink:
        return run.cover.without_text(run.overlays.without_ink(frames))
    return run.cover.without_text(Overlays(frames).without_ink(frames))


def _shown_in(frames: Frames, run: Run, method: Method) -> Indices:
    """The frames that a method is given. One that takes each frame by itself gets repeats too."""
    if issubclass(method.algorithm, PreparedAlgorithm) or len(run.new_frames) == run.frame_count:
        return np.arange(frames.shape[0])
    return run.new_frames if frames is run.frames else first_showings(frames, run.usable_pixels)


def _mapped(frames: Frames, change: Callable[[Image], Image]) -> LazyFrames:
    return LazyFrames(frames.shape, np.float32, lambda index: change(frames[index]))


def _stacked(frames: Any) -> Array:
    try:
        return np.asarray(frames)
    except ValueError:
        raise InputError("The frames differ in size.") from None
