"""Time `rpca` on 50 phantom frames of 512² beside the pyrpca package, at the same tolerance.

    python benchmarks/rpca_speed.py

Needs the `benchmark` extra and an idle machine. Exits with 1 if the target is missed.
"""

import sys
import time

import numpy as np
from pyrpca import rpca_pcp_ialm
from timing import describe_machine, print_header, print_row, threads, verdict

import napari_xa_layers as xa

LEAST_GAIN = 3.0


def objective(z: np.ndarray, low_rank: np.ndarray, weight: float) -> float:
    """‖X‖* + λ‖Z − X‖₁, which both solvers minimise."""
    singular_values = np.sqrt(np.linalg.eigvalsh(low_rank.T @ low_rank).clip(0))
    return float(singular_values.sum() + weight * np.abs(z - low_rank).sum())


def as_columns(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(len(stack), -1).T.astype(float) / 255


def main() -> None:
    print(describe_machine("pyrpca"))
    run = xa.make_phantom(size_px=512, frame_count=50).run
    settings = xa.METHODS["rpca"].defaults
    xa.separate(run.frames[:3], run.spacing_mm, "rpca")  # compiles the kernels
    with threads(1):
        start = time.perf_counter()
        layers = xa.separate(run.frames, run.spacing_mm, "rpca")
        ours_s = time.perf_counter() - start

        z = as_columns(run.frames - layers.breathing)
        weight = settings.sparsity / np.sqrt(len(z))
        start = time.perf_counter()
        low_rank, _ = rpca_pcp_ialm(z, weight, tol=settings.tolerance, verbose=False)
        theirs_s = time.perf_counter() - start

    print_header("One core", "Seconds", "Objective reached")
    for name, seconds, found in (
        ("`rpca`, closing included", ours_s, as_columns(layers.static)),
        ("pyrpca, no closing", theirs_s, low_rank),
    ):
        print_row(name, f"{seconds:.1f}", f"{objective(z, found, weight):.1f}")
    gain = theirs_s / ours_s
    print(f"\n{gain:.1f} times as fast; target {LEAST_GAIN:g}: {verdict(gain >= LEAST_GAIN)}.")
    sys.exit(gain < LEAST_GAIN)


if __name__ == "__main__":
    main()
