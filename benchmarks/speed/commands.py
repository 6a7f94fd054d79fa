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
from real_runs import FIELD_MM, FILM, FRAME_COUNTS, LARGE_FILM, SIZES, RealRun, Size, repeated_film
from table import Row

import napari_xa_layers as xa


@dataclass(frozen=True)
class Command:
    name: str
    #: With {run}, {cd}, {film}, {long_film}, {masks}, {annotated}, {spacing} and {out} to fill in.
    arguments: str
    sizes: Sequence[Size] = SIZES
    #: Whether it starts with an empty numba cache, as after installing.
    is_first_use: bool = False
    #: Whether it may use every core. It is then timed by the clock, not in processor time.
    uses_all_cores: bool = False
    most_mog2: dict[int, float] = field(default_factory=dict)
    most_s: dict[int, float] = field(default_factory=dict)
    most_mb: dict[int, float] = field(default_factory=dict)


#: A film has its own size, and stands in the first column.
_FIRST = SIZES[:1]
_SHORT = [size for size in SIZES if size.frame_count == FRAME_COUNTS[0]]
COMMANDS = (
    Command("`xa-layers info`", "info {run}", most_mog2={512: 350}),
    Command(
        "`xa-layers info`, a 720p film of 1,188 frames",
        "info {long_film}",
        _FIRST,
        uses_all_cores=True,
        most_s={512: 5},
    ),
    Command(
        "`xa-layers separate`, first use",
        "separate {run} -o {out}",
        _FIRST,
        is_first_use=True,
        most_mog2={512: 1400},
    ),
    Command("`xa-layers separate`", "separate {run} -o {out}"),
    Command("`xa-layers measure`", "measure {run} --centrelines {masks} -o {out}/cnr.csv"),
    Command("`xa-layers segment`", "segment {run} -o {out}"),
    Command(
        "`xa-layers study compare`, one run",
        "study compare {annotated} --spacing-mm {spacing} --workers 0 -o {out}",
        _SHORT,
    ),
    Command(
        "`xa-layers report`, a film of 82 frames",
        "report {film} --workers 0 -o {out}",
        _FIRST,
        most_s={512: 10},
    ),
    Command(
        "`xa-layers report`, six views",
        "report {cd} -o {out}",
        _FIRST,
        uses_all_cores=True,
        most_s={512: 20},
        most_mb={512: 1300},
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


def rows(
    runs: dict[Size, list[RealRun]], data: Path, scratch: Path, is_wanted: Callable
) -> Iterator[Row]:
    long_film = repeated_film(data / LARGE_FILM, 12, scratch / "long.mp4")
    films = {"film": data / FILM, "long_film": long_film}
    for command in (command for command in COMMANDS if is_wanted(command.name)):
        row = Row(command.name, command.most_mog2, command.most_s, command.most_mb)
        for size in (size for size in runs if size in command.sizes):
            # The quicker of two tries leaves out the compiling of kernels for this input.
            tries = 2 if size in _SHORT and not command.is_first_use else 1
            costs = [_cost(command, runs[size][0], size, films, scratch) for _ in range(tries)]
            row.seconds[size] = min(
                cost.wall_s if command.uses_all_cores else cost.processor_s for cost in costs
            )
            row.peak_mb[size] = costs[-1].peak_mb
        yield row


def _cost(
    command: Command, real: RealRun, size: Size, films: dict[str, Path], scratch: Path
) -> Cost:
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        places = films | {"run": real.path, "cd": real.path.parent, "masks": real.masks}
        places |= {"spacing": FIELD_MM / size.side_px, "out": folder / "out"}
        if "{annotated}" in command.arguments:
            places["annotated"] = _as_annotated_folder(real, folder / "run")
        environment = {} if command.uses_all_cores else dict(ONE_THREAD)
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
