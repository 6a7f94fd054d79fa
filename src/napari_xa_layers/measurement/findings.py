"""The table of all that the user has measured in a case. Each kind of value is listed once."""

from collections.abc import Callable, Iterable
from typing import Any

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.version import __version__
from napari_xa_layers.measurement.lumen_table import calliper_rows, lesion_rows

Row = dict[str, Any]

#: Each takes a case and a frame, and gives its own columns of a row for each measurement there.
MEASUREMENTS: tuple[Callable[[Case, int], Iterable[Row]], ...] = (lesion_rows, calliper_rows)


def finding_rows(case: Case, progress: Progress = ignore_progress) -> list[Row]:
    """Return a row for each measurement, with where it was made and the spacing behind it."""
    frames, rows = case.annotations.frames, list[Row]()
    about = {**case.spacing_columns, "version": __version__}
    for done, index in enumerate(frames):
        progress(done / len(frames))
        place = {"run": case.run.run_id, "frame": index}
        rows += [place | row | about for rows_of in MEASUREMENTS for row in rows_of(case, index)]
    return rows
