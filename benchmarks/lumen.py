"""Diameters on patients: against published masks, from frame to frame, and on catheters.

python benchmarks/lumen.py DATA_FOLDER
"""

import argparse
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import ndimage

import napari_xa_layers as xa
from napari_xa_layers.annotation.annotated_run import AnnotatedRun, RegionMaker
from napari_xa_layers.annotation.model import Annotations, trace_along
from napari_xa_layers.measurement.heartbeat import follow_lesion
from napari_xa_layers.vessels.catheter import find_catheter_edges
from napari_xa_layers.vessels.finder import detect
from napari_xa_layers.vessels.masks import mask_centreline
from napari_xa_layers.vessels.paths import split_into_paths

SPACING_MM = 0.279


def widest_branch(mask, least_px=70):
    radii = ndimage.distance_transform_edt(mask)
    paths = [path for path in split_into_paths(mask_centreline(mask)) if len(path) >= least_px]
    return max(paths, key=lambda path: (radii[tuple(path.T)] ** 2).sum(), default=None)


def mask_widths(mask, lumen):
    """How far the mask reaches along the line through both walls of each section."""
    across = lumen.walls[1] - lumen.walls[0]
    across = np.nan_to_num(across / np.maximum(np.hypot(*across.T), 1e-9)[:, None])
    steps, width = np.arange(0.125, 25, 0.25), 0
    for side in (-1, 1):
        points = lumen.path[:, None] + side * steps[:, None] * across[:, None]
        inside = ndimage.map_coordinates(mask.astype(float), points.T, order=1).T > 0.5
        width += 0.25 * np.cumprod(inside, axis=1).sum(axis=1)
    return width


def against_masks(folder):
    differences, seconds = [], []
    for still in xa.read_stills(folder):
        if (path := widest_branch(still.mask)) is not None:
            frame, start = still.frame, time.perf_counter()
            lumen = xa.measure_lumen(frame, path[[5, len(path) // 2, -6]])
            seconds.append(time.perf_counter() - start)
            differences.extend(lumen.diameter - mask_widths(still.mask, lumen))
    defined = np.array(differences)[np.isfinite(differences)]
    print(
        f"{len(seconds)} arteries: {len(defined) / len(differences):.0%} of the length is defined, "
        f"{np.mean(np.abs(defined) <= 2.5):.0%} of it within 2.5 pixels of the mask, "
        f"median difference {np.median(defined):+.1f}; {np.median(seconds):.2f} s each"
    )


def main_stretch(finder, index):
    """Up to 50 mm from the middle of the main artery, traced from two clicks."""
    path = widest_branch(ndimage.binary_opening(finder.lumen_mask(index), iterations=3), 100)
    if path is None:
        return None
    spare = max(10, (len(path) - 160) // 2)
    return finder.tracer(index).trace(path[[spare, -spare]])


def from_frame_to_frame(runs):
    spreads = []
    for run in runs:
        annotated = AnnotatedRun(RegionMaker(run), Annotations.empty(run))
        index = annotated.maker.finder.well_filled_frames(1)[0]
        if (path := main_stretch(annotated.maker.finder, index)) is not None:
            lumen = annotated.lumen(index, trace_along(path, reviewed=True))
            beat = lumen.lesions and follow_lesion(annotated, index, lumen, lumen.lesions[0])
            if beat and len(beat.lesions) >= 3:
                spreads.append(beat.median_and_sd("stenosis_percent")[1])
    print(
        f"{len(spreads)} of {len(runs)} runs: stenosis has an SD over the heartbeat of "
        f"{np.median(spreads):.1f} points (median), {np.max(spreads):.1f} at worst"
    )


def catheter_width_px(run, index):
    """Click across the middle of the longest stretch that the finder takes for a catheter."""
    found = detect(run.frames[index].astype(np.float32))
    path = widest_branch(found.on_pixels(np.minimum(found.device, -found.vessel)) > 0)
    if path is not None:
        middle = len(path) // 2
        along = path[middle + 8] - path[middle - 8]
        across = 10 * along[::-1] * [1, -1] / np.hypot(*along)
        with suppress(xa.InputError):
            edges = find_catheter_edges(run, index, path[middle] + np.array([-across, across]))
            return np.hypot(*(edges[1] - edges[0]))
    return np.nan


def on_catheters(runs):
    scatters = []
    for run in runs:
        indices = np.linspace(0.1, 0.9, 5) * run.frame_count
        widths = np.array([catheter_width_px(run, int(index)) for index in indices])
        if np.isfinite(widths).sum() >= 3:
            scatters.append(np.nanstd(widths, ddof=1) / np.nanmean(widths))
    print(
        f"{len(scatters)} of {len(runs)} runs: a catheter's width has an SD between five tries of "
        f"{np.median(scatters):.1%} (median), {np.max(scatters):.1%} at worst"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    against_masks(data / "stills/ica_nj")
    paths = [path for name in ("runs", "other-runs") for path in xa.find_runs(data / name)]
    runs = [xa.read_run(path, SPACING_MM) for path in paths]
    from_frame_to_frame(runs)
    on_catheters(runs[::2])


if __name__ == "__main__":
    main()
