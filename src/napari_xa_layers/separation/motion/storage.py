"""Motion files: NumPy arrays, our own compact archive, and tables of shifts."""

import csv
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.tables import read_table
from napari_xa_layers.separation.motion.checks import (
    check_displacements,
    check_layer_count,
    checked_motions,
)
from napari_xa_layers.separation.motion.fields import Motion, stacked_nodes

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2 * 2**30

_COLUMNS = ("frame", "down_px", "right_px")


def load_motions(path: str | Path, run: Run) -> list[Motion]:
    """Read the motions of a run's moving layers.

    Parameters
    ----------
    path : str or Path
        A .npz, .npy or .csv file.
    run : Run

    Returns
    -------
    list of Motion
        Layers that never move are left out, because there is always one still layer.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> motion = xa.motion_of([xa.track_landmark(run, {0: (95, 50)})], run.frame_shape)
    >>> xa.save_motions("motions.npz", [motion], run)
    >>> len(xa.load_motions("motions.npz", run))
    1
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        motions = _from_array(-_read_shifts(path, run.frame_count), run)
    elif suffix in (".npy", ".npz"):
        arrays = _read_arrays(path)
        if "format_version" in arrays:
            motions = _from_archive(arrays, run)
        elif "motions" in arrays or len(arrays) == 1:
            motions = _from_array(arrays.get("motions", next(iter(arrays.values()))), run)
        else:
            raise InputError('The motion file must hold one array, or one named "motions".')
    else:
        raise InputError("A motion file must end in .npz, .npy or .csv.")
    if moving := [motion for motion in motions if not motion.is_still]:
        return moving
    raise InputError("Nothing moves in this motion file.")


def save_motions(
    path: str | Path, motions: Sequence[Motion], run: Run, *, overwrite: bool = False
) -> None:
    """Write the motions of a run's layers to a file.

    Parameters
    ----------
    path : str or Path
        A .npz file holds them exactly; a .csv file holds each layer's mean shift.
    motions : sequence of Motion
    run : Run
    overwrite : bool
        Whether an existing file may be replaced.

    Returns
    -------
    None

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> motion = xa.motion_of([xa.track_landmark(run, {0: (95, 50)})], run.frame_shape)
    >>> xa.save_motions("motions.npz", [motion], run)
    """
    path = Path(path)
    if not motions:
        raise InputError("There is no motion to save.")
    if path.suffix.lower() not in (".npz", ".csv"):
        raise InputError("Motions are saved as .npz or .csv.")
    with atomic_file(path, overwrite=overwrite) as partial:
        if path.suffix.lower() == ".csv":
            _write_shifts(partial, motions, run)
            return
        with partial.open("wb") as file:
            np.savez_compressed(
                file,
                format_version=FORMAT_VERSION,
                nodes=stacked_nodes(motions),
                frame_shape=run.frame_shape,
            )


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        if not zipfile.is_zipfile(path):
            return {"motions": np.load(path, mmap_mode="r", allow_pickle=False)}
        with np.load(path, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) <= MAX_UNPACKED_BYTES:
                return {name: np.asarray(archive[name]) for name in archive}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError("The motion file is damaged, or holds no plain NumPy arrays.") from None
    raise InputError("The motion file unpacks to more than 2 GB; save it as .npy instead.")


def _from_archive(arrays: dict[str, Array], run: Run) -> list[Motion]:
    if arrays["format_version"].tolist() != FORMAT_VERSION:
        raise InputError(
            f"The motion file is not of format version {FORMAT_VERSION}; "
            "update XA Layers to read it."
        )
    nodes = arrays.get("nodes", np.zeros(0))
    if (
        nodes.ndim != 5
        or nodes.dtype.kind != "f"
        or nodes.shape[2] != 2
        or min(nodes.shape[3:]) < 2
    ):
        raise InputError("The motion file is damaged: it holds no grid of displacements.")
    if len(nodes) != run.frame_count or not np.array_equal(
        arrays.get("frame_shape", ()), run.frame_shape
    ):
        raise InputError("These motions were made for a run of another length or frame size.")
    check_layer_count(nodes.shape[1], run.frame_count)
    check_displacements(nodes)
    return [
        Motion(np.ascontiguousarray(layer, np.float32), run.frame_shape)
        for layer in nodes.swapaxes(0, 1)
    ]


def _from_array(values: Array, run: Run) -> list[Motion]:
    """Take dense fields or translations, with or without an axis for the layers."""
    with_layers = values[:, None] if values.ndim in (2, 4) else values
    if with_layers.ndim == 5:
        return checked_motions(with_layers, run.frames.shape)
    if with_layers.shape[::2] != (run.frame_count, 2) or values.dtype.kind not in "uif":
        raise InputError(
            f"The motions must be numbers of shape ({run.frame_count}, N, 2) or "
            f"({run.frame_count}, N, 2, Y, X), but are {values.dtype} of shape {values.shape}."
        )
    check_layer_count(with_layers.shape[1], run.frame_count)
    check_displacements(with_layers)
    return [Motion.from_shifts(layer, run.frame_shape) for layer in with_layers.swapaxes(0, 1)]


def _read_shifts(path: Path, frame_count: int) -> Array:
    """How far each layer is seen to have moved, (T, N, 2)."""
    layers: dict[str, dict[int, tuple[float, float]]] = {}
    for row in read_table(path, _COLUMNS):
        frame = row.number("frame")
        if not (frame.is_integer() and 0 <= frame < frame_count):
            raise InputError(
                f"Line {row.line}: this run has frames 0 to {frame_count - 1}, not {frame:g}."
            )
        shifts = layers.setdefault(row["layer"].casefold(), {})
        if int(frame) in shifts:
            raise InputError(f"Line {row.line}: frame {frame:g} is given twice for one layer.")
        shifts[int(frame)] = row.number("down_px"), row.number("right_px")
    if not layers:
        raise InputError("The table has no rows under its header.")
    for name, shifts in layers.items():
        if missing := set(range(frame_count)) - set(shifts):
            of_layer = f" of layer {name!r:.30}" if len(layers) > 1 else ""
            raise InputError(f"The table has no row for frame {min(missing)}{of_layer}.")
    return np.array([[shifts[t] for shifts in layers.values()] for t in range(frame_count)])


def _write_shifts(path: Path, motions: Sequence[Motion], run: Run) -> None:
    calibration = run.calibration
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["run", "layer", *_COLUMNS, "down_mm", "right_mm", "spacing_plane"])
        for number, motion in enumerate(motions, start=1):
            for index, seen_px in enumerate(0 - motion.shifts_px):
                row = [run.run_id, number, index, *(f"{px:.4f}" for px in seen_px), "", "", ""]
                if calibration:
                    seen_mm = seen_px * calibration.spacing_mm
                    row[-3:] = *(f"{mm:.4f}" for mm in seen_mm), calibration.plane
                table.writerow(row)
