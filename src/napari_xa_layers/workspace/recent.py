"""The files and folders that were opened last. The list stays in the user's data folder."""

import json
from contextlib import suppress
from pathlib import Path

from napari_xa_layers.core.data_folder import home_folder, write_private
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import read_json

_KEPT = 10


def recent_paths() -> list[Path]:
    """The newest first."""
    with suppress(InputError, OSError, TypeError):
        return [Path(text) for text in read_json(home_folder() / "recent", "The list", most_mb=1)]
    return []


def remember_path(path: Path) -> None:
    _write([*dict.fromkeys([path.absolute(), *recent_paths()])][:_KEPT])


def forget_paths() -> None:
    _write([])


def _write(paths: list[Path]) -> None:
    with suppress(InputError, OSError):  # no reason to keep a run from opening
        write_private(home_folder() / "recent", json.dumps([*map(str, paths)]))
