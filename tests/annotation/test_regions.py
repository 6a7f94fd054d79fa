from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tubes import SIDE_PX, beating_run, lower, mask_along, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.model import (
    Annotations,
    FrameAnnotation,
    area_of,
    centreline_of,
    mask_of,
)
from napari_xa_layers.annotation.regions import PAPER_REGIONS, Zone
from napari_xa_layers.measurement import Contrast
from napari_xa_layers.vessels.paths import centreline_length_mm, split_into_paths

RUN = beating_run()
LAD, RCA = trace_of(upper(5), vessel="LAD"), trace_of(lower(5), vessel="RCA")


def annotate(run=RUN, work=None, **frame):
    annotations = Annotations.empty(run).but(**(work or {}))
    return Case(run, annotations.with_frames({5: FrameAnnotation(**frame)}))


def box(rows, columns):
    mask = np.zeros((SIDE_PX, SIDE_PX), bool)
    mask[rows, columns] = True
    return area_of(mask)


def cnr(case, vessel="all"):
    found = Contrast(case.run.frames[5], case.regions(5, vessel))
    return found.local_cnr, found.global_cnr


def test_literal_regions_are_those_of_measure_contrast():
    found = xa.measure_contrast(RUN.frames[5], centreline_of([LAD], RUN.frame_shape), 0.3)
    literal = annotate(work={"region_settings": PAPER_REGIONS}, traces=(LAD,))
    assert cnr(literal) == (found.local_cnr, found.global_cnr)
    assert literal.describe(5)["regions"] == "paper"


def test_untraced_vessels_do_not_pull_the_cnr_down():
    stretch = (trace_of(upper(5)[200:400]),)
    whole = cnr(annotate(traces=(LAD, RCA)))[1]
    assert cnr(annotate(traces=stretch))[1] == pytest.approx(whole, rel=0.08)
    assert cnr(annotate(work={"region_settings": PAPER_REGIONS}, traces=stretch))[1] < 0.7 * whole


def test_a_named_vessel_keeps_the_other_traces_out_of_its_background():
    zones = (
        annotate(work={"region_settings": PAPER_REGIONS}, traces=(LAD, RCA)).regions(5, "LAD").zones
    )
    assert (zones[mask_along(upper(5))] == Zone.FOREGROUND).all()
    assert (zones[mask_along(lower(5))] == Zone.OTHER_VESSEL).all()


def test_paint_corrects_the_nearest_named_vessel():
    case = annotate(traces=(LAD, RCA), foreground=box(150, 80))
    assert case.regions(5).zones[150, 80] == Zone.FOREGROUND
    assert case.regions(5, "RCA").zones[150, 80] == Zone.FOREGROUND
    assert case.regions(5, "LAD").zones[150, 80] == Zone.OTHER_VESSEL


def test_painted_regions_need_no_spacing():
    run = replace(RUN, calibration=None)
    case = annotate(run, foreground=box(5, slice(4)), background=box(9, slice(30)))
    inside, outside = run.frames[5, 5, :4], run.frames[5, 9, :30]
    assert cnr(case)[0] == pytest.approx(abs(inside.mean() - outside.mean()) / outside.std())
    assert case.describe(5)["regions"] == "painted"
    assert not annotate(run, traces=(LAD,)).has_regions(5)


def test_borders_shutters_and_marked_areas_never_count():
    frames = RUN.frames.copy()
    frames[:, :, :20] = 0
    shutter = np.ones(RUN.frame_shape, bool)
    shutter[:, -20:] = False
    case = annotate(
        replace(RUN, frames=frames, shutter=shutter),
        {"left_out": box(slice(None), 70)},
        traces=(LAD,),
        foreground=box(3, slice(None)),
        left_out=box(slice(None), 90),
    )
    zones = case.regions(5).zones
    assert (zones[:, [*range(20), 70, 90, *range(-20, 0)]] == Zone.LEFT_OUT).all()
    assert (zones[:, 40:60] != Zone.LEFT_OUT).all()


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_any_mask_survives_being_stored(mask):
    assert (mask_of(area_of(mask), mask.shape) == mask).all()
    covered = np.zeros_like(mask)
    for path in split_into_paths(mask):
        assert (np.abs(np.diff(path, axis=0)) <= 1).all()
        covered[tuple(path.T)] = True
    assert (covered == mask).all()


@pytest.mark.parametrize("stop", [(10, 110), (51, 110), (110, 110)])
def test_length_does_not_depend_on_direction(stop):
    line = centreline_of([trace_of([(10, 10), stop])], (120, 120))
    true_mm = np.hypot((stop[0] - 10) * 0.2, (stop[1] - 10) * 0.3)
    assert centreline_length_mm(line, (0.2, 0.3)) == pytest.approx(true_mm, rel=0.01)
