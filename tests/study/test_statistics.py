from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_xa_layers.study.report.outputs import summary_rows
from napari_xa_layers.study.report.sections import summary_table
from napari_xa_layers.study.scoring.score import Score
from napari_xa_layers.study.scoring.statistics import Spread, groups_needed, holm, paired_tests


@dataclass(frozen=True)
class Run:
    number: int
    group: str
    patient = None


def compared(differences_by_patient):
    pairs = [(p, d) for p, differences in differences_by_patient.items() for d in differences]
    table = {"a": {}, "b": {}}
    for number, (patient, difference) in enumerate(pairs):
        run = Run(number, patient)
        table["a"][run] = Score({} if difference is None else {"cnr": 3 + difference})
        table["b"][run] = Score({"cnr": 3.0})
    return paired_tests(table, [("a", "b")], "cnr")[0]


def test_many_runs_of_one_patient_count_once():
    test = compared({"A": [1.0] * 20, "B": [-2.0], "C": [-3.0, -5.0]})
    assert (test.run_count, test.group_count, test.first_higher_count) == (23, 3, 1)
    assert (test.mean_difference, test.median_difference) == pytest.approx((-5 / 3, -2))
    assert test.p == pytest.approx(0.5)


@given(st.lists(st.integers(-4, 4).filter(bool), min_size=2, max_size=7))
def test_p_is_the_share_of_sign_patterns_that_are_as_extreme(differences):
    sizes = np.abs(differences)
    ranks = np.array([(sizes < size).sum() + ((sizes == size).sum() + 1) / 2 for size in sizes])
    sums = np.abs(np.array(list(product((-1, 1), repeat=len(sizes)))) @ ranks)
    expected = (sums >= abs(np.sign(differences) @ ranks)).mean()
    assert compared({n: [d] for n, d in enumerate(differences)}).p == pytest.approx(expected)


@pytest.mark.parametrize(
    ("differences", "reason"),
    [
        ({"A": [1e-9], "B": [2e-9], "C": [1e-8]}, "equal"),
        ({"A": [1.0, 2.0]}, "two patients"),
        ({"A": [None], "B": [None]}, "No patient"),
    ],
)
def test_what_cannot_be_tested_says_why(differences, reason):
    test = compared(differences)
    assert test.p is None and test.p_holm is None
    assert reason in test.note


def test_a_run_that_one_side_lacks_is_dropped_from_both():
    test = compared({"A": [1.0, None], "B": [3.0]})
    assert (test.run_count, test.mean_difference) == (2, 2.0)


def test_holm_steps_down_and_never_reverses_the_order():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.9]) == [1.0, 1.0]


@pytest.mark.parametrize(("tests", "patients"), [(1, 6), (3, 7), (6, 8), (105, 13)])
def test_the_fewest_patients_for_significance(tests, patients):
    assert groups_needed(tests) == patients
    assert tests * compared({n: [n + 1] for n in range(patients)}).p < 0.05
    assert tests * compared({n: [n + 1] for n in range(patients - 1)}).p >= 0.05


def test_the_deviation_is_that_of_a_sample():
    assert Spread.of([1.0, 2.0, 3.0]) == Spread(3, 2.0, 1.0)
    assert Spread.of([1.0]) == Spread(1, 1.0, None)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("ms_per_frame", (0, 1.0801)),
        ("local_cnr", (0, 1.0801)),
        ("thin_gaps", (0, 1)),
        ("retention", (-0.2801, 1.0801)),
    ],
)
def test_no_interval_passes_a_limit_of_its_measure(measure, expected):
    scores = {Run(n, f"p{n}"): Score({measure: value}) for n, value in enumerate([0, 0, 0, 1, 1])}
    row = summary_rows({"a": scores}, {"a": {}})[-1]
    assert (row["ci95_low"], row["ci95_high"]) == pytest.approx(expected, abs=1e-4)
    shown = summary_table({"a": scores}, [measure]).rows[0][-1]
    assert ("−" in shown) == (expected[0] < 0)


def test_a_difference_of_shares_lies_between_minus_one_and_one():
    runs = [Run(*pair) for pair in enumerate("ABCDE")]
    table = {
        label: {run: Score({"width_kept": value}) for run, value in zip(runs, own, strict=True)}
        for label, own in {"a": [1, 0, 1, 0, 0], "b": [0, 1, 0, 1, 0]}.items()
    }
    assert paired_tests(table, [("a", "b")], "width_kept")[0].interval == (-1, 1)
