"""A study's annotated runs, grouped by patient."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial

from napari_xa_layers.core.arguments import argument
from napari_xa_layers.core.calibration import plane_words
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.patients import Identity, originals_of, patients_of
from napari_xa_layers.io.tables import column_name
from napari_xa_layers.separation.choice import DefaultChoice
from napari_xa_layers.study.cohort.cohort_run import CohortRun, LeftOut, inspect_run
from napari_xa_layers.study.cohort.options import CohortOptions, Planes
from napari_xa_layers.study.cohort.run_source import RunSource
from napari_xa_layers.study.cohort.table import CohortRow, CohortTable, read_cohort_table
from napari_xa_layers.study.workers.jobs import Job
from napari_xa_layers.study.workers.pool import Pool
from napari_xa_layers.vessels.segmentation.finder_model import load_model

WORKER_DIED = "Every worker that took this run died, probably for lack of memory."
_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class Cohort:
    """Members are in order of their neutral labels, which betrays nothing of their names."""

    runs: tuple[CohortRun, ...]
    left_out: tuple[LeftOut, ...]
    unused_table_lines: tuple[int, ...]
    #: Further columns of the table in which the runs differ, yet by which they are not grouped.
    pooled_columns: tuple[str, ...] = ()

    @property
    def groups(self) -> dict[str, list[CohortRun]]:
        """The runs of each patient; a run whose patient is not known stands alone."""
        groups = defaultdict(list)
        for cohort_run in self.runs:
            groups[cohort_run.group].append(cohort_run)
        return dict(groups)

    @property
    def defaults(self) -> list[DefaultChoice]:
        return [cohort_run.default for cohort_run in self.runs]

    @property
    def knows_every_patient(self) -> bool:
        return all(cohort_run.patient for cohort_run in self.runs)

    @property
    def examples(self) -> list[CohortRun]:
        """A few runs to show, from as many patients as possible, chosen blind to any result."""
        groups = self.groups
        by_turn = sorted(
            self.runs, key=lambda cohort_run: groups[cohort_run.group].index(cohort_run)
        )
        return by_turn[:_EXAMPLE_COUNT]

    def without(self, reasons: dict[str, str]) -> "Cohort":
        """Leave out the runs with these IDs, refusing a cohort with none left."""
        gone = [
            LeftOut(m.run_id, m.path, reasons[m.run_id]) for m in self.runs if m.run_id in reasons
        ]
        runs = tuple(cohort_run for cohort_run in self.runs if cohort_run.run_id not in reasons)
        left_out = (*self.left_out, *gone)
        if not runs:
            reason, count = Counter(run.reason for run in gone or left_out).most_common(1)[0]
            which = "" if count == len(left_out) else f" for {count} of {len(left_out)}"
            raise InputError(f"No run that was given can be studied{which}: {reason}")
        return replace(self, runs=runs, left_out=left_out)


def gather_cohort(sources: list[RunSource], options: CohortOptions, pool: Pool) -> Cohort:
    """Read the annotations of every run, and settle which take part and whose they are."""
    paths = [source.path for source in sources]
    table = read_cohort_table(options.table, paths) if options.table else CohortTable()
    facts = [table.facts.get(path, CohortRow()) for path in paths]
    group_by, pooled = _grouping(facts, options.group_by)
    model = load_model(options.model) if options.model else None
    jobs = [
        Job(partial(inspect_run, source, row, options, model))
        for source, row in zip(sources, facts, strict=True)
    ]
    # The dock's work lies in the user's data folder, which other computers do not have.
    inspected = dict(pool.run("Reading annotations", jobs, on_this_computer=True))
    outcomes = [inspected[at] or LeftOut("", path, WORKER_DIED) for at, path in enumerate(paths)]
    left_out = [found for found in outcomes if isinstance(found, LeftOut)]
    # Of two copies of a run, the one that the table speaks of is kept.
    order = sorted(range(len(paths)), key=lambda at: paths[at] not in table.facts)
    readable = {at: found for at in order if isinstance(found := outcomes[at], CohortRun)}
    identities = [found.whose for found in readable.values()]
    patients = patients_of(identities, together_in_doubt=True)
    originals, runs = originals_of(identities, patients), []
    for position, (at, found) in enumerate(readable.items()):
        if originals[position] != position:
            reason = "It is a second copy of a run, and each run counts once."
            left_out.append(LeftOut(found.run_id, found.path, reason))
            continue
        condition = group_by and f"{group_by} {facts[at].further.get(group_by) or 'not given'}"
        runs.append(
            replace(
                found,
                whose=Identity(found.whose.copy_key),  # no name is to travel to the workers
                patient=patients[position],
                in_memory=sources[at].run_in_memory,
                concentration=facts[at].concentration,
                condition=condition,
            )
        )
    labelled = _with_neutral_labels(sorted(runs, key=lambda cohort_run: cohort_run.run_id))
    cohort = Cohort(tuple(labelled), _numbered(left_out), table.unused_lines, pooled)
    return cohort.without(_in_other_planes(labelled, options.planes))


def _grouping(rows: list[CohortRow], wanted: str | None) -> tuple[str, tuple[str, ...]]:
    """The column to group by, if any, and the others that would make groups."""
    columns = list(dict.fromkeys(name for row in rows for name in row.further))
    chosen = (
        column_name(wanted) if wanted else next((n for n in ("dose", "group") if n in columns), "")
    )
    if wanted and chosen not in columns:
        raise InputError(f"The cohort table has no further column {wanted!r:.40} to group by.")
    levels = {name: len({row.further.get(name) for row in rows}) for name in columns}
    return chosen, tuple(n for n in columns if n != chosen and 1 < levels[n] <= len(rows) / 2)


def _numbered(left_out: list[LeftOut]) -> tuple[LeftOut, ...]:
    unread = [run for run in left_out if not run.run_id]
    numbered = [replace(run, run_id=f"unread-{n:02d}") for n, run in enumerate(unread, start=1)]
    return (*sorted((run for run in left_out if run.run_id), key=lambda r: r.run_id), *numbered)


def _with_neutral_labels(runs: list[CohortRun]) -> list[CohortRun]:
    patients = dict.fromkeys(cohort_run.patient for cohort_run in runs if cohort_run.patient)
    width = max(2, len(str(len(patients))))
    labels = {who: f"patient-{number:0{width}d}" for number, who in enumerate(patients, start=1)}
    labelled = [replace(one, patient=labels.get(one.patient or "")) for one in runs]
    return sorted(labelled, key=lambda cohort_run: cohort_run.group)


def _in_other_planes(runs: list[CohortRun], planes: Planes | None) -> dict[str, str]:
    """Millimetres at the detector and at the patient move CNR by a fifth."""
    plane_of = {m.run_id: m.calibration.plane for m in runs if m.calibration}
    counts = Counter(plane_of.values())
    if planes is None and len(counts) > 1:
        mixture = " and ".join(f"{plane_words(plane)} ({n})" for plane, n in sorted(counts.items()))
        *choices, pooled = (
            argument("planes", plane, of="CohortOptions") for plane in (*sorted(counts), "pooled")
        )
        raise InputError(
            f"The runs mix millimetres {mixture}, whose CNR cannot be compared; choose "
            f"{', '.join(choices)} or, to mix them even so, {pooled}."
        )
    if planes in (None, "pooled"):
        return {}
    return {
        run_id: f"Its millimetres are {plane_words(plane)}, not {plane_words(planes)}."
        for run_id, plane in plane_of.items()
        if plane != planes
    }
