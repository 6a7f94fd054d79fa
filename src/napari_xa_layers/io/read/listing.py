"""Everything in a folder that the user would count as a run, so that none goes missing unsaid."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io import sequences
from napari_xa_layers.io.archives import ArchivePath, located
from napari_xa_layers.io.dicom.header import read_header
from napari_xa_layers.io.dicom.reader import class_names, declares_image
from napari_xa_layers.io.dicom.series import OTHER_MODALITIES
from napari_xa_layers.io.read import folders
from napari_xa_layers.io.read.formats import DICOM, input_format
from napari_xa_layers.io.read.runs import find_runs
from napari_xa_layers.io.sources import SourceFile

_RUN_SUFFIXES = (".avi", ".dcm", ".dicom", ".ima", ".mp4", ".npy", ".npz", ".tif", ".tiff")
#: How DICOM files without a suffix are named: IM0001, 0A3F29, or by their UID.
_DISC_NAME = re.compile(r"[a-z_]{0,8}\.?[0-9][0-9a-f._]*", re.I)
_ARCHIVES = (".7z", ".iso", ".rar", ".tar", ".tar.gz", ".tgz", ".zip")
_OTHER_FILMS = (".m4v", ".mkv", ".mov", ".mpeg", ".mpg", ".webm", ".wmv")
_PACKED = "It is an archive that cannot be read where it lies; unpack it first."
_OTHER_FILM = "It is a film in a format that is not read; export it as AVI or MP4."
_ASIDE = "It lies among masks, or is a film on a DICOM disc. If it is a run, name it by itself."


@dataclass
class Contents:
    #: The runs, and then what is damaged. Opening that says what is wrong.
    paths: list[Path] = field(default_factory=list)
    #: What else may be a run, and why it is not taken for one.
    passed_over: dict[Path, str] = field(default_factory=dict)


def list_runs(root: Path, not_in: Sequence[Path] = ()) -> list[Path]:
    """Return a folder's runs, damaged ones too, less those in the given subfolders."""
    return list_contents(root, not_in).paths


def list_contents(root: Path, not_in: Sequence[Path] = ()) -> Contents:
    """As `list_runs`, with whatever else may be a run."""
    found = (
        _Search(root).contents if (root := located(root)).is_dir() else Contents(find_runs(root))
    )
    others = [path.resolve() for path in not_in if root.resolve() in path.resolve().parents]

    def is_wanted(path: Path) -> bool:
        return not any(map(Path(os.path.realpath(path)).is_relative_to, others))

    passed_over = {path: why for path, why in found.passed_over.items() if is_wanted(path)}
    if not (paths := list(filter(is_wanted, found.paths))):
        why = next((f" One file may be or hold one. {why}" for why in passed_over.values()), "")
        raise InputError(f"The folder holds no runs.{why}")
    return Contents(paths, passed_over)


class _Search:
    """Finds the runs of a tree, and then judges each file that belongs to none."""

    def __init__(self, root: Path) -> None:
        self.contents = Contents()
        self._taken, self._with_runs, self._seen = set[Path](), set[Path](), set[str]()
        found = [run for runs in folders.walk(root) for run in runs]
        self._take(found, [run for run in found if not run.is_result] or found)
        self._look_into(root, is_on_disc=False, is_among_masks=False)

    def _take(self, found: Sequence[folders.FoundRun], runs: Sequence[folders.FoundRun]) -> None:
        self.contents.paths += [run.path for run in runs]
        self._taken.update(file for run in found for file in (run.path, *run.files))
        self._with_runs.update(path for run in found for path in (run.path, *run.path.parents))

    def _look_into(self, folder: Path, *, is_on_disc: bool, is_among_masks: bool) -> None:
        if (real := os.path.realpath(folder)) in self._seen:
            return
        self._seen.add(real)
        try:
            files, subfolders = folders.entries(folder)
            names = {sub.name.lower() for sub in subfolders}
            needs_run = not names.isdisjoint((folders.FRAMES_FOLDER, "centrelines"))
        except InputError:
            files, subfolders, needs_run = [], [], True
        if needs_run and folder not in self._with_runs and not is_among_masks:
            self.contents.paths.append(folder)
            return
        is_on_disc = is_on_disc or any(file.name.upper() == "DICOMDIR" for file in files)
        for file in files:
            if (archive := _as_archive(file)) is None:
                if file not in self._taken:
                    self._judge(file, is_among_masks=is_among_masks)
            elif not (is_among_masks or archive.lies_unpacked()):
                self._take_archive(archive, only_dicom=is_on_disc)
                subfolders.append(archive)
        for sub in subfolders:
            if sub.name.lower() not in folders.SKIPPED_FOLDERS and not sub.name.startswith("__"):
                are_masks = is_among_masks or sequences.names_masks(sub.name)
                self._look_into(sub, is_on_disc=is_on_disc, is_among_masks=are_masks)

    def _take_archive(self, archive: Path, *, only_dicom: bool) -> None:
        """`find_runs` passes over one on a disc, or beside a folder of its name."""
        if archive not in self._with_runs:
            with suppress(InputError):  # looking into it then lists it as damaged
                found = [run for runs in folders.walk(archive, only_dicom) for run in runs]
                self._take(found, [run for run in found if not run.is_result])

    def _judge(self, file: Path, *, is_among_masks: bool) -> None:
        name, passed_over = file.name.lower(), self.contents.passed_over
        try:
            if (kind := input_format(file)) is DICOM:
                may_be_run = name != "dicomdir" and _is_angiogram(file)
            else:
                is_named = name.endswith((*_RUN_SUFFIXES, *_OTHER_FILMS))
                may_be_run = not is_among_masks and is_named and kind.holds_stack(file)
        except InputError:
            if is_among_masks:
                return
            if name.endswith((*_ARCHIVES, *_OTHER_FILMS)):
                passed_over[file] = _PACKED if name.endswith(_ARCHIVES) else _OTHER_FILM
            elif name.endswith(_RUN_SUFFIXES) or _DISC_NAME.fullmatch(name) or _is_dicom(file):
                self.contents.paths.append(file)
        else:
            passed_over |= {file: _ASIDE} if may_be_run else {}


def _as_archive(file: Path) -> ArchivePath | None:
    """Office documents are zip archives too, but have their own suffixes."""
    if isinstance(file, ArchivePath) or file.suffix.lower() not in (".zip", ""):
        return None
    return path if isinstance(path := located(file), ArchivePath) else None


def _is_dicom(file: Path) -> bool:
    with suppress(InputError):
        return input_format(file) is DICOM
    return False


def _is_angiogram(file: Path) -> bool:
    """False for a report, an index or another modality. What has lost its pixels raises."""
    header = read_header(SourceFile(file))
    tags, modality = header.tags, header.tags.text("Modality")
    if header.pixel_offset is not None:
        return modality not in OTHER_MODALITIES
    if modality in ("", "XA", "RF") and (declares_image(tags) or not class_names(tags)):
        raise InputError("The DICOM file has no pixel data.")
    return False
