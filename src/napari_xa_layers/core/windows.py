"""Grey-level windows in which frames and layers read well."""

import numpy as np

from napari_xa_layers.core.frames import Array, Mask

Window = tuple[float, float]

_MOST_PIXELS = 400_000
#: Share of the field's side that is left out at each edge when judging a vessel layer.
_RIM = 0.08


def display_window(sample: Array, role: str, usable_pixels: Mask | None = None) -> Window:
    """Return the (black, white) levels for a layer, given one or a few of its frames."""
    stack = np.asarray(sample).reshape(-1, *np.shape(sample)[-2:])
    rows, columns = stack.shape[1:]
    # Blades and corners leave their artefacts at the rim.
    rim = _RIM if role in ("vessel", "static") else 0.0
    top, left = int(rim * rows), int(rim * columns)
    counted: Mask = np.zeros((rows, columns), bool)
    counted[top : rows - top, left : columns - left] = True
    if usable_pixels is not None and (counted & usable_pixels).any():
        counted &= usable_pixels
    step = max(1, int(np.sqrt(stack.size / _MOST_PIXELS)))
    values = stack[:, ::step, ::step][:, counted[::step, ::step]].astype(np.float64)
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, [0.2, 99.8])
    if role == "vessel":
        # The densest artery must not clip, and the background is a light grey for either agent.
        low, high = np.percentile(values, [0.005, 99.995])
        low, high = (1.05 * low, -0.22 * low) if -low >= high else (-0.22 * high, 1.05 * high)
    if high <= low:
        low, high = values.min(), values.max()
    return (float(low), float(high)) if high > low else (float(low) - 1.0, float(low) + 1.0)
