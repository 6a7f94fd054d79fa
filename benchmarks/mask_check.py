"""How often the check that a mask lies on vessels errs: python benchmarks/mask_check.py DATA"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_xa_layers as xa
from napari_xa_layers.io.read.masks.fit import MaskFit
from napari_xa_layers.io.read.masks.reader import read_masks

#: EXIF orientations: flipped either way, and transposed.
TURNS = (2, 4, 5)
SHIFT_PX = 8


def verdicts(run, masks, stranger):
    """Yield each way of placing the masks, and whether it was doubted."""
    fit = MaskFit(run)
    for stored in masks:
        wrong = [("flipped or transposed", stored.turned(turn)) for turn in TURNS]
        wrong.append(("shifted", replace(stored, classes=np.roll(stored.classes, SHIFT_PX, 1))))
        if stranger is not None and stranger.shape == stored.classes.shape:
            wrong.append(("of another picture", replace(stored, classes=stranger)))
        for step, kind in ((1, "one frame off"), (5, "five frames off")):
            if stored.frame >= step:
                wrong.append((kind, replace(stored, frame=stored.frame - step)))
        for kind, placed in [("right", stored), *wrong]:
            yield kind, fit.doubt(placed) is not None


def sets(data):
    """Yield each set's name, and its runs with the place of their masks."""
    for name in ("runs", "other-runs"):
        yield name, ((xa.read_run(p), p / "centrelines") for p in xa.find_runs(data / name))
    for folder in sorted(data.glob("stills/*/")):
        yield folder.name, ((still.run, still.mask_path) for still in xa.read_stills(folder))


if __name__ == "__main__":
    for name, runs in sets(Path(sys.argv[1])):
        doubted, stranger = defaultdict(list), None
        for run, path in runs:
            masks = [stored for stored in read_masks(path, run) if stored.classes.any()]
            # Every set shows dark vessels; the polarity is not what is measured here.
            run = replace(run, bright_contrast_override=False)
            for kind, verdict in verdicts(run, masks, stranger):
                doubted[kind].append(verdict)
            stranger = masks[0].classes if masks else stranger
        counts = (f"{kind} {sum(found)} of {len(found)}" for kind, found in doubted.items())
        print(f"{name}, doubted: {'; '.join(counts)}", flush=True)
