import csv

import numpy as np
import pytest
from tubes import beating_run, trace_of, upper

from napari_xa_layers import InputError
from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.measurement.contrast.curves import region_histograms
from napari_xa_layers.measurement.contrast.summary import FrameScore, summarise
from napari_xa_layers.measurement.contrast.table import (
    LayerSource,
    describe_mean,
    frame_rows,
    mean_row,
    score_layer,
)


def read(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.fixture
def case():
    run = beating_run()
    frames = {
        index: FrameAnnotation(traces=(trace_of(upper(index), vessel="LAD", reviewed=index == 4),))
        for index in (4, 5)
    }
    return Case(run, Annotations.empty(run).with_frames(frames))


@pytest.fixture
def original(case):
    return LayerSource("original", case.run.frames.__getitem__)


def test_cells_are_plain(tmp_path):
    rows = [{"a": -1.5, "b": None, "c": np.True_}, {"a": np.nan, "d": "Ramus é, 1\nb"}]
    write_csv(tmp_path / "t.csv", rows)
    assert read(tmp_path / "t.csv") == [
        list("abcd"),
        ["-1.5", "", "true", ""],
        ["", "", "", "Ramus é, 1 b"],
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1"])
@pytest.mark.parametrize("delimiter", ",;")
def test_text_never_becomes_a_formula(tmp_path, text, delimiter):
    write_csv(tmp_path / "t.csv", [{"frame": 1, "vessel": text}])
    cells = [cell for row in read(tmp_path / "t.csv", delimiter) for cell in row]
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


def test_a_table_is_not_replaced_unasked(tmp_path):
    write_csv(tmp_path / "t.csv", [{"a": 1}])
    with pytest.raises(InputError, match="already exists"):
        write_csv(tmp_path / "t.csv", [{"a": 2}])
    assert read(tmp_path / "t.csv") == [["a"], ["1"]]


def test_rows_say_what_is_behind_them(case, original):
    whole, named = frame_rows(case, [original], 5)
    assert (whole["vessel"], named["vessel"]) == ("all", "LAD")
    assert (whole["reviewed"], whole["regions"]) == (False, "untraced-vessels-excluded")
    true_length_mm = 0.3 * np.hypot(*np.diff(upper(5), axis=0).T).sum()
    assert whole["traced_length_mm"] == pytest.approx(true_length_mm, rel=0.02)
    assert whole["spacing_row_mm"] == 0.3
    assert "Doe" not in str(whole)


def test_a_frame_that_is_not_separated_has_a_reason_and_no_number(case):
    row, _ = frame_rows(case, [LayerSource("vessel", lambda _: None)], 4)
    assert (row["local_cnr"], row["note"]) == (None, "the frame is not separated yet")


def test_nan_in_a_users_layer_gives_a_reason(case):
    layer = LayerSource("mine", lambda _: np.full(case.run.frame_shape, np.nan))
    score = score_layer(case, layer, 4)
    assert score.figures["local_cnr"] is None
    assert "NaN" in score.reasons["local_cnr"]


def described(name, *values):
    return describe_mean(summarise([FrameScore(0, {name: v}, {}) for v in values]), name)


def test_a_nearly_empty_frame_cannot_dominate_retention():
    names = "local_contrast", "frame_contrast", "retention"
    scores = [
        FrameScore(0, dict(zip(names, v, strict=True)), {}) for v in ((19, 20, 0.95), (1, 0.1, 10))
    ]
    assert summarise(scores).means["retention"] == pytest.approx(20 / 20.1)


def test_the_mean_has_the_sample_deviation(case, original):
    scores = [score_layer(case, original, index) for index in (4, 5)]
    first, second = (score.figures["local_cnr"] for score in scores)
    row = mean_row(case, original, scores, "all")
    assert row["local_cnr"] == pytest.approx((first + second) / 2)
    assert row["sd_of_local_cnr"] == pytest.approx(abs(first - second) / np.sqrt(2))
    assert (row["frames"], row["reviewed_frames"]) == (2, 1)
    assert described("local_cnr", 4.0, 6.0) == "5.00 ± 1.41"
    assert described("reconstruction_error", 0.021, 0.025) == "0.023 ± 0.003"
    assert described("local_cnr", 0.021, 0.025) == "0.02 ± 0.00"
    assert described("local_cnr", 4.0, None) == "undefined"


def test_histograms_share_their_bins(case):
    found = region_histograms(case.run.frames[4], case.regions(4))
    centres = (found.edges[1:] + found.edges[:-1]) / 2
    assert found.shares["foreground"] @ centres == pytest.approx(96, abs=3)
    assert found.shares["local_background"] @ centres == pytest.approx(140, abs=3)
