"""What a user does to the motions of their own. Each function returns a changed copy."""

import secrets
from collections.abc import Sequence

from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.separation.motion.checks import MAX_LAYERS
from napari_xa_layers.separation.motion.fields import Motion
from napari_xa_layers.separation.motion.guides import MotionGuide, PackedMotion, SavedLandmark
from napari_xa_layers.separation.motion.landmarks import MAX_LANDMARKS


def with_guide_added(work: Annotations) -> Annotations:
    """Add a layer that has no landmark yet."""
    taken = {guide.name for guide in work.motion_guides}
    name = next(name for n in range(1, len(taken) + 2) if (name := f"Layer {n}") not in taken)
    return _with_guides(work, [*work.motion_guides, MotionGuide(id=new_id(), name=name)])


def with_motions_loaded(work: Annotations, motions: Sequence[Motion]) -> Annotations:
    """Use a file's motions in place of an earlier file's and of the automatic ones."""
    kept = [guide for guide in work.motion_guides if not guide.loaded]
    loaded = [
        MotionGuide(id=new_id(), name=f"Loaded motion {number}", loaded=PackedMotion.of(motion))
        for number, motion in enumerate(motions, start=1)
    ]
    return _with_guides(work, kept + loaded).but(finds_more_motions=False)


def with_guide_removed(work: Annotations, guide_id: str) -> Annotations:
    kept = tuple(guide for guide in work.motion_guides if guide.id != guide_id)
    return work.but(motion_guides=kept, finds_more_motions=work.finds_more_motions or not kept)


def with_landmark(
    work: Annotations, guide_id: str, landmark_id: str, landmark: SavedLandmark | None
) -> Annotations:
    """Add, replace or, with None, remove a landmark."""

    def changed(guide: MotionGuide) -> MotionGuide:
        by_id = {old.id: old for old in guide.landmarks} | {landmark_id: landmark}
        if len(landmarks := tuple(filter(None, by_id.values()))) > MAX_LANDMARKS:
            raise InputError(f"A layer can have up to {MAX_LANDMARKS} landmarks.")
        return guide.but(landmarks=landmarks)

    return _with_guides(work, [changed(g) if g.id == guide_id else g for g in work.motion_guides])


def new_id() -> str:
    return secrets.token_hex(4)


def _with_guides(work: Annotations, guides: Sequence[MotionGuide]) -> Annotations:
    if len(guides) >= MAX_LAYERS:  # the still layer is one
        raise InputError(f"There can be up to {MAX_LAYERS - 1} layers of your own.")
    return work.but(motion_guides=tuple(guides))
