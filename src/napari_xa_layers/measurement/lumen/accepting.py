"""Storing the values that a user accepts. Each function returns a changed trace."""

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.model import (
    AcceptedAneurysm,
    AcceptedLesion,
    AcceptedLumen,
    LesionSizes,
    Trace,
)
from napari_xa_layers.core.version import __version__
from napari_xa_layers.measurement.lumen.differences import trace_differences
from napari_xa_layers.measurement.lumen.readings import OFF_THE_LINE, Reading, unnamed_readings
from napari_xa_layers.vessels.lumen.result import Lumen


def with_values_accepted(case: Case, index: int, trace: Trace) -> Trace:
    """Mark a trace as reviewed, and store the values that it shows."""
    readings = unnamed_readings(case, index, trace)
    lesions = [
        AcceptedLesion(place=reading.place, sizes=_sizes_px(reading))
        for reading in readings
        if reading.lesion or (reading.accepted and reading.problem != OFF_THE_LINE)
    ]
    accepted = AcceptedLumen(
        # A proposal that cannot be measured still has its place.
        lesions=lesions or [AcceptedLesion(place=label.place) for label in trace.labels],
        aneurysms=_aneurysms_px(lumen) if (lumen := readings[0].lumen) else (),
        version=__version__,
    )
    return trace.but(reviewed=True, accepted=accepted)


def with_own_change_accepted(case: Case, index: int, old: Trace | None, new: Trace) -> Trace:
    """What a user draws or corrects is accepted, unless it awaits review.

    Values that differed before the change stay as they were: mending one lesion must not
    accept what has happened to another.
    """
    if not (new.reviewed and new.lists_lesions):
        return new
    before = unnamed_readings(case, index, old) if old and old.lists_lesions else []
    if before and trace_differences(before):
        return new
    kept = [reading.accepted for reading in before if reading.is_kept and reading.accepted]
    return with_values_accepted(case, index, new.but(accepted=AcceptedLumen(lesions=kept)))


def without_kept_lesion(reading: Reading) -> Trace:
    """Take back an accepted lesion that the fit does not list."""
    trace, place = reading.trace, reading.accepted and reading.accepted.place
    lesions = trace.accepted.lesions if trace.accepted else ()
    return trace.but(
        accepted=trace.accepted
        and trace.accepted.but(lesions=tuple(one for one in lesions if one.place != place)),
        labels=tuple(label for label in trace.labels if label != reading.label),
        heartbeats=tuple(beat for beat in trace.heartbeats if beat.place != place),
    )


def _sizes_px(reading: Reading) -> LesionSizes | None:
    lumen, lesion = reading.lumen, reading.lesion
    if not (lumen and lesion) or lesion.reason:
        return None
    return LesionSizes.model_validate(lesion, from_attributes=True).scaled(1 / lumen.pixel_size)


def _aneurysms_px(lumen: Lumen) -> list[AcceptedAneurysm]:
    return [
        AcceptedAneurysm(
            place=lumen.path[aneurysm.widest].tolist(),
            maximal_diameter=aneurysm.maximal_diameter / lumen.pixel_size,
            reference_diameter=aneurysm.reference_diameter / lumen.pixel_size,
            length=aneurysm.length / lumen.pixel_size,
        )
        for aneurysm in lumen.aneurysms
    ]
