"""Diameters on patients: graded lesions, published masks, the heartbeat, and catheters.

python benchmarks/lumen.py DATA_FOLDER
"""

import argparse
import csv
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, stats

import napari_xa_layers as xa
from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.model import Annotations, trace_along
from napari_xa_layers.measurement.lumen.heartbeat import follow_lesion
from napari_xa_layers.vessels.calibration.catheter_fit import fit_catheter
from napari_xa_layers.vessels.calibration.catheter_search import find_catheter
from napari_xa_layers.vessels.paths import split_into_paths
from napari_xa_layers.vessels.segmentation.finder import detect
from napari_xa_layers.vessels.segmentation.masks import mask_centreline

SPACING_MM = 0.279


def on_graded_lesions(folder):
    """A declined reading counts as a miss, and as 0 in the areas under the ROC curves."""
    readings, seconds = {"70+": [], "50-69": [], "unmarked": []}, []
    with (folder / "clicks.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            frame = np.asarray(Image.open(folder / f"images/{row['name']}.jpg").convert("L"))
            clicks = [(int(row[f"row_{end}"]), int(row[f"column_{end}"])) for end in "ab"]
            start = time.process_time()
            readings[row["grade"]].append(xa.measure_lumen(frame, clicks).stenosis_percent)
            seconds.append(time.process_time() - start)
    for grade, values in readings.items():
        values = np.array(values)
        print(
            f"{len(values)} graded {grade}: median {np.nanmedian(values):.0f} %; "
            f"{np.mean(values < 30):.0%} read under 30, {np.mean(values >= 40):.0%} 40 or more, "
            f"{np.mean(values >= 50):.0%} 50 or more; {np.isnan(values).mean():.0%} declined"
        )
    severe, moderate, unmarked = map(np.nan_to_num, readings.values())
    print(
        f"ROC area {roc_area(np.r_[severe, moderate], unmarked):.2f} graded against unmarked, "
        f"{roc_area(severe, moderate):.2f} severe against moderate; "
        f"{np.median(seconds):.3f} s of processor time each, trace included"
    )


def roc_area(higher, lower):
    return stats.mannwhitneyu(higher, lower).statistic / (len(higher) * len(lower))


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
    differences, count = [], 0
    for still in xa.read_stills(folder):
        if (path := widest_branch(still.mask)) is not None:
            lumen = xa.measure_lumen(still.frame, path[[5, len(path) // 2, -6]])
            count += 1
            differences.extend(lumen.diameter - mask_widths(still.mask, lumen))
    defined = np.array(differences)[np.isfinite(differences)]
    print(
        f"{count} arteries: {len(defined) / len(differences):.0%} of the length is defined, "
        f"{np.mean(np.abs(defined) <= 2.5):.0%} of it within 2.5 pixels of the mask, "
        f"median difference {np.median(defined):+.1f}"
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
        case = Case(run, Annotations.empty(run))
        index = case.finder.well_filled_frames(1)[0]
        if (path := main_stretch(case.finder, index)) is not None:
            lumen = case.lumen(index, trace_along(path, reviewed=True))
            beat = not lumen.reason and follow_lesion(case, index, lumen, lumen.lesions[0])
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
            return fit_catheter(run, index, path[middle] + np.array([-across, across])).width_px
    return np.nan


def five_widths_px(run):
    indices = np.linspace(0.1, 0.9, 5) * run.frame_count
    return np.array([catheter_width_px(run, int(index)) for index in indices])


def on_catheters(runs):
    scatters = []
    for run in runs:
        widths = five_widths_px(run)
        if np.isfinite(widths).sum() >= 3:
            scatters.append(np.nanstd(widths, ddof=1) / np.nanmean(widths))
    print(
        f"{len(scatters)} of {len(runs)} runs: a catheter's width has an SD between five tries of "
        f"{np.median(scatters):.1%} (median), {np.max(scatters):.1%} at worst"
    )


def without_clicks(runs):
    """Compare the catheter that is found with the median of five tries with clicks."""
    differences, seconds = [], []
    for run in runs:
        start = time.process_time()
        with suppress(xa.InputError):
            width_px = find_catheter(run)[1].width_px
            seconds.append(time.process_time() - start)
            if np.isfinite(widths := five_widths_px(run)).sum() >= 3:
                differences.append(abs(width_px / np.nanmedian(widths) - 1))
    print(
        f"{len(seconds)} of {len(runs)} runs: the catheter is found, in {np.median(seconds):.1f} s "
        f"(median). In {len(differences)} its width differs from that with clicks by "
        f"{np.median(differences):.1%} (median), {np.max(differences):.1%} at worst"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    on_graded_lesions(data / "stills/lesions")
    against_masks(data / "stills/ica_nj")
    paths = [path for name in ("runs", "other-runs") for path in xa.find_runs(data / name)]
    runs = [xa.read_run(path, SPACING_MM) for path in paths]
    from_frame_to_frame(runs)
    on_catheters(runs)
    without_clicks(runs)


if __name__ == "__main__":
    main()
