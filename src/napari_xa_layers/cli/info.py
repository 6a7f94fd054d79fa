"""`xa-layers info`."""

from pathlib import Path

from napari_xa_layers.annotation import open_case
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.separation.recipe import Request, make_recipe


def info(run: Path, /) -> None:
    """Show a run's size, timing and spacing, and where the spacing came from.

    Parameters
    ----------
    run
        The run's file, or the folder that holds its frames.
    """
    opened = open_case(run).run
    rows, columns = opened.frame_shape
    interval_ms = opened.frame_interval_ms
    facts = {
        "Run ID": opened.run_id,
        "Size": f"{opened.frame_count} frames of {rows} × {columns} pixels, {opened.frames.dtype}",
        "Timing": f"{opened.frames_per_s:.4g} frames/s, {interval_ms:.4g} ms apart"
        if interval_ms
        else "unknown",
        "Spacing": opened.calibration.describe()
        if opened.calibration
        else f"unknown; separation uses {opened.working_calibration.describe()}",
        "Contrast": "bright" if opened.bright_contrast else "dark",
        "Usable": f"{opened.usable_pixels.mean():.0%} of the pixels "
        "(without shutters, black borders and burnt-in text)",
    }
    if opened.covered_boxes:
        facts["Text"] = describe_blanking(opened)
    if opened.frame_count > 1:
        facts["Method"] = make_recipe(opened, Request()).describe()
    if opened.angles_deg:
        facts["Angles"] = opened.describe_angles()
    if opened.ecg:
        facts["ECG"] = f"{len(opened.ecg.r_wave_frames)} R waves"
    for name, value in [
        *facts.items(),
        *(("Note", note) for note in (*opened.notes, *opened.cautions)),
    ]:
        print(f"{name + ':':10}{value}")
