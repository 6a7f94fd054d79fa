"""What is plotted beside the figures: histograms."""

from dataclasses import dataclass

import numpy as np

from napari_xa_layers.annotation import Regions
from napari_xa_layers.core.frames import Array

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
