"""`learned` takes devices out of the vessel layer, and keeps what may be a vessel."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.separation.learned.moving_devices import MovingDevices

Y_MM, X_MM = np.mgrid[:256, :256] * 0.56


@cache
def phantom(**settings):
    return xa.make_phantom(**{"size_px": 256, "frame_count": 20, "frames_per_s": 7.5} | settings)


def layer(frames):
    return xa.separate(frames, 0.56, "learned").vessel


def tube(across_mm, diameter_mm, peak):
    return peak * np.sqrt(np.clip(1 - (2 * across_mm / diameter_mm) ** 2, 0, 1))


def shares(vessel, truth, where):
    """For each frame, the share of the truth that the layer shows there."""
    return (vessel * where).sum((1, 2)) / (truth * where).sum((1, 2))


def gained(frames, attenuation):
    """Return what the layer gains when this is added to the frames, and what they gain."""
    added = frames * np.expm1(-attenuation)
    return layer(frames + added) - layer(frames), added


def on_catheter(made):
    """The phantom's true vessel layer has the catheter too. This leaves out its last 15 mm."""
    ostia = np.array([made.artery_px("LAD", index)[0] for index in range(made.shape[0])])
    away_mm = np.hypot(*(np.stack([Y_MM, X_MM]) - 0.56 * ostia[..., None, None]).swapaxes(0, 1))
    return (made.layers.vessel < -8) & (away_mm > 15) & (0.56 * ostia[:, 1, None, None] > X_MM)


@pytest.mark.parametrize("seed", range(3))
def test_the_catheter_leaves_in_every_frame_and_the_mouth_of_its_artery_stays(seed):
    made = phantom(seed=seed)
    vessel, truth = layer(made.run.frames), made.layers.vessel
    assert np.abs(shares(vessel, truth, on_catheter(made))).max() < 0.35
    for index in range(12, 20):
        first_10_mm = made.artery_px("LAD", index)[:36].T
        found, true = (ndimage.map_coordinates(x[index], first_10_mm) for x in (vessel, truth))
        assert (found / true).min() > 0.7


def test_a_vessel_that_crosses_the_catheter_has_no_gap():
    made = phantom()
    crossing = tube(Y_MM - 20 - 0.2 * X_MM, 3, 0.18) * (np.arange(20) > 5)[:, None, None]
    found, added = gained(made.run.frames, crossing)
    under_catheter = (on_catheter(made) & (crossing > 0.1))[6:]
    assert shares(found[6:], added[6:], under_catheter).min() > 0.6


def test_a_run_that_opens_on_filled_arteries_keeps_every_line():
    made = phantom(injection_at_s=-5)
    kept = shares(layer(made.run.frames), made.layers.vessel, on_catheter(made))
    assert kept.min() > 0.7


@pytest.mark.parametrize(
    ("diameter_mm", "ends_mm"), [(1.5, (30, 120)), (2.2, (30, 120)), (5, (-1, 100)), (5, (-1, 150))]
)
def test_a_smooth_filled_vessel_stays_if_it_is_wider_than_a_catheter_or_ends_inside(
    diameter_mm, ends_mm
):
    shadow = tube(Y_MM - 80 - 0.002 * (X_MM - 70) ** 2, diameter_mm, 0.08 * diameter_mm)
    shadow *= (ends_mm[0] < X_MM) & (ends_mm[1] > X_MM)
    found, added = gained(phantom(injection_at_s=99).run.frames, shadow)
    for middle_mm in range(45, 100, 10):
        assert shares(found, added, (abs(X_MM - middle_mm) < 5) & (shadow > 0.05)).min() > 0.55


def test_a_tube_in_a_test_object_stays_though_it_looks_like_a_catheter():
    truth = 150 * np.expm1(-tube(Y_MM - 60 - 0.1 * X_MM, 2, 0.2)) * np.ones((8, 1, 1))
    frames = 150 + truth + np.random.default_rng(0).normal(0, 1, truth.shape)
    assert shares(layer(frames), truth, truth < -5).min() > 0.8


def test_an_electrode_leaves():
    from_middle_mm = np.hypot(Y_MM - 60, X_MM - 105)
    ring = (abs(from_middle_mm - 4.5) < 0.8) | (from_middle_mm < 1.8)
    shadow = 0.5 * ndimage.gaussian_filter(ring.astype(float), 0.5)
    moving = np.stack([ndimage.shift(shadow, (4 * np.sin(t / 3), 0), order=1) for t in range(20)])
    found, added = gained(phantom(injection_at_s=99).run.frames, moving)
    assert np.abs(shares(found, added, moving > 0.1)).max() < 0.3


def sternal_wires(depth):
    """Four loops across the phantom's arteries, which stir by half a pixel."""
    loops = tube(np.hypot(2 * (Y_MM % 30 - 15), X_MM - 75) - 11, 1.8, depth) * (Y_MM < 120)
    stirred = [ndimage.shift(loops, (0.5 * np.sin(t), 0), order=1) for t in range(20)]
    return ndimage.gaussian_filter(stirred, (0, 0.4, 0.4))


@pytest.mark.parametrize("injection_at_s", [0.6, -5])
@pytest.mark.parametrize("depth", [0.3, 0.9])
def test_sternal_wires_leave_whether_or_not_the_run_opens_filled(depth, injection_at_s):
    made, wires = phantom(injection_at_s=injection_at_s), sternal_wires(depth)
    found, added = gained(made.run.frames, wires)
    beside_arteries = (wires > depth / 4) & (made.layers.vessel > -0.5)
    assert np.abs(shares(found, added, beside_arteries)[4:]).max() < 0.3


def test_an_artery_keeps_its_contrast_where_it_crosses_a_wire():
    wires = sternal_wires(0.6)
    frames = phantom(injection_at_s=99).run.frames * np.exp(-wires)
    crossing = tube(X_MM - 72 - 0.05 * Y_MM, 3, 0.18) * (np.arange(20) > 5)[:, None, None]
    found, added = gained(frames, crossing)
    kept = shares(found[6:], added[6:], ((wires > 0.2) & (crossing > 0.1))[6:])
    assert kept.min() > 0.75 and kept.max() < 1.25


def test_neat_wires_are_no_drawings():
    made = phantom(size_px=512, frame_count=4)
    wires = ndimage.zoom(sternal_wires(1.0)[0], 2, order=1)
    run = xa.Run(np.rint(made.run.frames * np.exp(-wires)).astype(np.uint8))
    assert not any(run.overlays.ink(index).any() for index in range(4))


def catheter_at(x_mm):
    return tube(X_MM - x_mm - 0.008 * Y_MM**2, 2, 0.07) * (Y_MM < 45)


def followed(*frames):
    frames = [
        (frame + np.random.default_rng(0).normal(0, 0.003, frame.shape)).astype("f4")
        for frame in frames
    ]
    devices = MovingDevices(frames[0] > 0.02, frames[0])
    return [devices.onto(frame, (0, 0)) > 0.5 for frame in frames]


def test_a_catheter_is_followed_further_than_it_is_sought_in_one_frame():
    catheters = [catheter_at(x_mm) for x_mm in range(20, 80, 10)]
    for catheter, found in zip(catheters, followed(*catheters), strict=True):
        assert found[catheter > 0.02].mean() > 0.9
        assert found.sum() < 2.5 * (catheter > 0).sum()


def test_a_catheter_that_has_gone_is_not_found_in_an_artery_across_its_place():
    artery = tube(Y_MM - 25 + 0.3 * X_MM, 3, 0.1)
    _, gone, back = followed(catheter_at(20), artery, catheter_at(24) + artery)
    assert not gone.any()
    assert back[catheter_at(24) > 0.02].mean() > 0.9


def test_nor_is_it_found_in_an_artery_of_its_own_shape_that_does_not_reach_the_edge():
    catheter = tube(X_MM - 20, 2, 0.07) * (Y_MM < 15)
    _, *later = followed(catheter, *(np.roll(catheter, rows, 0) for rows in (22, 50, 50)))
    assert not later[-1][50:].any()


@pytest.mark.parametrize("name", ["runs/p3_c1", "runs/p8_c1", "runs/p5_c2"])
def test_real_devices_leave_and_the_arteries_stay(real_data, name):
    run = xa.read_run(real_data / name, spacing_mm=0.279)
    learned, steady = (xa.separate(run, method=name).vessel[20] for name in ("learned", "steady"))
    tree = xa.find_tree(run, frame=20)
    assert learned[tree.devices].sum() / steady[tree.devices].sum() < 0.45
    assert learned[tree.mask].sum() / steady[tree.mask].sum() == pytest.approx(1, abs=0.2)
