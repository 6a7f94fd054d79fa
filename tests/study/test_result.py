import doctest
import re

import matplotlib
import pytest
from cohorts import options, write_run

import napari_xa_layers as xa
from napari_xa_layers import study
from napari_xa_layers.study.report.latex import latex_tables
from napari_xa_layers.study.report.page import Table

matplotlib.use("agg")


@pytest.mark.parametrize(
    "name",
    [
        "compare",
        "tune",
        "low_contrast",
        "write_example_runs",
        "StudyResult",
        "StudyOptions",
        "Workers",
    ],
)
def test_the_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(study, name).__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_a_result_gives_its_tables_and_plots(folder, table, output, drawn):
    result = study.compare(
        folder, output, ["ms", ("a_1 & 5%", lambda f: f - f[0])], options=options(table)
    )
    scores, rows = result.to_dataframe(), result.tables["scores.csv"]
    assert list(scores["noise_sd_grey_levels"]) == [row["noise_sd"] for row in rows]
    assert scores["contrast_left"].dtype == float
    assert "noise_sd_grey_levels" in set(result.to_dataframe("summary")["measure"])
    with pytest.raises(xa.InputError, match="use scores, summary, tests"):
        result.to_dataframe("score")

    labels = [label.get_text() for label in result.plot().axes[0].get_yticklabels()]
    assert labels == ["original", "ms", "a_1 & 5%"]
    mean = result.to_dataframe("summary").query("method == 'ms'")["patient_mean"].iloc[0]
    assert re.search(rf"^ms +4 +{mean:.2f} ", repr(result), re.M)
    assert "4 runs of 3 patients" in repr(result)
    assert result.to_latex() == (output / "tables.tex").read_text("utf-8")
    assert r"a\_1 \& 5\% & 4 &" in result.to_latex() and f"{mean:.2f}" in result.to_latex()
    assert result.to_latex().isascii()


def test_text_stays_text_in_latex():
    latex = latex_tables([Table(["Δ"], [["[1]*"], [r"\input{x}$^~#<"]], caption="5 %\n\nmore")])
    assert "{[}1{]}{*} \\\\" in latex and r"\caption{5 \%  more}" in latex
    assert r"\textbackslash{}input\{x\}\$\textasciicircum{}\textasciitilde{}\#\textless{}" in latex


def test_all_methods_are_scored_on_the_frames_after_the_longest_warm_up(folder, output, tmp_path):
    write_run(folder / "one", 1, annotated=(8, 9, 11, 13))
    write_run(tmp_path / "late/one", 1, annotated=(11, 13))
    (alone,) = study.compare(folder, output, ["ms"], options=options()).tables["scores.csv"]
    assert (alone["frames"], alone["frames_in_warm_up"]) == (4, 0)
    paired, late = (
        study.compare(runs, output, ["ms", "sw-cf"], options=options()).to_dataframe()
        for runs in (folder, tmp_path / "late")
    )
    assert list(paired["frames"]) == list(paired["frames_in_warm_up"]) == [2, 2]
    for measure in ("local_cnr", "original_local_cnr", "retention"):
        assert list(paired[measure]) == list(late[measure])
