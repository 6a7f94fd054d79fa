"""A rooted tree together with its frame, which tells why an artery ends where it does."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from skimage.morphology import skeletonize

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.vessels.tracing.anatomy import Anatomy
from napari_xa_layers.vessels.tracing.stumps import stump_at_end
from napari_xa_layers.vessels.tracing.syntax import NAMES, ON_MAIN_COURSES
from napari_xa_layers.vessels.tracing.tracer import Tracer
from napari_xa_layers.vessels.tree.rooted_tree import RootedTree

_LEAST_COVERED_CELLS = 4


class FrameTree(RootedTree):
    def __init__(self, tracer: Tracer, frame: int | None, others: Sequence[Anatomy] = ()) -> None:
        """`others` are frames of the same run, at other moments of the heartbeat."""
        self.tracer, self.frame = tracer, frame
        anatomy, self._usable = tracer.anatomy.among(others), tracer.exposure.usable_pixels
        in_picture = self._usable[tracer.exposure.picture.window]
        super().__init__(anatomy, anatomy.on_nodes(in_picture) > 0.4)

    @cached_property
    def mask(self) -> Mask:
        return self.tracer.found.lumen() & self._usable

    @cached_property
    def stumps(self) -> list[int]:
        """Where `branches` has the main arteries that end abruptly. A twig may only dive away."""
        parents = {branch.parent for branch in self.branches}
        tips = [at for at in range(len(self.branches)) if at not in parents and self._is_main(at)]
        return [
            at for at in tips if self.is_joined(at) and stump_at_end(self.tracer, self.path_to(at))
        ]

    def _is_main(self, index: int) -> bool:
        """Beyond an occlusion, a thinner branch can get the artery's name in place of the stump."""
        own = self.branches[index]
        if own.name in ON_MAIN_COURSES or own.parent is None:
            return own.name in ON_MAIN_COURSES
        mains = (b for b in self.branches if b.parent == own.parent and b.name in ON_MAIN_COURSES)
        own_px, *others_px = (np.median(self.tracer.radii_px(b.path)) for b in (own, *mains))
        return bool(own_px > min(others_px, default=np.inf))

    @cached_property
    def covered_arteries(self) -> set[str]:
        """The arteries that pass under covered text; only "" if the tree has no names."""
        run, found = self.tracer.exposure.run, self.tracer.found
        if run is None or not run.covered_boxes:
            return set()
        # The finder sees through the cover, and at least its margin is free of text.
        cells = np.argwhere(skeletonize(found.lumen_cells) & found.on_cells(run.covered_pixels))
        chances = self._anatomy.chances(self._anatomy.to_nodes(found.to_pixels(cells)))
        names = chances[:, : len(NAMES)].argmax(axis=1)
        counts = Counter("" if self.reason else NAMES[at].artery for at in names)
        return {artery for artery, count in counts.items() if count >= _LEAST_COVERED_CELLS}

    def is_at_edge(self, pixel: Array, reach_px: float) -> bool:
        """Whether the field or the frame ends so near to a (row, column)."""
        around = pixel + reach_px * np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])
        return bool(self.tracer.exposure.is_hidden(around).any())

    def plain_part_of(self, path: Indices) -> Indices:
        """Return a path as far as the finder is sure of its vessel."""
        return path[: np.flatnonzero(self.tracer.on_artery(path)).max(initial=1) + 1]
