"""The parts of a report that say which runs were measured, and how."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from napari_xa_layers.core.arguments import argument
from napari_xa_layers.core.calibration import plane_words
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort
from napari_xa_layers.study.report.page import Block, Section, Table, Text, counted
from napari_xa_layers.study.report.sections import NOTHING
from napari_xa_layers.study.scoring.score import VESSEL_LAYER_ONLY
from napari_xa_layers.study.scoring.statistics import Scores
from napari_xa_layers.study.scoring.trials import DEFAULT, Trial, describe_parameters

_RULES = {
    "paper": "the paper's literal regions",
    "untraced-vessels-excluded": "untraced vessels kept out of the background",
    "painted": "painted regions",
}


def describe_cohort(cohort: Cohort) -> str:
    """For example "23 runs of 5 patients, 184 annotated frames, millimetres at the detector"."""
    runs = counted(len(cohort.runs), "run")
    if cohort.knows_every_patient:
        runs += f" of {counted(len(cohort.groups), 'patient')}"
    frames = counted(sum(len(m.annotated_frames) for m in cohort.runs), "annotated frame")
    planes = " and ".join(_planes(cohort))
    return f"{runs}, {frames}" + (f", millimetres {planes}" if planes else "")


def _planes(cohort: Cohort) -> list[str]:
    return sorted({plane_words(m.calibration.plane) for m in cohort.runs if m.calibration})


def _region_rule(cohort_run: CohortRun) -> str:
    columns = cohort_run.columns
    if columns["regions"] == "painted":
        return _RULES["painted"]
    return (
        f"foreground to {columns['foreground_mm']:g} mm from the centreline, background from "
        f"{columns['vessel_area_mm']:g} mm, local background to "
        f"{columns['local_background_mm']:g} mm, {_RULES[columns['regions']]}"
    )


def cohort_cautions(cohort: Cohort) -> list[str]:
    cautions = []
    if cohort.left_out:
        found = len(cohort.runs) + len(cohort.left_out)
        cautions.append(
            f"Left out: {len(cohort.left_out)} of {found} runs. The reasons are under Runs."
        )
    cautions += _unused_marks(cohort)
    cautions += [note for cohort_run in cohort.runs for note in cohort_run.spacing_notes]
    if len(planes := _planes(cohort)) > 1:
        cautions.append(
            f"Millimetres {' and '.join(planes)} are pooled, as asked. The plane alone moves CNR "
            "by about a fifth."
        )
    if len(set(map(_region_rule, cohort.runs))) > 1:
        cautions.append(
            "The runs' regions follow different rules, which widens the spread between runs; "
            f"{argument('paper_regions', True, of='CohortOptions')} gives every trace the same."
        )
    if unreviewed := sum(cohort_run.columns["unreviewed_frames"] for cohort_run in cohort.runs):
        cautions.append(
            f"Proposed by the program and not yet reviewed: {counted(unreviewed, 'frame')}. They "
            "count like the others."
        )
    if columns := cohort.pooled_columns:
        cautions.append(
            f"The runs differ in {', '.join(columns)} of the cohort table, and are pooled. "
            f"{argument('group_by', columns[0], of='CohortOptions')} gives each group its own "
            "values."
        )
    if lines := cohort.unused_table_lines:
        listed = ", ".join(map(str, lines[:10])) + (
            f" and {len(lines) - 10} more" if lines[10:] else ""
        )
        cautions.append(f"These lines of the cohort table name no run: {listed}.")
    return cautions


def _unused_marks(cohort: Cohort) -> list[str]:
    ids = defaultdict(list)
    for cohort_run in cohort.runs:
        ids[cohort_run.columns["other_annotations"]].append(cohort_run.run_id)
    switch = argument("saved_work", True, of="CohortOptions")
    sentences = {
        "dock": "The given masks were measured. These runs also have marks from the window, which "
        f"{switch} would use",
        "centrelines": "These runs also have a centrelines folder, which was not used",
    }
    return [f"{words}: {', '.join(ids[kind])}." for kind, words in sentences.items() if ids[kind]]


def runs_section(cohort: Cohort, table: Mapping[str, Scores]) -> Section:
    blocks: list[Block] = [
        Text("The key from run IDs to paths is in the data folder of whoever ran the study.")
    ]
    if cohort.left_out:
        rows = [(run.run_id, run.reason) for run in cohort.left_out]
        blocks.append(Table(["Left out", "Reason"], rows, text_columns=(0, 1)))
    if notes := _notes(cohort, table):
        folded = f"Show all {len(notes)} notes" if len(notes) > 15 else ""
        blocks.append(Table(["Run", "Concerns", "Note"], notes, "", (0, 1, 2), folded))
    header = ["Run", "Patient", "Spacing", "Annotations", "Size", "Annotated", "Unreviewed"]
    details = [
        (
            cohort_run.run_id,
            cohort_run.patient or "not known",
            cohort_run.calibration.describe() if cohort_run.calibration else NOTHING,
            cohort_run.columns["annotations"],
            " × ".join(map(str, cohort_run.shape)),
            str(len(cohort_run.annotated_frames)),
            str(cohort_run.columns["unreviewed_frames"]),
        )
        for cohort_run in cohort.runs
    ]
    folded = f"Show the {counted(len(details), 'run')} that took part"
    return Section("Runs", [*blocks, Table(header, details, "", range(4), folded)])


def _notes(cohort: Cohort, table: Mapping[str, Scores]) -> list[tuple[str, str, str]]:
    rows = []
    for cohort_run in cohort.runs:
        rows += [(cohort_run.run_id, "the run", note) for note in cohort_run.notes]
        labels_of = defaultdict(list)
        for label, scores in table.items():
            if cohort_run in scores and scores[cohort_run].note not in ("", VESSEL_LAYER_ONLY):
                labels_of[scores[cohort_run].note].append(label)
        for note, labels in labels_of.items():
            concerns = "all" if len(labels) == len(table) else "; ".join(labels)
            rows.append((cohort_run.run_id, concerns, note))
    return rows


def method_section(cohort: Cohort, trials: Mapping[str, Trial | None]) -> Section:
    """What a paper's methods section needs. A label without a trial is the user's own layers."""
    rules = Counter(map(_region_rule, cohort.runs))
    regions = "; ".join(f"{rule} ({counted(count, 'run')})" for rule, count in rules.items())
    definitions = (
        "CNR is |foreground mean − background mean| / background SD, with the local or the global "
        "background. Corrected CNR adds the mean square of frame − sum of layers in the vessel "
        "area to the background's variance. Reconstruction error is Σ|frame − sum of layers| / "
        "Σ frame. Noise CNR divides the local contrast by the noise alone, read from "
        "the power spectrum of the local background. Each is averaged over a run's annotated "
        "frames, the same for all methods, without any method's warm-up frames. Retention is "
        "the vessel layer's "
        "mean local contrast over the frame's. Shutters, black borders and burnt-in text never "
        "count."
    )
    rows = [
        (label, describe_parameters(trial.parameters), _summary_of(trial))
        if trial
        else (label, NOTHING, f"Saved layers, given by the user. {VESSEL_LAYER_ONLY}")
        for label, trial in trials.items()
    ]
    parameters = Table(["Method", "Parameters", "What it does"], rows, text_columns=(0, 1, 2))
    return Section(
        "How it was measured", [Text(f"Regions: {regions}."), Text(definitions), parameters]
    )


def _summary_of(trial: Trial) -> str:
    if trial.function:
        return f"A Python function, given by the user. {VESSEL_LAYER_ONLY}"
    if trial.name == DEFAULT:
        return "It is chosen for each run; scores.csv names the method and its parameters."
    return trial.method.summary
