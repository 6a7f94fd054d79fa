"""How `study compare` scales with workers and runs, and the tables of docs/reference/comparison.md.

    python benchmarks/studies.py                                 # on 24 phantom runs
    python benchmarks/studies.py RUNS --spacing-mm S             # on your own
    python benchmarks/studies.py RUNS --spacing-mm S --tables    # every method beside the paper

Options that this script does not know go to `xa-layers study`.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from PIL import Image
from timing import describe_machine, print_header, print_row, verdict

import napari_xa_layers as xa

METHODS = ["default", "sw-cf", "mc-ms", "ms"]
LEAST_SPEED_UP, MOST_SECONDS, MOST_MEMORY_GROWTH = 1.6, 120, 1.15

GUARDS = {
    "stretches_lost": "Lost",
    "width_kept": "Width",
    "thin_gaps": "Thin",
    "pale_gaps": "Pale",
    "throat_gaps": "Throat",
}
#: Local CNR, global CNR and reconstruction error in Ma et al. (2017).
PAPER = {
    "original": (0.991, 0.507, None),
    "ms": (1.811, 2.211, 0),
    "mc-ms": (2.396, 3.210, 0),
    "rpca-window": (2.134, 2.278, 0),
    "rpca-window-tuned": (2.170, 1.881, 0),
    "bcd": (3.010, 3.453, 0.026),
    "cf": (3.010, 3.509, 0.030),
    "ed-bcd": (3.209, 4.257, 0.021),
    "ed-cf": (3.226, 4.422, 0.023),
    "sld-bcd": (3.169, 4.085, 0.022),
    "sld-cf": (3.246, 4.500, 0.022),
    "sw-bcd": (3.170, 4.150, 0.022),
    "sw-cf": (3.281, 4.602, 0.022),
    "rpca": (3.227, 5.176, 0.007),
}
PAPER_AT_HALF_CONTRAST = {
    "original": (0.592, 0.338),
    "vessel": (3.170, 4.048),
    "enhanced": (0.875, 0.452),
}


def write_phantoms(folder: Path, count: int = 24) -> list[str]:
    """Write runs like those of the real cohort, and return the options that they need."""
    for seed in range(count):
        phantom = xa.make_phantom(seed, frame_count=32, frames_per_s=7.5)
        images = {
            "frames": enumerate(phantom.run.frames),
            "centrelines": ((index, phantom.centrelines[index]) for index in range(18, 26)),
        }
        for name, numbered in images.items():
            (place := folder / f"run{seed}" / name).mkdir(parents=True)
            for index, image in numbered:
                Image.fromarray(image).save(place / f"{index:03d}.png", compress_level=1)
    return ["--spacing-mm", str(phantom.spacing_mm), "--frames-per-s", "7.5"]


def study(scratch: Path, *arguments: object) -> tuple[float, float, list[dict[str, str]]]:
    """Run a whole command afresh; return its seconds, its peak megabytes and its summary."""
    output = Path(tempfile.mkdtemp(dir=scratch))
    command = [sys.executable, "-m", "napari_xa_layers.cli", "study", *arguments, "-o", output]
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
        time.sleep(0.25)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(process.returncode)
    with (output / "summary.csv").open(encoding="utf-8-sig") as file:
        return seconds, peak_bytes / 1e6, list(csv.DictReader(file))


def measure_scaling(runs: Path, options: list[str], scratch: Path) -> bool:
    paths = xa.find_runs(runs)
    (third := scratch / "third").mkdir()
    for number, path in enumerate(paths[::3]):
        (third / f"{number}{path.suffix}").symlink_to(path.resolve())

    def compare(folder: Path, workers: int) -> tuple[float, float]:
        arguments = ["--methods", *METHODS, "--workers", workers, *options]
        return study(scratch, "compare", folder, *arguments)[:2]

    compare(third / f"0{paths[0].suffix}", 1)  # compiles the kernels
    few, one, two = compare(third, 2), compare(runs, 1), compare(runs, 2)
    speed_up, growth = one[0] / two[0], two[1] / few[1]
    met = [two[0] < MOST_SECONDS, speed_up >= LEAST_SPEED_UP, growth <= MOST_MEMORY_GROWTH]
    print_header(f"Comparing {len(METHODS)} methods on {len(paths)} runs", "Measured", "Target")
    print_row("Two workers", f"{two[0]:.0f} s", f"under {MOST_SECONDS} s, {verdict(met[0])}")
    print_row(
        "One worker's time over that",
        f"{speed_up:.2f} ({one[0]:.0f} s)",
        f"at least {LEAST_SPEED_UP}, {verdict(met[1])}",
    )
    print_row(
        f"Peak memory over that for {len(paths[::3])} runs",
        f"{growth:.2f} ({two[1]:.0f} MB)",
        f"at most {MOST_MEMORY_GROWTH}, {verdict(met[2])}",
    )
    return all(met)


def cell(row: dict[str, str] | None, digits: int, *, with_sd: bool = False) -> str:
    if row is None or not row["mean"]:
        return ""
    spread = f" ± {float(row['sd']):.{digits}f}" if with_sd and row["sd"] else ""
    return f"{float(row['mean']):.{digits}f}{spread}"


def beside_paper(rows: dict[str, dict[str, str]], published: tuple[float | None, ...]) -> list[str]:
    figures = {"local_cnr": 2, "global_cnr": 2, "reconstruction_error": 3}
    return [
        text
        for (figure, digits), value in zip(figures.items(), published, strict=False)
        for text in (
            cell(rows.get(figure), digits, with_sd=digits == 2),
            "" if value is None else f"{value:.{digits}f}",
        )
    ]


def print_tables(runs: Path, options: list[str], scratch: Path) -> None:
    methods = [name for name in xa.METHODS if name != "dsa"]  # a heart does not stand still
    summary = study(scratch, "compare", runs, "--methods", *methods, *options)[2]
    cnr_titles = ["Local CNR", "paper", "Global CNR", "paper"]
    print_header("Method", *cnr_titles, "Error", "paper", "Retention", *GUARDS.values(), "ms")
    for method in dict.fromkeys([*PAPER, *methods]):
        rows = {row["figure"]: row for row in summary if row["method"] == method}
        print_row(
            f"`{method}`" if method in xa.METHODS else method,
            *beside_paper(rows, PAPER.get(method, (None,) * 3)),
            cell(rows.get("retention"), 2),
            *(cell(rows.get(figure), 2) for figure in GUARDS),
            cell(rows.get("ms_per_frame"), 0),
        )
    halved = {
        method: study(
            scratch,
            "low-contrast",
            runs,
            "--method",
            method,
            "--simulation",
            how,
            "--beta",
            1,
            *options,
        )[2]
        for method, how in (("sw-cf", "paper"), ("default", "dilution"))
    }
    print_header("Half the contrast agent", *cnr_titles, "Retention")
    for method, summary in halved.items():
        for layer, published in PAPER_AT_HALF_CONTRAST.items():
            rows = {r["figure"]: r for r in summary if r["alpha"] and r["layer"] == layer}
            print_row(
                f"`{summary[0]['method']}` {layer}",
                *beside_paper(rows, published if method == "sw-cf" else (None, None)),
                cell(rows.get("retention"), 2),
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("runs", nargs="?", type=Path, help="a folder of annotated runs")
    parser.add_argument("--tables", action="store_true", help="score every method instead")
    arguments, options = parser.parse_known_args()
    print(describe_machine("distributed"), flush=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        runs = arguments.runs or scratch / "phantoms"
        if arguments.runs is None:
            options = [*write_phantoms(runs), *options]
        if arguments.tables:
            print_tables(runs, options, scratch)
            return 0
        return 0 if measure_scaling(runs, options, scratch) else 1


if __name__ == "__main__":
    sys.exit(main())
