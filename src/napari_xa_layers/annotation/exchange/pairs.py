"""Frames and their lumen masks as pairs, for training and for other programs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_xa_layers.annotation.exchange.pair_formats import (
    FORMATS,
    PairExport,
    PairFormat,
    pictures_to_cover,
)
from napari_xa_layers.annotation.exchange.splits import split_columns, with_fold_shared
from napari_xa_layers.annotation.model import Annotations, centreline_of, mask_of
from napari_xa_layers.core.arguments import argument
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_files, refuse_existing
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.exported_copies import ids_of_copies
from napari_xa_layers.io.read.masks.pairs_table import (
    PAIRS_TABLE,
    PairRow,
    checksum,
    pair_name,
    read_rows,
)
from napari_xa_layers.io.read.masks.stored import ANY_VESSEL, UNNAMED, StoredMask
from napari_xa_layers.io.write.csv_file import write_csv
from napari_xa_layers.io.write.privacy import describe_blanking

__all__ = ["PairFormat", "describe_privacy", "pair_paths", "refuse_replacing", "write_pairs"]

#: A named trace gives its name to the lumen up to this many of the lumen's own radii away.
_NAMED_RADII = 1.5
_MOST_CLASSES = 255
#: Only these have no file in common, and so can share a folder.
_MIXABLE = {"png", "tiff"}


def pair_paths(folder: Path, run: Run, indices: Sequence[int], format: PairFormat) -> list[Path]:
    """The files that writing these frames may replace or remove."""
    reviewed = [row.frame for row in _own_rows(folder, run, format) if row.reviewed]
    return _paths(folder, run, [*indices, *reviewed], format)


def refuse_replacing(
    folder: Path,
    run: Run,
    work: Annotations,
    indices: Sequence[int],
    format: PairFormat,
    given: Mapping[int, StoredMask],
) -> None:
    """Raise `InputError` if writing these frames would replace or remove a file."""
    refuse_existing(_paths(folder, run, indices, format))
    if outdated := _outdated_frames(folder, run, work, format, given):
        raise InputError(
            f"The folder has a reviewed mask of frame {outdated[0]} that is no longer accepted as "
            f"it was; allow overwriting ({argument('overwrite', True)}) to remove it."
        )


def write_pairs(
    folder: Path,
    run: Run,
    work: Annotations,
    indices: Sequence[int],
    format: PairFormat = "png",
    *,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
    given: Mapping[int, StoredMask] | None = None,
) -> None:
    """Write these frames with their masks, and add them to the folder's table: all or nothing.

    Other runs' pairs in the folder stay, so that a training set can grow. A reviewed pair of this
    run goes if its mask was deleted or changed since, and its earlier pictures get the present
    covers. `given` masks take the place of the work's.

    Parameters
    ----------
    folder : Path
    run : Run
    work : Annotations
    indices : sequence of int
        The frames to write.
    format : str
        As for `xa-layers segment --format`.
    overwrite : bool
        Whether an existing file may be replaced.
    progress : callable, optional
        It is called with the share that is done.
    given : dict, optional
        Masks by frame.

    Returns
    -------
    None

    Examples
    --------
    >>> run = xa.make_phantom(size_px=256, frame_count=2, injection_at_s=-2).run
    >>> np.save("lumen.npy", xa.find_vessels(run))
    >>> work = xa.open_case(run).annotations
    >>> work = xa.annotation.with_masks_imported(work, Path("lumen.npy"), run)
    >>> xa.annotation.write_pairs(Path("training"), run, work, [1], "nnunet")
    >>> len(xa.read_stills("training"))
    1
    """
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}; use {', '.join(FORMATS)}.")
    earlier, given = _earlier_rows(folder), given or {}
    if len(formats := {format, *(row.format for row in earlier)}) > 1 and formats != _MIXABLE:
        raise InputError("The folder holds pairs in another format; choose an empty folder.")
    replaced = {*indices, *_outdated_frames(folder, run, work, format, given)}
    if not replaced:
        raise InputError("No frame has a mask to write; propose one and accept it first.")
    if not overwrite:
        refuse_replacing(folder, run, work, indices, format, given)
    own_ids, ties = ids_of_copies(run, folder, earlier), split_columns(run, work.study_id)
    fold, earlier = with_fold_shared(earlier, ties, own_ids)
    own = [row for row in earlier if (row.run_id, row.format) == (run.run_id, format)]
    gone = {row.frame for row in own if FORMATS[format].is_stack or row.frame in replaced}
    kept = [row for row in earlier if not (row in own and row.frame in gone)]
    uncovered = dict(pictures_to_cover(folder, run, [r for r in kept if r.run_id in own_ids]))
    if uncovered and not overwrite:
        raise InputError(
            "The folder has pictures of this run that show what you have covered since; allow "
            f"overwriting ({argument('overwrite', True)}) to cover it there too."
        )

    def vessels_in(index: int) -> list[str]:
        return list(dict(given[index].vessels())) if index in given else work.frame(index).vessels

    numbers = _class_numbers(kept, sorted({name for i in indices for name in vessels_in(i)}))
    rows = []
    for index in indices:
        stored = given.get(index) or _unnamed(work, index)
        names = {numbers[name]: name for name in vessels_in(index) if numbers[name] != UNNAMED}
        finder = "" if index in given else work.frame(index).mask_proposed_by
        rows.append(_row(run, stored, names, format, {**fold, **ties, "proposed_by": finder}))

    @lru_cache(1)
    def mask(index: int) -> StoredMask:
        stored = given.get(index) or _named(work, index)
        classes = stored.mask.astype(np.uint8)
        for name, pixels in stored.vessels():
            classes[pixels] = numbers[name]
        return StoredMask(classes, class_names, stored.reviewed is not False, frame=index)

    class_names = dict(sorted((n, name) for name, n in numbers.items())) | {UNNAMED: ANY_VESSEL}
    export = PairExport(folder, run, format, rows, kept, class_names, mask)
    files, table = dict(FORMATS[format].files(export)), folder / PAIRS_TABLE
    lists = files.keys() - _paths(folder, run, indices, format)
    if not table.exists() and any(path.exists() for path in lists):
        raise InputError("The folder holds a data set from elsewhere; choose an empty folder.")
    files |= uncovered
    with atomic_files([table, *files], overwrite=True) as (partial_table, *partials):
        cells = [row.cells for row in (*kept, *rows)]
        write_csv(partial_table, cells or [dict.fromkeys(earlier[0].cells)])
        for done, (partial, write) in enumerate(zip(partials, files.values(), strict=True)):
            progress(done / len(files))
            write(partial)
    for path in set(_paths(folder, run, gone, format)) - files.keys():
        path.unlink(missing_ok=True)


def describe_privacy(run: Run, format: PairFormat) -> str:
    """Say what the files of this format give away."""
    if format == "dicom-seg":
        return "DICOM SEG names the patient and the study, as the run's own file does."
    return describe_blanking(run)


def _paths(folder: Path, run: Run, indices: Iterable[int], format: PairFormat) -> list[Path]:
    paths = (FORMATS[format].paths(folder, pair_name(run.run_id, index)) for index in indices)
    return list(dict.fromkeys(path for own in paths for path in own))


def _earlier_rows(folder: Path) -> list[PairRow]:
    return read_rows(folder / PAIRS_TABLE) if (folder / PAIRS_TABLE).is_file() else []


def _own_rows(folder: Path, run: Run, format: PairFormat) -> list[PairRow]:
    return [r for r in _earlier_rows(folder) if (r.run_id, r.format) == (run.run_id, format)]


def _outdated_frames(
    folder: Path, run: Run, work: Annotations, format: PairFormat, given: Mapping[int, StoredMask]
) -> list[int]:
    """The frames that the folder calls reviewed, whose masks were deleted or changed since."""

    def is_current(row: PairRow) -> bool:
        stored = given.get(row.frame) or _unnamed(work, row.frame)
        return stored.reviewed is not False and row.checksum in ("", checksum(stored.mask))

    return [r.frame for r in _own_rows(folder, run, format) if r.reviewed and not is_current(r)]


def _class_numbers(kept: Sequence[PairRow], vessels: Sequence[str]) -> dict[str, int]:
    """A name has one number in the whole folder. A network's ground is always "background"."""
    numbers = {name: number for row in kept for number, name in row.names.items()}
    numbers |= {"background": UNNAMED, ANY_VESSEL: UNNAMED}
    free = (number for number in count(UNNAMED) if number not in numbers.values())
    for name in vessels:
        numbers[name] = numbers.get(name) or next(free)
    if max(numbers.values()) > _MOST_CLASSES:
        raise InputError(f"The folder would be past the limit of {_MOST_CLASSES - 1} vessel names.")
    return numbers


def _row(
    run: Run,
    stored: StoredMask,
    names: dict[int, str],
    format: PairFormat,
    columns: Mapping[str, object],
) -> PairRow:
    calibration, name = run.calibration, pair_name(run.run_id, stored.frame)
    cells = {
        "name": name,
        "run": run.run_id,
        "frame": stored.frame,
        "reviewed": stored.reviewed is not False,
        "labels": json.dumps(names) if names else "",
        "spacing_row_mm": calibration and calibration.spacing_mm[0],
        "spacing_column_mm": calibration and calibration.spacing_mm[1],
        "spacing_plane": calibration and calibration.plane,
        **columns,
        "format": format,
        "checksum": checksum(stored.mask),
    }
    return PairRow(name, stored.reviewed is not False, names, calibration, cells)


def _unnamed(work: Annotations, index: int) -> StoredMask:
    frame = work.frame(index)
    mask = mask_of(frame.mask, work.frame_shape)
    return StoredMask(mask, reviewed=bool(frame.accepted_mask), frame=index)


def _named(work: Annotations, index: int) -> StoredMask:
    """The frame's mask, in which each named trace gives its name to the lumen around it."""
    frame, shape, stored = work.frame(index), work.frame_shape, _unnamed(work, index)
    if not frame.vessels:
        return stored
    lines = StoredMask.of_parts(
        (
            (name, centreline_of([t for t in frame.contrast_traces if t.vessel == name], shape))
            for name in frame.vessels
        ),
        shape,
    )
    distance, nearest = ndimage.distance_transform_edt(~lines.mask, return_indices=True)
    reach = _NAMED_RADII * ndimage.distance_transform_edt(stored.mask)[tuple(nearest)] + 1
    classes = stored.mask * np.where(distance <= reach, lines.classes[tuple(nearest)], UNNAMED)
    return StoredMask(classes, lines.names, stored.reviewed, frame=index)
