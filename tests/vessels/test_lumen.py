import csv

import numpy as np
import pytest
from tubes import narrowed, trace_of

import napari_xa_layers as xa
from napari_xa_layers.annotation.annotated_run import AnnotatedRun, RegionMaker
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.cli import main
from napari_xa_layers.measurement.heartbeat import follow_lesion
from napari_xa_layers.measurement.lesion_page import write_lesion_page
from napari_xa_layers.vessels.lumen import BRANCH

ENDS, SPACING_MM = [(80, 25), (80, 230)], 0.25
TRACE = trace_of(np.array(ENDS))


def annotated(frames):
    run = xa.Run(
        np.stack(frames),
        xa.Calibration.typed(SPACING_MM),
        bright_contrast_override=False,
        name="Doe Jane",
    )
    return AnnotatedRun(RegionMaker(run), Annotations.empty(run))


@pytest.mark.parametrize("share", [0.3, 0.5, 0.75])
def test_a_known_stenosis(share):
    lumen = xa.measure_lumen(narrowed((128, share)), ENDS, SPACING_MM)
    assert lumen.reference_diameter_mm == pytest.approx(3, abs=0.1)
    assert lumen.minimal_diameter_mm == pytest.approx(3 * (1 - share), abs=0.15)
    assert lumen.stenosis_percent == pytest.approx(100 * share, abs=5)
    assert lumen.lesion_length_mm == pytest.approx(7.8, abs=1.5)


def test_percent_needs_no_spacing_but_millimetres_do():
    lumen = xa.measure_lumen(255 - narrowed((128, 0.5)), ENDS, bright_contrast=True)
    assert lumen.stenosis_percent == pytest.approx(50, abs=5)
    assert np.isnan([lumen.minimal_diameter_mm, *lumen.diameter_mm]).all()


def test_oblong_pixels_give_the_same_millimetres():
    frame = narrowed((128, 0.5)).repeat(2, axis=0)
    lumen = xa.measure_lumen(frame, np.multiply(ENDS, (2, 1)), (SPACING_MM / 2, SPACING_MM))
    assert lumen.reference_diameter_mm == pytest.approx(3, abs=0.15)


def test_several_lesions_are_listed_worst_first():
    lumen = xa.measure_lumen(narrowed((80, 0.4), (175, 0.65)), ENDS, SPACING_MM)
    assert [x.stenosis_percent for x in lumen.lesions] == pytest.approx([65, 40], abs=5)


def test_a_branch_makes_no_lesion_and_no_false_reference():
    lumen = xa.measure_lumen(narrowed(branch_at=128), ENDS, SPACING_MM)
    assert lumen.reasons[lumen.index_near((80, 131))] == BRANCH
    assert lumen.stenosis_percent < 12
    assert lumen.reference_diameter_mm == pytest.approx(3, abs=0.1)


def test_a_trace_that_ends_in_a_thinner_vessel_finds_no_lesion_and_says_so():
    lumen = xa.measure_lumen(narrowed((215, 0.6), (235, 0.3)), [(80, 25), (80, 220)], SPACING_MM)
    assert lumen.stenosis_percent < 20
    assert lumen.ends_narrow


def test_an_occlusion_is_reported_as_one():
    lumen = xa.measure_lumen(narrowed((128, 1.0), (134, 1.0)), ENDS, SPACING_MM)
    assert (lumen.is_occluded, lumen.stenosis_percent) == (True, 100)


def test_background_has_no_diameter():
    lumen = xa.measure_lumen(narrowed()[100:], [(30, 25), (30, 230)], SPACING_MM)
    assert np.isnan(lumen.stenosis_percent)
    assert all(lumen.reasons)


def test_dragging_a_wall_the_ends_and_the_reference():
    run = annotated([narrowed((128, 0.5))])
    lumen = run.lumen(0, TRACE)
    (lesion,) = lumen.lesions

    def corrected(corrections):
        return run.lumen(0, TRACE.but(lumen=corrections))

    assert corrected(
        lumen.with_wall_through(np.array([81.0, 128]))
    ).minimal_diameter_mm == pytest.approx(1, abs=0.1)
    longer = lumen.with_stretch("lesions", (lesion.first, lesion.last), (70, 130))
    assert corrected(longer).lesion_length_mm == pytest.approx(lumen.along[60])
    inside = (lesion.narrowest - 4, lesion.narrowest + 4)
    assert corrected(lumen.with_stretch("references", inside, inside)).stenosis_percent < 10
    assert corrected(lumen.with_reference_around(lesion)).stenosis_percent == pytest.approx(
        50, abs=5
    )


def test_a_lesion_is_followed_while_the_vessel_is_filled(tmp_path):
    frames = [np.roll(narrowed((128, 0.5), seed=i), (3 * i, 2 * i), (0, 1)) for i in range(5)]
    run = annotated([*frames, narrowed(diameter_px=0)])
    lumen = run.lumen(0, TRACE)
    beat = follow_lesion(run, 0, lumen, lumen.lesions[0])
    assert list(beat.lesions) == [0, 1, 2, 3, 4]
    assert beat.median_and_sd("stenosis_percent") == pytest.approx((50, 1), abs=4)
    write_lesion_page(tmp_path / "page.svg", run.run, 0, lumen, lumen.lesions[0], beat)
    page = (tmp_path / "page.svg").read_text("utf-8")
    assert "5 frames" in page and run.run.run_id in page and "Doe" not in page


def test_the_command_reports_the_lesion_and_its_correction(tmp_path):
    np.save(tmp_path / "run.npy", np.stack([narrowed((128, 0.5), seed=i) for i in range(2)]))
    run = xa.read_run(tmp_path / "run.npy")
    empty, dragged = Annotations.empty(run), TRACE.lumen.model_copy(update={"walls": ((81, 128),)})
    frames = {
        0: FrameAnnotation(traces=(TRACE,)),
        1: FrameAnnotation(traces=(TRACE.but(lumen=dragged),)),
    }
    Store(run).save(empty, empty.with_frames(frames))
    assert not main(
        ["measure", str(run.path), "--spacing-mm", "0.25", "-o", str(tmp_path / "a.csv")]
    )
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    rows = [row for row in rows if row["layer"] == "original"]
    assert [row["lumen_corrected"] for row in rows] == ["false", "true"]
    assert [float(row["stenosis_percent"]) for row in rows] == pytest.approx([50, 67], abs=5)
