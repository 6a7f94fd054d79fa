"""Motion files."""

import csv

import numpy as np
import pytest

import napari_xa_layers as xa
from napari_xa_layers.io import run_from_array
from napari_xa_layers.separation.motion.fields import Motion
from napari_xa_layers.separation.motion.storage import load_motions, save_motions

RUN = run_from_array(np.zeros((3, 8, 10), np.uint8), spacing_mm=(0.5, 0.25), name="Jane Doe")
SHIFTS = np.array([(0, 0), (1.5, -2), (3, 0.25)], np.float32)
TABLE = "frame,down_px,right_px\n0,0,0\n1,-1.5,2\n2,-3,-0.25\n"


def test_an_archive_returns_the_motions_exactly_and_is_not_replaced_unasked(tmp_path):
    bent = Motion(np.random.default_rng(0).random((3, 2, 4, 4), np.float32), (8, 10))
    motions, path = [bent, Motion.from_shifts(SHIFTS, (8, 10))], tmp_path / "m.npz"
    save_motions(path, motions, RUN)
    for found, saved in zip(load_motions(path, RUN), motions, strict=True):
        np.testing.assert_allclose(found.dense(2), saved.dense(2), atol=1e-6)
    with pytest.raises(xa.InputError, match="already exists"):
        save_motions(path, motions, RUN)
    with pytest.raises(xa.InputError, match="another length or frame size"):
        load_motions(path, run_from_array(np.zeros((3, 8, 11), np.uint8)))


def test_a_table_holds_what_is_seen_in_pixels_and_mm_and_no_name(tmp_path):
    path = tmp_path / "m.csv"
    save_motions(path, [Motion.from_shifts(gain * SHIFTS, (8, 10)) for gain in (1, 2)], RUN)
    row = list(csv.DictReader(path.read_text().splitlines()))[1]
    seen = [float(row[name]) for name in ("down_px", "right_px", "down_mm", "right_mm")]
    assert seen == [-1.5, 2, -0.75, 0.5] and "Jane" not in path.read_text()
    np.testing.assert_array_equal(load_motions(path, RUN)[1].shifts_px, 2 * SHIFTS)


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
        ("Diaphragm\n\n" + TABLE.upper().replace(",", "\t") + "\t\t\n").encode("utf-16"),
        b"Right (px),Frame,Down (px)\n-0.25,2.0,-3\n0,0,0\n2,1,-1.5",
    ],
)
def test_a_table_survives_spreadsheets(tmp_path, content):
    (tmp_path / "m.CSV").write_bytes(content)
    (motion,) = load_motions(tmp_path / "m.CSV", RUN)
    np.testing.assert_array_equal(motion.shifts_px, SHIFTS)


DENSE = np.broadcast_to(SHIFTS[..., None, None], (3, 2, 8, 10))


@pytest.mark.parametrize(
    "array", [SHIFTS, SHIFTS[:, None], DENSE, np.stack([0 * DENSE, DENSE], axis=1)]
)
def test_arrays_hold_shifts_or_fields_and_still_layers_are_dropped(tmp_path, array):
    np.save(tmp_path / "m.npy", array)
    np.savez(tmp_path / "m.npz", anything=array)
    for name in ("m.npy", "m.npz"):
        (motion,) = load_motions(tmp_path / name, RUN)
        np.testing.assert_array_equal(motion.dense(1), DENSE[1])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", TABLE[: TABLE.index("2,-3")], "no row for frame 2"),
        ("m.csv", TABLE + "3,0,0\n", "Line 5: this run has frames 0 to 2"),
        ("m.csv", TABLE + "1,0,0\n", "frame 1 is given twice"),
        ("m.csv", TABLE.replace("-3", "nan"), "Line 4: down_px must be a number"),
        ("m.csv", TABLE.replace("-3", "1e300"), "past the limit"),
        ("m.csv", "a,b\n1,2\n", "frame, down_px, right_px"),
        ("m.csv", "frame,down_px,right_px\n", "no rows"),
        ("m.npy", "", "damaged"),
        ("m.npz", "PK not an archive", "damaged"),
        ("m.png", "", "must end in"),
        ("m.npy", SHIFTS[:2], r"\(3, N, 2\)"),
        ("m.npy", np.zeros(3), r"\(3, N, 2\)"),
        ("m.npy", DENSE[..., :9], "must have shape"),
        ("m.npy", np.nan * SHIFTS, "NaN"),
        ("m.npy", 0 * SHIFTS, "Nothing moves"),
        ("m.npy", np.array([{}]), "no plain NumPy arrays"),
        ("m.npz", {"a": SHIFTS, "b": SHIFTS}, 'one named "motions"'),
        ("m.npz", {"format_version": 2}, "format version 1"),
        ("m.npz", {"format_version": 1}, "no grid"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, name, content, cause):
    path = tmp_path / name
    if isinstance(content, str):
        path.write_text(content)
    elif isinstance(content, dict):
        np.savez(path, **content)
    else:
        np.save(path, content)
    with pytest.raises(xa.InputError, match=cause):
        load_motions(path, RUN)
