"""`xa-layers segment`."""

from pathlib import Path
from typing import Literal

from napari_xa_layers.annotation.mask_editing import with_masks_proposed
from napari_xa_layers.annotation.pairs import PairFormat, pair_paths, write_pairs
from napari_xa_layers.annotation.store import load_saved_work
from napari_xa_layers.cli.batch import for_each_run, stills_in
from napari_xa_layers.cli.options import Output, Overwrite, RunOptions
from napari_xa_layers.core.files import refuse_existing
from napari_xa_layers.core.progress import part_of, progress_bar
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.io.read.listing import list_runs
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.vessels.run_vessels import VesselFinder

_WELL_FILLED_COUNT = 10


def segment(
    run: Path,
    /,
    *,
    output: Output,
    frames: Literal["all", "well-filled", "reviewed"] = "all",
    format: PairFormat = "png",
    overwrite: Overwrite = False,
    run_options: RunOptions = RunOptions(),
) -> int:
    """Write frames and their vessel masks as pairs, with a table of which were reviewed.

    A frame gets the mask that was saved in the dock, or else a proposed one.

    Parameters
    ----------
    run
        A file or a folder of frames; or a folder of runs, or of unrelated stills.
    output
        The folder to write into. The pairs of other runs in it stay.
    frames
        Every frame, the ten best-filled ones, or those whose mask was accepted in the dock.
    format
        png writes the folders images and masks; tiff writes one stack of two channels for each run.
    """
    overrides = run_options.overrides()

    def write(opened: Run) -> None:
        opened, work = load_saved_work(opened)
        finder = VesselFinder(opened := overrides.applied_to(opened))
        indices = list(range(opened.frame_count))
        if frames == "reviewed":
            indices = [index for index in indices if work.frame(index).accepted_mask]
        elif frames == "well-filled":
            indices = sorted(finder.well_filled_frames(_WELL_FILLED_COUNT))
        if not overwrite:
            refuse_existing(pair_paths(output, opened, indices, format))
        with progress_bar(opened.run_id) as progress:
            work = with_masks_proposed(work, indices, finder, part_of(progress, 0, 0.8))
            write_pairs(
                output,
                opened,
                work,
                indices,
                format,
                overwrite=overwrite,
                progress=part_of(progress, 0.8, 1),
            )
            progress(1)
        reviewed = sum(bool(work.frame(index).accepted_mask) for index in indices)
        print(f"Wrote {len(indices)} pairs for {opened.run_id}; {reviewed} of them are reviewed.")
        print(describe_blanking(opened))

    stills = [still.path for still in stills_in(run)]
    if len(paths := stills or (list_runs(run) if run.is_dir() else [])) > 1:
        return for_each_run(paths, write, output)
    write(read_run(stills[0] if stills else run))
    return 0
