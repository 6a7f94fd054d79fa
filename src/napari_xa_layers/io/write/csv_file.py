"""Tables for spreadsheets: one header row, then data rows only."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from napari_xa_layers.core.files import atomic_file

_FORMULA_STARTS = ("=", "+", "-", "@")


def table_text(
    rows: Iterable[Mapping[str, Any]], delimiter: str = ",", least_columns: Iterable[str] = ()
) -> str:
    """Return the rows as text, with the columns in the order in which they first occur.

    A table without rows has `least_columns`.
    """
    cells = [{_cell(name): _cell(value) for name, value in row.items()} for row in rows]
    text = io.StringIO()
    columns = dict.fromkeys(name for row in cells for name in row) or [*least_columns]
    writer = csv.DictWriter(text, columns, delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(cells)
    return text.getvalue()


def write_csv(
    path: Path,
    rows: Iterable[Mapping[str, Any]],
    *,
    overwrite: bool = False,
    private: bool = False,
    least_columns: Iterable[str] = (),
) -> None:
    """Write rows atomically. None and NaN become empty cells, and text is never a formula."""
    text = table_text(rows, least_columns=least_columns)
    with atomic_file(path, overwrite=overwrite, private=private) as partial:
        # Excel needs the byte-order mark to read accents; other readers are better off without.
        partial.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", "surrogateescape")


def _cell(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, PurePath) and value.is_absolute():  # it must open as it is written
        return str(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:.10g}" if isinstance(value, float) else str(value)
    # A spreadsheet that splits at semicolons or tabs would start a new cell at either.
    parts = " ".join(str(value).split()).split(";")
    return ";".join(f"'{p}" if p.lstrip('" ').startswith(_FORMULA_STARTS) else p for p in parts)
