"""The table of formats in which frames are written with their masks."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from napari_xa_layers.annotation.exchange.splits import nnunet_splits, split_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import read_json
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import blank_text
from napari_xa_layers.io.read.masks import coco
from napari_xa_layers.io.read.masks.class_names import NNUNET_FILE
from napari_xa_layers.io.read.masks.exported_copies import read_picture
from napari_xa_layers.io.read.masks.pairs_table import PairRow
from napari_xa_layers.io.read.masks.pixels import REVIEWED_KEY
from napari_xa_layers.io.read.masks.stacks import listed_pairs
from napari_xa_layers.io.read.masks.stored import StoredMask
from napari_xa_layers.io.read.numpy_files import MAX_IN_MEMORY_BYTES
from napari_xa_layers.io.sources import parsing
from napari_xa_layers.io.write.coco import coco_document
from napari_xa_layers.io.write.dicom_seg import SegmentationSeries
from napari_xa_layers.io.write.nifti import write_nifti

PairFormat = Literal["png", "tiff", "coco", "nnunet", "nifti", "dicom-seg"]
#: Each file's path, and what writes it when given a place.
Files = Iterator[tuple[Path, Callable[[Path], object]]]


@dataclass(frozen=True)
class PairExport:
    """One run's pairs on their way into a folder."""

    folder: Path
    run: Run
    format: PairFormat
    rows: Sequence[PairRow]
    #: The earlier pairs that stay.
    kept: Sequence[PairRow]
    #: All classes of the folder, by number.
    class_names: Mapping[int, str]
    mask: Callable[[int], StoredMask]

    def paths(self, row: PairRow) -> list[Path]:
        return FORMATS[self.format].paths(self.folder, row.name)


@dataclass(frozen=True)
class Format:
    #: The files of a pair, with its {name} or its {run}.
    templates: tuple[str, ...]
    files: Callable[[PairExport], Files]

    @property
    def is_stack(self) -> bool:
        return "{run}" in self.templates[0]

    def paths(self, folder: Path, name: str) -> list[Path]:
        return [folder / t.format(name=name, run=name.partition("_")[0]) for t in self.templates]


def pictures_to_cover(folder: Path, run: Run, rows: Sequence[PairRow]) -> Files:
    """Those of a run's earlier pictures that show what is covered by now."""
    if not (covered := run.covered_pixels).any():
        return
    # A stack's pictures were all written at once, so one of its rows will do.
    for path, row in {FORMATS[r.format].paths(folder, r.name)[0]: r for r in rows}.items():
        if row.format == "dicom-seg" or not path.is_file():
            continue
        picture, now = read_picture(path, row.frame), _picture(run, row.frame)
        if picture.shape == now.shape and np.array_equal(picture[covered], now[covered]):
            continue
        if row.format == "nifti":
            yield path, partial(_write_frames, run)
        elif row.format == "tiff":
            listed = listed_pairs(path)
            masks = (tifffile.imread(path, key=2 * at + 1) for at in range(len(listed)))
            yield path, partial(_write_stack, run, listed, masks)
        else:
            yield path, partial(_write_picture, run, row.frame)


def _png_files(export: PairExport) -> Files:
    for row in export.rows:
        picture, mask, labels = export.paths(row)
        yield picture, partial(_write_picture, export.run, row.frame)
        yield mask, partial(_write_mask, export, row, as_white=True)
        if row.names:
            yield labels, partial(_write_mask, export, row)


def _tiff_files(export: PairExport) -> Files:
    rows = export.rows
    masks = (export.mask(row.frame).classes for row in rows)
    listed = [{**row.cells, "frame": row.frame, "reviewed": row.reviewed} for row in rows]
    for row in rows[:1]:
        yield export.paths(row)[0], partial(_write_stack, export.run, listed, masks)


def _write_stack(
    run: Run, listed: list[dict[str, Any]], masks: Iterable[Array], path: Path
) -> None:
    dtype = np.uint8 if run.frames.dtype == np.uint8 else np.uint16
    pairs = zip((_picture(run, row["frame"]) for row in listed), masks, strict=True)
    tifffile.imwrite(
        path,
        data=(page.astype(dtype) for pair in pairs for page in pair),
        shape=(len(listed), 2, *run.frame_shape),
        dtype=dtype,
        imagej=True,
        metadata={"axes": "TCYX", "Info": json.dumps({"pairs": listed})},
    )


def _coco_files(export: PairExport) -> Files:
    finals = [export.folder / "annotations" / f"{split}.json" for split in ("train", "val")]

    def write_document(final: Path, path: Path) -> None:
        # A pair may have moved to the other split.
        documents: list[Any] = [
            read_json(file, coco.SUBJECT, coco.MOST_MB) if file.exists() else {}
            for file in sorted(finals, key=lambda file: file != final)
        ]
        own = (row for row in export.rows if split_of(row.fold) == final.stem)
        masks = ((f"{row.name}.png", export.mask(row.frame)) for row in own)
        kept_files = {f"{r.name}.png" for r in export.kept if split_of(r.fold) == final.stem}
        with parsing(coco.SUBJECT):
            document = coco_document(
                documents[0], documents[1], kept_files, masks, export.class_names
            )
        path.write_text(json.dumps(document, separators=(",", ":")), encoding="utf-8")

    for row in export.rows:
        yield export.paths(row)[0], partial(_write_picture, export.run, row.frame)
    for final in finals:
        yield final, partial(write_document, final)


def _nnunet_files(export: PairExport) -> Files:
    for row in export.rows:
        picture, labels = export.paths(row)
        yield picture, partial(_write_picture, export.run, row.frame)
        yield labels, partial(_write_mask, export, row)
    rows, names = [*export.kept, *export.rows], export.class_names
    # nnU-Net wants the numbers without a gap.
    labels_by_name = {names.get(n, f"unused {n}"): n for n in range(1, max(names) + 1)}
    described = {
        "channel_names": {"0": "XA"},
        "labels": {"background": 0, **labels_by_name},
        "numTraining": len(rows),
        "file_ending": ".png",
    }
    yield export.folder / NNUNET_FILE, partial(_write_json, described)
    yield export.folder / "splits_final.json", partial(_write_json, nnunet_splits(rows))


def _nifti_files(export: PairExport) -> Files:
    run = export.run
    if math.prod(run.frames.shape) * _nifti_type(run).itemsize > MAX_IN_MEMORY_BYTES:
        raise InputError("A run that is written as NIfTI is past the limit of 4 GB; choose png.")

    def write_masks(path: Path) -> None:
        stack = np.zeros(run.frames.shape, np.uint8)
        for row in export.rows:
            stack[row.frame] = export.mask(row.frame).classes
        write_nifti(path, stack, run.spacing_mm)

    for row in export.rows[:1]:
        yield from zip(export.paths(row), (partial(_write_frames, run), write_masks), strict=True)


def _nifti_type(run: Run) -> np.dtype[Any]:
    return np.promote_types(run.frames.dtype, np.float32 if run.frames.dtype.kind == "f" else "?")


def _write_frames(run: Run, path: Path) -> None:
    write_nifti(path, blank_text(np.asarray(run.frames, _nifti_type(run)), run), run.spacing_mm)


def _dicom_files(export: PairExport) -> Files:
    series = SegmentationSeries(export.run)

    def write(row: PairRow, path: Path) -> None:
        series.write(path, export.mask(row.frame))

    for row in export.rows:
        yield export.paths(row)[0], partial(write, row)


def _picture(run: Run, index: int) -> Array:
    """Values of 8 or 16 bits stay as they are; any other frame is spread over 16 bits."""
    frame = blank_text(np.asarray(run.frames[index]), run)
    if frame.dtype in (np.uint8, np.uint16):
        return frame
    finite = np.nan_to_num(frame)
    return np.asarray(
        np.interp(finite, (finite.min(), finite.max()), (0, 65535)).round(), np.uint16
    )


def _write_picture(run: Run, index: int, path: Path) -> None:
    Image.fromarray(_picture(run, index)).save(path, "PNG", compress_level=3)


def _write_mask(export: PairExport, row: PairRow, path: Path, *, as_white: bool = False) -> None:
    stored, notes = export.mask(row.frame), PngInfo()
    notes.add_text(REVIEWED_KEY, str(row.reviewed).lower())
    pixels = stored.mask * np.uint8(255) if as_white else stored.classes
    Image.fromarray(pixels).save(path, "PNG", compress_level=3, pnginfo=notes)


def _write_json(values: Any, path: Path) -> None:
    path.write_text(json.dumps(values, indent=1), encoding="utf-8")


FORMATS: dict[str, Format] = {
    "png": Format(("images/{name}.png", "masks/{name}.png", "labels/{name}.png"), _png_files),
    "tiff": Format(("{run}.tif",), _tiff_files),
    "coco": Format(("images/{name}.png",), _coco_files),
    "nnunet": Format(("imagesTr/{name}_0000.png", "labelsTr/{name}.png"), _nnunet_files),
    "nifti": Format(("images/{run}.nii.gz", "masks/{run}.nii.gz"), _nifti_files),
    "dicom-seg": Format(("{name}.dcm",), _dicom_files),
}
