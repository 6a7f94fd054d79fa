"""Quantitative coronary analysis: from a trace to diameters and percent stenosis."""

from typing import Any

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.case_like import CaseLike, model_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure, is_signed
from napari_xa_layers.vessels.lumen.reference import reference_through, reference_widths
from napari_xa_layers.vessels.lumen.result import Lumen, LumenCorrections
from napari_xa_layers.vessels.lumen.stenosis import Calibre
from napari_xa_layers.vessels.paths import cross_sections, lengths_along
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike
from napari_xa_layers.vessels.tracing.stumps import ENDS_ABRUPTLY, stump_at_end
from napari_xa_layers.vessels.tracing.tracer import Tracer, checked_points
from napari_xa_layers.vessels.walls.doubling import is_doubled
from napari_xa_layers.vessels.walls.wall_fit import fit_walls

NO_VESSEL = "the trace lies on no filled vessel"
LEAVES_VESSEL = "the trace leaves the vessel"
CATHETER = "the trace lies on a catheter or a wire"
HIDDEN = "the vessel is under covered text or outside the field"
INKED = "a drawn line runs along the vessel"
DOUBLED = "the frame shows the vessel twice, as blended or interlaced frames do"
CLIPPED = "the lumen is clipped to black"
BRANCH = "a branch leaves or vessels overlap"
FAINT = "the lumen is too faint"

_SHORTEST_PX, _LONGEST_SIDES = 5, 4
# Lengths are in the vessel's usual diameters.
#: How far beyond each end of the trace the reference is sought.
_BEYOND = 5.0
#: Sigma of the stretch of wall that follows a dragged point.
_DRAG = 0.35
#: An occlusion has under this share of the reference over this length.
_OCCLUDED_SHARE, _OCCLUDED_LENGTH = 0.08, 0.7
#: A waist is certainly narrower than this share of the tube on both sides of it.
_WAIST_SHARE = 0.85
#: A trace lies on a vessel if the finder is sure of one along the first share of it, or sees
#: one at all along the second.
_SEEN_SHARE, _FAINTLY_SEEN_SHARE = 0.35, 0.75
#: How far the reference may be off, and a wall that the user has placed at least, as shares.
_REFERENCE_MARGIN, _DRAGGED_MARGIN = 0.07, 0.05
#: A drawn line may hide a wall for this long, and the lumen may be black along this share.
_INKED_LENGTH, _CLIPPED_SHARE = 1.5, 0.15
#: A section is doubtful if its width may be off by this share of the reference.
_DOUBTFUL_MARGIN = 0.2


class LumenFit:
    """The walls along one path. Fitting is the slow part; `lumen` adds corrections at once."""

    def __init__(self, tracer: Tracer, path: Any) -> None:
        self._exposure = exposure = tracer.exposure
        path = np.reshape(path, (-1, 2)).astype(float)
        length_px, longest_px = lengths_along(path)[-1], _LONGEST_SIDES * exposure.picture.side_px
        if not _SHORTEST_PX <= length_px <= longest_px:
            raise InputError(
                f"A trace of {length_px:.0f} pixels cannot be measured; it takes "
                f"{_SHORTEST_PX} to {longest_px}."
            )
        tube = tracer.plain_tube(path)
        width = tube.usual_width if tube else 2 * float(np.percentile(tracer.radii_px(path), 70))
        before, after = (tracer.onward(way, width, _BEYOND * width) for way in (path[::-1], path))
        course = exposure.to_square(np.vstack([before[::-1], path, after]))
        self._walls = walls = fit_walls(exposure.attenuation, course, width)
        # A vessel may wind back to where it was, so each end is sought at its own share of the way.
        shares = lengths_along(course)[[len(before), len(before) + len(path) - 1]]
        first, last = map(self._section_near, exposure.to_square(path[[0, -1]]), shares)
        self._traced = slice(first, max(last, first + 1) + 1)

        centres = exposure.from_square(walls.centres)
        outlines = exposure.from_square(self._outlines(np.array([walls.widths / 2] * 2)))
        self._reasons = np.full(len(centres), "", object)
        self._reasons[walls.on_vessel < 0.5] = LEAVES_VESSEL
        self._reasons[self._on_catheter(tracer, centres)] = CATHETER
        for line in (centres, *outlines):
            self._reasons[self._lasting(exposure.is_inked(line), _INKED_LENGTH)] = INKED
        self._reasons[exposure.is_hidden(outlines).any(axis=0)] = HIDDEN
        is_seen = (
            tube is not None
            or tracer.on_artery(path).mean() >= _SEEN_SHARE
            or tracer.seen_share(path) >= _FAINTLY_SEEN_SHARE
        )
        if not is_seen or np.mean(self._reasons[self._traced] == "") < _SEEN_SHARE:
            self._reasons[~np.isin(self._reasons, [HIDDEN, INKED, CATHETER])] = NO_VESSEL
        is_black = exposure.is_clipped(centres) & (self._reasons == "")
        flaw = self._flaw_of_frame(is_black)
        self._reasons[self._lasting(is_black, 1.0)] = CLIPPED
        if flaw:
            self._reasons[self._reasons == ""] = flaw
        stump = stump_at_end(tracer, path)
        self._passes_stump = stump is not None and lengths_along(path[stump:])[-1] > width / 2

    def lumen(self, corrections: LumenCorrections | None = None) -> Lumen:
        walls, exposure, traced = self._walls, self._exposure, self._traced
        corrections = corrections or LumenCorrections()
        reasons = self._reasons.copy()
        # Where no vessel shows, the walls are carried through, so that they can be dragged.
        widths = np.where(reasons == "", walls.widths, walls.healthy)
        sides, dragged = self._dragged(widths, corrections)
        is_placed = dragged > 0.3
        reasons[is_placed & (reasons != HIDDEN)] = ""
        is_known, widths = reasons == "", sides.sum(axis=0)
        reference = self._reference(widths, is_known, corrections)
        is_closed = self._lasting(widths < _OCCLUDED_SHARE * reference, _OCCLUDED_LENGTH)
        widths[is_closed] = sides[:, is_closed] = 0

        margins = walls.margins / reference
        # A drag makes the picture no clearer, so it never narrows a margin.
        margins = np.maximum(margins, dragged * _DRAGGED_MARGIN)
        hindrances = np.where(ndimage.maximum_filter1d(walls.covered, 7) > 0.3, BRANCH, FAINT)
        is_doubtful = is_known & ~is_placed & (margins.mean(axis=0) > _DOUBTFUL_MARGIN)
        doubts = np.where(is_doubtful, hindrances, "")
        unit = exposure.square_px_mm if exposure.calibration else 1.0
        outlines = exposure.from_square(self._outlines(sides))[:, traced]
        calibre = Calibre(
            along=unit * lengths_along(walls.centres[traced]),
            diameter=unit * np.where(is_known, widths, np.nan)[traced],
            reference=unit * np.where(is_known[traced].any(), reference, np.nan)[traced],
            margins=np.hypot(margins, _REFERENCE_MARGIN * widths / reference)[:, traced],
            hindrances=hindrances[traced].astype(object),
            placed=frozenset(np.flatnonzero(is_placed[traced]).tolist()),
        )
        return Lumen(
            path=outlines.mean(axis=0),
            walls=outlines,
            calibre=calibre,
            reasons=tuple(reasons[traced].tolist()),
            doubts=tuple(doubts[traced].tolist()),
            obstacle=ENDS_ABRUPTLY if self._passes_stump else _obstacle(reasons[traced]),
            density=self._density() / unit,
            calibration=exposure.calibration,
            corrections=corrections,
            image=exposure.image,
            run_notes=exposure.run.all_notes if exposure.run else "",
        )

    def _dragged(self, widths: Array, corrections: LumenCorrections) -> tuple[Array, Array]:
        """How far each wall lies from the middle, (2, n); and how near a drag each section is."""
        walls, sides, dragged = self._walls, np.array([widths / 2] * 2), np.zeros(len(widths))
        for point in map(self._exposure.to_square, corrections.walls):
            at = self._section_at(point)
            across = (point - walls.centres[at]) @ walls.normals[at]
            pull = np.exp(-0.5 * ((walls.along - walls.along[at]) / _DRAG / walls.usual_width) ** 2)
            # The nearer wall moves, so that one can be drawn past the fitted middle in two drags.
            side = int(abs(across - sides[1, at]) < abs(across + sides[0, at]))
            sides[side] += pull * ((across if side else -across) - sides[side, at])
            sides[side] = np.maximum(sides[side], -sides[1 - side])
            dragged = np.maximum(dragged, pull)
        return sides, dragged

    def _reference(self, widths: Array, is_known: Mask, corrections: LumenCorrections) -> Array:
        chosen = np.zeros(len(widths), bool)
        for ends in corrections.references:
            first, last = sorted(map(self._section_at, self._exposure.to_square(ends)))
            chosen[first : last + 1] = True
        if (chosen & is_known).any():
            return reference_through(self._walls, widths, chosen & is_known)
        # Beyond a gap, what the trace was led onto may be another vessel.
        pieces = ndimage.label(is_known)[0]
        is_joined = is_known & np.isin(pieces, pieces[self._traced])
        # What may as well be the catheter says little of the artery.
        trust = self._walls.on_vessel.clip(0.5) ** 6
        return reference_widths(self._walls, widths, is_joined * trust)

    def _flaw_of_frame(self, is_black: Mask) -> str:
        """The walls are read from the whole shadow's depth and shape, so this spoils them all."""
        walls, is_vessel = self._walls, self._reasons == ""
        if not is_vessel[self._traced].any():
            return ""
        if is_black[self._traced][is_vessel[self._traced]].mean() > _CLIPPED_SHARE:
            return CLIPPED
        course = walls.centres[self._traced]
        return DOUBLED if is_doubled(self._exposure.attenuation, course, walls.usual_width) else ""

    def _on_catheter(self, tracer: Tracer, centres: Array) -> Mask:
        """The finder can take a smooth artery for a catheter. But a catheter lies in a patient,
        has no waist, and does not lie between two stretches of artery."""
        found, cells = tracer.found, tuple(tracer.found.to_cells(centres[self._traced]).T)
        if found.sure_devices[cells].mean() > 0.5:
            return np.full(len(centres), found.shows_anatomy and not self._has_clear_waist())
        looks_so = self._lasting(tracer.on_device(centres), 1.0)
        on_artery = np.flatnonzero(tracer.on_artery(centres))
        if len(on_artery) < _SEEN_SHARE * len(centres[self._traced]):
            return np.zeros(len(centres), bool)
        looks_so[on_artery[0] : on_artery[-1]] = False
        return looks_so

    def _has_clear_waist(self) -> bool:
        walls = self._walls
        clear = np.where(self._lasting(walls.is_clear, 1.0), walls.widths, 0)
        flanks = np.minimum(np.maximum.accumulate(clear), np.maximum.accumulate(clear[::-1])[::-1])
        is_waist = walls.widths + walls.margins[1] < _WAIST_SHARE * flanks
        return bool(is_waist[self._traced].any())

    def _density(self) -> float:
        walls = self._walls
        offsets = np.outer(walls.healthy, [0, -1, 1])
        middle, *banks = cross_sections(
            self._exposure.attenuation, walls.centres, walls.normals, offsets
        ).T
        return float(np.median(((middle - np.mean(banks, axis=0)) / walls.healthy)[self._traced]))

    def _outlines(self, sides: Array) -> Array:
        walls = self._walls
        return np.asarray(walls.centres + (sides * [[-1], [1]])[..., None] * walls.normals)

    def _lasting(self, chosen: Mask, diameters: float) -> Mask:
        """Only the chosen stretches that are at least this many usual diameters long."""
        walls = self._walls
        count = round(diameters * walls.usual_width * len(chosen) / max(walls.along[-1], 1))
        return np.asarray(ndimage.binary_opening(chosen, np.ones(count + 1)))

    def _section_near(self, point: Array, length: float) -> int:
        off_the_way = np.maximum(np.abs(self._walls.along - length) - 0.15 * length - 10, 0)
        return int((np.hypot(*(self._walls.centres - point).T) + off_the_way).argmin())

    def _section_at(self, point: Array) -> int:
        distances = np.hypot(*(self._walls.centres[self._traced] - point).T)
        return int(self._traced.start + distances.argmin())


def _obstacle(reasons: Array) -> str:
    """A gap could hide the worst lesion. At either end of the trace it only shortens it."""
    known = np.flatnonzero(reasons == "")
    is_enough = len(known) >= _SEEN_SHARE * len(reasons)
    between = reasons[known[0] : known[-1]] if is_enough else reasons
    return HIDDEN if HIDDEN in between else next(filter(None, between), "")


def measure_lumen(
    image: Array | Run | CaseLike,
    points: Any,
    spacing_mm: SpacingLike | Calibration | None = None,
    *,
    frame: int | None = None,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> Lumen:
    """Measure the diameters and the stenoses of the vessel that runs through two or more points.

    Parameters
    ----------
    image : (Y, X) array, Run or Case
        An original frame, not a layer or a mask. Prefer the run, which knows its spacing, its
        polarity, whether its grey levels are logarithmic, and where it has burnt-in text.
    points : sequence of (row, column)
        In pixels, in order along the vessel, before and beyond the lesion. A whole centreline,
        such as `trace_vessel` returns, is followed closely.
    spacing_mm : float, (row, column) or Calibration, optional
        It outranks a run's own. Without any, diameters are in pixels; the percentage is the same.
    frame : int
        Which frame of a run.
    bright_contrast : bool, optional
        Whether vessels are brighter than their surroundings. Only a run knows by itself.
    model : str or Path, optional
        An ONNX file to use in place of the vessel finder that ships, for the trace.

    Returns
    -------
    Lumen
        With `path`, `diameter_mm`, `minimal_diameter_mm`, `reference_diameter_mm`,
        `stenosis_percent`, `stenosis_range_percent`, `lesion_length_mm`, `lesions` and
        `aneurysms`. What cannot be measured is NaN, and `reason` says why.

    Examples
    --------
    >>> phantom = xa.make_phantom(size_px=256, frame_count=1, injection_at_s=-2)
    >>> lumen = xa.measure_lumen(phantom.run, phantom.artery_px("LAD", 0)[[40, 400]], frame=0)
    >>> low, high = lumen.stenosis_range_percent
    >>> low < 60 < high  # the phantom's stenosis
    True
    >>> diameters, lesions = lumen.to_dataframe(), lumen.to_dataframe("lesions")
    >>> figure = lumen.plot()
    """
    exposure = Exposure.given(image, frame, spacing_mm, bright_contrast)
    if (
        exposure.run is None
        and (levels := np.asarray(image)).dtype.kind == "f"
        and is_signed(levels)
    ):
        raise InputError(
            "The frame has grey levels below zero, as a layer or a standardised frame does. "
            "Give the original frame, or its run with frame=."
        )
    tracer = Tracer(exposure, model_of(image, model))
    return LumenFit(tracer, tracer.trace(checked_points(points, tracer.image.shape))).lumen()
