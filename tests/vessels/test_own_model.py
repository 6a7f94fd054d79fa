from importlib.resources import files

import numpy as np
import pytest
from onnx_files import write_network
from PIL import Image
from scipy import ndimage
from tubes import beating_run, distances_px, mask_along, picture, wave

import napari_xa_layers as xa
from napari_xa_layers.annotation.exchange.training_pairs import TrainingPairs
from napari_xa_layers.cli import main
from napari_xa_layers.vessels.segmentation.finder_model import load_model
from napari_xa_layers.vessels.segmentation.masks import Agreement

#: It takes whatever is brighter than its surroundings for a vessel, as ours never would.
BRIGHT_LINES = ["Add", "Add"]


@pytest.mark.parametrize("shape", [(1, 1, "rows", "columns"), (1, 1, 512, 512)])
def test_every_call_uses_the_given_model(tmp_path, shape):
    model, frame = write_network(tmp_path / "m.onnx", BRIGHT_LINES, shape), 255 - picture(wave())
    on_line = mask_along(wave())
    assert xa.find_vessels(frame)[on_line].mean() < 0.2
    assert xa.find_vessels(frame, model=model)[on_line].mean() > 0.9
    assert xa.find_vessels(np.stack([frame] * 3), model=str(model))[:, on_line].mean() > 0.9
    assert distances_px(xa.trace_vessel(frame, wave()[[40, -40]], model=model), wave()).max() < 4
    tree = xa.find_tree(frame, model=model)
    assert tree.mask[on_line].mean() > 0.9
    assert tree.model == tree.lesions.model == load_model(model).name != xa.find_tree(frame).model
    assert xa.find_lesions(beating_run(frame_count=2), model=model).model == tree.model


def test_weights_in_a_second_file_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.float32([2]).tofile("m.data")
    model = write_network(tmp_path / "m.onnx", ["Mul"], weights_file="m.data")
    with pytest.raises(xa.InputError, match="weights in a second file"):
        xa.find_vessels(picture(wave()), model=model)


def test_a_replaced_file_is_read_again(tmp_path):
    first = load_model(write_network(tmp_path / "m.onnx", BRIGHT_LINES)).name
    assert load_model(write_network(tmp_path / "m.onnx", ["Neg"])).name != first


def test_a_copy_of_our_model_gives_our_mask(tmp_path):
    copy = tmp_path / "copy.onnx"
    copy.write_bytes((files(xa) / "vessels" / "segmentation" / "finder.onnx").read_bytes())
    frame = picture(wave())
    assert np.array_equal(xa.find_vessels(frame, model=copy), xa.find_vessels(frame))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path, "does not exist"),
        (lambda path: 3, "path of an ONNX file"),
        (lambda path: path.write_text("weights") and path, "no ONNX file"),
        (lambda path: write_network(path, ["Sigmoid"]), "not probabilities"),
        (lambda path: write_network(path, ["Log"]), "NaN"),
        (lambda path: write_network(path, ["Neg"], (1, 3, "y", "x")), "cannot take"),
        (lambda path: write_network(path, ["Neg"], (1, 1, 256, 256)), "cannot take"),
        (lambda path: write_network(path, ["Neg"], ("y", "x")), "four axes"),
    ],
)
def test_a_model_with_another_interface_is_refused(tmp_path, make, cause):
    with pytest.raises(xa.InputError, match=cause):
        xa.find_vessels(picture(), model=make(tmp_path / "m.onnx"))


def wide_mask(course):
    return ndimage.distance_transform_edt(~mask_along(course)) < 7


def write_pairs(folder, count=5):
    """Masks from a reader who draws far more widely than ours does."""
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for at in range(count):
        course = wave(10 * at)
        Image.fromarray(picture(course, seed=at)).save(folder / "images" / f"{at}.png")
        Image.fromarray(wide_mask(course)).save(folder / "masks" / f"{at}.png")
    return folder


def test_training_learns_the_users_way_of_drawing(tmp_path, capsys):
    pytest.importorskip("torch")
    pairs, model = write_pairs(tmp_path / "pairs"), tmp_path / "own.onnx"
    assert main(["train", str(pairs), "-o", str(model), "--steps", "60"]) == 0
    frame, truth = picture(wave(40), seed=4), wide_mask(wave(40))
    before, after = (
        Agreement.of(xa.find_vessels(frame, model=m), truth).dice for m in (None, model)
    )
    assert after > before + 0.1
    assert f"{before:.3f} before, {after:.3f} after" in capsys.readouterr().out


def test_training_takes_reviewed_pairs_and_keeps_whole_runs_out(tmp_path, capsys):
    for seed in range(3):
        np.save(file := tmp_path / f"{seed}.npy", beating_run(seed=seed, frame_count=6).frames[3:])
        assert main(["segment", str(file), "-o", str(tmp_path / "pairs")]) == 0
    assert main(["train", str(tmp_path / "pairs"), "-o", str(tmp_path / "own.onnx")]) == 1
    assert "has 0 among 9 pictures" in capsys.readouterr().err
    table = tmp_path / "pairs" / "masks.csv"
    rows = table.read_text("utf-8").splitlines()
    rows[2:] = [row.replace("False", "true").replace("false", "true") for row in rows[2:]]
    table.write_text("\n".join(rows), "utf-8")
    split = TrainingPairs.in_folder(tmp_path / "pairs")
    learnt, judged = ({s.path.name[:14] for s in own} for own in (split.learning, split.kept_out))
    assert (len(split.learning), len(split.kept_out), split.skipped_count) == (5, 3, 1)
    assert learnt.isdisjoint(judged)
    assert not split.is_split_by_patient
