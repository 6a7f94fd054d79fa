"""Whether a vessel layer keeps every stretch of vessel, at its width, whatever its gain."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_xa_layers.annotation.regions import Regions
from napari_xa_layers.core.frames import Array

#: A stretch is lost if the layer's gain there is under this share of its gain on the best ones.
_LOST_SHARE = 1 / 3
#: A stretch counts if the frame shows it with this share of the upper quartile's contrast.
_PLAIN_SHARE = 0.4
#: Past these limits, a layer is said to erase. A plain subtraction stays within them.
_MOST_LOST, _LEAST_WIDTH, _LEAST_NOISE = 0.08, 0.78, 0.5


@dataclass(frozen=True, eq=False)
class Stretches:
    """Stretches of about 5 mm that are plain to see in the frame."""

    layer: Array
    frame: Array
    regions: Regions

    @property
    def count(self) -> int:
        return int(self._depths.shape[-1])

    @property
    def lost_share(self) -> float:
        (layer, _), (frame, _) = self._depths
        kept = layer / frame
        gain = np.percentile(kept, 85)
        return float(np.mean(kept < _LOST_SHARE * gain)) if gain > 0 else 1.0

    @property
    def width_kept(self) -> float:
        """A stretch's width is its whole shadow over its depth. Too wide is wrong too."""
        (layer, layer_shadow), (frame, frame_shadow) = self._depths
        is_there = (layer > 0) & (layer_shadow > 0)
        ratio = (
            np.where(is_there, layer_shadow, 1)
            * frame
            / (np.where(is_there, layer, 1) * frame_shadow)
        )
        return float(np.average(is_there * np.minimum(ratio, 1 / ratio), weights=frame_shadow))

    @cached_property
    def _depths(self) -> Array:
        """[layer, frame] × [the middle's depth, the shadow's] × stretch; vessels are positive."""
        parts = self.regions.stretches
        count = 1 + max(int(numbers.max(initial=0)) for _, numbers in parts)
        sizes = np.array([np.bincount(numbers, minlength=count) for _, numbers in parts])
        means = [
            [np.bincount(numbers, image.ravel()[pixels], count) for pixels, numbers in parts]
            / np.maximum(sizes, 1)
            for image in (self.layer, self.frame)
        ]
        depths = np.array([banks - [middle, area] for middle, area, banks in means])
        is_whole = (sizes.min(axis=0) > 0) & (sizes[0] >= 0.3 * sizes[0].max())
        if not is_whole.any():
            return depths[..., is_whole]
        depths = depths[..., is_whole] * np.sign(depths[1, 0, is_whole].sum())
        middle, shadow = depths[1]
        is_plain = (middle > max(_PLAIN_SHARE * np.percentile(middle, 75), 0)) & (shadow > 0)
        return np.asarray(depths[..., is_plain])


def erasing_words(figures: Mapping[str, float | None]) -> str:
    """Say how a layer's CNR is raised by erasing; empty if it is not."""
    lost, width, noise = (figures.get(n) for n in ("stretches_lost", "width_kept", "noise_left"))
    findings = []
    if lost is not None and lost > _MOST_LOST:
        findings.append(f"loses {lost:.0%} of the vessels' stretches")
    if width is not None and width < _LEAST_WIDTH:
        findings.append(f"keeps widths only to {width:.0%}")
    if noise is not None and noise < _LEAST_NOISE:
        findings.append(f"removes {1 - noise:.0%} of the noise, and faint vessels with it")
    for name, kind in (("thin_gaps", "thin"), ("pale_gaps", "pale"), ("throat_gaps", "narrowed")):
        if (gaps := figures.get(name)) is not None and gaps > 3 * _MOST_LOST:
            findings.append(f"leaves gaps in {gaps:.0%} of an added {kind} vessel")
    return f"its CNR is raised by erasing: it {'; '.join(findings)}" if findings else ""
