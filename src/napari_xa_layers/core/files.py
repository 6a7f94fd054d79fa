"""Writing files so that none is ever half-written or replaced unasked."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari_xa_layers.core.errors import InputError

#: Maps the neutral run IDs in an output folder to their paths.
KEY_FILE_NAME = "key-private.csv"


def refuse_existing(paths: Iterable[Path]) -> None:
    """Raise `InputError` if a file is in the way."""
    for path in paths:
        if path.exists():
            raise InputError(
                f"{path.name} already exists; choose another place or allow overwriting "
                "(--overwrite)."
            )


def refuse_inputs(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise `InputError` if an output would replace what it is made from, even when allowed to."""
    if {path.resolve() for path in paths} & {file.resolve() for file in inputs}:
        raise InputError("That would replace the run's own file; choose another name.")


def check_folder(folder: Path) -> None:
    """Raise `InputError` if a file stands where this folder, or one above it, should be."""
    if any(part.is_file() for part in (folder, *folder.parents)):
        raise InputError("The output must be a folder, but a file has its name.")


@contextmanager
def atomic_files(paths: Sequence[Path], *, overwrite: bool = False) -> Iterator[list[Path]]:
    """Yield hidden `.partial` paths to write; they take their real names only if all succeed."""
    if not overwrite:
        refuse_existing(paths)
    partials = [path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial") for path in paths]
    try:
        for path in paths:
            check_folder(path.parent)
            path.parent.mkdir(parents=True, exist_ok=True)
        yield partials
        for partial in partials:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        if not overwrite:
            refuse_existing(paths)
        for partial, path in zip(partials, paths, strict=True):
            partial.replace(path)
    finally:
        for partial in partials:
            if partial.exists():
                partial.unlink()


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """`atomic_files` for one file."""
    with atomic_files([path], overwrite=overwrite) as (partial,):
        yield partial


def read_json(path: Path, subject: str, most_mb: int) -> Any:
    """Parse a JSON file; `subject` starts the message if that fails."""
    if path.stat().st_size > most_mb * 2**20:
        raise InputError(f"{subject} is past the limit of {most_mb} MB.")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject} is not valid JSON: {error}.") from None
