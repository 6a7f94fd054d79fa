"""Quantitative coronary analysis: diameters and percent stenosis along a trace."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field
from scipy import ndimage

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import MAX_SIDE_PX, Array, Mask
from napari_xa_layers.vessels.stenosis import (
    enclosing_diameters,
    find_narrowings,
    reference_diameters,
)
from napari_xa_layers.vessels.tracing import Tracer, checked_points, tracer_for
from napari_xa_layers.vessels.walls import Walls, attenuation_of, fit_walls

BRANCH = "a branch leaves or vessels overlap"
FAINT = "the lumen is too faint"
NO_VESSEL = "the trace lies on no vessel"

_SHORTEST_MM, _LONGEST_MM = 2.0, 500.0
#: Finer pixels are averaged to about this size, for which the fit's lengths are chosen.
_STEP_MM = 0.28
#: A bank is covered by another vessel from this logit of the finder, and this share of the depth.
_BRANCH_LOGIT, _BRANCH_DEPTH = 2.0, 0.3
#: Too faint: the diameter's standard deviation exceeds this share of the usual diameter.
_LARGEST_DOUBT = 0.22
#: An occlusion has under this share of the usual diameter over this length.
_OCCLUDED_SHARE, _OCCLUDED_MM = 0.13, 3.0
#: Sigma of the stretch of wall that follows a dragged point.
_DRAG_MM = 1.0
_OPEN_END_SHARE = 0.75
_SAME_POINT_PX = 3.0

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


@dataclass(frozen=True)
class Lesion:
    """A narrowing. Lengths are in `Lumen.unit`; indices count along `Lumen.path`."""

    first: int
    narrowest: int
    last: int
    minimal_diameter: float
    reference_diameter: float
    length: float

    @property
    def stenosis_percent(self) -> float:
        return max(0.0, 100 * (1 - self.minimal_diameter / self.reference_diameter))

    @property
    def is_occlusion(self) -> bool:
        return self.minimal_diameter == 0


@dataclass(frozen=True, eq=False, repr=False)
class Lumen:
    """A vessel's walls and diameters in one frame. The single figures are the worst lesion's.

    Without a calibration, lengths are in pixels, and the figures in millimetres are NaN.
    """

    #: (n, 2) float pixels along the middle of the lumen, and (2, n, 2) along its walls.
    path: Array
    walls: Array
    #: Each (n,), in `unit`. A diameter is NaN where `reasons` gives one.
    along: Array
    diameter: Array
    reference: Array
    reasons: tuple[str, ...]
    #: Worst first. A healthy vessel lists its narrowest place.
    lesions: tuple[Lesion, ...]
    #: How dark the agent is, as the attenuation of a unit of lumen.
    density: float
    calibration: Calibration | None
    corrections: LumenCorrections = field(default_factory=LumenCorrections)
    #: Whether the trace starts or ends in a narrow part, which then cannot count as a lesion.
    ends_narrow: bool = False

    @property
    def unit(self) -> str:
        return "mm" if self.calibration else "px"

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
    def is_occluded(self) -> bool:
        return any(lesion.is_occlusion for lesion in self.lesions)

    def index_near(self, point: Any) -> int:
        return int(np.hypot(*(self.path - point).T).argmin())

    def span_of(self, ends: tuple[Point, Point]) -> tuple[int, int]:
        first, last = sorted(map(self.index_near, ends))
        return first, last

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

    def __repr__(self) -> str:
        defined = (
            f"{np.isfinite(self.diameter).mean():.0%} of {self.along[-1]:.0f} {self.unit} defined"
        )
        return f"<Lumen: {self.stenosis_percent:.0f} % stenosis, {defined}>"

    def _of_worst(self, name: str) -> float:
        return getattr(self.lesions[0], name) if self.lesions and self.calibration else np.nan


class LumenFit:
    """The walls along one path. Fitting is the slow part; `lumen` adds corrections at once."""

    def __init__(self, tracer: Tracer, path: Any) -> None:
        self._spacing_mm, path = tracer.spacing_mm, np.array(path, float)
        self.step_mm = max(min(tracer.spacing_mm), min(_STEP_MM, 2.5 * min(tracer.spacing_mm)))
        aspect = np.divide(tracer.spacing_mm, self.step_mm)
        length_mm = self.step_mm * np.hypot(*(np.diff(path, axis=0) * aspect).T).sum()
        if not max(_SHORTEST_MM, 5 * self.step_mm) <= length_mm <= _LONGEST_MM:
            raise InputError(
                f"A trace of {length_mm:.1f} mm cannot be measured; it takes {_SHORTEST_MM:g} to "
                f"{_LONGEST_MM:g} mm, and at least 5 pixels."
            )
        attenuation = attenuation_of(tracer.image)
        if aspect.min() < 1:
            attenuation = ndimage.gaussian_filter(
                attenuation, 0.4 * np.sqrt(np.maximum(aspect**-2 - 1, 0))
            )
        rough = float(np.percentile(tracer.radii_px(path), 90) * aspect.mean())
        self._walls: Walls = fit_walls(attenuation, path, aspect, rough)
        self._judged = self._judge(tracer)

    def lumen(
        self, calibration: Calibration | None, corrections: LumenCorrections | None = None
    ) -> Lumen:
        walls, corrections = self._walls, corrections or LumenCorrections()
        reasons, radii = self._judged
        reasons, sides = reasons.copy(), np.array([radii, radii])
        for point in corrections.walls:
            self._drag(sides, reasons, np.array(point))
        steps = np.where(reasons == "", sides.sum(axis=0), np.nan)
        healthy = np.zeros(len(steps), bool)
        for first, last in map(self._span, corrections.references):
            healthy[first : last + 1] = True
        reference = reference_diameters(steps, self.step_mm, healthy if healthy.any() else None)
        limit = np.inf if healthy.any() else enclosing_diameters(steps, self.step_mm)
        ends_narrow = bool((np.isfinite(steps) & (limit < _OPEN_END_SHARE * reference)).any())
        reference = np.minimum(reference, limit)
        narrowings = find_narrowings(
            steps, reference, self.step_mm, [*map(self._span, corrections.lesions)]
        )
        unit = self.step_mm / (1 if calibration else min(self._spacing_mm))
        lesions = tuple(
            Lesion(
                n.first,
                n.narrowest,
                n.last,
                float(unit * steps[n.narrowest]),
                float(unit * reference[n.narrowest]),
                unit * (n.last - n.first),
            )
            for n in narrowings
        )
        outlines = walls.centres + (sides * [[-1], [1]])[..., None] * walls.normals
        return Lumen(
            path=outlines.mean(axis=0),
            walls=np.where(np.isfinite(steps)[:, None], outlines, np.nan),
            along=unit * np.arange(len(steps)),
            diameter=unit * steps,
            reference=unit * reference,
            reasons=tuple(reasons.tolist()),
            lesions=lesions,
            density=float(np.median(walls.density)) / unit,
            calibration=calibration,
            corrections=corrections,
            ends_narrow=ends_narrow,
        )

    def _judge(self, tracer: Tracer) -> tuple[Array, Array]:
        """Why each section cannot be measured, if so; and the radii, 0 in an occlusion."""
        walls, reach = self._walls, round(_DRAG_MM / self.step_mm)
        radii, usual = walls.radii.copy(), float(np.percentile(walls.radii, 75))
        is_branch = ndimage.maximum_filter1d(self._covered_banks(tracer).any(axis=1), 2 * reach + 1)
        is_branch = ~ndimage.binary_opening(~is_branch, np.ones(reach))  # no slivers in between
        is_off = tracer.doubtful(walls.centres)
        reasons = np.full(len(radii), "", object)
        reasons[walls.radius_sd > _LARGEST_DOUBT * usual] = FAINT
        reasons[is_branch] = BRANCH
        if is_off.all() and np.median(walls.radius_sd) > _LARGEST_DOUBT * usual / 2:
            reasons[:] = NO_VESSEL
        is_gap = ndimage.binary_opening(
            radii < np.maximum(_OCCLUDED_SHARE * usual, 1.5 * walls.radius_sd),
            np.ones(round(_OCCLUDED_MM / self.step_mm) + 1),
        )
        for (gap,) in ndimage.find_objects(ndimage.label(is_gap)[0]):
            around = slice(max(gap.start - 4 * reach, 0), gap.stop + 4 * reach)
            # Where the vessel turns off, the trace has left it; where it fades, the agent has.
            is_stump = radii[around].max() > 0.5 * usual and not is_branch[around].any()
            if is_stump and np.median(walls.radius_sd[gap]) < _OCCLUDED_SHARE * usual:
                radii[gap], reasons[gap] = 0, ""
            else:
                reasons[around] = np.where(
                    is_branch[around], BRANCH, NO_VESSEL if is_off[gap].any() else FAINT
                )
        return reasons, radii

    def _covered_banks(self, tracer: Tracer) -> Mask:
        """(n, 2): whether another vessel touches each wall. The mask decides nothing else."""
        walls, found = self._walls, tracer.found
        usual = ndimage.median_filter(walls.radii, 41, mode="nearest")
        outwards = np.maximum(walls.radii, 1.1 * usual)[:, None, None] + np.arange(2.0, 5.0)
        points = (
            walls.centres[:, None, None]
            + (outwards * [[-1], [1]])[..., None] * walls.normals[:, None, None]
        )
        cells = found.to_cells(points)
        logits = np.maximum(found.vessel - _BRANCH_LOGIT, found.device)[
            cells[..., 0], cells[..., 1]
        ]
        return np.asarray((logits.min(axis=2) > 0) & (walls.beyond > _BRANCH_DEPTH))

    def _drag(self, sides: Array, reasons: Array, point: Array) -> None:
        walls, index = self._walls, self._index(point)
        normal = walls.normals[index] * np.square(self._spacing_mm)
        across = (point - walls.centres[index]) @ normal / (walls.normals[index] @ normal)
        pull = np.exp(-0.5 * ((np.arange(len(reasons)) - index) * self.step_mm / _DRAG_MM) ** 2)
        side = sides[int(across > 0)]
        side[:] = np.maximum(side + pull * (abs(across) - side[index]), 0)
        reasons[pull > 0.3] = ""

    def _index(self, point: Any) -> int:
        return int(np.hypot(*((self._walls.centres - point) * self._spacing_mm).T).argmin())

    def _span(self, ends: tuple[Point, Point]) -> tuple[int, int]:
        first, last = sorted(map(self._index, ends))
        return first, last


def measure_lumen(
    frame: Array,
    points: Any,
    spacing_mm: SpacingLike | Calibration | None = None,
    *,
    bright_contrast: bool = False,
) -> Lumen:
    """Measure the diameters and the stenoses of the vessel that runs through two or more points.

    Parameters
    ----------
    frame : (Y, X) array
        An original frame, not a layer or a mask.
    points : sequence of (row, column)
        In pixels, in order along the vessel, with some healthy vessel on both sides of a lesion.
    spacing_mm : float, (row, column) or Calibration, optional
        Without it, percent stenosis is still given, and diameters are in pixels.
    bright_contrast : bool
        Whether vessels are brighter than their surroundings.

    Returns
    -------
    Lumen
        With `path`, `diameter_mm`, `minimal_diameter_mm`, `reference_diameter_mm`,
        `stenosis_percent`, `lesion_length_mm` and `lesions`. What is undefined is NaN.
    """
    is_known = spacing_mm is None or isinstance(spacing_mm, Calibration)
    calibration: Any = spacing_mm if is_known else Calibration.typed(spacing_mm)  # type: ignore[arg-type]
    tracer = tracer_for(frame, calibration and calibration.spacing_mm, bright_contrast)
    path = tracer.trace(checked_points(points, tracer.image.shape))
    return LumenFit(tracer, path).lumen(calibration)
