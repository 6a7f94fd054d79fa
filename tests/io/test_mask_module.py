"""The Mask module is followed, and derived images cite their sources."""

import numpy as np
import pydicom
import pytest
from built_files import item, ramp, write_dicom

import napari_xa_layers as xa
from napari_xa_layers import io


def with_masks(tmp_path, frames, *items, **attributes):
    path = tmp_path / "run.dcm"
    return xa.read_run(write_dicom(path, frames, MaskSubtractionSequence=list(items), **attributes))


@pytest.mark.parametrize(
    ("attributes", "method"),
    [
        ({"RecommendedViewingMode": "SUB"}, "dsa"),
        ({}, "dsa"),
        ({"RecommendedViewingMode": "NAT"}, "learned"),
        ({"FrameDisplaySequence": [item(RecommendedViewingMode="NAT")]}, "learned"),
    ],
)
def test_a_beating_heart_is_subtracted_only_if_the_file_asks(tmp_path, attributes, method):
    frames = xa.make_phantom(size_px=128, frame_count=12, frames_per_s=5).run.frames
    mask = item(MaskOperation="AVG_SUB", MaskFrameNumbers=2)
    run = with_masks(tmp_path, frames, mask, **attributes)
    assert xa.separate(run).record.method == method
    assert xa.separate(run, method="dsa").findings["mask_frames"] == (1,)


@pytest.mark.parametrize(
    ("attributes", "masks"),
    [
        ({"MaskOperation": "TID", "TIDOffset": 4}, [0, 1, 2, 3, 0, 1, 2, 3]),
        ({"MaskOperation": "TID", "TIDOffset": None}, [0, 0, 1, 2, 3, 4, 5, 6]),
        ({"MaskOperation": "TID", "TIDOffset": -4}, [4, 5, 6, 7, 4, 5, 6, 7]),
        (
            {"MaskOperation": "TID", "TIDOffset": 2, "ApplicableFrameRange": [3, 4, 8, 8]},
            [0, 1, 0, 1, 4, 5, 6, 5],
        ),
        (
            {"MaskOperation": "REV_TID", "TIDOffset": 2, "ApplicableFrameRange": [6, 8]},
            [0, 1, 2, 3, 4, 3, 2, 1],
        ),
    ],
)
def test_each_frame_has_its_own_mask(tmp_path, attributes, masks):
    plan = with_masks(tmp_path, ramp(8), item(**attributes)).mask_plan
    assert [plan.other_masks[index] for index in range(8)] == [(mask,) for mask in masks]


def test_a_rotational_run_is_subtracted_view_by_view(tmp_path):
    views = [xa.make_phantom(seed, size_px=128, agent_share=0).frame(0) for seed in range(3)]
    through = np.where(np.abs(np.arange(128) - 64) < 3, 0.7, 1)
    frames = np.rint([*views, *(view * through for view in views[::-1])]).astype(np.uint8)
    mask = item(MaskOperation="REV_TID", TIDOffset=1, ApplicableFrameRange=[4, 6])
    vessel = xa.separate(with_masks(tmp_path, frames, mask)).vessel
    truth = frames - frames[[0, 1, 2, 2, 1, 0]].astype(float)
    assert np.abs(vessel - truth).mean(axis=(1, 2)).max() < 0.3


def test_enhanced_xa_shifts_each_frame_by_its_item(tmp_path):
    def shifts(index):
        other = item(SubtractionItemID=9, MaskSubPixelShift=[7.0, 7.0])
        own = item(SubtractionItemID=2, MaskSubPixelShift=[index / 2, float(index)])
        return item(FramePixelShiftSequence=[other, own])

    mask = item(MaskOperation="AVG_SUB", MaskFrameNumbers=1, SubtractionItemID=2)
    groups = list(map(shifts, range(3)))
    run = with_masks(tmp_path, ramp(3), mask, PerFrameFunctionalGroupsSequence=groups)
    assert run.mask_plan.shifts_px == {1: (0.5, -1), 2: (1, -2)}


def test_a_derived_image_cites_the_file_of_each_written_frame(tmp_path):
    paths = [
        write_dicom(tmp_path / f"series/{9 - n}.dcm", frame[None], InstanceNumber=n + 1)
        for n, frame in enumerate(ramp(5))
    ]
    run, output = xa.read_run(tmp_path / "series"), tmp_path / "part.dcm"
    io.write_stack(output, run, run.frames, role="original", record=None, frame_range=range(2, 4))
    cited = pydicom.dcmread(output).SourceImageSequence
    assert [source.ReferencedSOPInstanceUID for source in cited] == [
        pydicom.dcmread(path).SOPInstanceUID for path in paths[2:4]
    ]
    assert not any("ReferencedFrameNumber" in source for source in cited)
