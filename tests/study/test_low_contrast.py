from dataclasses import replace

import numpy as np
import pytest
from cohorts import ANNOTATED, SPACING_MM, options, phantom, plain_scores, write_run
from PIL import Image
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.separation.low_contrast import simulate_low_contrast
from napari_xa_layers.study import low_contrast


@pytest.mark.parametrize(
    ("size_px", "injection_at_s", "frame_count", "alpha"),
    [(256, -2, 12, 0.25), (256, 0.3, 28, 0.25), (256, -2, 12, 0.5), (512, -2, 10, 0.25)],
)
def test_a_simulated_dilution_scores_like_a_true_one(size_px, injection_at_s, frame_count, alpha):
    settings = {"size_px": size_px, "injection_at_s": injection_at_s, "frame_count": frame_count}
    made, true = (xa.make_phantom(agent_share=share, **settings) for share in (1, alpha))
    simulated = simulate_low_contrast(made.run, alpha)

    def scores(run, method):
        vessel = xa.separate(run, method=method).vessel
        found = [
            xa.measure_contrast(vessel[index], made.centrelines[index], made.spacing_mm)
            for index in range(-6, 0)
        ]
        return np.mean([(one.local_cnr, one.noise_sd) for one in found], axis=0)

    for method in ("default", "mc-ms"):
        assert scores(simulated, method) == pytest.approx(scores(true.run, method), rel=0.1)
    assert "% of their contrast" in simulated.notes[-1]


@pytest.mark.parametrize("intensity", ["linear", "log"])
def test_the_noise_inside_a_diluted_vessel_stays(intensity):
    settings = {"size_px": 256, "frame_count": 2, "injection_at_s": -2, "photons": None}
    clean, true = (xa.make_phantom(agent_share=share, **settings) for share in (1, 0.25))
    white = np.random.default_rng(0).normal(scale=10, size=clean.shape)
    noise = ndimage.gaussian_filter(white, (0, 0.7, 0.7))
    run = replace(clean.run, frames=clean.run.frames + noise, intensity=intensity)
    left = simulate_low_contrast(run, 0.25).frames - true.run.frames
    after, before = (
        (image - ndimage.gaussian_filter(image, 1))[clean.centrelines[1]].std()
        for image in (left[1], noise[1])
    )
    assert after == pytest.approx(before, rel=0.1)


def test_all_of_the_agent_changes_nothing():
    run = xa.make_phantom(size_px=128, frame_count=2, injection_at_s=-2).run
    assert np.array_equal(simulate_low_contrast(run, 1).frames, run.frames)


@pytest.mark.parametrize("name", ["runs/p8_c3", "other-runs/xacv2847_lao1_cra32"])
def test_a_diluted_real_run_keeps_its_noise(real_data, name):
    line = sorted((real_data / name / "centrelines").iterdir())[4]
    frames = xa.read_run(real_data / name / "frames").frames
    run = xa.Run(np.stack([frames[0], frames[int(line.stem)]]))
    full, *diluted = (
        xa.measure_contrast(one.frames[1], np.asarray(Image.open(line)) > 0, 0.279).noise_sd
        for one in (run, simulate_low_contrast(run, 0.5), simulate_low_contrast(run, 0.1))
    )
    assert diluted == pytest.approx([full, full], rel=0.1)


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
