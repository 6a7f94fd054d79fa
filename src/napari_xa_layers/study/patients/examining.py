"""Sorting the runs of a CD or a cohort by patient, and measuring each once."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.core.case_like import model_of
from napari_xa_layers.core.errors import explain
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.patients import Identity, originals_of, patients_of
from napari_xa_layers.io.read.names import shareable_reason
from napari_xa_layers.measurement.patient.unattended import with_findings_proposed
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.study.cohort.cohort_run import LeftOut
from napari_xa_layers.study.cohort.gathering import WORKER_DIED
from napari_xa_layers.study.cohort.run_source import RunSource
from napari_xa_layers.study.cohort.table import CohortRow
from napari_xa_layers.study.patients.patient_report import illustrated_findings
from napari_xa_layers.study.scoring.evaluation import StudyOptions
from napari_xa_layers.study.workers.jobs import Job
from napari_xa_layers.study.workers.pool import Pool
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel, load_model

#: The search for lesions takes about as long as all else does on this many frames.
_LESION_SEARCH_FRAMES = 60


@dataclass(eq=False)
class Patient:
    #: False for a run that stands alone, since nothing tells whose it is.
    is_named: bool
    views: dict[RunSource, ViewFindings] = field(default_factory=dict)
    #: Those of its runs, and of their copies.
    identities: list[Identity] = field(default_factory=list)
    failed_count: int = 0


@dataclass
class Examined:
    patients: list[Patient] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    #: The second copies of runs.
    copies: list[LeftOut] = field(default_factory=list)
    #: How many of those that are left out could be any patient's.
    unread_count: int = 0
    spacing_notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _SavedWork:
    run_id: str
    identity: Identity
    annotations: Annotations
    spacing_notes: list[str]
    #: Why its work cannot be read. Proposals must not take the place of that work.
    problem: str | None

    @property
    def cost(self) -> float:
        return _LESION_SEARCH_FRAMES + self.annotations.run_shape[0]


def examine(facts: dict[RunSource, CohortRow], options: StudyOptions) -> Examined:
    """Return each patient's findings, with the runs in the order given."""
    sources, result = list(facts), Examined()
    model = load_model(own) if (own := options.cohort.model) else None
    with ExitStack() as cleanup:
        pool = Pool(options.workers, options.watcher, cleanup, most=len(sources))
        overrides = options.cohort.overrides
        jobs = [Job(partial(_saved_work, *pair, overrides)) for pair in facts.items()]
        works: dict[RunSource, _SavedWork] = {}
        # The saved work lies in the user's data folder, which other computers do not have.
        outcomes = dict(pool.run("Reading saved work", jobs, on_this_computer=True))
        for at, source in enumerate(sources):
            if isinstance(outcome := outcomes[at], _SavedWork):
                works[source] = outcome
            else:
                result.left_out.append(outcome or LeftOut("", source.path, WORKER_DIED))
        result.unread_count = len(result.left_out)
        patient_of, result.copies = _sorted_by_patient(works)
        wanted = [source for source in patient_of if not works[source].problem]
        searches = [
            Job(partial(_findings, source, works[source], model), works[source].cost)
            for source in wanted
        ]
        found = {wanted[at]: view for at, view in pool.run("Measuring", searches)}
    for source, patient in patient_of.items():
        work = works[source]
        if isinstance(view := found.get(source), ViewFindings):
            patient.views[source] = view
            result.spacing_notes += work.spacing_notes
        else:
            patient.failed_count += 1
            reason = work.problem or WORKER_DIED
            lost = view if isinstance(view, LeftOut) else LeftOut(work.run_id, source.path, reason)
            result.left_out.append(lost)
    result.patients = [patient for patient in dict.fromkeys(patient_of.values()) if patient.views]
    return result


def _sorted_by_patient(
    works: dict[RunSource, _SavedWork],
) -> tuple[dict[RunSource, Patient], list[LeftOut]]:
    """The patient of each run that counts, and the copies that do not."""
    identities = [work.identity for work in works.values()]
    keys, run_ids = patients_of(identities), [work.run_id for work in works.values()]
    originals, patient_of, copies = originals_of(identities, keys), {}, []
    patients: dict[str | int, Patient] = {}
    for at, source in enumerate(works):
        patient = patients.setdefault(keys[at] or at, Patient(is_named=keys[at] is not None))
        patient.identities.append(identities[at])
        if originals[at] == at:
            patient_of[source] = patient
        else:
            reason = f"It is a second copy of {run_ids[originals[at]]}, and each run counts once."
            copies.append(LeftOut(run_ids[at], source.path, reason))
    return patient_of, copies


def _saved_work(source: RunSource, row: CohortRow, overrides: Overrides) -> _SavedWork | LeftOut:
    try:
        case = source.case(source.read(), overrides, row)
        identity = row.identity_of(case)
    except Exception as error:  # whatever is wrong with one run must not stop the others
        return LeftOut("", source.path, shareable_reason(error, source.path), explain(error))
    return _SavedWork(case.run.run_id, identity, case.annotations, case.spacing_notes, case.notice)


def _findings(
    source: RunSource, work: _SavedWork, model: FinderModel | None
) -> ViewFindings | LeftOut:
    try:
        case = Case(source.read(), work.annotations, model=model_of(source.given, model))
        return illustrated_findings(case.with_annotations(with_findings_proposed(case)))
    except Exception as error:  # as above
        reason = shareable_reason(error, source.path)
        return LeftOut(work.run_id, source.path, reason, explain(error))
