"""A vessel's walls, diameters and lesions in one frame, and the user's corrections of them."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field

from napari_xa_layers.core.calibration import Calibration, plane_words
from napari_xa_layers.core.chart import Chart, Curve
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import MAX_SIDE_PX, Array, Image, Mask
from napari_xa_layers.core.notebook import dataframe, look_at, new_figure, show_chart, show_image
from napari_xa_layers.vessels.lumen.stenosis import (
    NOT_MEASURABLE,
    SIGNIFICANT_PERCENT,
    Aneurysm,
    Calibre,
    Lesion,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

DIAMETER_COLOUR, REFERENCE_COLOUR, LESION_COLOUR = "#f5a300", "#30a46c", "#e5484d"
DOUBT_COLOUR = "#3d8bff"
_SAME_POINT_PX = 3.0
#: The columns of `Lumen.lesion_row` in a run with a spacing.
LESION_COLUMNS = (
    *("at_row", "at_column", "stenosis_percent", "stenosis_low_percent", "stenosis_high_percent"),
    *("minimal_diameter_mm", "reference_diameter_mm", "lesion_length_mm"),
    *("occluded", "lumen_corrected", "lumen_note"),
)

_Coordinate = Annotated[float, Field(ge=-MAX_SIDE_PX, le=2 * MAX_SIDE_PX)]
Point = tuple[_Coordinate, _Coordinate]


class LumenCorrections(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What a user has dragged, as (row, column) pixels, which outlast a change of the trace."""

    #: Points that a wall must pass through.
    walls: tuple[Point, ...] = ()
    #: Both ends of lesions, and of the stretches that are to give the reference.
    lesions: tuple[tuple[Point, Point], ...] = ()
    references: tuple[tuple[Point, Point], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.walls or self.lesions or self.references)


@dataclass(frozen=True, eq=False, repr=False)
class Lumen:
    """A vessel's walls and diameters in one frame. The single values are the worst lesion's.

    They are NaN where `reason` says why. Without a calibration, lengths are in pixels, and the
    values in millimetres are NaN.
    """

    #: (n, 2) float pixels along the middle of the lumen, and (2, n, 2) along its walls.
    path: Array
    walls: Array
    calibre: Calibre
    #: For each section: why it has no diameter, and why its diameter is doubtful; or "".
    reasons: tuple[str, ...]
    doubts: tuple[str, ...]
    #: Why no stenosis can be given anywhere along the trace, if so.
    obstacle: str
    #: How dark the agent is, as the attenuation of a unit of lumen.
    density: float
    calibration: Calibration | None
    corrections: LumenCorrections
    #: The frame that was measured, with dark vessels.
    image: Image
    #: Where lesions were proposed. If any were, others are listed only if they are significant.
    proposed_at: tuple[Point, ...] = ()
    #: What a reader must know of its run.
    run_notes: str = ""

    @cached_property
    def lesions(self) -> tuple[Lesion, ...]:
        """Worst first. A healthy vessel lists its narrowest place."""
        ends = [*map(self.span_of, self.corrections.lesions)]
        found = () if self.obstacle else self.calibre.lesions(ends)
        if not (found and self.proposed_at):
            return found
        places = [*map(self.index_near, self.proposed_at), *(sum(span) // 2 for span in ends)]
        meant = [min(found, key=lambda one: one.sections_from(at)) for at in places]
        return tuple(
            one for one in found if one in meant or one.stenosis_percent >= SIGNIFICANT_PERCENT
        )

    @cached_property
    def aneurysms(self) -> tuple[Aneurysm, ...]:
        return () if self.obstacle else self.calibre.aneurysms()

    @property
    def reason(self) -> str:
        """For example "not measurable here: the lumen is too faint"; empty if it is measured."""
        cause = self.obstacle or self.lesions[0].reason
        return cause and f"{NOT_MEASURABLE}: {cause}"

    @property
    def unit(self) -> str:
        return "mm" if self.calibration else "px"

    @property
    def pixel_size(self) -> float:
        """The shorter side of a pixel, in `unit`."""
        return min(self.calibration.spacing_mm) if self.calibration else 1.0

    @property
    def along(self) -> Array:
        """(n,), in `unit`, as are `diameter` and `reference`."""
        return self.calibre.along

    @property
    def diameter(self) -> Array:
        return self.calibre.diameter

    @property
    def reference(self) -> Array:
        return self.calibre.reference

    @property
    def diameter_mm(self) -> Array:
        return np.asarray(self.diameter * (1 if self.calibration else np.nan))

    @property
    def minimal_diameter_mm(self) -> float:
        return self._of_worst("minimal_diameter")

    @property
    def reference_diameter_mm(self) -> float:
        return self._of_worst("reference_diameter")

    @property
    def lesion_length_mm(self) -> float:
        return self._of_worst("length")

    @property
    def stenosis_percent(self) -> float:
        return self.lesions[0].stenosis_percent if self.lesions else np.nan

    @property
    def stenosis_range_percent(self) -> tuple[float, float]:
        return self.lesions[0].stenosis_range_percent if self.lesions else (np.nan, np.nan)

    @property
    def is_occluded(self) -> bool:
        return any(lesion.is_occlusion for lesion in self.lesions)

    @property
    def usual_width_px(self) -> float:
        """Between the walls as they are drawn, so also where nothing is measured."""
        return float(np.percentile(np.hypot(*(self.walls[1] - self.walls[0]).T), 75))

    def without_doubtful_values(self) -> Self:
        """For a line that nobody drew: no number where the narrowest place is in doubt."""
        doubtful = frozenset(at for at, doubt in enumerate(self.doubts) if doubt)
        return replace(self, calibre=replace(self.calibre, withheld=doubtful))

    def passes(self, point: Any, first: int = 0, last: int | None = None) -> bool:
        """Whether these sections come within the vessel's usual width of a point."""
        stretch = self.path[first : None if last is None else last + 1]
        return bool(
            np.hypot(*(stretch - point).T).min() <= max(self.usual_width_px, _SAME_POINT_PX)
        )

    def index_near(self, point: Any) -> int:
        return int(np.hypot(*(self.path - point).T).argmin())

    def span_of(self, ends: tuple[Point, Point]) -> tuple[int, int]:
        first, last = sorted(map(self.index_near, ends))
        return first, last

    def is_drag_of_wall(self, start: Array, stop: Array) -> bool:
        """Whether a drag moves a wall, and not the whole line onto another vessel.

        From a wall, it may end up to one width beyond it. From the middle, it must stay within
        the usual width, since in a tight lesion the middle and the walls are too close to tell.
        """
        at, to = self.index_near(start), self.index_near(stop)
        width_px = max(self.usual_width_px, np.hypot(*(self.walls[1, to] - self.walls[0, to])))
        to_wall_px = np.hypot(*(self.walls[:, at] - start).T).min()
        is_from_wall = to_wall_px < np.hypot(*(self.path[at] - start))
        return bool(np.hypot(*(self.path[to] - stop)) <= (1.5 if is_from_wall else 0.6) * width_px)

    def with_wall_through(self, point: Array) -> LumenCorrections:
        """The corrections with one more point on a wall, in place of any right beside it."""
        kept = [old for old in self.corrections.walls if np.hypot(*(point - old)) > _SAME_POINT_PX]
        return self.corrections.model_copy(update={"walls": (*kept, tuple(point.tolist()))})

    def with_stretch(
        self, kind: str, old: tuple[int, int], new: tuple[int, int]
    ) -> LumenCorrections:
        """The corrections with one of the "lesions" or "references" moved, or added."""
        spans = [(ends, self.span_of(ends)) for ends in getattr(self.corrections, kind)]
        kept = [ends for ends, (first, last) in spans if last < old[0] or old[1] < first]
        moved = tuple(tuple(self.path[at].tolist()) for at in new)
        return self.corrections.model_copy(update={kind: (*kept, moved)})

    def with_reference_around(self, lesion: Lesion) -> LumenCorrections:
        """The corrections with a reference stretch to each side of a lesion."""
        last, length = len(self.path) - 1, max(len(self.path) // 8, 2)
        starts = lesion.first - length - length // 3, lesion.last + length // 3
        spans = np.clip([(start, start + length) for start in starts], 0, last)
        ends = tuple(tuple(map(tuple, self.path[span].tolist())) for span in spans if np.ptp(span))
        return self.corrections.model_copy(update={"references": ends})

    def to_dataframe(self, table: str = "sections") -> "DataFrame":
        """Return a row for each of the "sections" along the vessel, or for each of its "lesions".

        Lengths end in `_mm`, or in `_px` if the spacing is not known.
        """
        unit = self.unit
        if table == "lesions":
            return dataframe(
                self.lesion_row(one) | {"note": self.reason_for(one), "run_notes": self.run_notes}
                for one in self.lesions or [None]
            )
        if table != "sections":
            raise InputError(f'A lumen has no table {table!r}; use "sections" or "lesions".')
        return dataframe(
            {
                f"along_{unit}": self.along,
                f"diameter_{unit}": self.diameter,
                f"reference_diameter_{unit}": self.reference,
                "row_px": self.path[:, 0],
                "column_px": self.path[:, 1],
                "note": [
                    why or doubt for why, doubt in zip(self.reasons, self.doubts, strict=True)
                ],
            }
        )

    def lesion_row(self, lesion: Lesion | None) -> dict[str, Any]:
        """Return the columns that every table of lesions has; None is a place without a value."""
        row, column = self.path[lesion.narrowest].tolist() if lesion else (None, None)
        measured = lesion if lesion and not lesion.reason else None
        low, high = measured.stenosis_range_percent if measured else (None, None)
        return {
            "at_row": row,
            "at_column": column,
            "stenosis_percent": measured and measured.stenosis_percent,
            "stenosis_low_percent": low,
            "stenosis_high_percent": high,
            f"minimal_diameter_{self.unit}": measured and measured.minimal_diameter,
            f"reference_diameter_{self.unit}": measured and measured.reference_diameter,
            f"lesion_length_{self.unit}": measured and measured.length,
            "occluded": measured and measured.is_occlusion,
            "lumen_corrected": bool(self.corrections),
            "lumen_note": "; ".join(self.notes_on(lesion)),
        }

    def reason_for(self, lesion: Lesion | None) -> str:
        """Why a lesion, or with None the whole trace, has no value; empty if it has."""
        cause = lesion.reason if lesion else self.obstacle
        return cause and f"{NOT_MEASURABLE}: {cause}"

    def notes_on(self, lesion: Lesion | None) -> list[str]:
        """Why a lesion has no number, and what else a reader must know of the trace."""
        notes = [self.reason_for(lesion)]
        if not self.obstacle:
            for words, causes in (("not measured", self.reasons), ("doubtful", self.doubts)):
                notes += [
                    f"{max(count / len(causes), 0.01):.0%} of the length is {words}, as {why}"
                    for why, count in Counter(filter(None, causes)).items()
                ]
        notes += [
            f"an aneurysm is {one.maximal_diameter:.1f} {self.unit} wide, "
            f"{one.maximal_diameter / one.reference_diameter:.1f} times the reference"
            for one in self.aneurysms
        ]
        return [note for note in notes if note]

    def plot(self) -> "Figure":
        """Draw the walls on the frame, beside the diameter along the vessel."""
        figure, (picture, plot) = new_figure(2)
        self.show_walls(picture, self._describe())
        show_chart(plot, self.chart())
        plot.set_ylim(bottom=0)
        return figure

    def show_walls(self, axes: "Axes", title: str) -> None:
        spacing = self.calibration.spacing_mm if self.calibration else (1, 1)
        show_image(axes, self.image, title, spacing)
        self.draw_walls(axes)
        look_at(axes, self.path, max(self.image.shape) / 12)

    def draw_walls(self, axes: "Axes", corner: Any = 0) -> None:
        """Draw on an image whose first pixel is the frame's `corner`. A dot marks the start."""
        for colour, on in self.section_colours().values():
            for wall in np.where(on[:, None], self.walls - corner, np.nan):
                axes.plot(*wall.T[::-1], color=colour, linewidth=0.7)
        axes.plot(*(self.path[0] - corner)[::-1], "w.")

    def section_colours(self) -> dict[str, tuple[str, Mask]]:
        """The sections that are drawn in each colour, by what the colour means."""
        in_lesion = np.zeros(len(self.along), bool)
        for lesion in self.lesions:
            in_lesion[lesion.first : lesion.last + 1] = True
        is_sure = (np.array(self.reasons) == "") & (np.array(self.doubts) == "")
        kinds = {
            "doubtful": (DOUBT_COLOUR, ~is_sure),
            "diameter": (DIAMETER_COLOUR, is_sure & ~in_lesion),
            "lesion": (LESION_COLOUR, is_sure & in_lesion),
        }
        # Each stretch reaches into the next, so that the line has no gaps.
        return {name: (colour, on | np.r_[False, on[:-1]]) for name, (colour, on) in kinds.items()}

    def describe_unit(self) -> str:
        if self.calibration is None:
            return "Lengths are in pixels; calibrate the run for millimetres."
        return f"Millimetres {plane_words(self.calibration.plane)} ({self.calibration.source})."

    def chart(self) -> Chart:
        curves = [Curve("reference", REFERENCE_COLOUR, self.along, self.reference)] + [
            Curve(name, colour, self.along, np.where(on, self.diameter, np.nan))
            for name, (colour, on) in self.section_colours().items()
        ]
        labels = f"Length ({self.unit})", f"Diameter ({self.unit})"
        return Chart(*labels, curves, self.describe_unit())

    def __repr__(self) -> str:
        return f"<Lumen of {self.along[-1]:.0f} {self.unit}: {self._describe()}>"

    def _describe(self) -> str:
        stenosis = "{:.0f} % stenosis ({:.0f} to {:.0f})".format(
            self.stenosis_percent, *self.stenosis_range_percent
        )
        return self.reason or stenosis

    def _of_worst(self, name: str) -> float:
        return getattr(self.lesions[0], name) if self.lesions and self.calibration else np.nan
