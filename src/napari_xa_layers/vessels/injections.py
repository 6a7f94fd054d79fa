"""The injections of a run, of which a file may hold several."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.frames import Array

#: Between two injections, the agent falls below this share of the weaker one's peak.
_WASHED_OUT_SHARE = 0.5
#: Less than this share of the strongest peak is no injection.
_WEAKEST_SHARE = 0.25
#: In a pause, the agent stays below this share of the rise from its minimum to the weaker peak.
_PAUSE_SHARE = 0.15


class Injection(NamedTuple):
    """Its frames reach from the pause before it through the pause after it."""

    frames: range
    #: The first frame that belongs to it rather than to an earlier one.
    onset: int


def injections_in(agent: Array, shown_in: Sequence[int], frame_count: int) -> list[Injection]:
    """Return a run's injections, at least one, from the agent in these frames."""
    from scipy import signal  # slow to import

    agent = ndimage.median_filter(np.asarray(agent, float), 3, mode="nearest")
    padded = np.pad(agent, 1, constant_values=min(agent.min(), 0))
    peaks = signal.find_peaks(padded, height=_WEAKEST_SHARE * agent.max())[0] - 1
    kept = peaks[:1].tolist()
    for peak in peaks[1:].tolist():
        if agent[kept[-1] : peak].min() < _WASHED_OUT_SHARE * agent[[kept[-1], peak]].min():
            kept.append(peak)
        elif agent[peak] > agent[kept[-1]]:
            kept[-1] = peak
    starts, onsets = [0], [0]
    for before, after in pairwise(kept):
        between = agent[before:after]
        level = between.min() + _PAUSE_SHARE * (agent[[before, after]].min() - between.min())
        pause = before + np.flatnonzero(between <= level)
        starts.append(shown_in[pause[0]])
        onsets.append(shown_in[pause[-1] + 1])
    stops = [*onsets[1:], frame_count]
    return [Injection(range(*ends), at) for *ends, at in zip(starts, stops, onsets, strict=True)]


def injection_at(injections: Sequence[Injection], index: int) -> Injection:
    return next(one for one in reversed(injections) if one.onset <= index)
