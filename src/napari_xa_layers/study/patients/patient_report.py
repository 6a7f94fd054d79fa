"""One patient's report and spreadsheet. Neither holds a patient detail."""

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
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.measurement.patient.worksheet import Line, Worksheet
from napari_xa_layers.study.report.page import (
    Block,
    Gallery,
    Picture,
    Report,
    Section,
    Table,
    Text,
    counted,
)

_NOTHING = "–"
_NOT_REVIEWED = "not reviewed"
_SIZES = [value for value in LESION_VALUES if value.is_length]
_METHOD = (
    "Stenosis is 100 × (1 − minimal diameter / reference diameter), with the range that its frame "
    "allows in brackets. Walls are amber, red in a lesion and grey where they are doubtful. The "
    "arrow points at the narrowest place, and the dot marks the start of the plot, whose green "
    "line is the reference. Lesions can be missed, so a short list does not mean healthy arteries. "
    "The diameters were not validated against a physical phantom or a clinical package."
)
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
    page.write_text(patient_report(worksheet, name).html(), encoding="utf-8")
    write_csv(table, worksheet.table_rows())


def patient_report(worksheet: Worksheet, name: str = "") -> Report:
    views, lines = worksheet.views, worksheet.lines
    study_id = next((view.study_id for view in views if view.study_id), "")
    lesions = [line for line in lines if line.row["kind"] in ("lesion", "aneurysm")]
    others = [line for line in lines if line not in lesions]
    sections = [Section("Lesions", _lesion_blocks(worksheet, lesions))]
    if others:
        rows = [(*_start_of(line), line.finding, _status_of(line)) for line in others]
        header = "No.", "View", "Frame", "Vessel", "Finding", ""
        sections.append(Section("Flow and distances", [Table(header, rows, _FLOW, (1, 3, 4, 5))]))
    if changed := [line for line in lines if line.differs_from_accepted]:
        rows = [(*_start_of(line), line.accepted_note) for line in changed]
        table = Table(("No.", "View", "Frame", "Vessel", "Change"), rows, _CHANGED, (1, 3, 4))
        sections.append(Section("Changes since acceptance", [table]))
    if pictures := [_picture_of(line) for line in (*lesions, *others) if line.picture]:
        sections.append(Section("Pictures", [Gallery("", pictures), Text(_METHOD)]))
    sections.append(Section("Views", [_views_table(worksheet)]))
    return Report(
        f"Angiogram of {study_id or name or 'one patient'}",
        f"{counted(len(views), 'view')}, {counted(len(lines), 'finding')}.",
        worksheet.cautions,
        sections,
        credit="",
    )


def _lesion_blocks(worksheet: Worksheet, lesions: list[Line]) -> list[Block]:
    if not lesions:
        return [Text("No lesion is listed. That does not mean that the arteries are healthy.")]
    sizes = [f"{value.title} (mm)" for value in _SIZES]
    header = ["No.", "View", "Frame", "Vessel", "Stenosis", *sizes, "Joined", ""]
    rows = [
        (
            *_start_of(line),
            line.finding,
            *(_rounded(line.row.get(value.column), 1) for value in _SIZES),
            worksheet.describe_join(line),
            _status_of(line),
        )
        for line in lesions
    ]
    caption = "Readings with one letter were joined as one lesion. A question mark is a proposal."
    blocks: list[Block] = [
        Table(header, rows, caption, (1, 3, 4, len(header) - 2, len(header) - 1))
    ]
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
        *(f"{note[0].upper()}{note[1:]}." for note in notes if note),
    ]
    label = f"{line.number}. {line.vessel}{': ' if line.vessel else ''}{line.finding}"
    return Picture(line.picture or "", label, " ".join(details))


def _start_of(line: Line) -> tuple[str, ...]:
    return str(line.number), line.view_title, str(line.row["frame"]), line.vessel or _NOTHING


def _status_of(line: Line) -> str:
    if not line.is_reviewed:
        return _NOT_REVIEWED
    return (
        "corrected" if line.row.get("lumen_corrected") or line.row.get("frames_corrected") else ""
    )


def _rounded(value: float | None, decimals: int) -> str:
    return _NOTHING if value is None else f"{value:z.{decimals}f}"
