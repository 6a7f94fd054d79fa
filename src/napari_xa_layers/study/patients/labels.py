"""The neutral label of each patient in a folder of reports. It never passes to another person."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.tables import read_table
from napari_xa_layers.io.write.key_file import read_key

TABLE_NAME = "findings.csv"
_LABEL = re.compile(r"patient-([0-9]+)")


def labels_for(patients: Sequence[Sequence[str]], output: Path) -> list[str]:
    """Return a label for each patient, who is given as the IDs of their runs.

    A patient keeps the label that their runs had. If the runs of one label now belong to several
    patients, none of these keeps it.
    """
    rows = _earlier_rows(output)
    earlier = {row["run"]: number for row in rows if (number := _number(row.get("patient", "")))}
    used = (_number(row.get(name, "")) for row in rows for name in ("patient", "earlier_patient"))
    free = count(max(used, default=0) + 1)
    claims = [{earlier[run] for run in runs if run in earlier} for runs in patients]
    claimants = Counter(number for own in claims for number in own)
    kept = [min((n for n in own if claimants[n] == 1), default=0) for own in claims]
    # New ones go in the order of their neutral IDs, which betrays nothing of their names.
    for at in sorted(range(len(patients)), key=lambda at: min(patients[at])):
        kept[at] = kept[at] or next(free)
    return [f"patient-{number:02d}" for number in kept]


def _earlier_rows(output: Path) -> list[dict[str, str]]:
    """The key also knows the patients who have gone. The table goes along if the folder moves."""
    rows = []
    with suppress(InputError, FileNotFoundError):
        rows = [row.cells for row in read_table(output / TABLE_NAME, ["run"])]
    return [*read_key(output), *rows] if rows or any(output.glob("patient-*")) else []


def _number(label: str) -> int:
    return int(found[1]) if (found := _LABEL.fullmatch(label)) else 0
