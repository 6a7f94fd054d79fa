"""A trace's lesions, each with its name and all that is saved of it."""

from dataclasses import dataclass
from typing import Any

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.lesion_editing import with_label
from napari_xa_layers.annotation.model import Heartbeat, LesionLabel, Trace
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.measurement.heartbeat import saved_heartbeat
from napari_xa_layers.vessels.lumen import Lumen, Point
from napari_xa_layers.vessels.stenosis import NOT_MEASURABLE, Lesion


@dataclass(frozen=True, eq=False)
class Reading:
    """One lesion of a trace, or a trace that has none."""

    trace: Trace
    #: None where the trace cannot be measured at all, as `problem` says.
    lumen: Lumen | None
    number: int = 0
    problem: str = ""
    #: The segment that the tree has at its place.
    segment_by_tree: str = ""

    @property
    def lesion(self) -> Lesion | None:
        return self.lumen.lesions[self.number] if self.lumen and self.lumen.lesions else None

    @property
    def place(self) -> Point:
        """Its narrowest place, or else the middle of its trace."""
        lumen, lesion, path = self.lumen, self.lesion, self.trace.path
        row, column = lumen.path[lesion.narrowest] if lumen and lesion else path[len(path) // 2]
        return float(row), float(column)

    @property
    def label(self) -> LesionLabel | None:
        """A label belongs to the lesion that it lies nearest to."""
        lumen = self.lumen
        if lumen is None or not lumen.lesions:
            return next(iter(self.trace.labels), None)
        for label in reversed(self.trace.labels):
            at = lumen.index_near(label.place)
            apart = [lesion.sections_from(at) for lesion in lumen.lesions]
            if apart.index(min(apart)) == self.number:
                return label
        return None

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
        """For example "LAD 6, lesion 1 of 2: 58 %"."""
        lesion, count = self.lesion, len(self.lumen.lesions) if self.lumen else 0
        if lesion is None:
            words = NOT_MEASURABLE
        else:
            grade = "occlusion" if lesion.is_occlusion else f"{lesion.stenosis_percent:.0f} %"
            name = f"lesion {self.number + 1} of {count}" if count > 1 else "narrowest place"
            words = f"{name}: {NOT_MEASURABLE if lesion.reason else grade}"
        words += "" if self.trace.reviewed else " (proposed)"
        vessel = f"{self.trace.vessel} {self.segment}".strip()
        return f"{vessel}, {words}" if vessel else words.capitalize()

    def labelled(self, **changes: Any) -> Trace:
        """Return its trace with its label changed."""
        return with_label(self.trace, self.label, self.place, **changes)


def readings_of(case: Case, index: int, trace: Trace) -> list[Reading]:
    """Measure a trace. There is always at least one reading, and the worst comes first."""
    try:
        lumen = case.lumen(index, trace)
    except InputError as error:
        return [Reading(trace, None, problem=f"{NOT_MEASURABLE}: {error}")]
    readings = []
    for number in range(max(len(lumen.lesions), 1)):
        segment = ""
        if trace.vessel:  # the tree's segment holds only on the artery that the trace is said to be
            place = Reading(trace, lumen, number).place
            (name,) = case.finder.named_tree(index).names_at([place])
            segment = name.segment if name.artery == trace.vessel else ""
        readings.append(Reading(trace, lumen, number, segment_by_tree=segment))
    return readings
