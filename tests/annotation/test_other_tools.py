"""Other programs' masks lose no pixel, no shape and no frame, and stay with their own run."""

import json
import zlib
from dataclasses import replace
from itertools import permutations, product

import nibabel
import numpy as np
import pydicom
import pytest
from built_files import item
from mask_scenes import RUN, save, write_dicom
from pydicom.encaps import encapsulate

import napari_xa_layers as xa
from napari_xa_layers.annotation.exchange.mask_files import read_masks


def rectangle(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def pixels_of(corners):
    mask = np.zeros(RUN.frame_shape, bool)
    mask[corners[0, 1] : corners[2, 1], corners[0, 0] : corners[2, 0]] = True
    return mask


ARTERY = rectangle(20, 100, 140, 112)
DEVICES = {"guide wire": rectangle(0, 105, 160, 107), "Guiding catheter": rectangle(60, 0, 68, 160)}
SIZE = {"original_width": 160, "original_height": 160}


def coco(folder, shapes, *more):
    annotations = [
        {"image_id": 1, "category_id": n, "segmentation": [corners.ravel().tolist()]}
        for n, corners in enumerate(shapes.values())
    ]
    document = {
        "images": [{"id": 1, "file_name": "005.png"}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(shapes)],
        "annotations": [*annotations, *more],
    }
    (folder / "a.json").write_text(json.dumps(document))


def polygon(corners, attributes):
    return f'<polygon {attributes} points="{";".join(f"{x},{y}" for x, y in corners)}"/>'


def cvat(folder, shapes, *more):
    body = "".join([*(polygon(own, f'label="{name}"') for name, own in shapes.items()), *more])
    image = f'<image name="005.png" width="160" height="160">{body}</image>'
    (folder / "a.xml").write_text(f"<annotations>{image}</annotations>")


def label_studio(folder, shapes, *more):
    """Each region is listed a second time, with an answer to a question about it."""
    results = [
        {"id": name, **SIZE, "value": {"points": (corners / 1.6).tolist(), **said}}
        for name, corners in shapes.items()
        for said in ({"polygonlabels": [name]}, {"choices": ["sure"]})
    ]
    task = {"data": {"image": "005.png"}, "annotations": [{"result": [*results, *more]}]}
    (folder / "a.json").write_text(json.dumps([task]))


def label_map(folder, shapes):
    classes = np.zeros(RUN.frame_shape, np.uint8)
    for number, corners in enumerate(shapes.values(), start=1):
        classes[pixels_of(corners)] = number
    save(folder / "labelsTr/005.png", classes)
    labels = {name: n for n, name in enumerate(["background", *shapes])}
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))


@pytest.mark.parametrize("write", [coco, cvat, label_studio, label_map])
@pytest.mark.parametrize("device", DEVICES)
def test_an_artery_stays_whole_under_a_device(tmp_path, write, device):
    write(tmp_path, {"LAD": ARTERY, device: DEVICES[device]})
    ((name, pixels),) = next(read_masks(tmp_path, RUN)).vessels()
    assert name == "LAD" and np.array_equal(pixels, pixels_of(ARTERY))


@pytest.mark.parametrize(
    ("write", "shape"),
    [
        (coco, {"image_id": 1, "category_id": 0, "bbox": [1, 1, 9, 9]}),
        (cvat, '<box label="LAD" xtl="1" ytl="1" xbr="9" ybr="9"/>'),
        (cvat, '<polyline label="LAD" points="1,1;9,9"/>'),
        (label_studio, {**SIZE, "type": "rectanglelabels", "value": {"x": 1, "y": 1}}),
        (label_studio, {**SIZE, "value": {"points": [[1, 1], [9, 9], [1, 9]], "closed": False}}),
        (label_studio, {**SIZE, "type": "bitmask", "value": {"imageDataURL": "data:"}}),
    ],
)
def test_a_shape_that_is_not_read_is_refused_even_beside_one_that_is(tmp_path, write, shape):
    write(tmp_path, {"LAD": ARTERY}, shape)
    with pytest.raises(xa.InputError, match="cannot be read as a mask"):
        next(read_masks(tmp_path, RUN))


def test_a_wire_may_be_any_shape_as_it_does_not_count(tmp_path):
    cvat(tmp_path, {"LAD": ARTERY}, '<polyline label="wire" points="1,1;9,9"/>')
    assert np.array_equal(next(read_masks(tmp_path, RUN)).mask, pixels_of(ARTERY))


@pytest.mark.parametrize("as_tracks", [True, False])
def test_each_video_of_a_cvat_project_gets_its_own_outlines(tmp_path, as_tracks):
    count, outlines = RUN.frame_count, {"first": (2, ARTERY), "second": (5, ARTERY - (0, 50))}
    tasks = body = ""
    for at, (name, (frame, corners)) in enumerate(outlines.items()):
        tasks += (
            f"<task><id>{at}</id><name>job</name><size>{count}</size><mode>interpolation</mode>"
            f"<original_size><width>160</width><height>160</height></original_size>"
            f"<source>{name}.mp4</source></task>"
        )
        number = at * count + frame
        shape = polygon(corners, f'frame="{number}" label="LAD"')
        kind = "track" if as_tracks else "image"
        body += f'<{kind} id="{number}" task_id="{at}" label="LAD">{shape}</{kind}>'
    meta = f"<meta><project><tasks>{tasks}</tasks></project></meta>"
    (tmp_path / "a.xml").write_text(f"<annotations>{meta}{body}</annotations>")
    for name, (frame, corners) in outlines.items():
        (stored,) = read_masks(tmp_path, replace(RUN, name=name))
        assert stored.frame == frame and np.array_equal(stored.mask, pixels_of(corners))
    with pytest.raises(xa.InputError, match="several videos"):
        next(read_masks(tmp_path, replace(RUN, name="third")))


def stored_in_every_way(values, sizes_mm):
    image = nibabel.Nifti1Image(values, np.diag([*np.multiply(sizes_mm, (-1, -1, 1)), 1]))
    for axes, flips in product(permutations(range(3)), [(1, 1, 1), (-1, 1, -1), (1, -1, -1)]):
        turned = image.as_reoriented(np.transpose([axes, flips]))
        turned.header.set_xyzt_units("mm")
        yield turned


def test_a_nifti_still_is_the_same_however_it_is_stored(tmp_path):
    frame = RUN.frames[5][:, 10:]
    for image in stored_in_every_way(frame.T[..., None], (0.2, 0.4, 3)):
        image.to_filename(tmp_path / "a.nii")
        (still,) = xa.read_stills(tmp_path)
        assert np.array_equal(still.frame, frame)
        assert still.run.spacing_mm == pytest.approx((0.4, 0.2))


@pytest.mark.parametrize("has_time_axis", [False, True])
def test_nifti_masks_keep_their_frames_however_they_are_stored(tmp_path, has_time_axis):
    stack = np.zeros(RUN.frames.shape, np.uint8)
    stack[2] = pixels_of(ARTERY)
    for image in stored_in_every_way(stack.T[:, :, None] if has_time_axis else stack.T, (1, 1, 1)):
        image.to_filename(tmp_path / "a.nii")
        (stored,) = read_masks(tmp_path / "a.nii", RUN)
        assert stored.frame == 2 and np.array_equal(stored.mask, stack[2])


@pytest.mark.parametrize("kind", ["bits", "deflated", "deflated frames", "RLE", "fractions"])
def test_every_sound_segmentation_is_read(tmp_path, kind, recwarn):
    """The planes of 70 × 65 bits do not end with a byte."""
    run = xa.read_run(write_dicom(tmp_path / "run.dcm", RUN.frames[:, :70, :65].copy()))
    planes = np.random.default_rng(0).random((2, 70, 65)) < 0.2
    planes[1] &= ~planes[0]
    cited = item(ReferencedSOPInstanceUID=pydicom.dcmread(run.files[0]).SOPInstanceUID)
    cited.ReferencedFrameNumber = 4
    seg = item(SOPClassUID=pydicom.uid.SegmentationStorage, Modality="SEG")
    seg.set_pixel_data(planes * np.uint8(200), "MONOCHROME2", 8)
    seg.SegmentSequence, seg.PerFrameFunctionalGroupsSequence = [], []
    for number, name in enumerate(["LAD", "LCX"], start=1):
        seg.SegmentSequence.append(
            item(SegmentNumber=number, SegmentLabel=name, SegmentAlgorithmType="MANUAL")
        )
        seg.PerFrameFunctionalGroupsSequence.append(
            item(
                DerivationImageSequence=[item(SourceImageSequence=[cited])],
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
            )
        )
    if kind in ("RLE", "fractions"):
        seg.MaximumFractionalValue = 255
    else:
        seg.BitsAllocated, seg.BitsStored, seg.HighBit = 1, 1, 0
        seg.PixelData = pydicom.pixels.pack_bits(planes)
    if kind == "RLE":
        seg.compress(pydicom.uid.RLELossless, encoding_plugin="pydicom")
    elif kind == "deflated":
        seg.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    elif kind == "deflated frames":
        packed = map(pydicom.pixels.pack_bits, planes)
        seg.PixelData = encapsulate([zlib.compress(own, wbits=-15) for own in packed])
        seg.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    seg.save_as(path := tmp_path / "seg.dcm", enforce_file_format=True)
    if kind == "deflated frames":  # pydicom does not know this syntax
        path.write_bytes(path.read_bytes().replace(b"10008.1.2.4.70", b"10008.1.2.8.1\0"))
    (stored,) = read_masks(path, run)
    assert stored.frame == 3 and [name for name, _ in stored.vessels()] == ["LAD", "LCX"]
    assert np.array_equal([pixels for _, pixels in stored.vessels()], planes)
    assert not any(tmp_path.name in str(warning.message) for warning in recwarn)
