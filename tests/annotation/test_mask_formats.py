"""Masks as other programs save them give the mask that was drawn."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import tifffile
from mask_scenes import RUN, lumen, save, stack_of
from PIL import Image
from pycocotools import mask as coco_masks
from scipy import ndimage
from tubes import lower, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.exchange.mask_files import read_masks

MASK, LAD, LCX = lumen(5), lumen(5, upper), lumen(5, lower)
BAND = np.zeros(MASK.shape, bool)
BAND[100:130, 20:140] = True


def read_one(path, run=RUN, frame=5):
    (stored,) = read_masks(path, run)
    assert stored.frame == frame
    return stored


def assert_vessels(found, **expected):
    found = dict(found)
    assert found.keys() == expected.keys()
    assert all(np.array_equal(found[name], pixels) for name, pixels in expected.items())


def inverted_palette(path):
    picture = Image.fromarray(MASK * np.uint8(255), "P")
    picture.putpalette([255 - level for level in range(256) for _ in "rgb"])
    picture.save(path)


def rubbed_out(path):
    pixels = np.dstack([(MASK | BAND) * np.uint8(255)] * 3 + [np.uint8(255) * (MASK | ~BAND)])
    save(path, pixels)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("Mask0005.png", lambda path: save(path, ~MASK)),
        ("005.png", inverted_palette),
        ("005.tif", lambda p: tifffile.imwrite(p, MASK * np.uint8(255), photometric="miniswhite")),
        ("005.jpg", lambda path: save(path, ~MASK, quality=90)),
        ("frame_000005.png", lambda path: save(path, MASK[..., None] * np.uint8([0, 0, 64]))),
        ("005.png", lambda path: save(path, MASK + np.uint8(1))),
        ("005.png", rubbed_out),
        ("005.npy", lambda path: np.save(path, MASK)),
    ],
)
def test_a_picture_gives_what_was_drawn(tmp_path, name, write):
    write(tmp_path / name)
    assert np.array_equal(read_one(tmp_path).mask, MASK)


def nifti(values, *diagonal, offset=0):
    affine = np.diag([*diagonal, 1.0])
    affine[:2, 3] = offset
    return lambda path: nibabel.Nifti1Image(np.ascontiguousarray(values), affine).to_filename(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, stack_of(dtype=bool))),
        ("a.npy", lambda path: np.save(path, stack_of().T)),
        ("a.npy", lambda path: np.save(path, stack_of().transpose(1, 2, 0))),
        ("a.npy", lambda path: np.save(path, stack_of()[:, None])),
        ("a.npz", lambda path: np.savez_compressed(path, masks=stack_of(dtype=bool))),
        ("a.tif", lambda path: tifffile.imwrite(path, stack_of(dtype=bool))),
        ("a.tif", lambda path: tifffile.imwrite(path, stack_of().T)),
        ("a.tif", lambda p: tifffile.imwrite(p, 255 * stack_of(), photometric="miniswhite")),
        ("a.tif", lambda path: tifffile.imwrite(path, 255 - 255 * stack_of(), imagej=True)),
        ("a.nii.gz", nifti(stack_of().T, -1, -1, 1)),
        ("a.nii", nifti(stack_of().T[:, ::-1], -0.3, 0.3, 1)),
        ("a.nii.gz", nifti(stack_of().T[::-1, ::-1], 1, 1, 1, offset=-159)),
        ("a.nii.gz", nifti(stack_of().T[:, :, None], 1, 1, 1)),
        ("a.nii.gz", nifti(stack_of().transpose(1, 2, 0), 1, 1, 1)),
        ("a.nii.gz", nifti(stack_of(dtype=np.float32), 1, 1, 1)),
    ],
)
def test_a_stack_gives_what_was_drawn(tmp_path, name, write):
    write(tmp_path / name)
    assert np.array_equal(read_one(tmp_path / name).mask, MASK)
    assert np.array_equal(read_one(tmp_path).mask, MASK)


@pytest.mark.parametrize(
    "pattern", ["005_{}.png", "{}-frame5.png", "{}/005.png", "Doe Jane_005_{}_mask.png", "{}.npy"]
)
def test_a_file_for_each_vessel_gives_named_vessels(tmp_path, pattern):
    for name, pixels in (("LAD", LAD), ("OM1", LCX)):
        if (path := tmp_path / pattern.format(name)).suffix == ".npy":
            np.save(path, stack_of() * pixels)
        else:
            save(path, pixels)
    assert_vessels(read_one(tmp_path).vessels(), LAD=LAD, OM1=LCX)


@pytest.mark.parametrize(
    "names", [("left main", "LAD-prox"), ("aorta", "left_renal"), ("mid LAD", "distal LAD")]
)
def test_a_vessels_name_may_say_where_it_lies(tmp_path, names):
    vessels = dict(zip(names, (LAD, LCX), strict=True))
    for name, pixels in vessels.items():
        save(tmp_path / f"005_{name}.png", pixels)
    assert_vessels(read_one(tmp_path).vessels(), **vessels)


def test_a_word_that_may_be_a_patient_or_another_run_is_no_vessel(tmp_path):
    for name in ("Smith", "Jones"):
        save(tmp_path / "readers" / f"005_{name}.png", MASK)
    with pytest.raises(xa.InputError, match="different names") as refusal:
        read_one(tmp_path / "readers")
    assert "Smith" not in str(refusal.value)
    save(tmp_path / "runs/p1_RCA_005.png", MASK)
    save(tmp_path / "runs/p1_LAD_005.png", BAND)
    assert np.array_equal(read_one(tmp_path / "runs", replace(RUN, name="p1_RCA")).mask, MASK)


def test_cvats_colours_get_their_names_and_the_catheter_is_left_out(tmp_path):
    colours = np.full((*MASK.shape, 3), (0, 128, 0), np.uint8)
    colours[:9], colours[LAD], colours[LCX] = (9, 9, 9), (250, 50, 83), (0, 0, 0)
    for folder in ("SegmentationClass", "SegmentationObject"):
        save(tmp_path / folder / "frame_000005.png", colours)
    (tmp_path / "labelmap.txt").write_text(
        "# label:color_rgb:parts:actions\nbackground:0,128,0::\nLAD:250,50,83::\n"
        "LCX:0,0,0::\ncatheter:9,9,9::\n"
    )
    assert np.array_equal(read_one(tmp_path).mask, MASK)
    assert_vessels(read_one(tmp_path).vessels(), LAD=LAD, LCX=LCX)


@pytest.mark.parametrize("is_video", [False, True])
def test_cvats_xml_gives_polygons_and_brushed_masks(tmp_path, is_video):
    edges = np.flatnonzero(np.diff(LAD[10:90, 2:].ravel(), prepend=False, append=True))
    lengths = ", ".join(map(str, np.diff(edges, prepend=0)))
    shapes = {
        "LAD": f'<mask {{}} rle="{lengths}" left="2" top="10" width="158" height="80"/>',
        "LCX": '<polygon {} points="20.00,100.00;140,100;140,130;20,130"/>',
    }
    if is_video:
        body = "<meta><original_size><width>160</width><height>160</height></original_size></meta>"
        for name, shape in shapes.items():
            shown, ended = shape.format('frame="5"'), shape.format('frame="6" outside="1"')
            body += f'<track label="{name}">{shown}{ended}</track>'
    else:
        body = "".join(shape.format(f'label="{name}"') for name, shape in shapes.items())
        body = f'<image name="frame_000005" width="160" height="160">{body}</image>'
    (tmp_path / "annotations.xml").write_text(f"<annotations>{body}</annotations>")
    assert_vessels(read_one(tmp_path).vessels(), LAD=LAD, LCX=BAND)


def test_old_masks_and_a_copy_of_the_run_in_the_folder_are_passed_over(tmp_path):
    save(tmp_path / "masks/005.png", MASK)
    save(tmp_path / "masks/old masks/005.png", BAND)
    np.save(tmp_path / f"masks/{RUN.name}.npy", RUN.frames)
    assert np.array_equal(read_one(tmp_path / "masks").mask, MASK)


def test_a_damaged_list_of_masks_is_reported_and_other_notes_are_not(tmp_path):
    save(tmp_path / "a.png", RUN.frames[5])
    (tmp_path / "camera.json").write_text("{gain: 2}")
    assert xa.read_stills(tmp_path)[0].mask is None
    (tmp_path / "result.json").write_text('{"annotations": [')
    with pytest.raises(xa.InputError, match="not valid JSON"):
        xa.read_stills(tmp_path)


def write_coco(path, segmentation, file_name="5.png", **image):
    document = {
        "images": [{"id": 3, "file_name": file_name, "width": 160, "height": 160, **image}],
        "categories": [{"id": 10, "name": "9a"}],
        "annotations": [{"id": 1, "image_id": 3, "category_id": 10, "segmentation": segmentation}],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


POLYGON = [[20, 100, 140, 100, 140, 130, 20, 130]]
EDGES = np.flatnonzero(np.diff(BAND.ravel("F"), prepend=False, append=True))
PLAIN_RUNS = {"size": [160, 160], "counts": np.diff(EDGES, prepend=0).tolist()}
PACKED_RUNS = {
    "size": [160, 160],
    "counts": coco_masks.encode(np.asfortranarray(BAND, np.uint8))["counts"].decode(),
}


@pytest.mark.parametrize("segmentation", [POLYGON, PLAIN_RUNS, PACKED_RUNS])
@pytest.mark.parametrize(
    ("picture", "document", "cited"),
    [
        ("images/5.png", "annotations/train.json", "5.png"),
        ("images/default/5.png", "annotations/instances_default.json", "5.png"),
        ("images/5.png", "result.json", "images\\0a1b2c3d-5.png"),
        ("5.jpg", "_annotations.coco.json", "5.jpg"),
    ],
)
def test_coco_serves_stills_and_runs(tmp_path, picture, document, cited, segmentation):
    save(tmp_path / picture, RUN.frames[5])
    save((tmp_path / picture).with_stem("6"), RUN.frames[6])
    write_coco(tmp_path / document, segmentation, cited)
    labelled, other = xa.read_stills(tmp_path)
    assert_vessels(labelled.vessels, **{"9a": BAND})
    assert other.mask is None
    assert np.array_equal(read_one(tmp_path / document).mask, BAND)


@pytest.mark.parametrize(
    ("segmentation", "image", "cause"),
    [
        ([], {}, "without an outline"),
        (POLYGON, {"width": 10**9}, "160 × 160"),
        ([[0, 0, 1e9, 0, 5, 5]], {}, "far outside"),
        ([[0, 0, 5, 5, "x", 1]], {}, "does not expect"),
        (PLAIN_RUNS | {"counts": [5, 10**9]}, {}, "differs in size"),
        (PACKED_RUNS | {"counts": PACKED_RUNS["counts"] * 9}, {}, "does not expect"),
        (PACKED_RUNS | {"counts": PACKED_RUNS["counts"][:20]}, {}, "damaged"),
        (POLYGON, {"id": 4}, "does not list"),
    ],
)
def test_bad_coco_is_refused(tmp_path, segmentation, image, cause):
    with pytest.raises(xa.InputError, match=cause):
        read_one(write_coco(tmp_path / "a.json", segmentation, **image))


def brush_bytes(mask):
    """Label Studio's packing: one stretch of literal values, and repeats for the rest."""
    values = np.repeat(mask.ravel() * 255, 4)
    bits = f"{values.size:032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    bits += f"000{3:03b}" + "".join(f"{value:08b}" for value in values[:4])
    for stretch in np.split(values[4:], np.flatnonzero(np.diff(values[4:])) + 1):
        bits += f"111{len(stretch) - 1:016b}{stretch[0]:08b}"
    return np.packbits([int(bit) for bit in bits]).tolist()


def test_label_studios_json_gives_brush_strokes_and_polygons(tmp_path):
    size = {"original_width": 160, "original_height": 160}
    corners = (np.reshape(POLYGON, (-1, 2)) / 1.6).tolist()
    result = [
        {**size, "value": {"format": "rle", "rle": brush_bytes(LAD), "brushlabels": ["LAD"]}},
        {**size, "value": {"points": corners, "polygonlabels": ["LCX"]}},
        {"value": {"choices": ["good"]}},
    ]
    annotations = [{"result": result}, {"result": [], "was_cancelled": True}]
    task = {"data": {"image": "/data/upload/2/0a1b2c3d-005.png"}, "annotations": annotations}
    (tmp_path / "project.json").write_text(json.dumps([task]))
    assert_vessels(read_one(tmp_path / "project.json").vessels(), LAD=LAD, LCX=BAND)


def test_label_studios_regions_serve_a_still_and_are_refused_for_a_run(tmp_path):
    for number, part in enumerate((LAD, LCX)):
        save(tmp_path / f"task-6-annotation-2-by-1-tag-artery-{number}.png", part)
    with pytest.raises(xa.InputError, match="export the project as JSON"):
        read_one(tmp_path)
    assert np.array_equal(read_one(tmp_path, xa.Run(RUN.frames[5:6]), 0).mask, MASK)


@pytest.mark.parametrize("suffix", [".png", ".nii.gz"])
@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "LAD": 1, "LCX": 2, "ignore": 3, "left": [1, 2]},
        {"0": "background", "1": "LAD", "2": "LCX", "3": "catheter"},
    ],
)
def test_an_nnunet_folder_gives_stills_with_named_vessels(tmp_path, labels, suffix):
    classes = (LAD + 2 * LCX).astype(np.uint8)
    classes[:5] = 3
    for name, pixels in (("imagesTr/xa_001_0000", RUN.frames[5]), ("labelsTr/xa_001", classes)):
        (path := tmp_path / (name + suffix)).parent.mkdir()
        if suffix == ".png":
            save(path, pixels[:, 10:])
        else:
            nifti(pixels[None, :, 10:].T, -0.2, -0.4, 999)(path)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    (still,) = xa.read_stills(tmp_path)
    assert np.array_equal(still.frame, RUN.frames[5][:, 10:])
    assert np.array_equal(still.mask, MASK[:, 10:])
    assert_vessels(still.vessels, LAD=LAD[:, 10:], LCX=LCX[:, 10:])


@pytest.mark.parametrize("columns", [160, 140])
@pytest.mark.parametrize(("orientation", "quarters"), [(6, -1), (3, 2)])
@pytest.mark.parametrize("drawn", ["with the tag", "on the stored pixels", "upright"])
def test_a_mask_is_turned_as_its_picture_is(tmp_path, drawn, orientation, quarters, columns):
    exif, stored = Image.Exif(), MASK[:, :columns]
    exif[0x0112] = orientation
    save(tmp_path / "a.png", RUN.frames[5][:, :columns], exif=exif)
    upright = np.rot90(stored, quarters)
    options = {"exif": exif} if drawn == "with the tag" else {}
    save(tmp_path / "a_mask.png", upright if drawn == "upright" else stored, **options)
    assert np.array_equal(xa.read_stills(tmp_path)[0].mask, upright)


def test_a_painted_area_may_fill_most_of_the_frame(tmp_path):
    save(tmp_path / "painted-background/005.png", area := ~ndimage.binary_dilation(MASK))
    empty = xa.annotation.Annotations.empty(RUN)
    work = xa.annotation.with_masks_imported(empty, tmp_path / "painted-background/005.png", RUN)
    assert sum(length for _, length in work.frame(5).background) == area.sum()


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.npy", lambda path: np.save(path, stack_of()[1:]), "but the run has"),
        ("a.npy", lambda path: np.save(path, stack_of().astype(object)), "damaged"),
        ("a.nii.gz", lambda path: path.write_bytes(b"\x1f\x8b cut"), "damaged"),
        ("a.json", lambda path: path.write_text('{"images": ['), "not valid JSON"),
        ("a.roi", lambda path: path.write_bytes(b"Iout"), "holds no masks"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(xa.InputError, match=cause):
        read_one(tmp_path / name)
