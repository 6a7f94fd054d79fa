"""All that is found in one frame without a click."""

from functools import cached_property

from napari_xa_layers.core.frames import Mask
from napari_xa_layers.vessels.findings import LEAST_CHANCE, ProposedLesions, measured
from napari_xa_layers.vessels.rooted_tree import RootedTree
from napari_xa_layers.vessels.suspects import Suspect, suspects_in
from napari_xa_layers.vessels.tracing import Tracer


class Tree(RootedTree):
    """A frame's vessels, their names, its devices and its lesions. Each is found when asked for."""

    def __init__(self, tracer: Tracer, frame: int | None) -> None:
        self._tracer, self._frame = tracer, frame
        found, run = tracer.found, tracer.exposure.run
        self._usable = run.usable_pixels if run else True
        usable_cells = found.on_cells(run.usable_pixels) if run else True
        super().__init__(found, usable_cells)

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
        proposed = (measured(suspect, self._tracer, self._frame) for suspect in suspects)
        return ProposedLesions(proposed, self.model, self.reason)

    def suspects(self, least_chance: float) -> list[Suspect]:
        """Return the places of lesions, unmeasured."""
        return suspects_in(self, self._tracer.found, least_chance)

    def __repr__(self) -> str:
        names = ", ".join(sorted({branch.artery for branch in self.branches}))
        return f"<Tree of {len(self.branches)} branches: {self.reason or names}>"
