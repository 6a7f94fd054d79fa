"""Means and paired tests on a table of scores."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, stdev

from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.scoring.score import Score, limits_of

SIGNIFICANCE = 0.05
#: With fewer patients, an interval says more of Student's t than of the values.
LEAST_FOR_INTERVAL = 5
#: Values that differ by less are equal: float32 layers that sum exactly miss by about 1e-8.
_ROUNDING = 1e-6

Interval = tuple[float, float] | tuple[None, None]
#: One method's score on each run.
Scores = Mapping[CohortRun, Score]


@dataclass(frozen=True)
class Spread:
    """Mean and sample standard deviation, where there are enough values for them."""

    count: int
    mean: float | None
    sd: float | None

    def interval(self, limits: tuple[float, float]) -> Interval:
        """The 95 % confidence interval of the mean by Student's t, cut off at the limits.

        The true mean lies within the limits, so the cut interval covers it just as often.
        """
        from scipy.special import stdtrit

        if self.mean is None or self.sd is None or self.count < LEAST_FOR_INTERVAL:
            return None, None
        margin = float(stdtrit(self.count - 1, 0.975)) * self.sd / self.count**0.5
        return max(limits[0], self.mean - margin), min(limits[1], self.mean + margin)

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread":
        listed = list(values)
        count = len(listed)
        return cls(count, fmean(listed) if count else None, stdev(listed) if count > 1 else None)


def defined(scores: Scores, measure: str) -> dict[CohortRun, float]:
    """The measure on each run that has it."""
    return {m: score.values[measure] for m, score in scores.items() if measure in score.values}


def group_means(values: Mapping[CohortRun, float]) -> dict[str, float]:
    """One value for each patient."""
    groups = defaultdict(list)
    for cohort_run, value in values.items():
        groups[cohort_run.group].append(value)
    return {patient: fmean(group) for patient, group in groups.items()}


def over_patients(values: Mapping[CohortRun, float]) -> Spread:
    return Spread.of(group_means(values).values())


def relative(scores: Scores, reference: Scores, measure: str) -> dict[CohortRun, float]:
    """A measure as a multiple of the reference's on the same run."""
    theirs = defined(reference, measure)
    return {run: v / theirs[run] for run, v in defined(scores, measure).items() if theirs.get(run)}


def on_common_runs(table: Mapping[str, Scores]) -> dict[str, Scores]:
    """Keep the runs that every method scored; a method that scored none is ignored."""
    scored = [set(runs) for scores in table.values() if (runs := defined(scores, "local_cnr"))]
    common = set.intersection(*scored) if scored else set()
    return {
        label: {cohort_run: score for cohort_run, score in scores.items() if cohort_run in common}
        for label, scores in table.items()
    }


def with_original(table: Mapping[str, Scores]) -> dict[str, Scores]:
    """Put the frames' own CNR in a first row."""
    scored = [
        (cohort_run, score) for scores in table.values() for cohort_run, score in scores.items()
    ]
    return {"original": {m: s.of_image("original") for m, s in scored if not s.failed}, **table}


@dataclass(frozen=True)
class PairedTest:
    """A two-sided Wilcoxon signed-rank test of `first` − `second` on patient means."""

    measure: str
    first: str
    second: str
    run_count: int
    group_count: int
    first_higher_count: int
    mean_difference: float | None = None
    median_difference: float | None = None
    #: The 95 % confidence interval of the mean difference.
    interval: Interval = (None, None)
    p: float | None = None
    #: Holm's correction, over the pairs that were tested on this measure.
    p_holm: float | None = None
    note: str = ""


def paired_tests(
    table: Mapping[str, Scores], pairs: Sequence[tuple[str, str]], measure: str
) -> list[PairedTest]:
    """Test each pair on the runs that both of its methods scored."""
    tests = [_paired_test(table, first, second, measure) for first, second in pairs]
    corrected = iter(holm([test.p for test in tests if test.p is not None]))
    return [test if test.p is None else replace(test, p_holm=next(corrected)) for test in tests]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, which holds however the tests depend on each other."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected


def groups_needed(test_count: int) -> int:
    """The fewest patients with which a test can be significant: at best, p is 2 / 2ⁿ."""
    return math.floor(math.log2(2 * test_count / SIGNIFICANCE)) + 1


def _paired_test(table: Mapping[str, Scores], first: str, second: str, measure: str) -> PairedTest:
    from scipy.stats import wilcoxon  # slow to import, and workers never need it

    ours, theirs = defined(table[first], measure), defined(table[second], measure)
    by_run = {
        cohort_run: ours[cohort_run] - theirs[cohort_run]
        for cohort_run in ours
        if cohort_run in theirs
    }
    by_patient = group_means(by_run)
    if not by_run:  # two groups of runs, such as two doses, pair by patient alone
        own, other = group_means(ours), group_means(theirs)
        by_patient = {patient: own[patient] - other[patient] for patient in own if patient in other}
    differences = [0.0 if abs(mean) < _ROUNDING else mean for mean in by_patient.values()]
    higher = sum(difference > 0 for difference in differences)
    test = PairedTest(measure, first, second, len(by_run), len(differences), higher)
    if not differences:
        return replace(test, note="No patient has this measure for both.")
    lowest, highest = limits_of(measure)
    test = replace(
        test,
        mean_difference=fmean(differences),
        median_difference=median(differences),
        interval=Spread.of(differences).interval((lowest - highest, highest - lowest)),
    )
    if len(differences) < 2:
        return replace(test, note="A test needs at least two patients.")
    if not any(differences):
        return replace(test, note="The values are equal, so there is nothing to test.")
    return replace(test, p=float(wilcoxon([d for d in differences if d]).pvalue))
