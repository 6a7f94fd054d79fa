"""The vessel finder against published masks: Dice, traces of whole arteries, and its speed.

python benchmarks/finder.py DATA_FOLDER
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

import napari_xa_layers as xa
from napari_xa_layers.vessels.segmentation.masks import Agreement, mask_centreline

#: A trace has left the vessels if this much of it lies this far from the mask: 3 mm and 1 mm.
ASTRAY_PX, OFF_PX = 10.7, 3.6


def far_ends(mask):
    """The two ends of the longest way through the largest tree of wide vessels."""
    pieces, _ = ndimage.label(ndimage.binary_opening(mask, iterations=2), np.ones((3, 3)))
    line = mask_centreline(pieces == np.bincount(pieces[pieces > 0]).argmax())
    ends = [np.argwhere(line)[0]]
    while len(ends) < 3:
        way = MCP_Geometric(np.where(line, 1.0, -1.0)).find_costs([ends[-1]])[0]
        ends.append(np.unravel_index(np.nan_to_num(way, posinf=-1).argmax(), way.shape))
    return ends[1:]


def stays_on_vessels(frame, mask):
    path = xa.trace_vessel(frame, far_ends(mask), 0.279)
    is_off = ndimage.distance_transform_edt(~mask)[tuple(path[1:].T)] > OFF_PX
    return np.hypot(*np.diff(path, axis=0).T)[is_off].sum() <= ASTRAY_PX


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    warnings.simplefilter("ignore")
    for name in ("ica_nj", "dca1"):
        stills = [(still.frame, still.mask) for still in xa.read_stills(data / "stills" / name)]
        start = time.perf_counter()
        found = [xa.find_vessels(frame) for frame, _ in stills]
        each_ms = 1000 * (time.perf_counter() - start) / len(stills)
        scores = [Agreement.of(ours, mask) for ours, (_, mask) in zip(found, stills, strict=True)]
        dice = [score.dice for score in scores]
        print(
            f"{name}: Dice {np.mean(dice):.3f}, worst tenth {np.percentile(dice, 10):.3f}, "
            f"centreline Dice {np.mean([score.centreline_dice for score in scores]):.3f}, "
            f"traces {np.mean([stays_on_vessels(*s) for s in stills]):.3f}, {each_ms:.0f} ms"
        )
    firsts = {path.name: xa.read_run(path).frames[0] for path in xa.find_runs(data / "runs")}
    marked = {name: 100 * xa.find_vessels(frame).mean() for name, frame in firsts.items()}
    print(f"First frames: median {np.median(list(marked.values())):.2f} % marked; over 0.5 %:")
    print({name: round(float(share), 2) for name, share in marked.items() if share > 0.5})


if __name__ == "__main__":
    main()
