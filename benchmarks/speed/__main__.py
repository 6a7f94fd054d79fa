"""Time every feature through Python, the command line and the window, and print one table.

    python benchmarks/speed DATA [--only PATTERN] [--frames 40]

Needs the extras `benchmark`, `gui` and `video`, a display (xvfb-run will do) and an idle machine.
Exits with 1 if a target is missed.
"""

import argparse
import compileall
import os
import re
import sys
import tempfile
from itertools import chain
from pathlib import Path

import commands
import library
import window
from real_runs import FRAME_COUNTS, SIDES_PX, SIZES, build_runs
from table import describe_machine, print_table

import napari_xa_layers as xa


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="see docs/performance.md")
    parser.add_argument("--only", default="", help="a regular expression for the rows to time")
    parser.add_argument("--sides", type=int, nargs="+", default=SIDES_PX, choices=SIDES_PX)
    parser.add_argument("--frames", type=int, nargs="+", default=FRAME_COUNTS, choices=FRAME_COUNTS)
    parser.add_argument(
        "--draw-canvas", action="store_true", help="this is slow without a graphics card"
    )
    arguments = parser.parse_args()
    sizes = [s for s in SIZES if s.side_px in arguments.sides and s.frame_count in arguments.frames]
    is_wanted = re.compile(arguments.only).search
    print(describe_machine(), flush=True)
    # An installed package has its bytecode, whatever PYTHONDONTWRITEBYTECODE says.
    compileall.compile_dir(Path(xa.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["XA_LAYERS_HOME"] = str(scratch / "home")
        runs = {size: build_runs(arguments.data, size, scratch) for size in sizes}
        rows = chain(
            library.rows(runs, scratch, is_wanted),
            commands.rows(runs, arguments.data, scratch, is_wanted),
            window.rows(runs, is_wanted, arguments.draw_canvas),
        )
        return 0 if print_table(rows, sizes) else 1


if __name__ == "__main__":
    sys.exit(main())
