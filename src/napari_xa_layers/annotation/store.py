"""Work saved in the user's data folder.

A run's revisions lie in a folder named by the fingerprint of the file that was worked on first.
Links lead there from its pixels, so that an anonymised copy finds the same work. A blank run may
be any patient's, so it starts from a copy of that work, without what was said of the patient.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from napari_xa_layers.annotation.annotation_file import AnnotationFile, another_runs
from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.misread_frames import was_misread
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.core.data_folder import home_folder, write_private
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.run import Run

#: This many latest revisions are kept, and the final one of this many latest windows.
KEPT_REVISIONS = 5
_LOCK_WAIT_S = 10
_PLACE_FILE = "place"
#: A revision names its run near its start.
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class SavedWork:
    annotations: Annotations
    #: Why a later revision was passed over, if one was.
    note: str | None = None


class Store:
    """One program's access to a run's revisions. A revision is never written to again."""

    def __init__(self, run: Run) -> None:
        self._run, self._empty = run, Annotations.empty(run)
        #: The work before the first revision.
        self._start = self._empty
        self._writer = secrets.token_hex(4)
        self._known: tuple[Path, Annotations] | None = None
        #: The newest revision at that time, if there was any.
        self.last_seen: list[Path] = []
        self._links = [home_folder() / "links" / k for k in (run.fingerprint, run.pixel_digest)]
        self._place = _place_of(run)
        self._follow_links()

    def revisions(self) -> list[Path]:
        """The kept revisions, newest first."""
        return revisions_in(self.folder)

    @property
    def has_news(self) -> bool:
        """Whether another program has saved since this one last loaded or saved."""
        return self.revisions()[:1] != self.last_seen

    def dated_revisions(self) -> list[tuple[Path, float]]:
        """The kept revisions with their times, in seconds since 1970."""
        dated = []
        for path in self.revisions():
            with suppress(FileNotFoundError):  # a save has just pruned it
                dated.append((path, path.stat().st_mtime))
        return dated

    def files(self) -> Iterator[AnnotationFile]:
        """The revisions that can be read, newest first."""
        for path in self.revisions():
            with suppress(InputError, OSError):
                yield AnnotationFile.read(path)

    def read(self, path: Path) -> Annotations:
        """Read a revision or a file that the user saved, refusing one of another run."""
        run, file = self._run, AnnotationFile.read(path)
        work = file.as_written
        is_own = work.run_fingerprint in (run.fingerprint, self.folder.name)
        if not (is_own or work.run_pixel_digest == run.pixel_digest or path.parent == self.folder):
            raise another_runs(run)
        may_be_unturned = file.version == 2 and was_misread(run) and path.parent == self.folder
        earlier = self.files() if may_be_unturned else ()
        return file.for_run(run, next((old for old in earlier if old.version == 1), None))

    def load(self) -> SavedWork:
        """Return the newest revision that can be read, or empty annotations."""
        problem, revisions = None, self.revisions()
        self.last_seen = revisions[:1]
        for path in revisions:
            try:
                if self._known is None or self._known[0] != path:
                    self._known = path, self.read(path)
            except (InputError, OSError) as error:
                problem = problem or explain(error)
            else:
                note = problem and f"An earlier revision of the saved work was used. {problem}"
                return SavedWork(self._known[1], note)
        return SavedWork(self._start, problem and f"The saved work could not be read. {problem}")

    def save(self, base: Annotations, mine: Annotations) -> tuple[Annotations, Annotations | None]:
        """Add the changes from `base` to `mine` to what is saved.

        Return the result, and what was saved before, if anything.
        """
        if not self.revisions():  # a copy of the run may have been worked on meanwhile
            self._follow_links()
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.parent.chmod(0o700)
        with FileLock(self.folder / "lock", timeout=_LOCK_WAIT_S):
            saved: Annotations | None = self.load().annotations
            # If the revisions were deleted meanwhile, this window's work is all there is.
            saved = None if saved == self._empty else saved
            merged = merge(base, mine, saved) if saved else mine
            revisions = self.revisions()
            number = int(revisions[0].name[:8]) + 1 if revisions else 1
            path = self.folder / f"{number:08d}-{self._writer}.json"
            merged.save(path, private=True)
            self._known, self.last_seen = (path, merged), [path]
            self._prune([path, *revisions])
            if self._place:
                write_private(self.folder / _PLACE_FILE, self._place)
        self._make_links()
        return merged, saved

    def _follow_links(self) -> None:
        """The file's own work comes first. Without any, that of the same pixels serves."""
        own = _own_folder(self._run, self._place)
        for folder in (own, *filter(None, map(_linked_folder, self._links))):
            self.folder = folder
            if (saved := self.load()) == SavedWork(self._start):
                continue
            if folder == own or self._run.copy_key == self._run.pixel_digest:
                self._make_links()
                return
            if self._start is self._empty:
                self._start = saved.annotations.but(study_id="", phase="", verdicts=())
        self.folder = own
        self.last_seen = self.revisions()[:1]

    def _make_links(self) -> None:
        """The fingerprint's link holds even if a new decoder gives slightly different pixels."""
        for link in self._links:
            if link.name != self.folder.name and not _linked_folder(link):
                with suppress(OSError):  # the work itself is found without
                    write_private(link, self.folder.name)

    def _prune(self, revisions: list[Path]) -> None:
        last_of_writer: dict[str, Path] = {}
        for path in revisions:
            last_of_writer.setdefault(path.stem[9:], path)
        kept = list(last_of_writer.values())[:KEPT_REVISIONS]
        for path in set(revisions[KEPT_REVISIONS:]) - set(kept):
            # What cannot be read may be the work of a newer release.
            with suppress(InputError, OSError):
                if path.stem[9:] == self._writer or self.read(path):
                    path.unlink()


def may_have_work(run: Run) -> bool:
    """False if all saved work is plainly that of runs of other lengths.

    That spares reading all the pixels, by which the work on a copy of this run would be found.
    """
    for path in (home_folder() / "annotations").glob("*/*.json"):
        shape = None
        with suppress(OSError), path.open("rb") as file:
            shape = re.search(rb'"run_shape":\[([\d,]+)\]', file.read(_HEAD_BYTES))
        # Release 0.1.0 took the wrong axis of some arrays for that of the frames.
        is_alike = not shape or b"%d" % run.frame_count in shape[1].split(b",")
        if is_alike or path.parent.name == run.fingerprint:
            return True
    return False


def revisions_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{'[0-9]' * 8}-*.json"), reverse=True)


def _place_of(run: Run) -> str:
    """A blank file that names nobody can be on many discs. Only where it lies tells whose it is."""
    if run.path is None or run.patient_key or run.copy_key == run.pixel_digest:
        return ""
    return hashlib.sha256(run.fingerprint.encode() + os.fsencode(run.path)).hexdigest()


def _own_folder(run: Run, place: str) -> Path:
    folder = home_folder() / "annotations" / run.fingerprint
    with suppress(OSError, ValueError):
        if place and (folder / _PLACE_FILE).read_text("ascii") != place:
            return folder.with_name(place)
    return folder


def _linked_folder(link: Path) -> Path | None:
    with suppress(OSError, ValueError):
        folder = home_folder() / "annotations" / (name := link.read_text("ascii"))
        if re.fullmatch("[0-9a-f]{64}", name) and folder.is_dir():
            return folder
    return None
