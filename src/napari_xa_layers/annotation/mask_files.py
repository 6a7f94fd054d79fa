"""Reading a run's masks from a folder of pictures or from one stack."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tifffile

from napari_xa_layers.annotation.mask_names import UNREVIEWED, frames_of_masks
from napari_xa_layers.annotation.model import (
    MAX_NAME_LENGTH,
    FrameAnnotation,
    Trace,
    area_of,
    trace_along,
    with_distinct_ids,
)
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.io.read.mask_pixels import MASK_SUFFIXES, classes_of, read_classes
from napari_xa_layers.io.read.tiff import check_whole
from napari_xa_layers.io.sources import parsing
from napari_xa_layers.io.tables import read_table
from napari_xa_layers.vessels.masks import is_filled, mask_centreline
from napari_xa_layers.vessels.paths import split_into_paths

PAIRS_TABLE = "masks.csv"
MAX_CENTRELINE_PX = 200_000
_MOST_MARKED_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class StoredMask:
    frame: int
    #: (Y, X): 0 for the background, and a class's number elsewhere.
    classes: Array
    reviewed: bool = True
    #: The vessels' names by class, where our own table gives them.
    names: Mapping[int, str] = field(default_factory=dict)

    @property
    def mask(self) -> Mask:
        return np.asarray(self.classes > 0)


def read_vessels(path: Path, run: Run, *, filled: bool | None = None) -> dict[int, FrameAnnotation]:
    """Return each frame's mask as a lumen if the masks are `filled`, and else as traces."""
    if filled is None:
        filled = any(is_filled(stored.mask) for stored in read_masks(path, run))
    return {stored.frame: as_annotation(stored, filled) for stored in read_masks(path, run)}


def as_annotation(stored: StoredMask, filled: bool) -> FrameAnnotation:
    mask = stored.mask
    if mask.mean() > _MOST_MARKED_SHARE or (not filled and mask.sum() > MAX_CENTRELINE_PX):
        raise InputError(
            f"The mask of frame {stored.frame} covers {mask.mean():.0%} of the frame; vessels "
            "must be marked on a black ground."
        )
    if not filled:
        return FrameAnnotation(traces=_traces(mask, "", stored.reviewed))
    centreline = mask_centreline(mask) if stored.names else mask
    named = [
        trace
        for number, name in stored.names.items()
        for trace in _traces(centreline & (stored.classes == number), name, stored.reviewed)
    ]
    return FrameAnnotation(traces=tuple(named), mask=area_of(mask), mask_reviewed=stored.reviewed)


def read_masks(path: Path, run: Run) -> Iterator[StoredMask]:
    """Yield the run's masks in a folder, in a stack, or in one picture, one at a time."""
    if not path.exists():
        raise InputError("The folder or file of masks does not exist.")
    if path.is_file() and _is_stack(path, run):
        yield from _read_stack(path, run)
        return
    files = [path] if path.is_file() else sorted(path.iterdir())
    files = [f for f in files if f.suffix.lower() in MASK_SUFFIXES and not f.name.startswith(".")]
    if not (frames := frames_of_masks([f for f in files if f not in run.files], run)):
        raise InputError("There is no picture of a mask that is named by its frame, as 017.png is.")
    table = path.parent / PAIRS_TABLE
    listed = {row["name"]: row for row in read_table(table, ["name"])} if table.is_file() else {}
    for index, file in frames.items():
        reviewed, names = UNREVIEWED not in file.stem.lower(), {}
        if row := listed.get(file.stem):
            reviewed = row["reviewed"].lower() in ("true", "yes", "1")
            if (labelled := path.parent / "labels" / file.name).is_file():
                file, names = labelled, _names(row["labels"])
        classes = read_classes(file, f"The mask of frame {index}", run.frame_shape)
        yield StoredMask(index, classes, reviewed, names)


def masks_in_array(labels: Array, run: Run, index: int) -> Iterator[StoredMask]:
    """Yield the frames that have a mark, of an array of the run's shape or of frame `index`."""
    if tuple(labels.shape) == run.frame_shape:
        yield StoredMask(index, classes_of(np.asarray(labels)))
        return
    if tuple(labels.shape) != tuple(run.frames.shape):
        raise InputError(
            f"The masks have shape {labels.shape}, but the run has {tuple(run.frames.shape)}."
        )
    for frame in range(run.frame_count):
        if (classes := classes_of(np.asarray(labels[frame]))).any():
            yield StoredMask(frame, classes)


def _traces(line: Mask, vessel: str, reviewed: bool) -> tuple[Trace, ...]:
    paths = split_into_paths(line)
    return with_distinct_ids(trace_along(p, vessel=vessel, reviewed=reviewed) for p in paths)


def _names(text: str) -> dict[int, str]:
    with parsing("The list of vessel names"):
        return {int(k): str(name)[:MAX_NAME_LENGTH] for k, name in json.loads(text or "{}").items()}


def _is_stack(path: Path, run: Run) -> bool:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return path.suffix.lower() in (".npy", ".npz")
    with parsing("The file of masks"), tifffile.TiffFile(path) as file:
        shape = file.series[0].shape
    return len(shape) > 2 and shape[:2] != run.frame_shape


def _read_stack(path: Path, run: Run) -> Iterator[StoredMask]:
    """Our stack of pairs lists its frames; any other has the run's shape, as napari saves it."""
    rows = None
    if path.suffix.lower() in (".tif", ".tiff"):
        with parsing("The file of masks"), tifffile.TiffFile(path) as file:
            check_whole(file)
            info = str((file.imagej_metadata or {}).get("Info", ""))
            rows = json.loads(info)["pairs"] if info.startswith('{"pairs"') else None
            if rows and rows[0]["run"] != run.run_id:
                raise InputError(f"These masks belong to another run, {rows[0]['run']!s:.20}.")
            for page, row in enumerate(rows or ()):
                classes = file.pages[2 * page + 1].asarray()
                yield StoredMask(row["frame"], classes, row["reviewed"], _names(row["labels"]))
    if rows is None:
        yield from masks_in_array(read_run(path).frames, run, 0)  # type: ignore[arg-type]
