"""A mask that does not lie on its frame's vessels is not measured, and a flawed one is."""

from dataclasses import replace

import numpy as np
import pytest
from mask_scenes import RUN, command, lumen, measured, save, write_dicom
from tubes import SPACING_MM, lower, mask_along, picture, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation import Annotations, with_masks_imported
from napari_xa_layers.annotation.exchange.mask_files import read_masks
from napari_xa_layers.io.read.masks.fit import MaskFit
from napari_xa_layers.io.read.masks.stored import StoredMask

MASK = lumen(5)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"005": MASK.T}, "fits better when transposed"),
        ({"005": MASK[::-1]}, "does not lie on the frame's vessels"),
        ({"005": np.roll(MASK, 8, 0)}, "does not lie on the frame's vessels"),
        ({"004": MASK}, "fits better on frame 5"),
        ({"000": mask_along(upper(5))}, "mask of frame 0 does not lie"),
        ({"005_LAD": lumen(5, upper), "005_LCX": lumen(5, lower).T}, "One vessel"),
    ],
)
def test_a_misplaced_mask_is_refused_and_imported_as_a_proposal(tmp_path, capsys, files, words):
    for name, mask in files.items():
        save(tmp_path / "masks" / f"{name}.png", mask)
    run, table = write_dicom(tmp_path / "run.dcm"), tmp_path / "a.csv"
    assert command("measure", run, "--centrelines", tmp_path / "masks", "-o", table) == 1
    assert words in capsys.readouterr().err and not table.exists()
    work = with_masks_imported(Annotations.empty(RUN), tmp_path / "masks", RUN)
    assert work.unreviewed_frames == list(work.frames) != []


def test_a_faint_vessel_is_not_taken_for_a_misplaced_mask():
    fit = MaskFit(
        xa.Run(picture(upper(5), lower(5), depth=2)[None], bright_contrast_override=False)
    )
    assert fit.doubt(StoredMask(MASK)) is None
    assert fit.doubt(StoredMask(MASK.T))


def test_a_mask_on_vessels_that_cannot_be_seen_is_measured_as_unreviewed(tmp_path, capsys):
    save(tmp_path / "masks/001.png", MASK)
    run = write_dicom(tmp_path / "run.dcm", RUN.frames[:3])
    (row,) = measured(tmp_path, run, "--centrelines", tmp_path / "masks")
    assert row["reviewed"] == "false" and "too faint to see" in capsys.readouterr().out


def test_a_wrong_polarity_casts_no_doubt_on_a_mask():
    assert not MaskFit(replace(RUN, bright_contrast_override=True)).doubt(StoredMask(MASK, frame=5))


def test_bright_vessels_and_large_frames_are_judged_alike():
    large = np.kron(255 - RUN.frames[5:6], np.ones((1, 7, 7), np.uint8))
    fit, mask = (
        MaskFit(xa.Run(large, bright_contrast_override=True)),
        np.kron(MASK, np.ones((7, 7))),
    )
    assert fit.doubt(StoredMask(mask)) is None
    assert "transposed" in fit.doubt(StoredMask(mask.T)).sentence


@pytest.mark.parametrize(("holes", "specks"), [(0.01, 0), (0.1, 0), (0, 0.002)])
def test_pinholes_and_specks_do_not_change_the_cnr(tmp_path, holes, specks):
    chance = np.random.default_rng(0).random(MASK.shape)
    save(tmp_path / "masks/005.png", np.where(MASK, chance >= holes, chance < specks))
    run = write_dicom(tmp_path / "run.dcm")
    (row,) = measured(tmp_path, run, "--centrelines", tmp_path / "masks")
    clean = xa.measure_contrast(RUN.frames[5], vessel_mask=MASK, spacing_mm=SPACING_MM)
    assert float(row["local_cnr"]) == pytest.approx(clean.local_cnr, rel=0.03)


@pytest.mark.parametrize("name", ["runs/p2_c1", "runs/p5_c3", "other-runs/xacv2832_rao7_cau29"])
def test_real_centrelines_fit_their_frames_and_no_others(real_data, name):
    run = xa.read_run(real_data / name)
    fit = MaskFit(run)
    for stored in read_masks(real_data / name / "centrelines", run):
        assert fit.doubt(stored) is None
        assert fit.doubt(stored.turned(2)) and fit.doubt(replace(stored, frame=0))
