"""Small tables as people type them and spreadsheets save them."""

import codecs
import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from napari_xa_layers.core.errors import InputError

MAX_TABLE_BYTES = 10_000_000
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50


@dataclass(frozen=True)
class TableRow:
    """Cells by column name, which is lower case with underscores. A missing cell is ""."""

    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """Read a decimal point or comma; "50 %" is 50. Thousands separators are not expected."""
        text = self[column].removesuffix("%").strip().replace("−", "-").replace(",", ".")
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) and math.isfinite(
            float(text)
        ):
            return float(text)
        raise InputError(f"Line {self.line}: {column} must be a number, not {self[column]!r:.30}.")


def read_table(
    path: Path, required_columns: Sequence[str], *, is_exact: bool = False
) -> list[TableRow]:
    """Return the rows under the first line that names all `required_columns`, less empty ones.

    A table that `is_exact` holds paths, whose last spaces and undecodable bytes are kept.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"The table is past the limit of {MAX_TABLE_BYTES // 10**6} MB.")
    data = path.read_bytes()
    is_raw = is_exact and data.startswith(codecs.BOM_UTF8)
    text = data.decode("utf-8-sig", "surrogateescape") if is_raw else _text_of(data)
    lines = io.StringIO(text, newline=None).readlines()
    try:
        start, separator, columns = _find_header(lines, required_columns)
        return _rows(lines, start, separator, columns, is_exact)
    except csv.Error as error:
        raise InputError(f"The table is not valid CSV: {error}.") from None


def _text_of(data: bytes) -> str:
    # A guess between encodings could take valid UTF-8, such as a true minus sign, for another.
    is_utf_8 = data.decode(errors="replace").encode() == data and b"\0" not in data
    encodings = ["utf_8"] if is_utf_8 else ["utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(
        data, cp_isolation=encodings, threshold=1.0 if is_utf_8 else 0.2
    ).best()
    if text is None:
        raise InputError("The table is not a text file; save it as CSV (UTF-8).")
    return str(text)


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        readings = [(separator, _column_names(line, separator)) for separator in _SEPARATORS]
        separator, columns = max(readings, key=lambda reading: len(reading[1]))
        if set(required) <= set(columns):
            if repeated := [name for name in columns if name and columns.count(name) > 1]:
                raise InputError(f"The table has two columns named {repeated[0]!r}.")
            return index + 1, separator, columns
    raise InputError(f"The table needs a header row with the columns {', '.join(required)}.")


def column_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _column_names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return list(map(column_name, cells))


def _rows(
    lines: list[str], start: int, separator: str, columns: list[str], is_exact: bool
) -> list[TableRow]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    rows = []
    for raw in reader:
        cells, line = [cell.strip() for cell in raw], start + reader.line_num
        if any(cells[len(columns) :]):
            raise InputError(
                f"Line {line} has more cells than the header; a decimal comma in a table "
                "separated by commas needs quotes."
            )
        if any(cells):
            rows.append(
                TableRow(line, dict(zip(columns, raw if is_exact else cells, strict=False)))
            )
    return rows
