"""All that is found in one frame without a click."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from napari_xa_layers.core.frames import Array, Indices, Mask
from napari_xa_layers.core.notebook import dataframe, new_figure, show_image
from napari_xa_layers.vessels.findings import LEAST_CHANCE, ProposedLesions, measured
from napari_xa_layers.vessels.lumen import LESION_COLOUR
from napari_xa_layers.vessels.paths import path_length_mm
from napari_xa_layers.vessels.rooted_tree import RootedTree
from napari_xa_layers.vessels.stumps import stump_at_end
from napari_xa_layers.vessels.suspects import Suspect, past_the_end, suspects_in
from napari_xa_layers.vessels.syntax import ON_MAIN_COURSES
from napari_xa_layers.vessels.tracing import Tracer

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_COLOURS = {"LM": "#f5e100", "LAD": "#f5a300", "LCx": "#30a46c", "RCA": "#3e9bf5", "": "#b0b4ba"}


class Tree(RootedTree):
    """A frame's vessels, their names, its devices and its lesions. Each is found when asked for."""

    def __init__(self, tracer: Tracer, frame: int | None) -> None:
        self._tracer, self.frame = tracer, frame
        anatomy, run = tracer.anatomy, tracer.exposure.run
        self._usable = run.usable_pixels if run else True
        super().__init__(anatomy, anatomy.on_nodes(run.usable_pixels) > 0.4 if run else True)

    @property
    def model(self) -> str:
        """The name of the finder that gave the mask."""
        return self._tracer.model.name

    @cached_property
    def mask(self) -> Mask:
        return self._tracer.found.lumen() & self._usable

    @cached_property
    def devices(self) -> Mask:
        """Catheters, wires, leads and electrodes, except where they lie over a vessel."""
        return self._tracer.found.devices() & self._usable & ~self.mask

    @cached_property
    def lesions(self) -> ProposedLesions:
        suspects = self.suspects(LEAST_CHANCE)
        proposed = (measured(suspect, self._tracer, self.frame) for suspect in suspects)
        return ProposedLesions(proposed, self.model, self.reason)

    @cached_property
    def stumps(self) -> list[int]:
        """Where `branches` has the main arteries that end abruptly. A twig may only dive away."""
        parents = {branch.parent for branch in self.branches}
        tips = [
            at
            for at, one in enumerate(self.branches)
            if one.name in ON_MAIN_COURSES and at not in parents
        ]
        return [
            at for at in tips if self.is_joined(at) and stump_at_end(self._tracer, self.path_to(at))
        ]

    def is_at_edge(self, pixel: Array, reach_px: float) -> bool:
        """Whether the field or the frame ends so near to a (row, column)."""
        around = pixel + reach_px * np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])
        return bool(self._tracer.exposure.is_hidden(around).any())

    def plain_part_of(self, path: Indices) -> Indices:
        """Return a path as far as the mask reaches."""
        return path[: np.flatnonzero(self.mask[tuple(path.T)]).max(initial=1) + 1]

    def suspects(self, least_chance: float) -> list[Suspect]:
        """Return the places of lesions, unmeasured."""
        found = self._tracer.found
        ends = [past_the_end(self.path_to(at), self.branches[at].name, found) for at in self.stumps]
        return suspects_in(self, found, least_chance, ends)

    def to_dataframe(self) -> "DataFrame":
        """Return a row for each branch, with its parent's row number and its length in the view."""
        calibration = self._tracer.exposure.calibration
        unit, spacing = ("mm", calibration.spacing_mm) if calibration else ("px", (1.0, 1.0))
        columns = ["parent", "artery", "segment", f"length_{unit}"]
        rows = (
            (branch.parent, *branch.name, path_length_mm(branch.path, spacing))
            for branch in self.branches
        )
        table = dataframe((dict(zip(columns, row, strict=True)) for row in rows), columns)
        return table.astype({"parent": "Int64"})

    def plot(self) -> "Figure":
        """Draw the branches on the frame, with their segments' numbers and the proposed lesions."""
        figure, (axes,) = new_figure(1)
        show_image(axes, self._tracer.image, self.lesions.note, self._tracer.spacing_mm)
        labelled = {""}
        for branch in sorted(self.branches, key=lambda branch: -len(branch.path)):
            colour, points = _COLOURS[branch.artery], branch.path[:, ::-1]
            axes.plot(*points.T, color=colour, linewidth=1)
            if branch.segment not in labelled:
                labelled.add(branch.segment)
                middle = points[len(points) // 2]
                axes.annotate(branch.segment, middle, (4, 4), textcoords="offset points", c=colour)
        for lesion in self.lesions:
            axes.plot(*lesion.position[::-1], "o", color=LESION_COLOUR, fillstyle="none", ms=14)
        return figure

    def __repr__(self) -> str:
        names = ", ".join(sorted({branch.artery for branch in self.branches}))
        return f"<Tree of {len(self.branches)} branches: {self.reason or names}>"
