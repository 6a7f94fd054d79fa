"""All that a user has done to a run, as immutable values."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import skimage
from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from napari_xa_layers.annotation.regions import RegionSettings
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.frames import Indices, Mask
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.record import LastSeparation
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.value import Value
from napari_xa_layers.separation.motion.guides import MotionGuide
from napari_xa_layers.vessels.calibration.known_size import Gauge
from napari_xa_layers.vessels.flow.passage import Transit
from napari_xa_layers.vessels.lumen.result import LumenCorrections, Point
from napari_xa_layers.vessels.paths import pixels_of

MAX_NAME_LENGTH = 40
_HANDLE_TOLERANCE_PX = 6.0
#: The name under which every trace of a frame is measured together.
ALL_VESSELS = "all"

Phase = Literal["", "before", "after"]
Dominance = Literal["", "right", "left", "balanced"]

#: Marks the fields that merge pixel by pixel.
IS_AREA = "area"
#: (row, column)
Pixel = tuple[NonNegativeInt, NonNegativeInt]
Pixels = Annotated[tuple[Pixel, ...], Field(min_length=1)]
#: An area as (start, length) stretches of the frame's pixels, counted row by row.
Area = Annotated[tuple[tuple[NonNegativeInt, PositiveInt], ...], IS_AREA]


def area_of(mask: Mask) -> Area:
    edges = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False))
    return tuple(zip(edges[::2].tolist(), (edges[1::2] - edges[::2]).tolist(), strict=True))


def mask_of(area: Area, frame_shape: tuple[int, int]) -> Mask:
    mask = np.zeros(frame_shape, bool)
    flat = mask.ravel()
    for start, length in area:
        flat[start : start + length] = True
    return mask


class LesionSizes(Value, frozen=True):
    """A lesion in one frame, under the names that `Lesion` has for them."""

    minimal_diameter: float = Field(ge=0)
    reference_diameter: float = Field(gt=0)
    length: float = Field(ge=0)

    @property
    def stenosis_percent(self) -> float:
        return max(0.0, 100 * (1 - self.minimal_diameter / self.reference_diameter))

    def scaled(self, factor: float) -> Self:
        return self.but(**{name: factor * size for name, size in self})


class Heartbeat(Value, frozen=True):
    """One lesion in the frames around its own. It is stored in pixels, to outlast a calibration."""

    #: Its narrowest place in its own frame.
    place: Point
    lesions: dict[NonNegativeInt, LesionSizes] = Field(min_length=1)

    def __hash__(self) -> int:
        return hash(self.place)

    def scaled(self, factor: float) -> Self:
        return self.but(lesions={i: sizes.scaled(factor) for i, sizes in self.lesions.items()})

    def median_and_sd(self, figure: str) -> tuple[float, float]:
        """The SD is NaN for a single frame."""
        values = [getattr(lesion, figure) for lesion in self.lesions.values()]
        return float(np.median(values)), float(np.std(values, ddof=1)) if values[1:] else np.nan


class LesionLabel(Value, frozen=True):
    """What is said of the lesion at a place."""

    place: Point
    #: Its SYNTAX segment; None leaves that to the tree.
    segment: str | None = Field(default=None, max_length=8)
    #: Shared by the readings that the user has joined as one lesion.
    joined_as: str = Field(default="", max_length=64)


class AcceptedLesion(Value, frozen=True):
    #: Its narrowest place.
    place: Point
    #: None if it could not be measured.
    sizes: LesionSizes | None = None


class AcceptedAneurysm(Value, frozen=True):
    #: Its widest place.
    place: Point
    maximal_diameter: float = Field(gt=0)
    reference_diameter: float = Field(gt=0)
    length: float = Field(ge=0)


class AcceptedLumen(Value, frozen=True):
    """What a trace showed when the user accepted it, in pixels, to outlast a calibration."""

    lesions: tuple[AcceptedLesion, ...] = ()
    aneurysms: tuple[AcceptedAneurysm, ...] = ()
    #: The release that measured them.
    version: str = Field(default="", max_length=64)


class Trace(Value, frozen=True):
    """One stretch of centreline."""

    #: Unique in its frame, and kept through every correction.
    id: str = Field(default="", max_length=64)
    #: The points that the user can move.
    points: Pixels
    #: Those of them that the user has dragged the line through, which hold when it is routed anew.
    waypoints: tuple[Pixel, ...] = ()
    #: Every pixel of the centreline, in order.
    path: Pixels
    vessel: str = Field(default="", max_length=MAX_NAME_LENGTH)
    snapped: bool = True
    #: False for what the program proposed, until the user accepts it.
    reviewed: bool = True
    #: What the user has corrected of the walls, lesions and reference along it.
    lumen: LumenCorrections = LumenCorrections()
    #: Whether it was drawn to add a branch to the frame's mask.
    mends_mask: bool = False
    #: Whether it was drawn or proposed to measure a lesion, and by which finder if proposed.
    is_for_lesion: bool = False
    proposed_by: str = Field(default="", max_length=64)
    #: Whether the user has asked for both contrast and lesions, whichever it was drawn for.
    serves_both: bool = False
    #: True of a proposed lesion: it gets no number until its narrowest place is beyond doubt.
    withholds_doubt: bool = False
    labels: tuple[LesionLabel, ...] = ()
    #: Its lesions over the heartbeat. They go when the path or the corrections change.
    heartbeats: tuple[Heartbeat, ...] = ()
    #: None in a proposal, and in files before version 4.
    accepted: AcceptedLumen | None = None

    @property
    def lists_lesions(self) -> bool:
        return self.serves_both or self.is_for_lesion

    @property
    def is_proposed_lesion(self) -> bool:
        """It is reviewed by itself and with its walls on show, never along with its frame."""
        return self.is_for_lesion and not self.reviewed

    @model_validator(mode="before")
    @classmethod
    def _identify(cls, values: Any) -> Any:
        """The first path names a trace, so that all windows agree on an older file's IDs."""
        if isinstance(values, dict) and not values.get("id"):
            text = json.dumps(values.get("path"), default=int)
            return values | {"id": hashlib.sha256(text.encode()).hexdigest()[:10]}
        return values


def with_distinct_ids(traces: Iterable[Trace]) -> tuple[Trace, ...]:
    """Of traces that share an ID, the later ones get another."""
    distinct: dict[str, Trace] = {}
    for trace in traces:
        while trace.id in distinct:
            trace = trace.but(id=hashlib.sha256(trace.id.encode()).hexdigest()[:10])
        distinct[trace.id] = trace
    return tuple(distinct.values())


def trace_along(path: Indices, *, vessel: str = "", reviewed: bool) -> Trace:
    """Return a trace of exactly this path, with points at its bends by which to correct it."""
    points = (
        skimage.measure.approximate_polygon(path, _HANDLE_TOLERANCE_PX) if len(path) > 2 else path
    )
    return Trace(points=pixels_of(points), path=pixels_of(path), vessel=vessel, reviewed=reviewed)


class FlowTrace(Value, frozen=True):
    """A trace that goes downstream to a landmark, and the agent's passage along it."""

    trace: Trace
    transit: Transit = Transit()
    #: The user's own frames for the TIMI count.
    first_frame: NonNegativeInt | None = None
    last_frame: NonNegativeInt | None = None
    #: The polarity and the covers that the user had given when the transit was found.
    bright_contrast: bool | None = None
    covered_boxes: tuple[tuple[int, int, int, int], ...] | None = None

    def timed(self, run: Run, transit: Transit) -> Self:
        return self.but(
            transit=transit,
            bright_contrast=run.bright_contrast_override,
            covered_boxes=run.covered_boxes_override,
        )

    def is_timed_in(self, run: Run) -> bool:
        """Whether the transit was read from the frames as they are now."""
        given = run.bright_contrast_override, run.covered_boxes_override
        return given == (self.bright_contrast, self.covered_boxes)

    @property
    def id(self) -> str:
        return self.trace.id

    @property
    def reviewed(self) -> bool:
        return self.trace.reviewed

    @property
    def frames_named(self) -> list[int]:
        own, found = self, self.transit
        frames = own.first_frame, own.last_frame, found.first_frame, found.last_frame
        return [index for index in frames if index is not None]


class Calliper(Value, frozen=True):
    """A straight distance between two (row, column) points."""

    id: str = Field(max_length=64)
    ends: tuple[Point, Point]

    def length(self, run: Run) -> float:
        """In millimetres, or in pixels where the spacing is not known."""
        spacing = np.array(run.working_calibration.spacing_mm)
        unit = 1 if run.calibration else spacing.min()
        return float(np.hypot(*(np.subtract(*self.ends) * spacing)) / unit)


class FrameAnnotation(Value, frozen=True):
    """The traces, lumen mask and painted areas of one frame."""

    traces: tuple[Trace, ...] = ()
    foreground: Area = ()
    background: Area = ()
    left_out: Area = ()
    #: False for imported areas that came from an unreviewed proposal.
    paint_reviewed: bool = True
    #: The lumen of the filled vessels. It gives regions only once it is reviewed.
    mask: Area = ()
    mask_reviewed: bool = True
    #: The finder that proposed the mask, if one did.
    mask_proposed_by: str = Field(default="", max_length=64)
    callipers: tuple[Calliper, ...] = ()
    flows: tuple[FlowTrace, ...] = ()

    _check_ids = field_validator("traces")(with_distinct_ids)

    @property
    def is_measurable(self) -> bool:
        return bool(self.contrast_traces or self.foreground or self.accepted_mask)

    @property
    def contrast_traces(self) -> tuple[Trace, ...]:
        """The traces around which contrast is measured."""
        return tuple(t for t in self.traces if t.serves_both or not t.is_for_lesion)

    @property
    def lumen_traces(self) -> tuple[Trace, ...]:
        """The traces along which the lumen is measured."""
        return tuple(t for t in self.traces if t.lists_lesions)

    @property
    def accepted_mask(self) -> Area:
        return self.mask if self.mask_reviewed else ()

    @property
    def needs_spacing(self) -> bool:
        """Whether a region is a band in millimetres, since it is not painted."""
        is_all_painted = self.foreground and self.background
        return bool(self.contrast_traces or self.accepted_mask) and not is_all_painted

    @property
    def awaits_review(self) -> bool:
        are_reviewed = self.paint_reviewed and all(trace.reviewed for trace in self.traces)
        return not are_reviewed or self.mask != self.accepted_mask

    @property
    def has_proposed_marks(self) -> bool:
        """Whether there is anything for `accepted` and `rejected` to change."""
        return self.but(traces=self.traces_but_proposed_lesions).awaits_review

    @property
    def traces_but_proposed_lesions(self) -> tuple[Trace, ...]:
        return tuple(trace for trace in self.traces if not trace.is_proposed_lesion)

    @property
    def is_empty(self) -> bool:
        return not (self.traces or self.mask or self.callipers or self.flows or self.is_painted)

    @property
    def is_painted(self) -> bool:
        return bool(self.foreground or self.background or self.left_out)

    @property
    def reviewed(self) -> bool:
        """Whether all that its regions rest on is reviewed."""
        return self.paint_reviewed and all(trace.reviewed for trace in self.contrast_traces)

    @property
    def vessels(self) -> list[str]:
        """The names of the vessels whose contrast is measured."""
        return sorted({trace.vessel for trace in self.contrast_traces} - {"", ALL_VESSELS})

    def accepted(self) -> Self:
        traces = tuple(t if t.is_for_lesion else t.but(reviewed=True) for t in self.traces)
        return self.but(traces=traces, paint_reviewed=True, mask_reviewed=True)

    def rejected(self) -> Self:
        frame = self.but(
            traces=tuple(trace for trace in self.traces if trace.reviewed or trace.is_for_lesion),
            mask=self.accepted_mask,
            mask_reviewed=True,
            mask_proposed_by=self.mask_proposed_by if self.accepted_mask else "",
        )
        if self.paint_reviewed:
            return frame
        return frame.but(foreground=(), background=(), left_out=(), paint_reviewed=True)


def centreline_of(traces: Iterable[Trace], frame_shape: tuple[int, int]) -> Mask:
    mask = np.zeros(frame_shape, bool)
    for trace in traces:
        mask[tuple(np.transpose(trace.path))] = True
    return mask


class Rejection(Value, frozen=True):
    """A proposed trace that the user has deleted."""

    #: The trace's ID, so that a proposal counts once however often it is made.
    id: str = Field(max_length=64)
    kind: Literal["lesion", "flow"]
    #: How many lesions were proposed along it.
    count: PositiveInt = 1


class Verdict(Value, frozen=True):
    """What the user says of a whole patient. It is saved with one of the patient's views."""

    #: The views that it was given for, by their `view_key`, in alphabetical order.
    views: tuple[str, ...] = ()
    #: It grows with each edit, whichever view that is saved with.
    revision: NonNegativeInt = 0
    #: The SYNTAX segments that have no lesion but those that are listed.
    clear: tuple[str, ...] = ()
    #: Empty until the user has chosen one.
    dominance: Dominance = ""
    conclusion: str = ""

    @property
    def id(self) -> tuple[str, ...]:
        return self.views


class Annotations(Value, Overrides, frozen=True):
    """The work on one run. It holds no path and no patient detail."""

    format_version: Literal[4] = 4
    run_fingerprint: str
    #: Empty in files before version 3.
    run_pixel_digest: str = ""
    #: (T, Y, X)
    run_shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    #: What `calibration` was measured on, if anything.
    gauge: Gauge | None = None
    last_separation: LastSeparation | None = None
    #: The user's own layers for `motion-dsa`, and whether more are looked for beside them.
    motion_guides: tuple[MotionGuide, ...] = ()
    finds_more_motions: bool = True
    #: The user's name for the patient, which also groups runs; and whether this run was made
    #: before or after an intervention.
    study_id: str = Field(default="", max_length=MAX_NAME_LENGTH)
    phase: Phase = ""
    #: What the last search of the whole run for lesions said; empty if there was none.
    lesion_search: str = Field(default="", max_length=400)
    #: Likewise for the arteries' flow.
    flow_search: str = Field(default="", max_length=400)
    #: The segments that the search for lesions saw, each with its length free of overlaps as a
    #: share of the picture's side. None if that is not known.
    segments_shown: tuple[tuple[str, float], ...] | None = None
    rejections: tuple[Rejection, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    region_settings: RegionSettings = RegionSettings()
    #: Left out of every frame.
    left_out: Area = ()
    #: Where the region's curve is read, and the frame from which it moves with the heart.
    curve_region: Area = ()
    curve_frame: NonNegativeInt = 0
    frames: dict[NonNegativeInt, FrameAnnotation] = {}

    @classmethod
    def empty(cls, run: Run) -> Self:
        return cls(
            run_fingerprint=run.fingerprint,
            run_pixel_digest=run.pixel_digest,
            run_shape=(run.frame_count, *run.frame_shape),
        )

    def save(self, path: Path, *, overwrite: bool = False, private: bool = False) -> None:
        with atomic_file(path, overwrite=overwrite, private=private) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.run_shape[1:]

    @property
    def view_key(self) -> str:
        """Tells the run from a patient's others. An anonymised copy has the same."""
        return self.run_pixel_digest[:16]

    @property
    def annotated_frames(self) -> list[int]:
        """The frames that have marks for contrast, in order."""
        return sorted(index for index, frame in self.frames.items() if frame.is_measurable)

    @property
    def masked_frames(self) -> list[int]:
        return sorted(index for index, frame in self.frames.items() if frame.mask)

    @property
    def has_findings(self) -> bool:
        """Whether a lumen, a distance or a flow is measured."""
        return any(f.lumen_traces or f.callipers or f.flows for f in self.frames.values())

    @property
    def has_proposed_lesion(self) -> bool:
        traces = (trace for frame in self.frames.values() for trace in frame.traces)
        return any(trace.is_proposed_lesion for trace in traces)

    @property
    def has_proposed_flow(self) -> bool:
        return not all(flow.reviewed for _, flow in self.flows)

    @property
    def unreviewed_frames(self) -> list[int]:
        return sorted(index for index, frame in self.frames.items() if frame.awaits_review)

    @property
    def vessels(self) -> list[str]:
        return sorted({name for frame in self.frames.values() for name in frame.vessels})

    @property
    def flows(self) -> list[tuple[int, FlowTrace]]:
        """Each flow trace with its frame."""
        return [(index, flow) for index, frame in self.frames.items() for flow in frame.flows]

    def rejected_count(self, kind: str) -> int:
        """How many proposals were rejected, and have not been made again."""
        present = {one.id for frame in self.frames.values() for one in frame.traces + frame.flows}
        return sum(r.count for r in self.rejections if r.kind == kind and r.id not in present)

    def with_rejection(self, new: Rejection) -> Self:
        return self.but(rejections=(*(old for old in self.rejections if old.id != new.id), new))

    def frame(self, index: int) -> FrameAnnotation:
        return self.frames.get(index, _NOTHING)

    def with_frames(self, changed: dict[int, FrameAnnotation]) -> Self:
        frames = sorted((self.frames | changed).items())
        return self.but(frames={index: frame for index, frame in frames if not frame.is_empty})

    @model_validator(mode="after")
    def _check_fit(self) -> Self:
        count, rows, columns = self.run_shape
        pixels = (
            pixel
            for frame in self.frames.values()
            for trace in (*frame.traces, *(flow.trace for flow in frame.flows))
            for pixel in trace.path + trace.points
        )
        named = [index for _, flow in self.flows for index in flow.frames_named]
        if (
            any(index >= count for index in (*self.frames, *named, self.curve_frame))
            or not all(guide.fits(self.run_shape) for guide in self.motion_guides)
            or any(row >= rows or column >= columns for row, column in pixels)
            or any(start + length > rows * columns for start, length in self._stretches())
        ):
            raise ValueError("The annotations reach outside the run")
        if self.calibration and self.calibration.plane == "assumed":
            raise ValueError("An assumed spacing is no calibration")
        return self

    def _stretches(self) -> Iterator[tuple[int, int]]:
        yield from self.left_out + self.curve_region
        for frame in self.frames.values():
            yield from frame.foreground + frame.background + frame.left_out + frame.mask


_NOTHING = FrameAnnotation()
