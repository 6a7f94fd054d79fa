"""One run of a cohort, in the small form in which it travels to a worker."""

import hashlib
import pickle
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.case import centrelines_beside, with_masks_that_win
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.annotation.regions import PAPER_REGIONS
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.io.read.names import shareable_reason, without_names
from napari_xa_layers.separation.choice import DefaultChoice, choose_default
from napari_xa_layers.study.cohort.options import CohortOptions
from napari_xa_layers.study.cohort.run_source import RunSource
from napari_xa_layers.study.cohort.table import CohortRow
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel


@dataclass(frozen=True, eq=False)
class CohortRun:
    """A run that can be measured. It holds no pixels, unless it was given as an object."""

    run_id: str
    path: Path = field(repr=False)
    #: Its `Annotations`, with the calibration, rate and polarity in use, as compressed JSON.
    packed_annotations: bytes = field(repr=False)
    shape: tuple[int, ...]
    calibration: Calibration | None
    annotated_frames: tuple[int, ...]
    #: The table columns that say how its regions came about.
    columns: dict[str, Any]
    notes: tuple[str, ...]
    #: What `default` stands for.
    default: DefaultChoice
    model: FinderModel | None
    whose: Identity = field(repr=False)
    #: A neutral label, or None where the patient is not known.
    patient: str | None = None
    concentration: float | None = None
    #: For example "dose low", where the study is grouped by a column of the cohort table.
    condition: str = ""
    spacing_notes: tuple[str, ...] = ()
    in_memory: Run | None = field(default=None, repr=False)

    @property
    def group(self) -> str:
        """What counts as one independent observation: the patient, or else the run."""
        return self.patient or self.run_id

    @cached_property
    def identity(self) -> str:
        """Changes with the run's bytes, its annotations and what the user said of it."""
        facts: list[Any] = [self.model and self.model.name]
        if run := self.in_memory:  # what a file would say, the user may have changed
            facts += [run.times_ms, run.field_of_view, run.covered_boxes, run.mask_plan]
            facts += [run.full_scale, run.intensity, run.bright_contrast, run.pixel_aspect]
        return hashlib.sha256(self.packed_annotations + pickle.dumps(facts)).hexdigest()

    def open(self) -> Case:
        """Read the run again, as it was when the study began."""
        annotations = Annotations.model_validate_json(zlib.decompress(self.packed_annotations))
        try:
            run = self.in_memory or read_run(self.path)
        except InputError as error:
            raise InputError(
                f"A worker could not open the run, which it must find at the same path. {error}"
            ) from None
        if run.fingerprint != annotations.run_fingerprint:
            raise InputError("The run's files changed during the study.")
        return Case(run, annotations, model=self.model)


@dataclass(frozen=True)
class LeftOut:
    """A run that takes no part, and why."""

    #: Empty if the run could not be read far enough to have one.
    run_id: str
    path: Path = field(repr=False)
    reason: str
    #: The reason with its file names, for the key file alone.
    private_reason: str = field(default="", repr=False)


def inspect_run(
    source: RunSource, row: CohortRow, options: CohortOptions, model: FinderModel | None
) -> CohortRun | LeftOut:
    """Read a run's header and annotations."""
    run_id, path = "", source.path
    try:
        run = source.read()
        run_id = run.run_id
        saved = source.case(run, options.overrides, row)
        case = _case(source, saved, options)
        return _cohort_run(path, case.with_model(model) if model else case, row.identity_of(saved))
    except Exception as error:  # whatever is wrong with one run must not stop the others
        return LeftOut(run_id, path, shareable_reason(error, path), explain(error))


def _case(source: RunSource, case: Case, options: CohortOptions) -> Case:
    # A case that is given as an object brings its own marks.
    keeps_own = options.saved_work or isinstance(source.given, Case)
    masks = centrelines_beside(case.run)
    case = with_masks_that_win(case, masks, saved_work=keeps_own and bool(case.annotated_frames))
    case.check_measurable()
    # Saved work that changes no score is dropped, so that editing it keeps the stored scores.
    work = case.annotations.but(
        calibration=case.run.calibration, last_separation=None, curve_region=(), gauge=None
    ).but(
        study_id="",
        phase="",
        lesion_search="",
        flow_search="",
        curve_frame=0,
        segments_shown=None,
        rejections=(),
        verdicts=(),
    )
    return case.with_annotations(
        work.but(region_settings=PAPER_REGIONS) if options.paper_regions else work
    )


def _cohort_run(path: Path, case: Case, whose: Identity) -> CohortRun:
    run, frames = case.run, case.annotated_frames
    described = [case.describe(index) for index in frames]
    traced = [frame for frame in described if frame["traced_length_mm"] is not None]
    columns = {
        "annotated_frames": len(frames),
        "unreviewed_frames": sum(not frame["reviewed"] for frame in described),
        **(traced or described)[0],
        "painted": any(frame["painted"] for frame in described),
        "traced_length_mm": fmean(f["traced_length_mm"] for f in traced) if traced else None,
        "frames_per_s": 1000 / run.frame_interval_ms if run.frame_interval_ms else None,
    }
    del columns["reviewed"]
    return CohortRun(
        run_id=run.run_id,
        path=path,
        packed_annotations=zlib.compress(case.annotations.model_dump_json().encode()),
        shape=tuple(run.frames.shape),
        calibration=run.calibration,
        annotated_frames=tuple(frames),
        columns=columns,
        notes=tuple(without_names(note, path) for note in (*run.notes, *run.cautions)),
        spacing_notes=tuple(case.spacing_notes),
        model=case.model,
        default=choose_default(run),
        whose=whose,
    )
