"""What each release wrote opens whole. The files in stored/ are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.annotation.exchange.mask_folders import with_masks_imported
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.cli import main
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.workspace.open_case import OpenCase

OLD = Path(__file__).parent / "stored" / "0.1.0"


@pytest.fixture
def run():
    return xa.read_run(OLD / "run.npy")


@pytest.mark.parametrize(
    ("name", "method", "parameters"),
    [
        ("settings.json", "steady", {"diameter_mm": 13, "kept_from_start": "all"}),
        ("large-vessels.json", "steady", {"diameter_mm": 70, "kept_from_start": "none"}),
        ("sw-cf.json", "sw-cf", {"rank": 3}),
    ],
)
def test_settings_get_the_new_behaviour(name, method, parameters, tmp_path):
    arguments = [OLD / "run.npy", "--settings", OLD / name, "-o", tmp_path]
    assert main(["separate", *map(str, arguments)]) == 0
    used = MethodChoice.load(tmp_path / "settings.json")
    assert used.method == method and parameters.items() <= used.parameters.items()


def test_a_disc_that_somebody_typed_is_kept(tmp_path):
    typed = {"method": "steady", "parameters": {"diameter_mm": 8.5, "faint_share": 0.3}}
    (tmp_path / "typed.json").write_text(json.dumps(typed))
    assert MethodChoice.load(tmp_path / "typed.json").parameters == {"diameter_mm": 8.5}


def test_saved_work_comes_back_whole(run, user_data_folder):
    folder = user_data_folder / "annotations" / run.fingerprint
    folder.mkdir(parents=True)
    shutil.copy(OLD / "annotations.json", folder / "00000001-0a0b0c0d.json")
    work, stored = OpenCase(run).annotations, json.loads((OLD / "annotations.json").read_text())
    now = work.model_dump(mode="json")
    for index, frame in stored.pop("frames").items():
        for old, new in zip(frame.pop("traces"), now["frames"][index]["traces"], strict=True):
            assert old.items() <= new.items() and new["id"]
        assert frame.items() <= now["frames"][index].items()
    assert {name for name in stored if stored[name] != now[name]} == {
        "format_version",
        "last_separation",
    }
    assert work == Store(run).read(OLD / "annotations.json")
    last = work.last_separation
    assert (
        xa.separate(run, method=last.method, **last.parameters).record.parameters["diameter_mm"]
        == 13
    )


@pytest.mark.parametrize("name", ["vessel.tif", "vessel.dcm", "vessel.mp4"])
def test_a_record_still_says_how_its_layer_was_made(name, run):
    saved = xa.io.read_layer(OLD / name)
    assert saved.record.parameters["sensitivity"] == 1 and saved.record.run_id == run.run_id
    assert saved.role == "vessel" and saved.run.frames.shape == run.frames.shape
    if name == "vessel.dcm":
        exact = xa.read_run(OLD / "vessel.tif").frames
        np.testing.assert_allclose(saved.run.frames, exact, atol=0.5)


def test_given_motions_become_an_input():
    record = xa.io.read_record(OLD / "motion-dsa.tif")
    assert (
        record.inputs["motions"].startswith("1, SHA") and "given_motions" not in record.parameters
    )


@pytest.mark.parametrize("name", ["motions.npz", "motions.csv"])
def test_motions_load(name, run):
    (motion,) = xa.load_motions(OLD / name, run)
    np.testing.assert_allclose(motion.shifts_px, [[0, 0], [1, 0], [2, 0.5], [1, 1]])


def test_exported_masks_land_where_they_did(run):
    work = with_masks_imported(Annotations.empty(run), OLD / "masks", run)
    assert work.annotated_frames == [1, 3] and work.unreviewed_frames == [1]
    assert work.frame(3).foreground == ((500, 4),)


def test_what_0_2_0_wrote_opens_whole(run):
    folder = OLD.parent / "0.2.0"
    stored = json.loads((folder / "annotations.json").read_text())
    now = Store(run).read(folder / "annotations.json").model_dump(mode="json")
    assert is_kept(stored.pop("last_view"), opened_view(run, folder / "annotations.json"))
    assert is_kept(stored | {"format_version": now["format_version"]}, now)
    assert MethodChoice.load(folder / "settings.json").method == "steady"
    for name in ("vessel.tif", "vessel.dcm", "vessel.mp4"):
        saved = xa.io.read_layer(folder / name)
        assert (saved.record.method, saved.record.run_id) == ("steady", run.run_id)


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_what_a_later_release_wrote_opens_whole(run, release):
    folder = OLD.parent / release
    stored = json.loads((folder / "annotations.json").read_text())
    case = xa.open_case(run, annotation_file=folder / "annotations.json")
    now = case.annotations.model_dump(mode="json")
    assert is_kept(stored | {"format_version": now["format_version"]}, now)
    assert len(case.method_inputs()["motions"]) == 2
    (flow,) = xa.findings_table(case).query("kind == 'flow'").itertuples()
    assert flow.timi_frame_count == pytest.approx(8)  # two frames at 7.5 a second
    assert MethodChoice.load(folder / "settings.json").method == "learned"
    for name in ("vessel.tif", "vessel.dcm", "vessel.mp4"):
        saved = xa.io.read_layer(folder / name)
        assert (saved.record.method, saved.record.run_id) == ("learned", run.run_id)
    (as_png,), (as_coco,) = (xa.read_stills(folder / "pairs" / name) for name in ("png", "coco"))
    assert as_png.mask.any() and np.array_equal(as_png.mask, as_coco.mask)


def opened_view(run, revision):
    Store(run).folder.mkdir(parents=True)
    (Store(run).folder / "00000001-0.json").write_bytes(revision.read_bytes())
    return OpenCase(run).view.model_dump(mode="json")


def is_kept(old, new):
    if isinstance(old, dict):
        return all(is_kept(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_kept, old, new))
    return old == new


def test_a_later_version_is_refused_by_name(run, tmp_path):
    for name, load in (
        ("settings", MethodChoice.load),
        ("annotations", lambda p: Store(run).read(p)),
    ):
        values = json.loads((OLD / f"{name}.json").read_text()) | {"format_version": 99}
        (tmp_path / name).write_text(json.dumps(values))
        with pytest.raises(xa.InputError, match=r"version 99.*update XA Layers"):
            load(tmp_path / name)
