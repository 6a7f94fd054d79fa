"""What a study or a command is given counts, and not what happens to be saved."""

import shutil

import numpy as np
import pytest
from cohorts import ANNOTATED, SPACING_MM, phantom, read_csv, write_run
from patients import write_view

import napari_xa_layers as xa
from napari_xa_layers import study
from napari_xa_layers.annotation.model import FrameAnnotation, area_of
from napari_xa_layers.cli import main
from napari_xa_layers.study.report.plots import draw_on_screen
from napari_xa_layers.workspace.open_case import OpenCase

QUICK = {"spacing_mm": SPACING_MM, "workers": 0, "overwrite": True}


def paint_rectangles(run, **work):
    """As on an array in the window, which shares its saved work with any file of its pixels."""
    inside, outside = np.zeros((2, *run.frame_shape), bool)
    inside[10:14, 10:20], outside[60:70, 60:80] = True, True
    painted = FrameAnnotation(foreground=area_of(inside), background=area_of(outside))
    opened = OpenCase(run)
    opened.edit(opened.annotations.but(**work).with_frames({12: painted}))
    opened.close()
    return opened.case


def test_centrelines_in_the_folder_outrank_saved_work(folder, output, capsys):
    run = xa.read_run(write_run(folder / "one", 1))
    before = study.compare(folder, output, ["ms"], **QUICK).to_dataframe().iloc[0]
    paint_rectangles(xa.read_run(np.asarray(run.frames)))
    result = study.compare(folder, output, ["ms"], **QUICK)
    after = result.to_dataframe().iloc[0]
    assert after["local_cnr"] == before["local_cnr"]
    assert (after["annotations"], after["other_annotations"]) == ("centrelines", "dock")
    assert any(run.run_id in words and "saved_work=True" in words for words in result.cautions)

    table = output / "measured.csv"
    command = ["measure", "--spacing-mm", "1.5", "--method", "ms", "--overwrite", "-o", table]
    other = write_run(folder / "two", 2)
    for arguments, frames, used in (
        ([folder], ANNOTATED, "centrelines"),
        ([folder, "--saved-work"], [12], "dock"),
        ([run.path], [12], "dock"),
        ([run.path, "--centrelines", run.path / "centrelines"], ANNOTATED, "centrelines"),
    ):
        assert main([*map(str, command + arguments)]) == 0
        rows = [row for row in read_csv(table) if row["run"] == run.run_id]
        assert {(int(r["frame"]), r["annotations"]) for r in rows} == {(i, used) for i in frames}
        assert rows[0]["other_annotations"] and "not used" in capsys.readouterr().out
    shutil.rmtree(other)
    options = study.StudyOptions(study.CohortOptions(saved_work=True))
    own = study.compare(folder, output, ["ms"], options=options, **QUICK).to_dataframe().iloc[0]
    assert (own["annotations"], own["other_annotations"]) == ("dock", "centrelines")


def test_one_spacing_for_all_spoils_no_calibration(folder, output, capsys):
    path = write_view(folder / "a.dcm", (128, 0.6), lesion_search="done", flow_search="done")
    (own,) = xa.findings_table(xa.open_case(path))["reference_diameter_mm"]
    assert (
        main(["report", str(folder), "--spacing-mm", "0.4", "--workers", "0", "-o", str(output)])
        == 0
    )
    (row,) = read_csv(output / "findings.csv")
    assert float(row["reference_diameter_mm"]) == pytest.approx(own)
    assert f"not used for {row['run']}" in capsys.readouterr().out

    (table := folder.with_name("cohort.csv")).write_text("run,spacing_mm\na.dcm,0.5")
    reports = study.report_patients([path], output, cohort=table, **QUICK)
    assert reports.to_dataframe()["reference_diameter_mm"].tolist() == pytest.approx([2 * own])


def test_a_study_names_the_run_that_keeps_its_calibration(folder, output):
    runs = [xa.read_run(write_run(folder / f"{seed}", seed)) for seed in (1, 2)]
    paint_rectangles(runs[0], calibration=xa.Calibration.typed(1.2))
    result = study.compare(folder, output, ["ms"], **QUICK)
    spacings = result.to_dataframe().set_index("run")["spacing_row_mm"]
    assert spacings[[run.run_id for run in runs]].tolist() == [1.2, SPACING_MM]
    assert sum(f"not used for {runs[0].run_id}" in words for words in result.cautions) == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_a_list_of_paths_runs_and_cases_scores_like_its_folder(folder, output, tmp_path, workers):
    paths = [write_run(folder / f"{seed}", seed) for seed in (1, 2, 3)]
    whole = study.compare(folder, output, ["ms"], frames_per_s=15, **QUICK).to_dataframe()
    in_memory = xa.open_case(phantom(3).run.frames).with_masks(paths[2] / "centrelines")
    listed = [str(paths[0]), xa.read_run(paths[1]), in_memory]
    result = study.compare(
        listed, tmp_path / "other", ["ms"], frames_per_s=15, **QUICK | {"workers": workers}
    )
    assert sorted(result.to_dataframe()["local_cnr"]) == pytest.approx(sorted(whole["local_cnr"]))
    assert result.to_dataframe()["frames_per_s"].tolist() == pytest.approx([15] * 3)


def test_few_patients_show_their_values_and_plots_pair_the_methods(folder, table, output, drawn):
    result = study.compare(folder, output, ["ms", "steady"], cohort=table, **QUICK)
    assert result.to_dataframe("summary")["ci95_low"].isna().all()
    assert result.to_dataframe("tests")["ci95_low"].isna().all()
    scores = result.to_dataframe()
    means = scores.query("method == 'ms'").groupby("patient")["local_cnr"].mean()
    assert result.headline.rows[1][2].endswith(f"({'; '.join(f'{m:.2f}' for m in means)})")
    lines = draw_on_screen(result._page.plots[0]).axes[0].lines
    pairs = [own["local_cnr"].tolist() for _, own in scores.groupby("run")]
    assert np.allclose([line.get_xdata()[1:] for line in lines], pairs, atol=1e-5)


def test_a_message_names_what_its_reader_types(folder, output, capsys):
    write_run(folder / "one", 1)
    with pytest.raises(xa.InputError, match="give spacing_mm"):
        study.compare(folder, output, ["ms"], workers=0)
    assert main(["study", "compare", str(folder), "--workers", "1", "-o", str(output)]) == 1
    assert "give --spacing-mm" in capsys.readouterr().err
    result = study.compare(folder, output, ["ms"], **QUICK)
    assert "--" not in " ".join(result.cautions)
    with pytest.raises(xa.InputError, match="overwrite=True"):
        study.compare(folder, output, ["ms"], workers=0)
    for runs, words in (([], "empty"), ([3], "path or an array"), ([folder / "no"], "no such")):
        with pytest.raises(xa.InputError, match=words):
            study.compare(runs, output, ["ms"], **QUICK)


def test_a_run_with_lesions_alone_still_gets_their_table(folder, output):
    path, tables = write_view(folder / "a.dcm", (128, 0.6)), [output / "c.csv", output / "l.csv"]
    assert main(["measure", str(path), "-o", str(tables[0]), "--lesions", str(tables[1])]) == 0
    assert [len(read_csv(table)) for table in tables] == [0, 1]
