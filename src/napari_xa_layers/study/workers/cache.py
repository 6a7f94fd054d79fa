"""Finished work, kept in the output folder so that an interrupted study resumes."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from napari_xa_layers.core.errors import InputError

CACHE_NAME = "resume.sqlite"
_PACKAGE = Path(__file__).parents[2]
_FRONT_ENDS = {"cli", "plugin", "workspace"}
_NUMERICAL_LIBRARIES = ("imagecodecs", "numba", "numpy", "onnxruntime", "scikit-image", "scipy")


@cache
def software_digest() -> str:
    """Changes with the version, any edit to the code or networks, and the libraries."""
    digest = hashlib.sha256(" ".join(map(version, _NUMERICAL_LIBRARIES)).encode())
    for path in sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.onnx")]):
        if path.relative_to(_PACKAGE).parts[0] not in _FRONT_ENDS:
            digest.update(path.read_bytes())
    return digest.hexdigest()


def cache_key(*identities: str) -> str:
    """Name a result by all that it depends on; this also versions the stored format."""
    return hashlib.sha256("\n".join([software_digest(), *identities]).encode()).hexdigest()


class Cache:
    """Text by key. The file is made with the first result, and holds no path or name."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / CACHE_NAME

    def get(self, keys: list[str]) -> dict[str, str]:
        if not self._path.exists():
            return {}
        with self._database() as database:
            query = "SELECT key, value FROM results WHERE key = ?"
            return dict(row for key in keys for row in database.execute(query, (key,)))

    def put(self, values: Mapping[str, str]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._database() as database:
            database.executemany("REPLACE INTO results VALUES (?, ?)", values.items())

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value)")
                yield database
        except sqlite3.Error as error:
            raise InputError(
                f"{CACHE_NAME} in the output folder cannot be used ({error}); if it is damaged, "
                "delete it, and the study starts afresh."
            ) from None
