"""The values of flow, as columns of a table and as words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.calibration import plane_words
from napari_xa_layers.core.run import RATE_OF_PLAYER
from napari_xa_layers.measurement.flow.artery_flow import FORESHORTENED, FlowValues, flow_of
from napari_xa_layers.measurement.lumen.table import EDITED

_VELOCITY = "{:.0f} mm/s ({:.0f}–{:.0f})"


def flow_rows(case: Case, index: int) -> Iterator[dict[str, Any]]:
    for saved in case.annotations.frame(index).flows:
        is_timed = saved.is_timed_in(case.run)
        flow = FlowValues(case.run, saved) if is_timed else flow_of(case, index, saved)
        note = change_since_accepted(flow)
        differs = bool(note) if saved.reviewed else None
        yield flow.columns() | {"differs_from_accepted": differs, "accepted_note": note}


def change_since_accepted(flow: FlowValues) -> str:
    """The accepted values, if a new polarity or cover has given others; else ""."""
    saved = flow.saved
    accepted = describe_flow(FlowValues(flow.run, saved.timed(flow.run, saved.transit)))
    if not saved.reviewed or accepted == describe_flow(flow):
        return ""
    words = ", ".join(f"{title}: {value}" for title, value in accepted if value != "–")
    return f"accepted with {words or 'no value'}; timed again for a new polarity or cover"


def describe_flow_row(row: dict[str, Any]) -> str:
    parts = []
    if (count := row["timi_frame_count"]) is not None:
        corrected = row["corrected_timi_frame_count"]
        is_same = corrected is None or corrected == count
        parts.append(
            f"TIMI count {count:.0f}" + ("" if is_same else f", corrected {corrected:.0f}")
        )
    if row["velocity_mm_per_s"] is not None:
        values = (row[f"velocity{end}_mm_per_s"] for end in ("", "_low", "_high"))
        parts.append(_VELOCITY.format(*values))
    words = "; ".join(parts) or "flow not measurable"
    words += f", {EDITED}" if row["frames_corrected"] else ""
    return f"{words}, changed since accepted" if row.get("differs_from_accepted") else words


def describe_flow(flow: FlowValues | None) -> list[tuple[str, str]]:
    """Each value's title and its value in words."""
    titles = "Velocity", "Transit time", "TIMI frame count", "Corrected count"
    if flow is None:
        return [(title, "–") for title in titles]
    values: tuple[tuple[Any, ...], ...] = (
        (_VELOCITY, flow.velocity_mm_per_s, *flow.velocity_range_mm_per_s),
        ("{:.0f} ms ({:.0f}–{:.0f})", flow.transit_ms, *flow.transit_range_ms),
        ("{:.0f}, in steps of {:.2g}", flow.timi_frame_count, flow.timi_step),
        ("{:.0f}", flow.corrected_timi_frame_count),
    )
    return [
        (title, words.format(*numbers) if np.isfinite(numbers).all() else "–")
        for title, (words, *numbers) in zip(titles, values, strict=True)
    ]


def flow_sentences(flow: FlowValues) -> list[str]:
    """Why a value is missing, and what else a reader must know."""
    sentences = [f"Not given, as {flow.reason}."] if flow.reason else []
    if (flow.saved.first_frame, flow.saved.last_frame) != (None, None):
        sentences.append(f"The count's frames were {EDITED} by the user.")
    if note := change_since_accepted(flow):
        sentences.append(f"It was {note}.")
    if np.isfinite(flow.timi_frame_count) and np.isnan(flow.corrected_timi_frame_count):
        sentences.append("The corrected count needs the name LAD, LCx or RCA.")
    if (calibration := flow.run.calibration) and np.isfinite(flow.velocity_mm_per_s):
        sentences.append(f"Over {flow.length_mm:.0f} mm {plane_words(calibration.plane)}.")
        sentences.append(FORESHORTENED)
    if note := flow.rate_note:
        sentences.append(f"Timed at {note}.")
        if flow.run.rate_source == RATE_OF_PLAYER:
            sentences.append("If the film plays slower or faster than life, type its true rate.")
    return sentences
