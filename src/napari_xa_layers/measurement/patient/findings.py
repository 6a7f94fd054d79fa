"""The table of all that the user has measured in a case. Each kind of value is listed once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.version import __version__
from napari_xa_layers.measurement.flow.table import describe_flow_row, flow_rows
from napari_xa_layers.measurement.lumen.table import (
    calliper_rows,
    describe_calliper_row,
    describe_lesion_row,
    lesion_rows,
)

Row = dict[str, Any]
#: A table has these even if nothing was measured.
LEAST_COLUMNS = ("run", "frame", "kind", "vessel", "stenosis_percent")


@dataclass(frozen=True)
class Measurement:
    #: The values that its rows have in the column `kind`.
    kinds: tuple[str, ...]
    #: Takes a case and a frame, and gives its own columns of a row for each measurement there.
    rows_of: Callable[[Case, int], Iterable[Row]]
    #: One of its rows in a few words, rounded as in a paper.
    describe: Callable[[Row], str]


MEASUREMENTS = (
    Measurement(("lesion", "aneurysm"), lesion_rows, describe_lesion_row),
    Measurement(("calliper",), calliper_rows, describe_calliper_row),
    Measurement(("flow",), flow_rows, describe_flow_row),
)


def describe_row(row: Row) -> str:
    return next(kind for kind in MEASUREMENTS if row["kind"] in kind.kinds).describe(row)


def finding_rows(case: Case, progress: Progress = ignore_progress) -> list[Row]:
    """Return a row for each measurement, with where it was made and the spacing behind it."""
    frames, rows = case.annotations.frames, list[Row]()
    about = {**case.spacing_columns, "run_notes": case.run.all_notes, "version": __version__}
    for done, index in enumerate(frames):
        progress(done / len(frames))
        place = {"run": case.run.run_id, "frame": index}
        rows += [place | row | about for kind in MEASUREMENTS for row in kind.rows_of(case, index)]
    return rows
