"""The runs among the DICOM files of a folder, and runs whose frames lie in several files."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import LazyFrames, check_size
from napari_xa_layers.core.mask_plan import MaskPlan
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import sequences
from napari_xa_layers.io.dicom import geometry, identity, reader
from napari_xa_layers.io.dicom.ecg import read_ecg
from napari_xa_layers.io.dicom.header import Header, Tags, read_header, recognises
from napari_xa_layers.io.dicom.mask import read_mask_plan
from napari_xa_layers.io.dicom.timing import DAY_MS, joined_times, series_times, time_ms
from napari_xa_layers.io.sources import SourceFile, parsing, read_head

#: What else a cardiology CD may hold.
OTHER_MODALITIES = {"CT", "MR", "US", "IVUS", "OCT", "IVOCT", "NM", "PT", "MG", "SEG", "RTDOSE"}
#: From one frame of a run to the next.
_LARGEST_TURN_DEG, _LONGEST_PAUSE_MS = 5.0, 20_000
_LONE_PART = "This is only one part of a run; put its other parts into the same folder."


@dataclass(frozen=True)
class Series:
    """One multi-frame file, the parts of a concatenation, or single frames that belong together."""

    paths: list[Path]
    is_result: bool = False
    #: Files beside them that are too damaged to tell whether they belong.
    damaged: Sequence[Path] = ()

    def read(self) -> Run:
        if self.damaged:
            raise InputError(
                f"{self.damaged[0].name} is damaged or cut off, and may be a frame of this run; "
                "replace or remove it."
            )
        check_size((len(self.paths), 1, 1))
        headers = [read_header(SourceFile(path, path.name)) for path in self.paths]
        if len({identity.patient_details(header.tags) for header in headers}) > 1:
            raise InputError("The files name different patients, so they are not one run.")
        if all(_concatenation(header.tags) for header in headers):
            return _joined(_parts_in_order(headers))
        return _stacked(*_in_order(headers))


def is_part(path: Path) -> bool:
    """Whether a DICOM file is one part of a concatenation."""
    return bool(_concatenation(read_header(SourceFile(path, "The DICOM file")).tags))


def frame_sources(run: Run) -> list[tuple[Tags, int]]:
    """Each frame's header, and its number in that file from 1; none unless it came from DICOM."""
    if not (run.files and recognises(read_head(run.files[0]))):
        return []
    headers = [read_header(SourceFile(path, "A DICOM file")).tags for path in run.files]
    counts = [run.frame_count] if len(headers) == 1 else map(_declared_count, headers)
    return [
        (tags, n + 1) for tags, count in zip(headers, counts, strict=True) for n in range(count)
    ]


def find_series(paths: Sequence[Path]) -> list[Series]:
    """Reports, indexes and other modalities are left out; a bad file hides no other."""
    found, damaged = [], []
    parts: dict[str, list[Path]] = defaultdict(list)
    singles: dict[tuple[tuple[str, ...], str | None], list[tuple[Path, Tags]]] = defaultdict(list)
    for path in paths:
        try:
            header = read_header(SourceFile(path))
        except InputError:
            damaged.append(path)
            continue
        tags = header.tags
        is_image = header.pixel_offset is not None or reader.declares_image(tags)
        if not is_image and not reader.class_names(tags) and not tags.text("Modality"):
            damaged.append(path)
        if not is_image or tags.text("Modality") in OTHER_MODALITIES:
            continue
        provenance, series_uid = reader.provenance_of(tags), tags.text("SeriesInstanceUID")
        if whole := _concatenation(tags):
            parts[whole].append(path)
        elif provenance or _is_cine(header):
            found.append(Series([path], provenance is not None and provenance.role != "original"))
        elif header.pixel_offset is None and not series_uid:
            damaged.append(path)
        else:
            singles[identity.series_key(tags), reader.biplane_side(tags)].append((path, tags))
    found += map(Series, parts.values())
    # Beside cines, a damaged file is more likely one of those than a frame.
    suspects = () if found else damaged
    runs = [members for series in singles.values() for members in _exposed_together(series)]
    return found + [Series(members, damaged=suspects) for members in runs]


def _exposed_together(series: list[tuple[Path, Tags]]) -> list[list[Path]]:
    """Split a series of single frames wherever the C-arm jumps or a while passes."""
    ordered = sorted(series, key=lambda member: np.nan_to_num(_number(member[1])))
    starts = [0]
    for before, after in pairwise(tags for _, tags in ordered):
        apart_ms = abs(
            time_ms(after.text("AcquisitionTime")) - time_ms(before.text("AcquisitionTime"))
        )
        angles = [found for found in map(geometry.read_angles, (before, after)) if found]
        jumps = len(angles) == 2 and math.dist(*angles) > _LARGEST_TURN_DEG
        starts.append(starts[-1] + (jumps or min(apart_ms, DAY_MS - apart_ms) > _LONGEST_PAUSE_MS))
    run_of = {path: number for (path, _), number in zip(ordered, starts, strict=True)}
    runs = defaultdict(list)
    for path, _ in series:
        runs[run_of[path]].append(path)
    return list(runs.values())


def _is_cine(header: Header) -> bool:
    declared = header.tags.number("NumberOfFrames")
    if declared is not None or header.pixel_offset is None:
        return (declared or 1) > 1
    try:
        return len(reader.open_image(header)[1]) > 1
    except InputError:
        return False


def _concatenation(tags: Tags) -> str:
    """What the parts of one large image share; "" for any other file."""
    return tags.text("ConcatenationUID")


def _declared_count(tags: Tags) -> int:
    return int(tags.number("NumberOfFrames") or 1)


def _parts_in_order(headers: list[Header]) -> list[Header]:
    numbers = [header.tags.number("InConcatenationNumber") or 0 for header in headers]
    parts = _each_once(headers, numbers)
    total = max(*numbers, headers[0].tags.number("InConcatenationTotalNumber") or 0)
    if 1 < len(parts) != total:
        raise InputError(
            f"The run was stored in {max(total, len(parts)):.0f} parts, but {len(parts)} of them "
            "lie in this folder; put all of them into one."
        )
    return parts


def _in_order(headers: list[Header]) -> tuple[list[Header], list[int], tuple[str, ...]]:
    """The single frames in their order, their instance numbers if these count, and notes."""
    numbers = [_number(header.tags) for header in headers]
    times = [time_ms(header.tags.text("AcquisitionTime")) for header in headers]
    for keys in (numbers, times):
        if np.isfinite(keys).all() and len(set(keys)) > 1:
            counted = list(map(int, sorted(set(keys)))) if keys is numbers else []
            return _each_once(headers, keys), counted, sequences.gap_notes(counted)
    return (
        headers,
        [],
        ("The files have no instance numbers, so they are in order of their names.",),
    )


def _each_once(headers: list[Header], keys: list[float]) -> list[Header]:
    """In the order of their keys, without identical copies."""
    by_path = {header.source.path: header for header in headers}
    claims = defaultdict(list)
    for key, path in sorted(zip(keys, by_path, strict=True), key=_shortest_name_first):
        claims[key].append(path)
    return [by_path[path] for path in sequences.without_copies(claims.values())]


def _number(tags: Tags) -> float:
    number = tags.number("InstanceNumber")
    return np.nan if number is None else number


def _shortest_name_first(claim: tuple[float, Path]) -> tuple[float, int]:
    return claim[0], len(claim[1].name)


def _stacked(headers: list[Header], numbers: list[int], notes: tuple[str, ...]) -> Run:
    run, places = _of_files(headers), sequences.frame_places(numbers)
    with parsing("The DICOM series"):
        times_ms = series_times([header.tags for header in headers], places)
    notes = tuple(dict.fromkeys([*run.notes, *notes]))
    return replace(run, times_ms=times_ms, frame_places=places, notes=notes)


def _joined(parts: list[Header]) -> Run:
    run, total = _of_files(parts), parts[0].tags.number("InConcatenationTotalNumber")
    is_lone_part = len(parts) == 1 and total != 1
    with parsing("The DICOM file"):
        times_ms = joined_times([part.tags for part in parts], run.frame_count)
        return replace(
            run,
            times_ms=times_ms,
            notes=(*run.notes, _LONE_PART) if is_lone_part else run.notes,
            ecg=read_ecg(parts[0], times_ms, run.frame_count),
            mask_plan=read_mask_plan(parts[0].tags, run.frame_count),
        )


def _of_files(headers: list[Header]) -> Run:
    """The frames of all files in turn, with what the first header says of them, and no times."""
    layouts, images = zip(*map(reader.open_image, headers), strict=True)
    first = layouts[0]
    for header, layout in zip(headers, layouts, strict=True):
        is_as_deep = (layout.dtype, layout.bits_stored) == (first.dtype, first.bits_stored)
        if layout.shape != first.shape or not is_as_deep:
            raise InputError(
                f"The frames differ in size or bit depth: {header.source.subject} is unlike "
                f"{headers[0].source.subject}."
            )
    for header, image in zip(headers, images, strict=True):
        if len(image) != _declared_count(header.tags):
            raise InputError(
                f"{header.source.subject} holds other frames than its header declares."
            )
    places = [(image, position) for image in images for position in range(len(image))]
    check_size(shape := (len(places), *first.shape))
    frames = LazyFrames(shape, first.dtype, lambda index: places[index][0][places[index][1]])
    frames[0]  # a compression that cannot be decoded is refused now
    with parsing("The DICOM series"):
        frame_tags = [tags for header in headers for tags in header.tags.for_frames()]
        run = reader.describe(headers[0], first, images[0])
        return replace(
            run,
            frames=frames,
            mask_plan=MaskPlan(),
            _facts=None,  # type: ignore[arg-type]
            angles_deg=None if geometry.rotates(frame_tags) else run.angles_deg,
            times_ms=None,
            files=tuple(header.source.path for header in headers),
            notes=tuple(dict.fromkeys([*run.notes, *reader.geometry_notes(frame_tags)])),
        )
