"""`xa-layers segment`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from napari_xa_layers.annotation import open_case
from napari_xa_layers.annotation.exchange.pairs import (
    PairFormat,
    describe_privacy,
    refuse_replacing,
    write_pairs,
)
from napari_xa_layers.annotation.mask_editing import with_masks_proposed
from napari_xa_layers.annotation.model import Annotations, area_of
from napari_xa_layers.cli.given_masks import Pictures
from napari_xa_layers.cli.options import Model, Output, Overwrite, RunOptions
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import part_of, progress_bar
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.fit import MaskFit
from napari_xa_layers.io.read.masks.pairs_table import PAIRS_TABLE, PairRow, read_rows
from napari_xa_layers.io.read.masks.reader import read_masks
from napari_xa_layers.io.read.masks.stored import StoredMask
from napari_xa_layers.vessels.segmentation.finder_model import load_model

_WELL_FILLED_COUNT = 10


def segment(
    run: Path,
    /,
    *,
    output: Output,
    frames: Literal["all", "filled", "well-filled", "reviewed"] = "all",
    format: PairFormat = "png",
    cohort: Annotated[Path | None, Parameter(alias="--patients")] = None,
    model: Model = None,
    overwrite: Overwrite = False,
    run_options: RunOptions = RunOptions(),
) -> int:
    """Write frames and their vessel masks as pairs, with a table of reviews and splits.

    Parameters
    ----------
    run
        The run's file, or the folder that holds its frames. It can also be a folder of runs, or of
        unrelated pictures.
    output
        The folder to write into. What it holds of other runs is kept.
    frames
        Which frames to write: all of them, those that are filled with agent, the ten best filled
        (well-filled), or those whose mask you have accepted (reviewed).
    format
        png writes the folders images and masks. tiff and nifti write a stack for each run. coco
        and nnunet write data sets in those layouts. dicom-seg writes DICOM segmentations, which
        need a DICOM run and name the patient.
    cohort
        A CSV file that says whose each run is, in the columns run and patient. Use it if the files
        do not name their patients, so that no patient ends up in both training and validation.
    """
    overrides, pictures = run_options.overrides(), Pictures.at(run)
    finder_model = load_model(model) if model else None
    patients = _patients(cohort, pictures) if cohort else None

    def write(opened: Run) -> None:
        if patients is not None:
            if not (patient := patients.get(opened.path)):
                raise InputError("The cohort table gives no patient for it.")
            opened = replace(opened, patient_hints=(patient,))
        case = open_case(
            opened, overrides=overrides, model=finder_model, keep_calibration=pictures.are_many
        )
        opened, work, finder = case.run, case.annotations, case.finder
        given = _masks_beside(pictures.masks_of(opened), opened, work)
        indices = list(range(opened.frame_count))
        reviewed = {index for index in indices if work.frame(index).accepted_mask}
        reviewed |= {index for index, stored in given.items() if stored.reviewed is not False}
        if frames == "reviewed":
            indices = sorted(reviewed)
        elif frames == "filled":
            indices = finder.filled_frames()
        elif frames == "well-filled":
            indices = sorted(finder.well_filled_frames(_WELL_FILLED_COUNT))
        if not overwrite:
            refuse_replacing(output, opened, work, indices, format, given)
        with progress_bar(opened.run_id) as progress:
            lacking = [index for index in indices if index not in given]
            work = with_masks_proposed(work, lacking, finder, part_of(progress, 0, 0.8))
            write_pairs(
                output,
                opened,
                work,
                indices,
                format,
                overwrite=overwrite,
                progress=part_of(progress, 0.8, 1),
                given=given,
            )
            progress(1)
        count = len(reviewed.intersection(indices))
        pairs = f"{len(indices)} pair{'s' * (len(indices) != 1)}"
        print(f"Wrote {pairs} for {opened.run_id}; {count} reviewed.")
        for note in opened.notes:
            print(note)
        print(describe_privacy(opened, format))

    status = pictures.for_each(write, output)
    if (table := output / PAIRS_TABLE).is_file():
        _caution_on_splits(read_rows(table))
    return status


def _caution_on_splits(rows: list[PairRow]) -> None:
    if len({row.run_id for row in rows if row.cells.get("grouped_by") != "patient"}) > 1:
        print("Where files name no patient, splits go by run or study; --cohort can name them.")
    if len({row.run_id for row in rows}) > 1 and {row.fold == 0 for row in rows} != {True, False}:
        print(
            "Training or validation is empty, since runs that may be one patient's stay together. "
            "Name their patients with --cohort, and write into a new folder."
        )


def _patients(table: Path, pictures: Pictures) -> dict[Path | None, str | None]:
    from napari_xa_layers.study.cohort.table import read_cohort_table

    facts = read_cohort_table(table, pictures.paths).facts
    return {Path(os.path.abspath(path)): row.patient for path, row in facts.items()}  # noqa: PTH100


def _masks_beside(path: Path | None, run: Run, work: Annotations) -> dict[int, StoredMask]:
    """Those of the frames without an accepted mask. A misplaced one is kept, but unreviewed."""
    if path is None or re.search("cent(re|er).?line", f"{path.parent.name} {path.name}", re.I):
        return {}
    masks, fit = {}, MaskFit(run)
    for stored in read_masks(path, run):
        if work.frame(stored.frame).accepted_mask:
            if work.frame(stored.frame).mask != area_of(stored.mask):
                print(
                    f"{run.run_id}: in frame {stored.frame}, the mask that you accepted in the "
                    "window takes the place of the one beside the picture."
                )
        else:
            if doubt := fit.doubt(stored):
                print(f"{run.run_id}: {doubt.sentence} It is written as unreviewed.")
            masks[stored.frame] = replace(stored, reviewed=False) if doubt else stored
    return masks
