"""`xa-layers measure`."""

import math
from pathlib import Path
from typing import Any

from napari_xa_layers.annotation import ALL_VESSELS, AnnotatedRun, find_annotations
from napari_xa_layers.cli.options import MethodOptions, Output, Overwrite, RunOptions, progress_bar
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import refuse_existing, refuse_inputs
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.core.record import LastSeparation
from napari_xa_layers.io import read_run
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.measurement.table import describe_mean, frame_rows
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.workspace.layer_sources import result_source, stack_source
from napari_xa_layers.workspace.result import Result

_ROLES = ("vessel", "enhanced", "static", "breathing")


def measure(
    run: Path,
    /,
    *,
    output: Output,
    centrelines: Path | None = None,
    annotations: Path | None = None,
    beta: float = 1.0,
    overwrite: Overwrite = False,
    run_options: RunOptions = RunOptions(),
    method_options: MethodOptions = MethodOptions(),
) -> None:
    """Separate a run, and write the contrast of each layer in each annotated frame.

    Without --centrelines or --annotations, the work saved by the dock is measured, or else the
    run's own centrelines folder. The dock's work brings the settings of its last separation.

    Parameters
    ----------
    run
        A file or a folder of frames.
    output
        The CSV file to write.
    centrelines
        A folder of PNG or TIFF masks named by frame. They get the paper's literal regions.
    annotations
        An annotation file saved from the dock.
    beta
        Weight of the vessel layer in the enhanced view.
    """
    choice = LastSeparation(**method_options.choice().model_dump())
    if not math.isfinite(beta) or beta < 0:
        raise InputError(f"--beta must be a number from 0, not {beta}.")
    if output.is_dir():
        raise InputError("--output must name a CSV file, not a folder.")
    if not overwrite:
        refuse_existing([output])
    opened = read_run(run)
    refuse_inputs([output], [*opened.files, *filter(None, [annotations, method_options.settings])])
    annotated = find_annotations(
        opened,
        centrelines=centrelines,
        annotation_file=annotations,
        adjust=run_options.applied_to,
        prefer_saved=True,
    )
    if method_options == MethodOptions():
        choice = annotated.annotations.last_separation or choice
    with progress_bar(f"{annotated.run.run_id} {choice.method}") as progress:
        rows = _rows(annotated, choice, beta, progress)
    write_csv(output, rows, overwrite=overwrite)
    _summarise(annotated, rows, choice.method)
    print(f"Wrote {output.name}.")


def _rows(
    annotated: AnnotatedRun, choice: LastSeparation, beta: float, progress: Progress
) -> list[dict[str, Any]]:
    run, wanted = annotated.run, annotated.frames
    separator = Separator.for_run(run, choice.method, **choice.parameters)
    stretch = choice.frame_range(run.frame_count)
    result = Result(separator.record(run, stretch), run.frames.shape)
    layers = [stack_source("original", run.frames)]
    layers += [result_source(run, result, role, beta) for role in _ROLES]
    needed = range(stretch.start, min(stretch.stop, wanted[-1] + 1))
    for index, separated in zip(
        needed, separator.stream(run.frames, stretch, progress), strict=False
    ):
        if index in wanted:
            result.store(index, separated)
        progress((index + 1 - needed.start) / len(needed))
    return [row for index in wanted for row in frame_rows(annotated, layers, index)]


def _summarise(annotated: AnnotatedRun, rows: list[dict[str, Any]], method: str) -> None:
    run, frames = annotated.run, annotated.frames
    origin = "centreline masks" if annotated.source == "centrelines" else "the dock's annotations"
    print(f"{run.run_id}: {len(frames)} frames from {origin}.")
    if run.calibration:
        print(f"Spacing: {run.calibration.describe()}.")
    for layer, label in (("original", "original"), ("vessel", f"{method} vessel")):
        own = [row for row in rows if (row["layer"], row["vessel"]) == (layer, ALL_VESSELS)]
        local, global_ = (describe_mean(row[n] for row in own) for n in ("local_cnr", "global_cnr"))
        print(f"{label}: local CNR {local}, global CNR {global_}")
    if unreviewed := sum(not annotated.is_reviewed(index) for index in frames):
        print(f"{unreviewed} of the frames hold proposals that are not reviewed.")
    for note in run.notes:
        print(note)
