"""Motion layers: `python benchmarks/motion_layers.py [speed] [energies] [--runs FOLDER]`.

`speed` times a run of 512² x 50 and watches its memory. `energies` scores each data term and prior
on scenes with known layers. `--runs` compares `motion-dsa` with subtracting the temporal median,
on a folder of runs with centrelines.
"""

import argparse
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import numpy as np
import psutil
from timing import describe_machine, print_header, print_row, verdict

import napari_xa_layers as xa
from napari_xa_layers.measurement import Contrast
from napari_xa_layers.separation.motion.energy import DataTerm, Prior

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from motion_scenes import layer_error, layered_scene

MOST_SECONDS, MOST_GB = 30, 1.5
SEEDS = range(10, 16)
MOTION_ERROR_PX = 0.3


def motion_dsa(size_px: int, count: int) -> Callable[[], object]:
    run = xa.make_phantom(size_px=size_px, frame_count=count, pan_mm_per_s=(0, 4)).run
    return lambda: xa.separate(run, method="motion-dsa")


def given_motions(size_px: int, count: int) -> Callable[[], object]:
    """Three layers, two of them with dense motions that bend them."""
    frames = 1 - xa.make_phantom(size_px=size_px, frame_count=count).run.frames / np.float32(255)
    y, x = np.indices((size_px, size_px)) / size_px
    motions = np.zeros((count, 3, 2, size_px, size_px), np.float32)
    for index, motion in enumerate(motions):
        motion[1] = 20 * np.sin(0.1 * index) * np.stack([0.5 + y, 0.1 * x])
        motion[2] = 8 * np.sin(0.5 * index) * np.stack([np.sin(3 * y), np.cos(3 * x)])
    return lambda: xa.separate_motion_layers(frames, motions)


def measure(prepare: Callable[[int, int], Callable[[], object]]) -> tuple[float, float, float]:
    """Seconds, CPU seconds and the process's peak memory in GB, once the kernels are compiled."""
    prepare(64, 12)()
    worker, process, peak = threading.Thread(target=prepare(512, 50)), psutil.Process(), 0
    start, cpu_start = time.perf_counter(), time.process_time()
    worker.start()
    while worker.is_alive():
        peak = max(peak, process.memory_info().rss)
        worker.join(0.01)
    return time.perf_counter() - start, time.process_time() - cpu_start, peak / 1e9


def speed() -> bool:
    print_header("512² × 50", "Time", "CPU time", "Peak memory", "Under 30 s and 1.5 GB")
    verdicts = []
    for name, prepare in (("`motion-dsa`", motion_dsa), ("three given motions", given_motions)):
        with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
            seconds, cpu_seconds, gb = fresh_process.apply(measure, [prepare])
        verdicts.append(seconds < MOST_SECONDS and gb < MOST_GB)
        print_row(
            name, f"{seconds:.1f} s", f"{cpu_seconds:.1f} s", f"{gb:.2f} GB", verdict(verdicts[-1])
        )
    return all(verdicts)


def mean_squared_error(**options: object) -> float:
    """Over scenes whose motions are handed over a little wrong, as estimated ones would be."""
    errors = []
    for seed in SEEDS:
        frames, motions, layers = layered_scene(seed)
        slip = np.random.default_rng(seed).normal(0, MOTION_ERROR_PX, (*motions.shape[:3], 1, 1))
        slip[:, 0] = 0
        found = xa.separate_motion_layers(frames, motions + slip, **options)
        errors.append(layer_error(found, layers) ** 2)
    return float(np.mean(errors))


def energies() -> bool:
    print_header("Layer MSE × 10⁻⁵", *(f"`{prior}`" for prior in get_args(Prior)))
    for data_term in get_args(DataTerm):
        errors = (mean_squared_error(data_term=data_term, prior=p) for p in get_args(Prior))
        print_row(f"`{data_term}`", *(f"{1e5 * error:.1f}" for error in errors))
    baseline = mean_squared_error(data_term="l2", prior="none")
    gain, later = (1 - mean_squared_error(iterations=n) / baseline for n in (480, 1920))
    met = gain >= 0.5 and later >= 0.9 * gain
    print(
        f"\nThe default is {gain:.0%} below `l2` with no prior, and {later:.0%} after four times "
        f"the iterations: {verdict(met)}"
    )
    return met


def compare_with_median(folder: Path, spacing_mm: float | None) -> bool:
    print_header("Run", "Global CNR, median", "`motion-dsa`", "Retention, median", "`motion-dsa`")
    rows = []
    for path in xa.find_runs(folder):
        case = xa.open_case(path, spacing_mm).with_masks(path / "centrelines")
        frames = np.asarray(case.run.frames)
        cnr, retention = [], []
        ours = xa.separate(case.run, method="motion-dsa").vessel
        for layer in (frames - np.median(frames, axis=0), ours):
            scores = [Contrast(layer[i], case.regions(i), frames[i]) for i in case.annotated_frames]
            cnr.append(np.mean([score.global_cnr for score in scores]))
            retention.append(
                sum(s.local_contrast for s in scores) / sum(s.frame_contrast for s in scores)
            )
        rows.append(cnr + retention)
        print_row(case.run.run_id, *(f"{value:.2f}" for value in rows[-1]))
    means = np.mean(rows, axis=0)
    print_row("mean", *(f"{value:.2f}" for value in means))
    met = means[1] >= means[0] and means[3] >= means[2]
    print(f"\nNo worse than the median on either count: {verdict(met)}")
    return bool(met)


PARTS = {"speed": speed, "energies": energies}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="speed, energies or both")
    parser.add_argument("--runs", type=Path)
    parser.add_argument("--spacing-mm", type=float)
    arguments = parser.parse_args()
    print(describe_machine())
    results = [PARTS[part]() for part in arguments.parts or ([] if arguments.runs else PARTS)]
    if arguments.runs:
        results.append(compare_with_median(arguments.runs, arguments.spacing_mm))
    sys.exit(not all(results))
