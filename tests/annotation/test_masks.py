import numpy as np
import pytest
import tifffile
from cohorts import read_csv
from mask_scenes import lumen
from PIL import Image
from scipy import ndimage
from tubes import SPACING_MM, beating_run, lower, mask_along, trace_of, upper

import napari_xa_layers as xa
from napari_xa_layers.annotation.case import Case
from napari_xa_layers.annotation.exchange.mask_files import read_masks
from napari_xa_layers.annotation.exchange.mask_folders import with_masks_imported
from napari_xa_layers.annotation.exchange.pairs import write_pairs
from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.model import Annotations, FrameAnnotation, area_of, mask_of
from napari_xa_layers.cli import main

RUN = beating_run()
EMPTY = Annotations.empty(RUN)


WORK = EMPTY.with_frames(
    {
        5: FrameAnnotation(mask=area_of(lumen(5)), traces=(trace_of(upper(5), vessel="LAD"),)),
        7: FrameAnnotation(mask=area_of(lumen(7)), mask_reviewed=False),
    }
)


def test_an_accepted_mask_gives_the_papers_bands_and_a_proposal_gives_none():
    run = Case(RUN, WORK)
    assert run.annotated_frames == [5]
    regions, frame = run.regions(5), RUN.frames[5]
    assert not lumen(5).ravel()[regions.global_background].any()
    traced = xa.measure_contrast(frame, mask_along(upper(5)) | mask_along(lower(5)), SPACING_MM)
    assert frame.ravel()[regions.foreground].mean() == pytest.approx(
        traced.foreground_mean, abs=1.5
    )
    assert lumen(5, upper).ravel()[run.regions(5, "LAD").foreground].all()


@pytest.mark.parametrize("format", ["png", "tiff"])
def test_pairs_come_back_with_their_review_and_names(tmp_path, format):
    write_pairs(tmp_path, RUN, WORK, [5, 7], format)
    assert [row["reviewed"] for row in read_csv(next(tmp_path.glob("*.csv")))] == ["true", "false"]
    assert not any("Doe" in path.name for path in tmp_path.rglob("*"))
    back = with_masks_imported(
        EMPTY, tmp_path if format == "png" else next(tmp_path.glob("*.tif")), RUN
    )
    for index, frame in WORK.frames.items():
        found = back.frame(index)
        assert (found.mask, found.mask_reviewed, found.vessels) == (
            frame.mask,
            frame.mask_reviewed,
            frame.vessels,
        )


def test_a_training_folder_grows_and_each_run_finds_its_own_masks(tmp_path):
    other = beating_run(seed=1)
    write_pairs(tmp_path, RUN, WORK, [5])
    write_pairs(tmp_path, other, WORK, [7])
    stills = xa.read_stills(tmp_path)
    assert sorted(s.mask.sum() for s in stills) == sorted(lumen(i).sum() for i in (5, 7))
    assert any(np.array_equal(still.frame, RUN.frames[5]) for still in stills)
    assert with_masks_imported(EMPTY, tmp_path, other).masked_frames == [7]


def test_two_windows_corrections_of_one_mask_are_merged():
    def without(rows):
        mask = lumen(7)
        mask[rows] = False
        return WORK.with_frames({7: WORK.frame(7).but(mask=area_of(mask))})

    merged = merge(WORK, without(slice(0, 60)), without(slice(100, 160)))
    assert np.array_equal(
        np.nonzero(mask_of(merged.frame(7).mask, RUN.frame_shape))[0],
        np.nonzero(lumen(7)[60:100])[0] + 60,
    )


def test_a_mask_lands_on_the_file_that_it_is_named_after(tmp_path):
    for folder in ("run", "masks"):
        (tmp_path / folder).mkdir()
    for index, frame in enumerate(RUN.frames):
        Image.fromarray(frame).save(tmp_path / f"run/img{10 + 2 * index}.png")
    Image.fromarray(lumen(4)).save(tmp_path / "masks/IMG18_gt.png")
    (stored,) = read_masks(tmp_path / "masks", xa.read_run(tmp_path / "run"))
    assert stored.frame == 4


def as_palette(mask):
    picture = Image.fromarray(mask.astype(np.uint8) * 3, "P")
    picture.putpalette([68, 1, 84] * 3 + [0, 0, 40])
    return picture


@pytest.mark.parametrize("store", [as_palette, lambda mask: Image.fromarray(mask * np.uint8(2))])
def test_palettes_and_class_numbers_load(tmp_path, store):
    store(lumen(4)).save(tmp_path / "4.png")
    assert np.array_equal(next(read_masks(tmp_path, RUN)).mask, lumen(4))


def test_a_labels_file_of_napari_loads(tmp_path):
    labels = np.zeros(RUN.frames.shape, np.uint32)
    labels[6] = 7 * lumen(6)
    tifffile.imwrite(tmp_path / "Labels.tif", labels, compression="zlib")
    assert with_masks_imported(EMPTY, tmp_path / "Labels.tif", RUN).frames == {
        6: FrameAnnotation(mask=area_of(lumen(6)))
    }


def test_stills_of_several_sizes_are_segmented_and_measured(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for index, name in ((4, "a.pgm"), (8, "b.png")):
        Image.fromarray(RUN.frames[index][:, index:]).save(folder / name)
        Image.fromarray(lumen(index)[:, index:]).save(folder / f"{name[0]}_gt.png")
    assert not main(["segment", str(folder), "-o", str(tmp_path / "pairs")])
    assert all(still.mask.any() for still in xa.read_stills(tmp_path / "pairs"))
    assert not main(["measure", str(folder), "--spacing-mm", "0.3", "-o", str(tmp_path / "a.csv")])
    assert [float(row["local_cnr"]) > 3 for row in read_csv(tmp_path / "a.csv")] == [True, True]


def test_unrelated_frames_do_not_pass_for_a_run():
    noise = np.random.default_rng(0).normal(size=(8, 128, 128))
    assert "in common" in xa.Run(ndimage.gaussian_filter(noise, (0, 6, 6))).cautions[0]
    assert not xa.make_phantom(size_px=128, frame_count=8).run.cautions
