"""What the speed benchmarks share: a choice of cores, and the head of their report."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import psutil
from threadpoolctl import threadpool_limits

from napari_xa_layers.core.kernels import THREADS_VARIABLE


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Give this package and every BLAS or OpenMP library that many threads."""
    with patch.dict(os.environ, {THREADS_VARIABLE: str(count)}), threadpool_limits(count):
        yield


def describe_machine(*packages: str) -> str:
    """One line on the processor, its load and the versions being timed."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", *packages))
    return (
        f"{next(models, platform.processor())}, {os.cpu_count()} cores, "
        f"{psutil.cpu_percent(interval=0.5):.0f} % busy before the run; "
        f"Python {platform.python_version()}, {versions}."
    )


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
