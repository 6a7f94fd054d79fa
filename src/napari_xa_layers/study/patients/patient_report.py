"""One patient's report and spreadsheet. Neither holds a patient detail."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_xa_layers.annotation import Case
from napari_xa_layers.core.files import atomic_files
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.measurement.flow.artery_flow import FORESHORTENED, flow_of
from napari_xa_layers.measurement.flow.page import flow_picture
from napari_xa_layers.measurement.lumen.lesion_page import lesion_picture
from napari_xa_layers.measurement.lumen.lesion_values import LESION_VALUES
from napari_xa_layers.measurement.lumen.readings import readings_of
from napari_xa_layers.measurement.lumen.segments import capitalised
from napari_xa_layers.measurement.patient.schematic import schematic_svg
from napari_xa_layers.measurement.patient.summary import Summary
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet
from napari_xa_layers.study.report.page import (
    Block,
    Gallery,
    Picture,
    Plot,
    Report,
    Section,
    Table,
    Text,
)

_NOTHING = "–"
_NOT_REVIEWED = "proposed, not reviewed"
_KEY = (
    "A lesion is a diameter stenosis of 25 % or more. A segment is clear only if the reader said "
    "so. Which segments a view shows is the program's judgement, and can be wrong. Proposals are "
    "not findings. Frame counts are given as at 30 frames/s, and the LAD's corrected count is "
    "divided by 1.7; their normal range is the mean ± 2 SD of Gibson et al. 1996, "
    "doi 10.1161/01.cir.93.5.879. An edited value rests on walls or frames that the reader set. "
    "The numbers refer to the tables that follow. Research software, not for diagnosis."
)
_SIZES = [value for value in LESION_VALUES if value.is_length]
_METHOD = (
    "Stenosis is 100 × (1 − minimal diameter / reference diameter), with the range that its frame "
    "allows in brackets. Walls are amber, red in a lesion and blue where they are doubtful. The "
    "arrow points at the narrowest place, and the dot marks the start of the plot, whose green "
    "line is the reference. Lesions can be missed, so a short list does not mean healthy arteries. "
    "The diameters were not validated against a physical phantom or a clinical package."
)
_JOINS = 'Readings with one letter were joined as one lesion; "as 4?" suggests a join with no. 4.'
_CHANGED = (
    "All other tables and the pictures give the present values. Accepted lengths are given at the "
    "present calibration."
)
_FLOW = (
    "The TIMI frame count is given as at 30 frames/s, and in steps of one frame of the run. "
    f"{FORESHORTENED} Its range is in brackets."
)


def illustrated_findings(case: Case, progress: Progress = ignore_progress) -> ViewFindings:
    """Return a run's findings, with a picture of each lesion, aneurysm and flow."""
    findings, pictures = ViewFindings.of(case), {}
    for position, row in enumerate(findings.rows):
        progress(position / len(findings.rows))
        if row["kind"] in ("lesion", "aneurysm"):
            index = row["frame"]
            trace = next(t for t in case.annotations.frame(index).traces if t.id == row["trace"])
            reading = readings_of(case, index, trace)[(row.get("lesion") or 1) - 1]
            if reading.lumen:
                lesion = reading.lesion if row["kind"] == "lesion" else None
                pictures[position] = lesion_picture(case.run, index, reading.lumen, lesion)
        elif row["kind"] == "flow":
            flows = case.annotations.frame(row["frame"]).flows
            saved = next(flow for flow in flows if flow.id == row["trace"])
            pictures[position] = flow_picture(flow_of(case, row["frame"], saved))
    return replace(findings, pictures=pictures)


def save_patient_report(path: Path, worksheet: Worksheet) -> list[Path]:
    """Save the report as an HTML file, and the spreadsheet beside it: both, or neither."""
    paths = [path, path.with_suffix(".csv")]
    with atomic_files(paths, overwrite=True) as (page, table):
        write_patient_report(page, table, worksheet)
    return paths


def write_patient_report(page: Path, table: Path, worksheet: Worksheet, name: str = "") -> None:
    page.write_text(patient_report(worksheet, name), encoding="utf-8")
    write_csv(table, Summary(worksheet).table_rows())


def patient_report(worksheet: Worksheet, name: str = "") -> str:
    """Return the HTML: a page that sums the patient up, and then all that it rests on."""
    study_id = next((view.study_id for view in worksheet.views if view.study_id), "")
    summary = Summary(worksheet)
    cautions = summary.cautions
    if worksheet.notes_on_views:
        cautions = [*cautions, "Some views have notes; see the section Views."]
    title = f"Angiogram of {study_id or name or 'one patient'}"
    report = Report(title, summary.describe_counts(), cautions, _sections(worksheet), credit="")
    tree = Plot(schematic_svg(summary), "The coronary tree, with each lesion at its segment.")
    return report.html("patient.html.j2", summary=summary, tree=tree, key=_KEY)


def _sections(worksheet: Worksheet) -> list[Section]:
    lesions = worksheet.counted_as("lesion", "aneurysm")
    stretches = worksheet.counted_as("normal", "not measurable")
    proposed = [line for line in worksheet.counted_as("proposal") if line.row["kind"] != "flow"]
    others = [line for line in worksheet.lines if line.row["kind"] in ("flow", "calliper")]
    sections = [Section("Lesions", _lesion_blocks(worksheet, lesions))]
    for title, lines in (("Other measured stretches", stretches), ("Proposed lesions", proposed)):
        if lines:
            sections.append(Section(title, [_readings_table(worksheet, lines)]))
    if others:
        rows = [(*_start_of(line), line.finding, _status_of(line)) for line in others]
        header = "No.", "View", "Frame", "Vessel", "Value", ""
        table = Table(header, rows, _FLOW, (1, 3, 4, 5), proposed_rows=_proposed_among(others))
        sections.append(Section("Flow and distances", [table]))
    if changed := [line for line in worksheet.lines if line.differs_from_accepted]:
        rows = [(*_start_of(line), line.accepted_note) for line in changed]
        table = Table(("No.", "View", "Frame", "Vessel", "Change"), rows, _CHANGED, (1, 3, 4))
        sections.append(Section("Changes since acceptance", [table]))
    notes = map(Text, worksheet.notes_on_views)
    sections.append(Section("Views", [_views_table(worksheet), *notes]))
    in_order = *lesions, *stretches, *proposed, *others
    if pictures := [_picture_of(line) for line in in_order if line.picture]:
        sections.append(Section("Pictures", [Gallery("", pictures), Text(_METHOD)]))
    return sections


def _readings_table(worksheet: Worksheet, lines: Sequence[Line]) -> Table:
    sizes = [f"{value.title} (mm)" for value in _SIZES]
    header = ["No.", "View", "Frame", "Vessel", "Stenosis", *sizes, "Joined"]
    rows = [
        (
            *_start_of(line),
            line.finding,
            *(_rounded(line.row.get(value.column), 1) for value in _SIZES),
            worksheet.describe_join(line),
        )
        for line in lines
    ]
    caption = _JOINS if any(row[-1] for row in rows) else ""
    words = 1, 3, 4, len(header) - 1
    return Table(header, rows, caption, words, proposed_rows=_proposed_among(lines))


def _lesion_blocks(worksheet: Worksheet, lesions: list[Line]) -> list[Block]:
    if not lesions:
        return [Text("No lesion is listed. That does not mean that the arteries are healthy.")]
    blocks: list[Block] = [_readings_table(worksheet, lesions)]
    if worksheet.joined:
        header = ["Lesion", "Readings", "Stenosis (%)", "Residual stenosis (%)", "Acute gain (mm)"]
        rows = [
            (
                lesion.letter,
                ", ".join(str(line.number) for line in lesion.lines),
                _rounded(lesion.stenosis_percent, 0),
                _rounded(lesion.residual_stenosis_percent, 0),
                _rounded(lesion.acute_gain_mm, 1),
            )
            for lesion in worksheet.joined
        ]
        caption = (
            "Means over the readings; those after the intervention give the residual stenosis. "
            "Acute gain is the minimal diameter after less that before. It is given only if all "
            "millimetres hold in one plane."
        )
        blocks.append(Table(header, rows, caption, (0, 1)))
    return blocks


def _views_table(worksheet: Worksheet) -> Table:
    rows = [
        (
            str(number),
            view.run_id,
            ", ".join(filter(None, [view.angles, view.phase])) or _NOTHING,
            view.timing,
            view.calibration.describe() if view.calibration else "not calibrated",
            view.lesion_search or "It was not searched.",
        )
        for number, view in enumerate(worksheet.views, start=1)
    ]
    header = "View", "Run", "Angles", "Frames", "Pixel spacing", "Automatic search for lesions"
    return Table(header, rows, "", range(6))


def _picture_of(line: Line) -> Picture:
    calibration, notes = line.view.calibration, [_status_of(line)]
    notes += [line.row.get("lumen_note", ""), line.row.get("flow_note", ""), line.accepted_note]
    details = [
        f"View {line.view_title}, frame {line.row['frame']}.",
        f"Pixel spacing {calibration.describe()}." if calibration else "Not calibrated.",
        *(f"{capitalised(note)}." for note in notes if note),
    ]
    label = f"{line.number}. {line.vessel}{': ' if line.vessel else ''}{line.finding}"
    return Picture(line.picture or "", label, " ".join(details), not line.is_reviewed)


def _start_of(line: Line) -> tuple[str, ...]:
    return str(line.number), line.view_title, str(line.row["frame"]), line.vessel or _NOTHING


def _status_of(line: Line) -> str:
    return "" if line.is_reviewed else _NOT_REVIEWED


def _proposed_among(lines: Sequence[Line]) -> list[int]:
    return [position for position, line in enumerate(lines) if not line.is_reviewed]


def _rounded(value: float | None, decimals: int) -> str:
    return _NOTHING if value is None else f"{value:z.{decimals}f}"
