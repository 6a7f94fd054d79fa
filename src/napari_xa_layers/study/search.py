"""The search for the best settings on some runs, blind to all others.

A search is a generator: it yields the trials that it needs scored, and goes on once they are. It
looks only at what it asked for and only on its own runs, so searches that leave out different
patients can share their computing without steering each other.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from napari_xa_layers.errors import InputError
from napari_xa_layers.study.member import Member
from napari_xa_layers.study.score import Score
from napari_xa_layers.study.search_space import Stage
from napari_xa_layers.study.trials import Trial

#: Without a floor from the user, tuning may cost this much of the start's retention.
RETENTION_ALLOWANCE = 0.02

ScoreOf = Callable[[Member, Trial], Score]
#: An index into each axis of a stage.
Point = tuple[int, ...]


@dataclass(frozen=True)
class Tried:
    """A trial's means over the runs of a search."""

    trial: Trial
    criterion: float
    retention: float


@dataclass(frozen=True)
class StageOutcome:
    stage: Stage
    #: Without the points that failed or had no figure on some run.
    tried: dict[Point, Tried]
    best: Point


@dataclass(frozen=True)
class Outcome:
    chosen: Trial
    retention: float
    floor: float
    stages: tuple[StageOutcome, ...]


Steps = Generator[list[Trial], None, Outcome]


@dataclass(frozen=True)
class Search:
    """`start` has been scored on every one of `members`."""

    start: Trial
    stages: Sequence[Stage]
    members: Sequence[Member]
    score_of: ScoreOf
    min_retention: float | None = None
    full_grid: bool = False

    def steps(self) -> Steps:
        start_retention = fmean(
            self.score_of(m, self.start).figures["retention"] for m in self.members
        )
        floor = self.min_retention
        if floor is None:
            floor = min(1.0, start_retention) - RETENTION_ALLOWANCE
        chosen, retention, outcomes = self.start, start_retention, []
        parameters = self.start.parameters
        for stage in self.stages:
            tried = yield from self._search_stage(stage, parameters, floor)
            if tried:
                outcomes.append(StageOutcome(stage, tried, best := _best(tried, floor)))
                parameters = parameters | tried[best].trial.parameters
                if stage.method == self.start.name:
                    chosen, retention = tried[best].trial, tried[best].retention
        if retention < floor and retention < start_retention:
            chosen, retention = self.start, start_retention
        return Outcome(chosen, retention, floor, tuple(outcomes))

    def _search_stage(
        self, stage: Stage, parameters: dict[str, object], floor: float
    ) -> Generator[list[Trial], None, dict[Point, Tried]]:
        known = [
            {axis.values.index(v) for v in (axis.values if self.full_grid else axis.coarse)}
            for axis in stage.axes
        ]
        tried: dict[Point, Tried] = {}
        asked: set[Point] = set()
        points = set(product(*known))
        while points := points - asked:
            asked |= points
            trials = {p: t for p in sorted(points) if (t := _trial_at(p, stage, parameters))}
            yield list(trials.values())
            tried |= {p: means for p, t in trials.items() if (means := self._means(t, stage))}
            if tried:
                around = list(map(_around, _best(tried, floor), known))
                known = [old | new for old, new in zip(known, around, strict=True)]
                points = set(product(*around))
        return tried

    def _means(self, trial: Trial, stage: Stage) -> Tried | None:
        scores = [self.score_of(member, trial).figures for member in self.members]
        if not all(stage.criterion in score and "retention" in score for score in scores):
            return None
        return Tried(
            trial, *(fmean(s[name] for s in scores) for name in (stage.criterion, "retention"))
        )


def _trial_at(point: Point, stage: Stage, parameters: dict[str, object]) -> Trial | None:
    accepted = Trial.of(stage.method).parameters
    values = {name: value for name, value in parameters.items() if name in accepted}
    for axis, index in zip(stage.axes, point, strict=True):
        values |= dict.fromkeys(axis.names, axis.values[index])
    try:
        return Trial.of(stage.method, values)
    except InputError:  # each value is within its limits, but the method refuses them together
        return None


def _best(tried: dict[Point, Tried], floor: float) -> Point:
    """The highest criterion that holds the floor; while none does, the highest retention."""

    def merit(point: Point) -> tuple[bool, float]:
        holds = tried[point].retention >= floor
        return holds, tried[point].criterion if holds else tried[point].retention

    return max(tried, key=merit)


def _around(index: int, known: Iterable[int]) -> set[int]:
    """An index, and those midway to its known neighbours; or the neighbours, once adjacent."""
    below = max((other for other in known if other < index), default=index)
    above = min((other for other in known if other > index), default=index)
    return {(below + index) // 2, index, (index + above + 1) // 2}
