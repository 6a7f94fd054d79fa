"""`xa-layers info`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from napari_xa_layers.annotation import with_saved_work
from napari_xa_layers.core.frames import spread_indices
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.separation.recipe import Request, make_recipe

_MOST_FRAMES_SEARCHED = 150
_STRETCHES, _STRETCH_FRAMES = 4, 11


def info(run: Path, /) -> None:
    """Show a run's size, timing and spacing, and where the spacing came from.

    Parameters
    ----------
    run
        The run's file, or the folder that holds its frames.
    """
    for name, value in _facts(with_saved_work(read_run(run))):
        print(f"{name + ':':10}{value}", flush=True)


def _facts(run: Run) -> Iterator[tuple[str, str]]:
    """What the file says comes first, as the rest takes a pass over the pixels."""
    rows, columns = run.frame_shape
    yield "Run ID", run.run_id
    yield "Size", f"{run.frame_count} frames of {rows} × {columns} pixels, {run.frames.dtype}"
    if interval_ms := run.frame_interval_ms:
        yield (
            "Timing",
            f"{run.frames_per_s:.4g} frames/s, {interval_ms:.4g} ms apart, {run.rate_source}",
        )
    else:
        yield "Timing", "unknown"
    whole, run = run, _sample_of(run)
    if run.calibration:
        yield "Spacing", run.calibration.describe()
    else:
        yield "Spacing", f"unknown; separation uses {run.working_calibration.describe()}"
    yield "Contrast", "bright" if run.bright_contrast else "dark"
    share = f"{run.usable_pixels.mean():.0%} of the pixels"
    yield "Usable", f"{share} (without shutters, bars, borders and burnt-in text)"
    if run.covered_boxes:
        yield "Text", describe_blanking(run)
    if run is not whole:
        yield "Sample", f"{run.frame_count} frames were looked at; other commands search all."
    if run.frame_count > 1:
        yield "Method", make_recipe(run, Request()).describe()
    if run.angles_deg:
        yield "Angles", run.describe_angles()
    if run.ecg:
        yield "ECG", f"{len(run.ecg.r_wave_frames)} R waves"
    for note in (*run.describe_picture(), *run.notes, *run.cautions):
        yield "Note", note


def _sample_of(run: Run) -> Run:
    """Stretches of a long run. Two are its ends, by which the default method is chosen."""
    if (count := run.frame_count) <= _MOST_FRAMES_SEARCHED:
        return run
    starts = spread_indices(count - _STRETCH_FRAMES + 1, _STRETCHES)
    indices = sorted({start + step for start in starts for step in range(_STRETCH_FRAMES)})
    return replace(run, frames=run.frames[indices], times_ms=None)
