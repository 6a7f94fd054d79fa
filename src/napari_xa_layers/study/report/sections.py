"""The parts of a report that show scores. A table of scores maps a label to each run's score."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from napari_xa_layers.core.arguments import argument
from napari_xa_layers.measurement.contrast.fidelity import erasing_words
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort
from napari_xa_layers.study.report.page import (
    Block,
    Gallery,
    Picture,
    Section,
    Table,
    Text,
    counted,
)
from napari_xa_layers.study.report.plots import box_plots
from napari_xa_layers.study.scoring.implants import GAP_MEASURES
from napari_xa_layers.study.scoring.score import (
    CNR_MEASURES,
    FIDELITY_MEASURES,
    TITLES,
    VESSEL_MEASURES,
    Score,
    limits_of,
)
from napari_xa_layers.study.scoring.statistics import (
    LEAST_FOR_INTERVAL,
    SIGNIFICANCE,
    Interval,
    PairedTest,
    Scores,
    Spread,
    defined,
    group_means,
    groups_needed,
    on_common_runs,
    over_patients,
    relative,
    with_original,
)

SHOWN_MEASURES = (*CNR_MEASURES, "noise_cnr", "retention", *FIDELITY_MEASURES)
#: Those that are plotted and tested.
MAIN_MEASURES = (*CNR_MEASURES, "noise_cnr", "retention", "stretches_lost")
NOTHING = "–"
_MOST_UNFOLDED_ROWS = 15


def number(measure: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return NOTHING
    digits = {"reconstruction_error": 3, "ms_per_frame": 1}.get(measure, 2)
    return f"{value:{sign if value else ''}z.{digits}f}".replace("-", "−")


def results_section(
    table: Mapping[str, Scores],
    measures: Sequence[str] = SHOWN_MEASURES,
    split: Callable[[Mapping[str, Scores]], Mapping[str, Scores]] = dict,
) -> Section:
    """Methods are set side by side on the same runs; what else they scored comes after."""
    whole = with_original(on_common_runs(table))
    count, most = len(whole["original"]), len(with_original(table)["original"])
    every, common = split(with_original(table)), split(whole)
    if count == most:
        return Section("Results", [*_summaries(every, measures), spread_plot(every)])
    apart = Text("Each method on all the runs that it scored. These rows are not comparable.")
    blocks: list[Block] = [apart, summary_table(every, measures)]
    if count:
        same = Text(f"On the {count} of {most} runs that the methods have in common.")
        blocks = [same, *_summaries(common, measures), spread_plot(common), *blocks]
    return Section("Results", blocks)


def _summaries(table: Mapping[str, Scores], measures: Sequence[str]) -> list[Block]:
    further = [*GAP_MEASURES, "noise_sd", "reconstruction_error", "ms_per_frame"]
    caption = (
        "Gaps are the share of an added vessel's stretches of which the layer gains under half: a "
        "thin one of 0.5 mm, a pale one of 3 mm with a quarter of the agent, and the throats of "
        "80 % stenoses. Saved layers cannot be tested this way. Time is that of one processor core."
    )
    return [summary_table(table, measures), replace(summary_table(table, further), caption=caption)]


def summary_table(table: Mapping[str, Scores], measures: Sequence[str]) -> Table:
    rows = []
    for label, scores in table.items():
        count = len(defined(scores, "local_cnr"))
        rows.append([label, str(count), *(_spread(f, defined(scores, f), count) for f in measures)])
    caption = (
        "The mean over patients, with its 95 % confidence interval or, for fewer than "
        f"{LEAST_FOR_INTERVAL}, with each patient's value. A run whose patient is not "
        "known counts as one. Local and global CNR compare a vessel with its background's "
        "anatomy, and noise CNR with the noise alone, so only noise CNR follows the dose. Erasing "
        "faint vessels raises any CNR, and amplifying a layer raises its retention. Neither "
        "improves Lost, Width kept or Noise left: a plain "
        "subtraction loses no stretch, keeps widths near 0.9 and leaves 1 of the noise."
    )
    return Table(
        ["", "Runs", *(TITLES[measure] for measure in measures)], rows, caption, holds_results=True
    )


def relative_table(table: Mapping[str, Scores], reference: Scores, name: str) -> Table:
    measures = (*CNR_MEASURES, "noise_cnr")
    rows = [
        [
            label,
            *(_spread(f, values := relative(scores, reference, f), len(values)) for f in measures),
        ]
        for label, scores in table.items()
    ]
    caption = f"Each run's CNR as a multiple of that of {name}, as in Fig. 7 of Ma et al."
    return Table(
        [f"Relative to {name}", *(TITLES[measure] for measure in measures)],
        rows,
        caption,
        holds_results=True,
    )


def _spread(measure: str, values: Mapping[CohortRun, float], run_count: int) -> str:
    spread = over_patients(values)
    text = number(measure, spread.mean) + _interval(measure, spread.interval(limits_of(measure)))
    if 1 < spread.count < LEAST_FOR_INTERVAL:
        each = (number(measure, mean) for _, mean in sorted(group_means(values).items()))
        text += f"\n({'; '.join(each)})"
    return text if len(values) in (0, run_count) else f"{text}, n = {len(values)}"


def _interval(measure: str, interval: Interval) -> str:
    low, high = (number(measure, end) for end in interval)
    return "" if interval[0] is None else f"\n({low}\N{NBSP}to\N{NBSP}{high})"


def spread_plot(table: Mapping[str, Scores], measures: Sequence[str] = MAIN_MEASURES) -> Block:
    panels = {
        TITLES[measure]: {
            label: {run.run_id: round(value, 6) for run, value in defined(scores, measure).items()}
            for label, scores in table.items()
        }
        for measure in measures
    }
    caption = (
        "Each dot is a run, and a line joins its values. Boxes show the median and the quartiles "
        f"of {LEAST_FOR_INTERVAL} or more runs."
    )
    return box_plots(panels, caption)


def tests_section(tests: Sequence[PairedTest], cohort: Cohort) -> Section:
    """A row for each pair, with its mean difference and corrected p for each measure."""
    title, is_known = "Paired tests", cohort.knows_every_patient
    if not tests:
        return Section(title, [Text("There is only one method, so there is nothing to test.")])
    by_pair = defaultdict(list)
    for test in tests:
        by_pair[test.first, test.second].append(test)
    measures = dict.fromkeys(test.measure for test in tests)
    rows = [
        [*pair, str(own[0].group_count), *(c for t in own for c in _test_cells(t, is_known))]
        for pair, own in by_pair.items()
    ]
    columns = [name for measure in measures for name in (f"Δ\N{NBSP}{TITLES[measure]}", "p (Holm)")]
    unit = "each patient's mean" if is_known else "each patient's mean, or each run without one"
    method = (
        f"Two-sided Wilcoxon signed-rank tests on {unit}, over the runs that both sides scored. "
        "Each p is corrected by Holm's method for all pairs tested on that measure."
    )
    caption = (
        f"Δ is the mean of A − B over the n {'patients' if is_known else 'observations'}, with its "
        f"95 % confidence interval if n is {LEAST_FOR_INTERVAL} or more. "
        + (f"* marks p < {SIGNIFICANCE}. " if is_known else "")
        + f"{NOTHING} means no test: the values are equal or missing, or n is 1. tests.csv also "
        "has the uncorrected p."
    )
    folded = f"Show all {len(rows)} pairs" if len(rows) > _MOST_UNFOLDED_ROWS else ""
    table = Table(["A", "B", "n", *columns], rows, caption, (0, 1), folded, holds_results=True)
    return Section(title, [Text(method), *map(Text, test_cautions(tests, cohort)), table])


def _test_cells(test: PairedTest, marks_significance: bool) -> tuple[str, str]:
    difference = number(test.measure, test.mean_difference, "+") + _interval(
        test.measure, test.interval
    )
    if test.p_holm is None:
        return difference, NOTHING
    digits = 4 if round(test.p_holm, 3) == SIGNIFICANCE else 3
    p = "< 0.001" if test.p_holm < 0.001 else f"{test.p_holm:.{digits}f}"
    return difference, f"{p} *" if marks_significance and test.p_holm < SIGNIFICANCE else p


def test_cautions(tests: Sequence[PairedTest], cohort: Cohort) -> list[str]:
    """Say where a p would mislead."""
    cautions = []
    if unknown := sum(cohort_run.patient is None for cohort_run in cohort.runs):
        cautions.append(
            f"The patient is not known for {unknown} of {counted(len(cohort.runs), 'run')}, so "
            "each of these counts as a patient of its own. If any share a patient, the statistics "
            f"overstate the evidence; name the patients in a table ({argument('cohort')})."
        )
    family = sum(test.p is not None and test.measure == "local_cnr" for test in tests)
    most, needed = max((test.group_count for test in tests), default=0), groups_needed(family or 1)
    if tests and most < needed:
        cautions.append(
            f"With {counted(most, 'run' if unknown else 'patient')}, no test can reach "
            f"p < {SIGNIFICANCE}, however large the difference: {counted(family or 1, 'pair')} "
            f"would need at least {needed} patients. A high p here does not show that methods are "
            "equal."
        )
    return cautions


def picture_of(score: Score, image: str, label: str) -> list[Picture]:
    """The example frame of one image with the run's values, if there is one."""
    if image not in score.pictures:
        return []
    prefix = "" if image == "vessel" else f"{image}_"
    detail = f"local CNR {number('', score[prefix + 'local_cnr'])}"
    if image == "vessel":
        detail += f", retention {number('', score['retention'])}"
    return [Picture(score.pictures[image], label, detail)]


def vessel_galleries(table: Mapping[str, Scores], cohort: Cohort) -> list[Gallery]:
    """For each example run, the frame and every label's vessel layer."""
    galleries = []
    for cohort_run in cohort.runs:
        shown = {
            label: s[cohort_run]
            for label, s in table.items()
            if cohort_run in s and s[cohort_run].pictures
        }
        if shown:
            first = next(iter(shown.values()))
            pictures = picture_of(first, "original", "original")
            pictures += [p for label, s in shown.items() for p in picture_of(s, "vessel", label)]
            galleries.append(Gallery(example_title(cohort_run.run_id, first), pictures))
    return galleries


def example_title(run_id: str, score: Score) -> str:
    return f"{run_id}, frame {score['example_frame']:.0f}"


def examples_section(galleries: Sequence[Gallery]) -> Section:
    explanation = (
        "The runs are chosen by their IDs, not by their results. A run's vessel layers share one "
        "grey scale, so a vessel that is erased looks faint. The values are the run's means. "
        "Burnt-in text is blanked where it was found; check the pictures before you share them."
    )
    return Section("Example frames", [Text(explanation), *galleries])


def score_cautions(table: Mapping[str, Scores]) -> list[str]:
    """Warn of missing values, an inverted sign, erased vessels and frames in the warm-up."""
    cautions, early = [], []
    for label, scores in table.items():
        if missing := [score.note for score in scores.values() if score["local_cnr"] is None]:
            cautions.append(
                f"{label} has no CNR on {len(missing)} of {counted(len(scores), 'run')}. "
                f"{Counter(missing).most_common(1)[0][0]} All reasons are under Runs."
            )
        if inverted := sum(value < 0 for value in defined(scores, "retention").values()):
            cautions.append(
                f"{label} has a negative retention on {counted(inverted, 'run')}: its vessels "
                "have the opposite sign to the frame's."
            )
        if words := erasing_words(
            {f: Spread.of(defined(scores, f).values()).mean for f in VESSEL_MEASURES}
        ):
            cautions.append(f"{label}: {words}.")
        early += [m for m, count in defined(scores, "frames_in_warm_up").items() if count]
    if early:
        cautions.append(
            f"In {counted(len(set(early)), 'run')}, annotated frames lie among the first, where a "
            "method is still learning the background. They are left out for every method, "
            "unless the run has no others; see frames_in_warm_up in scores.csv."
        )
    return cautions
