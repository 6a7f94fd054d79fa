import csv
import os

import pytest

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.tables import read_table
from napari_xa_layers.io.write.key_file import write_key


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    return [(row["run"], row.number("dose_mg")) for row in read_table(path, ["run", "dose_mg"])]


@pytest.mark.parametrize(
    "content",
    [
        "run,dose_mg\nMüller 1,0.5\nb,25\n".encode(),
        "Run;Dose (mg)\r\nMüller 1;0,5\r\n;\r\nb;25\r\n".encode("cp1252"),
        "My cohort\n\nRUN\tdose mg\nMüller 1\t0.5\nb\t25".encode("utf-16"),
        'dose_mg, run,\r"0,5", Müller 1,\r25, b \r'.encode("utf-8-sig"),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, content):
    assert read(tmp_path, content) == [("Müller 1", 0.5), ("b", 25)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"run,dose_mg\na,0,5\n", "Line 2 has more cells"),
        (b"run,dose_mg\n\na,much\n", "Line 3: dose_mg must be a number"),
        (b"run,dose_mg\na,nan\n", "must be a number"),
        (b"run,dose\na,1\n", "needs a header row"),
        (b"run,run,dose_mg\na,b,1\n", "two columns named 'run'"),
        (b"", "needs a header row"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_a_key_keeps_its_paths_exactly_as_it_grows(tmp_path):
    names = ["view  one", "ends in a space ", "a;-b,=c", 'tab\tand "quote"', "Mu\u0308ller\xa0"]
    names += [] if os.name == "nt" else ["two\nlines", os.fsdecode(b"M\xfcller")]
    paths = [str(tmp_path / name) for name in names]
    for path in [*paths, *paths]:
        key = write_key(tmp_path, [{"run": "run-1", "path": path}])
    with key.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        assert [row["path"] for row in csv.DictReader(file)] == paths
