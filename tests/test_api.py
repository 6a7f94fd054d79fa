"""Every public function is documented, its example runs, and outputs fit the next call."""

import doctest
import inspect
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy.spatial import KDTree

import napari_xa_layers as xa

matplotlib.use("agg")

FUNCTIONS = {
    name: value
    for module in (xa, xa.io, xa.annotation, xa.study)
    for name in module.__all__
    if inspect.isfunction(value := getattr(module, name))
}
PHANTOM = xa.make_phantom(frame_count=4, injection_at_s=-2)
RUN, POINTS = PHANTOM.run, PHANTOM.artery_px("LAD", 2)[[60, 700]]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def path():
    return xa.trace_vessel(RUN, POINTS, frame=2)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_is_documented_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(FUNCTIONS[name])
    assert "Parameters\n---" in text and "Returns\n---" in text
    names = {"xa": xa, "np": np, "Path": Path}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted and not failed


def test_a_path_a_line_and_a_run_give_the_same_contrast(path):
    line = np.zeros(RUN.frame_shape, bool)
    line[tuple(path.T)] = True
    frame, usable = RUN.frames[2], RUN.usable_pixels
    expected = xa.measure_contrast(frame, line, RUN.spacing_mm, field_of_view=usable).local_cnr
    for given in (path, path.tolist(), path.astype(float)):
        assert xa.measure_contrast(xa.open_case(RUN), given, frame=2).local_cnr == expected
    lumen = xa.measure_lumen(RUN, path, frame=2)
    assert xa.measure_contrast(RUN, lumen, frame=2).local_cnr == pytest.approx(expected, rel=0.1)


def test_a_path_gives_the_stenosis_of_its_clicks(path):
    from_path, from_clicks = (xa.measure_lumen(RUN, given, frame=2) for given in (path, POINTS))
    assert from_path.stenosis_percent == pytest.approx(from_clicks.stenosis_percent, abs=2)
    assert from_path.along[-1] == pytest.approx(from_clicks.along[-1], rel=0.03)


def test_a_carried_trace_lies_on_its_artery_or_is_empty(path):
    carried = xa.carry_trace(RUN, path, frame=2, to_frame=0)
    assert KDTree(PHANTOM.artery_px("LAD", 0)).query(carried)[0].mean() < 1.5
    emptied = np.stack([RUN.frames[2], xa.make_phantom(frame_count=1).run.frames[0]])
    assert xa.carry_trace(emptied, path, frame=0, to_frame=1).shape == (0, 2)


def test_tables_name_their_units(path):
    in_mm, in_px = (
        xa.measure_lumen(source, path, **more)
        for source, more in [(RUN, {"frame": 2}), (RUN.frames[2], {})]
    )
    assert in_mm.to_dataframe("lesions")["minimal_diameter_mm"][0] == in_mm.minimal_diameter_mm
    assert np.array_equal(in_px.to_dataframe()["diameter_px"], in_px.diameter, equal_nan=True)
    assert not any(column.endswith("_mm") for column in in_px.to_dataframe("lesions"))
    contrast = xa.measure_contrast(RUN, path, frame=2)
    assert contrast.to_dataframe()["noise_sd_grey_levels"][0] == contrast.noise_sd
    layers = xa.separate(RUN, method="sw-cf")
    assert layers.to_dataframe()["vessel_sd_grey_levels"][3] == layers.vessel[3].std()


def test_results_without_a_value_say_why_in_every_form():
    empty = xa.make_phantom(frame_count=2).run
    lumen, lesions = xa.measure_lumen(empty, POINTS, frame=0), xa.find_lesions(empty)
    (row,) = lumen.to_dataframe("lesions").itertuples()
    assert np.isnan(row.stenosis_percent) and row.note == lumen.reason in repr(lumen)
    assert xa.measure_over_heartbeat(empty, POINTS, 0)["note"].tolist() == [lumen.reason]
    assert lesions.to_dataframe().empty and repr(lesions) == lesions.note
    assert lesions.plot().get_suptitle() == lesions.note
    assert lumen.plot().axes[0].get_title() == lumen.reason
    assert xa.find_tree(np.zeros((64, 64))).to_dataframe().empty


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: xa.measure_contrast(RUN, POINTS), "Give frame="),
        (lambda: xa.measure_contrast(RUN, [(5, 5), (5, 600)], frame=0), "outside the frame"),
        (lambda: xa.carry_mask(RUN, np.ones((3, 3)), 0), "has shape"),
        (lambda: xa.compare_masks(np.ones((3, 3)), np.ones((3, 4))), "one frame's shape"),
        (lambda: xa.findings_table(RUN), "open_case"),
        (lambda: xa.well_filled_frames(RUN, 0), "from 1"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(xa.InputError, match=cause):
        call()
