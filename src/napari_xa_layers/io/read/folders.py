"""The runs in a folder, a folder tree or a CD."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import dicom, sequences
from napari_xa_layers.io.archives import ArchivePath, is_file, is_folder, is_named_as_archive
from napari_xa_layers.io.read import images
from napari_xa_layers.io.read.formats import DICOM, input_format, read_file

#: Follows the first file's name in the path of a sequence that has no folder to itself.
SEQUENCE_MARK = "#series"
FRAMES_FOLDER = "frames"
#: Previews for browsers on a CD, and what operating systems leave behind.
SKIPPED_FOLDERS = {"ihe_pdi", "__macosx", "$recycle.bin", "system volume information"}


@dataclass(frozen=True)
class FoundRun:
    path: Path
    read: Callable[[], Run]
    #: Whether it has a file for each frame.
    is_sequence: bool = False
    #: Whether it is a layer that this program wrote.
    is_result: bool = False
    #: The files that reading it looks at.
    files: Sequence[Path] = ()


def walk(root: Path, is_on_disc: bool = False) -> Iterator[list[FoundRun]]:
    """Yield the runs of each folder of a tree in natural order, following each link once."""
    pending, seen = [(root, is_on_disc)], set()
    while pending:
        folder, is_on_disc = pending.pop()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            files, subfolders = entries(folder)
        except InputError:
            if folder == root:
                raise
            if is_named_as_archive(folder):  # opening it says what is wrong
                yield [FoundRun(folder, partial(_read_only_run, folder))]
            continue
        is_on_disc = is_on_disc or any(file.name.upper() == "DICOMDIR" for file in files)
        found = _runs_among(folder, files, only_dicom=is_on_disc)
        subfolders += [] if is_on_disc else _archives_among(files, subfolders)
        for subfolder in list(subfolders):
            if own := _run_in_frames_folder(subfolder, found):
                subfolders.remove(subfolder)
                found.insert(0, own)
        yield found
        pending += [
            (subfolder, is_on_disc)
            for subfolder in reversed(subfolders)
            if subfolder.name.lower() not in SKIPPED_FOLDERS
            and not sequences.names_masks(subfolder.name)
        ]


def runs_in_tree(root: Path) -> list[FoundRun]:
    """Every run; our own results count only where there is nothing else."""
    found = [run for runs in walk(root) for run in runs]
    return [run for run in found if not run.is_result] or found


def only_run(folder: Path) -> FoundRun:
    """The run that a folder is, or else the single one that its tree holds."""
    for found in next(walk(folder)):
        if found.path == folder:
            return found
    in_tree = runs_in_tree(folder)
    if not isinstance(folder, ArchivePath):
        in_tree = [run for run in in_tree if not isinstance(run.path, ArchivePath)] or in_tree
    if len(in_tree) > 1:
        raise InputError(f"The folder holds {len(in_tree)} runs; choose one of them.")
    if in_tree:
        return in_tree[0]
    if loose := [file for file in entries(folder)[0] if _is_image(file)]:
        notes = ("The files are not numbered alike, so the frames are in order of their names.",)
        return FoundRun(folder, partial(_read_images, loose, notes if len(loose) > 1 else ()))
    raise InputError("The folder holds no DICOM images, numbered frames, stacks or videos.")


def marked_sequence(path: Path) -> FoundRun | None:
    """The sequence that a path with `SEQUENCE_MARK` stands for."""
    if not (path.name.endswith(SEQUENCE_MARK) and path.parent.is_dir()):
        return None
    found = _candidates(entries(path.parent)[0], only_dicom=False)
    return next((run for run in found if run.path == path), None)


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's visible files and subfolders, in natural order."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(explain(error)) from None
    paths.sort(key=sequences.natural_key)
    return list(filter(is_file, paths)), list(filter(is_folder, paths))


def _archives_among(files: Sequence[Path], subfolders: Sequence[Path]) -> list[Path]:
    """One that lies unpacked beside itself is passed over, and so is one within another."""
    return [
        ArchivePath(file)
        for file in files
        if is_named_as_archive(file)
        and not isinstance(file, ArchivePath)
        and file.with_suffix("") not in subfolders
    ]


def _read_only_run(folder: Path) -> Run:
    return only_run(folder).read()


def _run_in_frames_folder(subfolder: Path, beside: Sequence[FoundRun]) -> FoundRun | None:
    """A folder X that holds `frames/` is the run X."""
    if subfolder.name.lower() != FRAMES_FOLDER or any(r.path == subfolder.parent for r in beside):
        return None
    try:
        found = _runs_among(subfolder, entries(subfolder)[0], only_dicom=False)
    except InputError:
        return None
    return replace(found[0], path=subfolder.parent) if len(found) == 1 else None


def _runs_among(folder: Path, files: Sequence[Path], *, only_dicom: bool) -> list[FoundRun]:
    found = _candidates(files, only_dicom=only_dicom)
    rivals = [run for run in found if run.is_sequence or _is_dicom(run.path)]
    if len(rivals) == 1 and rivals[0].is_sequence:
        return [replace(run, path=folder) if run.is_sequence else run for run in found]
    return found


def _candidates(files: Sequence[Path], *, only_dicom: bool) -> list[FoundRun]:
    found, dicom_files, image_files = [], [], []
    recognised = set(filter(_is_dicom, files))
    # An empty IM0007 among IM0001, IM0002, … is a damaged frame, not a stray.
    dicom_names = {sequences.name_pattern(path.name) for path in recognised}
    for path in files:
        if path in recognised or sequences.name_pattern(path.name) in dicom_names:
            dicom_files.append(path)
        elif only_dicom:
            continue
        elif stack := _stack(path):
            found.append(stack)
        elif _is_image(path):
            image_files.append(path)
    for series in dicom.find_series(dicom_files):
        first = series.paths[0]
        if len(series.paths) > 1:
            own = (*series.paths, *series.damaged)
            found.append(FoundRun(_marked(first), series.read, is_sequence=True, files=own))
        else:
            read = partial(read_with_other_parts, first)
            found.append(FoundRun(first, read, is_result=series.is_result, files=[first]))
    for numbered in sequences.find_sequences(image_files):
        firsts = [claims[0] for claims in numbered.values()]
        if not images.are_masks(firsts):
            read = partial(_read_numbered, numbered)
            frames = [path for claims in numbered.values() for path in claims]
            found.append(FoundRun(_marked(firsts[0]), read, is_sequence=True, files=frames))
    return sorted(found, key=lambda run: sequences.natural_key(run.path))


def read_with_other_parts(path: Path) -> Run:
    """Open a file. One part of a DICOM concatenation gives the whole, from the parts beside it."""
    if _is_dicom(path) and dicom.is_part(path):
        beside = [file for file in entries(path.parent)[0] if _is_dicom(file)]
        for series in dicom.find_series(list(dict.fromkeys([path, *beside]))):
            if path in series.paths:
                return series.read()
    return read_file(path)


def _marked(first_file: Path) -> Path:
    return first_file.with_name(first_file.name + SEQUENCE_MARK)


def _is_dicom(path: Path) -> bool:
    try:
        return input_format(path) is DICOM
    except InputError:
        return path.suffix.lower() == ".dcm"


def _is_image(path: Path) -> bool:
    """By name, so that an empty or damaged frame is reported rather than skipped."""
    return path.suffix.lower() in images.SUFFIXES


def _stack(path: Path) -> FoundRun | None:
    try:
        kind = input_format(path)
        if not kind.holds_stack(path):
            return None
        provenance = kind.read_provenance(path)
    except InputError:
        return None
    is_result = provenance is not None and provenance.role != "original"
    return FoundRun(path, partial(read_file, path), is_result=is_result, files=[path])


def read_chosen(paths: Sequence[Path]) -> Run:
    """Open these pictures as one run, with the gaps in their numbers if they are numbered alike."""
    found = sequences.find_sequences(paths)
    if len(found) == 1 and len(found[0]) == len(paths):
        return _read_numbered(found[0])
    return images.read_sequence(paths)


def _read_numbered(numbered: sequences.Numbered) -> Run:
    paths = sequences.without_copies(numbered.values())
    varying = [column for column in zip(*numbered, strict=True) if len(set(column)) > 1]
    numbers = varying[0] if len(varying) == 1 else ()
    notes = sequences.gap_notes(numbers)
    if copies := sum(map(len, numbered.values())) - len(paths):
        notes += (f"Identical copies of frames were skipped: {copies}.",)
    return replace(_read_images(paths, notes), frame_places=sequences.frame_places(numbers))


def _read_images(paths: Sequence[Path], notes: tuple[str, ...]) -> Run:
    return replace(images.read_sequence(paths), notes=notes)
