import weakref
from dataclasses import replace

import numpy as np
import pytest
from cohorts import ANNOTATED, options, phantom, run_id, write_run, write_traced_dicom

import napari_xa_layers as xa
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.core.frames import LazyFrames
from napari_xa_layers.separation import closing_settings as closing
from napari_xa_layers.study import Watcher, compare
from napari_xa_layers.study.scoring import shared_run as separating
from napari_xa_layers.study.scoring.trials import Trial
from napari_xa_layers.study.workers import cache


def test_an_interrupted_study_goes_on_where_it_stopped(folder, table, output, tmp_path):
    statuses = []

    def interrupt(status):
        statuses.append(status)
        if status.step == "Separating" and status.share_done >= 0.5:
            raise KeyboardInterrupt

    careful = replace(options(table), overwrite=False)
    with pytest.raises(KeyboardInterrupt):
        compare(folder, output, ["ms", "cf"], options=replace(careful, watcher=Watcher(interrupt)))
    assert statuses[-1].seconds_left > 0
    assert [path.name for path in output.iterdir()] == [cache.CACHE_NAME]
    resumed = compare(folder, output, ["ms", "cf"], options=careful)
    assert (resumed.reused_count, resumed.computed_count) == (4, 4)
    fresh = compare(folder, tmp_path / "fresh", ["ms", "cf"], options=careful)
    assert resumed.tables["tests.csv"] == fresh.tables["tests.csv"]


def test_only_what_changed_is_computed_again(folder, table, output, tmp_path, monkeypatch):
    (layers := tmp_path / "layers").mkdir()
    np.save(layers / "Okafor_0.npy", phantom(3).layers.vessel)

    def computed(method="ms", **changes):
        given = options(table, **changes)
        return compare(folder, output, [method], layers={"A": layers}, options=given).computed_count

    assert computed() == 5
    assert computed() == 0
    (folder / "Müller_1").rename(folder / "renamed")
    table.write_text("run,patient\nrenamed,Rossi")
    pictures_of_new_examples = computed()
    assert pictures_of_new_examples <= 2 and computed() == 0
    (folder / "renamed/centrelines/011.png").unlink()
    assert computed() == 1
    np.save(layers / "Okafor_0.npy", 2 * phantom(3).layers.vessel)
    assert computed() == 1
    assert computed("ms:median_frames=9") == 4
    assert computed(spacing_mm=1.4) == computed(frames_per_s=30) == 5
    assert computed(bright_contrast=True) == 5
    monkeypatch.setattr(cache, "software_digest", lambda: "a later version")
    assert computed() == 5
    write_run(folder / "Müller_0", 1, phantom(1).run.frames // 2)
    result = compare(folder, output, ["ms"], options=options(table))
    assert result.reused_count == 3 and run_id(folder / "Müller_0") in str(result.tables)


def test_a_change_in_the_dock_is_a_change(folder, output):
    store = Store(write_traced_dicom(folder / "a.dcm", 1))

    def computed_after(**changes):
        before = store.load().annotations
        store.save(before, before.but(**changes))
        return compare(folder, output, ["ms"], options=options()).computed_count

    assert computed_after() == 1
    assert computed_after(curve_region=((0, 5),)) == 0
    assert computed_after(left_out=((0, 500),)) == 1


def test_a_run_that_changes_midway_is_left_out(folder, table, output):
    def change(status):
        if (status.step, status.share_done) == ("Separating", 0):
            write_run(folder / "Okafor_0", 9)

    result = compare(folder, output, ["ms"], options=options(watcher=Watcher(change)))
    assert len(result.tables["scores.csv"]) == 3
    assert "changed during the study" in result.tables["runs.csv"][-1]["note"]


def test_a_damaged_cache_is_named(folder, table, output):
    output.mkdir()
    (output / cache.CACHE_NAME).write_bytes(b"x" * 5000)
    with pytest.raises(xa.InputError, match=r"resume\.sqlite .* delete it"):
        compare(folder, output, ["ms"], options=options())


def counting_run(reads):
    run = phantom(1).run
    frames = LazyFrames(run.frames.shape, np.uint8, lambda i: reads.append(i) or run.frames[i])
    counted = replace(run, frames=frames, known_overlays=run.overlays)
    assert len(counted.new_frames) == run.frame_count  # like overlays, found once for the run
    reads.clear()
    return counted


@pytest.mark.parametrize("shared_bytes", [2**29, 100_000])
def test_settings_share_frames_and_closings_as_far_as_they_fit(monkeypatch, shared_bytes):
    trials = [Trial.of("sw-cf", {"rank": 3}), Trial.of("bcd"), Trial.of("cf", {"diameter_mm": 12})]
    expected = [xa.separate(phantom(1).run, None, t.name, **t.parameters).vessel for t in trials]
    reads, closings, close = [], [], closing.close_with_disc
    monkeypatch.setattr(separating, "_SHARED_BYTES", shared_bytes)
    monkeypatch.setattr(separating.SharedRun, "_compile", lambda shared, trial: None)
    monkeypatch.setattr(closing, "close_with_disc", lambda *a: closings.append(1) or close(*a))
    shared = separating.SharedRun(counting_run(reads), {})
    for trial, vessel in zip(trials, expected, strict=True):
        for index, layers in shared.layers(trial, list(ANNOTATED)):
            np.testing.assert_array_equal(layers.vessel, vessel[index])
    assert max(reads) == ANNOTATED[-1]
    needed = ANNOTATED[-1] + 1
    if shared_bytes > 100_000:
        assert (len(reads), len(closings)) == (needed, 2 * needed)
    else:
        assert len(closings) > 2 * needed


def test_no_run_outlives_its_job(folder, table, output, monkeypatch):
    alive, most_alive, start = weakref.WeakSet(), [], separating.SharedRun.__init__

    def watched(shared, run, inputs):
        start(shared, run, inputs)
        alive.update([shared, run])
        most_alive.append(len(alive))

    monkeypatch.setattr(separating.SharedRun, "__init__", watched)
    compare(folder, output, ["sw-cf"], options=options())
    assert most_alive == [2, 4] * 4 and not alive
