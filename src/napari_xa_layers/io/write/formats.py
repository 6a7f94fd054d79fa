"""The table of formats that are written, and the two ways into them."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.files import atomic_file, atomic_files, refuse_inputs
from napari_xa_layers.core.frames import Array, Frames, LazyFrames, checked_range, part_of_run
from napari_xa_layers.core.layers import PARTS, Layers
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.run import ASSUMED_FRAMES_PER_S, Run
from napari_xa_layers.core.windows import Window
from napari_xa_layers.io.read import video
from napari_xa_layers.io.sources import read_exactly
from napari_xa_layers.io.write import dicom as dicom_writer
from napari_xa_layers.io.write import film
from napari_xa_layers.io.write import tiff as tiff_writer
from napari_xa_layers.io.write.export import (
    Export,
    FrameSink,
    WriteFrames,
    check_matches,
    checked_window,
    known_calibration,
    neutral_label,
)

SETTINGS_NAME = "settings.json"


@dataclass(frozen=True)
class OutputFormat:
    suffix: str
    #: One sentence, for wherever the user chooses a format.
    description: str
    write: WriteFrames
    #: Given where a frame can be written before the later ones are known.
    stream: Callable[[Path, Export], FrameSink] | None = None
    #: Raises `InputError` before any work is done, if the export cannot succeed.
    check: Callable[[Export], object] = lambda export: None
    other_suffixes: tuple[str, ...] = ()


OUTPUT_FORMATS = {
    "tiff": OutputFormat(
        ".tif",
        "The values as they are, with spacing and frame interval, for Fiji and for measuring.",
        tiff_writer.write,
        stream=tiff_writer.stream,
        other_suffixes=(".tiff",),
    ),
    "dicom": OutputFormat(
        ".dcm",
        "A derived image that stays with its patient and study, so it identifies the patient.",
        dicom_writer.write,
        check=dicom_writer.check,
        other_suffixes=(".dicom",),
    ),
    "mp4": OutputFormat(
        ".mp4",
        f"A film for slide shows at the run's rate ({ASSUMED_FRAMES_PER_S} frames/s if that "
        "is unknown), not for measuring.",
        film.write,
        check=lambda export: video.load_pyav(),
    ),
}


def layer_paths(folder: Path, format: str = "tiff") -> list[Path]:
    """The files that `write_layers` makes.

    Parameters
    ----------
    folder : Path
    format : "tiff", "dicom" or "mp4"

    Returns
    -------
    list of Path

    Examples
    --------
    >>> "vessel.tif" in [path.name for path in xa.io.layer_paths(Path("layers"))]
    True
    """
    suffix = _named(format).suffix
    return [*(Path(folder, role + suffix) for role in PARTS), Path(folder, SETTINGS_NAME)]


def write_layers(
    folder: Path,
    run: Run,
    record: SeparationRecord,
    layers: Iterable[Layers],
    *,
    format: str = "tiff",
    overwrite: bool = False,
) -> list[Path]:
    """Write the layers of the record's frames as they come, and the record: all or nothing.

    Parameters
    ----------
    folder : Path
    run : Run
    record : SeparationRecord
        From `Separator.record`.
    layers : iterable of Layers
        One for each frame, as from `Separator.stream`.
    format : "tiff", "dicom" or "mp4"
    overwrite : bool
        Whether an existing file may be replaced.

    Returns
    -------
    list of Path
        The files that were written.

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> separator = xa.Separator.for_run(run, "sw-cf")
    >>> stream = separator.stream(run.frames)
    >>> files = xa.io.write_layers(Path("layers"), run, separator.record(run), stream)
    """
    kind, paths = _named(format), layer_paths(folder, format)
    indices = checked_range(record.frames, run.frames)
    calibration = known_calibration(record.calibration, run.calibration)
    exports = [Export(run, role, record, indices, calibration, np.dtype("f4")) for role in PARTS]
    kind.check(exports[0])
    refuse_inputs(paths, run.files)
    with atomic_files(paths, overwrite=overwrite) as (*partials, settings), ExitStack() as files:
        sinks = [
            files.enter_context(_sink(kind, partial, export))
            for partial, export in zip(partials, exports, strict=True)
        ]
        for frame_layers in _exactly(layers, len(indices), run.frame_shape):
            for role, add in zip(PARTS, sinks, strict=True):
                add(getattr(frame_layers, role))
        settings.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return paths


def write_stack(
    path: Path,
    run: Run,
    frames: Frames,
    *,
    role: str,
    record: SeparationRecord | None,
    frame_range: range | None = None,
    window: Window | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> None:
    """Write one layer, which has the run's full shape, in the format that the suffix names.

    Parameters
    ----------
    path : Path
        It ends in .tif, .dcm or .mp4.
    run : Run
    frames : (T, Y, X) array
    role : str
        What the layer is, such as "vessel" or "static".
    record : SeparationRecord or None
        How it was made: `layers.record`.
    frame_range : range, optional
        The frames to write; all, if not given.
    window : (black, white), optional
        The grey levels at which it is shown.
    overwrite : bool
        Whether an existing file may be replaced.
    progress : callable, optional
        It is called with the share that is done.

    Returns
    -------
    None

    Examples
    --------
    >>> run = xa.make_phantom(size_px=128, frame_count=4).run
    >>> layers = xa.separate(run, method="sw-cf")
    >>> xa.io.write_stack(Path("a.tif"), run, layers.vessel, role="vessel", record=layers.record)
    """
    path = Path(path)
    kind = _by_suffix(path)
    check_matches(frames, run)
    indices = checked_range(frame_range, frames)
    export = Export(
        run,
        neutral_label(role, run),
        record,
        indices,
        known_calibration(run.calibration, record.calibration if record else None),
        np.dtype(frames.dtype),
        None if window is None else checked_window(window),
    )
    chosen = part_of_run(frames, indices)
    kind.check(export)
    refuse_inputs([path], run.files)
    with atomic_file(path, overwrite=overwrite) as partial:
        kind.write(partial, export, chosen, progress)


def _named(name: str) -> OutputFormat:
    if (kind := OUTPUT_FORMATS.get(name.lower())) is None:
        raise InputError(f"There is no format {name!r}; use {', '.join(OUTPUT_FORMATS)}.")
    return kind


def _by_suffix(path: Path) -> OutputFormat:
    for kind in OUTPUT_FORMATS.values():
        if path.suffix.lower() in (kind.suffix, *kind.other_suffixes):
            return kind
    suffixes = ", ".join(kind.suffix for kind in OUTPUT_FORMATS.values())
    raise InputError(f"The file's name must end in one of {suffixes}.")


def _exactly(layers: Iterable[Layers], count: int, shape: tuple[int, int]) -> Iterator[Layers]:
    seen = 0
    for seen, frame_layers in enumerate(layers, start=1):
        if seen > count or any(getattr(frame_layers, role).shape != shape for role in PARTS):
            raise InputError(f"The layers are not the {count} frames of {shape} in the record.")
        yield frame_layers
    if seen < count:
        raise InputError(f"The layers end after {seen} of the record's {count} frames.")


def _sink(kind: OutputFormat, path: Path, export: Export) -> FrameSink:
    return kind.stream(path, export) if kind.stream else _spooled(kind.write, path, export)


@contextmanager
def _spooled(write: WriteFrames, path: Path, export: Export) -> Iterator[Callable[[Array], None]]:
    """Gather the frames beside the output: the system's temporary folder may lie in memory."""
    _, rows, columns = export.shape
    length = 4 * rows * columns
    with tempfile.TemporaryFile(dir=path.parent, prefix=".") as spool:

        def add(frame: Array) -> None:
            spool.write(np.ascontiguousarray(frame, np.float32).data)

        def read_frame(index: int) -> Array:
            data = read_exactly(spool, index * length, length)
            return np.frombuffer(data, np.float32).reshape(rows, columns)

        yield add
        write(path, export, LazyFrames(export.shape, np.float32, read_frame), ignore_progress)
