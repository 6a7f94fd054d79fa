"""The table that leads from neutral run IDs back to paths, and so to patients."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_xa_layers.io.tables import read_table
from napari_xa_layers.io.write.csv_file import write_csv


def write_key(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add rows to a key. Those of earlier runs stay, as two CDs can have the same paths."""
    table = read_table(path, ["run", "path"], is_exact=True) if path.exists() else []
    every = [
        {**row, "path": Path(row.get("path", ""))} for row in (*(r.cells for r in table), *rows)
    ]
    write_csv(path, {(row["run"], row["path"]): row for row in every}.values(), overwrite=True)
