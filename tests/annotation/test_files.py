import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from tubes import beating_run, mask_along, trace_of, upper

from napari_xa_layers import Calibration, InputError, read_run
from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.exchange.mask_files import read_vessels
from napari_xa_layers.annotation.exchange.mask_folders import export_masks, with_masks_imported
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation, area_of, centreline_of
from napari_xa_layers.annotation.store import Store

RUN = beating_run()
EMPTY = Annotations.empty(RUN)
LINE = mask_along(upper(4))
WORK = EMPTY.but(calibration=Calibration.typed(0.3), frames_per_s=7.5).with_frames(
    {
        4: FrameAnnotation(traces=(trace_of(upper(4), vessel="Ramus é"),), left_out=((5, 9),)),
        5: FrameAnnotation(traces=(trace_of(upper(5), reviewed=False),)),
        6: FrameAnnotation(foreground=((400, 30),), background=((900, 99),)),
    }
)


def line_of(frame):
    return centreline_of(frame.traces, RUN.frame_shape)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_returns_everything_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "work.json"
    WORK.save(path)
    path.write_text(path.read_text("utf-8"), encoding)
    assert Store(RUN).read(path) == WORK


def test_another_runs_file_is_refused(tmp_path):
    WORK.save(tmp_path / "work.json")
    with pytest.raises(InputError, match="another run"):
        Store(beating_run(seed=1)).read(tmp_path / "work.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "update XA Layers"),
        ({"frames": {"12": {}}}, "outside the run"),
        ({"frames": {"1": {"traces": [{"points": [[0, 0]], "path": [[0, 160]]}]}}}, "outside"),
        ({"left_out": [[25_000, 10**12]]}, "outside the run"),
        ({"left_out": [[-1, 1]]}, "left_out"),
        ({"frames_per_s": 0}, "frame rate"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, cause):
    path = tmp_path / "work.json"
    path.write_text(json.dumps(WORK.model_dump(mode="json") | change))
    with pytest.raises(InputError, match=cause):
        Store(RUN).read(path)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_exported_masks_come_back_with_their_review_marks(tmp_path, suffix):
    case = Case(RUN, WORK)
    export_masks(case, tmp_path, suffix)
    names = sorted(path.name for path in (tmp_path / "centrelines").iterdir())
    assert names == [f"004{suffix}", f"005-unreviewed{suffix}"]
    foreground = np.asarray(Image.open(tmp_path / "regions" / "foreground" / names[0]))
    assert (np.flatnonzero(foreground) == case.regions(4).foreground).all()
    back = with_masks_imported(EMPTY, tmp_path, RUN)
    assert back.unreviewed_frames == [5]
    assert (line_of(back.frame(4)) == line_of(WORK.frame(4))).all()
    assert (back.frame(4).left_out, back.frame(6)) == (WORK.frame(4).left_out, WORK.frame(6))
    with pytest.raises(InputError, match="already holds masks"):
        export_masks(case, tmp_path, ".png")


def test_wide_masks_become_the_lumen_and_thin_ones_traces(tmp_path):
    wide = ndimage.binary_dilation(LINE, iterations=3)
    Image.fromarray(wide).save(tmp_path / "4.png")
    assert with_masks_imported(EMPTY, tmp_path, RUN).frame(4) == FrameAnnotation(mask=area_of(wide))
    Image.fromarray(LINE).save(tmp_path / "4.png")
    assert (line_of(with_masks_imported(EMPTY, tmp_path, RUN).frame(4)) == LINE).all()


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("004.png", LINE.astype(np.uint8)),
        ("frame_4.PNG", LINE[..., None] * np.uint8([255, 0, 0])),
        (
            "p2_c1_004.png",
            np.where(LINE[..., None], np.uint8([0, 255, 0, 255]), np.uint8([255, 255, 255, 0])),
        ),
        ("04.png", LINE[..., None] * np.uint8([0, 0, 0, 255])),
        ("4.tiff", LINE.astype(np.uint16)),
        ("4.tif", LINE.astype(np.float32)),
        ("4.tif", LINE.astype(np.float64)),
        ("4.tif", LINE.astype(np.int64)),
        ("4.tif", LINE),
    ],
)
def test_masks_are_read_as_programs_write_them(tmp_path, name, pixels):
    if "tif" in name:
        tifffile.imwrite(tmp_path / name, pixels)
    else:
        Image.fromarray(pixels).save(tmp_path / name)
    (tmp_path / "Thumbs.db").write_bytes(b"x")
    (tmp_path / "._004.png").write_bytes(b"x")
    assert (line_of(read_vessels(tmp_path, RUN)[4]) == LINE).all()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no picture of a mask"),
        ({"12.png": LINE}, "frames 0 to 11"),
        ({"4.png": LINE[1:]}, "160 × 160"),
        ({"4.png": LINE, "004.png": LINE}, "both masks of frame 4"),
        ({"4.png": RUN.frames[4]}, "on a plain ground"),
        ({"4.png": None}, "damaged"),
        ({"4.tif": None}, "damaged"),
    ],
)
def test_bad_masks_are_named(tmp_path, files, cause):
    for name, mask in files.items():
        Image.fromarray(LINE if mask is None else mask).save(tmp_path / name)
        if mask is None:
            (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(InputError, match=cause):
        read_vessels(tmp_path, RUN)


def test_a_mask_named_as_a_frames_file_belongs_to_that_frame(tmp_path):
    for name in ("frames", "centrelines"):
        (tmp_path / name).mkdir()
    for number, frame in enumerate(RUN.frames, start=1):
        Image.fromarray(frame).save(tmp_path / "frames" / f"{number:03d}.png")
    Image.fromarray(LINE).save(tmp_path / "centrelines" / "005.png")
    case = Case(read_run(tmp_path, spacing_mm=0.3)).with_masks(tmp_path / "centrelines")
    assert case.annotated_frames == [4]
    export_masks(case, tmp_path / "out")
    assert list(read_vessels(tmp_path / "out" / "centrelines", case.run)) == [4]
