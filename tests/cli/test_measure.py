import csv

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from tubes import beating_run, mask_along, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.editing import with_trace_replaced
from napari_xa_layers.cli import main
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.measurement import Contrast
from napari_xa_layers.workspace.open_case import OpenCase

FRAMES = beating_run().frames


@pytest.fixture
def folder(tmp_path):
    run = tmp_path / "Doe Jane"
    for name in ("frames", "centrelines"):
        (run / name).mkdir(parents=True)
    for index, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(run / "frames" / f"{index:03d}.png")
    for index in (4, 10):
        Image.fromarray(mask_along(upper(index))).save(run / "centrelines" / f"{index:03d}.png")
    return run


@pytest.fixture
def measure(tmp_path):
    def rows(run, *options):
        output = tmp_path / "out.csv"
        assert (
            main(["measure", str(run), "-o", str(output), "--overwrite", *map(str, options)]) == 0
        )
        assert "Doe" not in output.read_text()
        with output.open(newline="") as file:
            return {(int(row["frame"]), row["layer"]): row for row in csv.DictReader(file)}

    return rows


def test_figures_equal_those_of_the_python_functions(folder, measure):
    rows = measure(
        folder,
        "--centrelines",
        folder / "centrelines",
        "--spacing-mm",
        "0,3",
        "--method",
        "mc-ms",
        "--beta",
        2,
    )
    vessel = xa.separate(FRAMES, 0.3, "mc-ms").vessel
    assert {frame for frame, _ in rows} == {4, 10}
    for layer, stack in (
        ("original", FRAMES),
        ("vessel", vessel),
        ("enhanced", FRAMES + 2 * vessel),
    ):
        expected, row = xa.measure_contrast(stack[10], mask_along(upper(10)), 0.3), rows[10, layer]
        assert float(row["local_cnr"]) == pytest.approx(expected.local_cnr, rel=1e-6)
        assert float(row["global_cnr"]) == pytest.approx(expected.global_cnr, rel=1e-6)
    assert (row["regions"], row["method"], row["spacing_source"]) == (
        "paper",
        "mc-ms",
        "given by the user",
    )


def test_an_undefined_figure_is_an_empty_cell_with_a_note(folder, measure):
    row = measure(folder, "--spacing-mm", 0.3, "--method", "ms")[4, "breathing"]
    assert row["local_cnr"] == ""
    assert "zero deviation" in row["note"]


def test_the_docks_frame_range_is_kept(folder, measure):
    window = OpenCase(xa.read_run(folder))
    window.calibrate(xa.Calibration.typed(0.3))
    for index in (2, 7):
        window.edit(with_trace_replaced(window.annotations, index, None, trace_of(upper(index))))
    window.remember_choice(
        xa.Separator.for_run(window.run, "sw-cf").record(window.run, range(5, 9))
    )
    window.close()
    rows = measure(folder)
    vessel = xa.separate(FRAMES[5:9], 0.3, "sw-cf").vessel[2]
    expected = Contrast(vessel, window.case.regions(7)).local_cnr
    assert float(rows[7, "vessel"]["local_cnr"]) == pytest.approx(expected, rel=1e-4)
    assert rows[2, "vessel"]["local_cnr"] == ""


def test_the_docks_work_is_found(folder, measure, tmp_path):
    window = OpenCase(xa.read_run(folder))
    window.calibrate(xa.Calibration.typed(0.3, "patient"))
    window.edit(
        with_trace_replaced(window.annotations, 7, None, trace_of(upper(7), reviewed=False))
    )
    window.remember_choice(MethodChoice(method="ms"))
    window.close()
    rows = measure(folder)
    row = rows[7, "vessel"]
    assert (row["method"], row["reviewed"], row["spacing_plane"]) == ("ms", "false", "patient")
    window.annotations.save(tmp_path / "work.json")
    assert measure(folder, "--annotations", tmp_path / "work.json") == rows
    assert (4, "vessel") in measure(
        folder, "--centrelines", folder / "centrelines", "--method", "ms"
    )


def test_lesions_get_a_table_of_their_own(folder, measure, tmp_path):
    window = OpenCase(xa.read_run(folder))
    window.calibrate(xa.Calibration.typed(0.3, "patient"))
    trace = trace_of(upper(7), serves_both=True)
    window.edit(with_trace_replaced(window.annotations, 7, None, trace))
    window.close()
    worst = measure(folder, "--lesions", tmp_path / "lesions.csv")[7, "original"]
    with (tmp_path / "lesions.csv").open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["frame"], first["stenosis_percent"]) == ("7", worst["stenosis_percent"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--spacing-mm"),
        (["--spacing-mm", "0.3", "--centrelines", "nowhere"], "does not exist"),
        (["--spacing-mm", "0.3", "--beta", "nan"], "--beta"),
        (["--centrelines", "a", "--annotations", "b"], "not both"),
    ],
)
def test_bad_input_gets_one_sentence(folder, tmp_path, capsys, options, cause):
    assert main(["measure", str(folder), "-o", str(tmp_path / "out.csv"), *options]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


def test_a_real_run_agrees_with_the_papers_definition(real_data, measure):
    run = real_data / "runs" / "p2_c2"
    rows = measure(run, "--spacing-mm", 0.278875, "--method", "ms")
    frame = np.asarray(Image.open(run / "frames" / "025.jpg").convert("L"))
    line = np.asarray(Image.open(run / "centrelines" / "025.png")) > 0
    distance = ndimage.distance_transform_edt(~line) * 0.278875
    outside = frame[distance > 2]
    expected = abs(frame[distance <= 0.5].mean() - outside.mean()) / outside.std()
    assert float(rows[25, "original"]["global_cnr"]) == pytest.approx(expected, rel=0.01)
