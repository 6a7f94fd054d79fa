"""`xa-layers separate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from napari_xa_layers.annotation import Case, open_case
from napari_xa_layers.cli.batch import for_each_run
from napari_xa_layers.cli.options import MethodOptions, Output, Overwrite, RunOptions
from napari_xa_layers.core.progress import progress_bar
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import OUTPUT_FORMATS, layer_paths, read_run, write_layers
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read.listing import list_runs
from napari_xa_layers.io.read.names import without_names
from napari_xa_layers.io.write.privacy import describe_blanking
from napari_xa_layers.separation.separator import Separator

_FORMAT_HELP = " ".join(f"{name}: {kind.description}" for name, kind in OUTPUT_FORMATS.items())


def separate(
    run: Path,
    /,
    *,
    output: Output,
    format: Annotated[str, Parameter(help=_FORMAT_HELP)] = "tiff",
    first_frame: int = 0,
    last_frame: int | None = None,
    overwrite: Overwrite = False,
    run_options: RunOptions = RunOptions(),
    method_options: MethodOptions = MethodOptions(),
) -> int:
    """Write the breathing, static and vessel layers of a run, and the settings used.

    Parameters
    ----------
    run
        The run's file, or the folder that holds its frames. It can also be a CD, a folder or a zip
        archive of runs; each then gets a subfolder of the output.
    output
        The folder to write into.
    first_frame
        The first frame to separate, counted from 0.
    last_frame
        The last frame to separate. By default, the run's last.
    """
    choice = method_options.choice()
    # Mistyped options must fail once, and before any run of a folder leaves a file.
    layer_paths(output, format)
    overrides = run_options.overrides()
    paths = list_runs(run) if located(run).is_dir() else []

    def write(opened: Run, folder: Path) -> None:
        case = open_case(opened, overrides=overrides, keep_calibration=len(paths) > 1)
        stop = opened.frame_count if last_frame is None else last_frame + 1
        separate_to_folder(case, choice, folder, range(first_frame, stop), format, overwrite)

    if len(paths) < 2:
        write(read_run(run), output)
        return 0
    return for_each_run(paths, lambda opened: write(opened, output / opened.run_id), output)


def separate_to_folder(
    case: Case, choice: MethodChoice, folder: Path, frames: range, format: str, overwrite: bool
) -> None:
    """Stream one run into its files."""
    run, separator = case.run, Separator.for_run(case, choice.method, **choice.parameters)
    record = separator.record(run, frames)
    with progress_bar(f"{run.run_id} {record.method}") as progress:
        layers = separator.stream(run.frames, frames, progress)
        paths = write_layers(folder, run, record, layers, format=format, overwrite=overwrite)
    print(f"Wrote {', '.join(path.name for path in paths)} for {run.run_id}.")
    if separator.choice:
        print(f"Method: {separator.choice.describe()}; --method overrules that.")
    print(f"Spacing: {record.calibration.describe()}.")
    if record.bright_contrast:
        print("The contrast agent is taken to be bright; --contrast dark overrules that.")
    for note in (*run.notes, *run.cautions):
        print(without_names(note, run.path) if run.path else note)
    print(describe_blanking(run))
    if format.lower() == "dicom":
        print(OUTPUT_FORMATS["dicom"].description)
