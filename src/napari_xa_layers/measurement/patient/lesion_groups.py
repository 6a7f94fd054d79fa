"""The readings of each place, gathered from all views and put into words."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from napari_xa_layers.measurement.lumen.table import EDITED, MAY_BE_OCCLUDED
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet

_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True)
class LesionGroup:
    """The readings that were joined as one lesion, or else those of one segment."""

    lines: tuple[Line, ...]

    @property
    def worst(self) -> Line:
        """Before any intervention, if there are such readings. It gives the group its name."""
        return max(self.lines, key=lambda line: (not line.is_after, _severity(line)))

    @property
    def is_proposed(self) -> bool:
        return not self.lines[0].is_reviewed

    @property
    def mark(self) -> str:
        """A few letters for the drawing."""
        worst = self.worst
        if worst.row["kind"] == "aneurysm":
            return "aneurysm"
        if worst.row["stenosis_percent"] is None:
            return "occl.?" if worst.may_be_occluded else "?"
        return "occl." if worst.row["occluded"] else f"{worst.row['stenosis_percent']:.0f} %"

    def describe(self) -> str:
        """For example "Mid LAD: 62 % in the worst view, 55 % over three (no. 1, 4, 6)."."""
        worst = self.worst
        place = worst.vessel or "Unnamed vessel"
        if worst.row["kind"] == "aneurysm":
            return f"{place}: {worst.finding} (no. {worst.number})."
        place += ", segment not named" if worst.artery and not worst.row["segment"] else ""
        before = _describe_readings([line for line in self.lines if not line.is_after])
        after = _describe_readings([line for line in self.lines if line.is_after])
        words = "; ".join(filter(None, [before, after and f"after the intervention, {after}"]))
        remarks = [f"no. {', '.join(str(line.number) for line in self.lines)}"]
        remarks += [
            f"view {number} has {number_words(count)} readings here"
            for number, count in Counter(line.view_number for line in self.lines).items()
            if count > 1
        ]
        if any(line.is_edited for line in self.lines):
            remarks.append(EDITED)
        if any(line.differs_from_accepted and line.is_reviewed for line in self.lines):
            remarks.append("changed since accepted")
        return f"{place}: {words} ({'; '.join(remarks)})."


def lesion_groups(sheet: Worksheet) -> list[LesionGroup]:
    """Return the lesions and aneurysms, worst first. Proposals are in groups of their own."""
    groups = defaultdict[Hashable, list[Line]](list)
    for line in sheet.lines:
        if line.row["kind"] == "aneurysm":
            groups[line].append(line)
        elif line.row["kind"] == "lesion":
            joined = sheet.joined_lesion(line) if line.is_reviewed else None
            # A normal stretch belongs to a lesion only if the user has said so.
            if joined or line.counts_as in ("lesion", "proposal"):
                groups[joined or (line.is_reviewed, line.segment or line)].append(line)
    found = (
        LesionGroup(tuple(lines))
        for lines in groups.values()
        if any(line.counts_as in ("lesion", "aneurysm", "proposal") for line in lines)
    )
    return sorted(found, key=lambda group: -_severity(group.worst))


def number_words(count: int) -> str:
    return _NUMBER_WORDS[count - 1] if count <= len(_NUMBER_WORDS) else str(count)


def listed(items: Iterable[object]) -> str:
    """For example "1, 2 and 5"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def views_words(numbers: Iterable[int]) -> str:
    """For example "views 1 and 2"."""
    distinct = sorted(set(numbers))
    return f"view{'s' * (len(distinct) > 1)} {listed(distinct)}"


def _severity(line: Line) -> float:
    """A reading without a value comes last, unless it may be an occlusion."""
    percent = line.row.get("stenosis_percent")
    return float(percent if percent is not None else 100 if line.may_be_occluded else -1)


def _describe_readings(lines: Sequence[Line]) -> str:
    """Each view counts once, with its worst reading."""
    worst_of = {line.view_number: line for line in sorted(lines, key=_severity)}.values()
    measured = [line for line in worst_of if line.row["stenosis_percent"] is not None]
    parts = []
    if measured:
        worst = max(measured, key=_severity)
        value = "occluded" if worst.row["occluded"] else f"{_severity(worst):.0f} %"
        mean, count = fmean(map(_severity, measured)), number_words(len(measured))
        over_all = f"{value} in the worst view, {mean:.0f} % over {count}"
        parts.append(over_all if measured[1:] else f"{value} in one view")
    unmeasured = Counter(line.may_be_occluded for line in worst_of if line not in measured)
    for may_be_occluded, many in unmeasured.items():
        what = MAY_BE_OCCLUDED if may_be_occluded else "a narrowing without a value"
        noun = "more" if parts else "view" + "s" * (many > 1)
        parts.append(f"{what} in {number_words(many)} {noun}")
    return ", ".join(parts)
