"""Reports for every patient of a CD or a cohort, without a click."""

import os
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.core.calibration import SpacingLike
from napari_xa_layers.core.case_like import model_of
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.files import KEY_FILE_NAME, check_folder, refuse_existing
from napari_xa_layers.core.notebook import dataframe
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.io.read.names import shareable_reason
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.io.write.key_file import write_key
from napari_xa_layers.measurement.patient.unattended import with_findings_proposed
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.measurement.patient.worksheet import Worksheet, patients_of
from napari_xa_layers.study.cohort.cohort_run import LeftOut
from napari_xa_layers.study.cohort.gathering import WORKER_DIED
from napari_xa_layers.study.cohort.run_source import RunsLike, RunSource, list_sources
from napari_xa_layers.study.cohort.table import CohortRow, CohortTable, read_cohort_table
from napari_xa_layers.study.patients.patient_report import (
    illustrated_findings,
    write_patient_report,
)
from napari_xa_layers.study.report.page import counted
from napari_xa_layers.study.scoring.evaluation import StudyOptions
from napari_xa_layers.study.workers.jobs import Job
from napari_xa_layers.study.workers.pool import Pool
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel, load_model

if TYPE_CHECKING:
    from pandas import DataFrame

TABLE_NAME = "findings.csv"


@dataclass(frozen=True, repr=False)
class Reports:
    """What `report_patients` wrote."""

    #: Each patient's report and worksheet, by a neutral label such as "patient-01".
    files: dict[str, Path]
    worksheets: dict[str, Worksheet]
    #: The table for all patients.
    table: Path
    #: Why runs were left out, one sentence each.
    left_out: tuple[str, ...]
    #: How many runs stand alone, since nothing tells whose they are.
    ungrouped_count: int
    #: A sentence for each run that kept its own calibration in place of the spacing for all.
    notes: tuple[str, ...]
    _rows: list[dict[str, Any]]

    def to_dataframe(self) -> "DataFrame":
        """Return the table for all patients, with a row for each finding."""
        return dataframe(self._rows)

    def __repr__(self) -> str:
        count = sum(len(sheet.lines) for sheet in self.worksheets.values())
        return (
            f"<Reports of {counted(len(self.files), 'patient')}: {counted(count, 'finding')}, "
            f"{counted(len(self.left_out), 'run')} left out>"
        )


def report_patients(
    source: RunsLike,
    output: str | os.PathLike[str],
    *,
    spacing_mm: SpacingLike | None = None,
    frames_per_s: float | None = None,
    cohort: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    options: StudyOptions | None = None,
) -> Reports:
    """Write a report and a spreadsheet for each patient, and one table for all.

    What you measured in the window is reported as it is. In the other runs, lesions and flow are
    proposed, and are marked as not reviewed. Nothing is added to your saved work.

    Parameters
    ----------
    source
        A CD, a folder or zip archive of runs, one run, or a list of paths, runs and cases.
    output
        The folder to write into.
    spacing_mm
        The pixel spacing of every run that was not calibrated in the window.
    frames_per_s
        The frame rate of every run, in place of what the files say.
    cohort
        A CSV file with the columns `run` and `patient`.
    workers
        The number of worker processes; by default, one for each core. 0 works in this process.
    overwrite
        Replace the files of earlier reports.
    options
        The less usual options.

    Returns
    -------
    Reports
        The files, and each patient's worksheet.

    Examples
    --------
    >>> from napari_xa_layers import study
    >>> runs = study.write_example_runs("runs", count=1)
    >>> reports = study.report_patients(runs, "reports", spacing_mm=1.5, workers=0)
    >>> reports.to_dataframe()["patient"].unique().tolist()
    ['patient-01']
    """
    output, options = Path(output).expanduser(), options or StudyOptions()
    options = options.with_arguments(spacing_mm, frames_per_s, cohort, workers, overwrite)
    check_folder(output)
    if not options.overwrite:
        refuse_existing([output / TABLE_NAME, *output.glob("patient-*/report.*")])
    sources = list_sources(source, [output])
    paths = [one.path for one in sources]
    table = (
        read_cohort_table(options.cohort.table, paths) if options.cohort.table else CohortTable()
    )
    facts = {one: table.facts.get(one.path, CohortRow()) for one in sources}
    views, left_out, notes = _examined(facts, options)
    if not views:
        raise InputError(f"No run could be reported. {left_out[0].reason}")
    named = [(facts[one].patient or view.study_id, view.patient_key) for one, view in views.items()]
    keys, groups = patients_of(named), defaultdict[str, list[RunSource]](list)
    for one, key in zip(views, keys, strict=True):
        groups[key or views[one].run_id].append(one)
    # In the order of their neutral IDs, which betrays nothing of their names.
    ordered = sorted(groups.values(), key=lambda own: min(views[one].run_id for one in own))
    patients = {f"patient-{number:02d}": own for number, own in enumerate(ordered, start=1)}
    sheets = {label: Worksheet([views[one] for one in own]) for label, own in patients.items()}
    files = {label: output / label / "report.html" for label in sheets}
    for label, sheet in sheets.items():
        write_patient_report(files[label], sheet, label, overwrite=options.overwrite)
    # An earlier report that was not replaced would pass for one of these.
    for stale in output.glob("patient-*/report.*"):
        if stale.parent.name not in files and stale.suffix in (".html", ".csv"):
            stale.unlink()
    rows = [{"patient": label} | row for label, s in sheets.items() for row in s.table_rows()]
    rows += [{"run": run.run_id, "note": f"Left out. {run.reason}"} for run in left_out]
    write_csv(output / TABLE_NAME, rows, overwrite=options.overwrite)
    key_rows = [
        {"run": views[one].run_id, "path": one.path, "patient": label}
        for label, own in patients.items()
        for one in own
    ]
    key_rows += [{"run": r.run_id, "path": r.path, "note": r.private_reason} for r in left_out]
    write_key(output / KEY_FILE_NAME, key_rows)
    reasons = tuple(run.reason for run in left_out)
    return Reports(files, sheets, output / TABLE_NAME, reasons, keys.count(None), notes, rows)


class _SavedWork(NamedTuple):
    annotations: Annotations
    spacing_notes: list[str]


def _examined(
    facts: dict[RunSource, CohortRow], options: StudyOptions
) -> tuple[dict[RunSource, ViewFindings], list[LeftOut], tuple[str, ...]]:
    """Each run's findings, in the order given. A second copy of a run is left out."""
    sources, model = list(facts), load_model(own) if (own := options.cohort.model) else None
    with ExitStack() as cleanup:
        pool = Pool(options.workers, options.watcher, cleanup, most=len(sources))
        jobs = [
            Job(partial(_saved_work, *pair, options.cohort.overrides)) for pair in facts.items()
        ]
        # The saved work lies in the user's data folder, which other computers do not have.
        works = dict(pool.run("Reading saved work", jobs, on_this_computer=True))
        readable = {at: w for at, w in sorted(works.items()) if isinstance(w, _SavedWork)}
        examinations = [
            Job(partial(_examine, sources[at], work.annotations, model))
            for at, work in readable.items()
        ]
        found = {[*readable][at]: view for at, view in pool.run("Measuring", examinations)}
    views: dict[RunSource, ViewFindings] = {}
    left_out = []
    for at, source in enumerate(sources):
        outcome = found.get(at, works[at])
        if not isinstance(outcome, ViewFindings):
            left_out.append(
                outcome if isinstance(outcome, LeftOut) else LeftOut("", source.path, WORKER_DIED)
            )
        elif any(view.run_id == outcome.run_id for view in views.values()):
            left_out.append(LeftOut(outcome.run_id, source.path, "It is a second copy of a run."))
        else:
            views[source] = outcome
    numbered = enumerate(left_out, start=1)
    left_out = [replace(run, run_id=run.run_id or f"unread-{n:02d}") for n, run in numbered]
    return views, left_out, tuple(note for w in readable.values() for note in w.spacing_notes)


def _saved_work(source: RunSource, row: CohortRow, overrides: Overrides) -> _SavedWork | LeftOut:
    try:
        case = source.case(source.read(), overrides, row)
    except Exception as error:  # whatever is wrong with one run must not stop the others
        return LeftOut("", source.path, shareable_reason(error, source.path), explain(error))
    if case.notice:  # proposals must not take the place of work that is there but cannot be read
        return LeftOut(case.run.run_id, source.path, case.notice)
    return _SavedWork(case.annotations, case.spacing_notes)


def _examine(
    source: RunSource, work: Annotations, model: FinderModel | None
) -> ViewFindings | LeftOut:
    try:
        case = Case(source.read(), work, model=model_of(source.given, model))
        return illustrated_findings(case.with_annotations(with_findings_proposed(case)))
    except Exception as error:  # as above
        return LeftOut("", source.path, shareable_reason(error, source.path), explain(error))
