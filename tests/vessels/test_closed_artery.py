"""An artery that ends abruptly, or out of view, is no healthy one with a quick flow."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from tubes import distances_px, mask_along

import napari_xa_layers as xa
from napari_xa_layers.annotation.flow_editing import with_flows_proposed
from napari_xa_layers.vessels.tree.courses import course_in

PHANTOM = cache(lambda: xa.make_phantom(frame_count=3, injection_at_s=-2, stenosis=0))


def lad(index=0):
    return PHANTOM().artery_px("LAD", index)


@cache
def closed_at(share):
    """The phantom's frames, with no agent beyond this share of the LAD."""
    frames = np.array(PHANTOM().run.frames, float)
    for index, frame in enumerate(frames):
        beyond = mask_along(lad(index)[int(share * len(lad(index))) :], frame.shape)
        gone = np.clip(12 - ndimage.distance_transform_edt(~beyond), 0, 4) / 4
        frame -= PHANTOM().layers.vessel[index] * gone
    return xa.Run(np.rint(frames.clip(0, 255)).astype(np.uint8), bright_contrast_override=False)


@pytest.mark.parametrize("share", [0.38, 0.68])
def test_a_stump_is_proposed_as_a_possible_occlusion_without_a_number(share):
    (lesion,) = xa.find_lesions(closed_at(share))
    end = lad(lesion.frame)[int(share * len(lad()))]
    assert np.hypot(*(lesion.position - end)) < 20 and lesion.artery == "LAD"
    assert "occlusion" in lesion.reason and np.isnan(lesion.stenosis_percent)
    assert "occlusion" in xa.measure_lumen(closed_at(share), lesion.path, frame=lesion.frame).reason


def test_a_trace_that_stops_short_of_a_stump_is_measured():
    points = lad()[[len(lad()) // 4, len(lad()) // 2]]
    assert xa.measure_lumen(closed_at(0.68), points, frame=0).stenosis_percent < 25


def test_an_open_artery_has_its_landmark_near_its_end():
    course = course_in(xa.find_tree(PHANTOM().run, frame=0), "LAD")
    assert distances_px(course.path[-1:], lad()[int(0.8 * len(lad())) :]) < 4


def test_a_closed_artery_gets_a_reason_and_no_count():
    work = with_flows_proposed(xa.Case(closed_at(0.68)))
    assert [flow.trace.vessel for _, flow in work.flows] == ["LCx"]
    assert "the LAD ends abruptly" in work.flow_search
    with pytest.raises(xa.InputError, match="may be closed"):
        xa.measure_flow(closed_at(0.68), "LAD")


def test_an_artery_that_leaves_the_picture_has_no_landmark_and_no_lesion():
    tree = xa.find_tree(PHANTOM().run.frames[0][: int(lad()[int(0.85 * len(lad())), 0])])
    assert "leaves the picture" in course_in(tree, "LAD").reason
    assert not tree.lesions
