import shutil

import numpy as np
import pytest
from cohorts import write_run

import napari_xa_layers as xa
from napari_xa_layers.io.read.listing import list_runs
from napari_xa_layers.io.read.names import shareable_reason


def test_what_is_left_of_a_run_is_listed_and_other_files_are_not(tmp_path):
    write_run(tmp_path / "whole", 1)
    shutil.rmtree(write_run(tmp_path / "bare", 2) / "frames")
    for name in ("junk.dcm", "junk.npy", "notes.txt", "._junk.dcm"):
        (tmp_path / name).write_text("junk")
    (tmp_path / "layers").mkdir()
    np.save(tmp_path / "layers/whole.npy", np.zeros((3, 8, 8)))
    found = list_runs(tmp_path, not_in=[tmp_path / "layers"])
    assert sorted(path.name for path in found) == ["bare", "junk.dcm", "junk.npy", "whole"]


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (xa.InputError("Rossi (1).png is cut off in frame 1."), "[file] is cut off in frame 1."),
        (ValueError("Rossi (1).png"), "Unexpected ValueError."),
    ],
)
def test_a_reason_names_no_file(tmp_path, error, reason):
    (tmp_path / "run/frames").mkdir(parents=True)
    for name in ("Rossi (1).png", "1"):
        (tmp_path / "run/frames" / name).touch()
    assert shareable_reason(error, tmp_path / "run") == reason
