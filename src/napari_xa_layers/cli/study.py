"""`xa-layers study`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from rich import box
from rich.console import Console
from rich.table import Column, Table

from napari_xa_layers import study as studies
from napari_xa_layers.cli.options import MethodOptions, Output, Overwrite, RunOptions, SavedWork
from napari_xa_layers.cli.watching import watching
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.write.key_file import describe_key
from napari_xa_layers.separation.low_contrast import Simulation
from napari_xa_layers.study.cohort.options import Planes
from napari_xa_layers.study.comparing import DEFAULT_METHODS
from napari_xa_layers.study.dilution import DEFAULT_BETAS
from napari_xa_layers.study.scoring.user_function import names_a_function

_SEVERAL = Parameter(consume_multiple=True, negative="")
_Methods = Annotated[list[str] | None, _SEVERAL, Parameter(name=["--methods", "--method"])]
_Switch = Annotated[bool, Parameter(negative="")]

study = App(name="study", help="Compare or tune methods on a folder of annotated runs.")


@Parameter(name="*", group="Cohort and workers")
@dataclass(frozen=True)
class StudyFlags:
    """What every study takes.

    Parameters
    ----------
    cohort
        A CSV file with the column run, and any of patient, concentration, spacing_mm, spacing_at
        and frames_per_s.
    planes
        Where millimetres hold in several planes: study only the runs of one, or pool them.
    group_by
        A further column of that file, such as dose, whose values each get their own results.
    paper_regions
        Use the paper's literal regions for runs traced in the dock too.
    model
        An ONNX file to use in place of the vessel finder that ships.
    workers
        Worker processes on this computer; by default, one for each core.
    scheduler
        Address of a dask scheduler whose workers see the runs at the same paths.
    dashboard
        Serve dask's dashboard, to this computer only.
    """

    cohort: Annotated[Path | None, Parameter(alias="--patients")] = None
    planes: Planes | None = None
    group_by: str | None = None
    paper_regions: _Switch = False
    saved_work: SavedWork = False
    model: Path | None = None
    workers: int | None = None
    scheduler: str | None = None
    dashboard: _Switch = False


@study.command(sort_key=0)
def compare(
    folder: Path,
    /,
    *,
    output: Output,
    methods: _Methods = None,
    layers: Annotated[list[str] | None, _SEVERAL] = None,
    reference: str | None = None,
    overwrite: Overwrite = False,
    flags: StudyFlags = StudyFlags(),
    run_options: RunOptions = RunOptions(),
) -> None:
    """Compare methods by contrast-to-noise ratio and by the vessels that they erase.

    Parameters
    ----------
    folder
        A folder of runs that are annotated in the dock or have a centrelines folder.
    output
        The folder to write into. An interrupted study resumes from it.
    methods
        Names, variants such as sw-cf:rank=8, settings files, or your own Python function as
        FILE.py:function or module:function. Without any: default, sw-cf, mc-ms and ms.
    layers
        Your own method's saved layers, as NAME=FOLDER.
    reference
        Test the others against this method alone, rather than all pairs, and give their CNR
        relative to it.
    """
    chosen, folders = methods or DEFAULT_METHODS, _named_folders(layers or [])
    with _options(flags, run_options, overwrite) as options:
        result = studies.compare(
            folder, output, chosen, layers=folders, reference=reference, options=options
        )
    _show(result)


@study.command(sort_key=1)
def tune(
    folder: Path,
    /,
    *,
    output: Output,
    methods: _Methods = None,
    parameters: Annotated[list[str] | None, _SEVERAL] = None,
    min_retention: float | None = None,
    full_grid: _Switch = False,
    overwrite: Overwrite = False,
    flags: StudyFlags = StudyFlags(),
    run_options: RunOptions = RunOptions(),
) -> None:
    """Find the settings that suit these runs, and test them on patients left out in turn.

    Parameters
    ----------
    folder
        A folder of runs that are annotated in the dock or have a centrelines folder.
    output
        The folder to write into. An interrupted study resumes from it.
    methods
        The methods to tune, or settings to start from. Without any: default.
    parameters
        Vary only these, one after the other.
    min_retention
        The lowest mean retention to accept, from 0 to 1. Without it: 0.02 below the untuned one.
    full_grid
        Try every value, as the paper does, rather than refining a coarse grid.
    """
    with _options(flags, run_options, overwrite) as options:
        result = studies.tune(
            folder,
            output,
            methods or ["default"],
            parameters=parameters,
            min_retention=min_retention,
            full_grid=full_grid,
            options=options,
        )
    _show(result)


@study.command(sort_key=2)
def low_contrast(
    folder: Path,
    /,
    *,
    output: Output,
    alpha: Annotated[list[float] | None, _SEVERAL] = None,
    beta: Annotated[list[float] | None, _SEVERAL] = None,
    simulation: Simulation = "dilution",
    overwrite: Overwrite = False,
    flags: StudyFlags = StudyFlags(),
    run_options: RunOptions = RunOptions(),
    method_options: MethodOptions = MethodOptions(),
) -> None:
    """Measure CNR with less contrast agent, simulated or from a real dilution series.

    Parameters
    ----------
    folder
        A folder of runs that are annotated in the dock or have a centrelines folder.
    output
        The folder to write into. An interrupted study resumes from it.
    alpha
        Shares of the agent to simulate. Without any: 0.5, unless --cohort gives concentrations.
    beta
        Weights of the enhanced view, frame + β · vessel. Without any: 1 and 2.
    simulation
        dilution makes whole vessels paler and keeps the noise. paper is the formula of Ma et al.,
        which also removes noise.
    """
    named, betas = method_options.method or "", beta or DEFAULT_BETAS
    if names_a_function(named) and method_options != MethodOptions(method=named):
        raise InputError("Your own function takes no parameters, preset or settings file.")
    method = named if names_a_function(named) else method_options.choice()
    with _options(flags, run_options, overwrite) as options:
        result = studies.low_contrast(
            folder,
            output,
            method,
            alphas=alpha,
            betas=betas,
            simulation=simulation,
            options=options,
        )
    _show(result)


def _named_folders(layers: list[str]) -> dict[str, str]:
    folders = {name.strip(): folder for name, _, folder in (one.partition("=") for one in layers)}
    if not all(folders.values()) or len(folders) < len(layers):
        raise InputError("--layers takes NAME=FOLDER, with a different name for each folder.")
    return folders


@contextmanager
def _options(flags: StudyFlags, run: RunOptions, overwrite: bool) -> Iterator[studies.StudyOptions]:
    cohort = studies.CohortOptions(
        flags.cohort,
        run.overrides(),
        flags.planes,
        flags.paper_regions,
        flags.group_by,
        flags.model,
        flags.saved_work,
    )
    workers = studies.Workers(flags.workers, flags.scheduler, flags.dashboard)
    with watching() as watcher:
        try:
            yield studies.StudyOptions(cohort, workers, overwrite, watcher)
        except KeyboardInterrupt:
            watcher.on_message("The finished work is kept; run the same command again to resume.")
            raise


def _show(result: studies.StudyResult) -> None:
    # The intervals would not fit a terminal.
    header, rows = result.headline.header, result.headline.rows
    columns = [
        Column(title.replace(" ", "\n", 1), justify="right", no_wrap=True) for title in header[1:]
    ]
    table = Table(
        Column(overflow="fold", min_width=10),
        *columns,
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    for label, *cells in rows:
        table.add_row(label, *(cell.partition("\n")[0] for cell in cells))
    Console(markup=False, emoji=False, highlight=False).print(table)
    for caution in result.cautions:
        print(caution)
    if result.reused_count:
        print(f"Reused {result.reused_count} earlier results and computed {result.computed_count}.")
    print(f"Wrote {', '.join(path.name for path in result.files)}.")
    print(describe_key(result.key))
