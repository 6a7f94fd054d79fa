"""Comparing methods on a cohort."""

import os
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from napari_xa_layers.core.calibration import SpacingLike
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.read.names import shareable_reason
from napari_xa_layers.separation.methods import METHODS
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort
from napari_xa_layers.study.cohort.own_layers import OwnLayers, find_own_layers, identify
from napari_xa_layers.study.report import cohort_sections, outputs, sections
from napari_xa_layers.study.report.outputs import StudyResult
from napari_xa_layers.study.report.page import Report, Section
from napari_xa_layers.study.scoring.evaluation import Evaluation, StudyOptions, open_evaluation
from napari_xa_layers.study.scoring.score import CNR_FIGURES, Score
from napari_xa_layers.study.scoring.statistics import (
    PairedTest,
    Scores,
    on_common_runs,
    paired_tests,
    relative,
    with_original,
)
from napari_xa_layers.study.scoring.trials import MethodLike, Trial, trial_for

DEFAULT_METHODS = ("default", "sw-cf", "mc-ms", "ms")
MAX_LABEL_LENGTH = 40


def compare(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    methods: Sequence[MethodLike] = DEFAULT_METHODS,
    *,
    layers: Mapping[str, str | os.PathLike[str]] | None = None,
    reference: MethodLike | None = None,
    spacing_mm: SpacingLike | None = None,
    options: StudyOptions | None = None,
) -> StudyResult:
    """Score methods on every annotated run in a folder, and write the tables and the report.

    Parameters
    ----------
    folder
        Runs that are annotated in the dock, or have a centrelines folder.
    output
        The folder to write into. An interrupted study resumes from it.
    methods
        Names, such as "sw-cf" or "sw-cf:rank=8", or settings files.
    layers
        Folders of saved layers, by the name of the method that made them.
    reference
        Test the others against this one alone, which takes fewer patients than all pairs do,
        and give their CNR relative to it.
    spacing_mm
        The pixel spacing of every run, in place of the files'.
    options
        The cohort table, the workers, and whether files may be replaced.
    """
    output, options = (
        Path(output).expanduser(),
        (options or StudyOptions()).with_spacing(spacing_mm),
    )
    asked = [trial_for(method) for method in methods]
    folders = _checked_folders(layers or {}, {trial.label: trial for trial in asked})
    reference_trial = None if reference is None or reference in folders else trial_for(reference)
    with open_evaluation(
        folder, output, outputs.COMMON_FILES, options, [*folders.values()]
    ) as evaluation:
        defaults = evaluation.cohort.defaults
        trials = {t.label: t for t in (trial.settled(*defaults) for trial in asked)}
        base_label = reference_trial.settled(*defaults).label if reference_trial else str(reference)
        pairs = _pairs([*trials, *folders], None if reference is None else base_label)
        table = _scores(evaluation, trials, folders)
    cohort = evaluation.cohort
    figures = (*sections.MAIN_FIGURES, "reconstruction_error")
    summary = _by_condition(with_original(on_common_runs(table)))
    conditions = sorted({run.condition for run in cohort.runs})
    pairs = [(_label(a, c), _label(b, c)) for c in conditions for a, b in pairs]
    pairs += [
        (_label(m, a), _label(m, b))
        for m in ("original", *table)
        for a, b in combinations(conditions, 2)
    ]
    tested = _by_condition(with_original(table))
    tests = [test for figure in figures for test in paired_tests(tested, pairs, figure)]
    columns = {
        _label(name, c): {"method": name} | ({"group": c} if c else {})
        for name in ("original", *table)
        for c in conditions
    }
    base = table[base_label] if reference else {}
    tables = {
        "scores.csv": [
            outputs.score_row(
                run, columns[_label(label, run.condition)], scores[run], trials.get(label)
            )
            | {
                f"relative_{f}": relative({run: scores[run]}, base, f).get(run)
                for f in CNR_FIGURES
                if base
            }
            for run in cohort.runs
            for label, scores in table.items()
        ],
        "summary.csv": outputs.summary_rows(summary, columns),
        "tests.csv": outputs.test_rows(tests, cohort),
    }
    results = sections.results_section(table, split=_by_condition)
    if reference:
        ratios = sections.relative_table(_by_condition(table), base, base_label)
        results = Section(results.title, [*results.blocks, ratios])
    shown_tests = [test for test in tests if test.figure in sections.MAIN_FIGURES]
    report = _report(
        cohort, table, results, shown_tests, {label: trials.get(label) for label in table}
    )
    return outputs.write_study(output, evaluation, report, tables, overwrite=options.overwrite)


def _label(method: str, condition: str) -> str:
    return f"{method}, {condition}" if condition else method


def _by_condition(table: Mapping[str, Scores]) -> dict[str, Scores]:
    """Give each group of the cohort table a row of its own."""
    conditions = sorted({run.condition for scores in table.values() for run in scores}) or [""]
    return {
        _label(method, condition): {
            run: s for run, s in scores.items() if run.condition == condition
        }
        for method, scores in table.items()
        for condition in conditions
    }


def _checked_folders(
    layers: Mapping[str, str | os.PathLike[str]], trials: Mapping[str, Trial]
) -> dict[str, Path]:
    folders = {name: Path(folder).expanduser().absolute() for name, folder in layers.items()}
    for name, folder in folders.items():
        if not name.strip() or len(name) > MAX_LABEL_LENGTH:
            raise InputError(f"Saved layers need a name of 1 to {MAX_LABEL_LENGTH} characters.")
        if name.strip().lower() in {*METHODS, *trials, "default", "original"}:
            raise InputError(f"The name {name!r} is taken; give the saved layers another.")
        if not folder.is_dir():
            raise InputError(f"The folder of the saved layers {name!r} does not exist.")
    if not (trials or folders):
        raise InputError("Name at least one method to compare.")
    return folders


def _pairs(labels: list[str], label: str | None) -> list[tuple[str, str]]:
    if label is None:
        return list(combinations(labels, 2))
    if label not in labels:
        raise InputError(f"The reference {label} is not among the methods to compare.")
    return [(other, label) for other in labels if other != label]


def _scores(
    evaluation: Evaluation, trials: Mapping[str, Trial], folders: Mapping[str, Path]
) -> dict[str, Scores]:
    runs = evaluation.cohort.runs
    planned: dict[str, Mapping[CohortRun, Trial | OwnLayers | Score]] = {
        **{label: dict.fromkeys(runs, trial) for label, trial in trials.items()},
        **{name: _own_layers(name, folder, evaluation.cohort) for name, folder in folders.items()},
    }
    wanted = [
        (m, c) for plan in planned.values() for m, c in plan.items() if not isinstance(c, Score)
    ]
    evaluation.evaluate("Separating", wanted, evaluation.cohort.examples)
    return evaluation.without_failed_runs(
        {
            label: {
                m: c if isinstance(c, Score) else evaluation.score(m, c) for m, c in plan.items()
            }
            for label, plan in planned.items()
        }
    )


def _own_layers(name: str, folder: Path, cohort: Cohort) -> dict[CohortRun, OwnLayers | Score]:
    """Each run's layers, or the failure that takes their place."""
    if not (found := find_own_layers(folder, cohort)):
        raise InputError(
            f"The folder of {name!r} holds layers for no run; it needs RUN/vessel.tif or RUN.tif, "
            "where RUN is a run's name, path or ID."
        )

    def layers_of(cohort_run: CohortRun) -> OwnLayers | Score:
        if (paths := found.get(cohort_run.run_id)) is None:
            return Score.failure("No saved vessel layer was found for this run.")
        try:
            return identify(paths, cohort_run.run_id)
        except (InputError, OSError) as error:
            return Score.failure(shareable_reason(error, *paths.values()))

    return {cohort_run: layers_of(cohort_run) for cohort_run in cohort.runs}


def _report(
    cohort: Cohort,
    table: Mapping[str, Scores],
    results: Section,
    tests: Sequence[PairedTest],
    trials: Mapping[str, Trial | None],
) -> Report:
    return Report(
        "Comparison of methods",
        cohort_sections.describe_cohort(cohort),
        [
            *cohort_sections.cohort_cautions(cohort),
            *sections.score_cautions(table),
            *(sections.test_cautions(tests, cohort) if tests else []),
        ],
        [
            results,
            sections.tests_section(tests, cohort),
            sections.examples_section(sections.vessel_galleries(table, cohort)),
            cohort_sections.runs_section(cohort, table),
            cohort_sections.method_section(cohort, trials),
        ],
    )
