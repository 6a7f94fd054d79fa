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
