"""Keeping file names out of the reasons that a report gives."""

import re
from contextlib import suppress
from pathlib import Path

from napari_xa_layers.errors import InputError, explain
from napari_xa_layers.io.folders import FRAMES_FOLDER


def shareable_reason(error: Exception, *read: Path) -> str:
    """Say why the work on some files failed. A library's message may quote anything, so it goes."""
    if isinstance(error, InputError | OSError | MemoryError):
        return without_names(explain(error), *read)
    return f"Unexpected {type(error).__name__}."


def without_names(sentence: str, *read: Path) -> str:
    """Replace the name of any file in or beside the paths: a reader names the file at fault."""
    names = set()
    for path in read:
        for folder in (path.parent, path, *path.glob("*/")):
            if folder in (path.parent, path) or folder.name.lower() == FRAMES_FOLDER:
                with suppress(OSError):
                    present = (file for file in folder.iterdir() if file.name in sentence)
                    names |= {file.name for file in present if not file.is_dir()}
    for name in sorted(names, key=len, reverse=True):
        if not (name.isdecimal() and len(name) < 4):  # as likely a frame's number, and harmless
            sentence = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "[file]", sentence)
    return sentence
