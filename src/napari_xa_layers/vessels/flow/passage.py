"""The agent's passage along one vessel: what can be timed of it, and why the rest cannot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from napari_xa_layers.core.frames import Array, Indices
from napari_xa_layers.core.progress import Progress, ignore_progress, part_of
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.value import Value
from napari_xa_layers.vessels.flow.following import Followed, follow_vessels
from napari_xa_layers.vessels.flow.front import Front
from napari_xa_layers.vessels.flow.timeline import Timeline, mean_interval
from napari_xa_layers.vessels.injections import injection_at
from napari_xa_layers.vessels.paths import path_length_mm
from napari_xa_layers.vessels.run_vessels import VesselFinder

TOO_FEW_FRAMES = "the run has too few frames"
TOO_SHORT = "the trace is too short"
NEVER_FILLS = "the agent does not fill a vessel all along the trace"
STARTS_FILLED = "the run starts with agent in the vessel"
OUT_OF_VIEW = "the vessel is out of view while it fills"
NO_FRONT = "no clear front runs along the trace, which must go downstream on one vessel"
TOO_FAST = "the agent passes too quickly for this frame rate, or the trace goes upstream"
GAPS = "too many frames are missing while the agent passes"
UNSTEADY = "the front is too uneven or too faint for a velocity"
STALLS = (
    "the agent stalls on its way, as after a weak injection or behind a tight stenosis; set the "
    "last TIMI frame by eye"
)
NO_FIRST_FRAME = "the first TIMI frame is not clear; set it by eye"
NO_LAST_FRAME = "the last TIMI frame is not clear; set it by eye"

_FEWEST_FRAMES, _FEWEST_SECTIONS = 4, 24
#: The least density of a filled vessel: 1.5 % darker than its surroundings.
_LEAST_DENSITY = 0.015
#: This share of the vessel may be out of view when the agent reaches it.
_HIDDEN_SHARE = 0.2
#: Just behind the front, this share of the sections must hold agent.
_CLEAR_SHARE = 0.85
#: Each quarter beyond the first must gain this share of its full density as the front passes.
_LEAST_RISE = 0.2
#: If the finder sees no vessel on this share of a trace, that is named as the cause of a failure.
_OFF_SHARE = 0.1
_SHORTEST_TRANSIT_FRAMES = 2.5
#: The front may be this far along the vessel when the run starts.
_START_SHARE = 0.25
#: No transit is given if `SteadyFront.doubt` is higher.
_MOST_DOUBT = 0.23
#: A range reaches this many standard deviations each way, which would hold 90 % of normal errors.
_RANGE_DOUBTS = 1.65
#: Systole holds the agent up too, but for less than a heartbeat.
_LONGEST_STALL_MS = 1000


class Transit(Value, frozen=True):
    """What is saved of a passage. Times are in frames, so a new rate or spacing still applies."""

    #: The TIMI frames: when the agent fills the origin, and when it enters the end.
    first_frame: NonNegativeInt | None = None
    last_frame: NonNegativeInt | None = None
    #: How long a steady front takes from end to end: the estimate, the least and the most. The
    #: unit is the mean frame interval between the two TIMI frames.
    frames: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    #: How many frames show each exposure, in a film that repeats them.
    frames_per_exposure: PositiveFloat = 1.0
    #: The vessel's median length over the filled frames, as a share of the traced one.
    stretch: PositiveFloat = 1.0
    #: Why a value is None.
    reason: str = ""
    #: `Front.stall`, in the run's usual frame intervals.
    stall_frames: NonNegativeFloat = 0.0

    def at_rate(self, interval_ms: float | None) -> Self:
        """Return it without the values that a long stall would make misleading."""
        if self.stall_frames * (interval_ms or 0) <= _LONGEST_STALL_MS:
            return self
        return self.but(last_frame=None, frames=None, reason=STALLS)


@dataclass(frozen=True, eq=False)
class Passage:
    #: The traced frame, and the (n, 2) pixels that were traced in it.
    index: int
    path: Indices
    followed: Followed
    spacing_mm: tuple[float, float]
    #: The injection that the traced frame lies in.
    timeline: Timeline
    #: The share of the path on which the finder sees no vessel.
    doubtful_share: float = 0.0

    @classmethod
    def along(
        cls,
        run: Run,
        finder: VesselFinder,
        index: int,
        path: Indices,
        progress: Progress = ignore_progress,
    ) -> "Passage":
        frames = injection_at(finder.injections(part_of(progress, 0, 0.4)), index).frames
        rest = part_of(progress, 0.4, 1)
        (followed,) = follow_vessels(run, finder, index, [path], None, rest)
        doubtful_share = float(finder.tracer(index).doubtful(path).mean())
        return cls(
            index, path, followed, finder.spacing_mm, Timeline.of(run, frames), doubtful_share
        )

    @cached_property
    def front(self) -> Front:
        """Its frames are the evenly spaced moments of `timeline`."""
        return Front.of(self.timeline.resampled(self.followed.densities), self.timeline.is_exposed)

    @property
    def shares(self) -> Array:
        """(T, n): each section's density as a share of its full one, in the frames of the run."""
        return self.timeline.by_frame(self.front.shares)

    @property
    def arrival_frames(self) -> Array:
        """When the agent reaches each section; NaN if the passage cannot be timed."""
        frames = self.timeline.to_frames(self.front.times)
        return frames * np.nan if self._obstacle else frames

    @cached_property
    def transit(self) -> Transit:
        found = self._timed()
        # If the trace leaves the vessel, that is the likelier cause of these failures.
        is_off = found.reason in (STARTS_FILLED, NO_FRONT, TOO_FAST, UNSTEADY)
        return (
            found.but(reason=NEVER_FILLS) if is_off and self.doubtful_share > _OFF_SHARE else found
        )

    def _timed(self) -> Transit:
        front, timeline = self.front, self.timeline
        filled = timeline.frames[front.is_filled[np.rint(timeline.moments).astype(int)]]
        courses = self.followed.courses[filled if filled.size else [self.index]]
        lengths = [path_length_mm(course, self.spacing_mm) for course in courses]
        traced = path_length_mm(self.path, self.spacing_mm)
        found = Transit(
            stretch=float(np.median(lengths)) / traced if traced and min(lengths) else 1,
            frames_per_exposure=timeline.frames_per_exposure,
        )
        if self._obstacle:
            return found.but(reason=self._obstacle)
        steps, middle = front.steady.transit, front.steady.middle
        ends = middle - steps / 2, middle + steps / 2
        missing = timeline.missing_between(*ends)
        if timeline.count_between(*ends) < _SHORTEST_TRANSIT_FRAMES:
            return found.but(reason=GAPS if missing else TOO_FAST)
        if front.steady.doubt > _MOST_DOUBT:
            return found.but(reason=GAPS if missing else UNSTEADY)
        # Nothing shows where the front was during a gap, so the range grows by its length.
        spread = float(np.exp(_RANGE_DOUBTS * front.steady.doubt)) + missing / steps
        first, last = map(timeline.frame_from, (front.first_frame, front.last_frame))
        last = None if last == first else last
        frames = steps * timeline.step / mean_interval(timeline.clock, first, last)
        return found.but(
            first_frame=first,
            last_frame=last,
            stall_frames=front.stall * timeline.step,
            frames=(frames, frames / spread, frames * spread),
            reason=NO_FIRST_FRAME if first is None else NO_LAST_FRAME if last is None else "",
        )

    @cached_property
    def _obstacle(self) -> str:
        front, (frame_count, section_count) = self.front, self.front.shares.shape
        if len(self.timeline.frames) < _FEWEST_FRAMES:
            return TOO_FEW_FRAMES
        if section_count < _FEWEST_SECTIONS:
            return TOO_SHORT
        if np.median(front.full) < _LEAST_DENSITY or not self.followed.is_seen.any():
            return NEVER_FILLS
        arrivals = np.ceil(front.times).astype(int)
        if arrivals[round(_START_SHARE * section_count)] <= 0:
            return STARTS_FILLED

        def near_front(values: Array, delays: range) -> Array:
            moments = np.add.outer(delays, arrivals).clip(0, frame_count - 1)
            return np.take_along_axis(values, moments, axis=0)

        is_hidden = near_front(self.timeline.resampled(self.followed.is_hidden), range(-1, 1))
        if is_hidden.any(axis=0).mean() > _HIDDEN_SHARE or is_hidden[:, -1].any():
            return OUT_OF_VIEW
        is_dark = front.full > 0.25 * np.median(front.full)
        holds_agent = (np.nan_to_num(near_front(front.shares, range(3)), nan=1) > 0.25) & is_dark
        # A rib is dark behind the front too, but it was so before.
        span, shares = max(round(front.steady.transit / 8), 3), front.shares.clip(0, 1)
        rises = near_front(shares, range(span)) - near_front(shares, range(-span, 0))
        quarters = np.array_split(np.ma.masked_invalid(rises), 4, axis=1)[1:]
        if holds_agent.mean() >= _CLEAR_SHARE and not any(q.mean() < _LEAST_RISE for q in quarters):
            return ""
        return GAPS if self.timeline.missing_between(*front.times[[0, -1]]) > 1 else NO_FRONT
