"""Doing the same to every run or still in a folder, with a key to their neutral names."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import Still, read_run, read_stills
from napari_xa_layers.io.read.listing import list_runs
from napari_xa_layers.io.read.names import shareable_reason
from napari_xa_layers.io.write.key_file import describe_key, write_key


def stills_in(path: Path) -> list[Still]:
    """The pictures of a folder, unless they are the frames of runs."""
    try:
        stills = read_stills(path)
    except InputError:
        return []
    with suppress(InputError):
        runs = [read_run(run) for run in list_runs(stills[0].path.parent)]
        if sum(run.frame_count for run in runs) >= len(stills) and not any(
            r.cautions for r in runs
        ):
            return []
    return stills


def for_each_run(
    paths: Sequence[Path],
    act: Callable[[Run], None],
    output: Path,
    read: Callable[[Path], Run] = read_run,
) -> int:
    """Return the exit status. A bad run is left out with its reason, and a copy is skipped."""
    key: list[dict[str, str]] = []
    done: set[str] = set()
    try:
        for number, path in enumerate(paths, start=1):
            key.append(entry := {"run": "", "path": str(path.absolute()), "note": "not finished"})
            try:
                run = read(path)
                entry["run"] = run.run_id
                if run.run_id not in done:
                    done.add(run.run_id)
                    act(run)
                entry["note"] = ""
            except InputError as error:
                entry["note"] = explain(error)
                cause = shareable_reason(error, path)
                print(f"Run {number} of {len(paths)} was left out: {cause}", file=sys.stderr)
    finally:
        key_file = write_key(output, key)
    print(describe_key(key_file))
    return int(any(entry["note"] for entry in key))
