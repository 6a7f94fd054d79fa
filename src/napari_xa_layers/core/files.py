"""Writing files so that none is ever half-written or replaced unasked."""

import json
import os
import platform
import re
import secrets
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from napari_xa_layers.core.arguments import argument
from napari_xa_layers.core.errors import InputError

_COMPUTER = f"{zlib.crc32(platform.node().encode()):08x}"
_PARTIAL_NAME = re.compile(r"\.([0-9a-f]{8})(?:-(\d+)-[0-9a-f]+)?\.partial$")
_ABANDONED_S = 24 * 3600


def refuse_existing(paths: Iterable[Path]) -> None:
    """Raise `InputError` if a file is in the way."""
    for path in paths:
        if path.exists():
            raise InputError(
                f"{path.name} already exists; choose another place or allow overwriting "
                f"({argument('overwrite', True)})."
            )


def refuse_inputs(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise `InputError` if an output would replace what it is made from, even when allowed to."""
    # Names may differ in letter case or by a link, and still be one file.
    sources = [file for file in inputs if file.exists()]
    if any(path.exists() and any(map(path.samefile, sources)) for path in paths):
        raise InputError("That would replace the run's own file; choose another name.")


def check_folder(folder: Path) -> None:
    """Raise `InputError` if a file stands where this folder, or one above it, should be."""
    if any(part.is_file() for part in (folder, *folder.parents)):
        raise InputError("The output must be a folder, but a file has its name.")


@contextmanager
def atomic_files(
    paths: Sequence[Path],
    *,
    overwrite: bool = False,
    private: bool = False,
    outdated: Sequence[Path] = (),
) -> Iterator[list[Path]]:
    """Yield hidden `.partial` paths to write; they take their real names only if all succeed.

    A file that is `private` can be read by its owner alone. Those that are `outdated` go at the
    same time, so that old and new files never lie side by side.
    """
    if not overwrite:
        refuse_existing(paths)
    partials = list(map(_partial_path, paths))
    try:
        for path, partial in zip(paths, partials, strict=True):
            check_folder(path.parent)
            path.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(path.parent)
            if private:
                partial.touch(0o600)
        yield partials
        for partial in partials:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        if not overwrite:
            refuse_existing(paths)
        _put_in_place(partials, paths, outdated)
    finally:
        for partial in partials:
            if partial.exists():
                partial.unlink()


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = False, private: bool = False) -> Iterator[Path]:
    """`atomic_files` for one file."""
    with atomic_files([path], overwrite=overwrite, private=private) as (partial,):
        yield partial


def _partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{_COMPUTER}-{os.getpid()}-{secrets.token_hex(6)}.partial")


def _put_in_place(
    partials: Sequence[Path], paths: Sequence[Path], outdated: Sequence[Path]
) -> None:
    """Windows cannot replace a file that is open, so of several, the old ones first step aside."""
    going = [*paths, *outdated]
    old = [(path, _partial_path(path)) for path in going if len(going) > 1 and path.is_file()]
    done: list[tuple[Path, Path]] = []
    try:
        for source, target in [*old, *zip(partials, paths, strict=True)]:
            source.replace(target)
            done.append((source, target))
    except BaseException as error:
        name = source.name if source in going else target.name
        for source, target in reversed(done):
            target.replace(source)
        if isinstance(error, PermissionError):
            raise InputError(
                f"{name} cannot be replaced; close it in other programs. Nothing was changed."
            ) from None
        raise
    for _, aside in old:
        aside.unlink()


@cache
def _remove_abandoned(folder: Path) -> None:
    """Remove what a killed command left. Of another computer's, only the age can tell."""
    for partial in folder.glob(".*.partial"):
        if found := _PARTIAL_NAME.search(partial.name):
            with suppress(OSError):
                is_old = time.time() - partial.stat().st_mtime > _ABANDONED_S
                if is_old or (found[1] == _COMPUTER and not psutil.pid_exists(int(found[2]))):
                    partial.unlink()


def read_json(path: Path, subject: str, most_mb: int) -> Any:
    """Parse a JSON file; `subject` starts the message if that fails."""
    if path.stat().st_size > most_mb * 2**20:
        raise InputError(f"{subject} is past the limit of {most_mb} MB.")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject} is not valid JSON: {error}.") from None
