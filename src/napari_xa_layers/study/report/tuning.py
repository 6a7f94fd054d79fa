"""The tables and the report of a tuning."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort
from napari_xa_layers.study.report import cohort_sections, outputs, sections
from napari_xa_layers.study.report.page import Block, Report, Section, Table, Text, counted
from napari_xa_layers.study.report.result import CsvRow
from napari_xa_layers.study.report.tuning_curves import stage_plots
from napari_xa_layers.study.scoring.evaluation import Evaluation
from napari_xa_layers.study.scoring.score import TITLES, VESSEL_MEASURES
from napari_xa_layers.study.scoring.statistics import (
    Scores,
    defined,
    on_common_runs,
    paired_tests,
    with_original,
)
from napari_xa_layers.study.scoring.trials import Trial, describe_parameters
from napari_xa_layers.study.search.search import Outcome

TUNING_FILES = (*outputs.COMMON_FILES, "folds.csv", "search.csv")

_CRITERION = "corrected_local_cnr"
_MEASURES = ("local_cnr", "global_cnr", "noise_cnr", "retention", _CRITERION)
_START, _LEFT_OUT, _FITTED = "untuned", "tuned, leave-one-out", "tuned on all runs"


@dataclass(frozen=True)
class Tuned:
    """One method's searches."""

    start: Trial
    #: On every run.
    final: Outcome
    #: By the patient or run that was left out; empty if there is only one.
    folds: dict[str, Outcome]
    file_name: str

    @property
    def varied(self) -> list[str]:
        return [name for s in self.final.stages for axis in s.stage.axes for name in axis.names]


#: A method's name, and which of its settings.
_Entry = tuple[str, str]


def describe_tuning(
    evaluation: Evaluation, tuned: Sequence[Tuned], reference: Trial | None, full_grid: bool
) -> tuple[Report, dict[str, list[CsvRow]]]:
    """Return the report, and the rows of each CSV file."""
    cohort = evaluation.cohort
    plans = dict(_plans(cohort, tuned, reference))
    label = {entry: ", ".join(entry) for entry in plans}
    table: dict[str, Scores] = {
        label[entry]: {
            cohort_run: evaluation.score(cohort_run, trial) for cohort_run, trial in plan.items()
        }
        for entry, plan in plans.items()
    }
    # Values on the runs that chose the settings are shown, but they are no evidence.
    unseen = {one.start.name: label[one.start.name, _LEFT_OUT] for one in tuned if one.folds}
    pairs = [(own, label[name, _START]) for name, own in unseen.items()]
    pairs += combinations(unseen.values(), 2)
    tests = [test for f in _MEASURES for test in paired_tests(table, pairs, f)]
    columns: dict[str, CsvRow] = {label[e]: {"method": e[0], "settings": e[1]} for e in plans}
    columns["original"] = {"method": "original", "settings": None}
    tables = {
        "scores.csv": [
            outputs.score_row(m, columns[label[entry]], table[label[entry]][m], plan[m])
            for m in cohort.runs
            for entry, plan in plans.items()
        ],
        "summary.csv": outputs.summary_rows(with_original(on_common_runs(table)), columns),
        "tests.csv": outputs.test_rows(tests, cohort),
        "folds.csv": [row for one in tuned for row in _fold_rows(one)],
        "search.csv": list(_search_rows(evaluation)),
    }
    rpca_cnr = defined(table.get(f"rpca, {_START}", {}), "local_cnr")
    rpca_mean = fmean(rpca_cnr.values()) if len(rpca_cnr) == len(cohort.runs) else None
    pictured = {label[e]: table[label[e]] for e in plans if e[1] != _LEFT_OUT}
    report = Report(
        f"Tuning of {', '.join(one.start.name for one in tuned)}",
        cohort_sections.describe_cohort(cohort),
        [
            *cohort_sections.cohort_cautions(cohort),
            *sections.score_cautions(table),
            *(caution for one in tuned for caution in _cautions(one, table)),
            *sections.test_cautions(tests, cohort),
        ],
        [
            _results(table, cohort),
            _chosen_settings(tuned),
            *([sections.tests_section(tests, cohort)] if tests else []),
            *(_search_section(one, rpca_mean, full_grid) for one in tuned),
            sections.examples_section(sections.vessel_galleries(pictured, cohort)),
            cohort_sections.runs_section(cohort, table),
            cohort_sections.method_section(
                cohort, {label[e]: plans[e][cohort.runs[0]] for e in plans if e[1] != _LEFT_OUT}
            ),
        ],
    )
    return report, tables


def _plans(
    cohort: Cohort, tuned: Sequence[Tuned], reference: Trial | None
) -> Iterator[tuple[_Entry, dict[CohortRun, Trial]]]:
    """Yield each row of the results, with the trial that gives its score on each run."""
    if reference:
        yield (reference.name, _START), dict.fromkeys(cohort.runs, reference)
    for one in tuned:
        name = one.start.name
        yield (name, _START), dict.fromkeys(cohort.runs, one.start)
        if one.folds:
            yield (name, _LEFT_OUT), {m: one.folds[m.group].chosen for m in cohort.runs}
        yield (name, _FITTED), dict.fromkeys(cohort.runs, one.final.chosen)


def _fold_rows(one: Tuned) -> list[CsvRow]:
    return [
        {"method": one.start.name, "left_out": fold}
        | {measure: outcome.best.means[measure] for measure in outcome.floors}
        | {f"{measure}_floor": floor for measure, floor in outcome.floors.items()}
        | outcome.chosen.parameters
        for fold, outcome in {"nothing": one.final, **one.folds}.items()
    ]


def _search_rows(evaluation: Evaluation) -> Iterator[CsvRow]:
    for trial in evaluation.trials():
        parameters = trial.parameters
        for cohort_run in evaluation.cohort.runs:
            score = evaluation.score(cohort_run, trial)
            yield (
                {"run": cohort_run.run_id, "patient": cohort_run.patient, "method": trial.name}
                | {measure: score[measure] for measure in VESSEL_MEASURES}
                | {"note": score.note, **parameters}
            )


def _cautions(one: Tuned, table: Mapping[str, Scores]) -> Iterator[str]:
    name = one.start.name
    for axis in (axis for stage in one.final.stages for axis in stage.axes_at_edge):
        yield (
            f"The best {axis.title} of {name} lies at the edge of the range that was searched, "
            f"{axis.values[0]:g} to {axis.values[-1]:g}. It is no optimum: the values keep "
            "changing up to there."
        )
    if not one.folds:
        yield (
            f"With one patient, nobody can be left out. The tuned values of {name} come from the "
            "runs that chose its settings, so they promise too much."
        )
        return
    if short := sum(not outcome.holds_floors for outcome in one.folds.values()):
        yield (
            f"In {short} of {counted(len(one.folds), 'fold')}, no setting of {name} met the limits "
            "on retention and erasing, and the nearest was taken."
        )
    before, after = (defined(table[f"{name}, {s}"], _CRITERION) for s in (_START, _LEFT_OUT))
    if after and fmean(after[cohort_run] - before[cohort_run] for cohort_run in after) <= 0:
        yield (
            f"On patients that it did not see, tuning does not raise the corrected CNR of {name}. "
            "Unless you need a higher retention, keep the untuned settings."
        )


def _results(table: Mapping[str, Scores], cohort: Cohort) -> Section:
    unit = "patient" if cohort.knows_every_patient else "patient (or run, where none is known)"
    explanation = (
        f"For the leave-one-out values, the whole search is repeated without each {unit} in turn, "
        "who is then scored with the settings found. These are the values to publish. Those "
        "tuned on all runs belong to the settings file, and are optimistic."
    )
    results = sections.results_section(table, [*sections.SHOWN_MEASURES, _CRITERION])
    if len(cohort.groups) < 2:
        return results
    return Section(results.title, [Text(explanation), *results.blocks])


def _chosen_settings(tuned: Sequence[Tuned]) -> Section:
    rows = [
        (one.start.name, _varied(one, one.start), _varied(one, one.final.chosen), one.file_name)
        for one in tuned
    ]
    caption = (
        "Load the file in the dock, or with xa-layers separate RUN --settings "
        f"{tuned[0].file_name}."
    )
    return Section("Settings", [Table(["", "Untuned", "Tuned", "File"], rows, caption, range(4))])


def _varied(one: Tuned, trial: Trial) -> str:
    return describe_parameters({name: trial.parameters[name] for name in one.varied})


def _search_section(one: Tuned, rpca_local_cnr: float | None, full_grid: bool) -> Section:
    final = one.final
    stages = [f"{s.stage.title} ({counted(len(s.tried), 'setting')})" for s in final.stages]
    floors = [f"{TITLES[measure].lower()} {floor:.3f}" for measure, floor in final.floors.items()]
    text = (
        f"{'Full grid' if full_grid else 'Coarse-to-fine'} search of {', then '.join(stages)}. "
        f"The worst means allowed: {', '.join(floors)}."
    )
    blocks: list[Block] = [Text(text)]
    blocks += [
        p for stage in final.stages for p in stage_plots(stage, final.floors, rpca_local_cnr)
    ]
    if one.folds:
        rows = [(fold, _varied(one, outcome.chosen)) for fold, outcome in one.folds.items()]
        caption = "Where the folds disagree, the cohort does not settle that parameter."
        folded = f"Show all {len(rows)} folds" if len(rows) > 10 else ""
        blocks.append(Table(["Left out", "Chosen"], rows, caption, (0, 1), folded))
    return Section(f"Search for {one.start.name}", blocks)
