"""`xa-layers flow`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import tifffile
from cyclopts import Parameter

from napari_xa_layers.annotation import Case, open_case
from napari_xa_layers.annotation.flow_editing import with_flow_along, with_flows_proposed
from napari_xa_layers.annotation.model import mask_of, trace_along
from napari_xa_layers.cli.options import Model, Output, Overwrite, RunOptions
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file, refuse_existing, refuse_inputs
from napari_xa_layers.core.progress import progress_bar
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.measurement.flow.artery_flow import flow_of
from napari_xa_layers.measurement.flow.page import write_flow_page, write_time_map
from napari_xa_layers.measurement.flow.region_curve import region_curve
from napari_xa_layers.measurement.flow.table import describe_flow, flow_sentences
from napari_xa_layers.measurement.flow.time_maps import (
    TimeMap,
    arrival_map,
    is_for_dsa,
    time_to_peak_map,
)
from napari_xa_layers.measurement.lumen.heartbeat import end_diastolic_frames
from napari_xa_layers.measurement.patient.findings import finding_rows
from napari_xa_layers.measurement.patient.unattended import needs_search
from napari_xa_layers.vessels.exposure import checked_index
from napari_xa_layers.vessels.tracing.tracer import checked_points

#: What writes each file, by the file's name.
Writers = dict[str, Callable[[Path], object]]


def flow(
    run: Path,
    /,
    *,
    output: Output,
    points: Annotated[
        tuple[str, ...], Parameter(consume_multiple=True, negative="", show_default=False)
    ] = (),
    frame: int | None = None,
    vessel: str | None = None,
    maps: Annotated[bool, Parameter(negative="", show_default=False)] = False,
    model: Model = None,
    overwrite: Overwrite = False,
    run_options: RunOptions = RunOptions(),
) -> None:
    """Write the velocity and the TIMI frame count of a run's arteries, with pictures and curves.

    Parameters
    ----------
    run
        The run's file, or the folder that holds its frames.
    output
        The folder to write into.
    points
        Measure along these pixels of one artery. Give two or more, from the origin downstream, each
        as row,column. For example: 110,140 390,400.
    frame
        The frame in which you read off the points, counted from 0. The arrival map is drawn on it
        too. Of several injections, the one that it lies in is timed.
    vessel
        The name of the artery through the points, such as LAD. By default, it is named
        automatically.
    maps
        Also write a map of when the agent arrives in each branch. A run that is separated by dsa
        gets a map of the time to peak too.
    """
    if vessel and not points:
        raise InputError("--vessel names the artery through --points; give those too.")
    case = open_case(run, overrides=run_options.overrides(), model=model)
    if frame is not None:
        checked_index(case.run, frame)
    case = _with_flows(case, points, frame, vessel)
    writers = _flow_writers(case) | _region_writers(case)
    writers |= _map_writers(case, frame) if maps else {}
    print(end_diastolic_frames(case).describe())
    for note in (*case.run.notes, *case.run.cautions):
        print(note)
    if not writers:
        raise InputError("Nothing could be measured; give --points and --frame along an artery.")
    paths = [output / name for name in writers]
    refuse_inputs(paths, case.run.files)
    if not overwrite:
        refuse_existing(paths)
    for write, path in zip(writers.values(), paths, strict=True):
        write(path)
    print(f"Wrote {', '.join(writers)}.")


def _with_flows(case: Case, points: tuple[str, ...], frame: int | None, vessel: str | None) -> Case:
    work, finder = case.annotations, case.finder
    with progress_bar(f"{case.run.run_id} flow") as progress:
        if points:
            index = checked_index(case.run, frame)
            clicks = checked_points([text.split(",") for text in points], case.run.frame_shape)
            path = finder.tracer(index).trace(clicks)
            name = vessel or finder.named_tree(index).name_of(path).artery
            trace = trace_along(path, reviewed=True).but(vessel=name)
            work = with_flow_along(
                case.with_annotations(work.but(frames={})), index, trace, progress
            )
        elif not work.flows and needs_search(work.flow_search):
            work = with_flows_proposed(case, progress, frame)
        progress(1.0)
    if not work.flows:
        print(
            "The window's search left no artery." if work is case.annotations else work.flow_search
        )
    return case.with_annotations(work)


def _flow_writers(case: Case) -> Writers:
    writers: Writers = {}
    for number, (index, saved) in enumerate(case.annotations.flows, start=1):
        found = flow_of(case, index, saved)
        print(f"{number}. {found.vessel or 'Artery'}{'' if saved.reviewed else ', not reviewed'}")
        lines = [f"{title}: {value}" for title, value in describe_flow(found)]
        print("\n".join(f"   {line}" for line in [*lines, *flow_sentences(found)]))
        writers[f"flow-{number}.png"] = partial(write_flow_page, flow=found, overwrite=True)
        writers[f"flow-{number}.csv"] = partial(
            write_csv, rows=found.density_rows(), overwrite=True
        )
    frames = {i: frame.but(traces=(), callipers=()) for i, frame in case.annotations.frames.items()}
    rows = finding_rows(case.with_annotations(case.annotations.but(frames=frames)))
    return {"flow.csv": partial(write_csv, rows=rows, overwrite=True), **writers} if rows else {}


def _region_writers(case: Case) -> Writers:
    work = case.annotations
    if not work.curve_region:
        return {}
    try:
        curve = region_curve(case, mask_of(work.curve_region, work.frame_shape), work.curve_frame)
    except InputError as error:
        print(error)
        return {}
    print(f"The region's curve: {curve.describe()}")
    rows = [{"frame": index, "grey_level": value} for index, value in enumerate(curve.values)]
    return {"region.csv": partial(write_csv, rows=rows, overwrite=True)}


def _map_writers(case: Case, frame: int | None) -> Writers:
    writers: Writers = {}
    makers = {"arrival": partial(arrival_map, case, frame)}
    if is_for_dsa(case):
        makers["time-to-peak"] = partial(time_to_peak_map, case, frame=frame)
    for name, make in makers.items():
        try:
            times = make()
        except InputError as error:
            print(error)
            continue
        writers[f"{name}.png"] = partial(write_time_map, run=case.run, times=times, overwrite=True)
        writers[f"{name}.tif"] = partial(_write_values, times)
    return writers


def _write_values(times: TimeMap, path: Path) -> None:
    with atomic_file(path, overwrite=True) as file:
        tifffile.imwrite(file, times.values, metadata={"unit": times.unit, "frame": times.frame})
