"""The user's data folder, which holds all that is private: saved work, keys and recent paths."""

import os
from pathlib import Path

from platformdirs import user_data_path

from napari_xa_layers.core.files import atomic_file

HOME_VARIABLE = "XA_LAYERS_HOME"


def home_folder() -> Path:
    return Path(
        os.environ.get(HOME_VARIABLE) or user_data_path("napari-xa-layers", appauthor=False)
    )


def write_private(path: Path, text: str) -> None:
    """Write a small file of the data folder, for its owner's eyes alone."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with atomic_file(path, overwrite=True, private=True) as partial:
        partial.write_text(text, "utf-8")
