import json

import numpy as np
import pytest
from cohorts import SPACING_MM, phantom, read_csv, write_cohort

from napari_xa_layers.cli import main


@pytest.fixture
def study(tmp_path):
    table = write_cohort(tmp_path / "runs", (1, 1))

    def study(command, *arguments):
        folders = [tmp_path / "runs", "-o", tmp_path / "out", "--cohort", table]
        return main(
            ["study", command, *map(str, [*folders, "--spacing-mm", SPACING_MM, *arguments])]
        )

    return study


def test_compare_runs_on_a_local_cluster_with_no_set_up(study, tmp_path, capfd):
    (tmp_path / "mine").mkdir()
    np.save(tmp_path / "mine/Okafor_0.npy", phantom(2).layers.vessel)
    arguments = ["--methods", "sw-cf", "ms", "--layers", f"truth={tmp_path / 'mine'}"]
    assert study("compare", *arguments) == 0
    rows = read_csv(tmp_path / "out/scores.csv")
    assert [row["method"] for row in rows] == ["sw-cf", "ms", "truth"] * 2
    assert sum(row["local_cnr"] == "" for row in rows) == 1
    printed, progress = capfd.readouterr()
    assert "truth has no CNR on 1 of 2 runs" in printed and "report.html" in printed
    assert all(line.startswith(("Reading", "Separating")) for line in progress.splitlines())
    assert " left" in progress and "Okafor" not in printed + progress

    assert study("compare", *arguments) == 1
    assert "--overwrite" in capfd.readouterr().err
    assert study("compare", *arguments, "--overwrite", "--workers", 0) == 0
    assert "Reused 5 earlier results and computed 0." in capfd.readouterr().out


def test_tuned_settings_load_in_separate(study, tmp_path):
    assert study("tune", "--method", "cf", "--parameters", "lambda2", "--workers", 0) == 0
    settings, layers = tmp_path / "out/settings.json", tmp_path / "layers"
    run = tmp_path / "runs/Okafor_0"
    assert main(["separate", str(run), "-o", str(layers), "--settings", str(settings)]) == 0
    tuned, used = (json.loads(path.read_text()) for path in (settings, layers / "settings.json"))
    assert (used["method"], used["parameters"]) == ("cf", tuned["parameters"])


def test_low_contrast_takes_several_shares_and_the_methods_parameters(study, tmp_path):
    arguments = ["--alpha", 0.5, 0.25, "--beta", 3, "--method", "cf", "--rank", 3, "--workers", 0]
    assert study("low-contrast", *arguments) == 0
    rows = read_csv(tmp_path / "out/scores.csv")
    assert {(row["alpha"], row["beta"]) for row in rows} == {
        (alpha, beta) for alpha in ("", "0.5", "0.25") for beta in ("", "3")
    }
    assert all("rank=3" in row["parameters"] for row in rows)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", "--layers", "mine"], "NAME=FOLDER"),
        (["compare", "--workers", "-1"], "0 to 256 workers"),
        (["compare", "--workers", "2", "--scheduler", "tcp://127.0.0.1:1"], "its own workers"),
        (["compare", "--frames-per-s", "0", "--workers", "0"], "frame rate must lie"),
        (["tune", "--min-retention", "80"], "from 0 to 1"),
    ],
)
def test_bad_options_get_one_sentence(study, capsys, arguments, cause):
    assert study(*arguments) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
