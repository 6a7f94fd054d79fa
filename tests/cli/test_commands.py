import csv
import json

import numpy as np
import pytest
import tifffile

import napari_xa_layers as xa
from napari_xa_layers.cli import main
from napari_xa_layers.separation.methods import DEFAULT_METHOD


def command(*words):
    return main([str(word) for word in words])


def save_run(path, seed=0):
    path.parent.mkdir(exist_ok=True)
    np.save(path, xa.make_phantom(seed, size_px=96, frame_count=6, injection_at_s=-1).run.frames)
    return path


@pytest.fixture
def run(tmp_path):
    return save_run(tmp_path / "Zoë Müller" / "cine 1.npy")


def test_separate_writes_the_layers_of_the_api(run, tmp_path):
    out = tmp_path / "résultats 1"
    assert command("separate", run, "-o", out, "--spacing-mm", "1,2") == 0
    expected = xa.separate(xa.read_run(run), spacing_mm=1.2)
    for role in ("breathing", "static", "vessel"):
        assert np.array_equal(tifffile.imread(out / f"{role}.tif"), getattr(expected, role))
    settings = (out / "settings.json").read_text("utf-8")
    assert json.loads(settings)["method"] == DEFAULT_METHOD
    assert "Müller" not in settings


def test_saved_settings_make_the_same_layers_again(run, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    command("separate", run, "-o", first, "--method", "ed-bcd", "--rank", 3, "--no-closing")
    command("separate", run, "-o", second, "--settings", first / "settings.json")
    assert (first / "vessel.tif").read_bytes() == (second / "vessel.tif").read_bytes()
    assert not tifffile.imread(second / "breathing.tif").any()


def test_nothing_is_overwritten_unasked(run, tmp_path, capsys):
    (tmp_path / "vessel.tif").write_text("mine")
    assert command("separate", run, "-o", tmp_path) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "vessel.tif").read_text() == "mine"
    assert command("separate", run, "-o", tmp_path, "--overwrite") == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "magic"], "no method"),
        (["--method", "cf", "--rank", "0"], "rank cannot be 0"),
        (["--method", "ms", "--rank", "3"], "no setting 'rank'"),
        (["--spacing-mm", "0"], "spacing"),
        (["--format", "gif"], "no format"),
        (["--last-frame", "6"], "frames 0 to 5"),
        (["--colour"], "--colour"),
    ],
)
def test_a_bad_option_gets_a_sentence_and_writes_nothing(run, tmp_path, capsys, options, cause):
    assert command("separate", run, "-o", tmp_path / "out", *options) != 0
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))


def test_a_nan_midway_leaves_no_output(tmp_path, capsys):
    frames = np.random.default_rng(0).random((40, 32, 32))
    frames[22, 5, 5] = np.nan
    np.save(tmp_path / "run.npy", frames)
    assert command("separate", tmp_path / "run.npy", "-o", tmp_path / "out") == 1
    assert "NaN" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))


def test_a_folder_of_runs_gets_neutral_subfolders_and_a_bad_run_stops_nothing(
    run, tmp_path, capsys
):
    other = save_run(run.with_name("cine 3.npy"), seed=1)
    run.with_name("cine 2.npy").write_bytes(run.read_bytes()[:900])
    out = tmp_path / "out"
    assert command("separate", run.parent, "-o", out) == 1
    ids = [xa.read_run(path).run_id for path in (run, other)]
    assert {path.parent.name for path in out.glob("*/vessel.tif")} == set(ids)
    with xa.io.key_path(out).open(encoding="utf-8-sig") as file:
        assert [row["run"] for row in csv.DictReader(file)] == [ids[0], "", ids[1]]
    assert "Müller" not in "".join(capsys.readouterr())


def test_info_says_that_a_spacing_is_assumed(run, capsys):
    assert command("info", run) == 0
    output = capsys.readouterr().out
    assert "6 frames of 96 × 96" in output
    assert "assumed" in output
    assert "Müller" not in output


def test_info_on_a_long_run_says_that_it_saw_a_sample(tmp_path, capsys):
    frames = xa.make_phantom(size_px=96, frame_count=8, injection_at_s=-1).run.frames
    np.save(path := tmp_path / "long.npy", np.tile(255 - np.asarray(frames), (20, 1, 1)))
    assert command("info", path) == 0
    output = capsys.readouterr().out
    assert "160 frames of" in output and "44 frames were looked at" in output
    assert "Contrast: bright" in output and "Note" not in output


def test_without_a_display_the_demo_writes_files_and_view_explains(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.platform", "linux")
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    assert command("demo", "-o", tmp_path) == 0
    assert str(tmp_path) in capsys.readouterr().out
    assert (tmp_path / "before-and-after.png").read_bytes().startswith(b"\x89PNG")
    assert tifffile.imread(tmp_path / "vessel.tif").min() < -20
    assert command("view") == 1
    assert "no display" in capsys.readouterr().err


@pytest.mark.parametrize("option", [["--format", "png"], ["--spacing-mm", "abc"]])
def test_a_mistyped_option_on_a_folder_leaves_nothing_in_the_way(run, tmp_path, option):
    save_run(run.with_name("cine 2.npy"), seed=1)
    assert command("separate", run.parent, "-o", tmp_path / "out", *option) == 1
    assert not (tmp_path / "out").exists()


def test_the_run_itself_is_never_an_output(run, capsys):
    before = run.read_bytes()
    assert command("measure", run, "-o", run, "--overwrite") == 1
    assert "the run's own file" in capsys.readouterr().err
    assert command("separate", run, "-o", run, "--overwrite") == 1
    assert "must be a folder" in capsys.readouterr().err
    assert run.read_bytes() == before
