"""What a worksheet comes to: each segment's state, the dominance, and each artery in words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from napari_xa_layers.annotation.model import Dominance
from napari_xa_layers.measurement.lumen.segments import (
    ARTERY_OF,
    ARTERY_WORDS,
    SEGMENT_WORDS,
    capitalised,
)
from napari_xa_layers.measurement.lumen.table import EDITED
from napari_xa_layers.measurement.patient.cross_checks import check_counts, check_lesion
from napari_xa_layers.measurement.patient.findings import Row
from napari_xa_layers.measurement.patient.lesion_groups import (
    LesionGroup,
    lesion_groups,
    listed,
    views_words,
)
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet

State = Literal["lesion", "clear", "shown, not reviewed", "not shown"]

#: Every heart has these. The others are drawn only if something is known of them.
_USUAL = {"1", "2", "3", "5", "6", "7", "8", "9", "10", "11", "12a", "13"}
_OF_DOMINANCE = {
    "": {"4", "16"},
    "right": {"4", "16"},
    "left": {"14", "15"},
    "balanced": {"4", "14"},
}
_MAIN = {"1", "2", "3", "5", "6", "7", "8", "11", "13"}
#: The mean ± 2 SD of the TIMI frame count in normal arteries, before the LAD's correction.
#: Gibson et al. 1996, doi:10.1161/01.cir.93.5.879
NORMAL_COUNTS = {"LAD": (31, 41), "LCx": (14, 30), "RCA": (14, 26)}


@dataclass(frozen=True)
class Statement:
    text: str
    #: What other views say against it.
    check: str = ""
    #: Whether it tells of a lesion, and so stands out.
    is_lesion: bool = False


@dataclass(frozen=True)
class ArteryWords:
    title: str
    findings: Sequence[Statement]
    proposals: Sequence[Statement]


class Summary:
    def __init__(self, sheet: Worksheet) -> None:
        self.sheet, self.verdict = sheet, sheet.verdict
        self.groups = lesion_groups(sheet)
        self._seen = {segment for view in sheet.views for segment in view.segments_shown or ()}
        self._shown = self._seen | {line.segment for line in sheet.lines if line.segment}

    @property
    def proposed_dominance(self) -> Dominance:
        """By the side that the posterior descending artery leaves; "" if the trees do not say."""
        is_right, is_left = "4" in self._seen, "15" in self._seen
        if is_right:
            return "balanced" if is_left else "right"
        # It must be missing from a right artery that is seen to its end, and not just unseen.
        return "left" if is_left and "2" in self._seen and "16" not in self._seen else ""

    @cached_property
    def states(self) -> dict[str, State]:
        """The segments to draw. Only the user's word makes one clear."""
        diseased = {group.worst.segment for group in self.groups if not group.is_proposed}
        diseased |= {line.segment for line in self.sheet.counted_as("lesion")}
        clear = set(self.verdict.clear)
        drawn = _USUAL | _OF_DOMINANCE[self.verdict.dominance or self.proposed_dominance]
        states: dict[str, State] = {}
        for segment in SEGMENT_WORDS:
            if segment in diseased:
                states[segment] = "lesion"
            elif segment in clear:
                states[segment] = "clear"
            elif segment in self._shown:
                states[segment] = "shown, not reviewed"
            elif segment in drawn:
                states[segment] = "not shown"
        return states

    def is_reviewed(self, artery: str) -> bool:
        """Whether the user has called all that is shown of an artery clear, but for its lesions."""
        own = [segment for segment in self.states if ARTERY_OF[segment] == artery]
        return any(segment in self.verdict.clear for segment in own) and not any(
            self.states[segment] == "shown, not reviewed" for segment in own
        )

    def with_artery_clear(self, artery: str, is_clear: bool) -> tuple[str, ...]:
        """Return the clear segments after one click for an artery.

        The click speaks for the segments that are shown. If the program has seen none, the user
        knows better, and it speaks for the artery's main course.
        """
        own, clear = {s for s in SEGMENT_WORDS if ARTERY_OF[s] == artery}, set(self.verdict.clear)
        meant = own & self._shown or own & _MAIN
        return tuple(sorted(clear | meant if is_clear else clear - own))

    @property
    def arteries(self) -> list[ArteryWords]:
        found = [self._describe(artery) for artery in (*ARTERY_WORDS, "")]
        return [words for words in found if words.findings or words.proposals]

    @cached_property
    def checks(self) -> dict[Line, str]:
        """What other views say against a reading, for those that they speak against."""
        checks = {line: check_lesion(self.sheet, g) for g in self.groups for line in g.lines}
        flows = [line for line in self.sheet.lines if line.row["kind"] == "flow"]
        for artery in ARTERY_WORDS:
            own = [line for line in flows if line.artery == artery]
            counted = [line for line in own if line.row["timi_frame_count"] is not None]
            # A proposal is compared with all counts, an accepted one only with accepted ones.
            of_accepted = check_counts([line for line in own if line.is_reviewed])
            checks |= {f: of_accepted if f.is_reviewed else check_counts(own) for f in counted}
        return {line: check for line, check in checks.items() if check}

    def table_rows(self) -> list[Row]:
        """The worksheet's rows, each with what other views and the user say."""
        checks, verdict = {line.number: text for line, text in self.checks.items()}, self.verdict
        of_patient = {
            "clear_segments": " ".join(s for s, state in self.states.items() if state == "clear"),
            "dominance": verdict.dominance,
            "conclusion": verdict.conclusion,
        }
        return [
            row | {"other_views": checks.get(row["finding"], "")} | of_patient
            for row in self.sheet.table_rows()
        ]

    def describe_counts(self) -> str:
        """For example "3 views, 1 lesion. Rejected proposals: 2 lesions, 1 frame count."."""
        sheet, views = self.sheet, self.sheet.views
        kinds = [group.worst.row["kind"] for group in self.groups if not group.is_proposed]
        counts = [f for f in sheet.counted_as("flow") if f.row["timi_frame_count"] is not None]
        waiting = [line.row["kind"] for line in sheet.counted_as("proposal")]
        rejected = sum(v.rejected_lesions for v in views), sum(v.rejected_flows for v in views)
        nouns = "view", "lesion", "aneurysm", "frame count"
        sentences = {
            "": (len(views), kinds.count("lesion"), kinds.count("aneurysm"), len(counts)),
            "Proposed, not reviewed: ": (0, *map(waiting.count, ("lesion", "aneurysm", "flow"))),
            "Rejected proposals: ": (0, rejected[0], 0, rejected[1]),
        }
        return " ".join(
            start
            + ", ".join(
                f"{n} {noun}{'s' * (n > 1)}" for n, noun in zip(numbers, nouns, strict=True) if n
            )
            + "."
            for start, numbers in sentences.items()
            if any(numbers)
        )

    @property
    def cautions(self) -> list[str]:
        views = enumerate(self.sheet.views, start=1)
        if not (unknown := [number for number, view in views if view.segments_shown is None]):
            return self.sheet.cautions_on_whole
        return [
            *self.sheet.cautions_on_whole,
            f"Not searched: {views_words(unknown)}. "
            "A segment that is called not shown may show there.",
        ]

    def _describe(self, artery: str) -> ArteryWords:
        groups = [group for group in self.groups if group.worst.artery == artery]
        lines = [line for line in self.sheet.lines if line.artery == artery]
        flows = [line for line in lines if line.row["kind"] == "flow"]
        accepted = [line for line in flows if line.is_reviewed]
        findings = [self._lesion(group) for group in groups if not group.is_proposed]
        findings += [
            Statement(f"{line.vessel or 'A vessel'}: not measurable (no. {line.number}).")
            for line in lines
            if line.counts_as == "not measurable" and not any(line in g.lines for g in groups)
        ]
        findings += map(Statement, self._describe_segments(artery, has_lesion=bool(findings)))
        proposals = [self._lesion(group) for group in groups if group.is_proposed]
        proposed = [f for f in flows if not f.is_reviewed and f.row["timi_frame_count"] is not None]
        for own, statements in ((accepted, findings), (proposed, proposals)):
            if own:
                statements.append(Statement(_describe_flows(artery, own), self._check(own)))
        return ArteryWords(capitalised(ARTERY_WORDS.get(artery, "other")), findings, proposals)

    def _lesion(self, group: LesionGroup) -> Statement:
        return Statement(group.describe(), self._check(group.lines), is_lesion=True)

    def _check(self, lines: Sequence[Line]) -> str:
        return next((self.checks[line] for line in lines if line in self.checks), "")

    def _describe_segments(self, artery: str, *, has_lesion: bool) -> list[str]:
        own = {s: state for s, state in self.states.items() if ARTERY_OF[s] == artery}
        rest = {segment: state for segment, state in own.items() if state != "lesion"}
        if len(states := set(rest.values())) == 1:
            return [f"Otherwise {states.pop()}." if has_lesion else f"{capitalised(states.pop())}."]
        return [
            f"{capitalised(state)}: {_segments_words(segments)}."
            for state in ("clear", "shown, not reviewed", "not shown")
            if (segments := [segment for segment in rest if rest[segment] == state])
        ]


def _segments_words(segments: Iterable[str]) -> str:
    """For example "proximal and mid LAD, first diagonal"."""
    by_noun: dict[str, list[str]] = {}
    for segment in segments:
        first, *rest = SEGMENT_WORDS[segment].split()
        by_noun.setdefault(" ".join(rest), []).append(first)
    return ", ".join(f"{listed(firsts)} {noun}" for noun, firsts in by_noun.items())


def _describe_flows(artery: str, flows: Sequence[Line]) -> str:
    """For example "TIMI frame count 22 in view 2, 26 in view 3; normal 14–26."."""
    parts = []
    for line in flows:
        count, corrected = line.row["timi_frame_count"], line.row["corrected_timi_frame_count"]
        if count is not None:
            remarks = [] if artery else [line.vessel]
            remarks += [f"corrected {corrected:.0f}"] if corrected not in (None, count) else []
            remarks += ["after the intervention"] * line.is_after + [EDITED] * line.is_edited
            in_brackets = ", ".join(filter(None, remarks))
            parts.append(
                f"{count:.0f} in view {line.view_number}{in_brackets and f' ({in_brackets})'}"
            )
    if not parts:
        return f"No TIMI frame count in {views_words(line.view_number for line in flows)}."
    normal = "; normal {}–{}".format(*NORMAL_COUNTS[artery]) if artery in NORMAL_COUNTS else ""
    normal += " before the correction" if artery == "LAD" else ""
    return f"TIMI frame count {', '.join(parts)}{normal}."
