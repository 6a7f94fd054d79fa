"""Telling from its name which frame of which run a mask belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.sequences import name_pattern, plain_stem

UNREVIEWED = "unreviewed"
#: The folders of an export of all annotations, whose plain numbers count from 0.
EXPORT_FOLDERS = ("centrelines", "lumen", "painted-foreground", "painted-background", "left-out")

_LAST_NUMBER = re.compile(r"(.*?)([0-9]+)([^0-9]*)")
_INDEX = "index"


def mask_stem(index: int, run: Run, *, reviewed: bool) -> str:
    """Return a name under which `frames_of_masks` finds this frame, wherever the file is put."""
    stem = f"{index:03d}" if reviewed else f"{index:03d}-{UNREVIEWED}"
    counts_alike = all(number == index for number, index in _frame_numbers(run).items())
    return stem if counts_alike else f"{_INDEX}-{stem}"


def frames_of_masks(paths: Sequence[Path], run: Run) -> dict[int, Path]:
    """Return this run's masks by frame. Other runs' are left out, and what is ambiguous refused."""
    own_files = {plain_stem(path.stem): index for index, path in enumerate(_frame_files(run))}
    found = [(own_files[plain_stem(p.stem)], p) for p in paths if plain_stem(p.stem) in own_files]
    named = {path for _, path in found}
    groups: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    for path in paths:
        if path not in named and (parts := _split(path.stem)):
            groups[parts[0]].append((parts[1], path))
    for prefix in _own_prefixes(list(groups), run, has_named=bool(found)):
        found += _counted(prefix, groups[prefix], run)
    if run.frame_count == 1 and not found and len(paths) == 1:
        return {0: paths[0]}
    frames: dict[int, Path] = {}
    for index, path in sorted(found):
        if frames.setdefault(index, path) != path:
            raise InputError(
                f"{path.name} and {frames[index].name} are both masks of frame {index}."
            )
    return frames


def _frame_files(run: Run) -> Sequence[Path]:
    return run.files if len(run.files) == run.frame_count else ()


def _frame_numbers(run: Run) -> dict[int, int]:
    """The frames by the last number in their files' names, where that tells them apart."""
    parts = [_split(path.stem) for path in _frame_files(run)]
    numbers = {part[1]: index for index, part in enumerate(parts) if part}
    return numbers if len(numbers) == run.frame_count > 1 else {}


def _split(stem: str) -> tuple[str, int] | None:
    """What a name says besides its last number, and that number."""
    match = _LAST_NUMBER.fullmatch(plain_stem(re.sub(UNREVIEWED, "", stem, flags=re.I)))
    if match is None:
        return None
    words = f"{match[1]} {match[3]}".split()
    return " ".join(word for word in words if word != "frame"), int(match[2])


def _own_prefixes(prefixes: list[str], run: Run, *, has_named: bool) -> list[str]:
    names = {plain_stem(run.name), plain_stem(run.run_id)}
    names |= {part[0] for path in _frame_files(run)[:1] if (part := _split(path.stem))}
    own = [prefix for prefix in prefixes if prefix in names - {""}]
    plain = [prefix for prefix in prefixes if prefix in ("", _INDEX)]
    if own or plain or has_named:
        return own or plain
    patterns = {name_pattern(name) for name in names}
    unknown = [
        prefix
        for prefix in prefixes
        if name_pattern(prefix) not in patterns and not re.fullmatch("run [0-9a-f]{10}", prefix)
    ]
    if len(prefixes) > len(unknown):
        raise InputError("The masks in this folder are named after other runs, not after this one.")
    if len(unknown) > 1:
        raise InputError(
            f"The folder holds masks under {len(unknown)} different names, and none is this run's; "
            "put the run's own in a folder by themselves."
        )
    return unknown


def _counted(prefix: str, masks: list[tuple[int, Path]], run: Run) -> list[tuple[int, Path]]:
    """A number is a frame's index from 0, or the number in its file's name, whichever fits."""
    by_index = {index: index for index in range(run.frame_count)}
    is_ours = prefix in (_INDEX, plain_stem(run.run_id)) or all(
        re.fullmatch(f"[0-9]{{3,}}(-{UNREVIEWED})?", path.stem)
        and path.parent.name in EXPORT_FOLDERS
        for _, path in masks
    )
    readings = [by_index] if is_ours or not _frame_numbers(run) else [by_index, _frame_numbers(run)]
    numbers = [number for number, _ in masks]
    fitting = {tuple(map(r.__getitem__, numbers)) for r in readings if r.keys() >= set(numbers)}
    if not fitting and not is_ours and sorted(numbers) == list(range(1, run.frame_count + 1)):
        fitting = {tuple(number - 1 for number in numbers)}
    if not fitting:
        raise InputError(
            f"There is a mask for frame {max(numbers)}, but the run has frames 0 to "
            f"{run.frame_count - 1}."
        )
    if len(fitting) > 1:
        raise InputError(
            f"{masks[0][1].name} may count frames from 0, or as the run's files do. Name each mask "
            "after its frame's file, or start its name with index- to count from 0."
        )
    return list(zip(fitting.pop(), (path for _, path in masks), strict=True))
