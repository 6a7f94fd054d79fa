import numpy as np
import pytest
from scipy import ndimage
from skimage.graph import MCP_Geometric
from tubes import SPACING_MM, beating_run, distances_px, lower, picture, trace_of, upper, wave

import napari_xa_layers as xa
from napari_xa_layers.annotation import editing
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation, centreline_of
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.run_vessels import VesselFinder

ENDS = wave()[[40, -40]]


def is_chain(path):
    return (np.abs(np.diff(path, axis=0)).max(axis=1) == 1).all()


def test_two_rough_clicks_follow_a_bending_vessel():
    path = xa.trace_vessel(picture(wave()), ENDS + np.array([[2, 0], [-2, 0]]), SPACING_MM)
    assert is_chain(path)
    assert distances_px(path, wave()).max() < 2
    assert np.hypot(*(path[[0, -1]] - ENDS).T).max() < 4


def test_grey_scale_and_polarity_change_nothing():
    frame = picture(wave())
    path = xa.trace_vessel(frame, ENDS, SPACING_MM)
    for other in (
        xa.trace_vessel(frame.astype(np.uint16) * 16, ENDS, SPACING_MM),
        xa.trace_vessel(frame / 255, ENDS, SPACING_MM),
        xa.trace_vessel(255 - frame, ENDS, SPACING_MM, bright_contrast=True),
    ):
        assert distances_px(other, path).max() <= 1


@pytest.mark.parametrize("zoom", [(2, 2), (1, 3)])
def test_fine_and_oblong_pixels_work(zoom):
    frame = np.kron(picture(wave()), np.ones(zoom))[:-1, :-1]
    path = xa.trace_vessel(frame, ENDS * zoom, np.divide(SPACING_MM, zoom))
    assert is_chain(path)
    assert distances_px((path + 0.5) / zoom - 0.5, wave()).max() < 2.5


def test_a_middle_point_chooses_the_branch():
    bows = [
        np.transpose([80 + side * 30 * np.sin(np.linspace(0, np.pi, 500)), wave()[:500, 1]])
        for side in (1, -1)
    ]
    for bow in bows:
        path = xa.trace_vessel(picture(*bows), bow[[0, 250, -1]], SPACING_MM)
        assert np.percentile(distances_px(path, bow), 90) < 2


def test_a_blank_frame_gives_a_straight_line():
    assert xa.trace_vessel(np.zeros((9, 9)), [(4, 0), (4, 8)], 0.3).tolist() == [
        [4, c] for c in range(9)
    ]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([(1, 1)], "two or more"),
        ("ab", "two or more"),
        ([(1, 1), (1, 160)], "outside"),
        ([(1, 1), (np.nan, 1)], "outside"),
    ],
)
def test_bad_points_are_named(points, cause):
    with pytest.raises(xa.InputError, match=cause):
        xa.trace_vessel(picture(), points, SPACING_MM)


@pytest.fixture(scope="module")
def run():
    return beating_run()


@pytest.fixture(scope="module")
def finder(run):
    return VesselFinder(run)


def test_moving_a_point_changes_only_the_stretches_beside_it(finder):
    course, tracer = upper(5), finder.tracer(5)
    trace = editing.new_trace(course[30], course[200], tracer)
    for position in (350, 480):
        trace = editing.extended(trace, course[position], tracer)
    moved = editing.with_point_moved(trace, 3, course[570], tracer)
    kept = trace.path.index(trace.points[2])
    assert moved.path[:kept] == trace.path[:kept]
    assert is_chain(moved.path)
    assert distances_px(course[30:570], np.array(moved.path)).max() < 3.5


def test_filled_frames_are_suggested(finder):
    assert sorted(finder.well_filled_frames(20)) == list(range(3, 12))


def test_the_suggested_tree_covers_both_vessels_and_is_unreviewed(run, finder):
    frame = editing.with_suggested_tree(Annotations.empty(run), 6, finder).frame(6)
    found, true = np.vstack([t.path for t in frame.traces]), np.vstack([upper(6), lower(6)])
    assert not any(trace.reviewed for trace in frame.traces)
    assert distances_px(found, true).max() < 3
    assert np.mean(distances_px(true, found) < 3) > 0.9


def test_nothing_is_detected_in_noise(run, finder):
    assert finder.vessel_mask(0).mean() < 0.002
    with pytest.raises(xa.InputError, match="No vessel"):
        editing.with_suggested_tree(Annotations.empty(run), 0, finder)


def test_a_vessel_that_never_moves_is_detected():
    frames = np.stack([picture(wave(), seed=seed) for seed in range(6)])
    mask = VesselFinder(
        Run(frames, xa.Calibration.typed(SPACING_MM), bright_contrast_override=False)
    ).vessel_mask(2)
    assert mask[tuple(np.rint(wave()).astype(int).T)].mean() > 0.9


def test_carried_traces_follow_their_vessel_until_it_fades(run, finder):
    own = FrameAnnotation(traces=(trace_of(upper(7)[50:-50]),))
    work = Annotations.empty(run).with_frames(
        {5: FrameAnnotation(traces=(trace_of(upper(5)[50:-50], vessel="LAD"),)), 7: own}
    )
    carried = editing.with_traces_carried(work, 5, 4, finder)
    assert carried.annotated_frames == [3, 4, 5, 6, 7, 8, 9]
    assert carried.unreviewed_frames == [3, 4, 6, 8, 9]
    assert carried.frame(7) == own
    for index in carried.unreviewed_frames:
        (trace,) = carried.frame(index).traces
        assert trace.vessel == "LAD"
        assert distances_px(trace.path, upper(index)).max() < 2.5


def test_nine_in_ten_real_traces_stay_within_a_millimetre(real_data):
    spacing_mm, rng, successes = 0.278875, np.random.default_rng(7), []
    for folder in sorted((real_data / "runs").iterdir()):
        case = xa.open_case(folder, spacing_mm).with_masks(folder / "centrelines")
        index = case.annotated_frames[5]
        line = centreline_of(case.annotations.frame(index).traces, case.run.frame_shape)
        off_mm = ndimage.distance_transform_edt(~line, spacing_mm)
        for start in rng.choice(np.argwhere(line), 5):
            along_mm = MCP_Geometric(np.where(line, spacing_mm, -1)).find_costs([start])[0]
            if len(stops := np.argwhere(np.abs(along_mm - 41.5) < 0.4)):
                path = case.finder.tracer(index).trace(np.array([start, rng.choice(stops)]))
                successes.append(np.mean(off_mm[tuple(path.T)] <= 1) >= 0.9)
    assert len(successes) > 80
    assert np.mean(successes) >= 0.9


def test_a_faint_twig_is_not_traced_as_a_detour_through_the_big_arteries():
    turn = np.linspace(0, np.pi, 500)
    bow = np.transpose([30 + 110 * np.sin(turn), 80 + 35 * np.cos(turn)])
    twig = np.linspace((50, 46), (50, 114), 200)
    frame = picture(bow, radius_px=6, depth=60) + picture(twig, radius_px=1.6, depth=14) * 1.0
    path = xa.trace_vessel(frame - picture(), twig[[25, -25]], SPACING_MM)
    assert distances_px(path, twig).max() < 3


@pytest.mark.filterwarnings("ignore:.*lies on no vessel")
def test_several_clicks_hold_a_line_on_a_pale_vessel_that_crosses_dark_ones(real_data):
    frame = np.asarray(xa.read_run(real_data / "other-runs/xacv2847_lao1_cra32").frames[50], float)
    rows, columns = np.indices(frame.shape)
    axis = np.c_[230 + 14 * np.sin(np.arange(100, 380) / 35), np.arange(100, 380)]
    across = (rows - 230 - 14 * np.sin(columns / 35)) / 4
    frame *= np.exp(-0.08 * np.sqrt((1 - across**2).clip(0)))
    path = xa.trace_vessel(frame, axis[np.linspace(0, len(axis) - 1, 5).astype(int)])
    assert np.percentile(distances_px(path, axis), 90) < 5
