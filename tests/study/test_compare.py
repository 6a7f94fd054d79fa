import base64
import io
import re
import shutil
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np
import pytest
import tifffile
from cohorts import (
    ANNOTATED,
    PATIENTS,
    SPACING_MM,
    options,
    phantom,
    plain_scores,
    read_csv,
    run_id,
    write_run,
    write_traced_dicom,
)
from PIL import Image, ImageDraw, ImageFont

import napari_xa_layers as xa
from napari_xa_layers.io import write_layers
from napari_xa_layers.study import compare
from napari_xa_layers.study.scoring import scorer as scoring

MEASURES = ("local_cnr", "global_cnr", "retention")
AT_DETECTOR = {"ImagerPixelSpacing": [1.5, 1.5]}
AT_PATIENT = {**AT_DETECTOR, "EstimatedRadiographicMagnificationFactor": 1.3}


def scores_of(result, method):
    return {row["run"]: row for row in result.tables["scores.csv"] if row["method"] == method}


def test_scores_follow_their_definitions(folder, table, output):
    result = compare(folder, output, ["sw-cf", "mc-ms", "rpca"], options=options(table))
    frames, lines = phantom(1).run.frames, {t: phantom(1).centrelines[t] for t in ANNOTATED}
    for method in ("sw-cf", "mc-ms", "rpca"):
        layers = xa.separate(frames, SPACING_MM, method)
        row = scores_of(result, method)[run_id(folder / "Müller_0")]
        expected = plain_scores(frames, layers.vessel, lines, SPACING_MM)
        assert [row[measure] for measure in MEASURES] == pytest.approx(expected, rel=1e-4)
        missed = np.abs(frames - layers.breathing - layers.static - layers.vessel)
        error = fmean(missed[t].sum() / frames[t].sum() for t in ANNOTATED)
        assert row["reconstruction_error"] == pytest.approx(error, abs=1e-6)
    values = [row["local_cnr"] for row in scores_of(result, "rpca").values()]
    summary = {(row["method"], row["figure"]): row for row in result.tables["summary.csv"]}
    row = summary["rpca", "local_cnr"]
    assert (row["mean"], row["sd"]) == pytest.approx((fmean(values), stdev(values)))
    assert (row["runs"], row["patients"]) == (4, 3)
    assert {
        (test["runs"], test["n"])
        for test in result.tables["tests.csv"]
        if test["figure"] == "local_cnr"
    } == {(4, 3)}
    assert any("With 3 patients, no test can reach" in caution for caution in result.cautions)


def test_real_runs_give_the_values_of_a_plain_transcription(real_data, output):
    result = compare(real_data / "runs/p1_c1", output, ["ms"], options=options(spacing_mm=0.278875))
    run = xa.read_run(real_data / "runs/p1_c1")
    frames = np.asarray(run.frames, float)
    vessel = frames - np.median(frames[:10], axis=0)
    contrasts = [
        xa.measure_contrast(vessel[int(path.stem)], np.asarray(Image.open(path)), 0.278875)
        for path in (run.path / "centrelines").iterdir()
    ]
    (row,) = result.tables["scores.csv"]
    assert row["local_cnr"] == pytest.approx(fmean(c.local_cnr for c in contrasts), rel=1e-5)
    assert row["global_cnr"] == pytest.approx(fmean(c.global_cnr for c in contrasts), rel=1e-5)


def test_each_method_is_named_once_with_what_differs(folder, output):
    write_run(folder / "one", 1)
    chosen = xa.Separator.for_run(xa.read_run(folder / "one", SPACING_MM)).recipe.choice
    methods = ["default", chosen, "MS", "ms:median-frames=10", "ms:median_frames=4"]
    compare(folder, output, methods, reference="ms", options=options())
    rows = read_csv(output / "scores.csv")
    assert [row["method"] for row in rows] == [chosen.method, "ms", "ms (median_frames=4)"]
    assert rows[2]["parameters"] == "median_frames=4"
    assert (rows[2]["spacing_plane"], rows[2]["regions"]) == ("unstated", "paper")
    assert rows[2]["version"] == xa.__version__
    assert {test["b"] for test in read_csv(output / "tests.csv")} == {"ms"}


def test_bad_runs_are_listed_and_no_name_leaves_the_key_file(folder, table, output, drawn):
    shutil.copytree(folder / "Okafor_0", folder / "Okafor again")
    shutil.rmtree(write_run(folder / "Tanaka", 7) / "centrelines")
    cut_off = write_traced_dicom(folder / "Rossi.dcm", 6).path
    cut_off.write_bytes(cut_off.read_bytes()[:5000])
    (folder / "Rossi 2.dcm").write_bytes(b"no DICOM")
    (folder / "Rossi 3.npy").touch()
    shutil.rmtree(write_run(folder / "Tanaka 2", 7) / "frames")
    frames = write_run(folder / "Dubois", 8) / "frames"
    for path in list(frames.iterdir()):
        path.rename(frames / f"Dubois Marie {path.name}")
    shutil.copy(frames / "Dubois Marie 001.png", frames / "Dubois Marie 002 (1).png")
    result = compare(folder, output, ["ms", "mc-ms"], options=options(table))

    assert len(result.tables["scores.csv"]) == 8
    left_out = [row for row in read_csv(output / "runs.csv") if row["included"] == "false"]
    page = result.report.read_text(encoding="utf-8")
    assert len(left_out) == 7 and all(row["run"] in page for row in left_out)
    assert all(cause in page for cause in ("second copy", "no annotations", "same frame by number"))
    for path in output.iterdir():
        content = path.read_bytes().lower()
        names = [
            name for name in (*PATIENTS[1:], "ller_", "Ward 7") if name.lower().encode() in content
        ]
        assert not names, path.name
    key = {row["path"]: row["run"] for row in read_csv(xa.io.key_path(output))}
    assert len(key) == 11 and key[str(folder / "Müller_1")] == run_id(folder / "Müller_1")
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert page.count("image/svg+xml") == 1 and page.count("image/png") == 9


def test_a_crash_in_one_method_costs_one_row(folder, table, output, monkeypatch):
    layers, victim = scoring.SharedRun.layers, run_id(folder / "Okafor_0")

    def failing(shared, trial, indices):
        if trial.name == "ms" and shared.run.run_id == victim:
            raise ValueError(f"cannot cope with {shared.run.path}")
        return layers(shared, trial, indices)

    monkeypatch.setattr(scoring.SharedRun, "layers", failing)
    result = compare(folder, output, ["ms", "mc-ms", "cf"], options=options(table))
    row = scores_of(result, "ms")[victim]
    assert (row["local_cnr"], row["note"]) == (None, "Unexpected ValueError.")
    assert {row["runs"] for row in result.tables["summary.csv"]} == {3}
    runs = {(test["a"], test["b"]): test["runs"] for test in result.tables["tests.csv"]}
    assert runs == {("ms", "mc-ms"): 3, ("ms", "cf"): 3, ("mc-ms", "cf"): 4}
    monkeypatch.setattr(scoring.SharedRun, "layers", layers)
    assert compare(folder, output, ["ms", "cf"], options=options(table)).computed_count == 1


def test_a_blank_frame_is_skipped_and_an_erased_one_is_not(folder, output):
    frames = phantom(1).run.frames.copy()
    frames[ANNOTATED[0]] = 0
    write_run(folder / "one", 1, frames)
    result = compare(folder, output, ["ms", "cf:lambda2=100"], options=options())
    kept, erased = result.tables["scores.csv"]
    assert kept["frames"] == 1 and kept["local_cnr"] > 1 and "Frame 11 is skipped" in kept["note"]
    assert erased["local_cnr"] is None and erased["retention"] == 0
    assert "zero deviation" in erased["note"]


def test_patients_come_from_the_header_unless_the_table_knows_better(folder, output, tmp_path):
    patients = {"a": "P1", "b": "P1", "c": "P2", "d": "P3"}
    runs = {
        name: write_traced_dicom(
            folder / f"{name}.dcm", seed, reviewed=name != "a", PatientID=patient, **AT_DETECTOR
        ).run_id
        for seed, (name, patient) in enumerate(patients.items(), start=1)
    }

    def patients_with(table):
        result = compare(folder, output, ["ms"], options=options(table, spacing_mm=None))
        assert any("not yet reviewed: 2 frames" in caution for caution in result.cautions)
        rows = scores_of(result, "ms")
        assert rows[runs["a"]]["unreviewed_frames"] == 2
        assert rows[runs["a"]]["regions"] == "untraced-vessels-excluded"
        return [rows[runs[name]]["patient"] for name in "abcd"]

    a, b, c, d = patients_with(None)
    assert a == b and {b, c, d} == {"patient-01", "patient-02", "patient-03"}
    (table := tmp_path / "patients.csv").write_text("run,patient\na,Rossi\nc,rossi")
    a, b, c, d = patients_with(table)
    assert a == b == c != d


def test_unknown_patients_are_never_passed_off_as_independent(folder, table, output):
    result = compare(folder, output, ["ms", "cf"], options=options())
    assert any("patient is not known for 4 of 4 runs" in caution for caution in result.cautions)
    assert {row["patients"] for row in result.tables["summary.csv"]} == {None}
    assert result.tables["tests.csv"][0]["unit"].startswith("run")


def test_planes_are_pooled_only_when_asked(folder, output):
    write_traced_dicom(folder / "a.dcm", 1, **AT_DETECTOR)
    write_traced_dicom(folder / "b.dcm", 2, **AT_PATIENT)

    def planes_with(planes):
        result = compare(folder, output, ["ms"], options=options(spacing_mm=None, planes=planes))
        return sorted(row["spacing_plane"] for row in result.tables["scores.csv"]), result.cautions

    with pytest.raises(xa.InputError, match=r"at the detector \(1\) and at the patient \(1\)"):
        planes_with(None)
    assert not output.exists()
    assert planes_with("patient")[0] == ["patient"]
    planes, cautions = planes_with("pooled")
    assert planes == ["detector", "patient"] and any("pooled" in caution for caution in cautions)


def test_saved_layers_get_the_scores_of_their_method(folder, table, output, tmp_path):
    ours, theirs = tmp_path / "ours", folder / "theirs"
    theirs.mkdir()
    for path in xa.find_runs(folder):
        run = xa.read_run(path)
        separator = xa.Separator.for_run(run, "cf", spacing_mm=SPACING_MM)
        record = separator.record(run)
        write_layers(ours / run.run_id, run, record, separator.stream(run.frames))
        vessel = xa.separate(run, SPACING_MM, "cf").vessel
        tifffile.imwrite(theirs / f"{path.name}.tif", vessel[:-1] if "Oka" in path.name else vessel)
    name = '=<b onclick="x">$a_$'
    result = compare(folder, output, ["cf"], layers={"A": ours, name: theirs}, options=options())
    built_in, saved, foreign = (scores_of(result, label) for label in ("cf", "A", name))
    assert "has shape (15, 96, 96)" in foreign.pop(run_id(folder / "Okafor_0"))["note"]
    for measure in MEASURES:
        assert all(saved[run][measure] == built_in[run][measure] for run in built_in)
        assert all(foreign[run][measure] == built_in[run][measure] for run in foreign)
    assert all(
        saved[r]["reconstruction_error"] == built_in[r]["reconstruction_error"] for r in saved
    )
    assert {row["reconstruction_error"] for row in foreign.values()} == {None}
    assert "equal" in result.tables["tests.csv"][0]["note"]
    assert len(result.tables["runs.csv"]) == 4
    assert "<b onclick" not in result.report.read_text(encoding="utf-8")
    assert read_csv(output / "scores.csv")[2]["method"] == f"'{name}"

    first, second = sorted(ours.iterdir())[:2]
    shutil.copy(first / "vessel.tif", second / "vessel.tif")
    result = compare(folder, output, ["cf"], layers={"A": ours}, options=options())
    assert "made from another run" in scores_of(result, "A")[second.name]["note"]


def test_example_frames_show_no_burnt_in_text(folder, output):
    source = xa.make_phantom(1, size_px=256, frame_count=6, injection_at_s=-2)
    lettering = Image.new("L", (256, 256))
    ImageDraw.Draw(lettering).text((10, 8), "ROSSI MARIA 1951", 255, ImageFont.load_default(12))
    letters = np.asarray(lettering) > 128
    write_run(folder / "one", 1, np.where(letters, np.uint8(255), source.run.frames), annotated=())
    Image.fromarray(source.centrelines[5]).save(folder / "one/centrelines/5.png")
    result = compare(folder, output, ["cf"], options=options(spacing_mm=source.spacing_mm))
    encoded = re.findall(r'image/png;base64,([^"]+)', result.report.read_text(encoding="utf-8"))
    assert len(encoded) == 2
    for picture in encoded:
        patch = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))))[8:22, 10:110]
        assert np.array_equal(patch[1:, :-1], patch[:-1, 1:])  # hatching alone


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"methods": ["sw-xx"]}, "no method 'sw-xx'"),
        ({"methods": ["cf:rank=0"]}, "rank cannot be"),
        ({"methods": ["cf:lambda1=2,5"]}, "decimal point"),
        ({"methods": []}, "at least one method"),
        ({"methods": ["cf"], "reference": "ms"}, "not among"),
        ({"layers": {"ms": "."}}, "is taken"),
        ({"layers": {"mine": "no such folder"}}, "does not exist"),
        ({"options": options(spacing_mm=None)}, "No run .* can be studied: .*spacing_mm"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(folder, output, arguments, cause):
    write_run(folder / "one", 1)
    with pytest.raises(xa.InputError, match=cause):
        compare(folder, output, **{"options": options(), **arguments})
    assert not output.exists()


def test_nothing_is_replaced_unasked(folder, table, output):
    output.mkdir()
    (output / "scores.csv").write_text("mine")
    with pytest.raises(xa.InputError, match=r"scores\.csv already exists"):
        compare(folder, output, ["ms"], options=replace(options(), overwrite=False))
    assert [path.read_text() for path in output.iterdir()] == ["mine"]


def test_a_further_column_groups_the_results_and_means_have_intervals(
    folder, output, tmp_path, drawn
):
    lines = ["run;patient;Dose"]
    for number in range(10):
        write_run(folder / f"r{number}", number + 1)
        lines.append(f"r{number};p{number};{'low' if number % 2 else 'full'}")
    (table := tmp_path / "cohort.csv").write_text("\n".join(lines))
    result = compare(folder, output, ["steady", "ms"], options=options(table))
    rows = [
        r
        for r in result.tables["summary.csv"]
        if (r["method"], r["figure"]) == ("steady", "local_cnr")
    ]
    assert sorted(row["runs"] for row in rows) == [5, 5]
    assert all(row["ci95_low"] < row["mean"] < row["ci95_high"] for row in rows)
    assert list(output.glob("plot-*.svg"))
