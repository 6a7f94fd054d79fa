import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.draw import line

from napari_xa_layers.vessels.paths import evenly_spaced, straight_path
from napari_xa_layers.vessels.segmentation.finder import Detection
from napari_xa_layers.vessels.tracking.motion import VesselMotion
from napari_xa_layers.vessels.tracking.move import Move
from napari_xa_layers.vessels.tracking.search import SHIFTS, best_shifts
from napari_xa_layers.vessels.tracking.tracker import PIECE, Tracker

ALONG = np.arange(20.0, 140)
TRUNK = evenly_spaced(np.c_[60 + 12 * np.sin(ALONG / 13), ALONG], 1.0)
BRANCH = evenly_spaced(np.array([TRUNK[50], (110, 75), (130, 110)]), 1.0)


def ridges(*lines):
    picture = np.zeros((170, 190), np.float32)
    for nodes in lines:
        picture[tuple(straight_path(nodes).T)] = 1
    return ndimage.gaussian_filter(picture, 1.2)


@pytest.mark.parametrize("is_filling", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_shifts_are_those_of_trying_all(seed, is_filling):
    near = np.flatnonzero(np.abs(SHIFTS - (5, -9)).max(axis=1) <= 1)
    scores, parents = np.full((4, len(SHIFTS)), -99, np.float32), np.array([0, 0, 1, 1])
    scores[:, near] = np.random.default_rng(seed).normal([[1], [0], [-2], [0]], 1, (4, 9))
    stiffness = np.array([0, 0.3, 0.1, 0.5])

    def total(choice):
        places, is_found = near[list(choice[0])], choice[1]
        bends = stiffness * ((SHIFTS[places] - SHIFTS[places[parents]]) ** 2).sum(axis=1)
        return (scores[range(4), places] - bends)[is_found].sum()

    kinds = [[1, 1, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]
    kinds = np.array(kinds, bool)[: 5 if is_filling else 1]
    places, wanted = max(((p, kind) for kind in kinds for p in np.ndindex(9, 9, 9, 9)), key=total)
    shifts, is_found = best_shifts(scores.copy(), parents, stiffness, is_filling)
    assert np.array_equal(is_found, wanted)
    assert np.array_equal(shifts[wanted], SHIFTS[near[list(places)]][wanted])


def test_a_tree_is_followed_as_it_shrinks_and_moves_and_back_again():
    def beaten(nodes):
        return (nodes - 80) * 0.92 + (91, 66)

    source, nodes = ridges(TRUNK, BRANCH), np.vstack([TRUNK, BRANCH])
    tracker = Tracker.among(source, np.argwhere(source > 0.05))
    move = tracker.match(ridges(beaten(TRUNK), beaten(BRANCH))).move
    for way, start, stop in (move, nodes, beaten(nodes)), (move.reversed(), beaten(nodes), nodes):
        ends = start + way.at(start)
        assert np.percentile(KDTree(stop).query(ends)[0], 90) < 1
        # Little tells how far a straight tip has moved along itself.
        assert np.median(np.hypot(*(ends - stop).T)) < 1.2


def test_a_filling_line_is_found_as_far_as_it_goes_beyond_the_reach_of_one_search():
    tracker = Tracker.along(TRUNK, np.full(len(TRUNK), 4.0), np.full(len(TRUNK), 0.33))
    picture = ridges(np.add(TRUNK[: 5 * PIECE], (60, 8)))
    move, is_found, _ = tracker.match(picture, np.array([52, 2]), is_filling=True)
    assert np.flatnonzero(is_found).tolist() == [0, 1, 2, 3, 4]
    assert np.abs(move.at(TRUNK) - (60, 8)).max() < 1.5
    assert not tracker.match(0 * picture, is_filling=True).is_found.any()


def test_a_line_may_lack_both_its_ends_beside_its_root():
    tracker = Tracker.along(TRUNK[:84], np.full(84, 4.0), np.full(84, 0.33), root=2)
    is_found = tracker.match(ridges(TRUNK[PIECE : 5 * PIECE]), is_filling=True).is_found
    assert dict(zip([2, 3, 4, 5, 6, 1, 0], is_found, strict=True)) == {
        piece: 1 <= piece < 5 for piece in range(7)
    }


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (33, 35)])
def test_any_cell_of_a_small_or_odd_frame_can_be_followed(shape):
    logits = np.random.default_rng(0).normal(3, 1, shape).astype(np.float32)
    found, cells = Detection(shape, -logits, logits, -logits), np.argwhere(logits)
    for near in None, cells[-1:]:
        moved = VesselMotion.between(found, found, near).moved(cells)
        assert moved.shape == cells.shape and np.isfinite(moved).all()


def test_an_empty_vessel_is_not_found_on_a_dark_border():
    line = np.c_[np.full(60, 15.0), np.arange(40.0, 100)]
    picture = np.pad(np.zeros((165, 190), np.float32), ((5, 0), (0, 0)), constant_values=0.3)
    tracker = Tracker.along(line, np.full(60, 4.0), np.full(60, 0.3))
    assert not tracker.match(picture, is_filling=True).is_found.any()


def test_a_blank_picture_moves_nothing():
    blank = np.zeros((9, 9), np.float32)
    move = Tracker.among(blank, np.array([[0, 8]])).match(blank).move
    assert not move.at(np.array([[3.0, 3.0]])).any()


def test_a_doubtful_shift_gives_way_to_those_around_it():
    places, shifts = np.array([[0.0, 0], [0, 10], [0, 20]]), np.array([[2.0, 1], [4, 9], [2, 1]])
    doubts = np.array([np.diag(own) for own in [(0.01, 0.01), (0.01, 1e4), (0.01, 0.01)]])
    np.testing.assert_allclose(Move(places, shifts, doubts).at(places[1:2]), [[4, 1]], atol=0.1)


def test_a_straight_path_joins_touching_repeated_and_distant_points():
    points = np.array([(0, 0), (1, 1), (1, 1), (1, 2), (7, 4)])
    expected = [(0, 0), (1, 1), *zip(*line(1, 2, 7, 4), strict=True)]
    assert np.array_equal(straight_path(points), expected)
    assert straight_path(points[:1]).shape == (1, 2)
