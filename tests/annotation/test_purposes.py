"""A mark serves what it was drawn for, and paint is measured as it is."""

import json
from dataclasses import replace

import numpy as np
import pytest
from tubes import SIDE_PX, beating_run, lower, mask_along, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.exchange.mask_files import MaskImport
from napari_xa_layers.annotation.model import Annotations, FlowTrace, FrameAnnotation, area_of
from napari_xa_layers.annotation.own_marks import PlacedShapes, Shape
from napari_xa_layers.io.read.masks.stored import StoredMask

RUN, FRAME = beating_run(), 5
FOR_CONTRAST = trace_of(upper(FRAME), vessel="LAD")
FOR_LESION = trace_of(lower(FRAME), vessel="RCA", is_for_lesion=True)
INSIDE, OUTSIDE = mask_along(upper(FRAME)[100:200]), np.zeros((SIDE_PX, SIDE_PX), bool)
OUTSIDE[5:15, 20:60] = True
PAINT = {"foreground": area_of(INSIDE), "background": area_of(OUTSIDE)}


def marked(run=RUN, **marks):
    return xa.Case(run, Annotations.empty(run).with_frames({FRAME: FrameAnnotation(**marks)}))


def contrast_of(case):
    return xa.contrast_table(case)[
        ["vessel", "local_cnr", "global_cnr", "reviewed"]
    ].values.tolist()


@pytest.mark.parametrize("marks", [PAINT, {"traces": (FOR_CONTRAST,)}])
def test_a_lesion_or_a_flow_changes_no_cnr(marks):
    traces = (*marks.get("traces", ()), FOR_LESION.but(reviewed=False))
    more = marks | {"traces": traces, "flows": (FlowTrace(trace=FOR_LESION),)}
    assert contrast_of(marked(**more)) == contrast_of(marked(**marks))


def test_a_trace_serves_the_other_purpose_only_if_asked():
    assert xa.findings_table(marked(traces=(FOR_CONTRAST,))).empty
    with pytest.raises(xa.InputError, match="only marks for lesions"):
        xa.contrast_table(marked(traces=(FOR_LESION,)))
    both = marked(traces=tuple(t.but(serves_both=True) for t in (FOR_CONTRAST, FOR_LESION)))
    assert set(xa.findings_table(both)["vessel"]) == {"LAD", "RCA"}
    assert [row[0] for row in contrast_of(both)] == ["all", "LAD", "RCA"]


def test_findings_of_version_3_stay_listed(tmp_path):
    traces = FOR_CONTRAST, FOR_LESION, trace_of(upper(FRAME)[:99], mends_mask=True)
    stored = marked(traces=traces).annotations.model_dump(mode="json") | {"format_version": 3}
    for trace in stored["frames"][str(FRAME)]["traces"]:
        del trace["serves_both"]
    (tmp_path / "old.json").write_text(json.dumps(stored))
    case = xa.open_case(RUN, annotation_file=tmp_path / "old.json")
    assert set(xa.findings_table(case)["trace"]) == {FOR_CONTRAST.id, FOR_LESION.id}
    assert [row[0] for row in contrast_of(case)] == ["all", "LAD"]


def test_imported_centrelines_leave_the_lesions_alone():
    found = MaskImport(RUN).add_vessels(lambda: [StoredMask(INSIDE, frame=FRAME)])
    frame = found.applied_to(marked(traces=(FOR_CONTRAST, FOR_LESION)).annotations).frame(FRAME)
    assert frame.lumen_traces == (FOR_LESION,) and FOR_CONTRAST not in frame.traces


@pytest.mark.parametrize("run", [RUN, replace(RUN, calibration=None)])
def test_paint_is_measured_as_painted_whatever_else_is_marked(run):
    frame = run.frames[FRAME]
    right = abs(frame[INSIDE].mean() - frame[OUTSIDE].mean()) / frame[OUTSIDE].std()
    case = marked(run, traces=(FOR_CONTRAST,), mask=area_of(mask_along(lower(FRAME))), **PAINT)
    assert contrast_of(case)[0][1:3] == pytest.approx([right, right])
    for image, index in ((frame, None), (run, FRAME)):
        found = xa.measure_contrast(image, foreground=INSIDE, background=OUTSIDE, frame=index)
        assert (found.local_cnr, found.global_cnr) == pytest.approx((right, right))


@pytest.mark.parametrize(("name", "given"), [("foreground", INSIDE), ("background", OUTSIDE)])
def test_one_painted_region_takes_the_place_of_its_band(name, given):
    row = xa.contrast_table(marked(traces=(FOR_CONTRAST,), **{name: area_of(given)})).iloc[0]
    found = xa.measure_contrast(RUN, FOR_CONTRAST.path, frame=FRAME, **{name: given})
    for column in (
        ["foreground_pixels"] if name == "foreground" else ["local_pixels", "global_pixels"]
    ):
        assert row[column] == getattr(found, column) == given.sum()


@pytest.mark.parametrize(
    ("regions", "words"),
    [
        ({"foreground": INSIDE}, "both a foreground and a background"),
        ({"foreground": INSIDE, "background": INSIDE | OUTSIDE}, "share"),
        ({"foreground": INSIDE + 2 * OUTSIDE, "background": ~INSIDE}, "2 labels"),
        ({"foreground": INSIDE[1:], "background": OUTSIDE}, "shape"),
    ],
)
def test_unclear_regions_are_refused(regions, words):
    with pytest.raises(xa.InputError, match=words):
        xa.measure_contrast(RUN.frames[FRAME], **regions)


def test_a_cases_masks_are_the_accepted_ones():
    masks = marked(mask=area_of(OUTSIDE)).masks
    assert masks.shape == RUN.frames.shape and masks.dtype == bool
    assert np.array_equal(masks[FRAME], OUTSIDE) and masks.sum() == OUTSIDE.sum()
    assert masks[[FRAME, 0], [5, 5], [20, 20]].tolist() == [True, False]
    assert not marked(mask=area_of(OUTSIDE), mask_reviewed=False).masks.any()
    with pytest.raises(ValueError, match="cannot be changed"):
        masks[0] = True


@pytest.mark.parametrize(
    ("kind", "vertices", "area_px"),
    [
        ("ellipse", [(20, 20), (20, 80), (60, 80), (60, 20)], np.pi * 30 * 20),
        ("polygon", [(10, 10), (10, 110), (90, 10)], 4000),
        ("path", [(30, 20), (30, 120), (100, 120)], 170 * 5),
        ("rectangle", [(-50, -50), (-50, 9.5), (19.5, 9.5), (19.5, -50)], 200),
    ],
)
def test_a_shape_covers_its_area(kind, vertices, area_px):
    shapes = PlacedShapes([Shape(kind, np.array(vertices, float), None, 5)], (SIDE_PX, SIDE_PX))
    inside, outside = shapes.masks_in(3, [[1], [0]])
    assert inside.sum() == pytest.approx(area_px, rel=0.03) and (inside ^ outside).all()


def test_a_background_on_other_anatomy_raises_no_alarm_of_erasing():
    frame = RUN.frames[FRAME].astype(float)
    layer = frame - np.median(frame)
    even, darker = (
        xa.measure_contrast(layer, foreground=INSIDE, background=OUTSIDE, frame=frame - x * OUTSIDE)
        for x in (0, 30)
    )
    assert even.noise_left == pytest.approx(1) and darker.noise_left is None
