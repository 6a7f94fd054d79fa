"""A trace's lesions, each with its name and all that is saved of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import dist
from typing import Any

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.lesion_editing import accepted_lesions, with_label
from napari_xa_layers.annotation.model import AcceptedLesion, Heartbeat, LesionLabel, Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.measurement.lumen.heartbeat import saved_heartbeat
from napari_xa_layers.measurement.lumen.segments import (
    ARTERY_OF,
    capitalised,
    may_lie_on,
    place_words,
)
from napari_xa_layers.vessels.lumen.result import Lumen, Point
from napari_xa_layers.vessels.lumen.stenosis import LISTED_PERCENT, NOT_MEASURABLE, Lesion

OFF_THE_LINE = f"{NOT_MEASURABLE}: the line no longer passes the accepted place"


@dataclass(frozen=True, eq=False)
class Reading:
    """One lesion of a trace, or a place or a trace that has none."""

    trace: Trace
    #: None where the trace cannot be measured at all.
    lumen: Lumen | None
    lesion: Lesion | None = None
    #: Why there is no lesion, unless the lumen's obstacle says so.
    problem: str = ""
    #: What the user accepted at this place, and whether it is listed for that reason alone.
    accepted: AcceptedLesion | None = None
    is_kept: bool = False
    #: Its position among its trace's readings, and how many those are.
    number: int = 0
    count: int = 1
    label: LesionLabel | None = None
    #: The segment that the tree has at its place.
    segment_by_tree: str = ""

    @property
    def place(self) -> Point:
        """Its narrowest place, or else the accepted one, or else the middle of its trace."""
        lumen, lesion, path = self.lumen, self.lesion, self.trace.path
        if lesion is None and self.accepted:
            return self.accepted.place
        row, column = lumen.path[lesion.narrowest] if lumen and lesion else path[len(path) // 2]
        return float(row), float(column)

    @property
    def segment(self) -> str:
        label = self.label
        return self.segment_by_tree if label is None or label.segment is None else label.segment

    @property
    def heartbeat(self) -> Heartbeat | None:
        lumen, lesion = self.lumen, self.lesion
        return saved_heartbeat(self.trace, lumen, lesion) if lumen and lesion else None

    @property
    def title(self) -> str:
        """For example "Proximal LAD, lesion 1 of 2: 58 %"."""
        lesion, words = self.lesion, NOT_MEASURABLE
        if lesion and not lesion.reason:
            words = "occlusion" if lesion.is_occlusion else f"{lesion.stenosis_percent:.0f} %"
        if self.count > 1:
            words = f"lesion {self.number + 1} of {self.count}: {words}"
        elif lesion and round(lesion.stenosis_percent, 0) < LISTED_PERCENT:
            words = f"narrowest place: {words}"
        words += "" if self.trace.reviewed else " (proposed)"
        place = place_words(self.trace.vessel, self.segment)
        return f"{place}, {words}" if place else capitalised(words)

    def in_segment(self, segment: str) -> Trace:
        """Return its trace with this segment, and on the segment's artery if it was on another."""
        trace = self.labelled(segment=segment)
        if may_lie_on(segment, trace.vessel):
            return trace
        return renamed(trace, ARTERY_OF[segment])

    def labelled(self, **changes: Any) -> Trace:
        """Return its trace with its label changed."""
        return with_label(self.trace, self.label, self.place, **changes)


def renamed(trace: Trace, vessel: str) -> Trace:
    """Return a trace with another name. It keeps its segments, unless they are another artery's."""
    labels = tuple(
        label if may_lie_on(label.segment or "", vessel) else label.but(segment=None)
        for label in trace.labels
    )
    return trace.but(vessel=vessel, labels=labels)


def readings_of(case: Case, index: int, trace: Trace) -> list[Reading]:
    """Measure a trace. There is always at least one reading, and the worst comes first.

    Every accepted lesion has one. Those that the fit does not list come last.
    """
    readings = unnamed_readings(case, index, trace)
    is_labelled = all(one.label and one.label.segment is not None for one in readings)
    if is_labelled or readings[0].lumen is None:
        return readings
    names = case.finder.named_tree(index).names_at([reading.place for reading in readings])
    return [
        replace(
            reading, segment_by_tree=name.segment if may_lie_on(name.segment, trace.vessel) else ""
        )
        for reading, name in zip(readings, names, strict=True)
    ]


def unnamed_readings(case: Case, index: int, trace: Trace) -> list[Reading]:
    """As `readings_of`, without the tree's segments, which take time."""
    try:
        bare = Reading(trace, case.lumen(index, trace))
    except InputError as error:
        bare = Reading(trace, None, problem=f"{NOT_MEASURABLE}: {error}")
    accepted, lumen = accepted_lesions(trace, index), bare.lumen
    pairs = _paired(lumen, accepted) if lumen else {}
    readings = [
        replace(bare, lesion=lesion, accepted=pairs.get(number))
        for number, lesion in enumerate(lumen.lesions if lumen else ())
    ]
    readings += [_kept(bare, one) for one in accepted if one not in pairs.values()]
    readings = readings or [bare]
    labels = {reading_at(readings, label.place): label for label in trace.labels}
    return [
        replace(reading, number=number, count=len(readings), label=labels.get(reading))
        for number, reading in enumerate(readings)
    ]


def reading_at(readings: Sequence[Reading], place: Point) -> Reading | None:
    """Return the reading at a place, if any: what was said of one lesion never goes to another."""
    near = [reading for reading in readings if _covers(reading, place)]
    return min(near, key=lambda reading: _distances_px(reading, place), default=None)


def _covers(reading: Reading, place: Point) -> bool:
    lumen, lesion, accepted = reading.lumen, reading.lesion, reading.accepted
    if lumen and lesion:
        return lumen.passes(place, lesion.first, lesion.last)
    if accepted:
        return dist(place, accepted.place) <= (lumen.usual_width_px if lumen else 0)
    return lumen is None or lumen.passes(place)


def _paired(lumen: Lumen, accepted: tuple[AcceptedLesion, ...]) -> dict[int, AcceptedLesion]:
    """Give each accepted lesion to at most one of the fit's, by the latter's position."""
    if len(accepted) == len(lumen.lesions) == 1 and (sizes := accepted[0].sizes):
        percents = sizes.stenosis_percent, lumen.lesions[0].stenosis_percent
        if all(percent < LISTED_PERCENT for percent in percents):
            return {0: accepted[0]}  # a healthy vessel's narrowest place may lie anywhere
    near = [
        (dist(one.place, lumen.path[lesion.narrowest]), number, one)
        for number, lesion in enumerate(lumen.lesions)
        for one in accepted
        if lumen.passes(one.place, lesion.first, lesion.last)
    ]
    pairs: dict[int, AcceptedLesion] = {}
    for _, number, one in sorted(near, key=lambda found: found[0]):
        if number not in pairs and one not in pairs.values():
            pairs[number] = one
    return pairs


def _kept(bare: Reading, accepted: AcceptedLesion) -> Reading:
    """Measure at an accepted place where the fit lists no lesion."""
    kept, lumen = replace(bare, accepted=accepted, is_kept=True), bare.lumen
    if lumen is None:
        return kept
    if not lumen.passes(accepted.place):
        return replace(kept, problem=OFF_THE_LINE)
    if lumen.obstacle:
        return kept
    if cause := lumen.reasons[at := lumen.index_near(accepted.place)]:
        return replace(kept, problem=f"{NOT_MEASURABLE}: {cause}")
    around = lumen.calibre.lesion_at(at)
    if all(around.sections_from(listed.narrowest) for listed in lumen.lesions):
        shares = (lumen.diameter / lumen.reference)[around.first : around.last + 1]
        at = around.first + int(np.nanargmin(shares))
    return replace(kept, lesion=lumen.calibre.lesion_at(at))


def _distances_px(reading: Reading, point: Point) -> tuple[float, float]:
    """From a point to a reading's stretch and, as stretches may overlap, to its place."""
    lumen, lesion = reading.lumen, reading.lesion
    to_place = dist(point, reading.accepted.place if reading.accepted else reading.place)
    if not (lumen and lesion):
        return to_place, to_place
    at = np.clip(lumen.index_near(point), lesion.first, lesion.last)
    return min(dist(point, lumen.path[at]), to_place), to_place
