from dataclasses import replace

import numpy as np
import pytest
from cohorts import ANNOTATED, SPACING_MM, options, phantom, plain_scores, write_run

import napari_xa_layers as xa
from napari_xa_layers.study import low_contrast


def test_the_simulation_follows_the_paper(folder, output, drawn):
    write_run(folder / "one", 1)
    result = low_contrast(folder, output, "sw-cf", betas=[2], simulation="paper", options=options())
    rows = {(row["alpha"], row["layer"]): row for row in result.tables["scores.csv"]}
    assert len(rows) == len(result.tables["scores.csv"]) == 6

    whole = xa.separate(phantom(1).run, method="rpca")
    frames = 0.5 * whole.vessel + whole.static + whole.breathing
    vessel = xa.separate(replace(phantom(1).run, frames=frames), method="sw-cf").vessel
    lines = {index: phantom(1).centrelines[index] for index in ANNOTATED}
    for layer, image in {
        "original": frames,
        "vessel": vessel,
        "enhanced": frames + 2 * vessel,
    }.items():
        row, expected = rows[0.5, layer], plain_scores(frames, image, lines, SPACING_MM)
        assert (row["local_cnr"], row["global_cnr"]) == pytest.approx(expected[:2], rel=1e-3)
    assert rows[0.5, "original"]["local_cnr"] < rows[None, "original"]["local_cnr"]
    assert rows[0.5, "enhanced"]["beta"] == 2
    assert result.report.read_text(encoding="utf-8").count("image/png") == 6


def test_a_real_series_is_grouped_by_concentration_and_not_simulated(folder, output, tmp_path):
    truth = phantom(1).layers
    for percent in (25, 50, 100, 10):
        diluted = phantom(1).run.frames - (1 - percent / 100) * truth.vessel
        write_run(folder / f"pig{percent}", 1, np.rint(diluted).astype(np.uint8))
    table = tmp_path / "series.csv"
    table.write_text("run;patient;concentration\npig25;A;25 %\npig50;A;50 %\npig100;A;100 %")
    result = low_contrast(folder, output, "sw-cf", options=options(table))
    assert {row["alpha"] for row in result.tables["scores.csv"]} == {None}
    means = [
        (row["concentration"], row["mean"])
        for row in result.tables["summary.csv"]
        if (row["layer"], row["figure"]) == ("original", "local_cnr")
    ]
    assert [concentration for concentration, _ in means] == [100, 50, 25]
    assert means[0][1] > means[1][1] > means[2][1]
    assert "no concentration" in result.tables["runs.csv"][-1]["note"]


@pytest.mark.parametrize("arguments", [{"alphas": [50]}, {"alphas": [0]}, {"betas": [np.nan]}])
def test_impossible_weights_are_refused(folder, output, arguments):
    with pytest.raises(xa.InputError, match="Each"):
        low_contrast(folder, output, **arguments)
