"""`xa-layers measure`."""

import math
import warnings
from pathlib import Path
from typing import Any

from napari_xa_layers.annotation import Case, open_case
from napari_xa_layers.annotation.case import centrelines_beside, with_masks_that_win
from napari_xa_layers.annotation.exchange.mask_files import UnconfirmedMaskWarning
from napari_xa_layers.cli.given_masks import Pictures
from napari_xa_layers.cli.options import (
    MethodOptions,
    Model,
    Output,
    Overwrite,
    RunOptions,
    SavedWork,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import refuse_existing, refuse_inputs
from napari_xa_layers.core.layers import RESULT_ROLES, ROLES
from napari_xa_layers.core.progress import progress_bar
from napari_xa_layers.core.record import LastSeparation
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.reader import read_masks
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.measurement.contrast.fidelity import erasing_words
from napari_xa_layers.measurement.contrast.summary import summarise
from napari_xa_layers.measurement.contrast.table import (
    LayerSource,
    describe_mean,
    frame_rows,
    score_layer,
)
from napari_xa_layers.measurement.contrast.values import MEASURES
from napari_xa_layers.measurement.patient.findings import LEAST_COLUMNS, finding_rows
from napari_xa_layers.separation.separator import Separator
from napari_xa_layers.vessels.segmentation.finder_model import load_model
from napari_xa_layers.workspace.layer_sources import result_source, stack_source
from napari_xa_layers.workspace.result import Result

_SUMMARISED = ("local_cnr", "global_cnr", "noise_cnr", "stretches_lost", "width_kept", "noise_left")
_CONTRAST_COLUMNS = ("run", "frame", "vessel", "layer", "local_cnr", "global_cnr")


def measure(
    run: Path,
    /,
    *,
    output: Output,
    centrelines: Path | None = None,
    annotations: Path | None = None,
    saved_work: SavedWork = False,
    lesions: Path | None = None,
    beta: float = 1.0,
    model: Model = None,
    overwrite: Overwrite = False,
    run_options: RunOptions = RunOptions(),
    method_options: MethodOptions = MethodOptions(),
) -> int:
    """Separate a run, and write the contrast of each layer in each annotated frame.

    Parameters
    ----------
    run
        The run's file, or the folder that holds its frames. A folder of runs, or of pictures with
        their masks, gives one table for all.
    output
        The CSV file to write. It has a row for each frame, layer and vessel.
    centrelines
        Measure these centrelines or masks in place of your saved work. Name a folder of pictures
        that are numbered by frame, a stack, a NIfTI or DICOM SEG file, or an export of segment,
        CVAT or Label Studio. The regions are then those of Ma et al. (2017), in which unmarked
        vessels count as background. In a folder of runs, those beside a run's frames outrank your
        saved work too.
    annotations
        Measure this file, made with Save as in the window, in place of your saved work.
    lesions
        Also write this CSV file, with a row for each lesion, aneurysm, calliper and flow
        measurement. It lists the lesions along given centrelines too.
    beta
        How strongly the enhanced layer is enhanced. It is the frame plus beta times the vessel
        layer.
    """
    choice = LastSeparation(**method_options.choice().model_dump())
    if not math.isfinite(beta) or beta < 0:
        raise InputError(f"--beta must be a number from 0, not {beta}.")
    if centrelines and (annotations or saved_work):
        raise InputError("Give centrelines or saved work, not both.")
    outputs = [output, lesions] if lesions else [output]
    if any(path.is_dir() for path in outputs):
        raise InputError("--output and --lesions must name CSV files, not folders.")
    if lesions and lesions.resolve() == output.resolve():
        raise InputError("--output and --lesions must name different files.")
    if not overwrite:
        refuse_existing(outputs)
    overrides, finder_model = run_options.overrides(), load_model(model) if model else None
    rows, findings = list[dict[str, Any]](), list[dict[str, Any]]()
    pictures = Pictures.at(run)

    def add_rows(opened: Run) -> None:
        refuse_inputs(
            outputs, [*opened.files, *filter(None, [annotations, method_options.settings])]
        )
        saved = open_case(
            opened,
            annotation_file=annotations,
            overrides=overrides,
            model=finder_model,
            keep_calibration=pictures.are_many,
        )
        masks = centrelines or pictures.masks_of(opened) or centrelines_beside(opened)
        # Whoever names one run and no masks asks for their own work on it.
        prefers_saved = saved_work or not (centrelines or pictures.are_many or pictures.are_stills)
        uses_saved = bool(annotations or (prefers_saved and saved.annotated_frames))
        if (
            masks
            and not (centrelines or uses_saved)
            and pictures.are_many
            and _is_blank(masks, opened)
        ):
            print(f"{opened.run_id}: its mask is empty.")
            return
        with warnings.catch_warnings(
            record=True, action="always", category=UnconfirmedMaskWarning
        ) as doubts:
            case = with_masks_that_win(saved, masks, saved_work=uses_saved, lesions=bool(lesions))
        if lesions:
            # Masks that merely lie beside a run are for contrast, and hide none of its findings.
            for one in [case] if centrelines or case.source == "dock" else [saved, case]:
                findings.extend(row | {"annotations": one.source} for row in finding_rows(one))
            if case.annotations.has_findings and not case.annotated_frames:
                print(f"{opened.run_id}: nothing is marked for contrast, so it has findings only.")
                _print_notes(case.run)
                return
        if case.annotations.flows and not case.annotated_frames:
            raise InputError("The run has no marks for contrast; xa-layers flow writes its flow.")
        case.check_measurable()
        for doubt in doubts:
            print(f"{opened.run_id}: {doubt.message}")
        last = case.annotations.last_separation if method_options == MethodOptions() else None
        layers = [stack_source("original", opened.frames)]
        if not pictures.are_stills:
            layers += _separated(case, last or choice, beta)
        for index in case.annotated_frames:
            pair = {"pair": name} if (name := pictures.pair_name(opened, index)) else {}
            rows.extend(row | pair for row in frame_rows(case, layers, index))
        _summarise(case, layers[:2])

    status = pictures.for_each(add_rows, output.parent)
    if not (rows or findings):
        raise InputError("No run in the folder could be measured.")
    write_csv(output, rows, overwrite=overwrite, least_columns=_CONTRAST_COLUMNS)
    if lesions:
        write_csv(lesions, findings, overwrite=overwrite, least_columns=LEAST_COLUMNS)
    print(f"Wrote {' and '.join(path.name for path in outputs)}.")
    return status


def _is_blank(masks: Path, run: Run) -> bool:
    return not any(stored.classes.any() for stored in read_masks(masks, run))


def _separated(case: Case, choice: LastSeparation, beta: float) -> list[LayerSource]:
    """The run's layers, of which only the annotated frames are kept."""
    run, wanted = case.run, case.annotated_frames
    separator = Separator.for_run(case, choice.method, **choice.parameters)
    stretch = choice.frame_range(run.frame_count)
    result = Result(case, separator, stretch)
    if choice.inputs not in (None, result.record.inputs):
        print(
            f"{run.run_id}: the reference frames or motions have changed since the last separation "
            "in the window; the present ones are used."
        )
    needed = range(stretch.start, min(stretch.stop, wanted[-1] + 1))
    with progress_bar(f"{run.run_id} {separator.method}") as progress:
        for index, layers in zip(
            needed, separator.stream(run.frames, stretch, progress), strict=False
        ):
            if index in wanted:
                result.store(index, layers)
        progress(1.0)
    return [
        result_source(run, result, role, beta) for role in RESULT_ROLES if ROLES[role].is_scored
    ]


def _summarise(case: Case, layers: list[LayerSource]) -> None:
    run, frames = case.run, case.annotated_frames
    origin = "the masks" if case.source == "centrelines" else "your saved work"
    print(f"{run.run_id}: {len(frames)} frames from {origin}.")
    if case.passed_over == "dock":
        print("It also has marks from the window, which were not used; see --saved-work.")
    elif case.passed_over:
        print("It also has masks beside its frames, which were not used; --centrelines names them.")
    if run.calibration:
        print(f"Spacing: {run.calibration.describe()}.")
    for layer in layers:
        summary = summarise([score_layer(case, layer, index) for index in frames])
        shown = [name for name in _SUMMARISED if name in summary.means or name == "local_cnr"]
        means = (
            f"{MEASURES[n].title[0].lower()}{MEASURES[n].title[1:]} {describe_mean(summary, n)}"
            for n in shown
        )
        print(f"{layer.label}: {', '.join(means)}")
        for reason, count in summary.left_out.items():
            print(f"  {count} of the frames are left out of these means, as {reason}.")
        if words := erasing_words(summary.means):
            print(f"  Caution: {words}.")
    if unreviewed := sum(not case.is_reviewed(index) for index in frames):
        print(f"{unreviewed} of the frames hold proposals that are not reviewed.")
    _print_notes(run)


def _print_notes(run: Run) -> None:
    for note in (*run.notes, *run.cautions):
        print(note)
