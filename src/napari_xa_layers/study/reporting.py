"""Reports for every patient of a CD or a cohort, without a click."""

import os
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_xa_layers.annotation import Annotations, Case, open_case
from napari_xa_layers.core.calibration import SpacingLike
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.files import KEY_FILE_NAME, check_folder, refuse_existing
from napari_xa_layers.core.notebook import dataframe
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.io import read_run
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read.listing import list_runs
from napari_xa_layers.io.read.names import shareable_reason
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.io.write.key_file import write_key
from napari_xa_layers.measurement.unattended import with_findings_proposed
from napari_xa_layers.measurement.view_findings import ViewFindings
from napari_xa_layers.measurement.worksheet import Worksheet, patients_of
from napari_xa_layers.study.cohort.cohort_run import LeftOut
from napari_xa_layers.study.cohort.gathering import WORKER_DIED
from napari_xa_layers.study.cohort.table import CohortRow, CohortTable, read_cohort_table
from napari_xa_layers.study.report.page import counted
from napari_xa_layers.study.report.patient import illustrated_findings, write_patient_report
from napari_xa_layers.study.scoring.evaluation import StudyOptions
from napari_xa_layers.study.workers.jobs import Job
from napari_xa_layers.study.workers.pool import Pool
from napari_xa_layers.vessels.finder_model import FinderModel, load_model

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
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    spacing_mm: SpacingLike | None = None,
    options: StudyOptions | None = None,
) -> Reports:
    """Write a report and a spreadsheet for each patient, and one table for all.

    What you measured in the window is reported as it is. In the other runs, lesions and flow are
    proposed, and are marked as not reviewed. Nothing is added to your saved work.

    Parameters
    ----------
    source
        A CD, a folder or zip archive of runs, or one run.
    output
        The folder to write into.
    spacing_mm
        The pixel spacing of every run, in place of the files'.
    options
        The cohort table, which can say whose each run is; the workers; whether to replace files.

    Returns
    -------
    Reports
        The files, and each patient's worksheet.

    Examples
    --------
    >>> from napari_xa_layers import study
    >>> runs = study.write_example_runs("runs", count=1)
    >>> options = study.StudyOptions(workers=study.Workers(count=0))
    >>> reports = study.report_patients(runs, "reports", spacing_mm=1.5, options=options)
    >>> reports.to_dataframe()["patient"].unique().tolist()
    ['patient-01']
    """
    output, options = (
        Path(output).expanduser(),
        (options or StudyOptions()).with_spacing(spacing_mm),
    )
    check_folder(output)
    if not options.overwrite:
        refuse_existing([output / TABLE_NAME, *output.glob("patient-*/report.*")])
    root = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100
    root = root.parent if root.name.upper() == "DICOMDIR" else root
    paths = list_runs(root, [output]) if located(root).is_dir() else [root]
    table = (
        read_cohort_table(options.cohort.table, paths) if options.cohort.table else CohortTable()
    )
    facts = {path: table.facts.get(path, CohortRow()) for path in paths}
    views, left_out = _examined(facts, options)
    if not views:
        raise InputError(f"No run could be reported. {left_out[0].reason}")
    named = [
        (facts[path].patient or view.study_id, view.patient_key) for path, view in views.items()
    ]
    keys, groups = patients_of(named), defaultdict[str, list[Path]](list)
    for path, key in zip(views, keys, strict=True):
        groups[key or views[path].run_id].append(path)
    # In the order of their neutral IDs, which betrays nothing of their names.
    ordered = sorted(groups.values(), key=lambda own: min(views[path].run_id for path in own))
    patients = {f"patient-{number:02d}": own for number, own in enumerate(ordered, start=1)}
    sheets = {label: Worksheet([views[path] for path in own]) for label, own in patients.items()}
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
        {"run": views[path].run_id, "path": path, "patient": label}
        for label, own in patients.items()
        for path in own
    ]
    key_rows += [{"run": r.run_id, "path": r.path, "note": r.private_reason} for r in left_out]
    write_key(output / KEY_FILE_NAME, key_rows)
    reasons = tuple(run.reason for run in left_out)
    return Reports(files, sheets, output / TABLE_NAME, reasons, keys.count(None), rows)


def _examined(
    facts: dict[Path, CohortRow], options: StudyOptions
) -> tuple[dict[Path, ViewFindings], list[LeftOut]]:
    """Each run's findings, in the order of the paths. A second copy of a run is left out."""
    paths, model = list(facts), load_model(own) if (own := options.cohort.model) else None
    overrides = [
        options.cohort.overrides.model_copy(update=facts[p].overrides.given) for p in paths
    ]
    with ExitStack() as cleanup:
        pool = Pool(options.workers, options.watcher, cleanup, most=len(paths))
        jobs = [Job(partial(_saved_work, *pair)) for pair in zip(paths, overrides, strict=True)]
        # The saved work lies in the user's data folder, which other computers do not have.
        works = dict(pool.run("Reading saved work", jobs, on_this_computer=True))
        readable = {at: work for at, work in works.items() if isinstance(work, Annotations)}
        examinations = [Job(partial(_examine, paths[at], w, model)) for at, w in readable.items()]
        found = {[*readable][at]: view for at, view in pool.run("Measuring", examinations)}
    views: dict[Path, ViewFindings] = {}
    left_out = []
    for at, path in enumerate(paths):
        outcome = found.get(at, works[at])
        if not isinstance(outcome, ViewFindings):
            left_out.append(
                outcome if isinstance(outcome, LeftOut) else LeftOut("", path, WORKER_DIED)
            )
        elif any(view.run_id == outcome.run_id for view in views.values()):
            left_out.append(LeftOut(outcome.run_id, path, "It is a second copy of a run."))
        else:
            views[path] = outcome
    numbered = enumerate(left_out, start=1)
    return views, [replace(run, run_id=run.run_id or f"unread-{n:02d}") for n, run in numbered]


def _saved_work(path: Path, overrides: Overrides) -> Annotations | LeftOut:
    try:
        case = open_case(path, overrides=overrides)
    except Exception as error:  # whatever is wrong with one run must not stop the others
        return LeftOut("", path, shareable_reason(error, path), explain(error))
    # Proposals must not take the place of work that is there but cannot be read.
    return LeftOut(case.run.run_id, path, case.notice) if case.notice else case.annotations


def _examine(path: Path, work: Annotations, model: FinderModel | None) -> ViewFindings | LeftOut:
    try:
        case = Case(read_run(path), work, model=model)
        return illustrated_findings(case.with_annotations(with_findings_proposed(case)))
    except Exception as error:  # as above
        return LeftOut("", path, shareable_reason(error, path), explain(error))
