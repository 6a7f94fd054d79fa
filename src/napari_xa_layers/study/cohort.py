"""The annotated runs in a folder, grouped by patient."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from napari_xa_layers.errors import InputError
from napari_xa_layers.study.cohort_table import CohortTable, RunFacts, read_cohort_table
from napari_xa_layers.study.member import LeftOut, Member, Overrides, inspect_run
from napari_xa_layers.study.workers import Job, Pool

Planes = Literal["patient", "detector", "unstated", "pooled"]

PLANE_WORDS = {
    "patient": "at the patient",
    "detector": "at the detector",
    "unstated": "in an unstated plane",
}
WORKER_DIED = "Every worker that took this run died, probably for lack of memory."
_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class CohortOptions:
    """What is known of the runs beyond their files.

    Parameters
    ----------
    table
        A CSV file with a row for each run. It outranks `overrides`.
    overrides
        What holds for every run.
    planes
        For a cohort whose millimetres hold in several planes: the one to study, or "pooled".
    """

    table: Path | None = None
    overrides: Overrides = Overrides()  # noqa: RUF009
    planes: Planes | None = None


@dataclass(frozen=True)
class Cohort:
    """Members are in order of their neutral labels, which betrays nothing of their names."""

    folder: Path
    members: tuple[Member, ...]
    left_out: tuple[LeftOut, ...]
    unused_table_lines: tuple[int, ...]

    @property
    def groups(self) -> dict[str, list[Member]]:
        """The runs of each patient; a run whose patient is not known stands alone."""
        groups = defaultdict(list)
        for member in self.members:
            groups[member.group].append(member)
        return dict(groups)

    @property
    def knows_every_patient(self) -> bool:
        return all(member.patient for member in self.members)

    @property
    def examples(self) -> list[Member]:
        """A few runs to show, from as many patients as possible, chosen blind to any result."""
        groups = self.groups
        by_turn = sorted(self.members, key=lambda member: groups[member.group].index(member))
        return by_turn[:_EXAMPLE_COUNT]

    def without(self, reasons: dict[str, str]) -> "Cohort":
        """Leave out the runs with these IDs, refusing a cohort with none left."""
        gone = [
            LeftOut(m.run_id, m.path, reasons[m.run_id])
            for m in self.members
            if m.run_id in reasons
        ]
        members = tuple(member for member in self.members if member.run_id not in reasons)
        left_out = (*self.left_out, *gone)
        if not members:
            reason, count = Counter(run.reason for run in gone or left_out).most_common(1)[0]
            which = "" if count == len(left_out) else f" for {count} of {len(left_out)}"
            raise InputError(f"No run in the folder can be studied{which}: {reason}")
        return replace(self, members=members, left_out=left_out)


def gather_cohort(folder: Path, paths: list[Path], options: CohortOptions, pool: Pool) -> Cohort:
    """Read the annotations of every run, and settle which take part and whose they are."""
    table = read_cohort_table(options.table, paths) if options.table else CohortTable()
    facts = [table.facts.get(path, RunFacts()) for path in paths]
    jobs = [
        Job(partial(inspect_run, path, _with_row(options.overrides, row)))
        for path, row in zip(paths, facts, strict=True)
    ]
    # The dock's work lies in the user's data folder, which other computers do not have.
    inspected = dict(pool.run("Reading annotations", jobs, on_this_computer=True))
    members: dict[str, Member] = {}
    left_out, names = [], {}
    # Of two copies of a run, the one that the table speaks of is kept.
    for index in sorted(inspected, key=lambda i: (paths[i] not in table.facts, i)):
        found = inspected[index] or LeftOut("", paths[index], WORKER_DIED)
        if isinstance(found, LeftOut):
            left_out.append(found)
        elif found.run_id in members:
            reason = "It is a second copy of a run, and each run counts once."
            left_out.append(LeftOut(found.run_id, found.path, reason))
        else:
            members[found.run_id] = replace(found, concentration=facts[index].concentration)
            names[found.run_id] = facts[index].patient
    labelled = _with_patients([members[run_id] for run_id in sorted(members)], names)
    cohort = Cohort(folder, tuple(labelled), _numbered(left_out), table.unused_lines)
    return cohort.without(_in_other_planes(labelled, options.planes))


def _with_row(overrides: Overrides, row: RunFacts) -> Overrides:
    return replace(
        overrides,
        calibration=row.calibration or overrides.calibration,
        frames_per_s=overrides.frames_per_s if row.frames_per_s is None else row.frames_per_s,
    )


def _numbered(left_out: list[LeftOut]) -> tuple[LeftOut, ...]:
    unread = [run for run in left_out if not run.run_id]
    numbered = [replace(run, run_id=f"unread-{n:02d}") for n, run in enumerate(unread, start=1)]
    return (*sorted((run for run in left_out if run.run_id), key=lambda r: r.run_id), *numbered)


def _with_patients(members: list[Member], names: dict[str, str | None]) -> list[Member]:
    """The table outranks the header, which still ties an unlisted run to its listed patient."""
    names_of_key = defaultdict(set)
    for member in members:
        if member.patient_key and names[member.run_id]:
            names_of_key[member.patient_key].add(names[member.run_id])

    def identity(member: Member) -> str | None:
        listed = {names[member.run_id]} - {None} or names_of_key[member.patient_key or ""]
        if len(listed) == 1:
            return f"table {next(iter(listed))}"
        return f"header {member.patient_key}" if member.patient_key and not listed else None

    patients = dict.fromkeys(filter(None, map(identity, members)))
    width = max(2, len(str(len(patients))))
    labels = {who: f"patient-{number:0{width}d}" for number, who in enumerate(patients, start=1)}
    labelled = [replace(member, patient=labels.get(identity(member) or "")) for member in members]
    return sorted(labelled, key=lambda member: member.group)


def _in_other_planes(members: list[Member], planes: Planes | None) -> dict[str, str]:
    """Millimetres at the detector and at the patient move CNR by a fifth."""
    plane_of = {m.run_id: m.calibration.plane for m in members if m.calibration}
    counts = Counter(plane_of.values())
    if planes is None and len(counts) > 1:
        mixture = " and ".join(f"{PLANE_WORDS[plane]} ({n})" for plane, n in sorted(counts.items()))
        choices = ", ".join(f"--planes {plane}" for plane in sorted(counts))
        raise InputError(
            f"The runs mix millimetres {mixture}, whose CNR cannot be compared; choose "
            f"{choices} or, to mix them even so, --planes pooled."
        )
    if planes in (None, "pooled"):
        return {}
    return {
        run_id: f"Its millimetres are {PLANE_WORDS[plane]}, not {PLANE_WORDS[planes]}."
        for run_id, plane in plane_of.items()
        if plane != planes
    }
