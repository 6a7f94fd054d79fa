"""All that is found in one frame without a click."""

from functools import cached_property
from typing import TYPE_CHECKING

from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.notebook import dataframe, new_figure, show_image
from napari_xa_layers.vessels.lesions.proposals import ProposedLesions, measured, worth_listing
from napari_xa_layers.vessels.lesions.suspects import suspects_in
from napari_xa_layers.vessels.lumen.result import LESION_COLOUR
from napari_xa_layers.vessels.paths import path_length_mm
from napari_xa_layers.vessels.tree.frame_tree import FrameTree

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

#: A lesion is proposed from this chance on.
_LEAST_CHANCE = 0.5
_COLOURS = {"LM": "#f5e100", "LAD": "#f5a300", "LCx": "#30a46c", "RCA": "#3e9bf5", "": "#a871f7"}


class Tree(FrameTree):
    """A frame's vessels, their names, its devices and its lesions. Each is found when asked for."""

    @property
    def model(self) -> str:
        """The name of the finder that gave the mask."""
        return self.tracer.model.name

    @cached_property
    def devices(self) -> Mask:
        """Catheters, wires, leads and electrodes, except where they lie over a vessel."""
        return self.tracer.found.devices() & self._usable & ~self.mask

    @cached_property
    def lesions(self) -> ProposedLesions:
        suspects = suspects_in(self, _LEAST_CHANCE)
        proposed = worth_listing(measured(one, self.tracer, self.frame) for one in suspects)
        return ProposedLesions(proposed, self.model, self.reason, self.covered_arteries)

    def to_dataframe(self) -> "DataFrame":
        """Return a row for each branch, with its parent's row number and its length in the view."""
        calibration = self.tracer.exposure.calibration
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
        show_image(axes, self.tracer.image, self.lesions.note, self.tracer.spacing_mm)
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
