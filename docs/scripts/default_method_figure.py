"""Draws the phantom's vessel layer by the default method and by the paper's, beside the truth."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import napari_xa_layers as xa

PICTURE = Path(__file__).parents[1] / "images" / "default-method.jpg"
WINDOW = {"vmin": -45, "vmax": 10}
#: Frames in which the heart moves, and in which it has rested for a few frames.
FRAMES = {"moving": 42, "resting": 39}


def depth_along_lad(phantom, layer, index):
    depths = -ndimage.map_coordinates(layer, phantom.artery_px("LAD", index).T, order=1)
    return ndimage.uniform_filter1d(depths, 7)


def main():
    phantom = xa.make_phantom(frame_count=max(FRAMES.values()) + 1)
    vessels = {name: xa.separate(phantom.run, method=name).vessel for name in ("sw-cf", "learned")}
    vessels["truth"] = phantom.layers.vessel
    figure = Figure(figsize=(12, 8.4), layout="constrained")
    grid = figure.add_gridspec(3, 4, height_ratios=[1, 1, 0.7])
    for row, (phase, index) in enumerate(FRAMES.items()):
        panels = [("frame", phantom.run.frames[index], {})]
        panels += [(name, layer[index], WINDOW) for name, layer in vessels.items()]
        for column, (name, image, window) in enumerate(panels):
            axes = figure.add_subplot(grid[row, column], title=f"{name}, heart {phase}")
            axes.imshow(image, cmap="gray", **window)
            axes.set_axis_off()
        axes = figure.add_subplot(
            grid[2, 2 * row : 2 * row + 2],
            xlabel=f"mm along the LAD, heart {phase}",
            ylabel="depth (grey levels)",
        )
        for (name, layer), colour in zip(vessels.items(), ["C1", "C0", "black"], strict=True):
            depths = depth_along_lad(phantom, layer[index], index)
            axes.plot(np.arange(len(depths)) * phantom.spacing_mm / 2, depths, colour, label=name)
        axes.legend()
    figure.savefig(PICTURE, dpi=95, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    main()
