"""What one run adds to its patient's worksheet, as plain values that can leave a worker."""

from dataclasses import dataclass, field
from typing import Self

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.model import Annotations, Phase, Trace, Verdict
from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.measurement.patient.findings import Row, finding_rows
from napari_xa_layers.measurement.patient.unattended import could_not_search
from napari_xa_layers.vessels.lumen.stenosis import LISTED_PERCENT


@dataclass(frozen=True, eq=False)
class ViewFindings:
    run_id: str
    angles: str
    timing: str
    phase: Phase
    study_id: str
    identity: Identity = field(repr=False)
    #: What a reader must know of the run.
    run_notes: str
    calibration: Calibration | None
    #: What all of a patient's views should roughly share: the spacing as a share of the
    #: detector's or, where that is not known, the width of the field in mm.
    scale: tuple[str, float] | None
    #: What has become of the search for lesions; empty if there was none.
    lesion_search: str
    #: As `Annotations` has them.
    view_key: str
    segments_shown: dict[str, float] | None
    verdicts: tuple[Verdict, ...]
    #: How many proposed lesions and flows were rejected.
    rejected_lesions: int
    rejected_flows: int
    rows: list[Row]
    #: A PNG in Base64 for some of the rows, by their position.
    pictures: dict[int, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, case: Case, progress: Progress = ignore_progress) -> Self:
        """A trace for contrast whose lesions were asked for counts if reviewed and narrowed.

        It also counts if it was narrowed when it was accepted, or if its lumen was worked on.
        """
        run, work = case.run, case.annotations

        def counts(trace: Trace) -> bool:
            return trace.is_for_lesion or trace.reviewed

        frames = {i: f.but(traces=tuple(filter(counts, f.traces))) for i, f in work.frames.items()}
        others = {
            (index, t.id)
            for index, frame in frames.items()
            for t in frame.traces
            if not (t.is_for_lesion or t.lumen or t.labels or t.heartbeats)
        }
        rows = [
            row
            for row in finding_rows(case.with_annotations(work.but(frames=frames)), progress)
            if row["kind"] != "lesion"
            or (row["frame"], row["trace"]) not in others
            or (row["stenosis_percent"] or 0) >= LISTED_PERCENT
            or (row["accepted_stenosis_percent"] or 0) >= LISTED_PERCENT
        ]
        scale = None
        if run.spacing_mm and run.detector_spacing_mm:
            scale = "share", run.spacing_mm[1] / run.detector_spacing_mm[1]
        elif run.spacing_mm:
            scale = "field", run.spacing_mm[1] * run.picture.shape[1]
        return cls(
            run.run_id,
            run.describe_angles(),
            run.describe_timing(),
            work.phase,
            (identity := case.identity).given,
            identity,
            run.all_notes,
            run.calibration,
            scale,
            _describe_search(work),
            work.view_key,
            None if work.segments_shown is None else dict(work.segments_shown),
            work.verdicts,
            work.rejected_count("lesion"),
            work.rejected_count("flow"),
            rows,
        )


def _describe_search(work: Annotations) -> str:
    """The search's own note, with the present state of its proposals in place of their number."""
    if not (note := work.lesion_search) or could_not_search(note):
        return note
    traces = [t for frame in work.frames.values() for t in frame.lumen_traces if t.proposed_by]
    counts = {
        words: sum(len(t.labels) or 1 for t in traces if t.is_for_lesion and t.reviewed == state)
        for words, state in (("accepted", True), ("not reviewed", False))
    } | {"rejected": work.rejected_count("lesion")}
    fates = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    first = f"Proposed lesions: {fates}." if fates else "No lesion is proposed."
    return f"{first} {note.partition('. ')[2]}".strip()
