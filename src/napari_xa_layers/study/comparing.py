"""Comparing methods on a cohort."""

import os
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Unpack

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.read.names import shareable_reason
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort
from napari_xa_layers.study.cohort.own_layers import OwnLayers, find_own_layers, identify
from napari_xa_layers.study.cohort.run_source import RunsLike
from napari_xa_layers.study.report import cohort_sections, outputs, sections
from napari_xa_layers.study.report.page import Report, Section
from napari_xa_layers.study.report.result import CsvRow, StudyResult
from napari_xa_layers.study.scoring.evaluation import (
    Evaluation,
    StudyArguments,
    open_evaluation,
    options_of,
)
from napari_xa_layers.study.scoring.score import CNR_MEASURES, Score
from napari_xa_layers.study.scoring.statistics import (
    PairedTest,
    Scores,
    on_common_runs,
    paired_tests,
    relative,
    with_original,
)
from napari_xa_layers.study.scoring.trials import MethodLike, Trial, check_own_name, trial_for
from napari_xa_layers.study.scoring.user_function import Function

DEFAULT_METHODS = ("default", "sw-cf", "mc-ms", "ms")


def compare(
    folder: RunsLike,
    output: str | os.PathLike[str],
    methods: Sequence[MethodLike] | Mapping[str, Function | str] = DEFAULT_METHODS,
    *,
    layers: Mapping[str, str | os.PathLike[str]] | None = None,
    reference: MethodLike | None = None,
    **arguments: Unpack[StudyArguments],
) -> StudyResult:
    """Score methods on every annotated run in a folder, and write the tables and the report.

    Parameters
    ----------
    folder : str, Path or list
        A folder of runs, or a list of paths, runs and cases. A run's `centrelines` folder outranks
        what was marked in the dock; a case brings its own marks.
    output : str or Path
        The folder to write into. An interrupted study resumes from it.
    methods : list
        Each is a name such as "sw-cf" or "sw-cf:rank=8", a settings file, a function, or a
        (name, function) pair. A function gets a run's frames as a (T, Y, X) float32 array with a
        dark agent. It returns the vessel layer in that shape, with vessels negative.
    layers : dict, optional
        Folders of saved layers, by the name of the method that made them.
    reference : str or function, optional
        Test the others against this method alone, and give their CNR relative to it. That needs
        fewer patients than testing all pairs.
    **arguments
        `spacing_mm`, `frames_per_s`, `cohort`, `workers`, `overwrite` and `options`, which
        `study.StudyArguments` explains.

    Returns
    -------
    StudyResult
        With `to_dataframe()`, `to_latex()` and `plot()`.

    Examples
    --------
    >>> from napari_xa_layers import study
    >>> runs = study.write_example_runs("runs", count=2)
    >>> def minus_first(frames):
    ...     return frames - frames[0]
    >>> result = study.compare(runs, "comparison", ["ms", minus_first], spacing_mm=1.5, workers=0)
    >>> result.to_dataframe()["method"].tolist()
    ['ms', 'minus_first', 'ms', 'minus_first']
    """
    output, options = Path(output).expanduser(), options_of(**arguments)
    listed = _listed(methods)
    asked = [trial_for(method) for method in listed]
    folders = {name: Path(path).expanduser().absolute() for name, path in (layers or {}).items()}
    _check_methods(asked, folders)
    base_method = None if reference is None else _reference(reference, listed, asked, folders)
    if options.workers.count != 0:
        asked = [trial.for_workers() for trial in asked]
    with open_evaluation(
        folder, output, outputs.COMMON_FILES, options, asked, [*folders.values()]
    ) as evaluation:
        defaults = evaluation.cohort.defaults
        trials = {t.label: t for t in (trial.settled(*defaults) for trial in asked)}
        base = (
            base_method.settled(*defaults).label if isinstance(base_method, Trial) else base_method
        )
        pairs = _pairs([*trials, *folders], base)
        table = _scores(evaluation, trials, folders)
    report, tables = _describe(evaluation.cohort, table, trials, pairs, base)
    return outputs.write_study(output, evaluation, report, tables, overwrite=options.overwrite)


def _describe(
    cohort: Cohort,
    table: Mapping[str, Scores],
    trials: Mapping[str, Trial],
    pairs: list[tuple[str, str]],
    reference: str | None,
) -> tuple[Report, dict[str, list[CsvRow]]]:
    """Return the report, and the rows of each CSV file."""
    measures = (*sections.MAIN_MEASURES, "reconstruction_error")
    summary = _by_condition(with_original(on_common_runs(table)))
    conditions = sorted({run.condition for run in cohort.runs})
    pairs = [(_label(a, c), _label(b, c)) for c in conditions for a, b in pairs]
    pairs += [
        (_label(m, a), _label(m, b))
        for m in ("original", *table)
        for a, b in combinations(conditions, 2)
    ]
    tested = _by_condition(with_original(table))
    tests = [test for measure in measures for test in paired_tests(tested, pairs, measure)]
    columns = {
        _label(name, c): {"method": name} | ({"group": c} if c else {})
        for name in ("original", *table)
        for c in conditions
    }
    base = table[reference] if reference else {}
    tables = {
        "scores.csv": [
            outputs.score_row(
                run, columns[_label(label, run.condition)], scores[run], trials.get(label)
            )
            | {
                f"relative_{f}": relative({run: scores[run]}, base, f).get(run)
                for f in CNR_MEASURES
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
        ratios = sections.relative_table(_by_condition(table), base, reference)
        results = Section(results.title, [*results.blocks, ratios])
    shown_tests = [test for test in tests if test.measure in sections.MAIN_MEASURES]
    report = _report(
        cohort, table, results, shown_tests, {label: trials.get(label) for label in table}
    )
    return report, tables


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


def _listed(methods: Sequence[MethodLike] | Mapping[str, Function | str]) -> list[MethodLike]:
    if isinstance(methods, Mapping):
        return list(methods.items())
    return [methods] if callable(methods) or isinstance(methods, str) else list(methods)


def _check_methods(trials: Sequence[Trial], folders: Mapping[str, Path]) -> None:
    if not (trials or folders):
        raise InputError("Name at least one method to compare.")
    labels = [*(trial.label for trial in trials), *folders]
    for name in [*(trial.name for trial in trials if trial.function), *folders]:
        check_own_name(name)
        if labels.count(name) > 1:
            raise InputError(
                f"Two methods are called {name!r}; give each function as (name, function)."
            )
    for name, folder in folders.items():
        if not folder.is_dir():
            raise InputError(f"The folder of the saved layers {name!r} does not exist.")


def _reference(
    reference: MethodLike,
    listed: Sequence[MethodLike],
    trials: Sequence[Trial],
    folders: Mapping[str, Path],
) -> Trial | str:
    """Return the reference's trial, or the name of its saved layers."""
    if isinstance(reference, str) and reference in folders:
        return reference
    for method, trial in zip(listed, trials, strict=True):
        if trial.function and reference in (method if isinstance(method, tuple) else [trial.name]):
            return trial
    return trial_for(reference)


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
