from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.morphology import skeletonize
from tubes import distances_px

import napari_xa_layers as xa
from napari_xa_layers.vessels.paths import smoothed, straight_path
from napari_xa_layers.vessels.radii import tube_along
from napari_xa_layers.vessels.segmentation.finder import Detection
from napari_xa_layers.vessels.tracing.anatomy import CATHETER, CORONARY, OSTIUM, Anatomy
from napari_xa_layers.vessels.tracing.router import HEADINGS
from napari_xa_layers.vessels.tracing.syntax import NAMES, Name, steps_between
from napari_xa_layers.vessels.tree.rooted_tree import RootedTree

SHAPE = (512, 512)


@cache
def phantom(stenosis=0.7):
    return xa.make_phantom(frame_count=1, injection_at_s=-2, stenosis=stenosis)


@cache
def tree(stenosis=0.7):
    return xa.find_tree(phantom(stenosis).run)


class Drawn(Anatomy):
    """Stands in for the networks. Each course is a radius and its corners, going downstream."""

    def __init__(self, *courses, names=()):
        self.shape, self._nodes_per_px = (256, 256), np.full(2, 0.5)
        self._logits = np.full((OSTIUM + 1 + HEADINGS, *self.shape), -8, np.float32)
        self._logits[CORONARY], vessel = 8, np.full(SHAPE, -8, np.float32)
        for radius, *corners in courses:
            for ends in pairwise(smoothed(straight_path(np.array(corners)), 12)[::8]):
                path = straight_path(np.array(ends))
                vessel[tube_along(path, np.full(len(path), radius), SHAPE)] = 8
                heading = round(np.arctan2(*(path[-1] - path[0])) * HEADINGS / (2 * np.pi))
                axis = tube_along(path / 2, np.full(len(path), 1.3), self.shape)
                for near in range(heading - 1, heading + 2):
                    plane = self._logits[OSTIUM + 1 + near % HEADINGS]
                    plane[axis] = plane[axis].clip(3 if near == heading else 0)
        self._logits[(OSTIUM, *np.floor_divide(courses[0][1], 2))] = 8
        for first, stop, *name in names or [(0, 512, "RCA", "1")]:
            self._logits[:CATHETER, first // 2 : stop // 2] = -3
            self._logits[NAMES.index(Name(*name)), first // 2 : stop // 2] = 3
        self.found = Detection(SHAPE, -vessel, vessel, np.full(SHAPE, -8, np.float32))


def way_to(tree, point):
    ends = [branch.path[-1] for branch in tree.branches]
    return tree.path_to(int(np.hypot(*np.subtract(ends, point).T).argmin()))


@pytest.mark.parametrize("reach", [0, 60, 130])
def test_a_crossing_is_no_junction(reach):
    """A branch leaves the trunk, swings out, and crosses it; along the trunk is the shorter way."""
    out, tip = (300 - reach, 360), (300 + reach, 140)
    branch = 3, (70, 250), (120, 330), (140, 380), out, tip
    drawn = RootedTree(Drawn((5, (20, 250), (490, 250)), branch))
    assert [branch.parent for branch in drawn.branches].count(None) == 1
    assert np.hypot(*(drawn.branches[0].path[0] - (20, 250))) < 10
    assert distances_px([out], way_to(drawn, tip)) < 20
    assert np.abs(way_to(drawn, (490, 250))[:, 1] - 250).max() < 6


def test_a_vessel_that_joins_nothing_is_kept_and_runs_downstream():
    drawn = RootedTree(Drawn((5, (20, 100), (490, 100)), (3, (400, 300), (100, 300))))
    (loose,) = [at for at in range(len(drawn.branches)) if not drawn.is_joined(at)]
    np.testing.assert_allclose(
        drawn.branches[loose].path[[0, -1]], [(400, 300), (100, 300)], atol=8
    )


def test_names_are_put_in_order():
    names = (
        (0, 200, "LAD", "8"), (200, 330, "LAD", "7"), (330, 440, "LAD", "6"), (440, 512, "LM", "5"),
        (100, 125, "LAD", "6"), (250, 265, "RCA", "2"),
    )  # fmt: skip
    branches = RootedTree(Drawn((5, (490, 250), (20, 250)), names=names)).branches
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


def test_real_frames_are_named_as_the_doctors_named_them(real_data):
    """These frames were not trained on. A value in their masks stands for a SYNTAX segment."""
    segments = "- 1 2 3 4 5 6 7 8 9 9a 10 10a 11 12 12a 13 14 14a 15 16 16a 16b 16c 12b 14b"
    artery_of = {name.segment: name.artery for name in NAMES}
    folder, shares = real_data / "stills/arcade", []
    for file in sorted(folder.glob("images/val*"))[::16]:
        labels = np.asarray(Image.open(folder / "masks" / f"{file.stem}.png"))
        points = np.argwhere(skeletonize(labels > 0))[::3]
        truth = np.array(segments.split())[labels[tuple(points.T)]]
        found = xa.find_tree(np.asarray(Image.open(file).convert("L"))).segments_at(points)
        pairs = zip(found, truth, strict=True)
        shares.append(np.mean([(artery_of.get(a) == artery_of[b], a == b) for a, b in pairs], 0))
    artery_right, segment_right = np.mean(shares, axis=0)
    # One frame that is named wrongly throughout costs a thirteenth of each.
    assert artery_right > 0.83 and segment_right > 0.58


def test_a_brain_gets_a_mask_but_no_names(real_data):
    brain = xa.find_tree(xa.read_run(real_data / "dicom" / "real" / "wg04_xa1_uncompressed.dcm"))
    assert brain.branches
    assert "coronary" in brain.reason
