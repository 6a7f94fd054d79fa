"""Time `Separator.update` on the phantom beside OpenCV's MOG2, HyperSpy and plain NumPy.

    python benchmarks/separation_speed.py [--no-slow-peers] [--all-methods]

Needs the `benchmark` extra and an idle machine. Exits with 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from io import StringIO

import cv2
import numpy as np
from plain_numpy import RANK, PlainSeparator, less_closing
from timing import describe_machine, print_header, print_row, threads, verdict

import napari_xa_layers as xa

SIZES_PX = (512, 1024)
FRAME_COUNT, SETTLING_FRAMES, SLOW_PEER_FRAMES = 45, 10, 12
ROUNDS = 5
MOG2 = "OpenCV MOG2"
MOST_TIMES_MOG2 = {"`sw-cf`": {512: 1.25, 1024: 1.25}, "`steady`": {512: 2.0, 1024: 1.0}}
TWO_CORES, LEAST_GAIN_FROM_TWO_CORES = "`sw-cf`, two cores", 1.4


def median_ms(update: Callable, frames: np.ndarray, settling: int = SETTLING_FRAMES) -> float:
    times = []
    for frame in frames:
        start = time.perf_counter()
        update(frame)
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times[settling:]))


def time_method(run: xa.Run, method: str, cores: int = 1, bits: int = 8) -> float:
    frames = run.frames if bits == 8 else run.frames * np.uint16(257)
    separator = xa.Separator.for_run(run, method, full_scale=2**bits - 1, bright_contrast=False)
    with threads(cores):
        return median_ms(separator.update, frames)


def time_mog2(run: xa.Run) -> float:
    cv2.setNumThreads(1)
    return median_ms(cv2.createBackgroundSubtractorMOG2().apply, run.frames)


def time_plain_numpy(run: xa.Run) -> float:
    separator = PlainSeparator(run.frames[0].size, run.spacing_mm[0])
    with threads(1):
        return median_ms(separator.update, run.frames[-SLOW_PEER_FRAMES:], settling=4)


def time_hyperspy(run: xa.Run) -> float:
    """Its closed-form update with the paper's settings; the closing is made beforehand."""
    from hyperspy.learn import orpca

    z = np.stack([less_closing(f, run.spacing_mm[0]) for f in run.frames[-SLOW_PEER_FRAMES:]])
    weight = 2.1 / np.sqrt(z.shape[1])
    with threads(1), redirect_stderr(StringIO()):  # its progress bar
        start = time.perf_counter()
        orpca(z.T, RANK, lambda1=weight, lambda2=weight, method="CF", init="rand", random_state=0)
        return 1000 * (time.perf_counter() - start) / len(z)


def measure(size_px: int, all_methods: bool, slow_peers: bool) -> dict[str, float]:
    """Milliseconds per frame. Contenders take turns, so a slow spell hits them all alike."""
    run = xa.make_phantom(size_px=size_px, frame_count=FRAME_COUNT).run
    others = [name for name, method in xa.METHODS.items() if all_methods and method.is_online]
    contenders = {
        MOG2: time_mog2,
        "`sw-cf`": partial(time_method, method="sw-cf"),
        TWO_CORES: partial(time_method, method="sw-cf", cores=2),
        "`sw-cf`, 16-bit frames": partial(time_method, method="sw-cf", bits=16),
        "`steady`": partial(time_method, method="steady"),
        "`learned`": partial(time_method, method="learned"),
        **{f"`{name}`": partial(time_method, method=name) for name in others},
    }
    rounds = [[timer(run) for timer in contenders.values()] for _ in range(ROUNDS)]
    times_ms = dict(zip(contenders, np.median(rounds, axis=0), strict=True))
    if slow_peers:
        times_ms["`sw-cf` in plain NumPy"] = time_plain_numpy(run)
        times_ms["HyperSpy `orpca`, no closing"] = time_hyperspy(run)
    return times_ms


def report(results: dict[int, dict[str, float]]) -> bool:
    """Print the times and the targets, and return whether all targets are met."""
    print_header("", *(title for n in results for title in (f"{n}², ms", "× MOG2")))
    for name in results[SIZES_PX[0]]:
        pairs = [(f"{ms[name]:.1f}", f"{ms[name] / ms[MOG2]:.2f}") for ms in results.values()]
        print_row(name, *(cell for pair in pairs for cell in pair))
    targets = [
        (f"{name} at {size}²: at most {most:g} × MOG2", ratio := ms[name] / ms[MOG2], ratio <= most)
        for name, limits in MOST_TIMES_MOG2.items()
        for (size, most), ms in zip(limits.items(), results.values(), strict=True)
    ]
    gain = results[1024]["`sw-cf`"] / results[1024][TWO_CORES]
    least = LEAST_GAIN_FROM_TWO_CORES
    targets.append((f"`sw-cf` at 1024²: two cores at least {least} × one", gain, gain >= least))
    print_header("Target", "Measured", "")
    for target, value, met in targets:
        print_row(target, f"{value:.2f}", verdict(met))
    return all(met for *_, met in targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--no-slow-peers", action="store_true", help="skip HyperSpy and NumPy")
    parser.add_argument("--all-methods", action="store_true", help="time every online method")
    args = parser.parse_args()
    slow_peers = not args.no_slow_peers
    print(describe_machine("opencv-python-headless", *["hyperspy"] * slow_peers))
    results = {size: measure(size, args.all_methods, slow_peers) for size in SIZES_PX}
    sys.exit(not report(results))


if __name__ == "__main__":
    main()
