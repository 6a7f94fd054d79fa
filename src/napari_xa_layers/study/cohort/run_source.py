"""What a study is given as its runs: a folder, or a list of paths, runs and cases."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from napari_xa_layers.annotation import Case, open_case
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames
from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read.listing import Contents, list_contents
from napari_xa_layers.study.cohort.table import CohortRow

OneRun: TypeAlias = str | os.PathLike[str] | Run | Case | Frames
RunsLike: TypeAlias = OneRun | Iterable[OneRun]


@dataclass(frozen=True, eq=False, repr=False)
class RunSource:
    #: Where the run lies. For one that is only in memory, a name that a cohort table can give.
    path: Path
    given: Run | Case | None = field(default=None)
    #: Why a file that may be a run is not taken for one.
    passed_over: str = ""

    @property
    def run_in_memory(self) -> Run | None:
        """It may differ from its file, so workers get the run itself."""
        return self.given.run_as_read if isinstance(self.given, Case) else self.given

    def read(self) -> Run:
        if self.passed_over:
            raise InputError(self.passed_over)
        return self.run_in_memory or read_run(self.path)

    def case(self, run: Run, for_all: Overrides, row: CohortRow) -> Case:
        """The run's own row outranks its calibration, which outranks one spacing for all runs."""
        case = self.given if isinstance(self.given, Case) else open_case(run)
        overrides = for_all.model_copy(update=row.overrides.given)
        return case.with_overrides(overrides, keep_calibration=not row.overrides.calibration)


def list_sources(runs: RunsLike, not_in: Sequence[Path] = ()) -> list[RunSource]:
    """A folder stands for every run in it, less those in the given subfolders."""
    if isinstance(runs, str | os.PathLike | Run | Case | Frames) or not isinstance(runs, Iterable):
        runs = [runs]
    given: list[Path | Run | Case] = []
    passed_over: dict[Path, str] = {}
    for one in runs:
        if isinstance(one, str | os.PathLike):
            found = _contents_of(Path(os.path.abspath(Path(one).expanduser())), not_in)  # noqa: PTH100
            given += found.paths
            passed_over |= found.passed_over
        else:
            given.append(one if isinstance(one, Run | Case) else read_run(one))
    if not given:
        raise InputError("The list of runs is empty.")
    names = Counter(_run_of(one).name for one in given if not isinstance(one, Path))

    def source_of(one: Path | Run | Case) -> RunSource:
        if isinstance(one, Path):
            return RunSource(one)
        run = _run_of(one)
        return RunSource(run.path or Path(run.name if names[run.name] == 1 else run.run_id), one)

    others = (RunSource(path, None, why) for path, why in passed_over.items() if path not in given)
    return [*map(source_of, given), *others]


def _contents_of(path: Path, not_in: Sequence[Path]) -> Contents:
    path = path.parent if path.name.upper() == "DICOMDIR" else path
    return Contents([path]) if located(path).is_file() else list_contents(path, not_in)


def _run_of(one: Run | Case) -> Run:
    return one.run if isinstance(one, Case) else one
