"""`learned` and `steady` on the phantom: vessels keep their depth, whatever else happens."""

from functools import cache

import numpy as np
import pytest
from memory import bytes_held_by
from scipy import ndimage
from still_scenes import ANATOMY, TUBES, shares_along, still_run

import napari_xa_layers as xa
from napari_xa_layers.core.views import evened
from napari_xa_layers.core.windows import display_window

SETTLED = 12
SMALL = {"size_px": 256, "frame_count": 30, "injection_at_s": 0.3}


@cache
def phantom(**settings):
    return xa.make_phantom(**SMALL | settings)


@pytest.fixture(params=["learned", "steady"])
def method(request):
    return request.param


@pytest.fixture
def vessel_layer(method):
    def separate(made, frames=None, **options):
        """As for a bare array, so without the frame rate."""
        frames = made.run.frames if frames is None else frames
        return xa.separate(frames, made.spacing_mm, method, **options).vessel

    return separate


def kept_share(vessel, made, first=SETTLED, truth=None):
    truth = made.layers.vessel if truth is None else truth
    lines = made.centrelines[first:]
    return vessel[first:][lines].sum() / truth[first:][lines].sum()


def clutter(vessel, made, first=SETTLED, within=True):
    """The root mean square of the vessel layer, in grey levels, away from the true vessels.

    It is smoothed first, as the layer keeps the noise.
    """
    away = ndimage.minimum_filter(made.layers.vessel[first:], (1, 9, 9)) > -0.1
    return np.sqrt(
        np.mean(ndimage.gaussian_filter(vessel[first:], (0, 1.5, 1.5))[away & within] ** 2)
    )


def profile(image, made, name, index):
    """Depth along an artery, averaged over about 2 mm."""
    depths = ndimage.map_coordinates(image, made.artery_px(name, index).T, order=1)
    return -ndimage.uniform_filter1d(depths, round(4 / made.spacing_mm))


def weakest_share(vessel, made, first):
    """The least share that is kept anywhere along the main arteries, in any frame."""
    shares = []
    for index in range(first, len(vessel)):
        for name in ("LAD", "LCx"):
            found = profile(vessel[index], made, name, index)
            true = profile(made.layers.vessel[index], made, name, index)
            shares.extend(found[true > 15] / true[true > 15])
    return min(shares)


@pytest.mark.parametrize("frames_per_s", [7.5, 15, 30])
def test_a_healthy_vessel_keeps_its_depth_and_shows_no_gap(vessel_layer, frames_per_s):
    made = phantom(frames_per_s=frames_per_s, stenosis=0, frame_count=36)
    vessel = vessel_layer(made)
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.05)
    assert weakest_share(vessel, made, SETTLED) > 0.55
    assert clutter(vessel, made) < 3


@pytest.mark.parametrize("stenosis", [0.5, 0.75])
def test_a_stenosis_keeps_its_depth(vessel_layer, stenosis):
    made = phantom(stenosis=stenosis, size_px=512, frames_per_s=7.5, frame_count=18)
    vessel = vessel_layer(made)

    def depth(image, index):
        at = np.argmin(np.hypot(*(made.artery_px("LAD", index) - made.stenosis_px(index)).T))
        along = profile(image, made, "LAD", index)
        return 1 - along[at] / np.mean([along[at - 60], along[at + 60]])

    errors = [depth(vessel[t], t) - depth(made.layers.vessel[t], t) for t in range(10, 18)]
    assert abs(np.mean(errors)) < 0.05
    assert np.abs(errors).max() < 0.15


def test_the_vessel_layer_keeps_the_width_of_vessels(vessel_layer):
    made = phantom()
    vessel, truth = vessel_layer(made)[SETTLED:], made.layers.vessel[SETTLED:]
    rim = (truth < -3) & (ndimage.maximum_filter(truth, (1, 3, 3)) > -1)
    rim &= ndimage.maximum_filter(made.centrelines[SETTLED:], (1, 11, 11))  # not the catheter's
    assert vessel[rim].sum() / truth[rim].sum() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("frames_per_s", [7.5, 30])
def test_a_run_that_opens_on_filled_vessels_shows_them_from_its_first_frame(
    vessel_layer, frames_per_s
):
    made = phantom(injection_at_s=-5, frames_per_s=frames_per_s, stenosis=0)
    vessel = vessel_layer(made, frame_interval_ms=1000 / frames_per_s)
    for index, line in enumerate(made.centrelines):
        share = vessel[index][line].sum() / made.layers.vessel[index][line].sum()
        assert share == pytest.approx(1, abs=0.12), index
    assert weakest_share(vessel, made, 0) > 0.5
    assert clutter(vessel, made, first=22) < 3


def test_a_table_pan_is_followed(vessel_layer, method):
    made = phantom(pan_mm_per_s=(8, -12), breathing_mm=0)
    vessel = vessel_layer(made)
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.07)
    # `learned` does not learn what a pan brings into view.
    assert clutter(vessel, made) < {"learned": 2.6, "steady": 2.4}[method]


@pytest.mark.parametrize("logarithmic", [False, True])
def test_brightness_swings_at_the_start_leave_no_trace(vessel_layer, logarithmic):
    made = phantom()
    exposure = np.ones((30, 1, 1))
    exposure[:8, 0, 0] = [0.3, 1.2, 0.6, 1.15, 0.8, 1.1, 0.95, 1.03]
    frames, truth = made.run.frames * exposure, made.layers.vessel
    if logarithmic:
        frames = 100 * np.log(frames / 10)
        truth = 100 * np.log1p(truth / (made.layers.breathing + made.layers.static))
    vessel = vessel_layer(made, frames, full_scale=400 if logarithmic else 300)
    assert kept_share(vessel, made, truth=truth) == pytest.approx(1, abs=0.05)
    assert clutter(vessel, made) < 2.4


@pytest.mark.parametrize("bright_agent", [False, True])
@pytest.mark.parametrize("pan_mm_per_s", [(0, 0), (4, -6)])
def test_blades_and_a_black_border_stay_out(vessel_layer, pan_mm_per_s, bright_agent):
    made = phantom(pan_mm_per_s=pan_mm_per_s)
    rows, columns = np.mgrid[:256, :256]
    blades = ndimage.gaussian_filter(np.where((columns > 236) | (rows < 8), 0.4, 1), 1.5)
    radius = np.hypot(rows - 128, columns - 128)
    frames = made.run.frames * blades
    frames = np.where(radius > 150, 0, 255 - frames if bright_agent else frames).astype(np.uint8)
    run = xa.Run(frames, bright_contrast_override=bright_agent)
    vessel = vessel_layer(made, run) * (-1 if bright_agent else 1)
    assert not vessel[:, radius > 151].any()
    assert clutter(vessel, made, within=(radius > 142) | (np.abs(blades - 0.7) < 0.299)) < 2.4
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.07)


def test_whatever_lies_outside_the_shutter_changes_nothing(vessel_layer):
    made = phantom()
    inside = np.hypot(*(np.mgrid[:256, :256] - 128)) < 120
    junk = np.random.default_rng(0).integers(30, 256, made.shape, np.uint8)
    vessel = vessel_layer(made, np.where(inside, made.run.frames, junk), field_of_view=inside)
    assert not vessel[:, ~inside].any()
    assert clutter(vessel, made) < 2.4


def test_frames_without_noise_work(vessel_layer):
    made = phantom(photons=None)
    vessel = vessel_layer(made)
    assert kept_share(vessel, made) == pytest.approx(1, abs=0.05)
    assert clutter(vessel, made) < 2


@pytest.mark.parametrize("steps", [(2, 1), (1, 3), (3, 3)])
def test_the_size_and_shape_of_pixels_do_not_matter(method, steps):
    made = phantom(size_px=512, frames_per_s=7.5, frame_count=18, stenosis=0.5)
    part = np.s_[:, 1 : 500 : steps[0], :: steps[1]]
    spacing_mm = tuple(step * made.spacing_mm for step in steps)
    vessel = xa.separate(made.run.frames[part], spacing_mm, method).vessel[10:]
    lines, truth = made.centrelines[part][10:], made.layers.vessel[part][10:]
    assert vessel[lines].sum() / truth[lines].sum() == pytest.approx(1, abs=0.07)


def test_no_frame_depends_on_a_later_one(vessel_layer):
    made = phantom()
    np.testing.assert_array_equal(vessel_layer(made, made.run.frames[:9]), vessel_layer(made)[:9])


@pytest.mark.parametrize(
    ("diameter_mm", "peak", "least"),
    [(0.6, 0.03, 0.6), (3, 0.045, 0.45), (10, 0.35, 0.6)],
    ids=["thin", "pale", "wide"],
)
@pytest.mark.parametrize("row_mm", [45, 95], ids=["over lung and heart", "over the diaphragm"])
def test_an_added_vessel_has_no_gap(vessel_layer, diameter_mm, peak, least, row_mm):
    made = phantom(size_px=512, frames_per_s=7.5, frame_count=18, injection_at_s=99)
    y_mm, x_mm = np.mgrid[:512, :512] * made.spacing_mm
    across = np.stack([y_mm - row_mm - 0.2 * x_mm - 4 * max(np.sin(t), 0) for t in range(18)]) / (
        diameter_mm / 2
    )
    across[:4] = 9
    added = made.run.frames * np.expm1(-peak * np.sqrt(np.clip(1 - across**2, 0, 1)))
    gained = vessel_layer(made, made.run.frames + added) - vessel_layer(made)
    kept, given = (
        (x * (abs(across) < 0.6))[8:, :, 76:436].sum(1).reshape(-1, 18).sum(1)
        for x in (gained, added)
    )
    assert np.percentile(kept / given, 5) > least


def test_the_noise_stays_so_a_lower_dose_lowers_the_cnr(vessel_layer, method):
    figures = []
    for photons in (3000, 750):
        made = phantom(photons=photons)
        vessel = vessel_layer(made)[-1]
        figures.append(xa.measure_contrast(vessel, made.centrelines[-1], made.spacing_mm).local_cnr)
        noise = made.run.frames[-1] - phantom(photons=None).run.frames[-1].astype(float)
        # With pixels this large, `learned` counts the coarsest seventh of it as background.
        least = {"learned": 0.8, "steady": 0.95}[method]
        assert least < np.sum(vessel * noise) / np.sum(noise**2) < 1.05
    assert figures[1] < 0.8 * figures[0]


@pytest.mark.parametrize(("kept_from_start", "share"), [("all", 1), ("none", 0)])
def test_a_still_vessel_that_is_filled_from_the_start_stays(kept_from_start, share):
    frames, truth = still_run(tubes={2: TUBES[2]})
    layers = xa.separate(frames[9:], 0.56, "steady", kept_from_start=kept_from_start)
    assert shares_along(layers.vessel[-1], truth[-1], 2).mean() == pytest.approx(share, abs=0.25)


@pytest.mark.parametrize("diameter_mm", [2, 6, 12])
def test_so_it_does_at_any_width(method, diameter_mm):
    frames, truth = still_run(tubes={diameter_mm: TUBES[diameter_mm]})
    vessel = xa.separate(frames[9:], 0.56, method).vessel[-1]
    shares = shares_along(vessel, truth[-1], diameter_mm)
    assert shares.min() > 0.6 and shares.mean() == pytest.approx(1, abs=0.25)


def test_a_vessel_that_fills_slowly_does_not_fade_and_memory_does_not_grow(method):
    separator, sizes, rng = xa.Separator(0.56, method), [], np.random.default_rng(0)
    for share in np.clip((np.arange(200) - 3) / 60, 0, 1):
        truth = ANATOMY * np.expm1(-share * TUBES[2])
        vessel = separator.update(ANATOMY + truth + rng.normal(0, 2, truth.shape)).vessel
        sizes.append(bytes_held_by(separator))
    assert shares_along(vessel, truth, 2).mean() == pytest.approx(1, abs=0.12)
    assert vessel.nbytes < sizes[-1] < sizes[50] + vessel.nbytes


def test_spots_and_what_has_left_since_the_first_frames_leave_nothing_behind(method):
    frames, _ = still_run(tubes={2: 0 * TUBES[2]})
    frames[:, 100:106, 100:106] -= 25
    frames[:4, 150:156, 100:106] -= 25
    vessel = ndimage.gaussian_filter(xa.separate(frames, 0.56, method).vessel[-1], 2)
    assert np.abs(vessel[90:170, 90:120]).max() < {"learned": 6, "steady": 4}[method]


def test_a_vessel_is_shown_equally_dark_on_any_ground_and_is_not_clipped():
    frames, _ = still_run(tubes={6: TUBES[6]})
    run = xa.Run(frames * np.linspace(0.5, 1.3, 256, dtype="f4"), bright_contrast_override=False)
    layers = xa.separate(run, 0.56)
    shown = evened(layers.vessel[-1], run, layers.record, 19)
    core = TUBES[6] > 0.3
    for image, ratio in ((layers.vessel[-1], 2.2), (shown, 1)):
        left, right = (image[:, part][core[:, part]].mean() for part in np.s_[40:60, 200:220])
        assert right / left == pytest.approx(ratio, rel=0.15)
    assert display_window(shown, "vessel")[0] < shown.min()
