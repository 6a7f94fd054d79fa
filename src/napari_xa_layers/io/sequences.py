"""Telling from their names which image files of a folder make a run, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import MAX_FRAMES, Indices
from napari_xa_layers.io.sources import parsing

_NUMBER = re.compile(r"[0-9]+")
#: What browsers and file managers append to a second copy.
_COPY_MARK = re.compile(r"( ?\(\d+\)|[ _-]+(copy|kopie|copie|copia)( ?\(?\d+\)?)?)+$", re.I)
_MASK_WORDS = re.compile(
    r"(?<![a-z])(cent(re|er)[ _-]?lines?|masks?|labels?|annotations?|seg(mentations?)?"
    r"|ground[ _-]?truth|gt)(?![a-z])",
    re.I,
)
#: Fewer images than this, beside a much longer sequence, are previews or screenshots.
_STRAY_COUNT = 5

#: The numbers in a frame's name, and every file that carries them.
Numbered = dict[tuple[int, ...], list[Path]]


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Sorts 2 before 10."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def plain_stem(stem: str) -> str:
    """A name in lower case and single spaces, without the words that mark a mask."""
    return " ".join(re.findall(r"[^\W_]+", _MASK_WORDS.sub(" ", stem).casefold()))


def is_mask_name(stem: str) -> bool:
    return _MASK_WORDS.search(stem) is not None


def names_masks(folder_name: str) -> bool:
    return _MASK_WORDS.fullmatch(folder_name) is not None


def find_sequences(paths: Sequence[Path]) -> list[Numbered]:
    """Group the files whose names differ only in their numbers."""
    originals = {name_pattern(path.stem) for path in paths if not _COPY_MARK.search(path.stem)}
    by_pattern: dict[str, Numbered] = defaultdict(dict)
    for path in sorted(paths, key=lambda path: (len(path.name), path.name)):
        stem = _COPY_MARK.sub("", path.stem)
        if not (_NUMBER.search(stem) and name_pattern(stem) in originals):
            stem = path.stem  # in "frame (1)", "frame (2)" the mark is the frame's number
        numbers = tuple(map(int, _NUMBER.findall(stem)))
        by_pattern[name_pattern(stem)].setdefault(numbers, []).append(path)
    groups = {pattern: group for pattern, group in by_pattern.items() if len(group) > 1}
    unmasked = [group for pattern, group in groups.items() if not _MASK_WORDS.search(pattern)]
    found = [part for group in unmasked or groups.values() for part in _split_runs(group)]
    longest = max(map(len, found), default=0)
    return [group for group in found if len(group) >= min(_STRAY_COUNT, longest / 2)]


def name_pattern(stem: str) -> str:
    return _NUMBER.sub("#", stem.casefold())


def _split_runs(group: Numbered) -> list[Numbered]:
    """Part run1_001, run1_002, run2_001, …, where the last number starts again for each run."""
    parts: dict[tuple[int, ...], Numbered] = defaultdict(dict)
    for numbers in sorted(group):
        parts[numbers[:-1]][numbers] = group[numbers]
    starts = [[numbers[-1] for numbers in part][:2] for part in parts.values()]
    is_counted = all(len(start) == 2 and start[1] - start[0] == 1 for start in starts)
    if is_counted and all(start[0] <= 1 for start in starts):
        return list(parts.values())
    return [dict(sorted(group.items()))]


def without_copies(claims: Iterable[Sequence[Path]]) -> list[Path]:
    """Return the first of the files that claim each frame; the others must be identical to it."""
    kept = []
    for original, *copies in claims:
        for copy in copies:
            with parsing(copy.name):
                is_identical = original.read_bytes() == copy.read_bytes()
            if not is_identical:
                raise InputError(
                    f"{copy.name} and {original.name} are the same frame by number but differ; "
                    "remove one of them."
                )
        kept.append(original)
    return kept


def frame_places(numbers: Sequence[int]) -> Indices | None:
    """Return each frame's place in the whole cine, if numbers that rise in equal steps skip some.

    Numbers that seldom rise by their smallest step, such as times, count nothing.
    """
    steps = np.diff(np.array(numbers, float))
    if not steps.size or (usual := steps.min()) <= 0:
        return None
    if usual > 1 and np.mean(steps != usual) > 0.5:
        return None
    places = np.r_[0, np.cumsum(steps // usual)]
    return places.astype(np.intp) if len(steps) < places[-1] < MAX_FRAMES else None


def gap_notes(numbers: Sequence[int]) -> tuple[str, ...]:
    """Say where the numbering jumps."""
    if (places := frame_places(numbers)) is None:
        return ()
    missing, before = places[-1] + 1 - len(places), numbers[int(np.argmax(np.diff(places) > 1))]
    return (
        f"The numbering lacks {missing} of its frames, first after number {before}. The frames "
        "that are there count from 0, and their times keep the gaps.",
    )
