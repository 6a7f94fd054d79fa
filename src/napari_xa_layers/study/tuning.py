"""Tuning methods on a cohort, with values from patients that the tuning never saw."""

import os
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Unpack

from napari_xa_layers.core.arguments import argument
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.study.cohort.run_source import RunsLike
from napari_xa_layers.study.report import outputs
from napari_xa_layers.study.report.result import StudyResult
from napari_xa_layers.study.report.tuning import TUNING_FILES, Tuned, describe_tuning
from napari_xa_layers.study.scoring.evaluation import (
    Evaluation,
    StudyArguments,
    open_evaluation,
    options_of,
)
from napari_xa_layers.study.scoring.trials import MethodLike, Trial, trial_for
from napari_xa_layers.study.search.search import NEEDED_MEASURES, Outcome, Search
from napari_xa_layers.study.search.space import Stage, follows_the_paper, stages_for

#: The fold that leaves nothing out, and gives the settings file.
_EVERY_RUN = ""


def tune(
    folder: RunsLike,
    output: str | os.PathLike[str],
    methods: Sequence[MethodLike] = ("default",),
    *,
    parameters: Sequence[str] | None = None,
    min_retention: float | None = None,
    full_grid: bool = False,
    **arguments: Unpack[StudyArguments],
) -> StudyResult:
    """Find each method's best settings for a folder of annotated runs, and write them.

    Parameters
    ----------
    folder : str, Path or list
        A folder of runs, or a list of paths, runs and cases. A run's `centrelines` folder outranks
        what was marked in the dock; a case brings its own marks.
    output : str or Path
        The folder to write into. An interrupted study resumes from it.
    methods : list
        Names, or settings to start from. The eight methods of Ma et al. 2017 get their search.
    parameters : list of str, optional
        Vary only these, one after the other.
    min_retention : float, optional
        The lowest mean retention to accept; by default, 0.02 below that of the untuned settings.
    full_grid : bool
        Try every value, in place of refining a coarse grid.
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
    >>> result = study.tune(
    ...     runs, "tuning", ["ms"], parameters=["median_frames"], spacing_mm=1.5, workers=0
    ... )
    >>> result.to_dataframe()["settings"].unique().tolist()
    ['untuned', 'tuned, leave-one-out', 'tuned on all runs']
    """
    output, options = Path(output).expanduser(), options_of(**arguments)
    asked = [trial_for(method) for method in methods]
    if any(trial.function for trial in asked):
        raise InputError("A function cannot be tuned; compare several versions of it instead.")
    # The outcome is one method's settings for all runs, so `default` is the usual method here.
    starts = list(dict.fromkeys(Trial.of(trial.method.name, trial.parameters) for trial in asked))
    if not starts or len({start.name for start in starts}) < len(starts):
        raise InputError("Name one or more methods to tune, each of them once.")
    if min_retention is not None and not 0 <= min_retention <= 1:
        raise InputError(f"The floor on retention must lie from 0 to 1, not {min_retention:g}.")
    stages = {start: stages_for(start, parameters) for start in starts}
    files = {s: "settings.json" if len(starts) == 1 else f"settings-{s.name}.json" for s in starts}
    is_paper = any(follows_the_paper(start.method, parameters) for start in starts)
    reference = Trial.of("rpca") if is_paper and "rpca" not in {s.name for s in starts} else None
    names = [*TUNING_FILES, *files.values()]
    with open_evaluation(folder, output, names, options, starts) as evaluation:
        _score_starts(evaluation, starts, reference)
        outcomes = _search(evaluation, stages, min_retention, full_grid)
        tuned = [_tuned(start, outcomes[start], files[start]) for start in starts]
        shown = [trial for one in tuned for trial in (one.start, one.final.chosen)]
        examples = evaluation.cohort.examples
        evaluation.evaluate("Example frames", [(m, t) for m in examples for t in shown], examples)
    report, tables = describe_tuning(evaluation, tuned, reference, full_grid)
    settings = {one.file_name: _settings_file(one.final.chosen) for one in tuned}
    return outputs.write_study(
        output, evaluation, report, tables, settings, overwrite=options.overwrite
    )


def _score_starts(evaluation: Evaluation, starts: list[Trial], reference: Trial | None) -> None:
    """Score where the searches begin, and leave out the runs on which that cannot be done."""
    runs, trials = evaluation.cohort.runs, [*starts, *filter(None, [reference])]
    evaluation.evaluate(
        "Starting settings", [(m, t) for m in runs for t in trials], evaluation.cohort.examples
    )
    reasons = {
        cohort_run.run_id: score.note or "Its vessels have no contrast."
        for cohort_run in runs
        for start in starts
        if not (score := evaluation.score(cohort_run, start)).values.keys() >= NEEDED_MEASURES
    }
    evaluation.cohort = evaluation.cohort.without(reasons)


def _search(
    evaluation: Evaluation,
    stages: Mapping[Trial, list[Stage]],
    min_retention: float | None,
    full_grid: bool,
) -> dict[Trial, dict[str, Outcome]]:
    """Advance the searches of all folds in step, so that a trial that several want runs once."""
    runs, groups = evaluation.cohort.runs, evaluation.cohort.groups
    searches = {
        (start, fold): Search(
            start,
            stages[start],
            [cohort_run for cohort_run in runs if cohort_run.group != fold],
            evaluation.score,
            min_retention,
            full_grid,
        ).steps()
        for start in stages
        for fold in (_EVERY_RUN, *(groups if len(groups) > 1 else ()))
    }
    outcomes: dict[Trial, dict[str, Outcome]] = {start: {} for start in stages}
    for round_number in count(1):
        wanted: dict[Trial, None] = {}
        for (start, fold), steps in list(searches.items()):
            try:
                wanted |= dict.fromkeys(next(steps))
            except StopIteration as end:
                outcomes[start][fold] = end.value
                del searches[start, fold]
        if not searches:
            break
        evaluation.evaluate(f"Search, round {round_number}", [(m, t) for m in runs for t in wanted])
    return outcomes


def _tuned(start: Trial, outcomes: dict[str, Outcome], file_name: str) -> Tuned:
    final = outcomes[_EVERY_RUN]
    if not final.holds_floors:
        raise InputError(
            f"No setting of {start.name} holds a floor of {final.floors['retention']:g} on "
            f"retention; the nearest has {final.best.means['retention']:.3f}, so lower "
            f"{argument('min_retention')}."
        )
    folds = {fold: outcomes[fold] for fold in sorted(outcomes) if fold != _EVERY_RUN}
    return Tuned(start, final, folds, file_name)


def _settings_file(trial: Trial) -> str:
    choice = MethodChoice(method=trial.name, parameters=trial.parameters)
    return choice.model_dump_json(indent=2) + "\n"
