import math
from unittest.mock import Mock

import pytest

import napari_xa_layers as xa
from napari_xa_layers.study.scoring.score import Score
from napari_xa_layers.study.scoring.trials import Trial
from napari_xa_layers.study.search.search import Search
from napari_xa_layers.study.search.space import stages_for

RUNS = [Mock(group="patient")]


def landscape(peak_rank, peak_lambda):
    """Plain CNR keeps rising as λ erases the vessels; the corrected one has a peak."""

    def score_of(cohort_run, trial):
        p = trial.parameters
        miss = ((p["rank"] - peak_rank) / 9) ** 2 + math.log(p["lambda2"] / peak_lambda) ** 2
        window = p.get("window_frames", 0)
        return Score(
            {
                "corrected_local_cnr": 5 - miss - window,
                "local_cnr": 5 + p["lambda2"] - abs(window - 7),
                "retention": 1 - p["lambda2"] / 20,
            }
        )

    return score_of


def searched(score_of, method="sw-cf", **options):
    start = Trial.of(method)
    return finish(Search(start, stages_for(start), RUNS, score_of, **options).steps())


def finish(steps):
    asked = []
    while True:
        try:
            asked += next(steps)
        except StopIteration as end:
            return end.value, asked


@pytest.mark.parametrize(("rank", "weight"), [(2, 0.1), (20, 10.0), (7, 2.9), (12, 0.8), (17, 7.7)])
def test_coarse_to_fine_finds_the_peak_with_a_twentieth_of_the_grid(rank, weight):
    outcome, asked = searched(landscape(rank, weight), min_retention=0)
    chosen = outcome.chosen.parameters
    assert (chosen["rank"], chosen["lambda1"], chosen["lambda2"]) == (rank, weight, weight)
    assert (outcome.chosen.name, chosen["window_frames"]) == ("sw-cf", 7)
    assert len(asked) == len(set(asked)) <= 1900 / 20


def test_the_full_grid_is_the_papers():
    outcome, asked = searched(landscape(7, 2.9), "ed-bcd", min_retention=0, full_grid=True)
    assert [trial.name for trial in asked] == ["bcd"] * 1900 + ["ed-bcd"] * 12
    assert outcome.chosen.parameters["lambda1"] == 2.9


@pytest.mark.parametrize(("floor", "weight"), [(0.8, 4.0), (None, 2.5)])
def test_the_floor_stops_the_erasing(floor, weight):
    outcome, _ = searched(landscape(7, 9.0), min_retention=floor)
    assert outcome.chosen.parameters["lambda2"] == weight
    assert outcome.best.means["retention"] >= outcome.floors["retention"]


@pytest.mark.parametrize("measure", ["thin_gaps", "throat_gaps", "stretches_lost"])
def test_tuning_may_not_buy_cnr_with_gaps(measure):
    def score_of(cohort_run, trial):
        erased = trial.parameters["lambda2"] / 10
        cnr = dict.fromkeys(("local_cnr", "corrected_local_cnr"), 5 + erased)
        return Score({**cnr, "retention": 0.9, measure: erased})

    start = Trial.of("cf")
    steps = Search(start, stages_for(start, ["lambda2"]), RUNS, score_of).steps()
    assert finish(steps)[0].chosen.parameters["lambda2"] == 2.1


def test_an_optimum_at_the_edge_of_its_range_is_known():
    at_edge, inside = (searched(landscape(rank, 2.0), min_retention=0)[0] for rank in (20, 9))
    assert [axis.names for axis in at_edge.stages[0].axes_at_edge] == [("rank",)]
    assert not inside.stages[0].axes_at_edge


def test_a_setting_without_a_value_is_never_chosen():
    def score_of(cohort_run, trial):
        fails = trial.parameters["rank"] > 9
        return Score.failure("no memory") if fails else landscape(20, 2.0)(cohort_run, trial)

    assert searched(score_of)[0].chosen.parameters["rank"] == 9


@pytest.mark.parametrize("method", sorted(xa.METHODS.keys() - {"dsa", "learned"}))
def test_every_method_can_be_searched_within_its_limits(method):
    start = Trial.of(method)
    stages = stages_for(start)
    assert stages
    for stage in stages:
        for axis in stage.axes:
            assert set(axis.coarse) <= set(axis.values) and len(axis.values) > 1
            for value in axis.values:
                trial = Trial.of(stage.method, dict.fromkeys(axis.names, value))
                assert trial.parameters[axis.names[0]] == value


def test_only_numbers_can_be_tuned():
    (stage,) = stages_for(Trial.of("sw-cf"), ["diameter-mm"])
    assert stage.axes[0].coarse == (2.12, 4.25, 8.5, 17, 30)
    with pytest.raises(xa.InputError, match="sw-cf can tune diameter_mm, rank"):
        stages_for(Trial.of("sw-cf"), ["closing"])
