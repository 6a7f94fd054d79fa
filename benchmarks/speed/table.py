"""The rows of the one table, with their targets."""

import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import psutil
from real_runs import FRAME_COUNTS, SIDES_PX, Size

#: A control answers in time if the window never stands still for longer. One that adds layers may
#: take the second time.
LONGEST_STALL_S, LONGEST_ADDING_S = 0.1, 0.25
#: Memory is flat if the long run needs at most this many times that of the short one.
MOST_MEMORY_GROWTH = 1.25


@dataclass
class Row:
    name: str
    #: By the frames' side: the most time for the short run, in MOG2's times for a frame that size.
    most_mog2: dict[int, float] = field(default_factory=dict)
    #: Likewise in seconds and MB, on the machine of docs/performance.md. A ratio alone lets a miss
    #: pass whenever MOG2 is slow too.
    most_s: dict[int, float] = field(default_factory=dict)
    most_mb: dict[int, float] = field(default_factory=dict)
    adds_layers: bool = False
    seconds: dict[Size, float] = field(default_factory=dict)
    stall_s: dict[Size, float] = field(default_factory=dict)
    #: In the processor time of the window's thread, which other programs affect less.
    own_stall_s: dict[Size, float] = field(default_factory=dict)
    peak_mb: dict[Size, float] = field(default_factory=dict)


def describe_machine() -> str:
    """One line on the processor, its load and the versions that are timed."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    packages = "numpy", "numba", "onnxruntime", "napari", "opencv-python-headless"
    return (
        f"{next(models, platform.processor())}, {os.cpu_count()} cores, "
        f"{psutil.cpu_percent(interval=0.5):.0f} % busy at the start; "
        f"Python {platform.python_version()}, {', '.join(f'{p} {version(p)}' for p in packages)}."
    )


def print_table(rows: Iterable[Row], sizes: list[Size]) -> bool:
    """Print each row as it comes, and return whether every target is met. MOG2 comes first."""
    header = ["", *(f"{side}² × {count}" for side, count in sizes), "× MOG2", "Targets"]
    print("", "| " + " | ".join(header) + " |", "|---" * len(header) + "|", sep="\n")
    all_met, mog2 = True, None
    for row in rows:
        mog2 = mog2 or row
        ratios = {
            size.side_px: seconds / mog2.seconds[size]
            for size, seconds in row.seconds.items()
            if size.frame_count == FRAME_COUNTS[0] and not row.stall_s
        }
        targets = _targets(row, ratios)
        all_met &= all(targets.values())
        cells = [
            row.name,
            *(_cell(row, size) for size in sizes),
            ", ".join(map(_rounded, ratios.values())),
            "; ".join(
                text if is_met else f"**{text}: missed**" for text, is_met in targets.items()
            ),
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
    return all_met


def _targets(row: Row, ratios: dict[int, float]) -> dict[str, bool]:
    targets = {
        f"≤ {most:g} × at {side}²": ratios[side] <= most
        for side, most in row.most_mog2.items()
        if side in ratios
    }
    for limits, values, unit in ((row.most_s, row.seconds, "s"), (row.most_mb, row.peak_mb, "MB")):
        for side, most in limits.items():
            if (value := values.get(Size(side, FRAME_COUNTS[0]))) is not None:
                targets[f"≤ {most:g} {unit} at {side}²"] = value <= most
    if row.stall_s:
        most = LONGEST_ADDING_S if row.adds_layers else LONGEST_STALL_S
        targets[f"stall ≤ {most} s"] = max(row.stall_s.values()) <= most
    pairs = [[row.peak_mb.get(Size(side, count)) for count in FRAME_COUNTS] for side in SIDES_PX]
    if growths := [long / short for short, long in pairs if short and long]:
        targets[f"memory × {max(growths):.2f}"] = max(growths) <= MOST_MEMORY_GROWTH
    return targets


def _cell(row: Row, size: Size) -> str:
    parts = [_duration(row.seconds[size])] if size in row.seconds else []
    if size in row.stall_s:
        parts.append(f"({1000 * row.stall_s[size]:.0f} / {1000 * row.own_stall_s[size]:.0f})")
    parts += [f"({row.peak_mb[size]:.0f} MB)"] if size in row.peak_mb else []
    return " ".join(parts) or "–"


def _duration(seconds: float) -> str:
    return f"{_rounded(seconds)} s" if seconds >= 1 else f"{_rounded(1000 * seconds)} ms"


def _rounded(value: float) -> str:
    return f"{value:.{0 if value >= 10 else 1 if value >= 2 else 2}f}"
