from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from tubes import distances_px

import napari_xa_layers as xa
from napari_xa_layers.vessels.branches import branches_of
from napari_xa_layers.vessels.finder import detect
from napari_xa_layers.vessels.masks import tube_along
from napari_xa_layers.vessels.paths import straight_path
from napari_xa_layers.vessels.stretches import Stretches
from napari_xa_layers.vessels.syntax import NAMES, Name, steps_between

SHAPE = (512, 512)


@cache
def phantom(stenosis=0.7):
    return xa.make_phantom(frame_count=1, injection_at_s=-2, stenosis=stenosis)


@cache
def tree(stenosis=0.7):
    return xa.find_tree(phantom(stenosis).run)


def tubes(*courses):
    """Each is a radius and the corners of its course."""
    paths = [(radius, straight_path(np.array(corners))) for radius, *corners in courses]
    return np.any([tube_along(p, np.full(len(p), radius), SHAPE) for radius, p in paths], axis=0)


def way_to(branches, point):
    branch = min(branches, key=lambda branch: np.hypot(*(branch.path[-1] - point)))
    paths = [branch.path]
    while branch.parent is not None:
        paths.insert(0, (branch := branches[branch.parent]).path)
    return np.vstack(paths)


@pytest.mark.parametrize("reach", [0, 60, 130])
def test_a_crossing_is_no_junction(reach):
    """A branch leaves the trunk, swings out, and crosses it; along the trunk is the shorter way."""
    out, tip = (300 - reach, 360), (300 + reach, 140)
    mask = tubes(
        (8, (20, 250), (60, 250)), (5, (60, 250), (490, 250)), (3, (70, 250), (130, 380), out, tip)
    )
    branches = branches_of(Stretches.of(mask), detect(np.zeros(SHAPE, np.float32)), None)
    assert [branch.parent for branch in branches].count(None) == 1
    assert np.hypot(*(branches[0].path[0] - (20, 250))) < 10
    assert distances_px([out], way_to(branches, tip)) < 6
    assert np.abs(way_to(branches, (490, 250))[:, 1] - 250).max() < 6


class Opinions:
    """Stands in for the naming network, with a name for each row."""

    def __init__(self, *stretches):
        self.rows = np.full((SHAPE[0], len(NAMES)), 0.002)
        for first, stop, *name in stretches:
            self.rows[first:stop] = 0.002
            self.rows[first:stop, NAMES.index(Name(*name))] = 0.95

    def chances(self, cells):
        return self.rows[cells[:, 0]]


def test_names_give_the_direction_and_are_put_in_order():
    opinions = Opinions(
        (0, 200, "LAD", "8"), (200, 330, "LAD", "7"), (330, 440, "LAD", "6"), (440, 512, "LM", "5"),
        (100, 125, "LAD", "6"), (250, 265, "RCA", "2"),
    )  # fmt: skip
    stretches = Stretches.of(tubes((5, (20, 250), (490, 250))))
    branches = branches_of(stretches, detect(np.zeros(SHAPE, np.float32)), opinions)
    assert [(b.segment, b.parent) for b in branches] == [("5", None), ("6", 0), ("7", 1), ("8", 2)]
    assert branches[0].path[0, 0] > 480


def test_the_phantoms_tree_starts_at_the_catheter_and_has_its_arteries():
    assert np.hypot(*(tree().branches[0].path[0] - phantom().artery_px("LAD", 0)[0])) < 20
    for drawn, artery in (("LAD", "LAD"), ("D2", "LAD"), ("LCx", "LCx"), ("OM1", "LCx")):
        assert tree().name_of(phantom().artery_px(drawn, 0)).artery == artery
    assert np.mean(distances_px(tree().path_of("LAD"), phantom().artery_px("LAD", 0)) < 4) > 0.8
    assert tree().path_of("RCA") is None
    assert tree().segments_at([(500, 5), (-40, 900)]) == ["", ""]
    assert tree().segments_at([]) == []


def test_the_catheter_is_a_device_and_no_vessel():
    shaft = np.s_[10:120, 10:80]
    assert tree().devices[shaft].any(axis=1).mean() > 0.9
    assert not tree().mask[shaft].any()
    assert np.array_equal(tree().mask, xa.find_vessels(phantom().run))


def test_the_stenosis_is_proposed_and_measured():
    lesion = tree().lesions[0]
    assert np.hypot(*(lesion.position - phantom().stenosis_px(0))) < 8
    assert lesion.stenosis_percent == pytest.approx(70, abs=12)
    assert (lesion.artery, lesion.frame) == ("LAD", 0)


def test_an_empty_list_does_not_speak_of_health():
    lesions = tree(stenosis=0).lesions
    assert lesions == []
    assert "misses lesions" in lesions.note


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: xa.make_phantom(frame_count=1).run, "filled"),
        (lambda: np.zeros((40, 3)), "filled"),
        (lambda: phantom().run.frames[0][::-1], "coronary"),
    ],
)
def test_what_is_no_filled_coronary_tree_gets_no_names_and_no_lesions(make, cause):
    other = xa.find_tree(make())
    assert cause in other.reason
    assert cause in other.lesions.note
    assert not other.lesions
    assert not any(branch.artery or branch.segment for branch in other.branches)


def test_names_do_not_depend_on_the_frames_size():
    large = xa.find_tree(ndimage.zoom(phantom().run.frames[0], 2, order=1))
    points = phantom().artery_px("LAD", 0)[::10]
    assert np.mean(np.equal(large.segments_at(2 * points + 0.5), tree().segments_at(points))) > 0.85


@pytest.mark.parametrize("points", ["ab", [(1, 2, 3)], [(np.nan, 1)]])
def test_bad_points_are_refused(points):
    with pytest.raises(xa.InputError, match="row, column"):
        tree().segments_at(points)


def test_real_trees_are_joined_up_and_in_order(real_data):
    for still in xa.read_stills(real_data / "stills" / "ica_nj")[::12]:
        branches = xa.find_tree(still.frame).branches
        assert branches[0].artery
        for at, branch in enumerate(branches):
            if branch.parent is not None:
                assert branch.parent < at
                assert np.array_equal(branch.path[0], branches[branch.parent].path[-1])
                assert steps_between(branches[branch.parent].name, branch.name) < np.inf


def test_a_brain_gets_a_mask_but_no_names(real_data):
    brain = xa.find_tree(xa.read_run(real_data / "dicom" / "real" / "wg04_xa1_uncompressed.dcm"))
    assert brain.branches
    assert "coronary" in brain.reason
