"""What the naming network says of a frame: where lines run and which way, and what they are."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from napari_xa_layers.core.filters import resized, sigmoid
from napari_xa_layers.core.frames import Array, Image, Indices
from napari_xa_layers.core.network import padded_for_network, run_network_on_batch
from napari_xa_layers.vessels.network_input import NAMING_SIDE_PX, namer_input, with_angles
from napari_xa_layers.vessels.segmentation.finder import ABSENT_LOGIT, Detection
from napari_xa_layers.vessels.tracing.syntax import NAMES
from napari_xa_layers.vessels.tracking.motion import VesselMotion

#: The network's outputs: `NAMES`, then these three, and then one for each heading.
CATHETER, CORONARY, OSTIUM = range(len(NAMES), len(NAMES) + 3)

#: A way where no line runs is as dear as one that is this likely.
_LEAST_CHANCE = 0.04
#: Where a line is less likely than this, none is grown, named or sought in other frames.
POSSIBLE = 0.06
#: The lines that are this likely are tracked.
_PLAIN_CHANCE = 0.6
#: The nodes around a tracked place at which its vessel is sought.
_SLACK = np.mgrid[-2:3:2, -2:3:2].reshape(2, -1).T


def heading_costs(chances: Image) -> Image:
    """Return what a node of length costs a line, from how likely it runs there."""
    return np.asarray((_LEAST_CHANCE + chances) ** -2, np.float32)


class Anatomy:
    """Its nodes are square, and `NAMING_SIDE_PX` of them span the frame."""

    #: In the result of `among`: each node's row of the joint logits or -1, and those logits.
    _joint: tuple[Indices, Image] | None = None

    def __init__(self, found: Detection, angles_deg: tuple[float, float] | None = None) -> None:
        self.found = found
        planes = namer_input(found.detail, found.vessel, found.device, NAMING_SIDE_PX)
        self.shape: tuple[int, int] = planes.shape[1], planes.shape[2]
        batch = with_angles(padded_for_network(planes, "constant"), angles_deg)[None]
        logits = run_network_on_batch(__package__, "namer.onnx", batch)[0]
        self._logits = np.ascontiguousarray(logits[:, : self.shape[0], : self.shape[1]])
        # A smooth artery must not be lost as a catheter.
        self._logits[CATHETER][self.on_nodes(found.device) < ABSENT_LOGIT] = -20
        self._nodes_per_px = found.cells_per_px * self.shape / found.vessel.shape
        self._motions = WeakKeyDictionary[Anatomy, VesselMotion]()

    @cached_property
    def on_line(self) -> Image:
        """How likely a line of any heading runs through each node."""
        return np.asarray(sigmoid(self._logits[OSTIUM + 1 :].max(axis=0)))

    def ostium(self, nodes: Any) -> Image:
        return sigmoid(self._at(nodes, OSTIUM))

    def headings(self, nodes: Any) -> Image:
        """Return how likely agent flows through each of (n, 2) nodes with each heading."""
        return np.asarray(sigmoid(self._at(nodes, slice(OSTIUM + 1, None))))

    def chances(self, nodes: Any) -> Image:
        """Return how likely each node has each of `NAMES` or, last, lies on the catheter."""
        return np.asarray(special.softmax(self._at(nodes, slice(CORONARY)), axis=1))

    def motion_to(self, other: Self) -> VesselMotion:
        """Faint twigs are left out, as they would cost the tracker most of its time."""
        if other not in self._motions:
            plain = self.to_pixels(np.argwhere(self.on_line > _PLAIN_CHANCE))
            self._motions[other] = VesselMotion.between(self.found, other.found, plain)
        return self._motions[other]

    def among(self, others: Sequence[Self]) -> Self:
        """Return what this frame and others of its run say together, on this frame's nodes.

        A crossing slides along its vessels as the heart beats. So the others show each of the two
        running on by itself, and outvote a name or a turn that only this overlap suggests.
        """
        nodes = np.argwhere(self.on_line > POSSIBLE)
        if not (others and len(nodes)):
            return self
        pixels, own = self.to_pixels(nodes), self.headings(nodes)
        names, ostium, weights = self.chances(nodes), self.ostium(nodes), 1.0
        headings, way = own.copy(), own / np.linalg.norm(own, axis=1, keepdims=True)
        for other in others:
            moved = self.motion_to(other).moved(pixels)
            around = other.to_nodes(moved)[:, None] + _SLACK
            theirs = other.headings(around.reshape(-1, 2)).reshape(*around.shape[:2], -1)
            likeness = (theirs @ way[..., None])[..., 0]
            best = np.arange(len(nodes)), likeness.argmax(axis=1)
            weight = likeness[best].clip(0, 1)[:, None]
            names += weight * other.chances(around[best])
            headings += weight * theirs[best]
            ostium += weight[:, 0] * other.ostium(around[best])
            weights += weight
        chances = np.c_[ostium[:, None] / weights, np.minimum(own, headings / weights)]
        logits = self._at(nodes, slice(None))
        logits[:, :CORONARY] = np.log(names + 1e-6)
        logits[:, OSTIUM:] = special.logit(chances.clip(1e-6, 1 - 1e-6))
        rows = np.full(self.shape, -1)
        rows[tuple(nodes.T)] = np.arange(len(nodes))
        joint = copy(self)
        joint._joint = rows, logits
        return joint

    def coronary_chance(self, nodes: Any) -> float:
        """Return how likely the vessels at these nodes are a coronary tree.

        A tree that the network takes for twigs alone has no trunk, and so is none.
        """
        numbered = self.chances(nodes)[:, :CATHETER] @ [bool(name.segment) for name in NAMES]
        return float(min(sigmoid(self._at(nodes, CORONARY)).mean(), numbered.mean()))

    def on_nodes(self, plane: Array) -> Image:
        return resized(plane, self.shape)

    def to_nodes(self, pixels: Any) -> Array:
        return np.asarray(
            (np.subtract(pixels, self.found.box[:2]) + 0.5) * self._nodes_per_px - 0.5
        )

    def to_pixels(self, nodes: Array) -> Array:
        return self.found.in_picture((nodes + 0.5) / self._nodes_per_px - 0.5 + self.found.box[:2])

    def _at(self, nodes: Any, outputs: slice | int) -> Image:
        places = np.ravel_multi_index(tuple(np.rint(nodes).astype(int).T), self.shape, "clip")
        planes = self._logits.reshape(len(self._logits), -1)[outputs]
        logits = np.ascontiguousarray(planes.take(places, axis=-1).T)
        if self._joint:
            rows = self._joint[0].take(places)
            logits[rows >= 0] = self._joint[1][rows[rows >= 0], outputs]
        return logits
