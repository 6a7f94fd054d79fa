"""Keeping file names, which often hold a patient's, out of messages that are shared."""

import re
from contextlib import suppress
from pathlib import Path

from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read.folders import FRAMES_FOLDER


def shareable_reason(error: Exception, *read: Path) -> str:
    """Say why the work on some files failed. A library's message may quote anything, so it goes."""
    if isinstance(error, InputError | OSError | MemoryError):
        return without_names(explain(error), *read)
    return f"Unexpected {type(error).__name__}."


def without_names(sentence: str, *read: Path) -> str:
    """Replace the name of any file in or beside the paths: a reader names the file at fault."""
    entries = [entry for path in read for entry in (*_entries(path.parent), *_entries(path))]
    for folder in [entry for entry in entries if entry.name.lower() == FRAMES_FOLDER]:
        entries += _entries(folder)
    names = {entry.name for entry in entries if entry.name in sentence and not entry.is_dir()}
    for name in sorted(names, key=len, reverse=True):
        if not (name.isdecimal() and len(name) < 4):  # as likely a frame's number, and harmless
            sentence = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "[file]", sentence)
    return sentence


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError, InputError):
        return list(located(folder).iterdir())
    return []
