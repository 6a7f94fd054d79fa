"""`xa-layers report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from napari_xa_layers.cli.options import Model, Output, Overwrite, RunOptions
from napari_xa_layers.cli.watching import watching
from napari_xa_layers.io.write.key_file import describe_key
from napari_xa_layers.measurement.patient.summary import Summary
from napari_xa_layers.study import CohortOptions, StudyOptions, Workers, report_patients
from napari_xa_layers.study.report.page import counted


def report(
    source: Path,
    /,
    *,
    output: Output,
    cohort: Annotated[Path | None, Parameter(alias="--patients")] = None,
    model: Model = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: Overwrite = False,
    run_options: RunOptions = RunOptions(),
) -> int:
    """Write a report of lesions and flow for each patient, and one table for all.

    Parameters
    ----------
    source
        A CD, a folder or zip archive of runs, or one run.
    output
        The folder to write into.
    cohort
        A CSV file that says whose each run is, in the columns run and patient. Use it if the files
        do not name their patients. It can also have the columns spacing_mm, spacing_at and
        frames_per_s.
    workers
        How many runs to work on at once. By default, one for each processor core.
    scheduler
        To use several computers, the address of a dask scheduler. Its workers must see the runs at
        the same paths.
    """
    known = CohortOptions(cohort, run_options.overrides(), model=model)
    with watching() as watcher:
        options = StudyOptions(known, Workers(workers, scheduler), overwrite, watcher)
        reports = report_patients(source, output, options=options)
    for label, sheet in reports.worksheets.items():
        print(" ".join([f"{label}: {Summary(sheet).describe_counts()}", *sheet.cautions]))
    for note in reports.notes:
        print(note)
    for reason in reports.left_out:
        print(f"A run was left out. {reason}")
    if reports.ungrouped_count > 1:
        print(
            f"{reports.ungrouped_count} runs name no patient, so each has a report of its own. "
            "Group them in the window, or with --cohort."
        )
    for labels in reports.possible_matches:
        print(
            f"{', '.join(labels)} may be one person, but their files do not prove it. If they "
            "are, group them in the window, or with --cohort."
        )
    if reports.copy_count:
        print(f"Second copies of runs, which count once: {reports.copy_count}.")
    print(f"Wrote {counted(len(reports.files), 'report')} and {reports.table.name}.")
    print(describe_key(reports.key))
    return 1 if reports.left_out else 0
