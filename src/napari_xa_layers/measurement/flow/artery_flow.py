"""Velocity, transit time and the TIMI frame count of one artery.

docs/reference/flow.md has the definitions.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.model import FlowTrace, trace_along
from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.case_like import CaseLike, model_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.notebook import dataframe, new_figure, show_image
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.flow.time_curve import TimeCurve, only_within, times_ms_at
from napari_xa_layers.vessels.exposure import checked_index
from napari_xa_layers.vessels.finding import as_run
from napari_xa_layers.vessels.flow.passage import Passage, Transit
from napari_xa_layers.vessels.flow.timeline import mean_interval
from napari_xa_layers.vessels.flow.tree_motion import fullest_frames
from napari_xa_layers.vessels.paths import path_length_mm
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike
from napari_xa_layers.vessels.tracing.syntax import checked_artery
from napari_xa_layers.vessels.tracing.tracer import checked_points
from napari_xa_layers.vessels.tree.courses import course_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

FLOW_COLOUR, UNKNOWN_COLOUR = "#f5a300", "#b7d5f0"
NO_RATE, NO_SPACING = "the run has no frame rate", "the run has no pixel spacing"
STALE = "the polarity or the covers have changed, and the artery is not yet timed again"
FORESHORTENED = "A length in one view is foreshortened, so the true velocity is higher."

#: Gibson et al. 1996, doi:10.1161/01.cir.93.5.879
_TIMI_FRAMES_PER_S, _LAD_CORRECTION = 30, 1.7
#: A curve is the mean over this many sections each way, about 2 mm.
_CURVE_SECTIONS = 4


@dataclass(frozen=True, eq=False, repr=False)
class FlowValues:
    """The values of a saved measurement, at the run's present rate and spacing."""

    run: Run
    saved: FlowTrace

    @property
    def vessel(self) -> str:
        return self.saved.trace.vessel

    @property
    def first_frame(self) -> int | None:
        own = self.saved.first_frame
        return self._transit.first_frame if own is None else own

    @property
    def last_frame(self) -> int | None:
        own = self.saved.last_frame
        return self._transit.last_frame if own is None else own

    @property
    def has_frames(self) -> bool:
        return None not in (self.first_frame, self.last_frame)

    @property
    def timi_frame_count(self) -> float:
        """From the first frame to the last, as at 30 frames/s."""
        if self.first_frame is None or self.last_frame is None or self._is_reversed:
            return np.nan
        first_ms, last_ms = times_ms_at(self.run, np.array([self.first_frame, self.last_frame]))
        return float((last_ms - first_ms) * _TIMI_FRAMES_PER_S / 1000)

    @property
    def corrected_timi_frame_count(self) -> float:
        """The LAD's count over 1.7. NaN for an artery without a name, which might be the LAD."""
        divisors = {"lad": _LAD_CORRECTION, "lcx": 1.0, "rca": 1.0}
        return self.timi_frame_count / divisors.get(self.vessel.casefold(), np.nan)

    @property
    def timi_step(self) -> float:
        """How many counts one exposure of this run is worth, however many frames repeat it."""
        return self._interval_ms * self._transit.frames_per_exposure * _TIMI_FRAMES_PER_S / 1000

    @property
    def rate_note(self) -> str:
        """The frame rate that the values rest on, and where it came from; "" without one."""
        if not (rate := self.run.frames_per_s):
            return ""
        note, repeats = (
            f"{rate:.4g} frames/s, {self.run.rate_source}",
            self._transit.frames_per_exposure,
        )
        return f"{note}; {rate / repeats:.3g} of them are new" if repeats > 1 else note

    @property
    def length_mm(self) -> float:
        """In projection: the median over the filled frames."""
        if (spacing_mm := self.run.spacing_mm) is None:
            return np.nan
        return path_length_mm(np.array(self.saved.trace.path), spacing_mm) * self._transit.stretch

    @property
    def transit_ms(self) -> float:
        return self._transits_ms[0]

    @property
    def transit_range_ms(self) -> tuple[float, float]:
        return self._transits_ms[1], self._transits_ms[2]

    @property
    def velocity_mm_per_s(self) -> float:
        return 1000 * self.length_mm / self.transit_ms

    @property
    def velocity_range_mm_per_s(self) -> tuple[float, float]:
        shortest_ms, longest_ms = self.transit_range_ms
        return 1000 * self.length_mm / longest_ms, 1000 * self.length_mm / shortest_ms

    @property
    def reason(self) -> str:
        """Why a value is NaN; "" if all are given."""
        reasons = [] if self._transit.frames and self.has_frames else [self._transit.reason]
        if self._is_reversed:
            reasons.append("the last TIMI frame does not come after the first")
        if not self.run.frame_interval_ms:
            reasons.append(NO_RATE)
        if not self.run.calibration:
            reasons.append(NO_SPACING)
        return "; ".join(filter(None, reasons))

    def columns(self) -> dict[str, Any]:
        saved = self.saved
        values = {
            "velocity_mm_per_s": self.velocity_mm_per_s,
            "velocity_low_mm_per_s": self.velocity_range_mm_per_s[0],
            "velocity_high_mm_per_s": self.velocity_range_mm_per_s[1],
            "transit_ms": self.transit_ms,
            "transit_low_ms": self.transit_range_ms[0],
            "transit_high_ms": self.transit_range_ms[1],
            "projected_length_mm": self.length_mm,
            "timi_frame_count": self.timi_frame_count,
            "corrected_timi_frame_count": self.corrected_timi_frame_count,
            "timi_step": self.timi_step,
        }
        return {
            "kind": "flow",
            "vessel": self.vessel,
            **{name: value if np.isfinite(value) else None for name, value in values.items()},
            "first_frame": self.first_frame,
            "last_frame": self.last_frame,
            "frames_corrected": (saved.first_frame, saved.last_frame) != (None, None),
            "frames_per_s": self.run.frames_per_s,
            "rate_source": self.run.rate_source if self.run.frames_per_s else None,
            **dict(zip(("at_row", "at_column"), saved.trace.path[-1], strict=True)),
            "flow_note": self.reason,
            "trace": saved.id,
            "reviewed": saved.reviewed,
            "proposed_by": saved.trace.proposed_by,
        }

    def check_frames(self) -> None:
        """Raise `InputError` if the user's TIMI frames cannot be right."""
        if not all(0 <= index < self.run.frame_count for index in self.saved.frames_named):
            raise InputError(f"The run's frames go from 0 to {self.run.frame_count - 1}.")
        if self._is_reversed:
            first, last = self.first_frame, self.last_frame
            raise InputError(f"The last frame, {last}, must come after the first, {first}.")

    @property
    def _is_reversed(self) -> bool:
        first, last = self.first_frame, self.last_frame
        return first is not None and last is not None and first >= last

    @property
    def _transit(self) -> Transit:
        transit = self.saved.transit if self.saved.is_timed_in(self.run) else self._timed_again
        return transit.at_rate(self.run.frame_interval_ms)

    @property
    def _timed_again(self) -> Transit:
        return Transit(reason=STALE)

    @property
    def _interval_ms(self) -> float:
        """The rate may change within a run, so it is taken where the agent passes."""
        first, last = self._transit.first_frame, self._transit.last_frame
        usual_ms = self.run.frame_interval_ms or np.nan
        return usual_ms * mean_interval(self.run.frame_clock, first, last)

    @property
    def _transits_ms(self) -> list[float]:
        return [self._interval_ms * n for n in self._transit.frames or (np.nan,) * 3]

    def __repr__(self) -> str:
        values = f"{self.velocity_mm_per_s:.0f} mm/s, TIMI count {self.timi_frame_count:.0f}"
        return f"<Flow: {'; '.join(filter(None, [values, self.reason]))}>"


@dataclass(frozen=True, eq=False, repr=False)
class Flow(FlowValues):
    """The values, and what they were read from. The artery is cut into n sections."""

    passage: Passage

    @property
    def _timed_again(self) -> Transit:
        return self.passage.transit

    @property
    def courses(self) -> Array:
        """(T, n, 2): where each section lies in each frame, in pixels."""
        return self.passage.followed.courses

    @property
    def path(self) -> Array:
        """(n, 2): the sections in the traced frame."""
        return np.asarray(self.courses[self.passage.index])

    @property
    def densities(self) -> Array:
        """(T, n): the logarithm of how much darker each section is than its surroundings."""
        return self.passage.followed.densities

    @property
    def distance_mm(self) -> Array:
        return np.linspace(0, 1, len(self.path)) * self.length_mm

    @property
    def arrival_ms(self) -> Array:
        """(n,): when the agent reaches each section, from the start of the run."""
        return times_ms_at(self.run, self.passage.arrival_frames)

    def section_near(self, point: Any, index: int | None = None) -> int:
        """Return the section nearest to a (row, column) of one frame, by default the traced one."""
        course = self.path if index is None else self.courses[index]
        return int(np.hypot(*(course - point).T).argmin())

    def curve(self, section: int) -> TimeCurve:
        """Return the density against time at a section, which moves with the artery."""
        at = range(len(self.path))[section]
        near = slice(max(at - _CURVE_SECTIONS, 0), at + _CURVE_SECTIONS + 1)
        values = np.ma.masked_invalid(self.densities[:, near]).mean(axis=1).filled(np.nan)
        timeline = self.passage.timeline
        first, entry = timeline.within.start, self.passage.front.entry_into(near) or 0
        # The frame before the entry may hold faint agent already, so it is no part of the baseline.
        onset = int(timeline.to_frames(entry - 1))
        empty_count = max(onset, first + 1) if self.passage.arrival_frames[at] > first else 0
        return TimeCurve(self.run, only_within(values, timeline.within), empty_count)

    def density_rows(self) -> list[dict[str, Any]]:
        """A row for each frame and section: the numbers behind the picture of distance and time."""
        times_ms = times_ms_at(self.run, np.arange(self.run.frame_count))
        places = [
            {"section": at, "distance_mm": mm, "arrival_ms": ms}
            for at, (mm, ms) in enumerate(zip(self.distance_mm, self.arrival_ms, strict=True))
        ]
        return [
            {"frame": index, "time_ms": times_ms[index], **place, "density": density}
            for index, densities in enumerate(self.densities)
            for place, density in zip(places, densities, strict=True)
        ]

    def to_dataframe(self, table: str = "summary") -> "DataFrame":
        """Return one row of "summary", or the "densities" of each frame and section."""
        if table not in ("summary", "densities"):
            raise InputError(f'A flow has no table {table!r}; use "summary" or "densities".')
        summary = self.columns() | {"run_notes": self.run.all_notes}
        return dataframe([summary] if table == "summary" else self.density_rows())

    def plot(self) -> "Figure":
        """Draw the artery on its frame, beside the picture of distance against time."""
        figure, (picture, front) = new_figure(2)
        run, index, distances = self.run, self.passage.index, DistanceTime.of(self)
        spacing = run.working_calibration.spacing_mm
        show_image(picture, np.asarray(run.frames_without_text[index]), f"Frame {index}", spacing)
        picture.plot(*self.path.T[::-1], color=FLOW_COLOUR, linewidth=1)
        distances.draw(front)
        front.set(xlabel="Frame", ylabel=distances.distance_label)
        front.set_title(repr(self).strip("<>"), size="medium", wrap=True)
        return figure


@dataclass(frozen=True, eq=False)
class DistanceTime:
    """The picture of distance against time: a column for each frame, and a row for each section."""

    #: (n, T), from 0 without agent to 1 when filled; NaN where it is not known.
    shares: Array
    length: float
    distance_label: str
    #: The front, as frames and distances.
    front: tuple[Array, Array]

    @classmethod
    def of(cls, flow: Flow) -> Self:
        length, unit = (flow.length_mm, "mm") if flow.run.calibration else (100.0, "%")
        front = flow.passage.arrival_frames, np.linspace(0, length, len(flow.path))
        shares = (flow.passage.shares.T / 1.2).clip(0, 1)
        return cls(shares, length, f"Distance ({unit})", front)

    def draw(self, axes: "Axes") -> None:
        extent = -0.5, self.shares.shape[1] - 0.5, 0, self.length
        axes.set_facecolor(UNKNOWN_COLOUR)
        axes.imshow(
            self.shares, "gray_r", clim=(0, 1), extent=extent, origin="lower", aspect="auto"
        )
        axes.plot(*self.front, color=FLOW_COLOUR, linewidth=1)


def flow_of(case: Case, index: int, saved: FlowTrace, progress: Progress = ignore_progress) -> Flow:
    """Return a saved measurement with its curves, which are read from the frames again."""
    return Flow(case.run, saved, case.passage(index, saved.trace, progress))


def measure_flow(
    run: Array | Run | CaseLike,
    points: Any,
    frame: int | None = None,
    spacing_mm: SpacingLike | Calibration | None = None,
    frames_per_s: float | None = None,
    *,
    vessel: str | None = None,
    first_frame: int | None = None,
    last_frame: int | None = None,
    bright_contrast: bool | None = None,
    model: ModelLike = None,
) -> Flow:
    """Follow an artery through a run, and time the agent's front along it.

    Parameters
    ----------
    run : (T, Y, X) array, Run or Case
    points : sequence of (row, column), or "LAD", "LCx" or "RCA"
        Two or more points on the artery, going downstream. For a TIMI frame count, go from the
        ostium to the landmark. A name proposes that course.
    frame : int
        The frame that the points are in; the artery must be filled there. For a name, it defaults
        to one of the frames that show the most vessels. Of several injections, its own is timed.
    spacing_mm : float, (row, column) or Calibration, optional
        Only the length and the velocity need it.
    frames_per_s : float, optional
        It outranks the run's own times.
    vessel : str, optional
        The artery's name, which decides the corrected count. By default the tree gives it.
    first_frame, last_frame : int, optional
        Your own frames for the TIMI count, in place of the proposed ones. They do not change the
        velocity.
    bright_contrast, model
        As for `find_vessels`.

    Returns
    -------
    Flow
        With `velocity_mm_per_s`, `transit_ms`, `timi_frame_count`, `arrival_ms`, `curve(section)`
        and more. What cannot be measured is NaN, and `reason` says why.

    Examples
    --------
    >>> phantom = xa.make_phantom(frame_count=30)
    >>> flow = xa.measure_flow(phantom.run, phantom.artery_px("LAD", 29)[20:900:200], frame=29)
    >>> 130 < flow.velocity_mm_per_s < 170  # the phantom's is 150
    True
    >>> table, figure = flow.to_dataframe(), flow.plot()
    """
    opened = as_run(run, spacing_mm, bright_contrast)
    opened = opened if frames_per_s is None else opened.with_frame_rate(frames_per_s)
    first_frame, last_frame = (
        None if own is None else checked_index(opened, own, name)
        for own, name in ((first_frame, "first_frame"), (last_frame, "last_frame"))
    )
    finder = VesselFinder(opened, model_of(run, model))
    if isinstance(points, str):
        if frame is None:
            course = finder.main_courses()[checked_artery(points)]
        else:
            course = course_in(finder.named_tree(checked_index(opened, frame)), points)
        (index, path, cause), vessel = course, vessel or points
        if cause:
            raise InputError(f"No course is proposed, as {cause}; give points along the {points}.")
    else:
        index, clicks = checked_index(opened, frame), checked_points(points, opened.frame_shape)
        path = finder.tracer(index).trace(clicks)
        vessel = finder.named_tree(index).name_of(path).artery if vessel is None else vessel
    passage = Passage.along(opened, finder, index, path)
    trace = trace_along(path, reviewed=not isinstance(points, str)).but(vessel=vessel)
    saved = FlowTrace(trace=trace, first_frame=first_frame, last_frame=last_frame)
    flow = Flow(opened, saved.timed(opened, passage.transit), passage)
    flow.check_frames()
    return flow


def frame_or_fullest(run: Run, finder: VesselFinder, frame: int | None) -> int:
    return fullest_frames(run, finder)[0] if frame is None else checked_index(run, frame)
