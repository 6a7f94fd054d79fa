"""The table that lies beside the pairs that this program exports."""

import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.stored import until_changed
from napari_xa_layers.io.sources import parsing
from napari_xa_layers.io.tables import TableRow, read_table

PAIRS_TABLE = "masks.csv"
#: How the name of an exported file starts: with the run's ID and, unless it is a stack, the frame.
EXPORTED_NAME = re.compile(r"run-[0-9a-f]{10}(_[0-9]{4,})?")

_YES = ("true", "yes", "y", "x", "1", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("false", "no", "n", "", "0", "falsch", "faux", "falso", "onwaar")


def pair_name(run_id: str, index: int) -> str:
    return f"{run_id}_{index:04d}"


def checksum(mask: Mask) -> str:
    """It starts with letters, so that a spreadsheet does not take it for a number."""
    return f"crc-{zlib.crc32(np.packbits(mask).tobytes()):08x}"


def pixels_tag(run: Run) -> str:
    """What a run's rows share with those of its anonymised copy."""
    return f"px-{run.copy_key[:16]}"


@dataclass(frozen=True)
class PairRow:
    name: str
    reviewed: bool
    #: The vessels' names by class.
    names: Mapping[int, str]
    calibration: Calibration | None
    #: The row as it stands, with any columns that the user added.
    cells: Mapping[str, Any]

    @property
    def run_id(self) -> str:
        return self.name.rpartition("_")[0]

    @property
    def frame(self) -> int:
        return int(self.name.rpartition("_")[2])

    @property
    def format(self) -> str:
        return str(self.cells["format"])

    @property
    def checksum(self) -> str:
        """Of the mask as it was exported; empty in the tables of 0.2.0."""
        return str(self.cells.get("checksum", ""))

    @property
    def group(self) -> str:
        return str(self.cells.get("group", ""))

    @property
    def fold(self) -> int | None:
        fold = self.cells.get("fold", "")
        return None if fold == "" else int(fold)

    @classmethod
    def of(cls, row: TableRow, folder: Path) -> Self:
        where = f"Line {row.line} of {PAIRS_TABLE}"
        if not re.fullmatch(r"[\w-]+_[0-9]+", name := row["name"].lower()):
            raise InputError(f"{where}: name must be a pair's, such as run-07fcf374b0_0017.")
        if row["reviewed"].lower() not in _YES + _NO:
            raise InputError(f"{where}: reviewed must be true or false.")
        with parsing(f"{where}: the list of vessel names"):
            names = {int(n): str(vessel) for n, vessel in json.loads(row["labels"] or "{}").items()}
        calibration = None
        if row["spacing_row_mm"]:
            spacing_mm = row.number("spacing_row_mm"), row.number("spacing_column_mm")
            plane = row["spacing_plane"].lower() or "unstated"
            values = {"spacing_mm": spacing_mm, "plane": plane, "source": PAIRS_TABLE}
            calibration = validated(Calibration, values)
        # 0.2.0 had two formats, and no column for them.
        is_tiff = (folder / f"{name.partition('_')[0]}.tif").exists() and not (
            folder / "images" / f"{name}.png"
        ).exists()
        cells = {key: cell for key, cell in row.cells.items() if key} | {
            "format": row["format"].lower() or ("tiff" if is_tiff else "png"),
            "fold": row["fold"] and round(row.number("fold")),
        }
        return cls(name, row["reviewed"].lower() in _YES, names, calibration, cells)


@until_changed
def read_rows(table: Path) -> list[PairRow]:
    return [PairRow.of(row, table.parent) for row in read_table(table, ["name", "reviewed"])]


def rows_of(name: str, file: Path) -> list[PairRow]:
    """The rows of an exported pair or stack, from the table in or above the file's folder."""
    if exported := EXPORTED_NAME.match(name):
        for table in (folder / PAIRS_TABLE for folder in file.absolute().parents[:2]):
            if table.is_file():
                rows = [row for row in read_rows(table) if exported[0] in (row.name, row.run_id)]
                # A TIFF stack may share the folder and the frames with PNG pairs.
                is_tiff = file.suffix == ".tif" and not exported[1]
                return [row for row in rows if (row.format == "tiff") == is_tiff]
    return []


def frame_of_copy(file: Path, run: Run) -> int | None:
    """The frame of a pair's file, if that was exported from another copy of this run."""
    rows = rows_of(file.name, file) if run.run_id_override else []
    return next((row.frame for row in rows if row.run_id == run.run_id), None)
