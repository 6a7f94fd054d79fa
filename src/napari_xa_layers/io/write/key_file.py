"""The table that leads from neutral run IDs back to paths, and so to patients."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_xa_layers.io.tables import read_table
from napari_xa_layers.io.write.csv_file import write_csv


def write_key(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    """Add rows to a key. Those of earlier runs stay, as two CDs can have the same paths."""
    earlier = [row.cells for row in read_table(path, ["run", "path"])] if path.exists() else []
    merged = {(row["run"], row["path"]): row for row in [*earlier, *rows]}
    write_csv(path, merged.values(), overwrite=True)
