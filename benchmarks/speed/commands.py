"""Whole commands, each in a new process, with their peak memory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from library import ONE_THREAD
from PIL import Image
from real_runs import FIELD_MM, FRAME_COUNTS, RealRun, Size
from table import Row

import napari_xa_layers as xa


@dataclass(frozen=True)
class Command:
    name: str
    #: With {run}, {cd}, {masks}, {annotated}, {spacing} and {out} to fill in.
    arguments: str
    most_mog2: dict[int, float] = field(default_factory=dict)
    on_long_runs: bool = True
    #: Whether it starts with an empty numba cache, as after installing.
    is_first_use: bool = False
    #: Whether it may use every core. It is then timed by the clock, not in processor time.
    uses_workers: bool = False
    most_s: dict[int, float] = field(default_factory=dict)


COMMANDS = (
    Command("`xa-layers info`", "info {run}", {512: 350}),
    Command("`xa-layers separate`, first use", "separate {run} -o {out}", {512: 1400}, False, True),
    Command("`xa-layers separate`", "separate {run} -o {out}"),
    Command("`xa-layers measure`", "measure {run} --centrelines {masks} -o {out}/cnr.csv"),
    Command("`xa-layers segment`", "segment {run} -o {out}"),
    Command(
        "`xa-layers study compare`, one run",
        "study compare {annotated} --spacing-mm {spacing} --workers 0 -o {out}",
        on_long_runs=False,
    ),
    Command(
        "`xa-layers report`, six views",
        "report {cd} -o {out}",
        most_s={512: 20},
        on_long_runs=False,
        uses_workers=True,
    ),
)


@dataclass(frozen=True)
class Cost:
    wall_s: float
    processor_s: float
    peak_mb: float


def watch(arguments: Sequence[str], environment: dict[str, str]) -> Cost:
    """Run Python to its end. Mapped files do not count as memory, as they can be dropped."""
    before, start, peak_bytes = os.times(), time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(
            [sys.executable, *arguments],
            stdout=log,
            stderr=subprocess.STDOUT,
            env=os.environ | environment,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [one.memory_info() for one in (process, *process.children(recursive=True))]
                peak_bytes = max(peak_bytes, sum(m.rss - getattr(m, "shared", 0) for m in family))
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(arguments)} failed:\n{log.read().decode()}")
    after = os.times()
    processor_s = after.children_user + after.children_system
    processor_s -= before.children_user + before.children_system
    return Cost(time.perf_counter() - start, processor_s, peak_bytes / 1e6)


def rows(runs: dict[Size, list[RealRun]], scratch: Path, is_wanted: Callable) -> Iterator[Row]:
    for command in (command for command in COMMANDS if is_wanted(command.name)):
        row = Row(command.name, command.most_mog2, command.most_s)
        for size, (real, *_) in runs.items():
            if size.frame_count == FRAME_COUNTS[0]:
                # The lesser of two leaves out the compiling of kernels for this size.
                costs = [
                    _cost(command, real, size, scratch) for _ in range(2 - command.uses_workers)
                ]
            elif command.on_long_runs:
                costs = [_cost(command, real, size, scratch)]
            else:
                continue
            row.seconds[size] = min(
                c.wall_s if command.uses_workers else c.processor_s for c in costs
            )
            row.peak_mb[size] = costs[-1].peak_mb
        yield row


def _cost(command: Command, real: RealRun, size: Size, scratch: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        places = {"run": real.path, "cd": real.path.parent, "masks": real.masks}
        places |= {"spacing": FIELD_MM / size.side_px, "out": folder / "out"}
        if "{annotated}" in command.arguments:
            places["annotated"] = _as_annotated_folder(real, folder / "run")
        environment = {} if command.uses_workers else dict(ONE_THREAD)
        if command.is_first_use:
            environment["NUMBA_CACHE_DIR"] = str(folder / "kernels")
        arguments = [word.format(**places) for word in command.arguments.split()]
        return watch(["-m", "napari_xa_layers.cli", *arguments], environment)


def _as_annotated_folder(real: RealRun, folder: Path) -> Path:
    shutil.copytree(real.masks, folder / "centrelines")
    (folder / "frames").mkdir()
    for index, frame in enumerate(xa.read_run(real.path).frames):
        Image.fromarray(frame).save(folder / "frames" / f"{index:03d}.png", compress_level=1)
    return folder
