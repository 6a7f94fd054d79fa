"""The optional table that says more about each run: its patient, concentration and spacing."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_xa_layers.core.calibration import Calibration, Plane, parse_spacing
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.io.read.folders import SEQUENCE_MARK
from napari_xa_layers.io.tables import TableRow, read_table

_PATIENT_COLUMNS = ("patient", "patient_id", "patient_name", "subject")
_COLUMNS = (*_PATIENT_COLUMNS, "concentration", "spacing_mm", "frames_per_s")
#: What people and programs write for "not known".
_UNKNOWN = {"", "-", "–", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}


@dataclass(frozen=True)
class CohortRow:
    """One row of the table. Whatever is None is left to the run."""

    patient: str | None = field(default=None, repr=False)
    concentration: float | None = None
    overrides: Overrides = field(default_factory=Overrides)
    #: The cells of any further columns. They may name the patient, so only `group_by` shows.
    further: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class CohortTable:
    facts: dict[Path, CohortRow] = field(default_factory=dict, repr=False)
    #: Lines that name no run in the folder.
    unused_lines: tuple[int, ...] = ()


def read_cohort_table(table: Path, runs: Sequence[Path]) -> CohortTable:
    """Match each row to the one run whose path ends as its `run` cell does."""
    rows = read_table(table, ["run"])
    if not any(row.cells.keys() - {"run", ""} for row in rows):
        raise InputError(
            "The cohort table needs rows with patient, concentration, spacing_mm, frames_per_s "
            "or a column to group by."
        )
    _refuse_mixed_units(rows)
    named = _runs_by_name(runs)
    facts: dict[Path, CohortRow] = {}
    unused = []
    for row in rows:
        matches = named.get(_parts(row["run"]), set())
        if len(matches) > 1:
            raise InputError(
                f"Line {row.line} of the cohort table fits {len(matches)} runs; give more of the "
                "path, with the folders above the run."
            )
        if not matches:
            unused.append(row.line)
        for run in matches:
            if facts.setdefault(run, given := _facts(row)) != given:
                raise InputError(
                    f"Line {row.line} of the cohort table contradicts an earlier line on its run."
                )
    if not facts:
        raise InputError("The column run of the cohort table names no run in the folder.")
    return CohortTable(facts, tuple(unused))


def _runs_by_name(runs: Sequence[Path]) -> dict[tuple[str, ...], set[Path]]:
    named = defaultdict(set)
    for run in runs:
        whole = Path(os.path.abspath(run))  # noqa: PTH100
        file = Path(str(whole).removesuffix(SEQUENCE_MARK))
        for spelling in (whole, file, whole if whole.is_dir() else file.with_suffix("")):
            parts = _parts(str(spelling))
            for start in range(len(parts)):
                named[parts[start:]].add(run)
    return named


def _parts(path: str) -> tuple[str, ...]:
    parts = map(_plain, path.replace("\\", "/").split("/"))
    return tuple(part for part in parts if part not in ("", "."))


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _facts(row: TableRow) -> CohortRow:
    patients = (_plain(row[column]).rstrip(" .,") for column in _PATIENT_COLUMNS)
    return CohortRow(
        patient=next((name for name in patients if name not in _UNKNOWN), None),
        concentration=_number(row, "concentration"),
        overrides=_overrides(row),
        further={
            name: _plain(cell)
            for name, cell in row.cells.items()
            if name and name not in (*_COLUMNS, "run", "spacing_at")
        },
    )


def _number(row: TableRow, column: str) -> float | None:
    if _plain(row[column]) in _UNKNOWN:
        return None
    if (number := row.number(column)) < 0:
        raise InputError(f"Line {row.line}: {column} cannot be negative.")
    return number


def _overrides(row: TableRow) -> Overrides:
    given = {"calibration": _calibration(row), "frames_per_s": _number(row, "frames_per_s")}
    try:
        return validated(Overrides, given)
    except InputError as error:
        raise InputError(f"Line {row.line}: {error}") from None


def _calibration(row: TableRow) -> Calibration | None:
    planes: dict[str, Plane] = {"patient": "patient", "detector": "detector"}
    if (at := _plain(row["spacing_at"])) not in planes.keys() | _UNKNOWN:
        raise InputError(f"Line {row.line}: spacing_at must be patient or detector.")
    if _plain(row["spacing_mm"]) in _UNKNOWN:
        if at in planes:
            raise InputError(f"Line {row.line}: spacing_at needs spacing_mm.")
        return None
    try:
        return Calibration.typed(parse_spacing(row["spacing_mm"]), planes.get(at, "unstated"))
    except InputError as error:
        raise InputError(f"Line {row.line}: {error}") from None


def _refuse_mixed_units(rows: Sequence[TableRow]) -> None:
    if any("%" in row["concentration"] for row in rows):
        for row in rows:
            if "%" not in row["concentration"] and 0 < (_number(row, "concentration") or 0) <= 1:
                raise InputError(
                    f"Line {row.line} gives the concentration as a share, and others in per cent; "
                    "use one of the two."
                )
