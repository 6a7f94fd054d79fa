"""Rebuild the network that names vessels and gives their direction, on one core of a CPU.

    python training/namer.py DATA/stills src/napari_xa_layers/vessels/tracing/namer.onnx

It learns from the masks of the installed finder, so train that first.
docs/reference/vessel-finder.md describes the result, and train.py the folder.
"""

import cv2
import namer_views as views
import numba
import numpy as np
import torch
from labels import load_training_clips, load_training_frames
from torch import nn
from torch.nn import functional
from train import fit, parse_arguments
from unet import UNet

from napari_xa_layers.vessels.network_input import ANGLE_UNIT_DEG
from napari_xa_layers.vessels.tracing.anatomy import CATHETER, CORONARY, OSTIUM
from napari_xa_layers.vessels.tracing.router import HEADINGS

BATCH, SIDE_PX, NAMED_POINTS, PROBES = 12, 256, 256, 1024
OUTPUTS = OSTIUM + 1 + HEADINGS
DRAWN_VIEWS, OTHER_ORGANS, PHANTOMS = 900, 300, 16
#: The shares of a batch: named by doctors, drawn, unlabelled, other organs and phantoms.
EARLY_SHARES, LATE_SHARES = (0.33, 0.54, 0.05, 0.06, 0.02), (0.42, 0.3, 0.21, 0.05, 0.02)
#: Shares of the training after which the network names the unlabelled frames again.
RELABEL_AT = (0.64, 0.8)
_ARTERIES = np.float32([*np.pad([*views.OF_ARTERY.values()], ((0, 0), (0, 1))), views.ONE_NAME[-1]])


class Namer(UNet):
    """Its head also sees the step below the last, as names need more channels than that has."""

    def __init__(self):
        widths = 24, 48, 96, 128, 160
        super().__init__(channels=5, classes=1, widths=widths)
        self.fine, self.coarse = (nn.Conv2d(width, 96, 1) for width in widths[:2])
        self.head = nn.Conv2d(96, 4 * OUTPUTS, 1)
        nn.init.constant_(self.head.bias, -3)

    def forward(self, image):
        *_, coarse, fine = self.features(image)
        hidden = self.fine(fine) + functional.interpolate(self.coarse(coarse), scale_factor=2)
        return functional.pixel_shuffle(self.head(hidden.relu()), 2)

    def at(self, image, pixels):
        """The same as `forward` at (batch, point, 2) pixels, in a fraction of its time."""
        *_, coarse, fine = self.features(image)
        batch, (rows, columns) = torch.arange(len(image))[:, None], pixels.unbind(-1)

        def linear(layer, values):
            return functional.linear(values, layer.weight.flatten(1), layer.bias)

        hidden = sum(
            linear(layer, level.permute(0, 2, 3, 1)[batch, rows // step, columns // step])
            for layer, level, step in ((self.fine, fine, 2), (self.coarse, coarse, 4))
        )
        four = linear(self.head, hidden.relu()).unflatten(-1, (-1, 4))
        corner = (2 * (rows % 2) + columns % 2)[..., None, None]
        return four.take_along_dim(corner, -1)[..., 0].float()


class Warp:
    """A random bend, turn and zoom from a view's shares to the pixels of a sample."""

    def __init__(self, rng, turn, mirror):
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        self.linear = rotation @ (np.diag([mirror, 1]) + rng.normal(0, 0.07, (2, 2)))
        self.linear *= np.exp(rng.uniform(-0.25, 0.25))
        self.centre = 0.5 + rng.normal(0, 0.06, 2)
        knots = np.float32(rng.normal(0, 0.018, (5, 5, 2)))
        self.bend = cv2.resize(knots, (SIDE_PX,) * 2, interpolation=cv2.INTER_CUBIC)

    def planes(self, stored):
        source = cv2.transform(_GRID - np.float32(0.5) + self.bend, np.c_[self.linear, self.centre])
        source = source * np.float32(views.STORED_SIDE_PX) - np.float32(0.5)
        stored = torch.from_numpy(stored).float().numpy()
        return cv2.remap(stored, source[..., 1].copy(), source[..., 0].copy(), cv2.INTER_LINEAR)

    def pixels(self, shares):
        unbent = places = (shares - self.centre) @ np.linalg.inv(self.linear).T + 0.5
        for _ in range(3):
            places = unbent - self.bend[tuple(_on_grid(places * SIDE_PX - 0.5).T)]
        return places * SIDE_PX - 0.5


_GRID = np.float32((np.indices((SIDE_PX,) * 2).transpose(1, 2, 0) + 0.5) / SIDE_PX).copy()


def _on_grid(pixels):
    return np.rint(pixels).astype(int).clip(0, SIDE_PX - 1)


@numba.njit(fastmath=True)
def _heading_targets(probes, points, steps, sigmas):
    """For each probe and heading, how near a line passes with about that heading."""
    slots = np.full((SIDE_PX, SIDE_PX), -1)
    for at in range(len(probes)):
        slots[probes[at, 0], probes[at, 1]] = at
    targets = np.zeros((len(probes), HEADINGS), np.float32)
    for k in range(len(points)):
        heading = np.arctan2(steps[k, 0], steps[k, 1]) * HEADINGS / (2 * np.pi)
        nearest, reach = int(np.rint(heading)), int(2.5 * sigmas[k]) + 1
        top, left = int(np.rint(points[k, 0])), int(np.rint(points[k, 1]))
        for row in range(max(top - reach, 0), min(top + reach + 1, SIDE_PX)):
            for column in range(max(left - reach, 0), min(left + reach + 1, SIDE_PX)):
                at = slots[row, column]
                if at < 0:
                    continue
                away = ((row - points[k, 0]) ** 2 + (column - points[k, 1]) ** 2) / sigmas[k] ** 2
                for near in range(nearest - 2, nearest + 3):
                    value = np.exp(-(away + ((near - heading) / 0.9) ** 2) / 2)
                    targets[at, near % HEADINGS] = max(targets[at, near % HEADINGS], value)
    for at in range(len(probes)):
        targets[at] = targets[slots[probes[at, 0], probes[at, 1]]]
    return targets


def sample(rng, view):
    """Return the planes, the pixels that are asked about, and the truth there with its weights."""
    is_turned = bool(view.courses) and rng.random() < 0.08  # then only the headings still hold
    if is_turned:
        warp = Warp(rng, rng.uniform(0, 2 * np.pi), rng.choice([-1, 1]))
    else:
        warp = Warp(rng, rng.normal(0, 0.15), 1)
    planes = warp.planes(view.planes)
    unknown = planes[..., 3].copy()
    if rng.random() < 0.2:  # part of the tree is not in the field
        distance = np.hypot(*(_GRID - np.float32(rng.uniform(0, 1, 2))).transpose(2, 0, 1))
        kept = ((distance - np.float32(rng.uniform(0.1, 0.3))) * 20).clip(0, 1)
        planes *= kept[..., None]
        is_hidden = kept < 0.7
        unknown[is_hidden] = 1
    else:
        is_hidden = np.zeros(unknown.shape, bool)

    chosen = rng.choice(len(view.points), NAMED_POINTS, p=view.weights / view.weights.sum())
    places = warp.pixels(view.points[chosen]) + rng.normal(0, 0.5, (NAMED_POINTS, 2))
    named = _on_grid(places)
    counts = (np.abs(named - places) < 1).all(axis=1) & ~is_hidden[tuple(named.T)] & ~is_turned

    tubes = np.argwhere(planes[::2, ::2, 1] + planes[::2, ::2, 2] > 0.3) * 2
    probes = rng.uniform(0, SIDE_PX, (PROBES, 2))
    if len(tubes):
        probes[:400] = rng.choice(tubes, 400) + rng.normal(0.5, 1.5, (400, 2))
    lines = np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0)
    if view.courses:
        points = np.vstack([course.points for course in view.courses])
        steps = np.vstack([np.gradient(course.points, axis=0) for course in view.courses])
        radii_px = np.concatenate([course.radii_px for course in view.courses])
        points, steps = warp.pixels(points), warp.pixels(points + 6 * steps)
        lines = points, steps - points, (0.22 * radii_px).clip(0.9, 2)
        probes[400:850] = rng.choice(points, 450) + rng.normal(0, 1, (450, 2))
    ostium = np.full(2, -99.0)
    if view.ostium is not None:
        ostium = warp.pixels(view.ostium[None])[0]
        probes[850:900] = ostium + rng.normal(0, 5, (50, 2))
    probes = _on_grid(probes)
    headings = _heading_targets(probes, *lines)
    # Another vessel may cross or leave where nobody labelled it, but those that were still pass.
    heading_weights = np.where(unknown[tuple(probes.T)][:, None] > 0.3, headings > 0.3, 1)
    heading_weights = heading_weights * ~is_hidden[tuple(probes.T)][:, None]
    nearness = np.exp(-((probes - ostium) ** 2).sum(axis=1) / (2 * 3**2))
    ostium_weights = ~is_hidden[tuple(probes.T)] * (view.ostium is not None)

    planes = np.dstack([planes, planes[..., 0]])
    planes[..., 0] *= np.exp(rng.normal(0, 0.25))
    if rng.random() < 0.3:  # subtracted, or with other bones
        planes[..., 0] *= rng.uniform(0, 0.5) + planes[..., 1] / 3
    planes[..., 0] += rng.uniform(0, 0.15) * rng.standard_normal(unknown.shape, np.float32)
    planes[..., 2] *= rng.random() < 0.8
    planes[..., 3:] = view.angles_deg / ANGLE_UNIT_DEG * (rng.random() < 0.4 and not is_turned)
    truth = (
        counts,
        view.is_coronary,
        np.c_[nearness, headings],
        np.c_[ostium_weights, heading_weights],
    )
    return planes, np.vstack([named, probes]), view.allowed[chosen], *map(np.float32, truth)


def loss_of(logits, allowed, counts, is_coronary, maps, map_weights):
    """The names that are allowed, their arteries, the organ, the ostium and the headings."""
    named, probed = logits[:, :NAMED_POINTS], logits[:, NAMED_POINTS:, OSTIUM:]
    names, organ = named[..., :CORONARY].log_softmax(-1), named[..., CORONARY]
    arteries = torch.from_numpy(_ARTERIES)
    same_artery = (allowed.float() @ arteries.T @ arteries) > 0
    loss = -sum(names.masked_fill(~own, -1e4).logsumexp(-1) for own in (allowed, same_artery))
    loss = loss - 0.02 * names.mean(-1)  # label smoothing
    truth = is_coronary[:, None].expand_as(organ)
    loss = loss + 0.5 * functional.binary_cross_entropy_with_logits(organ, truth, reduction="none")
    entropy = functional.binary_cross_entropy_with_logits(
        probed, maps, map_weights, reduction="none"
    )
    return (
        (loss * counts).sum() / counts.sum()
        + 25 * entropy[..., 1:].mean()
        + 6 * entropy[..., 0].mean()
    )


def relabel(network, unlabelled):
    """Allow each point only the names that the network gives it at most of three sizes."""
    network.eval()
    for view in unlabelled:
        chances = 0
        for side_px in (224, 256, 288):
            planes = cv2.resize(view.planes.astype(np.float32), (side_px,) * 2)
            planes = np.pad(planes[..., :3], ((0, 0), (0, 0), (0, 2)))
            pixels = torch.from_numpy((view.points * side_px).astype(int))[None]
            with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
                logits = network.at(torch.from_numpy(planes)[None].permute(0, 3, 1, 2), pixels)
            chances = chances + logits[0, :, :CORONARY].softmax(-1).numpy() / 3
        chances[:, CATHETER] *= view.allowed[:, CATHETER]
        chances /= chances.sum(axis=1, keepdims=True)
        order = np.argsort(-chances, axis=1)
        ranked = np.take_along_axis(chances, order, 1)
        np.put_along_axis(view.allowed, order, ranked.cumsum(axis=1) - ranked < 0.75, 1)
    network.train()


def main():
    arguments = parse_arguments(__doc__, step_count=12_500)
    rng = np.random.default_rng(arguments.seed)
    examples = load_training_frames(arguments.stills)
    labelled = [e for e in examples if e.segments is not None and e.segments.any()]
    clips = load_training_clips(arguments.stills.parent / "lesion-runs").values()
    frames = [e.frame for e in examples if e.segments is None] + [f for c in clips for f in c[::3]]
    grounds = [views.empty_frame(example) for example in labelled[::2]]

    def drawn_view(rng):
        return views.drawn_view(rng, grounds[rng.integers(len(grounds))])

    kinds = (
        [views.labelled_view(example) for example in labelled],
        [drawn_view(rng) for _ in range(DRAWN_VIEWS)],
        [views.unlabelled_view(frame) for frame in frames],
        [views.other_organ_view(rng, example) for example in labelled[:OTHER_ORGANS]],
        [views.phantom_view(seed + 1) for seed in range(PHANTOMS)],
    )
    kinds = [[view for view in own if view.weights.sum()] for own in kinds]
    network, due = Namer(), [share * arguments.steps for share in RELABEL_AT]

    def loss_at(step, rng):
        if due and step >= due[0]:
            relabel(network, kinds[2])
            due[:] = [later for later in due if later > step]
        if step % 2 and (fresh := drawn_view(rng)).weights.sum():
            kinds[1][rng.integers(len(kinds[1]))] = fresh
        shares = EARLY_SHARES if len(due) == len(RELABEL_AT) else LATE_SHARES
        chosen = [kinds[kind] for kind in rng.choice(len(kinds), BATCH, p=shares)]
        samples = [sample(rng, own[rng.integers(len(own))]) for own in chosen]
        planes, pixels, *truth = (torch.from_numpy(np.stack(p)) for p in zip(*samples, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network.at(planes.permute(0, 3, 1, 2), pixels)
        return loss_of(logits, *truth)

    fit(network, loss_at, arguments)


if __name__ == "__main__":
    main()
