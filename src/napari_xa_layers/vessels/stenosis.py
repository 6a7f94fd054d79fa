"""From diameters along a vessel to its reference diameter and its lesions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array, Mask

#: Sigma of the window in which a vessel tapers evenly.
_TAPER_MM = 25.0
#: A section counts as healthy between these shares of the reference.
_HEALTHY = (0.88, 1.2)
#: A lesion reaches as far as the lumen is under this share of the reference.
_LESION_EDGE = 0.9
#: Milder narrowings are listed only if they are the worst.
_LISTED_PERCENT = 25.0
#: No lesion is sought this near a trace's end, or a stretch that cannot be measured.
_MARGIN_MM = 0.8
_LEAST_REFERENCE_MM = 2.0


@dataclass(frozen=True)
class Narrowing:
    """Indices along the path: the first, the narrowest and the last section."""

    first: int
    narrowest: int
    last: int


def reference_diameters(diameters: Array, step_mm: float, healthy: Mask | None = None) -> Array:
    """Return a line through the healthy sections that follows the taper; NaN without enough.

    Unless `healthy` names them, those are healthy that lie near the line, starting from the wide.
    """
    known = np.isfinite(diameters) & (np.nan_to_num(diameters) > 0)
    values = np.where(known, diameters, 0)
    chosen = known if healthy is None else known & healthy
    if chosen.sum() * step_mm < (_LEAST_REFERENCE_MM if healthy is None else step_mm):
        return np.full(len(diameters), np.nan)
    reference = _local_line(values, chosen.astype(float), step_mm)
    # Narrow sections first count little, and then not at all.
    for round_ in range(8 if healthy is None else 0):
        share = values / reference
        weight = known * np.where(share < 1, 0.25, 1.0) * (share < 1.5)
        if round_ >= 3:
            is_near = (share > _HEALTHY[0]) & (share < _HEALTHY[1])
            weight = known * ndimage.minimum_filter1d(is_near, 2 * round(_MARGIN_MM / step_mm) + 1)
        if weight.sum() * step_mm < _LEAST_REFERENCE_MM:
            break
        reference = _local_line(values, weight, step_mm)
    return reference


def enclosing_diameters(diameters: Array, step_mm: float) -> Array:
    """Return for each section how wide the vessel gets on both sides of it; infinite if closed.

    A vessel that only tapers, or a trace that ends in a twig, has no wider lumen beyond.
    """
    lasting = ndimage.median_filter(np.nan_to_num(diameters), 2 * round(_MARGIN_MM / step_mm) + 1)
    before, after = np.maximum.accumulate(lasting), np.maximum.accumulate(lasting[::-1])[::-1]
    wider = np.fmax(np.minimum(before, after), diameters)
    return np.where(wider > 0, wider / _HEALTHY[0], np.inf)


def find_narrowings(
    diameters: Array, reference: Array, step_mm: float, ends: Sequence[tuple[int, int]] = ()
) -> list[Narrowing]:
    """Return the lesions, worst first. A lesion that overlaps a pair of `ends` takes those."""
    share = diameters / reference
    known = np.isfinite(share)
    inner = ndimage.minimum_filter1d(known, 2 * round(_MARGIN_MM / step_mm) + 1, mode="constant")
    narrow = np.where(inner if inner.any() else known, share, np.inf)
    if not known.any():
        return []
    spans = _narrow_spans(share)
    spans = [span for span in spans if not any(a <= span[1] and span[0] <= b for a, b in ends)]
    found = [_narrowing(narrow, *span) for span in spans]
    listed = [n for n in found if narrow[n.narrowest] <= 1 - _LISTED_PERCENT / 100]
    listed += [_narrowing(np.where(known, share, np.inf), *span) for span in ends]
    worst = int(narrow.argmin())
    mild = next((n for n in found if n.narrowest == worst), Narrowing(worst, worst, worst))
    return sorted((n for n in listed if known[n.narrowest]), key=lambda n: share[n.narrowest]) or [
        mild
    ]


def lesion_extent(share: Array, at: int) -> tuple[int, int]:
    """The ends of the narrow stretch around a section, given diameter over reference."""
    return next((span for span in _narrow_spans(share) if span[0] <= at <= span[1]), (at, at))


def _narrow_spans(share: Array) -> list[tuple[int, int]]:
    """A lesion goes on through a stretch that cannot be measured, if both sides are narrow."""
    known = np.isfinite(share)
    bridged = np.interp(np.arange(len(share)), np.flatnonzero(known), share[known], np.inf, np.inf)
    pieces = ndimage.find_objects(ndimage.label(bridged < _LESION_EDGE)[0])
    return [(piece.start, piece.stop - 1) for (piece,) in pieces]


def _narrowing(share: Array, first: int, last: int) -> Narrowing:
    return Narrowing(first, first + int(share[first : last + 1].argmin()), last)


def _local_line(values: Array, weight: Array, step_mm: float) -> Array:
    """Weighted linear regression in a sliding window. A short base gives little slope."""
    along = (np.arange(len(values)) - len(values) / 2) * step_mm
    window = min(_TAPER_MM / step_mm, 2 * len(values))
    total, x, y, xx, xy = (
        ndimage.gaussian_filter1d(term, window, mode="constant") + 1e-6 * term.mean()
        for term in weight * [1 + 0 * along, along, values, along**2, along * values]
    )
    x, y = x / total, y / total
    slope = (xy / total - x * y) / (xx / total - x**2 + 3.0**2)
    return np.asarray(np.maximum(y + slope * (along - x), 0.5 * y))
