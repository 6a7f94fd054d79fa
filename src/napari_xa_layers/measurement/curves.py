"""What is plotted beside the figures: histograms and the time-intensity curve."""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.annotation import Regions
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.measurement.table import LayerSource

_BINS = 48


@dataclass(frozen=True, eq=False)
class Histograms:
    edges: Array
    #: The share of each region's pixels in each bin, by the region's name.
    shares: dict[str, Array]


def region_histograms(image: Array, regions: Regions) -> Histograms:
    """Return the grey levels of the regions that hold any, in common bins."""
    samples = {
        name: values[np.isfinite(values)].astype(np.float64)
        for name in ("foreground", "local_background", "global_background")
        if np.isfinite(values := image.ravel()[getattr(regions, name)]).any()
    }
    # A few outliers in the large global background must not squeeze the rest into one bin.
    spans = [np.percentile(s[:: len(s) // 5000 + 1], [0.2, 99.8]) for s in samples.values()]
    low, high = (np.min(spans), np.max(spans)) if spans else (0.0, 1.0)
    if image.dtype.kind != "f":  # bins of whole grey levels, or some would hold one level more
        width = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(np.floor(low) - 0.5, high + width + 0.5, width)
    else:
        edges = np.histogram_bin_edges([low, high], _BINS)
    span = edges[0], edges[-1]
    shares = {n: np.histogram(s, len(edges) - 1, span)[0] / len(s) for n, s in samples.items()}
    return Histograms(edges, shares)


def time_intensity_curve(
    layer: LayerSource, region: Mask, run: Run, progress: Progress = ignore_progress
) -> Array:
    """Return a region's mean grey level in each frame; NaN where the layer has none yet."""
    pixels = np.flatnonzero(region & run.usable_pixels)
    if not pixels.size:
        raise InputError("The curve's region holds no pixel that counts; draw it on the anatomy.")
    means = np.full(run.frame_count, np.nan)
    for index in range(run.frame_count):
        progress(index / run.frame_count)
        if (image := layer.read(index)) is not None:
            means[index] = image.ravel()[pixels].mean(dtype=np.float64)
    return means
