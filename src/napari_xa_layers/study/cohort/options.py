"""What the user says of a cohort."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_xa_layers.core.overrides import Overrides

Planes = Literal["patient", "detector", "unstated", "pooled"]


@dataclass(frozen=True)
class CohortOptions:
    """What is known of the runs beyond their files.

    Parameters
    ----------
    table
        A CSV file with a row for each run. It outranks `overrides`.
    overrides
        What holds for every run. Its spacing gives way to a calibration made in the window.
    planes
        For a cohort whose millimetres hold in several planes: the one to study, or "pooled".
    paper_regions
        Use the paper's literal regions, whatever was chosen in the dock.
    group_by
        A further column of the table whose values each get their own results. Without it, one
        called dose or group serves.
    model
        An ONNX file to use in place of the vessel finder that ships.
    saved_work
        Use what was marked in the window, even for a run with a `centrelines` folder.
    """

    table: Path | None = None
    overrides: Overrides = Overrides()  # noqa: RUF009
    planes: Planes | None = None
    paper_regions: bool = False
    group_by: str | None = None
    model: Path | None = None
    saved_work: bool = False
