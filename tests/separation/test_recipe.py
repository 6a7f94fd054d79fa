"""One request means one thing, wherever it is made."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from cohorts import read_csv
from PIL import Image
from still_scenes import still_run

import napari_xa_layers as xa
from napari_xa_layers.cli import main

FRAMES, TRUTH = still_run()
STILL = xa.io.run_from_array(FRAMES, spacing_mm=0.56)


@pytest.mark.parametrize("diameter_mm", [12.9, 13, 13.1])
def test_any_parameter_of_steady_asks_for_steady(diameter_mm):
    moving = xa.make_phantom(size_px=128, frame_count=12).run
    for run in (STILL, moving):
        separator = xa.Separator.for_run(run, diameter_mm=diameter_mm)
        assert (separator.method, separator.settings.diameter_mm) == ("steady", diameter_mm)


@pytest.mark.parametrize(
    ("saved", "asked", "used"),
    [
        ("learned", "default", "learned"),
        ("default", "steady", "steady"),
        ("ms", "default", None),
        ("learned", "steady", None),
    ],
)
def test_a_settings_file_agrees_with_default_if_default_can_mean_it(tmp_path, saved, asked, used):
    np.save(run := tmp_path / "run.npy", FRAMES[:3])
    (settings := tmp_path / "settings.json").write_text(f'{{"method": "{saved}"}}')
    options = ["--method", asked, "--settings", str(settings), "-o", str(tmp_path / "out")]
    assert main(["separate", str(run), *options]) == (used is None)
    record = xa.io.read_record(tmp_path / "out" / "vessel.tif")
    assert (record and record.method) == used


def test_the_parameters_and_presets_of_default_are_those_of_steady():
    moving = xa.make_phantom(size_px=128, frame_count=12).run
    for make in (xa.Separator, partial(xa.Separator.for_run, moving)):
        assert make().method == "learned"
        changed, wide = make(diameter_mm=9), make(preset="large-vessels")
        assert (changed.method, changed.settings.diameter_mm) == ("steady", 9)
        assert (wide.method, wide.settings.diameter_mm) == ("steady", 70)


def test_a_separator_keeps_its_recipe_whatever_it_is_given():
    separator = xa.Separator(0.56)
    recipe = separator.recipe
    separator.update(FRAMES[0])
    assert separator.record(STILL).method == "dsa" and separator.recipe is recipe


def test_a_given_spacing_that_equals_the_assumed_one_counts_as_given(recwarn):
    run = replace(STILL, calibration=None)
    record = xa.separate(run, run.working_calibration.spacing_mm).record
    assert record.calibration.plane == "unstated" and not recwarn.list


@pytest.mark.parametrize("has_moving_run", [False, True])
def test_default_is_the_same_in_a_study_and_in_measure(tmp_path, has_moving_run):
    moving = xa.make_phantom(size_px=FRAMES.shape[1], frame_count=16, injection_at_s=-0.3)
    runs = [
        ("still", FRAMES, np.abs(TRUTH[15]) > 0.1 * np.abs(TRUTH[15]).max()),
        ("moving", moving.run.frames, moving.centrelines[15]),
    ]
    for name, frames, line in runs[: 1 + has_moving_run]:
        for kind, pictures in (("frames", enumerate(frames)), ("centrelines", [(15, line)])):
            (folder := tmp_path / "runs" / name / kind).mkdir(parents=True)
            for index, picture in pictures:
                Image.fromarray(picture).save(folder / f"{index:03d}.tif")
    given = [str(tmp_path / "runs"), "--spacing-mm", "0.56"]
    study = ["study", "compare", *given, "--methods", "default", "--workers", "0"]
    assert main([*study, "-o", str(tmp_path / "study")]) == 0
    given[0] += "" if has_moving_run else "/still"
    assert main(["measure", *given, "-o", str(tmp_path / "measure.csv")]) == 0
    measured = {r["run"]: r for r in read_csv(tmp_path / "measure.csv") if r["layer"] == "vessel"}
    rows = read_csv(tmp_path / "study" / "scores.csv")
    assert {row["method"] for row in rows} == {"dsa", "learned" if has_moving_run else "dsa"}
    for row in rows:
        assert row["method"] == measured[row["run"]]["method"]
        assert float(row["local_cnr"]) == pytest.approx(float(measured[row["run"]]["local_cnr"]))
