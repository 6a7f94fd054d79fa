"""Frames and their lumen masks as pairs, for training and for other programs."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

from napari_xa_layers.annotation.mask_files import PAIRS_TABLE
from napari_xa_layers.annotation.model import Annotations, centreline_of, mask_of
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_files, refuse_existing
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import blank_text
from napari_xa_layers.io.tables import read_table
from napari_xa_layers.io.write.csv_file import write_csv

PairFormat = Literal["png", "tiff"]

_UNNAMED = 1
#: A named trace gives its name to the lumen up to this many of the lumen's own radii away.
_NAMED_RADII = 1.5


def pair_paths(folder: Path, run: Run, indices: Sequence[int], format: PairFormat) -> list[Path]:
    """The files of the frames and the masks, in turn."""
    if format == "tiff":
        return [folder / f"{run.run_id}.tif"]
    return [folder / kind / f"{_name(run, i)}.png" for i in indices for kind in ("images", "masks")]


def write_pairs(
    folder: Path,
    run: Run,
    work: Annotations,
    indices: Sequence[int],
    format: PairFormat = "png",
    *,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> None:
    """Write these frames with their masks, and add them to the folder's table: all or nothing.

    Other runs' pairs in the folder stay, so that a training set can grow.
    """
    if not indices:
        raise InputError("No frame has a mask to write; propose one first.")
    rows = [_row(run, work, index) for index in indices]
    paths = pair_paths(folder, run, indices, format)
    if not overwrite:
        refuse_existing(paths)
    named = [row for row in rows if row["labels"] and format == "png"]
    paths += [folder / "labels" / f"{row['name']}.png" for row in named]
    table = folder / PAIRS_TABLE
    earlier = [row.cells for row in read_table(table, ["name"])] if table.exists() else []
    names = {row["name"] for row in rows}
    kept = [
        r
        for r in earlier
        if r["name"] not in names and (format == "png" or r.get("run") != run.run_id)
    ]

    def pictures() -> Iterator[Array]:
        for done, index in enumerate(indices):
            progress(done / len(indices))
            yield _stored_levels(blank_text(np.asarray(run.frames[index]), run))
            classes = _classes(work, index)
            yield classes if format == "tiff" else (classes > 0).astype(np.uint8) * 255

    with atomic_files([table, *paths], overwrite=True) as (partial_table, *partials):
        write_csv(partial_table, [*kept, *rows])
        if format == "tiff":
            dtype = np.uint8 if run.frames.dtype == np.uint8 else np.uint16
            tifffile.imwrite(
                partials[0],
                (picture.astype(dtype) for picture in pictures()),
                shape=(len(indices), 2, *run.frame_shape),
                dtype=dtype,
                imagej=True,
                metadata={"axes": "TCYX", "Info": json.dumps({"pairs": rows})},
            )
            return
        labels = (_classes(work, row["frame"]) for row in named)
        for partial, picture in zip(partials, chain(pictures(), labels), strict=True):
            Image.fromarray(picture).save(partial, "PNG", compress_level=3)


def _name(run: Run, index: int) -> str:
    return f"{run.run_id}_{index:04d}"


def _row(run: Run, work: Annotations, index: int) -> dict[str, Any]:
    frame, calibration = work.frame(index), run.calibration
    names = {_UNNAMED + 1 + work.vessels.index(name): name for name in frame.vessels}
    return {
        "name": _name(run, index),
        "run": run.run_id,
        "frame": index,
        "reviewed": bool(frame.accepted_mask),
        "labels": json.dumps(names) if names else "",
        "spacing_row_mm": calibration and calibration.spacing_mm[0],
        "spacing_column_mm": calibration and calibration.spacing_mm[1],
        "spacing_plane": calibration and calibration.plane,
    }


def _classes(work: Annotations, index: int) -> Array:
    """The mask as 1, and each named vessel within it as its number in the run."""
    frame, shape = work.frame(index), work.frame_shape
    mask = mask_of(frame.mask, shape)
    if not frame.vessels:
        return mask.astype(np.uint8)
    numbers = np.zeros(shape, np.uint8)
    for name in frame.vessels:
        line = centreline_of([trace for trace in frame.traces if trace.vessel == name], shape)
        numbers[line] = min(_UNNAMED + 1 + work.vessels.index(name), 255)
    distance, nearest = ndimage.distance_transform_edt(numbers == 0, return_indices=True)
    reach = _NAMED_RADII * ndimage.distance_transform_edt(mask)[tuple(nearest)] + 1
    return np.asarray(
        mask * np.where(distance <= reach, numbers[tuple(nearest)], _UNNAMED), np.uint8
    )


def _stored_levels(frame: Array) -> Array:
    """Values of 8 or 16 bits stay as they are; any other frame is spread over 16 bits."""
    if frame.dtype in (np.uint8, np.uint16):
        return frame
    finite = np.nan_to_num(frame)
    return np.asarray(
        np.interp(finite, (finite.min(), finite.max()), (0, 65535)).round(), np.uint16
    )
