"""The lesions of a run: those that frame after frame proposes at the same place on the artery."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.vessels.lesions.proposals import (
    LEAST_CHANCE,
    ProposedLesion,
    ProposedLesions,
    measured,
)
from napari_xa_layers.vessels.lesions.suspects import Suspect, suspects_in
from napari_xa_layers.vessels.tracing.tracer import Tracer
from napari_xa_layers.vessels.tracking.motion import Motion
from napari_xa_layers.vessels.tree.frame_tree import FrameTree
from napari_xa_layers.vessels.tree.rooted_tree import NO_AGENT

#: A frame supports a lesion from this chance on.
_SUPPORTING_CHANCE = 0.25
#: Part of the beat may hide or foreshorten a lesion, so this share of the frames is enough.
_LASTING_SHARE = 0.5
#: A suspect this many cells from where a lesion has moved to is that lesion.
_SAME_CELLS = 22
#: A run is judged by its better frames, so it must reach more than a single one.
_LEAST_CONFIDENCE = 0.65
_MOST_FRAMES_MEASURED = 3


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
    reasons, before, covered = [], None, set[str]()
    for done, tree in enumerate(trees):
        progress(0.8 * done / frame_count)
        tracer, index = tree.tracer, tree.frame or 0
        if before and tracks:
            moved = Motion.between(before, tracer.found).moved([t.position for t in tracks])
            for track, position in zip(tracks, moved, strict=True):
                track.position = position
        before = tracer.found
        reasons.append(tree.reason)
        covered |= tree.covered_arteries
        for suspect in suspects_in(tree, _SUPPORTING_CHANCE):
            _add(tracks, suspect, index, _SAME_CELLS / before.cells_per_px.mean())
    if (count := reasons.count("")) <= frame_count / 2:
        return ProposedLesions([], model, max(reasons, key=bool, default=NO_AGENT), covered)
    lesions = []
    for done, track in enumerate(tracks):
        progress(0.8 + 0.2 * done / len(tracks))
        chances = sorted((suspect.chance for suspect in track.seen.values()), reverse=True)
        needed = int(np.ceil(_LASTING_SHARE * count))
        if len(chances) >= needed and (chance := float(np.mean(chances[:needed]))) >= LEAST_CHANCE:
            lesions.append(replace(_in_best_frame(track, tracer_of), chance=chance))
    likely = (one for one in lesions if one.confidence >= _LEAST_CONFIDENCE)
    return ProposedLesions(likely, model, covered=covered)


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
    """Of the frames that show it most plainly, the one with the middle reading, for the worst
    reading of several is likely to be an error. The name is the one that most frames give."""
    plainest = sorted(track.seen, key=lambda index: -track.seen[index].chance)
    lesions = [measured(track.seen[i], tracer_of(i), i) for i in plainest[:_MOST_FRAMES_MEASURED]]
    graded = sorted((one for one in lesions if not one.reason), key=lambda x: x.stenosis_percent)
    names = [track.seen[index].name for index in plainest]
    artery, segment = max(names, key=names.count)
    best = graded[len(graded) // 2] if graded else lesions[0]
    return replace(best, artery=artery, segment=segment, seen_in=tuple(track.seen))
