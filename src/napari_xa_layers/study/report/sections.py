"""The parts of a report that show scores. A table of scores maps a label to each run's score."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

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
from napari_xa_layers.study.scoring.score import CNR_FIGURES, TITLES, Score
from napari_xa_layers.study.scoring.statistics import (
    SIGNIFICANCE,
    PairedTest,
    Scores,
    Spread,
    defined,
    groups_needed,
    on_common_runs,
    with_original,
)

SHOWN_FIGURES = (*CNR_FIGURES, "retention", "reconstruction_error")
NOTHING = "–"
_MOST_UNFOLDED_ROWS = 15


def number(figure: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return NOTHING
    digits = {"reconstruction_error": 3, "ms_per_frame": 1}.get(figure, 2)
    return f"{value:{sign if value else ''}z.{digits}f}".replace("-", "−")


def results_section(table: Mapping[str, Scores], figures: Sequence[str] = SHOWN_FIGURES) -> Section:
    """Methods are set side by side on the same runs; what else they scored comes after."""
    every, common = with_original(table), with_original(on_common_runs(table))
    count, most = len(common["original"]), len(every["original"])
    if count == most:
        return Section("Results", [summary_table(every, figures), spread_plot(every)])
    apart = Text("Each method on all the runs that it scored. These rows are not comparable.")
    blocks: list[Block] = [apart, summary_table(every, figures)]
    if count:
        same = Text(f"On the {count} of {most} runs that the methods have in common.")
        blocks = [same, summary_table(common, figures), spread_plot(common), *blocks]
    return Section("Results", blocks)


def summary_table(table: Mapping[str, Scores], figures: Sequence[str]) -> Table:
    """Mean ± SD over runs, with the time per frame."""
    figures, rows = [*figures, "ms_per_frame"], []
    for label, scores in table.items():
        count = len(defined(scores, "local_cnr"))
        cells = [_spread(f, Spread.of(defined(scores, f).values()), count) for f in figures]
        rows.append([label, str(count), *cells])
    header = ["", "Runs", *(TITLES[figure] for figure in figures)]
    caption = (
        "Mean ± SD over runs. CNR alone rewards erasing vessels, so read it with retention: the "
        "share of the frame's vessel contrast that the vessel layer keeps. Time is that of one "
        "processor core."
    )
    return Table(header, rows, caption)


def _spread(figure: str, spread: Spread, run_count: int) -> str:
    text = number(figure, spread.mean)
    if spread.sd is not None:
        text += f" ± {number(figure, spread.sd)}"
    return text if spread.count in (0, run_count) else f"{text} (n = {spread.count})"


def spread_plot(table: Mapping[str, Scores], figures: Sequence[str] = SHOWN_FIGURES) -> Block:
    panels = {
        TITLES[figure]: {
            label: [round(value, 6) for value in defined(scores, figure).values()]
            for label, scores in table.items()
        }
        for figure in figures
    }
    return box_plots(panels, "Each dot is a run. Boxes show the median and the quartiles.")


def tests_section(tests: Sequence[PairedTest], cohort: Cohort) -> Section:
    """A row for each pair, with its mean difference and corrected p for each figure."""
    title, is_known = "Paired tests", cohort.knows_every_patient
    if not tests:
        return Section(title, [Text("There is only one method, so there is nothing to test.")])
    by_pair = defaultdict(list)
    for test in tests:
        by_pair[test.first, test.second].append(test)
    figures = dict.fromkeys(test.figure for test in tests)
    rows = [
        [*pair, str(own[0].group_count), *(c for t in own for c in _test_cells(t, is_known))]
        for pair, own in by_pair.items()
    ]
    columns = [name for figure in figures for name in (f"Δ\N{NBSP}{TITLES[figure]}", "p (Holm)")]
    unit = "each patient's mean" if is_known else "each patient's mean, or each run without one"
    method = (
        f"Two-sided Wilcoxon signed-rank tests on {unit}, over the runs that both sides scored. "
        "Each p is corrected by Holm's method for all pairs tested on that figure."
    )
    caption = (
        f"Δ is the mean of A − B over the n {'patients' if is_known else 'observations'}. "
        + (f"* marks p < {SIGNIFICANCE}. " if is_known else "")
        + f"{NOTHING} means no test: the figures are equal or missing, or n is 1. tests.csv also "
        "has the uncorrected p."
    )
    folded = f"Show all {len(rows)} pairs" if len(rows) > _MOST_UNFOLDED_ROWS else ""
    table = Table(["A", "B", "n", *columns], rows, caption, (0, 1), folded)
    return Section(title, [Text(method), *map(Text, test_cautions(tests, cohort)), table])


def _test_cells(test: PairedTest, marks_significance: bool) -> tuple[str, str]:
    difference = number(test.figure, test.mean_difference, "+")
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
            "overstate the evidence; name the patients in a table (--cohort)."
        )
    family = sum(test.p is not None and test.figure == "local_cnr" for test in tests)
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
    """The example frame of one image with the run's figures, if there is one."""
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
        "grey scale, so a vessel that is erased looks faint. The figures are the run's means. "
        "Burnt-in text is blanked where it was found; check the pictures before you share them."
    )
    return Section("Example frames", [Text(explanation), *galleries])


def score_cautions(table: Mapping[str, Scores]) -> list[str]:
    """Say where a method's figures are missing, early or upside down."""
    cautions, early = [], []
    for label, scores in table.items():
        if missing := len(scores) - len(defined(scores, "local_cnr")):
            cautions.append(
                f"{label} has no CNR on {missing} of {counted(len(scores), 'run')}; the reasons "
                "are under Runs."
            )
        if inverted := sum(value < 0 for value in defined(scores, "retention").values()):
            cautions.append(
                f"{label} has a negative retention on {counted(inverted, 'run')}: its vessels "
                "have the opposite sign to the frame's."
            )
        early += [m for m, count in defined(scores, "frames_in_warm_up").items() if count]
    if early:
        cautions.append(
            f"In {counted(len(set(early)), 'run')}, annotated frames lie among the first, where a "
            "method is still learning the background. They count; see frames_in_warm_up in "
            "scores.csv."
        )
    return cautions
