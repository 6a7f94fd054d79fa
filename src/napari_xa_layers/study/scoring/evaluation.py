"""A study under way: its cohort, its workers and its finished work."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from napari_xa_layers.core.calibration import Calibration, SpacingLike
from napari_xa_layers.core.errors import validated
from napari_xa_layers.core.files import check_folder, refuse_existing
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import (
    WORKER_DIED,
    Cohort,
    gather_cohort,
)
from napari_xa_layers.study.cohort.options import CohortOptions
from napari_xa_layers.study.cohort.run_source import RunsLike, list_sources
from napari_xa_layers.study.scoring.score import Score
from napari_xa_layers.study.scoring.scorer import Candidate, score_run
from napari_xa_layers.study.scoring.statistics import Scores
from napari_xa_layers.study.scoring.trials import Trial
from napari_xa_layers.study.workers.cache import Cache, cache_key
from napari_xa_layers.study.workers.jobs import Job, Watcher, Workers
from napari_xa_layers.study.workers.pool import Pool

Label = TypeVar("Label")

#: More trials in a job share more work, but an interruption loses more.
_MOST_TRIALS_IN_A_JOB = 48


@dataclass(frozen=True)
class StudyOptions:
    """The less usual options, which every study takes.

    Parameters
    ----------
    cohort : CohortOptions
    workers : Workers
    overwrite : bool
        Replace a finished study's files. Scores that are still valid are reused.
    watcher : Watcher

    Examples
    --------
    >>> from napari_xa_layers import study
    >>> options = study.StudyOptions(
    ...     cohort=study.CohortOptions(planes="detector"),
    ...     watcher=study.Watcher(on_status=print),
    ... )
    >>> options.cohort.planes
    'detector'
    """

    cohort: CohortOptions = field(default_factory=CohortOptions)
    workers: Workers = field(default_factory=Workers)
    overwrite: bool = False
    watcher: Watcher = field(default_factory=Watcher)

    def with_arguments(
        self,
        spacing_mm: SpacingLike | None = None,
        frames_per_s: float | None = None,
        cohort: str | os.PathLike[str] | None = None,
        workers: int | None = None,
        overwrite: bool = False,
    ) -> "StudyOptions":
        """Return these options with those arguments of a study that were given."""
        calibration = None if spacing_mm is None else Calibration.typed(spacing_mm)
        given = validated(Overrides, {"calibration": calibration, "frames_per_s": frames_per_s})
        return replace(
            self,
            cohort=replace(
                self.cohort,
                table=self.cohort.table if cohort is None else Path(cohort),
                overrides=self.cohort.overrides.model_copy(update=given.given),
            ),
            workers=self.workers if workers is None else Workers(workers),
            overwrite=self.overwrite or overwrite,
        )


class StudyArguments(TypedDict, total=False):
    """The keyword arguments that every study takes.

    Parameters
    ----------
    spacing_mm : float or (row, column), optional
        The pixel spacing of every run that was not calibrated in the window.
    frames_per_s : float, optional
        The frame rate of every run, in place of what the files say.
    cohort : str or Path, optional
        A CSV file with the columns `run` and `patient`.
    workers : int, optional
        The number of worker processes; by default, one for each core. 0 works in this process.
    overwrite : bool
        Replace the files of a finished study.
    options : StudyOptions, optional
        The less usual options.
    """

    spacing_mm: SpacingLike | None
    frames_per_s: float | None
    cohort: str | os.PathLike[str] | None
    workers: int | None
    overwrite: bool
    options: StudyOptions | None


def options_of(**arguments: Unpack[StudyArguments]) -> StudyOptions:
    given: dict[str, Any] = dict(arguments)
    options: StudyOptions = given.pop("options", None) or StudyOptions()
    return options.with_arguments(**given)


class Evaluation:
    """Scores each run and candidate once, whether in this study or an earlier one."""

    def __init__(self, cohort: Cohort, pool: Pool, cache: Cache, trials: Sequence[Trial]) -> None:
        """`trials` are all the study's methods: the longest of their warm-ups holds for each."""
        self.cohort, self._pool, self._cache = cohort, pool, cache
        self._scores: dict[tuple[str, Candidate], Score] = {}
        self._warm_up_frames = {
            run: max((trial.settled(run.default).warm_up_frames for trial in trials), default=0)
            for run in cohort.runs
        }
        self.computed_count = self.reused_count = 0

    def score(self, cohort_run: CohortRun, candidate: Candidate) -> Score:
        """Return what `evaluate` found."""
        return self._scores[cohort_run.run_id, _settled(cohort_run, candidate)]

    def trials(self) -> list[Trial]:
        """Every trial that has been evaluated."""
        return list(dict.fromkeys(c for _, c in self._scores if isinstance(c, Trial)))

    def evaluate(
        self,
        step: str,
        wanted: Iterable[tuple[CohortRun, Candidate]],
        pictures_of: Sequence[CohortRun] = (),
    ) -> None:
        """Score these pairs, with example frames for some of the runs."""
        pictured = {cohort_run.run_id for cohort_run in pictures_of}
        by_run: dict[CohortRun, list[Candidate]] = defaultdict(list)
        for cohort_run, candidate in dict.fromkeys((m, _settled(m, c)) for m, c in wanted):
            by_run[cohort_run].append(candidate)
        missing = {
            cohort_run: self._not_yet_scored(cohort_run, candidates, cohort_run.run_id in pictured)
            for cohort_run, candidates in by_run.items()
        }
        batches = self._batches(missing)
        jobs = [
            Job(
                partial(score_run, run, batch, self._warm_up_frames[run], run.run_id in pictured),
                math.prod(run.shape) * len(batch),
            )
            for run, batch in batches
        ]
        for index, scores in self._pool.run(step, jobs):
            cohort_run, batch = batches[index]
            self._keep(cohort_run, batch, scores or [Score.failure(WORKER_DIED)] * len(batch))

    def without_failed_runs(self, table: Mapping[Label, Scores]) -> dict[Label, Scores]:
        """Leave the runs on which everything failed out of the cohort, and of the table."""
        reasons = {
            cohort_run.run_id: next(iter(table.values()))[cohort_run].note
            for cohort_run in self.cohort.runs
            if all(scores[cohort_run].failed for scores in table.values())
        }
        self.cohort = self.cohort.without(reasons)
        return {label: {m: s[m] for m in self.cohort.runs} for label, s in table.items()}

    def _not_yet_scored(
        self, cohort_run: CohortRun, candidates: list[Candidate], needs_pictures: bool
    ) -> list[Candidate]:
        unseen = {
            self._key(cohort_run, c): c
            for c in candidates
            if _is_storable(c) and (cohort_run.run_id, c) not in self._scores
        }
        for key, text in self._cache.get(list(unseen)).items():
            stored = json.loads(text) | ({} if needs_pictures else {"pictures": {}})
            self._scores[cohort_run.run_id, unseen[key]] = Score(**stored)
            self.reused_count += 1
        known = {c: self._scores.get((cohort_run.run_id, c)) for c in candidates}
        return [
            candidate
            for candidate, score in known.items()
            if score is None or (needs_pictures and not score.pictures and not score.failed)
        ]

    def _batches(
        self, missing: dict[CohortRun, list[Candidate]]
    ) -> list[tuple[CohortRun, list[Candidate]]]:
        """A job for each run; more where that would be long, or would leave workers idle."""
        if not (total := sum(map(len, missing.values()))):
            return []
        most = min(_MOST_TRIALS_IN_A_JOB, math.ceil(total / self._pool.size))
        return [
            (cohort_run, candidates[start : start + most])
            for cohort_run, candidates in missing.items()
            for start in range(0, len(candidates), most)
        ]

    def _keep(self, cohort_run: CohortRun, batch: list[Candidate], scores: list[Score]) -> None:
        finished = {}
        for candidate, score in zip(batch, scores, strict=True):
            self._scores[cohort_run.run_id, candidate] = score
            if _is_storable(candidate) and not score.failed:
                finished[self._key(cohort_run, candidate)] = json.dumps(asdict(score))
        self._cache.put(finished)
        self.computed_count += len(batch)

    def _key(self, cohort_run: CohortRun, candidate: Candidate) -> str:
        early = [i for i in cohort_run.annotated_frames if i < self._warm_up_frames[cohort_run]]
        return cache_key(cohort_run.identity, candidate.identity, str(early))


def _settled(cohort_run: CohortRun, candidate: Candidate) -> Candidate:
    return candidate.settled(cohort_run.default) if isinstance(candidate, Trial) else candidate


def _is_storable(candidate: Candidate) -> bool:
    """A user's function may change with any file or variable, so its scores are never reused."""
    return not (isinstance(candidate, Trial) and candidate.function)


@contextmanager
def open_evaluation(
    runs: RunsLike,
    output: Path,
    file_names: Sequence[str],
    options: StudyOptions,
    trials: Sequence[Trial],
    not_runs: Sequence[Path] = (),
) -> Iterator[Evaluation]:
    """Check the output folder, read the cohort, and hold the workers until the scoring is done."""
    check_folder(output)
    if not options.overwrite:
        refuse_existing(output / name for name in file_names)
    sources = list_sources(runs, not_runs)
    with ExitStack() as cleanup:
        pool = Pool(options.workers, options.watcher, cleanup, most=len(sources))
        if options.workers.scheduler is not None:
            pool.connect()  # a wrong address should not cost the reading of the whole cohort
        cohort = gather_cohort(sources, options.cohort, pool)
        yield Evaluation(cohort, pool, Cache(output), trials)
