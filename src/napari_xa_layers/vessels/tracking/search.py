"""The best shifts for a tree of rigid pieces of vessel, by dynamic programming."""

import numpy as np

from napari_xa_layers.core.frames import Array, Image, Indices, Mask
from napari_xa_layers.core.kernels import kernel

# Lengths are in nodes, which are about 0.56 mm in a coronary run.
#: The furthest that a vessel is sought. A piece's scores are one flat table of all `SHIFTS`.
REACH = 32
_SIDE = 2 * REACH
SHIFTS = np.indices((_SIDE, _SIDE)).reshape(2, -1).T - REACH
#: Joined pieces differ in their shift by at most this much each way.
_MOST_BEND = 4
#: With less than this share of the expected depth, a probe scores below zero.
_SEEN_SHARE = np.float32(0.25)
#: Depth beyond the expected counts little, or a darker vessel nearby would win.
_EXTRA_WEIGHT = np.float32(0.25)
#: With over this many times the expected depth, it counts less: something darker may lie over it.
_HIDING_SHARE = np.float32(3.0)
_ONE, _NEVER = np.float32(1), np.float32(-1e30)


@kernel
def add_likeness(
    picture: Image, samples: Indices, expected: Image, owners: Indices, scores: Image
) -> None:
    """Add to each piece's scores how much its probes look like a vessel at each shift.

    `samples` is (probes, 3, n): flat places on a vessel's middle, and beside it on either side.
    """
    width, values = picture.shape[1], picture.ravel()
    sums = np.empty((3, _SIDE**2), np.float32)
    for probe in range(len(samples)):
        sums[:] = 0
        for part in range(3):
            for place in samples[probe, part]:
                for row in range(_SIDE):
                    seen = values[place + (row - REACH) * width - REACH :]
                    total = sums[part, row * _SIDE :]
                    for at in range(_SIDE):
                        total[at] += seen[at]
        scale = _ONE / (expected[probe] * np.float32(samples.shape[2]))
        middles, lefts, rights, own = sums[0], sums[1], sums[2], scores[owners[probe]]
        for at in range(_SIDE**2):
            middle, a, b = middles[at], lefts[at], rights[at]
            depth = max((middle - max(a, b)) * scale, -_SEEN_SHARE)
            contrast = (max(middle, a, b) - min(middle, a, b)) * scale
            excess = max(contrast, _HIDING_SHARE) - _HIDING_SHARE
            likeness = min(depth, _ONE + (depth - _ONE) * _EXTRA_WEIGHT) - _SEEN_SHARE
            own[at] += likeness / (_ONE + excess * excess)


def best_shifts(
    scores: Image, parents: Indices, stiffness: Array, is_filling: bool
) -> tuple[Indices, Mask]:
    """Return each piece's shift, and whether it was found.

    Each piece comes after its parent, and pays `stiffness` for each square node that it moves
    against that. While a tree fills, a branch is left out if that raises the total. It is then
    shifted like its parent. The first piece's scores become those of the whole tree.
    """
    least = np.float32(0) if is_filling else _NEVER
    bends = np.outer(stiffness, np.arange(_MOST_BEND + 1) ** 2).astype(np.float32)
    places, is_found = np.empty(len(scores), np.intp), np.zeros(len(scores), bool)
    _gather(scores, parents, bends, least)
    places[0], is_found[0] = scores[0].argmax(), scores[0].max() > least
    _hand_down(scores, parents, bends, least, places, is_found)
    return SHIFTS[places] * is_found[0], is_found


@kernel
def _gather(totals: Image, parents: Indices, bends: Image, least: np.float32) -> None:
    """Add to each piece's scores the best totals of its children, less what their bends cost."""
    margin, size = _MOST_BEND * _SIDE, _SIDE**2
    own, tall = np.full(size + 2 * margin, _NEVER), np.full(size + 2 * _MOST_BEND, _NEVER)
    best = np.empty(size, np.float32)
    for piece in range(len(totals) - 1, 0, -1):
        scores, padded, total = totals[piece], own[margin:], totals[parents[piece]]
        for at in range(size):
            padded[at] = scores[at]
        _widen(own, bends[piece], _SIDE, tall[_MOST_BEND:][:size])
        # A row's end meets the next one's start, which harms only the furthest shifts.
        _widen(tall, bends[piece], 1, best)
        for at in range(size):
            total[at] += max(best[at], least)


@kernel
def _widen(padded: Image, costs: Image, step: int, best: Image) -> None:
    """Find the best value within `_MOST_BEND` steps each way, which the padding allows."""
    middle = padded[_MOST_BEND * step :]
    for at in range(len(best)):
        best[at] = middle[at]
    for apart in range(1, _MOST_BEND + 1):
        before, after = padded[(_MOST_BEND - apart) * step :], middle[apart * step :]
        cost = costs[apart]
        for at in range(len(best)):
            best[at] = max(best[at], max(before[at], after[at]) - cost)


@kernel
def _hand_down(
    totals: Image,
    parents: Indices,
    bends: Image,
    least: np.float32,
    places: Indices,
    is_found: Mask,
) -> None:
    for piece in range(1, len(totals)):
        best, place, costs = least, places[parents[piece]], bends[piece]
        places[piece] = place
        for down in range(-_MOST_BEND, _MOST_BEND + 1):
            for right in range(-_MOST_BEND, _MOST_BEND + 1):
                other = place + down * _SIDE + right
                if is_found[parents[piece]] and 0 <= other < _SIDE**2:
                    total = totals[piece, other] - costs[abs(down)] - costs[abs(right)]
                    if total > best:
                        best, places[piece], is_found[piece] = total, other, True
