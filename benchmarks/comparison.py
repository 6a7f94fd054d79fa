"""Print the tables of docs/reference/comparison.md: every method beside Ma et al. (2017).

    python benchmarks/comparison.py RUNS --spacing-mm S

Options that this script does not know go to `xa-layers study`.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from markdown_table import print_header, print_row

import napari_xa_layers as xa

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


def study(scratch: Path, *arguments: object) -> list[dict[str, str]]:
    """Run a whole command afresh, and return its summary."""
    output = Path(tempfile.mkdtemp(dir=scratch))
    command = [sys.executable, "-m", "napari_xa_layers.cli", "study", *arguments, "-o", output]
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    with (output / "summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def cell(row: dict[str, str] | None, digits: int, *, with_sd: bool = False) -> str:
    if row is None or not row["mean"]:
        return ""
    spread = f" ± {float(row['sd']):.{digits}f}" if with_sd and row["sd"] else ""
    return f"{float(row['mean']):.{digits}f}{spread}"


def beside_paper(rows: dict[str, dict[str, str]], published: tuple[float | None, ...]) -> list[str]:
    measures = {"local_cnr": 2, "global_cnr": 2, "reconstruction_error": 3}
    return [
        text
        for (measure, digits), value in zip(measures.items(), published, strict=False)
        for text in (
            cell(rows.get(measure), digits, with_sd=digits == 2),
            "" if value is None else f"{value:.{digits}f}",
        )
    ]


def print_tables(runs: Path, options: list[str], scratch: Path) -> None:
    methods = [name for name in xa.METHODS if name != "dsa"]  # a heart does not stand still
    summary = study(scratch, "compare", runs, "--methods", *methods, *options)
    cnr_titles = ["Local CNR", "paper", "Global CNR", "paper"]
    print_header("Method", *cnr_titles, "Error", "paper", "Retention", *GUARDS.values(), "ms")
    for method in dict.fromkeys([*PAPER, *methods]):
        rows = {row["figure"]: row for row in summary if row["method"] == method}
        print_row(
            f"`{method}`" if method in xa.METHODS else method,
            *beside_paper(rows, PAPER.get(method, (None,) * 3)),
            cell(rows.get("retention"), 2),
            *(cell(rows.get(measure), 2) for measure in GUARDS),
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
        )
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("runs", type=Path, help="a folder of annotated runs")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_tables(arguments.runs, options, Path(scratch))


if __name__ == "__main__":
    main()
