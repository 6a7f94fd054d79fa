"""Finding and saving what the user says of a whole patient, though work is saved by the run."""

from collections.abc import Iterable

from napari_xa_layers.annotation.model import Annotations, Verdict


def verdict_on(views: Iterable[str], saved: Iterable[Verdict]) -> Verdict:
    """Return the latest verdict on these views, which are given by their keys.

    It holds only where most of its own views are, so a run that leaves a group takes none along.
    One that was given for a few of these views yields to one that was given for most.
    """
    keys = set(views)

    def shared(verdict: Verdict) -> int:
        return len(keys.intersection(verdict.views))

    holding = (verdict for verdict in saved if 2 * shared(verdict) > len(verdict.views))
    return max(holding, key=lambda v: (2 * shared(v) > len(keys), v.revision), default=Verdict())


def with_verdict(work: Annotations, verdict: Verdict) -> Annotations:
    """Save a verdict with one view, in place of its earlier one on the same views."""
    others = (old for old in work.verdicts if old.views != verdict.views)
    return work.but(verdicts=(*others, verdict))
