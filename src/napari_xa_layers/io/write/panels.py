"""The panels of a film or a figure."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import Run
from napari_xa_layers.core.windows import Window
from napari_xa_layers.io.write.export import (
    Export,
    check_matches,
    checked_window,
    known_calibration,
    neutral_label,
)

MAX_PANELS = 12


@dataclass(frozen=True, eq=False)
class Panel:
    #: Shown to whoever sees the picture, so free of patient details.
    label: str
    #: Of the run's full shape.
    frames: Frames
    #: The grey levels of black and white, the same for every frame.
    window: Window
    record: SeparationRecord | None = None


def panel_exports(run: Run, panels: Sequence[Panel], indices: range) -> list[Export]:
    if not 1 <= len(panels) <= MAX_PANELS:
        raise InputError(f"Choose between 1 and {MAX_PANELS} layers, not {len(panels)}.")
    recorded = [panel.record.calibration for panel in panels if panel.record]
    calibration = known_calibration(run.calibration, *recorded)
    for panel in panels:
        check_matches(panel.frames, run)
    return [
        Export(
            run,
            neutral_label(panel.label, run),
            panel.record,
            indices,
            calibration,
            panel.frames.dtype,
            checked_window(panel.window),
        )
        for panel in panels
    ]


def describe_panels(exports: Sequence[Export]) -> str:
    """How each panel was made, as a JSON list."""
    return f"[{','.join(export.provenance().model_dump_json() for export in exports)}]"
