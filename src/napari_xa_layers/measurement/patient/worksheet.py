"""All of one patient's findings, the readings that are one lesion, and what stenting gained."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

from napari_xa_layers.annotation.model import Verdict
from napari_xa_layers.core.calibration import plane_words
from napari_xa_layers.measurement.lumen.differences import NOT_STORED
from napari_xa_layers.measurement.lumen.segments import ARTERY_OF, artery_named, place_words
from napari_xa_layers.measurement.lumen.table import MAY_BE_OCCLUDED
from napari_xa_layers.measurement.patient.findings import Row, describe_row
from napari_xa_layers.measurement.patient.verdicts import verdict_on
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.vessels.lumen.stenosis import LISTED_PERCENT

Meaning = Literal["proposal", "lesion", "normal", "not measurable", "aneurysm", "flow", "calliper"]

#: The C-arm's angle changes the magnification by less than this ratio.
_LIKELY_SCALE_RATIO = 1.25
#: A table has these columns even if nothing was found.
_NO_FINDING: Row = dict.fromkeys(
    (
        "finding",
        "counts_as",
        "run",
        "frame",
        "kind",
        "vessel",
        "segment",
        "stenosis_percent",
        "reviewed",
    )
)


@dataclass(frozen=True, eq=False)
class Line:
    """One measurement or proposal. Lines and views count from 1."""

    number: int
    view_number: int
    view: ViewFindings
    row: Row
    picture: str | None

    @property
    def view_title(self) -> str:
        return ", ".join(filter(None, [f"{self.view_number}", self.view.angles, self.view.phase]))

    @property
    def segment(self) -> str:
        """Its SYNTAX segment; "" if it has none that is known."""
        return str(self.row["segment"]) if self.row.get("segment") in ARTERY_OF else ""

    @property
    def artery(self) -> str:
        """One of "LM", "LAD", "LCx" and "RCA"; "" if it is not known."""
        return ARTERY_OF.get(self.segment) or artery_named(self.row.get("vessel", ""))

    @property
    def vessel(self) -> str:
        """For example "Mid LAD"."""
        return place_words(self.row.get("vessel", ""), self.row.get("segment", ""))

    @property
    def is_after(self) -> bool:
        return self.view.phase == "after"

    @property
    def is_edited(self) -> bool:
        return bool(self.row.get("lumen_corrected") or self.row.get("frames_corrected"))

    @property
    def may_be_occluded(self) -> bool:
        return self.finding.startswith(MAY_BE_OCCLUDED)

    @property
    def counts_as(self) -> Meaning:
        """What was accepted as a lesion stays one, even if the present fit reads less or none."""
        row = self.row
        if not self.is_reviewed:
            return "proposal"
        if (kind := row["kind"]) != "lesion":
            return kind  # type: ignore[no-any-return]
        now, accepted = row["stenosis_percent"], row["accepted_stenosis_percent"]
        if round(max(now or 0, accepted or 0)) >= LISTED_PERCENT or self.may_be_occluded:
            return "lesion"
        if now is not None:
            return "normal"
        return "lesion" if row["proposed_by"] and accepted is None else "not measurable"

    @property
    def finding(self) -> str:
        return describe_row(self.row)

    @property
    def is_reviewed(self) -> bool:
        return bool(self.row.get("reviewed", True))

    @property
    def differs_from_accepted(self) -> bool:
        return bool(self.row.get("differs_from_accepted"))

    @property
    def accepted_note(self) -> str:
        return str(self.row.get("accepted_note", ""))


@dataclass(frozen=True)
class JoinedLesion:
    """Readings that the user has joined. Each value is a mean over the measured ones."""

    letter: str
    lines: tuple[Line, ...]

    def mean(self, column: str, *phases: str) -> float | None:
        own = (line for line in self.lines if line.view.phase in phases)
        values = [line.row[column] for line in own if line.row[column] is not None]
        return fmean(values) if values else None

    @property
    def stenosis_percent(self) -> float | None:
        return self.mean("stenosis_percent", "", "before")

    @property
    def residual_stenosis_percent(self) -> float | None:
        return self.mean("stenosis_percent", "after")

    @property
    def acute_gain_mm(self) -> float | None:
        """How much the minimal diameter grew. All its millimetres must hold in one plane."""
        before, after = (self.mean("minimal_diameter_mm", phase) for phase in ("before", "after"))
        planes = {line.row["spacing_plane"] for line in self.lines if line.view.phase} - {None}
        return None if before is None or after is None or len(planes) > 1 else after - before


class Worksheet:
    def __init__(self, views: Sequence[ViewFindings], unread_count: int = 0) -> None:
        self.views = views
        #: How many runs beside these could not be read, and may be this patient's.
        self.unread_count = unread_count
        found = [
            (number, view, row, view.pictures.get(position))
            for number, view in enumerate(views, start=1)
            for position, row in enumerate(view.rows)
        ]
        self.lines = [Line(number, *line) for number, line in enumerate(found, start=1)]
        self._lesions = [line for line in self.lines if line.row["kind"] == "lesion"]

    @cached_property
    def verdict(self) -> Verdict:
        saved = (verdict for view in self.views for verdict in view.verdicts)
        return verdict_on((view.view_key for view in self.views), saved)

    def counted_as(self, *meanings: Meaning) -> list[Line]:
        return [line for line in self.lines if line.counts_as in meanings]

    @cached_property
    def joined(self) -> list[JoinedLesion]:
        groups = _grouped(self._lesions, [line.row["joined_as"] for line in self._lesions])
        return [JoinedLesion(_letters(at), lines) for at, lines in enumerate(groups)]

    @cached_property
    def proposed_joins(self) -> list[tuple[Line, ...]]:
        """Readings in one segment, of which no run has two: the second could be another lesion."""
        names = [line.segment for line in self._lesions]
        return [
            lines
            for lines in _grouped(self._lesions, names)
            if len({line.view_number for line in lines}) == len(lines)
            and any(line.counts_as != "normal" for line in lines)
            and not any(set(lines) <= set(lesion.lines) for lesion in self.joined)
        ]

    def joined_lesion(self, line: Line) -> JoinedLesion | None:
        return next((lesion for lesion in self.joined if line in lesion.lines), None)

    def describe_join(self, line: Line) -> str:
        """For example "A", or "as 4?" where a join with line 4 is proposed."""
        lesion = self.joined_lesion(line)
        own = next((lines for lines in self.proposed_joins if line in lines), ())
        others = [str(o.number) for o in own if o not in (lesion.lines if lesion else [line])]
        proposal = f"as {', '.join(others)}?" if others else ""
        return f"{lesion.letter if lesion else ''} {proposal}".strip()

    @property
    def cautions(self) -> list[str]:
        """What the reader must know before trusting the numbers."""
        return self.cautions_on_whole + self.notes_on_views

    @property
    def cautions_on_whole(self) -> list[str]:
        cautions = self._patient_cautions() + self._calibration_cautions()
        if changed := [str(line.number) for line in self.lines if line.differs_from_accepted]:
            cautions.append(
                f"Findings that differ from what was accepted: no. {', '.join(changed)}. "
                "Check them, and accept them again."
            )
        if unknown := [str(line.number) for line in self.lines if line.accepted_note == NOT_STORED]:
            cautions.append(
                f"Findings without stored values: no. {', '.join(unknown)}. "
                "They may differ from what was reviewed."
            )
        return cautions

    @property
    def notes_on_views(self) -> list[str]:
        views_of = defaultdict[str, list[str]](list)
        for number, view in enumerate(self.views, start=1):
            views_of[view.run_notes].append(str(number))
        return [
            f"View{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {notes}"
            for notes, numbers in views_of.items()
            if notes
        ]

    def table_rows(self) -> list[Row]:
        """The spreadsheet. A view without a finding has a row too, so that none goes missing."""
        rows = []
        for number, view in enumerate(self.views, start=1):
            about = {"study_id": view.study_id, "view": number, "angles": view.angles}
            about |= {"phase": view.phase}
            own = [self._columns(line) for line in self.lines if line.view is view]
            note = f"No finding is listed. {view.lesion_search}".strip()
            empty = _NO_FINDING | {"run": view.run_id, "note": note, "run_notes": view.run_notes}
            rows += [about | row for row in own or [empty]]
        return rows

    def _columns(self, line: Line) -> dict[str, Any]:
        lesion = self.joined_lesion(line)
        return {"finding": line.number, "counts_as": line.counts_as, **line.row} | {
            "place": line.vessel,
            "joined_as": lesion and lesion.letter,
            "acute_gain_mm": lesion and lesion.acute_gain_mm,
            "residual_stenosis_percent": lesion and lesion.residual_stenosis_percent,
        }

    def _patient_cautions(self) -> list[str]:
        cautions, identities = [], [view.identity for view in self.views]
        if (count := len({one.study_key for one in identities} - {None})) > 1:
            cautions.append(f"This joins {count} studies as one patient's.")
        elif identities[1:] and any(one.patient_key and not one.study_key for one in identities):
            cautions.append("The files name no study, so this may join several.")
        if len({one.patient_key for one in identities} - {None}) > 1:
            cautions.append("The files of these runs may name different patients.")
        verdict = self.verdict
        is_said = verdict.clear or verdict.dominance or verdict.conclusion
        if is_said and set(verdict.views) != {view.view_key for view in self.views}:
            cautions.append("Views have come or gone since the summary was last edited. Check it.")
        if self.unread_count:
            cautions.append(
                f"Runs that could not be read, and may be this patient's: {self.unread_count}."
            )
        return cautions

    def _calibration_cautions(self) -> list[str]:
        cautions, scales = [], defaultdict[Hashable, dict[int, float]](dict)
        for number, view in enumerate(self.views, start=1):
            if view.calibration and view.scale:
                scales[view.calibration.plane, view.scale[0]][number] = view.scale[1]
        for own in scales.values():
            low, high = min(own, key=own.__getitem__), max(own, key=own.__getitem__)
            if (ratio := own[high] / own[low]) > _LIKELY_SCALE_RATIO:
                cautions.append(
                    f"The calibrations of views {low} and {high} differ by {100 * (ratio - 1):.0f} "
                    "%. Unless the zoom was changed between them, one is wrong."
                )
        planes = Counter(view.calibration.plane for view in self.views if view.calibration)
        if len(planes) > 1:
            mixture = " and ".join(f"{plane_words(plane)} ({n})" for plane, n in planes.items())
            cautions.append(f"The views mix millimetres {mixture}, which cannot be compared.")
        return cautions


def _grouped(lines: Sequence[Line], keys: Sequence[str]) -> list[tuple[Line, ...]]:
    """The groups of two or more lines that share a key other than ""."""
    groups = defaultdict(list)
    for line, key in zip(lines, keys, strict=True):
        groups[key].append(line)
    return [tuple(own) for key, own in groups.items() if key and len(own) > 1]


def _letters(position: int) -> str:
    return chr(ord("A") + position % 26) * (1 + position // 26)
