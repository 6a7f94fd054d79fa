"""The figures of lesions, as columns of a table and as a plot."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from napari_xa_layers.annotation import ALL_VESSELS, AnnotatedRun
from napari_xa_layers.core.calibration import plane_words
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.version import __version__
from napari_xa_layers.measurement.chart import Chart, Curve
from napari_xa_layers.measurement.heartbeat import Beat
from napari_xa_layers.vessels.lumen import Lesion, Lumen

#: A lesion's figures, with their titles.
FIGURES = {
    "stenosis_percent": "Diameter stenosis",
    "minimal_diameter": "Minimal diameter",
    "reference_diameter": "Reference diameter",
    "length": "Lesion length",
}
DIAMETER_COLOUR, REFERENCE_COLOUR, LESION_COLOUR = "#f5a300", "#30a46c", "#e5484d"

#: A tree has many twigs, so the table of a vessel looks at its longest traces only.
_MOST_TRACES = 4


def lesion_columns(lumen: Lumen | None, lesion: Lesion | None) -> dict[str, Any]:
    """Millimetres stay empty without a calibration."""
    in_mm = lesion if lumen and lumen.calibration else None
    return {
        "stenosis_percent": lesion and lesion.stenosis_percent,
        "minimal_diameter_mm": in_mm and in_mm.minimal_diameter,
        "reference_diameter_mm": in_mm and in_mm.reference_diameter,
        "lesion_length_mm": in_mm and in_mm.length,
        "occluded": lesion and lesion.is_occlusion,
        "lumen_corrected": lumen and bool(lumen.corrections),
        "lumen_note": lumen and describe_gaps(lumen),
    }


def worst_lesion_columns(annotated: AnnotatedRun, index: int, vessel: str) -> dict[str, Any]:
    traces = [
        t for t in annotated.annotations.frame(index).traces if vessel in (ALL_VESSELS, t.vessel)
    ]
    lumens = []
    for trace in sorted(traces, key=lambda t: (not t.lumen, -len(t.path)))[:_MOST_TRACES]:
        with suppress(InputError):  # too short
            lumens.append(annotated.lumen(index, trace))
    worst = max(lumens, key=lambda x: np.nan_to_num(x.stenosis_percent, nan=-1), default=None)
    return lesion_columns(worst, worst.lesions[0] if worst and worst.lesions else None)


def lesion_rows(annotated: AnnotatedRun, progress: Progress) -> list[dict[str, Any]]:
    """A row for each lesion of each trace, and for each calliper."""
    run, rows = annotated.run, list[dict[str, Any]]()
    calibration, frames = run.calibration, annotated.annotations.frames
    about = {
        "spacing_row_mm": calibration and calibration.spacing_mm[0],
        "spacing_column_mm": calibration and calibration.spacing_mm[1],
        "spacing_plane": calibration and calibration.plane,
        "spacing_source": calibration and calibration.source,
        "version": __version__,
    }
    for done, (index, frame) in enumerate(frames.items()):
        progress(done / len(frames))
        for trace in frame.traces:
            place = {"run": run.run_id, "frame": index, "vessel": trace.vessel, "trace": trace.id}
            try:
                lumen = annotated.lumen(index, trace)
            except InputError as error:
                rows.append(place | {"lumen_note": str(error)} | about)
                continue
            for number, lesion in enumerate(lumen.lesions or [None], start=1):
                figures = {"lesion": lesion and number} | lesion_columns(lumen, lesion)
                rows.append(place | figures | {"reviewed": trace.reviewed} | about)
        unit = "mm" if calibration else "px"
        rows += [
            {"run": run.run_id, "frame": index, f"calliper_{unit}": c.length(run)} | about
            for c in frame.callipers
        ]
    return rows


def describe_gaps(lumen: Lumen) -> str:
    """For example "12% undefined, as the lumen is too faint"; empty if all is defined."""
    counts = Counter(filter(None, lumen.reasons))
    parts = [
        f"{count / len(lumen.reasons):.0%} undefined, as {why}" for why, count in counts.items()
    ]
    if lumen.ends_narrow:
        parts.append("a narrow end counts as no lesion; trace beyond it, or set the reference")
    return "; ".join(parts + ["too little is defined for a reference"] * (not lumen.lesions))


def describe_lesion(lumen: Lumen, lesion: Lesion, beat: Beat | None) -> list[tuple[str, str, str]]:
    """For each figure: its title, this frame's value, and the median ± SD over the heartbeat."""
    lines = []
    for name, title in FIGURES.items():
        unit, digits = {"stenosis_percent": ("%", 0), "length": (lumen.unit, 1)}.get(
            name, (lumen.unit, 2)
        )
        own = f"{getattr(lesion, name):.{digits}f} {unit}"
        over_beat = ""
        if beat and len(beat.lesions) > 1:
            over_beat = "{0:.{2}f} ± {1:.{2}f}".format(*beat.median_and_sd(name), digits)
        lines.append((title, "occluded" if lesion.is_occlusion and unit == "%" else own, over_beat))
    return lines


def list_lesions(lumen: Lumen | None) -> list[str]:
    """A line for each lesion, such as "58 % at 12 mm (1 of 2)"."""
    if lumen is None or not lumen.lesions:
        return ["Nothing is measured"]
    lines, count = [], len(lumen.lesions)
    for number, lesion in enumerate(lumen.lesions, start=1):
        grade = "Occlusion" if lesion.is_occlusion else f"{lesion.stenosis_percent:.0f} %"
        rank = f" ({number} of {count})" if count > 1 else ""
        lines.append(f"{grade} at {lumen.along[lesion.narrowest]:.0f} {lumen.unit}{rank}")
    return lines


def describe_unit(lumen: Lumen) -> str:
    if lumen.calibration is None:
        return "Lengths are in pixels; calibrate the run for millimetres."
    return f"Millimetres {plane_words(lumen.calibration.plane)} ({lumen.calibration.source})."


def lumen_chart(lumen: Lumen) -> Chart:
    in_lesion = np.zeros(len(lumen.along), bool)
    for lesion in lumen.lesions:
        in_lesion[lesion.first : lesion.last + 1] = True
    curves = [
        Curve("reference", REFERENCE_COLOUR, lumen.along, lumen.reference),
        Curve("diameter", DIAMETER_COLOUR, lumen.along, lumen.diameter),
        Curve("lesion", LESION_COLOUR, lumen.along, np.where(in_lesion, lumen.diameter, np.nan)),
    ]
    return Chart(f"Length ({lumen.unit})", f"Diameter ({lumen.unit})", curves, describe_unit(lumen))
