"""Which runs are one patient's. Every list of patients is made here."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from napari_xa_layers.core.run import Run

Name = TypeVar("Name")


@dataclass(frozen=True, repr=False)
class Identity:
    """What tells whose a run is. The keys are those of `Run`, and are never written out."""

    copy_key: str
    patient_key: str | None = None
    hints: tuple[str, ...] = ()
    study_key: str | None = None
    is_phantom: bool = False
    #: The user's word for the patient: a study ID, or a cell of a cohort table.
    given: str = ""

    @classmethod
    def of(cls, run: Run) -> Self:
        return replace(cls.of_header(run), copy_key=run.copy_key)

    @classmethod
    def of_header(cls, run: Run) -> Self:
        """Without the `copy_key`, which takes a pass over all pixels."""
        return cls("", run.patient_key, run.patient_hints, run.study_key, run.is_phantom)

    def with_study_id(self, study_id: str) -> Self:
        return self if self.is_phantom else replace(self, given=study_id)

    @property
    def likely_key(self) -> str | None:
        """For splits and statistics, which keep together the runs that may be one patient's."""
        return next(iter(self.hints), None) or self.study_key or self.patient_key


def patients_of(runs: Sequence[Identity], *, together_in_doubt: bool = False) -> list[str | None]:
    """Return a key for each run's patient; None where nothing tells the patient.

    The user's word outranks the header, which still ties a run without one to its patient's others.
    """
    headers = [run.likely_key if together_in_doubt else run.patient_key for run in runs]
    words_of = defaultdict[str | None, set[str]](set)
    for run, header in zip(runs, headers, strict=True):
        if header and run.given:
            words_of[header].add(run.given.casefold())
    keys = []
    for run, header in zip(runs, headers, strict=True):
        words = {run.given.casefold()} if run.given else words_of[header]
        keys.append(f"id {min(words)}" if len(words) == 1 else header)
    return keys


def originals_of(runs: Sequence[Identity], patients: Sequence[str | None]) -> list[int]:
    """Return for each run the position of the copy that counts, which is mostly its own.

    Of a CD and its anonymised copy, all runs that count are taken from the same one.
    """
    sizes = Counter(filter(None, patients))
    firsts = {key: at for at, key in reversed(list(enumerate(patients)))}

    def rank(at: int) -> tuple[bool, int, int]:
        return not runs[at].given, -sizes.get(patients[at] or "", 0), firsts[patients[at]]

    originals: dict[str, int] = {}
    for at in sorted(range(len(runs)), key=rank):
        originals.setdefault(runs[at].copy_key, at)
    return [originals[run.copy_key] for run in runs]


def possible_matches(patients: Mapping[Name, Sequence[Identity]]) -> list[tuple[Name, ...]]:
    """Return the sets of patients who share an ID, a name with its birth date, or a run.

    Only the user can tell whether such are one person, and has told if all have study IDs.
    """
    sharing = defaultdict[str, dict[Name, None]](dict)
    for name, runs in patients.items():
        for run in runs:
            for hint in (*run.hints, run.copy_key):
                sharing[hint][name] = None
    return [
        names
        for names in dict.fromkeys(map(tuple, sharing.values()))
        if len(names) > 1 and not all(any(run.given for run in patients[name]) for name in names)
    ]
