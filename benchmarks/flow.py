"""Flow on real runs: two traces of one artery, and end-diastole.

python benchmarks/flow.py DATA_FOLDER [--pictures FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from markdown_table import print_header, print_row

import napari_xa_layers as xa
from napari_xa_layers.annotation.flow_editing import with_flows_proposed
from napari_xa_layers.annotation.model import FlowTrace, trace_along
from napari_xa_layers.measurement.flow.artery_flow import FlowValues, flow_of
from napari_xa_layers.measurement.flow.page import write_flow_page
from napari_xa_layers.vessels.flow.tree_motion import vessel_areas

#: Those of `runs`. The other runs state neither, and no comparison here depends on them.
SPACING_MM, FRAMES_PER_S, OTHER_FRAMES_PER_S = 0.278875, 7.5, 15.0
CLICKS, FRAMES_APART = 5, 3
_FOLDERS = "runs", "other-runs"


def traced_again(case, flow):
    """Trace anew, in the fullest frame that is some way off, through five places of the artery."""
    areas = vessel_areas(case.run, case.finder)
    index = int(
        np.argmax(areas * (abs(np.arange(len(areas)) - flow.passage.index) >= FRAMES_APART))
    )
    course = flow.courses[index].clip(0, np.subtract(case.run.frame_shape, 1))
    clicks = course[np.linspace(0, len(course) - 1, CLICKS).astype(int)]
    trace = trace_along(case.finder.tracer(index).trace(clicks), reviewed=True)
    return FlowValues(case.run, FlowTrace(trace=trace, transit=case.passage(index, trace).transit))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pictures", type=Path, help="write each proposal's page here")
    arguments = parser.parse_args()
    print_header("Run", "End-diastole", "Artery", "TIMI frames", "mm/s", "Traced again", "Note")
    pairs = []
    for folder in (run for of in _FOLDERS for run in sorted(arguments.data.glob(f"{of}/*/"))):
        rate = FRAMES_PER_S if folder.parent.name == "runs" else OTHER_FRAMES_PER_S
        case = xa.open_case(xa.read_run(folder).with_frame_rate(rate), SPACING_MM)
        case = case.with_annotations(with_flows_proposed(case))
        about = folder.name, str(xa.end_diastolic_frames(case).frames)
        if not case.annotations.flows:
            print_row(*about, "", "", "", "", case.annotations.flow_search)
        for index, saved in case.annotations.flows:
            flow = flow_of(case, index, saved)
            first = flow.velocity_mm_per_s
            second = traced_again(case, flow).velocity_mm_per_s if first > 0 else np.nan
            pairs.append((first, second))
            frames = f"{flow.first_frame}, {flow.last_frame}"
            print_row(*about, flow.vessel, frames, f"{first:.0f}", f"{second:.0f}", flow.reason)
            if arguments.pictures:
                page = arguments.pictures / f"{folder.name}-{flow.vessel}.png"
                write_flow_page(page, flow, overwrite=True)
    first, second = np.transpose(pairs)
    apart = 2 * np.abs(first - second) / (first + second)
    print(
        f"\nOf {len(pairs)} arteries, {np.isfinite(first).sum()} have a velocity, "
        f"{np.isfinite(apart).sum()} have two, and {(apart <= 0.15).sum()} have two within 15 %."
    )


if __name__ == "__main__":
    main()
