"""The values of lesions, as columns of a table and as words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from napari_xa_layers.annotation import ALL_VESSELS, Case
from napari_xa_layers.annotation.model import Heartbeat
from napari_xa_layers.measurement.lumen.differences import (
    compare_aneurysms,
    compare_lesion,
    trace_differences,
)
from napari_xa_layers.measurement.lumen.lesion_values import ANEURYSM_VALUES, LESION_VALUES
from napari_xa_layers.measurement.lumen.readings import Reading, readings_of, unnamed_readings
from napari_xa_layers.measurement.lumen.segments import capitalised
from napari_xa_layers.vessels.lumen.result import LESION_COLUMNS, Lumen
from napari_xa_layers.vessels.lumen.stenosis import NOT_MEASURABLE, Aneurysm, Lesion
from napari_xa_layers.vessels.tracing.stumps import ENDS_ABRUPTLY

#: Stands beside every value that rests on the user's own walls, ends, reference or frames.
EDITED = "edited"
MAY_BE_OCCLUDED = "possible occlusion"


def lesion_columns(lumen: Lumen | None, lesion: Lesion | None) -> dict[str, Any]:
    """A table may hold many runs, so it has the millimetres' columns even where they are empty."""
    return dict.fromkeys(LESION_COLUMNS) | (lumen.lesion_row(lesion) if lumen else {})


def vessel_columns(case: Case, index: int, vessel: str) -> dict[str, Any]:
    """The worst lesion along a vessel's traces, and a list of all of them."""
    traces = case.annotations.frame(index).lumen_traces
    by_trace = [
        unnamed_readings(case, index, t) for t in traces if vessel in (ALL_VESSELS, t.vessel)
    ]
    readings = [reading for own in by_trace for reading in own]
    lesions = [(r.lumen, r.lesion) for r in readings if r.lumen and not r.problem]
    graded = sorted(
        ((lumen, lesion) for lumen, lesion in lesions if lesion and not lesion.reason),
        key=lambda pair: -pair[1].stenosis_percent,
    )
    columns = lesion_columns(*next(iter([*graded, *lesions]), (None, None)))
    # If a place cannot be measured, the highest value may not be that of the worst lesion.
    unjudged = [lumen.reason_for(lesion) for lumen, lesion in lesions] if graded else []
    unjudged += [reading.problem for reading in readings]
    elsewhere = [
        f"{count} more {'places are' if count > 1 else 'place is'} {why}" if lesions else why
        for why, count in Counter(filter(None, unjudged)).items()
    ]
    changes = [note for own in by_trace for note in trace_differences(own)]
    return columns | {
        "lumen_note": "; ".join(filter(None, [columns["lumen_note"], *elsewhere, *changes])),
        "all_stenoses": ", ".join(f"{lesion.stenosis_percent:.0f} %" for _, lesion in graded),
    }


def lesion_rows(case: Case, index: int) -> Iterator[dict[str, Any]]:
    """A row for each lesion and aneurysm of each of a frame's traces."""
    for trace in case.annotations.frame(index).lumen_traces:
        readings = readings_of(case, index, trace)
        found = [(_reading_columns(r), compare_lesion(r), LESION_VALUES) for r in readings]
        found += [
            (_aneurysm_columns(readings[0].lumen, aneurysm, number), comparison, ANEURYSM_VALUES)
            for number, (aneurysm, comparison) in enumerate(compare_aneurysms(readings[0]), start=1)
        ]
        for columns, comparison, values in found:
            yield {"kind": "", "vessel": trace.vessel, **columns} | {
                "trace": trace.id,
                "reviewed": trace.reviewed and not comparison.is_new,
                "proposed_by": trace.proposed_by,
                **comparison.columns(values),
                "accepted_version": trace.accepted and trace.accepted.version,
            }


def calliper_rows(case: Case, index: int) -> Iterator[dict[str, Any]]:
    unit = "mm" if case.run.calibration else "px"
    for calliper in case.annotations.frame(index).callipers:
        yield {"kind": "calliper", f"calliper_{unit}": calliper.length(case.run)}


def describe_lesion_row(row: dict[str, Any]) -> str:
    """For example "45 % (39–52), edited, accepted as 58 %"."""
    if row["kind"] == "aneurysm":
        value, ratio = ANEURYSM_VALUES[0], row["dilation_ratio"]
        words = "no aneurysm" if ratio is None else f"aneurysm, {ratio:.1f} times the reference"
    else:
        value = LESION_VALUES[0]
        words = MAY_BE_OCCLUDED if ENDS_ABRUPTLY in (row["lumen_note"] or "") else NOT_MEASURABLE
        if row["stenosis_percent"] is not None:
            grade = (
                "{stenosis_percent:.0f} % ({stenosis_low_percent:.0f}–{stenosis_high_percent:.0f})"
            )
            words = "occluded" if row["occluded"] else grade.format(**row)
    words += f", {EDITED}" if row["lumen_corrected"] else ""
    if not (row["differs_from_accepted"] and row["reviewed"]):
        return words
    now, accepted = row[value.column], row[f"accepted_{value.column}"]
    if accepted is None or (now is not None and not value.differ(now, accepted)):
        return f"{words}, changed since accepted"
    return f"{words}, accepted as {value.describe(accepted, '')}"


def describe_calliper_row(row: dict[str, Any]) -> str:
    in_mm = row.get("calliper_mm")
    return f"distance {row['calliper_px']:.0f} px" if in_mm is None else f"distance {in_mm:.1f} mm"


def _reading_columns(reading: Reading) -> dict[str, Any]:
    lumen, lesion, label = reading.lumen, reading.lesion, reading.label
    number = reading.number + 1 if lesion or reading.accepted else None
    return (
        {"kind": "lesion", "segment": reading.segment, "lesion": number}
        | lesion_columns(lumen, lesion)
        | ({"lumen_note": reading.problem} if reading.problem else {})
        | dict(zip(("at_row", "at_column"), reading.place, strict=True))
        | {"joined_as": label.joined_as if label else ""}
        | _heartbeat_columns(reading)
    )


def _heartbeat_columns(reading: Reading) -> dict[str, Any]:
    if not (beat := reading.heartbeat):
        return {}
    return {"heartbeat_frames": len(beat.lesions)} | {
        f"heartbeat_{statistic}_{value.column}": value.cell(reading.lumen, number)
        for value in LESION_VALUES
        for statistic, number in zip(("median", "sd"), beat.median_and_sd(value.name), strict=True)
    }


def _aneurysm_columns(
    lumen: Lumen | None, aneurysm: Aneurysm | None, number: int
) -> dict[str, Any]:
    return {
        "kind": "aneurysm",
        "aneurysm": number,
        **{v.column: v.cell(lumen, v.of(aneurysm) if aneurysm else None) for v in ANEURYSM_VALUES},
        "lumen_corrected": lumen and bool(lumen.corrections),
    }


def lumen_sentences(lumen: Lumen, lesion: Lesion | None) -> list[str]:
    return [*map(_sentence, lumen.notes_on(lesion))]


def accepted_sentences(reading: Reading) -> list[str]:
    """How a reading, and its trace's aneurysms, differ from what was accepted."""
    aneurysms = [comparison for _, comparison in compare_aneurysms(reading) if comparison.differs]
    return [_sentence(one.note) for one in (compare_lesion(reading), *aneurysms) if one.note]


def _sentence(note: str) -> str:
    return f"{capitalised(note)}."


def describe_lesion(
    lumen: Lumen, lesion: Lesion, beat: Heartbeat | None
) -> list[tuple[str, str, str]]:
    """For each value: its title, this frame's value, and the median ± SD over the heartbeat."""
    lines = []
    for value in LESION_VALUES:
        name, title, digits = value.name, value.title, value.decimals
        own = value.describe(getattr(lesion, name), lumen.unit)
        if not value.is_length:
            with_range = "{} ({:.0f}–{:.0f})".format(own, *lesion.stenosis_range_percent)
            own = "occluded" if lesion.is_occlusion else with_range
        over_beat = ""
        if beat and len(beat.lesions) > 1:
            over_beat = "{0:.{2}f} ± {1:.{2}f}".format(*beat.median_and_sd(name), digits)
        lines.append((title, "–" if lesion.reason else own, over_beat))
    return lines
