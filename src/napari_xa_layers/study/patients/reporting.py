"""Reports for every patient of a CD or a cohort, without a click."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_xa_layers.core.calibration import SpacingLike
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_files, check_folder, refuse_existing
from napari_xa_layers.core.notebook import dataframe
from napari_xa_layers.core.patients import possible_matches
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.io.write.key_file import write_key
from napari_xa_layers.measurement.patient.summary import Summary
from napari_xa_layers.measurement.patient.worksheet import Worksheet
from napari_xa_layers.study.cohort.run_source import RunsLike, list_sources
from napari_xa_layers.study.cohort.table import CohortRow, CohortTable, read_cohort_table
from napari_xa_layers.study.patients.examining import examine
from napari_xa_layers.study.patients.labels import TABLE_NAME, labels_for
from napari_xa_layers.study.patients.patient_report import write_patient_report
from napari_xa_layers.study.report.page import counted
from napari_xa_layers.study.scoring.evaluation import StudyOptions

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class Reports:
    """What `report_patients` wrote."""

    #: Each patient's report and worksheet, by a neutral label such as "patient-01".
    files: dict[str, Path]
    worksheets: dict[str, Worksheet]
    #: The table for all patients.
    table: Path
    #: The private table of run IDs and paths, in your data folder.
    key: Path
    #: Why runs were left out, one sentence each.
    left_out: tuple[str, ...]
    #: How many second copies of runs were passed over.
    copy_count: int
    #: Labels that may be one person, though the files do not prove it.
    possible_matches: tuple[tuple[str, ...], ...]
    #: How many runs stand alone, since nothing tells whose they are.
    ungrouped_count: int
    #: A sentence for each run that kept its own calibration in place of the spacing for all.
    notes: tuple[str, ...]
    _rows: list[dict[str, Any]]

    def to_dataframe(self) -> "DataFrame":
        """Return the table for all patients, with a row for each finding."""
        return dataframe(self._rows)

    def __repr__(self) -> str:
        count = sum(line.is_reviewed for sheet in self.worksheets.values() for line in sheet.lines)
        proposed = sum(len(sheet.counted_as("proposal")) for sheet in self.worksheets.values())
        return (
            f"<Reports of {counted(len(self.files), 'patient')}: {counted(count, 'measurement')}, "
            f"{counted(proposed, 'proposal')}, {counted(len(self.left_out), 'run')} left out>"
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

    What you measured in the window is reported as it is. Further lesions and flow are proposed, as
    by **Measure all**, and are marked as not reviewed. Nothing is added to your saved work.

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
        Replace the files of earlier reports. Each patient keeps their label.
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
        refuse_existing([output / TABLE_NAME, *_reports_in(output)])
    sources = list_sources(source, [output])
    paths = [one.path for one in sources]
    table = (
        read_cohort_table(options.cohort.table, paths) if options.cohort.table else CohortTable()
    )
    found = examine({one: table.facts.get(one.path, CohortRow()) for one in sources}, options)
    if not found.patients:
        raise InputError(f"No run could be reported. {found.left_out[0].reason}")
    run_ids = [[view.run_id for view in patient.views.values()] for patient in found.patients]
    labelled = zip(labels_for(run_ids, output), found.patients, strict=True)
    patients = dict(sorted(labelled, key=lambda pair: (len(pair[0]), pair[0])))
    sheets = {
        label: Worksheet([*patient.views.values()], found.unread_count + patient.failed_count)
        for label, patient in patients.items()
    }
    absent = [
        replace(run, run_id=run.run_id or f"unread-{number:02d}")
        for number, run in enumerate((*found.left_out, *found.copies), start=1)
    ]
    rows = [
        {"patient": label} | row for label, s in sheets.items() for row in Summary(s).table_rows()
    ]
    rows += [{"run": run.run_id, "note": f"Left out. {run.reason}"} for run in absent]
    key_rows = [
        {"run": view.run_id, "path": one.path, "patient": label, "note": ""}
        for label, patient in patients.items()
        for one, view in patient.views.items()
    ]
    key_rows += [
        {"run": run.run_id, "path": run.path, "note": run.private_reason or run.reason}
        for run in absent
    ]
    files, key = _write(output, sheets, rows, key_rows, overwrite=options.overwrite)
    matches = possible_matches({label: one.identities for label, one in patients.items()})
    return Reports(
        files=files,
        worksheets=sheets,
        table=output / TABLE_NAME,
        key=key,
        left_out=tuple(run.reason for run in found.left_out),
        copy_count=len(found.copies),
        possible_matches=tuple(matches),
        ungrouped_count=sum(not patient.is_named for patient in found.patients),
        notes=tuple(found.spacing_notes),
        _rows=rows,
    )


def _write(
    output: Path,
    sheets: Mapping[str, Worksheet],
    rows: Sequence[Mapping[str, Any]],
    key_rows: Sequence[Mapping[str, Any]],
    *,
    overwrite: bool,
) -> tuple[dict[str, Path], Path]:
    """Replace all earlier reports, or none: one that stayed would pass for one of these."""
    pages = {label: output / label / "report.html" for label in sheets}
    paths = [path for page in pages.values() for path in (page, page.with_suffix(".csv"))]
    outdated = sorted({*_reports_in(output)} - {*paths})
    paths.append(output / TABLE_NAME)
    try:
        with atomic_files(paths, overwrite=overwrite, outdated=outdated) as (*partials, table):
            for label, page, spreadsheet in zip(sheets, partials[::2], partials[1::2], strict=True):
                write_patient_report(page, spreadsheet, sheets[label], label)
            write_csv(table, rows)
            key = write_key(output, key_rows)
    finally:
        for folder in {path.parent for path in (*pages.values(), *outdated)}:
            with suppress(OSError):  # only an empty one goes
                folder.rmdir()
    return pages, key


def _reports_in(output: Path) -> list[Path]:
    return [path for kind in ("html", "csv") for path in output.glob(f"patient-*/report.{kind}")]
