import shutil
from collections import Counter
from statistics import fmean

import pytest
from cohorts import options, phantom, read_csv, write_run

import napari_xa_layers as xa
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.study import compare, tune
from napari_xa_layers.study.cohort.cohort_run import inspect_run
from napari_xa_layers.study.cohort.run_source import RunSource
from napari_xa_layers.study.cohort.table import CohortRow
from napari_xa_layers.study.scoring import scorer as scoring
from napari_xa_layers.study.scoring.trials import Trial


def rows_of(result, settings):
    return [row for row in result.tables["scores.csv"] if row["settings"] == settings]


def test_a_fold_is_the_tuning_that_never_saw_its_patient(
    folder, table, output, tmp_path, monkeypatch, drawn
):
    computed, score = Counter(), scoring._Scorer.score

    def counting(scorer, trial):
        computed[scorer._case.run.run_id, trial] += 1
        return score(scorer, trial)

    monkeypatch.setattr(scoring._Scorer, "score", counting)
    result = tune(folder, output, ["sw-cf"], options=options(table))
    assert computed.total() - len(computed) <= 3  # the example frames of the chosen settings
    assert (
        result.report.read_text(encoding="utf-8").count("image/svg+xml")
        == len(list(output.glob("plot-*.svg")))
        >= 4
    )
    assert len(result.tables["search.csv"]) == len(computed)
    folds = {row["left_out"]: row for row in result.tables["folds.csv"]}
    assert list(folds) == ["nothing", "patient-01", "patient-02", "patient-03"]
    assert all(fold["retention"] >= fold["retention_floor"] for fold in folds.values())
    fitted = [row["retention"] for row in rows_of(result, "tuned on all runs")]
    assert fmean(fitted) == pytest.approx(folds["nothing"]["retention"])

    unseen = tmp_path / "unseen"
    unseen.mkdir()
    for name in ("Müller_0", "Müller_1"):
        shutil.move(folder / name, unseen)
    tune(folder, output, ["sw-cf"], options=options(table))
    blind = compare(unseen, tmp_path / "blind", [output / "settings.json"], options=options())
    reported = {row["run"]: row for row in rows_of(result, "tuned, leave-one-out")}
    for row in blind.tables["scores.csv"]:
        assert row["parameters"] == reported[row["run"]]["parameters"]
        assert row["local_cnr"] == reported[row["run"]]["local_cnr"]


def test_other_methods_are_searched_along_their_own_parameters(folder, table, output):
    result = tune(folder, output, ["ms", "mc-ms"], min_retention=0, options=options())
    choice = MethodChoice.load(output / "settings-mc-ms.json")
    means = Counter()
    for row in result.tables["search.csv"]:
        if row["method"] == "mc-ms":
            means[row["median_frames"]] += row["corrected_local_cnr"]
    assert len(means) >= 5
    assert choice.parameters["median_frames"] == means.most_common(1)[0][0]
    assert len(read_csv(output / "folds.csv")) == 2 * (1 + 4)
    assert len({(test["a"], test["b"]) for test in result.tables["tests.csv"]}) == 3


@pytest.mark.parametrize("is_bright", [False, True])
def test_added_vessels_are_whole_under_a_plain_mask_and_gone_past_a_threshold(folder, is_bright):
    frames = phantom(1).run.frames
    path = write_run(folder, 1, 255 - frames if is_bright else frames)
    cohort_run = inspect_run(
        RunSource(path), CohortRow(), options(bright_contrast=is_bright).cohort, None
    )
    trials = [Trial.of("ms", {"median_frames": 3}), Trial.of("cf", {"lambda2": 20})]
    whole, erased = scoring.score_run(cohort_run, trials, 0, False)
    for measure in ("thin_gaps", "pale_gaps", "throat_gaps"):
        assert whole[measure] < 0.1 and erased[measure] > 0.9


def test_one_patient_gets_settings_but_no_claim(folder, output):
    write_run(folder / "one", 1)
    result = tune(folder, output, ["ms"], options=options())
    assert not rows_of(result, "tuned, leave-one-out")
    assert any("nobody can be left out" in caution for caution in result.cautions)
    assert MethodChoice.load(output / "settings.json").method == "ms"


def test_a_floor_out_of_reach_writes_no_settings(folder, output):
    write_run(folder / "one", 1)
    with pytest.raises(xa.InputError, match=r"floor of 1 on retention; the nearest has 0\.\d+"):
        tune(folder, output, ["cf"], parameters=["rank"], min_retention=1, options=options())
    assert not (output / "settings.json").exists()
