"""How the present fit differs from the values that a user accepted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from napari_xa_layers.annotation.model import AcceptedAneurysm, AcceptedLumen, LesionSizes
from napari_xa_layers.measurement.lumen.lesion_values import (
    ANEURYSM_VALUES,
    LESION_VALUES,
    LesionValue,
)
from napari_xa_layers.measurement.lumen.readings import Reading
from napari_xa_layers.vessels.lumen.result import Lumen
from napari_xa_layers.vessels.lumen.stenosis import Aneurysm, Lesion

NOT_STORED = "no accepted values are stored, so these may differ from those that were reviewed"


@dataclass(frozen=True)
class Comparison:
    """One finding against what was accepted of it."""

    #: None if there is nothing to compare with.
    differs: bool | None = None
    note: str = ""
    #: The accepted values at the present calibration, by the column of the present ones.
    cells: dict[str, float | None] = field(default_factory=dict)
    #: Whether the present fit lists it, but the accepted one did not.
    is_new: bool = False

    def columns(self, values: Sequence[LesionValue]) -> dict[str, Any]:
        accepted = {f"accepted_{value.column}": self.cells.get(value.column) for value in values}
        return {"differs_from_accepted": self.differs, **accepted, "accepted_note": self.note}


def compare_lesion(reading: Reading) -> Comparison:
    trace, accepted, lesion = reading.trace, reading.accepted, reading.lesion
    now = lesion if lesion and not lesion.reason else None
    if not trace.reviewed:
        return Comparison()
    if accepted and accepted.sizes:
        lost = "lists no lesion here" if now else "cannot measure it"
        return _compared(
            LESION_VALUES, reading.lumen, accepted.sizes, now, lost if reading.is_kept else ""
        )
    if trace.accepted is None:
        if reading.is_kept and now:
            return Comparison(True, "accepted as a lesion, but the present fit lists none here")
        return Comparison(None, NOT_STORED)
    if lesion and not accepted:
        return Comparison(True, "this place was not listed when the trace was accepted", {}, True)
    return Comparison(True, "accepted as not measurable") if now else Comparison(False)


def compare_aneurysms(reading: Reading) -> list[tuple[Aneurysm | None, Comparison]]:
    """The aneurysms of a reading's trace, and then the accepted ones that the fit lacks."""
    lumen, trace = reading.lumen, reading.trace
    left, pairs = list((trace.accepted or AcceptedLumen()).aneurysms), []
    for now in lumen.aneurysms if lumen else ():
        near = (one for one in left if lumen and lumen.passes(one.place, now.first, now.last))
        if accepted := next(near, None):
            left.remove(accepted)
            comparison = _compared(ANEURYSM_VALUES, lumen, accepted, now, "")
        elif trace.accepted:
            note = "an aneurysm was not listed when the trace was accepted"
            comparison = Comparison(True, note, {}, True)
        else:
            comparison = Comparison(None, NOT_STORED if trace.reviewed else "")
        pairs.append((now, comparison))
    lost = "finds no aneurysm here"
    return [*pairs, *((None, _compared(ANEURYSM_VALUES, lumen, one, None, lost)) for one in left)]


def trace_differences(readings: Sequence[Reading]) -> list[str]:
    """Say all that differs along one trace, given all its readings."""
    aneurysms = (comparison for _, comparison in compare_aneurysms(readings[0]))
    return [one.note for one in (*map(compare_lesion, readings), *aneurysms) if one.differs]


def _compared(
    values: Sequence[LesionValue],
    lumen: Lumen | None,
    accepted: LesionSizes | AcceptedAneurysm,
    now: Lesion | Aneurysm | None,
    loss: str,
) -> Comparison:
    pixel_size, unit = (lumen.pixel_size, lumen.unit) if lumen else (1.0, "px")
    then = {v: v.of(accepted) * (pixel_size if v.is_length else 1) for v in values}
    cells = {value.column: value.cell(lumen, number) for value, number in then.items()}
    if now and not any(v.differ(number, v.of(now)) for v, number in then.items()):
        return Comparison(False, "", cells)
    words = ", ".join(f"{v.title.lower()} {v.describe(number, unit)}" for v, number in then.items())
    return Comparison(True, f"accepted with {words}; the present fit {loss or 'differs'}", cells)
