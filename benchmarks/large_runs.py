"""Large runs: `python benchmarks/large_runs.py [open] [memory] [tiff]`.

`open` times the first frame of a 1024² x 300 run in each compression. `memory` compares the peak
memory of `xa-layers separate` on 1,000 and on 100 frames. `tiff` writes and reads back 4.6 GB.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import tifffile
from pydicom import uid
from timing import describe_machine, print_header, print_row, verdict

import napari_xa_layers as xa
from napari_xa_layers import io
from napari_xa_layers.core.frames import LazyFrames

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from built_files import write_dicom

DISTINCT_FRAMES = 5


def write_long_run(path: Path, size_px: int, count: int, syntax: uid.UID) -> Path:
    """A few 12-bit phantom frames, compressed once and repeated."""
    phantom = xa.make_phantom(size_px=size_px, frame_count=DISTINCT_FRAMES, injection_at_s=-1)
    frames = phantom.run.frames * np.uint16(16)
    frames += np.random.default_rng(0).integers(16, size=frames.shape, dtype=np.uint16)
    return write_dicom(
        path,
        frames,
        syntax,
        streams=lambda streams: streams * (count // DISTINCT_FRAMES),
        NumberOfFrames=count,
        ImagerPixelSpacing=[round(143 / size_px, 4)] * 2,
    )


def time_first_frame(folder: Path) -> None:
    print_header(
        "1024² × 300, 12 bits", "File", "First frame", "Share of decoding all", "Under 1 s"
    )
    for syntax in (uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless):
        path = write_long_run(folder / "large.dcm", 1024, 300, syntax)
        start = time.process_time()
        run = xa.read_run(path)
        run.frames[0]
        opened = time.process_time()
        run.frames[::30]
        first_s, all_s = opened - start, 30 * (time.process_time() - opened)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        name = syntax.keyword
        print_row(name, size, f"{first_s:.2f} s", f"{first_s / all_s:.1%}", verdict(first_s < 1))


def peak_memory_mb(*arguments: object) -> float:
    program = "import sys; from napari_xa_layers.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"xa-layers {arguments[0]} failed.")
    return peak / 1e6


def compare_memory(folder: Path) -> None:
    runs = [write_long_run(folder / f"{n}.dcm", 512, n, uid.JPEGLosslessSV1) for n in (100, 1000)]
    options = "-o", folder / "out", "--overwrite"
    peak_memory_mb("separate", runs[0], *options)  # kernels compile once
    print_header("`separate`, 512²", "100 frames", "1,000 frames", "At most 300 MB more")
    for kind in io.OUTPUT_FORMATS:
        short, long = (peak_memory_mb("separate", run, *options, "--format", kind) for run in runs)
        print_row(kind, f"{short:.0f} MB", f"{long:.0f} MB", verdict(long - short <= 300))


def check_large_tiff(folder: Path) -> None:
    base = np.random.default_rng(0).random((1024, 1024), np.float32)
    frames = LazyFrames((1100, 1024, 1024), np.float32, lambda index: base + index)
    run = xa.Run(frames, xa.Calibration.typed(0.14, "detector")).with_frame_rate(15)
    path = folder / "large.tif"
    io.write_stack(path, run, frames, role="vessel", record=None)
    again, mapped = xa.read_run(path), tifffile.memmap(path, mode="r")
    is_same = all(
        np.array_equal(stack[index], frames[index])
        for stack in (again.frames, mapped)
        for index in (0, 1023, 1024, 1099)
    )
    is_same &= again.frames.shape == frames.shape and again.calibration == run.calibration
    print(f"\nA TIFF of {path.stat().st_size / 1e9:.1f} GB reads back the same: {verdict(is_same)}")


PARTS = {"open": time_first_frame, "memory": compare_memory, "tiff": check_large_tiff}

if __name__ == "__main__":
    print(describe_machine("pydicom", "imagecodecs"))
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
