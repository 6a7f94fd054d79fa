"""The optional table that says more about each run: its patient, concentration and spacing."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.calibration import Calibration, Plane, parse_spacing
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.io.read.folders import SEQUENCE_MARK
from napari_xa_layers.io.tables import TableRow, read_table
from napari_xa_layers.study.cohort.spellings import is_unknown, plain, readings, respelt

_PATIENT_COLUMNS = ("patient", "patient_id", "patient_name", "subject")
_COLUMNS = (*_PATIENT_COLUMNS, "concentration", "spacing_mm", "frames_per_s")
_READ_AS_TYPED = ("", "run", "concentration", "spacing_mm", "spacing_at", "frames_per_s")


@dataclass(frozen=True)
class CohortRow:
    """One row of the table. Whatever is None is left to the run."""

    patient: str | None = field(default=None, repr=False)
    concentration: float | None = None
    overrides: Overrides = field(default_factory=Overrides)
    #: The cells of any further columns. They may name the patient, so only `group_by` shows.
    further: dict[str, str] = field(default_factory=dict, repr=False)

    def identity_of(self, case: Case) -> Identity:
        """The table outranks the study ID."""
        return replace(case.identity, given=self.patient) if self.patient else case.identity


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
    _refuse_unclear_concentrations(rows)
    rows = _respelt(rows)
    named = _runs_by_name(runs)
    by_value: dict[tuple[str, ...], set[Path]] = defaultdict(set)
    for parts, own in named.items():
        by_value[_values(parts)] |= own
    facts: dict[Path, CohortRow] = {}
    unused = []
    for row in rows:
        parts = _parts(row["run"])
        # A spreadsheet turns the name 007 into 7.
        matches = named.get(parts) or by_value[_values(parts)]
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


def _respelt(rows: Sequence[TableRow]) -> list[TableRow]:
    """The rows with one spelling for each patient and each group."""
    for row in rows:
        if any(re.fullmatch(r"\d[.,]\d+e\+\d\d+", plain(row[name])) for name in _PATIENT_COLUMNS):
            raise InputError(
                f"Line {row.line}: a spreadsheet has rounded the patient's number; format that "
                "column as text, and enter it again."
            )
    names = dict.fromkeys(name for row in rows for name in row.cells)
    columns = {name: respelt(rows, name) for name in names if name not in _READ_AS_TYPED}
    return [
        TableRow(row.line, row.cells | {name: cells[i] for name, cells in columns.items()})
        for i, row in enumerate(rows)
    ]


def _runs_by_name(runs: Sequence[Path]) -> dict[tuple[str, ...], set[Path]]:
    named = defaultdict(set)
    for run in runs:
        whole = Path(os.path.abspath(run))  # noqa: PTH100
        file = Path(str(whole).removesuffix(SEQUENCE_MARK))
        for spelling in (whole, file, whole if run.is_dir() else file.with_suffix("")):
            zipped = _parts(str(spelling))
            for parts in (zipped, tuple(part.removesuffix(".zip") for part in zipped)):
                for start in range(len(parts)):
                    named[parts[start:]].add(run)
    return named


def _parts(path: str) -> tuple[str, ...]:
    parts = map(plain, path.replace("\\", "/").split("/"))
    return tuple(part for part in parts if part not in ("", "."))


def _values(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(readings(part)[0] or part for part in parts)


def _facts(row: TableRow) -> CohortRow:
    patients = (row[column].rstrip(" .,") for column in _PATIENT_COLUMNS)
    return CohortRow(
        patient=next((name for name in patients if not is_unknown(name)), None),
        concentration=_number(row, "concentration"),
        overrides=_overrides(row),
        further={
            name: cell
            for name, cell in row.cells.items()
            if name and name not in (*_COLUMNS, "run", "spacing_at")
        },
    )


def _number(row: TableRow, column: str) -> float | None:
    if is_unknown(row[column]):
        return None
    if (number := TableRow(row.line, {column: readings(row[column])[0]}).number(column)) < 0:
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
    if (at := plain(row["spacing_at"])) not in planes and not is_unknown(at):
        raise InputError(f"Line {row.line}: spacing_at must be patient or detector.")
    if is_unknown(row["spacing_mm"]):
        if at in planes:
            raise InputError(f"Line {row.line}: spacing_at needs spacing_mm.")
        return None
    try:
        return Calibration.typed(
            parse_spacing(plain(row["spacing_mm"])), planes.get(at, "unstated")
        )
    except InputError as error:
        raise InputError(f"Line {row.line}: {error}") from None


def _refuse_unclear_concentrations(rows: Sequence[TableRow]) -> None:
    if any(row["concentration"].isdecimal() for row in rows):
        for row in rows:
            if "%" not in row["concentration"] and len(readings(row["concentration"])) > 1:
                raise InputError(
                    f"Line {row.line}: the concentration may be meant in thousands; write it "
                    "without a separator, or with fewer or more than three decimals."
                )
    if any("%" in row["concentration"] for row in rows):
        for row in rows:
            if "%" not in row["concentration"] and 0 < (_number(row, "concentration") or 0) <= 1:
                raise InputError(
                    f"Line {row.line} gives the concentration as a share, and others in per cent; "
                    "use one of the two."
                )
