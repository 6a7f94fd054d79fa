"""Rebuild the network that names coronary segments, on one core of a CPU.

    python training/namer.py STILLS src/napari_xa_layers/vessels/namer.onnx

It learns from the masks of the installed finder, so train that first.
docs/reference/vessel-finder.md describes the folder and the result.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from labels import dilated, label_by_network, load_training_frames
from samples import other_organ
from scipy.spatial.distance import cdist
from scipy.special import expit
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize
from torch.nn import functional
from train import fit, parse_arguments
from unet import UNet

from napari_xa_layers.phantom import make_phantom
from napari_xa_layers.vessels.finder import detect
from napari_xa_layers.vessels.network_input import NAMING_SIDE_PX, namer_input
from napari_xa_layers.vessels.syntax import NAMES

BATCH, STORED_SIDE_PX, POINTS = 16, 224, 256
OTHER_ORGANS, PHANTOMS = 400, 16
OF_ARTERY = {
    artery: np.array([name.artery == artery for name in NAMES])
    for artery in ("RCA", "LM", "LAD", "LCx")
}
UNNUMBERED = np.array([not name.segment for name in NAMES])
#: How much a branch that the doctors left out counts, beside one that they named.
LEFT_OUT_WEIGHT = 0.25


@dataclass
class View:
    planes: np.ndarray
    #: (n, 2) places on the vessels' axes, as shares of the side, and the names that each may have.
    points: np.ndarray
    allowed: np.ndarray
    weights: np.ndarray
    is_coronary: bool


def view_of(planes, vessel, segments=None, is_coronary=True):
    """Name the doctors' centrelines, and narrow down the names of what they left out."""
    segments = np.zeros(vessel.shape, np.uint8) if segments is None else segments
    vessel, segments = cv2.dilate(vessel.view(np.uint8), None)[::2, ::2] > 0, segments[::2, ::2]
    named = np.argwhere(skeletonize(segments > 0))
    others = np.argwhere(skeletonize(vessel) & ~dilated(segments > 0, 4))
    allowed = np.vstack(
        [
            np.eye(len(NAMES), dtype=bool)[segments[tuple(named.T)] - 1],
            allowed_names(vessel, segments, others),
        ]
    )
    weights = np.r_[np.ones(len(named)), np.full(len(others), LEFT_OUT_WEIGHT)]
    points = (2 * np.vstack([named, others]) + 0.5) / (2 * len(vessel))
    return View(planes.transpose(1, 2, 0).astype(np.float16), points, allowed, weights, is_coronary)


def allowed_names(vessel, segments, places):
    """A left tree often has only its LAD or its circumflex marked. Without a word on the other
    one, the network would learn to give both the same name."""
    allowed = np.ones((len(places), len(NAMES)), bool)
    marked = {artery: np.r_[False, own][segments] for artery, own in OF_ARTERY.items()}
    # Segment 12 is marked with either artery, so what is left out is never that.
    intermediate = np.array([name.segment == "12" for name in NAMES])
    marked["LCx"] &= ~np.r_[False, intermediate][segments]
    if marked["RCA"].any():
        allowed &= OF_ARTERY["RCA"]
    elif segments.any():
        allowed &= ~OF_ARTERY["RCA"] & ~intermediate
    missing = [a for a in ("LAD", "LCx") if not marked[a].any() and not marked["RCA"].any()]
    present = [artery for artery in ("RCA", "LAD", "LCx") if marked[artery].any()]
    if not present:
        return allowed
    fork = dilated(marked["LM"], 9) & (segments > 0)

    def distance_from(seeds):
        if not seeds.any():
            return np.full(len(places), np.inf)
        cost = np.where(seeds | (vessel & (segments == 0)), 1.0, -1.0)
        return MCP_Geometric(cost).find_costs(np.argwhere(seeds))[0][tuple(places.T)]

    from_fork = distance_from(fork)
    radii = cv2.distanceTransform(vessel.view(np.uint8), cv2.DIST_L2, 3)[tuple(places.T)]
    distances = np.array([distance_from(marked[artery] & ~fork) for artery in present])
    unmarked = np.any([OF_ARTERY[artery] for artery in missing], axis=0) & ~intermediate
    for at, artery in enumerate(present):
        is_twig = (distances.argmin(axis=0) == at) & (distances[at] < np.minimum(from_fork, 60))
        # It may also be the other artery, crossing over, unless no way leads there from the fork.
        may_cross = (np.isfinite(from_fork) | (radii > 3))[is_twig, None]
        allowed[is_twig] = (OF_ARTERY[artery] & UNNUMBERED) | (unmarked & may_cross)
    if missing:
        is_other = np.isfinite(from_fork) & (from_fork < 3 * distances.min(axis=0) + 10)
        allowed[is_other] = unmarked & ~(UNNUMBERED & (radii[is_other, None] > 2.5))
    return allowed


def with_phantoms_arteries(view, phantom):
    """Beyond the left main, a place on a drawn artery may have any name of that artery."""
    places = view.points * phantom.run.frame_shape
    main_px = phantom.artery_px("LAD", 0)
    fork = cdist(phantom.artery_px("LCx", 0)[:1], main_px).argmin()
    courses = {name: phantom.artery_px(name, 0)[30:] for name in ("D1", "D2", "LCx", "OM1", "OM2")}
    for name, course in (courses | {"LAD": main_px[fork + 30 :]}).items():
        artery = "LAD" if name in ("LAD", "D1", "D2") else "LCx"
        view.allowed[cdist(places, course).min(axis=1) < 4] = OF_ARTERY[artery]
    return view


def gather_views(arguments):
    """Return the views with names, the other coronary ones, and those of other organs."""
    rng = np.random.default_rng(arguments.seed)

    def seen(frame):
        found = detect(frame.astype(np.float32))
        planes = namer_input(found.detail, found.vessel, found.device, STORED_SIDE_PX)
        return planes, found.lumen_cells, found.vessel

    examples = [e for e in load_training_frames(arguments.stills) if e.segments is not None]
    named, others = [], []
    for example in examples:
        planes, vessel, logits = seen(example.frame)
        named.append(view_of(planes, vessel, example.segments))
        if rng.random() < OTHER_ORGANS / len(examples) and example.labelled.any():
            example.catheter = np.zeros(vessel.shape, bool)
            label_by_network(example, expit(logits))
            others.append(view_of(*seen(other_organ(rng, example))[:2], is_coronary=False))
    # Without drawn coronary trees, being drawn would be enough to tell the other organs.
    phantoms = [make_phantom(seed=seed + 1, injection_at_s=-2) for seed in range(PHANTOMS)]
    drawn = [with_phantoms_arteries(view_of(*seen(one.frame(0))[:2]), one) for one in phantoms]
    return [[view for view in views if len(view.points)] for views in (named, drawn, others)]


def sample(rng, view):
    """Return a bent and shifted view, and for some points their place, names and weight."""
    side, is_coronary, allowed = NAMING_SIDE_PX, view.is_coronary, view.allowed
    turn, mirror = rng.normal(0, 0.17), 1
    if is_coronary and rng.random() < 0.08:  # real vessels in a shape that no heart has
        turn, mirror = turn + rng.choice([0.6, 1, 1.4]) * np.pi, rng.choice([-1, 1])
        is_coronary, allowed = False, np.ones_like(allowed)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    linear = rotation @ (np.diag([mirror, 1]) + rng.normal(0, 0.07, (2, 2)))
    linear *= np.exp(rng.uniform(-0.3, 0.25))
    centre = 0.5 + rng.normal(0, 0.07, 2)
    bend = cv2.resize(rng.normal(0, 0.02, (5, 5, 2)), (side, side), interpolation=cv2.INTER_CUBIC)
    grid = (np.indices((side, side)).transpose(1, 2, 0) + 0.5) / side
    source = ((grid - 0.5 + bend) @ linear.T + centre) * STORED_SIDE_PX - 0.5
    stored = view.planes.astype(np.float32)
    planes = cv2.remap(stored, source[..., ::-1].astype(np.float32), None, cv2.INTER_LINEAR)

    chosen = rng.choice(len(view.points), POINTS, p=view.weights / view.weights.sum())
    unbent = places = (view.points[chosen] - centre) @ np.linalg.inv(linear).T + 0.5
    for _ in range(3):
        places = unbent - bend[tuple((places * side).astype(int).clip(0, side - 1).T)]
    pixels = (places * side).astype(int).clip(0, side - 1)
    counts = ((places >= 0) & (places < 1)).all(axis=1).astype(np.float32)

    if rng.random() < 0.25:  # part of the tree is not filled, or not in the field
        distance = np.hypot(*(grid - rng.uniform(0, 1, 2)).transpose(2, 0, 1))
        kept = ((distance - rng.uniform(0.1, 0.35)) * 20).clip(0, 1).astype(np.float32)
        planes *= kept[..., None]
        counts *= kept[tuple(pixels.T)] > 0.7
    planes[..., 0] *= np.exp(rng.normal(0, 0.25))
    if rng.random() < 0.3:  # subtracted, or with other bones
        planes[..., 0] *= rng.uniform(0, 0.5) + planes[..., 1] / 3
    planes[..., 0] += rng.uniform(0, 0.15) * rng.standard_normal((side, side), np.float32)
    planes[..., 2] *= rng.random() < 0.8
    return planes, pixels, allowed[chosen], counts, np.float32(is_coronary)


def loss_of(logits, allowed, counts, is_coronary):
    """For (batch, point, output) logits: the names that are allowed, their arteries, the organ."""
    names, organ = logits[..., :-1].log_softmax(-1), logits[..., -1]
    arteries = torch.from_numpy(np.float32([*OF_ARTERY.values()]))
    same_artery = (allowed.float() @ arteries.T @ arteries) > 0
    loss = -sum(names.masked_fill(~own, -1e4).logsumexp(-1) for own in (allowed, same_artery))
    loss = loss - 0.02 * names.mean(-1)  # label smoothing
    truth = is_coronary[:, None].expand_as(organ)
    loss = loss + 0.5 * functional.binary_cross_entropy_with_logits(organ, truth, reduction="none")
    return (loss * counts).sum() / counts.sum()


def main():
    arguments = parse_arguments(__doc__, step_count=6700)
    kinds = gather_views(arguments)
    network = UNet(channels=3, classes=len(NAMES) + 1, widths=(24, 48, 64, 96, 128), head_size=1)

    def loss_at(step, rng):
        views = [kinds[kind] for kind in rng.choice(3, BATCH, p=[0.9, 0.025, 0.075])]
        samples = [sample(rng, own[rng.integers(len(own))]) for own in views]
        planes, pixels, *truth = (torch.from_numpy(np.stack(p)) for p in zip(*samples, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            cells = network.unshuffled(planes.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        # Picking the points before the pixel shuffle spares most of its time.
        rows, columns = pixels.unbind(-1)
        four = cells[torch.arange(BATCH)[:, None], rows // 2, columns // 2].unflatten(-1, (-1, 4))
        corner = (2 * (rows % 2) + columns % 2)[..., None, None]
        return loss_of(four.take_along_dim(corner, -1)[..., 0].float(), *truth)

    fit(network, loss_at, arguments)


if __name__ == "__main__":
    main()
