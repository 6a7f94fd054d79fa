"""The search for the best settings on some runs, blind to all others.

A search is a generator: it yields the trials that it needs scored, and goes on once they are. It
looks only at what it asked for and only on its own runs, so searches that leave out different
patients can share their computing without steering each other.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import fmean

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.scoring.implants import GAP_MEASURES
from napari_xa_layers.study.scoring.score import Score, limits_of
from napari_xa_layers.study.scoring.statistics import Interval, over_patients
from napari_xa_layers.study.scoring.trials import Trial
from napari_xa_layers.study.search.space import Axis, Stage

#: Without a floor from the user, tuning may cost this much of the start's retention.
RETENTION_ALLOWANCE = 0.02

ScoreOf = Callable[[CohortRun, Trial], Score]
#: Tuning may make each of `_GUARDS` this much worse than at the start.
_FIDELITY_ALLOWANCE = 0.03
#: These have a highest mean that may be chosen, and the others a lowest.
LOWER_IS_BETTER = ("stretches_lost", *GAP_MEASURES)
#: The worst mean that may be chosen, by measure.
Floors = dict[str, float]
#: An index into each axis of a stage.
Point = tuple[int, ...]


@dataclass(frozen=True)
class Tried:
    """A trial's mean values over the runs of a search."""

    trial: Trial
    means: dict[str, float]
    #: The 95 % confidence interval of each mean over the patients.
    intervals: dict[str, Interval] = field(default_factory=dict)

    def margin(self, floors: Floors) -> float:
        """How far it lies within the nearest limit; negative if past any."""
        return min(
            (self.means[measure] - floor) * (-1 if measure in LOWER_IS_BETTER else 1)
            for measure, floor in floors.items()
        )


@dataclass(frozen=True)
class StageOutcome:
    stage: Stage
    #: Without the points that failed or had no measure on some run.
    tried: dict[Point, Tried]
    best: Point

    @property
    def axes_at_edge(self) -> list[Axis]:
        """The axes whose first or last value was chosen, so that a better one may lie beyond."""
        pairs = zip(self.stage.axes, self.best, strict=True)
        return [axis for axis, index in pairs if index in (0, len(axis.values) - 1)]


@dataclass(frozen=True)
class Outcome:
    best: Tried
    floors: Floors
    stages: tuple[StageOutcome, ...]

    @property
    def chosen(self) -> Trial:
        return self.best.trial

    @property
    def holds_floors(self) -> bool:
        return self.best.margin(self.floors) >= 0


#: What a trial must have on every run to be chosen.
NEEDED_MEASURES = {"local_cnr", "corrected_local_cnr", "retention"}
_GUARDS = ("stretches_lost", "width_kept", *GAP_MEASURES)


@dataclass(frozen=True)
class Search:
    """`start` has the `NEEDED_MEASURES` on every one of `runs`."""

    start: Trial
    stages: Sequence[Stage]
    runs: Sequence[CohortRun]
    score_of: ScoreOf
    min_retention: float | None = None
    full_grid: bool = False

    def steps(self) -> Generator[list[Trial], None, Outcome]:
        (start,) = self._with_means([self.start]).values()
        best, floors, outcomes = start, self._floors(start), []
        parameters = self.start.parameters
        for stage in self.stages:
            if tried := (yield from self._search_stage(stage, parameters, floors)):
                outcomes.append(StageOutcome(stage, tried, point := _best(tried, stage, floors)))
                parameters = parameters | tried[point].trial.parameters
                if stage.method == self.start.name:
                    best = tried[point]
        if best.margin(floors) < min(0, start.margin(floors)):
            best = start
        return Outcome(best, floors, tuple(outcomes))

    def _floors(self, start: Tried) -> Floors:
        """Stretches, widths and added vessels may lose as much as the retention may."""
        retention, floor = min(1.0, start.means["retention"]), self.min_retention
        floors = {"retention": retention - RETENTION_ALLOWANCE if floor is None else floor}
        allowance = max(_FIDELITY_ALLOWANCE, retention - floors["retention"])
        for measure in filter(start.means.__contains__, _GUARDS):
            floors[measure] = start.means[measure] + allowance * (
                1 if measure in LOWER_IS_BETTER else -1
            )
        return floors

    def _search_stage(
        self, stage: Stage, parameters: dict[str, object], floors: Floors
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
            trials = {p: t for p in sorted(points) if (t := self._trial_at(p, stage, parameters))}
            yield list(trials.values())
            scored = self._with_means(trials.values())
            tried |= {point: scored[trial] for point, trial in trials.items() if trial in scored}
            if tried:
                around = list(map(_around, _best(tried, stage, floors), known))
                known = [old | new for old, new in zip(known, around, strict=True)]
                points = set(product(*around))
        return tried

    def _with_means(self, trials: Iterable[Trial]) -> dict[Trial, Tried]:
        at_start = [self.score_of(run, self.start).values for run in self.runs]
        needed = NEEDED_MEASURES | {f for f in _GUARDS if all(f in score for score in at_start)}
        found = {}
        for trial in trials:
            scores = [self.score_of(cohort_run, trial).values for cohort_run in self.runs]
            if all(needed <= score.keys() for score in scores):
                values = {
                    f: dict(zip(self.runs, (s[f] for s in scores), strict=True)) for f in needed
                }
                means = {measure: fmean(own.values()) for measure, own in values.items()}
                intervals = {
                    measure: replace(over_patients(own), mean=means[measure]).interval(
                        limits_of(measure)
                    )
                    for measure, own in values.items()
                }
                found[trial] = Tried(trial, means, intervals)
        return found

    def _trial_at(self, point: Point, stage: Stage, parameters: dict[str, object]) -> Trial | None:
        accepted = Trial.of(stage.method).parameters
        values = {name: value for name, value in parameters.items() if name in accepted}
        for axis, index in zip(stage.axes, point, strict=True):
            values |= dict.fromkeys(axis.names, axis.values[index])
        try:
            return Trial.of(stage.method, values)
        except InputError:  # each value is within its limits, but the method refuses them together
            return None


def _best(tried: dict[Point, Tried], stage: Stage, floors: Floors) -> Point:
    """The highest criterion that holds the floors; while none does, the nearest to them."""

    def merit(point: Point) -> tuple[float, float]:
        return min(0, tried[point].margin(floors)), tried[point].means[stage.criterion]

    return max(tried, key=merit)


def _around(index: int, known: Iterable[int]) -> set[int]:
    """An index, and those midway to its known neighbours; or the neighbours, once adjacent."""
    below = max((other for other in known if other < index), default=index)
    above = min((other for other in known if other > index), default=index)
    return {(below + index) // 2, index, (index + above + 1) // 2}
