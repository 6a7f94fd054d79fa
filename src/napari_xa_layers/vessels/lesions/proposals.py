"""Proposed lesions: suspects that the lumen fit has measured."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.core.notebook import dataframe, new_figure
from napari_xa_layers.vessels.lesions.suspects import Suspect
from napari_xa_layers.vessels.lumen.fit import LEAVES_VESSEL, LumenFit
from napari_xa_layers.vessels.lumen.result import LESION_COLUMNS, Lumen
from napari_xa_layers.vessels.lumen.stenosis import NOT_MEASURABLE, Lesion
from napari_xa_layers.vessels.tracing.tracer import Tracer

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

#: A lesion has at most this share of the width beyond it.
_MOST_OF_BEYOND = 0.92
_NOT_HEALTH = "The finder misses lesions, so read the arteries yourself."


@dataclass(frozen=True, eq=False, repr=False)
class ProposedLesion:
    """A narrowing for a reader to accept or reject. One that cannot be measured is listed too."""

    #: The (row, column) of its narrowest place.
    position: tuple[float, float]
    #: Its frame in the run; None in a bare frame.
    frame: int | None
    artery: str
    segment: str
    #: From 0 to 1: how likely doctors would outline it, as the networks see it.
    confidence: float
    #: The centreline through it, which serves as a trace, and the fit along that.
    path: Indices
    lumen: Lumen
    #: Its diameters and length, within `lumen`; None if it has none.
    lesion: Lesion | None
    #: In a run: the frames in which it was proposed.
    seen_in: tuple[int, ...] = ()

    @property
    def stenosis_percent(self) -> float:
        return self.lesion.stenosis_percent if self.lesion else np.nan

    @property
    def shares(self) -> tuple[float, float]:
        """Its narrowest width over the reference, and over the widest beyond; doubtful or not."""
        if self.lesion is None:
            return np.nan, np.nan
        beyond = self.lumen.diameter[(at := self.lesion.narrowest) :]
        return beyond[0] / self.lumen.reference[at], beyond[0] / (np.nanmax(beyond) or np.nan)

    @property
    def stretch(self) -> Array:
        """The (n, 2) pixels of its narrowest place, and then of its whole length."""
        span = slice(self.lesion.first, self.lesion.last + 1) if self.lesion else slice(0)
        return np.vstack([self.position, self.lumen.path[span]])

    @property
    def widens_again(self) -> bool:
        """Beyond a lesion the vessel does, unlike at its end or at a step down to a branch."""
        return not self.shares[1] > _MOST_OF_BEYOND

    @property
    def reason(self) -> str:
        """Why `stenosis_percent` is NaN; empty if it is measured."""
        cause = self.lesion.reason if self.lesion else self.lumen.obstacle or LEAVES_VESSEL
        return cause and f"{NOT_MEASURABLE}: {cause}"

    def describe(self) -> str:
        grade = self.reason or f"{self.stenosis_percent:.0f} % stenosis"
        place = "({:.0f}, {:.0f})".format(*self.position)
        frame = "" if self.frame is None else f" in frame {self.frame}"
        return f"{self.artery} {self.segment}, at {place}{frame}: {grade}"

    def __repr__(self) -> str:
        return f"<Proposed lesion, {self.describe()}>"


class ProposedLesions(list[ProposedLesion]):
    """The surest come first. Show `note` too: an empty list does not mean health."""

    def __init__(
        self,
        lesions: Iterable[ProposedLesion],
        model: str,
        reason: str = "",
        covered: Iterable[str] = (),
        segments: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(lesions)
        #: The name of the finder whose mask they lie on.
        self.model = model
        #: Why none could be sought; "" if they were.
        self.reason = reason
        #: The arteries that pass under covered text; "" stands for a vessel without a name.
        self.covered = sorted(covered)
        #: Of a run: the segments that were searched, each with its length free of overlaps.
        self.segments = dict(segments or {})

    @property
    def note(self) -> str:
        if self.reason:
            return f"No lesions were sought, because {self.reason}.{self._cover_note}"
        count = {0: "No lesion is", 1: "One lesion is"}.get(len(self), f"{len(self)} lesions are")
        return f"{count} proposed.{self._cover_note} {_NOT_HEALTH}"

    @property
    def _cover_note(self) -> str:
        if not self.covered:
            return ""
        names = " and ".join(f"the {artery}" for artery in self.covered if artery) or "a vessel"
        return f" Covered text hides part of {names}, so a lesion there would be missed."

    def to_dataframe(self) -> "DataFrame":
        """Return a row for each lesion. Lengths end in `_mm`, or in `_px` without a spacing."""
        rows = [
            {"frame": one.frame, "vessel": one.artery, "segment": one.segment}
            | one.lumen.lesion_row(one.lesion)
            | dict(zip(("at_row", "at_column"), one.position, strict=True))
            | {"note": one.reason, "confidence": one.confidence, "proposed_by": self.model}
            | {"run_notes": one.lumen.run_notes}
            for one in self
        ]
        return dataframe(rows, None if rows else ["frame", "vessel", "segment", *LESION_COLUMNS])

    def plot(self) -> "Figure":
        """Draw each lesion's walls on its frame."""
        figure, panels = new_figure(max(len(self), 1))
        panels[0].set_axis_off()
        for axes, one in zip(panels, self, strict=False):
            one.lumen.show_walls(axes, one.describe())
        figure.suptitle(self.note, size="medium", wrap=True)
        return figure

    def __repr__(self) -> str:
        return "\n".join([self.note, *(f"  {one.describe()}" for one in self)])


def worth_listing(
    lesions: Iterable[ProposedLesion],
    moved: Callable[[Array, int, int], Array] = lambda pixels, *_: pixels,
) -> list[ProposedLesion]:
    """Return each narrowing once, the surest first. `moved` takes pixels on to a later frame.

    Two suspects can have the same narrowest place, such as those to each side of a fork.
    """

    def is_same(one: ProposedLesion, other: ProposedLesion) -> bool:
        early, late = sorted((one, other), key=lambda lesion: lesion.frame or 0)
        carried = moved(early.stretch, early.frame or 0, late.frame or 0)
        apart_px = cdist(carried, late.stretch)
        width_px = np.median(np.hypot(*np.subtract(*late.lumen.walls).T))
        return bool(max(apart_px[0].min(), apart_px[:, 0].min()) <= width_px)

    listed: list[ProposedLesion] = []
    for lesion in sorted(lesions, key=lambda lesion: -lesion.confidence):
        if lesion.widens_again and not any(is_same(lesion, surer) for surer in listed):
            listed.append(lesion)
    return listed


def measured(suspect: Suspect, tracer: Tracer, frame: int | None) -> ProposedLesion:
    """Fit the lumen along a suspect, and take the narrowest place within it."""
    path = tracer.follow(suspect.path)
    lumen = LumenFit(tracer, path if len(path) > len(suspect.path) / 2 else suspect.path).lumen()
    lumen = lumen.without_doubtful_values()
    first, last = sorted(map(lumen.index_near, suspect.path[[suspect.first, suspect.last]]))
    shares = (lumen.diameter / lumen.reference)[first : last + 1]
    lesion, (row, column) = None, suspect.position.tolist()
    if not lumen.obstacle and np.isfinite(shares).any():
        lesion = lumen.calibre.lesion_at(first + int(np.nanargmin(shares)))
        row, column = lumen.path[lesion.narrowest].tolist()
    place = float(row), float(column)
    return ProposedLesion(place, frame, *suspect.name, suspect.chance, path, lumen, lesion)
