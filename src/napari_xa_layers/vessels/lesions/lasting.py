"""The lesions of a run: those that frame after frame proposes at the same place on the artery."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.vessels.lesions.proposals import (
    ProposedLesion,
    ProposedLesions,
    measured,
    worth_listing,
)
from napari_xa_layers.vessels.lesions.suspects import Suspect, suspects_in
from napari_xa_layers.vessels.lumen.stenosis import NEXT_TO_NONE_PERCENT
from napari_xa_layers.vessels.tracing.tracer import Tracer
from napari_xa_layers.vessels.tracking.motion import VesselMotion
from napari_xa_layers.vessels.tree.frame_tree import FrameTree
from napari_xa_layers.vessels.tree.rooted_tree import NO_AGENT
from napari_xa_layers.vessels.tree.shown_segments import free_lengths, lasting_segments

#: A frame supports a lesion from this chance on.
_SUPPORTING_CHANCE = 0.25
#: It is listed from this mean over all frames on, some of which may hide it.
_LEAST_CHANCE = 1 / 3
#: A suspect this many cells from where a lesion has moved to is that lesion.
_SAME_CELLS = 22
#: Frames are measured until so many are clear.
_ENOUGH_FRAMES = 3
#: A number is given if it lies within this share of the reference from the median of all frames.
_AGREEING_SHARE = 0.15


@dataclass
class _Track:
    position: Array
    seen: dict[int, Suspect] = field(default_factory=dict)


def lasting_lesions(
    trees: Iterable[FrameTree],
    frame_count: int,
    tracer_of: Callable[[int], Tracer],
    model: str,
    progress: Progress,
) -> ProposedLesions:
    """Follow the suspects through these neighbouring frames, and measure those that last."""
    tracks: list[_Track] = []
    motions_into: dict[int, VesselMotion] = {}
    reasons, before, covered, lengths = [], None, set[str](), []
    for done, tree in enumerate(trees):
        progress(0.8 * done / frame_count)
        tracer, index = tree.tracer, tree.frame or 0
        if before and tracks:
            motions_into[index] = before.motion_to(tracer.anatomy)
            moved = motions_into[index].moved([track.position for track in tracks])
            for track, position in zip(tracks, moved, strict=True):
                track.position = position
        before = tracer.anatomy
        reasons.append(tree.reason)
        lengths.append(free_lengths(tree))
        covered |= tree.covered_arteries
        for suspect in suspects_in(tree, _SUPPORTING_CHANCE):
            _add(tracks, suspect, index, _SAME_CELLS / tracer.found.cells_per_px.mean())
    if (count := reasons.count("")) <= frame_count / 2:
        return ProposedLesions([], model, max(reasons, key=bool, default=NO_AGENT), covered)
    lesions = []
    for done, track in enumerate(tracks):
        progress(0.8 + 0.2 * done / len(tracks))
        chance = sum(suspect.chance for suspect in track.seen.values()) / count
        if chance >= _LEAST_CHANCE:
            lesions.append(replace(_in_best_frame(track, tracer_of), confidence=chance))

    def carried(pixels: Array, start: int, stop: int) -> Array:
        for index, motion in motions_into.items():
            pixels = motion.moved(pixels) if start < index <= stop else pixels
        return pixels

    # One without a number stays.
    narrow = (one for one in lesions if not one.stenosis_percent < NEXT_TO_NONE_PERCENT)
    lesions = worth_listing(narrow, carried)
    return ProposedLesions(lesions, model, covered=covered, segments=lasting_segments(lengths))


def _add(tracks: list[_Track], suspect: Suspect, index: int, reach_px: float) -> None:
    def apart(track: _Track) -> float:
        return float(np.hypot(*(suspect.stretch - track.position).T).min())

    near = [track for track in tracks if apart(track) <= reach_px]
    if not near:
        tracks.append(_Track(suspect.position, {index: suspect}))
    elif free := [track for track in near if index not in track.seen]:
        track = max(free, key=lambda track: (len(track.seen), -apart(track)))
        track.position, track.seen[index] = suspect.position, suspect


def _in_best_frame(track: _Track, tracer_of: Callable[[int], Tracer]) -> ProposedLesion:
    """The clear frame with the most typical reading, for the worst of several is likely to be an
    error. If none is typical, a doubtful one, without a number. Most frames decide the name."""
    plainest = sorted(track.seen, key=lambda index: -track.seen[index].chance)
    lesions: list[ProposedLesion] = []
    for index in plainest:
        if sum(not one.reason for one in lesions) < _ENOUGH_FRAMES:
            lesions.append(measured(track.seen[index], tracer_of(index), index))
    best = lesions[0]
    if read := [one for one in lesions if one.lesion]:
        shares = np.nan_to_num([one.shares for one in read])
        apart = np.abs(shares - np.sort(shares, axis=0)[(len(read) - 1) // 2])
        # A stream of badly mixed agent can look sharp and narrow, but not in frame after frame.
        is_steady = np.ptp(shares[:, 0]) <= 3 * _AGREEING_SHARE
        is_typical = is_steady & (apart[:, 0] <= _AGREEING_SHARE)
        ranks = np.where([not one.reason for one in read], np.where(is_typical, 0, 2), 1)
        best = read[np.lexsort((apart.sum(axis=1), ranks))[0]]
    names = [track.seen[index].name for index in plainest]
    artery, segment = max(names, key=names.count)
    return replace(best, artery=artery, segment=segment, seen_in=tuple(track.seen))
