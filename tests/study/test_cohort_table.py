from pathlib import Path

import pytest

from napari_xa_layers import InputError
from napari_xa_layers.study.cohort.table import read_cohort_table

RUNS = [Path("/data/Müller/run1"), Path("/data/Rossi/run1"), Path("/data/Rossi/cine.dcm")]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "cohort.csv").write_text(text, encoding=encoding)
        return read_cohort_table(path, RUNS)

    return read


@pytest.mark.parametrize("name", ["cine", "CINE.DCM", "Rossi\\cine.dcm", "./Rossi/cine", RUNS[2]])
def test_a_run_is_named_by_the_end_of_its_path(read, name):
    assert list(read(f"run,patient\n{name},A").facts) == [RUNS[2]]


def test_a_table_from_a_german_spreadsheet(read):
    text = (
        "Studie 7\n\nRun;Patient ID;Concentration (%);Spacing (mm);Spacing at\n"
        "mu\u0308ller/run1/; Müller  H ;12,5 %;0,2 x 0,4;Patient\n;;;;\n"
        "Rossi/run1;MÜLLER H.;n/a;;\nRossi/run9;B;;;\nRossi/cine;NA;;;\n"
    )
    table = read(text, "utf-8-sig")
    first, second, third = (table.facts[run] for run in RUNS)
    assert first.patient == second.patient != third.patient is None
    assert (first.concentration, second.concentration) == (12.5, None)
    assert (first.overrides.calibration.spacing_mm, first.overrides.calibration.plane) == (
        (0.2, 0.4),
        "patient",
    )
    assert table.unused_lines == (7,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("run,patient\nrun1,A", "Line 2 .* fits 2 runs"),
        ("run,patient\ncine,A\ncine.dcm,B", "Line 3 .* contradicts"),
        ("run,patient\nother,A", "names no run"),
        ("run\ncine", "needs rows with patient"),
        ("run,concentration\ncine,half", "Line 2: concentration must be a number"),
        ("run,concentration\ncine,-1", "negative"),
        ("run,concentration\ncine,50%\nRossi/run1,0.25", "Line 3 .* per cent"),
        ("run,spacing_mm\ncine,280", "Line 2: The pixel spacing must lie"),
        ("run,spacing_mm,spacing_at\ncine,0.2,table", "patient or detector"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def column_of(tmp_path, name, cells):
    runs = [Path(f"/data/r{number}") for number in range(len(cells))]
    lines = [f"run;{name}", *(f"{run.name};{cell}" for run, cell in zip(runs, cells, strict=True))]
    (path := tmp_path / "cohort.csv").write_text("\n".join(lines), encoding="utf-8")
    facts = read_cohort_table(path, runs).facts
    return [facts[r].further[name] if facts[r].further else getattr(facts[r], name) for r in runs]


@pytest.mark.parametrize("name", ["dose", "patient"])
@pytest.mark.parametrize(
    ("same", "other"),
    [
        (["12,5", "12.5", "12.50", "12.500", "1.25E1", "+12.5", "'12.5"], "125"),
        (["007", "7", "7.0", "7,00", '="007"'], "70"),
        (["1000", "1,000", "1 000", "1'000", "1.000,00", "1,000.0", "1E3"], "100"),
        (["12,5 ml", "12.5ml", "12.50 mL"], "12.5 mg"),
        (["50%", "50 %", "50,00 %", "0.5"], "5%"),
        (["TRUE", "true", "WAHR"], "FALSE"),
        (["2024-03-05", "05.03.2024", "3/5/24", "2024-03-05 00:00:00", "5-Mar-24"], "2024-04-05"),
        (["", "NA", "#N/A", "nan"], "0"),
        (["1" * 30], "1" * 29 + "2"),
    ],
)
def test_a_value_means_the_same_however_it_is_spelt(tmp_path, name, same, other):
    *alike, last = column_of(tmp_path, name, [*same, other])
    assert len(set(alike)) == 1
    assert last not in alike


def test_concentrations_are_numbers_however_they_are_spelt(tmp_path):
    cells = ["1.000,0", "1 000", "1E+03", "250", "0,125"]
    assert column_of(tmp_path, "concentration", cells) == [1000, 1000, 1000, 250, 0.125]


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("dose", ["1", "1,000"], "Line 3: dose can be read in two ways"),
        ("dose", ["0.5", "0.5%", "50%"], "Line 4: dose can be read in two ways"),
        ("concentration", ["250", "1,000"], "Line 3: .* thousands"),
        ("patient", ["1,23457E+11"], "Line 2: .* rounded"),
    ],
)
def test_a_spelling_with_two_meanings_is_refused(tmp_path, name, cells, cause):
    with pytest.raises(InputError, match=cause):
        column_of(tmp_path, name, cells)


def test_a_run_whose_zeros_a_spreadsheet_has_dropped(tmp_path):
    (path := tmp_path / "cohort.csv").write_text("run,patient\n7,A\n08,B\n8,C")
    runs = [Path("/data/007.dcm"), Path("/data/08"), Path("/data/8")]
    facts = read_cohort_table(path, runs).facts
    assert [facts[run].patient for run in runs] == ["a", "b", "c"]
