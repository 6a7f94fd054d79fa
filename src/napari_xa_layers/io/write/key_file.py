"""The table that leads from neutral run IDs back to paths, and so to patients.

It lies in the user's data folder, since an output folder is there to be shared.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from napari_xa_layers.core.data_folder import home_folder
from napari_xa_layers.io.tables import read_table
from napari_xa_layers.io.write.csv_file import write_csv

KEY_FILE_NAME = "key-private.csv"


def key_path(output: str | os.PathLike[str]) -> Path:
    """Return where the key to an output folder's run IDs is kept.

    Parameters
    ----------
    output : str or Path
        The folder that a command or a study wrote into.

    Returns
    -------
    Path
        A CSV file in your data folder, with the columns `run` and `path`.

    Examples
    --------
    >>> xa.io.key_path("reports").name
    'key-private.csv'
    """
    place = os.fsencode(os.path.normcase(Path(output).expanduser().resolve()))
    return home_folder() / "keys" / hashlib.sha256(place).hexdigest()[:12] / KEY_FILE_NAME


def read_key(output: Path) -> list[dict[str, str]]:
    """The key's rows, after those of a key that release 0.3.1 left in the folder itself."""
    files = filter(Path.is_file, (output / KEY_FILE_NAME, key_path(output)))
    return [row.cells for file in files for row in read_table(file, ["run", "path"], is_exact=True)]


def write_key(output: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
    """Add rows to a folder's key. Earlier ones stay, as two CDs can have the same paths."""
    (path := key_path(output)).parent.mkdir(0o700, parents=True, exist_ok=True)
    labels = {row["run"]: row["patient"] for row in rows if row.get("patient")}
    with FileLock(path.with_name("lock")):
        merged: dict[tuple[str, Path], dict[str, Any]] = {}
        for row in (*(_relabelled(old, labels) for old in read_key(output)), *rows):
            place = row["run"], Path(row.get("path", ""))
            merged[place] = merged.get(place, {}) | dict(row) | {"path": place[1]}
        every = [row | {"output": output.resolve()} for row in merged.values()]
        write_csv(path, every, overwrite=True, private=True)
    (output / KEY_FILE_NAME).unlink(missing_ok=True)
    return path


def describe_key(path: Path) -> str:
    return f"The key from run IDs to paths is private, so it is kept apart: {path}"


def _relabelled(row: dict[str, str], labels: Mapping[str, str]) -> dict[str, str]:
    """A label in the column `patient` stands for one person: the one who has it now."""
    old = row.get("patient", "")
    new = labels.get(row["run"], "" if old in labels.values() else old)
    return row | {"patient": new, "earlier_patient": old} if old and old != new else row
