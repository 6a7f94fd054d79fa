"""The files that every study writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_xa_layers.core.files import atomic_files
from napari_xa_layers.core.version import __version__
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.io.write.key_file import write_key
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort
from napari_xa_layers.study.report.latex import latex_tables
from napari_xa_layers.study.report.page import Report
from napari_xa_layers.study.report.result import CsvRow, StudyResult
from napari_xa_layers.study.scoring.evaluation import Evaluation
from napari_xa_layers.study.scoring.score import VESSEL_MEASURES, Score, limits_of
from napari_xa_layers.study.scoring.statistics import (
    PairedTest,
    Scores,
    Spread,
    defined,
    over_patients,
)
from napari_xa_layers.study.scoring.trials import Trial, describe_parameters

REPORT_NAME, _LATEX_NAME = "report.html", "tables.tex"
COMMON_FILES = (REPORT_NAME, _LATEX_NAME, "scores.csv", "summary.csv", "tests.csv", "runs.csv")

_ABOUT_SCORE = (
    "original_local_cnr",
    "original_global_cnr",
    "original_noise_cnr",
    "original_noise_sd",
    "contrast_left",
    "ms_per_frame",
    "frames",
    "frames_in_warm_up",
)


def score_row(cohort_run: CohortRun, labels: CsvRow, score: Score, trial: Trial | None) -> CsvRow:
    """A row of scores.csv, with all that is needed to make its values again."""
    used = trial and trial.settled(cohort_run.default)
    if used and used != trial:  # `default` stands for several methods in this cohort
        labels = {**labels, "method": used.name, "chosen_as": labels["method"]}
    return {
        "run": cohort_run.run_id,
        "patient": cohort_run.patient,
        **labels,
        **{measure: score[measure] for measure in (*VESSEL_MEASURES, *_ABOUT_SCORE)},
        "parameters": used and describe_parameters(used.parameters),
        **cohort_run.columns,
        "version": __version__,
        "note": score.note,
        "run_notes": " ".join(cohort_run.notes),
    }


def summary_rows(table: Mapping[str, Scores], labels: Mapping[str, CsvRow]) -> list[CsvRow]:
    """Each measure's mean and SD over runs, and over patient means with their 95 % interval."""
    rows = []
    for label, scores in table.items():
        for measure in (*VESSEL_MEASURES, "contrast_left", "ms_per_frame"):
            if not (values := defined(scores, measure)) and measure != "local_cnr":
                continue
            runs, patients = Spread.of(values.values()), over_patients(values)
            low, high = patients.interval(limits_of(measure))
            if not all(cohort_run.patient for cohort_run in values):
                patients = Spread.of([])
            rows.append(
                labels[label]
                | {"figure": measure, "runs": runs.count, "mean": runs.mean, "sd": runs.sd}
                | {"patients": patients.count or None}
                | {"patient_mean": patients.mean, "patient_sd": patients.sd}
                | {"ci95_low": low, "ci95_high": high}
            )
    return rows


def test_rows(tests: Sequence[PairedTest], cohort: Cohort) -> list[CsvRow]:
    unit = "patient" if cohort.knows_every_patient else "run, where the patient is not known"
    nothing = PairedTest("", "", "", 0, 0, 0, note="There is only one method.")
    return [
        {
            "figure": test.measure,
            "a": test.first,
            "b": test.second,
            "runs": test.run_count,
            "unit": unit,
            "n": test.group_count,
            "n_a_higher": test.first_higher_count,
            "mean_difference": test.mean_difference,
            "median_difference": test.median_difference,
            "ci95_low": test.interval[0],
            "ci95_high": test.interval[1],
            "p": test.p,
            "p_holm": test.p_holm,
            "note": test.note,
        }
        for test in tests or [nothing]
    ]


def write_study(
    output: Path,
    evaluation: Evaluation,
    report: Report,
    tables: Mapping[str, Sequence[CsvRow]],
    texts: Mapping[str, str] | None = None,
    *,
    overwrite: bool,
) -> StudyResult:
    """Write the report, the tables and any other text files: all of them, or none."""
    cohort = evaluation.cohort
    texts = {
        REPORT_NAME: report.html(),
        _LATEX_NAME: latex_tables(report.result_tables),
        **(texts or {}),
    }
    texts |= {f"plot-{number}.svg": plot.svg for number, plot in enumerate(report.plots, start=1)}
    tables = {**tables, "runs.csv": _run_rows(cohort)}
    paths = [output / name for name in (*texts, *tables)]
    with atomic_files(paths, overwrite=overwrite) as partials:
        for path, partial in zip(paths, partials, strict=True):
            if path.name in texts:
                partial.write_text(texts[path.name], encoding="utf-8")
            else:
                write_csv(partial, tables[path.name], overwrite=True)
        key = write_key(output, _key_rows(cohort))
    return StudyResult(
        report=output / REPORT_NAME,
        files=tuple(paths),
        key=key,
        tables=tables,
        computed_count=evaluation.computed_count,
        reused_count=evaluation.reused_count,
        _page=report,
    )


def _run_rows(cohort: Cohort) -> list[CsvRow]:
    runs = [
        {"run": m.run_id, "patient": m.patient, "included": True, **m.columns}
        | {"concentration": m.concentration, "note": " ".join(m.notes)}
        for m in cohort.runs
    ]
    return runs + [{"run": r.run_id, "included": False, "note": r.reason} for r in cohort.left_out]


def _key_rows(cohort: Cohort) -> list[CsvRow]:
    runs = [
        {"run": m.run_id, "path": m.path, "patient": m.patient, "note": ""} for m in cohort.runs
    ]
    return runs + [
        {"run": run.run_id, "path": run.path, "note": run.private_reason or run.reason}
        for run in cohort.left_out
    ]
