"""Print the table of docs/separating.md: what the vessel layer keeps of things added to real runs.

python benchmarks/layer_keeps.py RUN [RUN ...] --spacing-mm S
"""

import argparse

import numpy as np
from markdown_table import print_header, print_row
from scipy import ndimage

import napari_xa_layers as xa

FRAME_COUNT, FIRST_FILLED, FIRST_SCORED = 18, 4, 8
BEAT_MM, BEAT_FRAMES = np.array([4.0, 3.0]), 6.5


def tube(across_mm, diameter_mm):
    return np.sqrt(np.clip(1 - (2 * across_mm / diameter_mm) ** 2, 0, 1))


def things(y_mm, x_mm):
    """Yield each one's name, its shadow from 0 to 1, its darkness, and how it behaves."""
    winding = y_mm - 5 * np.sin(x_mm / 9)
    vessel = tube(winding, 3) * (np.abs(x_mm) < 40)
    for percent in (2, 4, 8, 16):
        yield (
            f"An artery of 3 mm that fills, {percent} % darker than its ground",
            vessel,
            percent,
            "fills",
        )
    yield "The same at 16 %, filled from the start", vessel, 16, "beats"
    yield "The same, if it never moves, as a graft may", vessel, 16, "rests"
    loops = tube(np.hypot(2 * ((y_mm + 15) % 30 - 15), x_mm) - 10, 1.4) * (np.abs(y_mm) < 45)
    yield "Sternal wires, 35 %", loops, 35, "rests"
    yield "An ECG lead of 1.1 mm, 8 %", tube(y_mm - x_mm**2 / 300, 1.1), 8, "rests"
    yield "A guide wire in an artery, 15 %", tube(winding, 0.5) * (x_mm < 30), 15, "beats"
    struts = np.maximum(*(np.cos(3 * (x_mm + side * y_mm)) for side in (-1, 1))) > 0.7
    mesh = (np.abs(y_mm) < 1.6) & (np.abs(x_mm) < 9) & (struts | (np.abs(y_mm) > 1.2))
    yield "A stent, 5 %", mesh, 5, "beats"
    plaques = tube(winding, 2.5) * np.sin(x_mm / 3).clip(0) * (np.abs(x_mm) < 20)
    yield "Calcium in an artery's wall, 8 %", plaques, 8, "beats"


def in_frames(shadow, behaviour, spacing_mm):
    frames = np.arange(FRAME_COUNT)
    beat = np.sin(np.pi * np.minimum(1.5 * (frames / BEAT_FRAMES % 1), 1)) ** 2
    shifts_px = np.rint(np.outer(beat * (behaviour != "rests"), BEAT_MM / spacing_mm)).astype(int)
    moved = np.stack([np.roll(shadow, shift, (0, 1)) for shift in shifts_px])
    return moved * (frames >= FIRST_FILLED * (behaviour == "fills"))[:, None, None]


def vessel_layer(frames, spacing_mm):
    separator = xa.Separator(spacing_mm, "learned")
    return np.array([separator.update(frame).vessel for frame in frames])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--spacing-mm", type=float, required=True)
    arguments = parser.parse_args()
    spacing_mm, kept = arguments.spacing_mm, {}
    for path in arguments.runs:
        frames = np.float32(xa.read_run(path).frames[:FRAME_COUNT])
        without = vessel_layer(frames, spacing_mm)
        places_mm = (np.indices(frames.shape[1:]).T - np.divide(frames.shape[1:], 2)).T * spacing_mm
        for name, shape, percent, behaviour in things(*places_mm):
            shadow = ndimage.gaussian_filter(np.float32(shape), 0.15 / spacing_mm)
            moved = in_frames(shadow / shadow.max(), behaviour, spacing_mm)
            added = frames * np.expm1(moved * np.float32(np.log1p(-percent / 100)))
            gained = vessel_layer(frames + added, spacing_mm) - without
            found, true = ((x * (moved > 0.5))[FIRST_SCORED:].sum((1, 2)) for x in (gained, added))
            kept.setdefault(name, []).extend(found / true)
    print_header("Added to the run", "Share kept", "In nine frames of ten")
    for name, shares in kept.items():
        low, middle, high = np.percentile(shares, [5, 50, 95])
        print_row(name, f"{middle:.2f}", f"{low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main()
