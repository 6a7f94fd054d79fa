"""`xa-layers measure`."""

import math
from pathlib import Path

from napari_xa_layers.annotation import AnnotatedRun, find_annotations
from napari_xa_layers.cli.options import MethodOptions, Output, Overwrite, RunOptions
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import refuse_existing, refuse_inputs
from napari_xa_layers.core.progress import Progress, progress_bar
from napari_xa_layers.core.record import LastSeparation
from napari_xa_layers.io import read_run
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.measurement.summary import summarise
from napari_xa_layers.measurement.table import LayerSource, describe_mean, frame_rows, score_layer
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
        overrides=run_options.overrides(),
        prefer_saved=True,
    )
    if method_options == MethodOptions():
        choice = annotated.annotations.last_separation or choice
    separator = Separator.for_run(annotated.run, choice.method, **choice.parameters)
    with progress_bar(f"{annotated.run.run_id} {separator.method}") as progress:
        layers = _separated(
            annotated, separator, choice.frame_range(opened.frame_count), beta, progress
        )
    rows = [row for index in annotated.frames for row in frame_rows(annotated, layers, index)]
    write_csv(output, rows, overwrite=overwrite)
    _summarise(annotated, layers[:2])
    print(f"Wrote {output.name}.")


def _separated(
    annotated: AnnotatedRun, separator: Separator, stretch: range, beta: float, progress: Progress
) -> list[LayerSource]:
    """The run and its layers, of which only the annotated frames are kept."""
    run, wanted = annotated.run, annotated.frames
    result = Result(separator.record(run, stretch), run.frames.shape)
    layers = [stack_source("original", run.frames)]
    layers += [result_source(run, result, role, beta) for role in _ROLES]
    needed = range(stretch.start, min(stretch.stop, wanted[-1] + 1))
    for index, separated in zip(
        needed, separator.stream(run.frames, stretch, progress), strict=False
    ):
        if index in wanted:
            result.store(index, separated)
    progress(1.0)
    return layers


def _summarise(annotated: AnnotatedRun, layers: list[LayerSource]) -> None:
    run, frames = annotated.run, annotated.frames
    origin = "centreline masks" if annotated.source == "centrelines" else "the dock's annotations"
    print(f"{run.run_id}: {len(frames)} frames from {origin}.")
    if run.calibration:
        print(f"Spacing: {run.calibration.describe()}.")
    for layer in layers:
        summary = summarise([score_layer(annotated, layer, index) for index in frames])
        local, global_ = (describe_mean(summary, name) for name in ("local_cnr", "global_cnr"))
        print(f"{layer.label}: local CNR {local}, global CNR {global_}")
    if unreviewed := sum(not annotated.is_reviewed(index) for index in frames):
        print(f"{unreviewed} of the frames hold proposals that are not reviewed.")
    for note in run.notes:
        print(note)
