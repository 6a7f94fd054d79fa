"""The values of lesions, as columns of a table and as words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from napari_xa_layers.annotation import ALL_VESSELS, Case
from napari_xa_layers.annotation.model import Heartbeat
from napari_xa_layers.measurement.readings import Reading, readings_of
from napari_xa_layers.vessels.lumen import Lumen
from napari_xa_layers.vessels.stenosis import NOT_MEASURABLE, Aneurysm, Lesion


@dataclass(frozen=True)
class LesionValue:
    """One of a lesion's values, for tables, for the dock and over the heartbeat."""

    #: Its attribute of `Lesion`.
    name: str
    title: str
    column: str
    decimals: int

    @property
    def is_length(self) -> bool:
        return self.column.endswith("_mm")

    def cell(self, lumen: Lumen | None, value: float | None) -> float | None:
        """Millimetres stay empty without a calibration."""
        return value if lumen and (lumen.calibration or not self.is_length) else None


LESION_VALUES = (
    LesionValue("stenosis_percent", "Diameter stenosis", "stenosis_percent", 0),
    LesionValue("minimal_diameter", "Minimal diameter", "minimal_diameter_mm", 2),
    LesionValue("reference_diameter", "Reference diameter", "reference_diameter_mm", 2),
    LesionValue("length", "Lesion length", "lesion_length_mm", 1),
)


def lesion_columns(lumen: Lumen | None, lesion: Lesion | None) -> dict[str, Any]:
    measured = lesion if lesion and not lesion.reason else None
    return {
        **{v.column: v.cell(lumen, getattr(measured, v.name, None)) for v in LESION_VALUES},
        "stenosis_low_percent": measured and measured.stenosis_range_percent[0],
        "stenosis_high_percent": measured and measured.stenosis_range_percent[1],
        "occluded": measured and measured.is_occlusion,
        "lumen_corrected": lumen and bool(lumen.corrections),
        "lumen_note": lumen and "; ".join(lumen_notes(lumen, lesion)),
    }


def vessel_columns(case: Case, index: int, vessel: str) -> dict[str, Any]:
    """The worst lesion along a vessel's traces, and a list of all of them."""
    traces = case.annotations.frame(index).lumen_traces
    readings = [
        r for t in traces if vessel in (ALL_VESSELS, t.vessel) for r in readings_of(case, index, t)
    ]
    lesions = [(reading.lumen, reading.lesion) for reading in readings if reading.lumen]
    graded = sorted(
        ((lumen, lesion) for lumen, lesion in lesions if lesion and not lesion.reason),
        key=lambda pair: -pair[1].stenosis_percent,
    )
    columns = lesion_columns(*next(iter([*graded, *lesions]), (None, None)))
    # The worst number must not pass for the worst lesion where another place cannot be judged.
    unjudged = [_why_not(lumen, lesion) for lumen, lesion in lesions] if graded else []
    unjudged += [reading.problem for reading in readings]
    elsewhere = [
        f"{count} more {'places are' if count > 1 else 'place is'} {why}" if lesions else why
        for why, count in Counter(filter(None, unjudged)).items()
    ]
    return columns | {
        "lumen_note": "; ".join(filter(None, [columns["lumen_note"], *elsewhere])),
        "all_stenoses": ", ".join(f"{lesion.stenosis_percent:.0f} %" for _, lesion in graded),
    }


def lesion_rows(case: Case, index: int) -> Iterator[dict[str, Any]]:
    """A row for each lesion and aneurysm of each of a frame's traces."""
    for trace in case.annotations.frame(index).lumen_traces:
        readings = readings_of(case, index, trace)
        own = [*map(_reading_columns, readings), *_aneurysm_rows(readings[0].lumen)]
        about = {"trace": trace.id, "reviewed": trace.reviewed, "proposed_by": trace.proposed_by}
        for columns in own:
            yield {"kind": "", "vessel": trace.vessel} | columns | about


def calliper_rows(case: Case, index: int) -> Iterator[dict[str, Any]]:
    unit = "mm" if case.run.calibration else "px"
    for calliper in case.annotations.frame(index).callipers:
        yield {"kind": "calliper", f"calliper_{unit}": calliper.length(case.run)}


def describe_lesion_row(row: dict[str, Any]) -> str:
    if row["kind"] == "aneurysm":
        return f"aneurysm, {row['dilation_ratio']:.1f} times the reference"
    if row["stenosis_percent"] is None:
        return NOT_MEASURABLE
    words = "{stenosis_percent:.0f} % ({stenosis_low_percent:.0f}–{stenosis_high_percent:.0f})"
    return "occluded" if row["occluded"] else words.format(**row)


def describe_calliper_row(row: dict[str, Any]) -> str:
    in_mm = row.get("calliper_mm")
    return f"distance {row['calliper_px']:.0f} px" if in_mm is None else f"distance {in_mm:.1f} mm"


def _reading_columns(reading: Reading) -> dict[str, Any]:
    lumen, lesion, label = reading.lumen, reading.lesion, reading.label
    return (
        {"kind": "lesion", "segment": reading.segment, "lesion": lesion and reading.number + 1}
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


def _aneurysm_rows(lumen: Lumen | None) -> list[dict[str, Any]]:
    if lumen is None:
        return []
    rows = []
    for number, aneurysm in enumerate(lumen.aneurysms, start=1):
        in_mm = aneurysm if lumen.calibration else None
        rows.append(
            {
                "kind": "aneurysm",
                "aneurysm": number,
                "dilation_ratio": aneurysm.maximal_diameter / aneurysm.reference_diameter,
                "maximal_diameter_mm": in_mm and in_mm.maximal_diameter,
                "reference_diameter_mm": in_mm and in_mm.reference_diameter,
                "lesion_length_mm": in_mm and in_mm.length,
                "lumen_corrected": bool(lumen.corrections),
            }
        )
    return rows


def _why_not(lumen: Lumen, lesion: Lesion | None) -> str:
    return (lesion.reason and f"{NOT_MEASURABLE}: {lesion.reason}") if lesion else lumen.reason


def lumen_notes(lumen: Lumen, lesion: Lesion | None) -> list[str]:
    """Why a lesion has no number, and what else a reader must know of the trace."""
    notes = [_why_not(lumen, lesion)]
    if not lumen.obstacle:
        for words, causes in (("not measured", lumen.reasons), ("doubtful", lumen.doubts)):
            notes += [
                f"{max(count / len(causes), 0.01):.0%} of the length is {words}, as {why}"
                for why, count in Counter(filter(None, causes)).items()
            ]
    notes += [_describe_aneurysm(lumen, aneurysm) for aneurysm in lumen.aneurysms]
    return [note for note in notes if note]


def lumen_sentences(lumen: Lumen, lesion: Lesion | None) -> list[str]:
    return [f"{note[0].upper()}{note[1:]}." for note in lumen_notes(lumen, lesion)]


def _describe_aneurysm(lumen: Lumen, aneurysm: Aneurysm) -> str:
    ratio = aneurysm.maximal_diameter / aneurysm.reference_diameter
    return (
        f"an aneurysm is {aneurysm.maximal_diameter:.1f} {lumen.unit} wide, "
        f"{ratio:.1f} times the reference"
    )


def describe_lesion(
    lumen: Lumen, lesion: Lesion, beat: Heartbeat | None
) -> list[tuple[str, str, str]]:
    """For each value: its title, this frame's value, and the median ± SD over the heartbeat."""
    lines = []
    for value in LESION_VALUES:
        name, title, digits = value.name, value.title, value.decimals
        unit = lumen.unit if value.is_length else "%"
        own = f"{getattr(lesion, name):.{digits}f} {unit}"
        if unit == "%":
            with_range = "{} ({:.0f}–{:.0f})".format(own, *lesion.stenosis_range_percent)
            own = "occluded" if lesion.is_occlusion else with_range
        over_beat = ""
        if beat and len(beat.lesions) > 1:
            over_beat = "{0:.{2}f} ± {1:.{2}f}".format(*beat.median_and_sd(name), digits)
        lines.append((title, "–" if lesion.reason else own, over_beat))
    return lines
