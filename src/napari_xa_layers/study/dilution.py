"""How much of a lower dose of contrast agent the vessel layer makes up for."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from napari_xa_layers.core.chart import Chart
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.separation.low_contrast import Simulation
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort
from napari_xa_layers.study.cohort.run_source import RunsLike
from napari_xa_layers.study.report import cohort_sections, outputs, sections
from napari_xa_layers.study.report.page import Block, Gallery, Plot, Report, Section, Text
from napari_xa_layers.study.report.plots import Estimate, curve_with_intervals, curves
from napari_xa_layers.study.report.result import CsvRow, StudyResult
from napari_xa_layers.study.scoring.evaluation import (
    Evaluation,
    StudyArguments,
    open_evaluation,
    options_of,
)
from napari_xa_layers.study.scoring.score import (
    CNR_MEASURES,
    TITLES,
    Score,
    enhanced_name,
    limits_of,
)
from napari_xa_layers.study.scoring.statistics import (
    LEAST_FOR_INTERVAL,
    PairedTest,
    Scores,
    defined,
    on_common_runs,
    over_patients,
    paired_tests,
)
from napari_xa_layers.study.scoring.trials import MethodLike, Trial, trial_for

DEFAULT_ALPHAS = (0.5,)
DEFAULT_BETAS = (1.0, 2.0)
_MEASURES = (*CNR_MEASURES, "noise_cnr", "retention", "contrast_left")
_SIMULATIONS = {
    "dilution": "A share α is simulated by raising the vessels' transmission to the power of α. "
    "The noise that fades with the agent is replaced by noise from beside the vessels.",
    "paper": "A share α is simulated as in the paper: α · vessel + static + breathing, with the "
    "layers of rpca. That also removes noise and leaves part of each vessel undiluted, so it "
    "overstates the CNR at a low dose.",
}


@dataclass(frozen=True)
class _Dose:
    """A real concentration, a simulated share of it, both, or neither."""

    concentration: float | None
    alpha: float | None

    @property
    def label(self) -> str:
        real = [] if self.concentration is None else [f"concentration {self.concentration:.10g}"]
        simulated = [] if self.alpha is None else [f"α {self.alpha:.10g}"]
        return ", ".join(real + simulated) or "as acquired"

    @property
    def amount(self) -> float:
        return (1.0 if self.concentration is None else self.concentration) * (self.alpha or 1.0)


@dataclass(frozen=True)
class _View:
    """The frame, its vessel layer, or frame + β · vessel."""

    layer: str
    beta: float | None = None

    @property
    def image(self) -> str:
        return self.layer if self.beta is None else enhanced_name(self.beta)

    @property
    def label(self) -> str:
        return self.layer if self.beta is None else f"enhanced, β {self.beta:.10g}"

    def of(self, score: Score) -> Score:
        return score if self.layer == "vessel" else score.of_image(self.image)


def low_contrast(
    folder: RunsLike,
    output: str | os.PathLike[str],
    method: MethodLike = "default",
    *,
    alphas: Sequence[float] | None = None,
    betas: Sequence[float] = DEFAULT_BETAS,
    simulation: Simulation = "dilution",
    **arguments: Unpack[StudyArguments],
) -> StudyResult:
    """Measure frames, vessel layers and enhanced views at lower doses of contrast agent.

    Parameters
    ----------
    folder : str, Path or list
        A folder of runs, or a list of paths, runs and cases. A run's `centrelines` folder outranks
        what was marked in the dock; a case brings its own marks.
    output : str or Path
        The folder to write into. An interrupted study resumes from it.
    method : str, Path or function
        One method, in any form that `compare` takes.
    alphas : list of float, optional
        Shares of the agent to simulate. The default is 0.5, or none if the cohort table gives real
        concentrations. The runs as acquired are always measured too.
    betas : list of float
        Weights of the enhanced view, frame + β · vessel.
    simulation : "dilution" or "paper"
        The first makes whole vessels paler and keeps the noise. The second is the formula of
        Ma et al. 2017, which also removes noise.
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
    >>> result = study.low_contrast(runs, "diluted", "ms", betas=[2], spacing_mm=1.5, workers=0)
    >>> result.to_dataframe().query("alpha == 0.5")["layer"].unique().tolist()
    ['original', 'vessel', 'enhanced']
    """
    output, options = Path(output).expanduser(), options_of(**arguments)
    if not all(0 < alpha <= 1 for alpha in alphas or ()):
        raise InputError("Each share of contrast agent α must lie above 0, up to 1.")
    if not all(0 < beta < math.inf for beta in betas):
        raise InputError("Each weight β must be a number above 0.")
    trial = replace(
        trial_for(method),
        betas=tuple(sorted(set(map(float, betas)))),
        with_implants=False,
        simulation=simulation,
    )
    if options.workers.count != 0:
        trial = trial.for_workers()
    with open_evaluation(folder, output, outputs.COMMON_FILES, options, [trial]) as evaluation:
        trial = trial.settled(*evaluation.cohort.defaults)
        doses = _scores(evaluation, trial, alphas)
    report, tables = _describe(evaluation.cohort, trial, doses)
    return outputs.write_study(output, evaluation, report, tables, overwrite=options.overwrite)


def _describe(
    cohort: Cohort, trial: Trial, doses: Mapping[_Dose, Scores]
) -> tuple[Report, dict[str, list[CsvRow]]]:
    """Return the report, and the rows of each CSV file."""
    views = [_View("original"), _View("vessel"), *(_View("enhanced", b) for b in trial.betas)]
    labels = {(dose, view): f"{dose.label}: {view.label}" for dose in doses for view in views}
    table: dict[str, Scores] = {
        label: {cohort_run: view.of(score) for cohort_run, score in doses[dose].items()}
        for (dose, view), label in labels.items()
    }
    columns: dict[str, CsvRow] = {
        label: {"method": trial.name, "concentration": dose.concentration, "alpha": dose.alpha}
        | {"layer": view.layer, "beta": view.beta}
        for (dose, view), label in labels.items()
    }
    pairs = [(labels[dose, view], labels[dose, views[0]]) for dose in doses for view in views[1:]]
    tests = [test for measure in CNR_MEASURES for test in paired_tests(table, pairs, measure)]
    # Simulated doses share their runs, and are shown on the same ones; real doses cannot.
    summary = table if _is_dilution_series(cohort) else on_common_runs(table)
    tables = {
        "scores.csv": [
            outputs.score_row(cohort_run, columns[label], scores[cohort_run], trial)
            for cohort_run in cohort.runs
            for label, scores in table.items()
            if cohort_run in scores
        ],
        "summary.csv": outputs.summary_rows(summary, columns),
        "tests.csv": outputs.test_rows(tests, cohort),
    }
    plot = _dose_curves({key: summary[label] for key, label in labels.items()}, cohort)
    return _report(cohort, trial, doses, views, summary, tests, plot), tables


def _is_dilution_series(cohort: Cohort) -> bool:
    return any(cohort_run.concentration is not None for cohort_run in cohort.runs)


def _scores(
    evaluation: Evaluation, trial: Trial, alphas: Sequence[float] | None
) -> dict[_Dose, Scores]:
    """Return each dose's scores, from the highest dose down."""
    examples = evaluation.cohort.examples
    if is_real := _is_dilution_series(evaluation.cohort):
        unlisted = [m.run_id for m in evaluation.cohort.runs if m.concentration is None]
        reason = "The cohort table gives no concentration for it."
        evaluation.cohort = evaluation.cohort.without(dict.fromkeys(unlisted, reason))
        examples = list({m.concentration: m for m in reversed(evaluation.cohort.runs)}.values())
    if alphas is None:
        alphas = () if is_real else DEFAULT_ALPHAS
    runs = evaluation.cohort.runs
    trials = {alpha: replace(trial, alpha=alpha) for alpha in (None, *map(float, alphas))}
    evaluation.evaluate("Separating", [(m, t) for m in runs for t in trials.values()], examples)
    by_alpha = {alpha: {m: evaluation.score(m, t) for m in runs} for alpha, t in trials.items()}
    doses: dict[_Dose, dict[CohortRun, Score]] = defaultdict(dict)
    for alpha, scores in evaluation.without_failed_runs(by_alpha).items():
        for cohort_run, score in scores.items():
            doses[_Dose(cohort_run.concentration, alpha)][cohort_run] = score
    return {dose: doses[dose] for dose in sorted(doses, key=lambda dose: -dose.amount)}


def _dose_curves(table: Mapping[tuple[_Dose, _View], Scores], cohort: Cohort) -> Plot:
    x_label = "Concentration" if _is_dilution_series(cohort) else "Share of the contrast agent"
    charts = []
    for measure in (*CNR_MEASURES, "noise_cnr"):
        lines: dict[str, list[Estimate]] = defaultdict(list)
        for (dose, view), scores in table.items():
            if values := defined(scores, measure):
                spread = over_patients(values)
                low, high = spread.interval(limits_of(measure))
                lines[view.label].append((dose.amount, spread.mean or 0.0, low, high))
        ticks = {dose.amount: f"{dose.amount:.4g}" for dose, _ in table}
        drawn = [curve_with_intervals(label, points) for label, points in lines.items()]
        charts.append(Chart(x_label, TITLES[measure], drawn, ticks=ticks))
    caption = (
        "Means over the patients at each dose, with 95 % confidence intervals where there are "
        f"{LEAST_FOR_INTERVAL} or more."
    )
    return curves(charts, caption)


def _galleries(doses: Mapping[_Dose, Scores], views: Sequence[_View]) -> Iterator[Gallery]:
    shown = [(m, d, s) for d, scores in doses.items() for m, s in scores.items() if s.pictures]
    for cohort_run, dose, score in sorted(
        shown, key=lambda one: (-(one[0].concentration or 0), one[0].run_id)
    ):
        pictures = [p for view in views for p in sections.picture_of(score, view.image, view.label)]
        yield Gallery(f"{sections.example_title(cohort_run.run_id, score)}: {dose.label}", pictures)


def _report(
    cohort: Cohort,
    trial: Trial,
    doses: Mapping[_Dose, Scores],
    views: Sequence[_View],
    summary: Mapping[str, Scores],
    tests: Sequence[PairedTest],
    plot: Plot,
) -> Report:
    explanation = f"Each run is separated with {trial.label}, and enhanced as frame + β · vessel."
    if any(dose.alpha for dose in doses):
        explanation += (
            f" {_SIMULATIONS[trial.simulation]} Contrast left is the share of the frames' local "
            "contrast that really remains. Retention is relative to the simulated frame."
        )
    by_dose = {dose.label: scores for dose, scores in doses.items()}
    results: list[Block] = [
        Text(explanation),
        sections.summary_table(summary, _MEASURES),
        plot,
        sections.spread_plot(summary, _MEASURES),
    ]
    return Report(
        "Less contrast agent",
        cohort_sections.describe_cohort(cohort),
        [
            *cohort_sections.cohort_cautions(cohort),
            *sections.score_cautions(by_dose),
            *sections.test_cautions(tests, cohort),
        ],
        [
            Section("Results", results),
            sections.tests_section(tests, cohort),
            sections.examples_section(list(_galleries(doses, views))),
            cohort_sections.runs_section(cohort, by_dose),
            cohort_sections.method_section(cohort, {trial.label: trial}),
        ],
    )
