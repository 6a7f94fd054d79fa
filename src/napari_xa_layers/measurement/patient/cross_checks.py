"""Where a patient's views disagree. That is said beside a finding, and never removes one."""

from collections.abc import Sequence

from napari_xa_layers.measurement.lumen.segments import are_neighbours, capitalised
from napari_xa_layers.measurement.patient.lesion_groups import LesionGroup, listed, views_words
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet
from napari_xa_layers.vessels.lumen.stenosis import LISTED_PERCENT

#: A view shows a segment clearly if its length there is this share of that in the best view,
#: and at least this share of the picture's side.
_CLEAR_SHARE, _LEAST_CLEAR_LENGTH = 0.7, 0.04
#: Two injections differ by 4.7 ± 3.9 frames (Gibson et al. 1996), so seldom by more than this.
_LIKELY_COUNT_DIFFERENCE = 12.5


def views_showing_clearly(sheet: Worksheet, segment: str) -> list[int]:
    """Return the views in which a segment is little foreshortened and little overlapped."""
    lengths = [(view.segments_shown or {}).get(segment, 0) for view in sheet.views]
    least = max(_CLEAR_SHARE * max(lengths, default=0), _LEAST_CLEAR_LENGTH)
    return [number for number, length in enumerate(lengths, start=1) if length >= least]


def check_lesion(sheet: Worksheet, group: LesionGroup) -> str:
    """Say which other views speak against a lesion; "" if none does."""
    worst = group.worst
    percent = worst.row.get("stenosis_percent")
    if not worst.segment or (percent is not None and round(percent) < LISTED_PERCENT):
        return ""
    doubts = sheet.counted_as("lesion", "proposal", "not measurable")
    agreeing = {line.view_number for line in (*group.lines, *doubts) if _may_meet(line, worst)}
    agreeing |= {line.view_number for line in group.lines}
    others = {
        number
        for number, view in enumerate(sheet.views, start=1)
        if number not in agreeing and (view.phase == "after") == worst.is_after
    }
    normal = [
        line
        for line in sheet.counted_as("normal")
        if line.segment == worst.segment and line.view_number in others
    ]
    sentences = [
        f"View {line.view_number} measures {line.row['stenosis_percent']:.0f} % in this segment."
        for line in normal
    ]
    others -= {line.view_number for line in normal}
    if clear := others.intersection(views_showing_clearly(sheet, worst.segment)):
        verb = "show" if len(clear) > 1 else "shows"
        sentences.append(
            f"{capitalised(views_words(clear))} {verb} this segment clearly, with no lesion found."
        )
    return " ".join(sentences)


def check_counts(flows: Sequence[Line]) -> str:
    """Say so if one artery's frame counts disagree. An intervention may well change them."""
    sentences = []
    for is_after in (False, True):
        own = [f for f in flows if f.is_after == is_after and f.row["timi_frame_count"] is not None]
        own.sort(key=lambda line: line.row["timi_frame_count"])
        ends = own[:1] + own[-1:]
        counts = [line.row["timi_frame_count"] for line in ends]
        if counts and counts[1] - counts[0] > _LIKELY_COUNT_DIFFERENCE:
            which = listed(
                f"{count:.0f} in view {line.view_number}"
                for count, line in zip(counts, ends, strict=True)
            )
            sentences.append(f"The counts disagree: {which}.")
    return " ".join(sentences)


def _may_meet(other: Line, line: Line) -> bool:
    """Two views often name a place near the end of a segment differently."""
    if other.row["kind"] != "lesion":
        return False
    if other.segment:
        return are_neighbours(other.segment, line.segment)
    return other.artery in ("", line.artery)
