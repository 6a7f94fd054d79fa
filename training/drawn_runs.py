"""A frame and two earlier ones as the network sees them, with and without added vessels."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from drawn_arteries import log_uniform
from drawn_scenes import CELL_MM, Scene

from napari_xa_layers.core.filters import blur, grow
from napari_xa_layers.separation.learned.first_lines import FirstLines
from napari_xa_layers.separation.learned.network_input import EarlyFrames, ground_of
from napari_xa_layers.separation.learned.still_lines import StillLines
from napari_xa_layers.separation.shifts import Pattern

#: Noise this coarse counts as background, as it cannot be told from anatomy.
NOISE_SIGMA = 1.1


@dataclass
class Sample:
    #: (2, channels, rows, columns): without the added vessels, and with them.
    inputs: np.ndarray
    #: (2, rows, columns) each: what the network's output is added to, and the true background.
    grounds: np.ndarray
    background: np.ndarray
    #: The still's own arteries, and the devices that are to leave the layer.
    arteries: np.ndarray
    devices: np.ndarray
    #: On the added vessels: the attenuation of their middle, and each cell's weight.
    peak: np.ndarray
    weight: np.ndarray
    noise_sd: np.ndarray


def recognised(scene, devices):
    """Return what is found of the first frame's devices, and the share of them that this is now."""
    rng, is_known = scene.rng, np.ones(devices.shape, np.float32)
    if rng.random() < 0.3:
        is_known = scene.moved(np.float32(scene.field(40) > -0.4), scene.motion(0, 1))
    is_known *= rng.random() < 0.88
    shape = blur(devices[1], 0.8)
    mask = shape > max(0.25 * min(shape.max(), 0.1), 0.006)
    return mask * is_known[1] > 0.5, blur(is_known[0], 2.0)


def devices_of(scene, catheter, first):
    """Return the devices' shadows, their mask in frame `first`, and what is to leave the layer."""
    marked, share = recognised(scene, catheter[[0, first, first]])
    # A line that was not recognised may be a vessel. Metal may not.
    shadows, leaving = catheter, share * catheter[0]
    if scene.rng.random() < 0.3:
        metal = scene.metal()
        marked |= recognised(scene, metal[[0, first, first]])[0] & (scene.rng.random() < 0.6)
        shadows, leaving = shadows + metal, leaving + metal[0]
    if scene.rng.random() < 0.35:
        wires = scene.wires()
        shadows, leaving = shadows + wires, leaving + wires[0]
    return shadows, marked, leaving


def mistaken_lines(scene, marked, background, vessels):
    """A rib, or the first agent, is taken for part of a device."""
    lines = blur(background, 1.0) - blur(background, 3.0) + vessels
    return (lines > 0.012) & grow(marked | (scene.field(20) > 2.2), int(scene.rng.integers(4, 16)))


def departed_catheter(scene, vessels):
    """The shadow of a catheter that has left the frame, and whose place a vessel now passes."""
    shadow = np.roll(vessels, scene.rng.integers(-8, 9, 2), (0, 1)).clip(0, 0.06)
    shadow = shadow * (scene.field(30) > 0.8)
    return 3 * (shadow - blur(shadow, 2.0)).clip(0)


def inputs_of(rng, frames, added, earlier, marked, noise_sd):
    """Return the network's inputs and their grounds, without the added vessels and with them."""
    exposure = np.float32(rng.normal(1, 0.05, (3, 1, 1)))
    cell_mm, inputs, grounds = (CELL_MM * log_uniform(rng, 0.85, 1.2),) * 2, [], []
    # Over many frames the noise wears more off what has lasted than over these few.
    worn = np.float32(rng.uniform(0, 0.5) * noise_sd)
    seen = [*earlier, 3] if earlier[0] != earlier[1] and rng.random() < 0.85 else earlier
    for version in (frames, frames + added):
        version[1:] *= exposure
        if not inputs or added[earlier].any():
            early = EarlyFrames(FirstLines(version[earlier[0]], cell_mm), marked)
            if earlier[0] != earlier[1]:
                # The finder stands in for the network, whose own layer is used in a run.
                second = version[earlier[1]]
                early.add(second - FirstLines(second, cell_mm).vessel_depths)
        # No vessel is left out here, so that the network also knows those that the finder misses.
        first, pattern = version[seen[0]], Pattern(early.first)
        still = StillLines(first - ground_of(first, cell_mm), np.zeros(marked.shape, bool))
        for now in version[[*seen[1:], 0]]:
            ground, pan = ground_of(now, cell_mm), pattern.rough_shift(now)
            lasting = still.update(now - ground, pan) - worn
        grounds.append(ground)
        inputs.append(deepcopy(early).network_input(now, ground, lasting, pan))
    return inputs, grounds


def sample(rng, stills, side):
    scene, gain = Scene(rng, stills, side), np.float32(log_uniform(rng, 0.45, 2.0))
    # In a run's first frame both earlier ones are that frame, and in the next three they are alike.
    earlier = rng.choice([(1, 2), (1, 1), (0, 0)], p=(0.89, 0.08, 0.03))
    shade = scene.blades()
    is_plain = rng.random() < 0.03  # as a test object is
    background = gain * (not is_plain) * scene.anatomy() * np.exp(-3 * shade**2) + shade
    tubes = scene.cut(1, 2) * np.float32(gain**0.8 * log_uniform(rng, 0.6, 2.2))
    beat = scene.motion(5.0, 1.0)
    arteries, catheter = (scene.moved(tubes[..., i].copy(), beat) for i in range(2))
    if rng.random() < 0.1:  # a graft, or a leg
        arteries = scene.moved(arteries[0], scene.on_chest())
    arteries *= scene.filling(0.27) * (rng.random() < 0.88)
    catheter[1:] *= rng.uniform(0.3, 1)
    # The muscle around the arteries takes up agent too, and edge enhancement gives them a halo.
    background[0] += rng.uniform(0, 0.25) * blur(arteries[0], rng.uniform(7, 16))
    background[0] -= max(rng.uniform(-0.8, 0.5), 0) * blur(arteries[0], rng.uniform(2, 8))
    catheter, tip = scene.catheter() if rng.random() < 0.35 else (catheter, None)
    devices, marked, leaving = devices_of(scene, catheter, earlier[0])
    added, peak, weight = scene.added_vessels(earlier[0] == 0, tip)
    noise = scene.noise(noise_sd := log_uniform(rng, 0.0013, 0.024))
    frames, vessels = background + devices + arteries + noise, arteries + added
    if rng.random() < 0.15:
        marked |= mistaken_lines(scene, marked, background[1], vessels[1])
    if earlier[0] and rng.random() < 0.06:
        frames[1:] += (departed := departed_catheter(scene, vessels[0]))
        marked |= departed > 0.02
    inputs, grounds = inputs_of(rng, frames, added, earlier, marked, noise_sd)
    truth = background[0] + leaving + blur(noise[0], NOISE_SIGMA)
    # A gap where a vessel crosses a device would look like a stenosis.
    weight *= (shade < 0.2) * (1 + 3 * (leaving > 0.015))
    maps = inputs, grounds, truth, arteries[0], leaving, peak, weight, noise_sd
    return Sample(*(np.asarray(one, np.float16) for one in maps))
