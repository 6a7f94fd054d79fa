"""Work saved in the user's data folder.

A run's revisions lie in a folder named by the fingerprint of the file that was worked on first.
Links lead there from its pixels, so that an anonymised copy finds the same work.
"""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from napari_xa_layers.annotation.annotation_file import AnnotationFile, another_runs
from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.misread_frames import was_misread
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.files import atomic_file
from napari_xa_layers.core.run import Run

HOME_VARIABLE = "XA_LAYERS_HOME"
#: This many latest revisions are kept, and the final one of this many latest windows.
KEPT_REVISIONS = 5
_LOCK_WAIT_S = 10


def home_folder() -> Path:
    return Path(
        os.environ.get(HOME_VARIABLE) or user_data_path("napari-xa-layers", appauthor=False)
    )


def write_private(path: Path, text: str) -> None:
    """Write a small file of the data folder, for its owner's eyes alone."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with atomic_file(path, overwrite=True, private=True) as partial:
        partial.write_text(text, "utf-8")


@dataclass(frozen=True)
class SavedWork:
    annotations: Annotations
    #: Why a later revision was passed over, if one was.
    note: str | None = None


class Store:
    """One program's access to a run's revisions. A revision is never written to again."""

    def __init__(self, run: Run) -> None:
        self._run, self._empty = run, Annotations.empty(run)
        self._writer = secrets.token_hex(4)
        self._known: tuple[Path, Annotations] | None = None
        self._links = [home_folder() / "links" / k for k in (run.fingerprint, run.pixel_digest)]
        self._own_folder = self.folder = home_folder() / "annotations" / run.fingerprint
        self._follow_links()

    def revisions(self) -> list[Path]:
        """The kept revisions, newest first."""
        return sorted(self.folder.glob(f"{'[0-9]' * 8}-*.json"), reverse=True)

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
        problem = None
        for path in self.revisions():
            try:
                if self._known is None or self._known[0] != path:
                    self._known = path, self.read(path)
            except (InputError, OSError) as error:
                problem = problem or explain(error)
            else:
                note = problem and f"An earlier revision of the saved work was used. {problem}"
                return SavedWork(self._known[1], note)
        return SavedWork(self._empty, problem and f"The saved work could not be read. {problem}")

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
            self._known = path, merged
            self._prune([path, *revisions])
        self._make_links()
        return merged, saved

    def _follow_links(self) -> None:
        """The file's own work comes first. Without any, that of the same pixels serves."""
        for folder in (self._own_folder, *filter(None, map(_linked_folder, self._links))):
            self.folder = folder
            if self.load() != SavedWork(self._empty):
                self._make_links()
                return
        self.folder = self._own_folder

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


def _linked_folder(link: Path) -> Path | None:
    with suppress(OSError, ValueError):
        folder = home_folder() / "annotations" / (name := link.read_text("ascii"))
        if re.fullmatch("[0-9a-f]{64}", name) and folder.is_dir():
            return folder
    return None
