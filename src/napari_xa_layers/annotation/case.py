"""A run with all that the user did to it, and the one way to load it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_xa_layers.annotation.derived import Derived, basis_of
from napari_xa_layers.annotation.exchange.mask_files import read_vessels
from napari_xa_layers.annotation.mask_stack import MaskStack
from napari_xa_layers.annotation.model import (
    ALL_VESSELS,
    Annotations,
    FrameAnnotation,
    Trace,
    mask_of,
)
from napari_xa_layers.annotation.regions import PAPER_REGIONS, Regions
from napari_xa_layers.annotation.store import SavedWork, Store, may_have_work
from napari_xa_layers.core.arguments import argument, either
from napari_xa_layers.core.calibration import Calibration, SpacingLike, check_pixel_shape
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.vessels.flow.passage import Passage
from napari_xa_layers.vessels.flow.tree_motion import TreeMotion
from napari_xa_layers.vessels.lumen.result import Lumen
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike, load_model

#: Starts the note of a run whose own calibration is kept.
_SPACING_NOT_USED = "The spacing given for all runs was not used"
#: Where marks come from: saved work, mask files, or regions that are given as arrays or layers.
Source = Literal["dock", "centrelines", "regions"]


class Case:
    """A run with all that the user did to it. It never changes, so threads may share it.

    Attributes
    ----------
    run : Run
        With the spacing, frame rate, polarity and covers that the user gave.
    annotations : Annotations
        Masks, traces, lesions, landmarks and the last separation's recipe.
    masks : (T, Y, X) bool array
        Each frame's accepted vessel mask. A frame is made when it is asked for.
    """

    def __init__(
        self,
        run_as_read: Run,
        annotations: Annotations | None = None,
        source: Source = "dock",
        notice: str | None = None,
        model: ModelLike = None,
        _derived: Derived | None = None,
        passed_over: Source | None = None,
    ) -> None:
        self.run_as_read, self.source = run_as_read, source
        #: Other marks for contrast that the run has, and that are not used.
        self.passed_over = passed_over
        self.annotations = annotations or Annotations.empty(run_as_read)
        #: Why the newest saved work could not be used, if so. The run's notes end with it.
        self.notice = notice
        #: The user's own vessel finder, if any.
        self.model = None if model is None else load_model(model)
        noted = replace(run_as_read, notes=(*run_as_read.notes, notice)) if notice else run_as_read
        self._derived = _derived or Derived(self.annotations.applied_to(noted), self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.annotations, self.source, self.notice, self.model, None, self.passed_over
        return Case, (self.run_as_read, *own)

    def __repr__(self) -> str:
        count = len(self.annotations.frames)
        return f"<Case: {self.run.describe_timing()}, {count} of them annotated>"

    @property
    def run(self) -> Run:
        return self._derived.run

    @property
    def identity(self) -> Identity:
        return Identity.of(self.run).with_study_id(self.annotations.study_id)

    @property
    def finder(self) -> VesselFinder:
        return self._derived.finder

    @property
    def annotated_frames(self) -> list[int]:
        """The frames that have marks for contrast, in order."""
        return self.annotations.annotated_frames

    @property
    def masks(self) -> MaskStack:
        """Each frame's accepted vessel mask, as (T, Y, X) bool. It is empty without one."""
        work = self.annotations
        return MaskStack(
            work.run_shape, bool, lambda i: mask_of(work.frame(i).accepted_mask, work.frame_shape)
        )

    def with_annotations(self, annotations: Annotations) -> "Case":
        """Return the case with other work. What is known of its pixels is kept where it holds."""
        derived = self._derived if annotations.given == self.annotations.given else None
        return self._but(annotations=annotations, _derived=derived)

    def with_overrides(self, overrides: Overrides, *, keep_calibration: bool = False) -> "Case":
        """Return the case with these facts. A calibration that is kept gets a note in the run."""
        given, run, own = overrides.given, self.run_as_read, self.annotations.calibration
        unused = given.pop("calibration", None) if own and keep_calibration else None
        check_pixel_shape(given.get("calibration"), run.pixel_aspect)
        if own and unused and not np.allclose(own.spacing_mm, unused.spacing_mm):
            note = f"{_SPACING_NOT_USED} for {run.run_id}, which has its own: {own.describe()}."
            run = replace(run, notes=(*run.notes, note))
        return self._but(run_as_read=run, annotations=self.annotations.but(**given), _derived=None)

    def with_masks(self, path: str | os.PathLike[str], *, lesions: bool = False) -> "Case":
        """Return the case with centrelines or masks from files as its only marks.

        They get the paper's literal regions. With `lesions`, each centreline also lists its own.
        """
        frames = read_vessels(Path(path), self.run)
        for index, frame in frames.items():
            traces = tuple(trace.but(serves_both=lesions) for trace in frame.traces)
            frames[index] = frame.but(traces=traces)
        return self.with_only(frames, "centrelines")

    def with_only(self, frames: Mapping[int, FrameAnnotation], source: Source) -> "Case":
        """Return the case with these marks in place of its own."""
        work = self.annotations.but(
            frames={}, left_out=(), region_settings=PAPER_REGIONS, last_separation=None
        )
        return self._but(
            annotations=work.with_frames(dict(frames)),
            source=source,
            passed_over=self.source if self.annotated_frames else None,
        )

    def with_model(self, model: ModelLike) -> "Case":
        return self._but(model=model, _derived=None)

    def passing_over(self, source: Source) -> "Case":
        """Return the case that says in its tables that such marks exist too."""
        return self._but(passed_over=source)

    def _but(self, **changes: Any) -> "Case":
        return Case(**(vars(self) | changes))

    def method_inputs(self) -> dict[str, Any]:
        """The motions that the user has given, and the user's word that there are no others."""
        work = self.annotations
        motions = [one.motion(self.run.frame_shape) for one in work.motion_guides if one.has_motion]
        if motions and not work.finds_more_motions:
            return {"motions": motions, "automatic_layers": 0}
        return {"motions": motions}

    def check_measurable(self) -> None:
        """Raise `InputError` if no contrast can be measured."""
        if self.source == "centrelines" and not self.annotated_frames:
            raise InputError("Every mask is empty.")
        if not self.annotated_frames:
            lacks = (
                "only marks for lesions or flow"
                if self.annotations.has_findings
                else "no annotations"
            )
            files = either("use case.with_masks(path)", "give --centrelines")
            raise InputError(f"The run has {lacks}; mark it in the dock Trace vessels, or {files}.")
        if len(self.frames_with_regions()) < len(self.annotated_frames):
            raise InputError(
                "The run does not give its pixel spacing, which regions in millimetres need; "
                f"give {argument('spacing_mm')}."
            )

    def is_reviewed(self, index: int) -> bool:
        return self.annotations.frame(index).reviewed

    def has_regions(self, index: int, vessel: str = ALL_VESSELS) -> bool:
        """Whether a frame can be measured: traces need a spacing, and paint does not."""
        frame = self.annotations.frame(index)
        is_there = frame.is_measurable and vessel in (ALL_VESSELS, *frame.vessels)
        return is_there and (self.run.calibration is not None or not any(basis_of(frame, vessel)))

    def frames_with_regions(self, vessel: str = ALL_VESSELS) -> list[int]:
        return [index for index in self.annotated_frames if self.has_regions(index, vessel)]

    def regions(self, index: int, vessel: str = ALL_VESSELS) -> Regions:
        """Return a frame's regions, for every trace or for those of one named vessel."""
        work = self.annotations
        return self._derived.regions(
            index, work.frame(index), vessel, work.region_settings, work.left_out
        )

    def lumen(self, index: int, trace: Trace) -> Lumen:
        """Return the walls, diameters and lesions along a trace, with the user's corrections."""
        lumen = self._derived.lumen_fit(index, trace.path).lumen(trace.lumen)
        if trace.withholds_doubt:
            lumen = lumen.without_doubtful_values()
        places = tuple(label.place for label in trace.labels if trace.proposed_by)
        return replace(lumen, proposed_at=places)

    def passage(self, index: int, trace: Trace, progress: Progress = ignore_progress) -> Passage:
        """Return a trace followed through the run, with the agent along it."""
        return self._derived.passage(index, trace, progress)

    def tree_motion(self, progress: Progress = ignore_progress) -> TreeMotion:
        return self._derived.tree_motion(progress)

    def describe(self, index: int, vessel: str = ALL_VESSELS) -> dict[str, Any]:
        """Return the table columns that say how a frame's regions came about."""
        frame, settings = self.annotations.frame(index), self.annotations.region_settings
        traces, mask = basis_of(frame, vessel)
        has_bands = bool(traces or mask)
        rule = "untraced-vessels-excluded" if settings.exclude_untraced_vessels else "paper"
        widths = settings.model_dump(exclude={"exclude_untraced_vessels"})
        return {
            "annotations": self.source,
            "other_annotations": self.passed_over,
            "reviewed": frame.reviewed,
            "regions": rule if has_bands else "painted",
            "finder": self.finder.model.name if has_bands and rule != "paper" else None,
            "masked": has_bands and bool(frame.accepted_mask),
            "painted": frame.is_painted or bool(self.annotations.left_out),
            "covered_pixels": int(self.run.covered_pixels.sum()),
            "traced_length_mm": self._derived.length_mm(traces, mask) if has_bands else None,
            **(widths if has_bands else dict.fromkeys(widths)),
            **self.spacing_columns,
        }

    @property
    def spacing_notes(self) -> list[str]:
        """The run's note that it has kept its own calibration, if it has."""
        return [note for note in self.run.notes if note.startswith(_SPACING_NOT_USED)]

    @property
    def spacing_columns(self) -> dict[str, Any]:
        calibration = self.run.calibration
        return {
            "spacing_row_mm": calibration and calibration.spacing_mm[0],
            "spacing_column_mm": calibration and calibration.spacing_mm[1],
            "spacing_plane": calibration and calibration.plane,
            "spacing_source": calibration and calibration.source,
        }


def centrelines_beside(run: Run) -> Path | None:
    """Return the `centrelines` folder that lies beside the run's `frames` folder, if any."""
    if run.path is None:
        return None
    folder = (run.path.parent if run.path.name.lower() == "frames" else run.path) / "centrelines"
    return folder if folder.is_dir() else None


def with_masks_that_win(
    case: Case, masks: Path | None, *, saved_work: bool = False, lesions: bool = False
) -> Case:
    """Masks that come with a run outrank saved work, so that every computer gives one result."""
    if masks is None:
        return case
    if saved_work:
        return case.passing_over("centrelines")
    return case.with_masks(masks, lesions=lesions)


def open_case(
    source: str | os.PathLike[str] | Run | Frames,
    spacing_mm: SpacingLike | None = None,
    *,
    annotation_file: str | os.PathLike[str] | None = None,
    overrides: Overrides | None = None,
    model: ModelLike = None,
    keep_calibration: bool = False,
) -> Case:
    """Open a run together with the work that was saved for it.

    Parameters
    ----------
    source : path, Run or (T, Y, X) array
    spacing_mm : float or (row, column), optional
        It outranks the saved calibration, which outranks the run's file.
    annotation_file : path, optional
        A file saved from the window, in place of the work that was saved automatically.
    overrides : Overrides, optional
        What else is to outrank the saved work.
    model : str or Path, optional
        An ONNX file to use in place of the vessel finder that ships.
    keep_calibration : bool
        Let a saved calibration outrank the spacing given here, as one spacing for many runs does.

    Returns
    -------
    Case
        Every function that takes a run takes it too. Without saved work, it has no annotations.

    Examples
    --------
    >>> np.save("example.npy", xa.make_phantom(size_px=128, frame_count=4).run.frames)
    >>> case = xa.open_case("example.npy", spacing_mm=1.1)
    >>> case.run.spacing_mm, case.annotated_frames
    ((1.1, 1.1), [])
    """
    run = source if isinstance(source, Run) else read_run(source)
    store = Store(run)
    saved = SavedWork(store.read(Path(annotation_file))) if annotation_file else store.load()
    overrides = overrides or Overrides()
    if spacing_mm is not None:
        overrides = overrides.model_copy(update={"calibration": Calibration.typed(spacing_mm)})
    case = Case(run, saved.annotations, notice=saved.note, model=model)
    return case.with_overrides(overrides, keep_calibration=keep_calibration)


def as_case(source: "Case | Run") -> Case:
    """Return a case as it is, and a run as a case without work."""
    if not isinstance(source, Case | Run):
        raise InputError("Give a run or a case; xa.Run(frames) makes a run of an array.")
    return source if isinstance(source, Case) else Case(source)


def with_saved_work(run: Run) -> Run:
    """Return the run with the calibration, frame rate and polarity that the window saved.

    Parameters
    ----------
    run : Run

    Returns
    -------
    Run

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> xa.annotation.with_saved_work(run).frame_count
    4
    """
    return open_case(run).run if may_have_work(run) else run
