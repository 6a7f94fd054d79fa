import time
from functools import partial
from threading import Lock, Thread

import numpy as np
import pytest
from cohorts import SPACING_MM, options, phantom, read_csv, write_run

import napari_xa_layers as xa
from napari_xa_layers.cli import main
from napari_xa_layers.study import Workers, compare, low_contrast, tune
from napari_xa_layers.study.scoring import shared_run

MEASURES = ("local_cnr", "retention", "stretches_lost", "thin_gaps", "pale_gaps", "throat_gaps")


@pytest.fixture
def run(folder):
    return write_run(folder / "one", 1)


def minus_median(frames):
    return frames - np.median(frames[:10], axis=0)


def values(row):
    return [row[measure] for measure in MEASURES]


@pytest.mark.parametrize("is_bright", [False, True])
def test_a_function_gets_the_scores_of_the_method_that_it_copies(folder, output, is_bright):
    frames = phantom(1).run.frames
    write_run(folder / "one", 1, 255 - frames if is_bright else frames)
    methods = ["ms", minus_median, lambda f: np.minimum(minus_median(f) + 15, 0)]
    result = compare(folder, output, methods, options=options(bright_contrast=is_bright))
    ours, copy, erasing = result.tables["scores.csv"]
    assert (copy["method"], erasing["method"]) == ("minus_median", "lambda")
    assert values(copy) == pytest.approx(values(ours), rel=1e-5)
    assert erasing["thin_gaps"] > ours["thin_gaps"] + 0.3
    assert copy["ms_per_frame"] > 0 and copy["reconstruction_error"] is None


def test_a_function_is_tested_with_less_agent(folder, run, output):
    ours, copy = (
        low_contrast(folder, output, method, options=options()).to_dataframe()["local_cnr"]
        for method in ("ms", minus_median)
    )
    assert len(copy) == 8 and list(copy) == pytest.approx(list(ours), rel=1e-4)


def test_a_function_cannot_change_the_frames_of_another(folder, run, output):
    def in_place(frames):
        frames -= np.median(frames[:10], axis=0)
        return frames

    result = compare(folder, output, [in_place, minus_median, "ms"], options=options())
    first, second, ours = map(values, result.tables["scores.csv"])
    assert first == second == pytest.approx(ours, rel=1e-5)


def test_a_changed_function_is_scored_afresh(folder, run, output):
    gains = [1.0]
    methods = {"ms": "ms", "mine": lambda frames: gains[0] * minus_median(frames)}
    before = compare(folder, output, methods, reference="mine", options=options())
    gains[0] = 0.5
    after = compare(folder, output, methods, reference=methods["mine"], options=options())
    assert (after.reused_count, after.computed_count) == (1, 1)
    kept = [result.tables["scores.csv"][1]["retention"] for result in (before, after)]
    assert kept[1] == pytest.approx(kept[0] / 2)


def test_a_notebook_function_runs_on_a_worker_process(folder, run, output):
    notebook = {"__name__": "__main__"}
    exec("import numpy\nCOUNT = 10\ndef mine(f): return f - numpy.median(f[:COUNT], 0)", notebook)
    result = compare(folder, output, ["ms", notebook["mine"]], options=options(workers=Workers(1)))
    ours, mine = map(values, result.tables["scores.csv"])
    assert mine == pytest.approx(ours, rel=1e-5)


def test_a_function_gets_the_facts_that_it_requires(folder, run, output):
    seen = set()

    def mine(frames, spacing_mm, frames_per_s):
        seen.add((frames.shape, frames.dtype.name, spacing_mm, frames_per_s))
        return minus_median(frames)

    methods = [mine, ("fixed", partial(mine, spacing_mm=9))]
    compare(folder, output, methods, options=options(frames_per_s=10))
    assert seen == {((16, 96, 96), "float32", mm, 10) for mm in [(SPACING_MM, SPACING_MM), 9]}


def test_work_on_other_threads_counts_as_time(folder, run, output, monkeypatch):
    spent_s = []
    monkeypatch.setattr(shared_run.time, "process_time", lambda: time.thread_time() + sum(spent_s))

    def threaded(frames):
        (thread := Thread(target=spent_s.append, args=[len(frames) * 100.0])).start()
        thread.join()
        return minus_median(frames)

    (row,) = compare(folder, output, threaded, options=options()).tables["scores.csv"]
    assert row["ms_per_frame"] == pytest.approx(100_000, rel=0.05)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda frames: 1 / 0, r"mine failed in line \d+ with ZeroDivisionError: division by zero"),
        (lambda frames: np.load("/Okafor/weights.npy"), r"mine failed .*: No such file[^/]*$"),
        (lambda frames: frames[1:], r"mine returned shape \(15, 96, 96\), but must"),
        (lambda frames: None, "mine returned NoneType"),
        (lambda frames: frames * np.nan, "Frame 0 of what mine returned holds NaN"),
        (lambda frames: frames < 100, "mine returned must hold grey levels"),
    ],
)
def test_a_failing_function_is_named(folder, run, output, function, cause):
    with pytest.raises(xa.InputError, match=cause) as refusal:
        compare(folder, output, [("mine", function)], options=options())
    result = compare(folder, output, ["ms", ("mine", function)], options=options())
    ours, mine = result.tables["scores.csv"]
    assert ours["local_cnr"] > 1 and mine["local_cnr"] is None
    assert mine["note"] in str(refusal.value) and mine["note"] in repr(result)


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ([lambda f: f, lambda f: -f], "Two methods are called 'lambda'"),
        ([("ms", minus_median)], "is taken"),
        ({"baseline": "ms"}, "keep their names"),
        ([np.zeros(3)], "not ndarray"),
        (["no_such_module:mine"], "no_such_module is no method of ours"),
        (["numpy:mine"], "numpy has no function 'mine'"),
        ([partial(lambda lock, frames: frames, Lock())], "give workers=0"),
    ],
)
def test_bad_functions_are_refused_at_once(folder, run, output, methods, cause):
    with pytest.raises(xa.InputError, match=cause):
        compare(folder, output, methods, spacing_mm=SPACING_MM, workers=1)
    assert not output.exists()


def test_a_function_cannot_be_tuned(folder, run, output):
    with pytest.raises(xa.InputError, match="cannot be tuned"):
        tune(folder, output, [minus_median], options=options())


@pytest.mark.parametrize("command", ["compare", "low-contrast"])
def test_the_command_line_reads_a_file_anew_each_time(folder, run, output, tmp_path, command):
    file, kept = tmp_path / "my method.py", []
    for gain in (1, 2):
        file.write_text(f"def mine(frames):\n    return {gain} * (frames - frames[0])\n")
        arguments = [folder, "-o", output, "--method", f"{file}:mine", "--spacing-mm", SPACING_MM]
        assert main(["study", command, *map(str, arguments), "--workers=0", "--overwrite"]) == 0
        row = next(row for row in read_csv(output / "scores.csv") if row["retention"])
        kept.append(float(row["retention"]))
    assert row["method"] == "mine" and kept[1] == pytest.approx(2 * kept[0], rel=1e-4)
