"""Burnt-in text reaches no layer and no figure."""

from dataclasses import replace
from functools import cache

import numpy as np
import pydicom
import pytest
from built_files import burn_in
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers import io
from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation, area_of
from napari_xa_layers.annotation.regions import PAPER_REGIONS
from napari_xa_layers.core.layers import PARTS
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.core.views import enhanced_frames, evened_frames
from napari_xa_layers.measurement import Contrast
from napari_xa_layers.separation.low_contrast import simulate_low_contrast
from napari_xa_layers.study.cohort.own_layers import identify
from napari_xa_layers.workspace.result import Result

BOX = (54, 22, 82, 120)
SPACING = xa.Calibration.typed(0.56)


@cache
def phantom():
    return xa.make_phantom(size_px=256, frame_count=10, frames_per_s=5, pan_mm_per_s=(8.0, 0.0))


def named(name="DOE JANE", **facts):
    frames, letters = burn_in(phantom().run.frames, name, (60, 30), size_px=12)
    return xa.Run(frames, SPACING, **facts), letters


def everything_made_from(run, method):
    layers = xa.separate(run, method=method)
    return [
        *(getattr(layers, role) for role in PARTS),
        *layers.extra.values(),
        enhanced_frames(run, layers.vessel, 1.0),
        evened_frames(layers.vessel, run, layers.record),
    ]


@pytest.mark.parametrize("method", ["default", *xa.METHODS])
def test_no_layer_depends_on_what_is_covered(method):
    """The table pans, and `dsa` is given a shift, so both move their backgrounds."""
    plan = MaskPlan(mask_frames=(0,), shifts_px={3: (25, 0)}) if method == "dsa" else MaskPlan()
    first, second = (
        everything_made_from(named(name, covered_boxes_override=(BOX,), mask_plan=plan)[0], method)
        for name in ("DOE JANE", "ROE JOHN")
    )
    for one, other in zip(first, second, strict=True):
        assert np.array_equal(one[:], other[:])


def test_the_frames_stay_as_stored_and_the_layers_add_up_to_those_without_text():
    run, letters = named()
    clean = np.asarray(run.frames_without_text)
    assert run.covered_pixels[letters].all()
    assert np.array_equal(run.usable_pixels, ~run.covered_pixels)
    assert np.array_equal(clean[:, run.usable_pixels], run.frames[:, run.usable_pixels])
    assert run.frames[:, letters].max() == 255
    assert np.abs(clean - phantom().run.frames.astype(float))[:, letters].mean() < 12
    layers = xa.separate(run)
    assert np.allclose(layers.breathing + layers.static + layers.vessel, clean, atol=0.01)
    assert layers.record.covered_boxes == run.covered_boxes


def total(layers):
    return layers.breathing + layers.static + layers.vessel


def test_every_way_in_but_update_takes_the_text_out():
    run, letters = named()
    for last in (
        total(xa.separate(run.frames, 0.56))[-1],
        total([*xa.Separator(0.56).stream(run.frames)][-1]),
        total([*xa.Separator.for_run(run).stream(run.frames.copy())][-1]),
        simulate_low_contrast(run, 0.5).frames[-1],
    ):
        assert last[letters].max() < 230
    assert total(xa.Separator.for_run(run).update(run.frames[0]))[letters].max() > 254


def test_a_run_that_is_covered_all_over_gives_empty_layers():
    run, _ = named(covered_boxes_override=((0, 0, 999, 999),))
    assert not total(xa.separate(run)).any()


def case(run):
    mask = ndimage.binary_dilation(np.asarray(phantom().centrelines[9]) > 0)
    work = Annotations.empty(run).with_frames({9: FrameAnnotation(mask=area_of(mask))})
    return Case(run, work.but(region_settings=PAPER_REGIONS))


def test_covered_pixels_count_in_no_cnr():
    run, _ = named()
    plain = replace(run, frames=phantom().run.frames, covered_boxes_override=run.covered_boxes)
    with_text, without = (Contrast(r.frames[9], case(r).regions(9)).figures() for r in (run, plain))
    assert with_text == without


def test_what_was_made_with_other_boxes_is_out_of_date(tmp_path):
    run, _ = named(covered_boxes_override=())
    corrected, layers = replace(run, covered_boxes_override=(BOX,)), xa.separate(run)
    result = Result(Case(run), xa.Separator.for_run(run))
    assert (result.is_stale(Case(run)), result.is_stale(Case(corrected))) == (False, True)
    with pytest.raises(xa.InputError, match="separate again"):
        io.write_stack(
            tmp_path / "a.tif", corrected, layers.static, role="static", record=layers.record
        )


@pytest.mark.parametrize("suffix", [".tif", ".dcm"])
def test_a_saved_hatch_is_not_measured(tmp_path, suffix):
    run, _ = named()
    layers, path = xa.separate(run), tmp_path / f"vessel{suffix}"
    io.write_stack(path, run, layers.vessel, role="vessel", record=layers.record)
    assert np.array_equal(xa.read_run(path).covered_pixels, run.covered_pixels)
    saved = identify({"vessel": path}, run.run_id)
    assert len(list(saved.read(run, [9]))) == 1
    with pytest.raises(xa.InputError, match="other boxes"):
        list(saved.read(replace(run, covered_boxes_override=()), [9]))


@pytest.mark.parametrize(
    ("boxes", "answer"),
    [(None, "NO"), (((40, 0, 100, 200),), "NO"), ((), "YES"), (((54, 22, 82, 50),), "YES")],
)
@pytest.mark.parametrize("role", ["original", "static"])
def test_a_capture_admits_to_text_that_is_left_uncovered(tmp_path, boxes, answer, role):
    run, _ = named(covered_boxes_override=boxes)
    layers = xa.separate(run)
    frames, record = (run.frames, None) if role == "original" else (layers.static, layers.record)
    io.write_stack(tmp_path / "a.dcm", run, frames, role=role, record=record)
    assert pydicom.dcmread(tmp_path / "a.dcm").BurnedInAnnotation == answer


def test_a_capture_of_another_programs_layer_is_searched_itself(tmp_path):
    run, _ = named()
    moved = np.roll(run.frames, 60, axis=1)
    io.write_stack(tmp_path / "a.dcm", run, moved, role="other layer", record=None)
    assert pydicom.dcmread(tmp_path / "a.dcm").BurnedInAnnotation == "YES"
