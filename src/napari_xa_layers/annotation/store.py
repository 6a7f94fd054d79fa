"""Work saved in the user's data folder, under the fingerprint of the run's stored bytes."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.run import Run

HOME_VARIABLE = "XA_LAYERS_HOME"
#: This many latest revisions are kept, and the final one of this many latest windows.
KEPT_REVISIONS = 5
_LOCK_WAIT_S = 10


def saved_work_folder() -> Path:
    home = os.environ.get(HOME_VARIABLE) or user_data_path("napari-xa-layers", appauthor=False)
    return Path(home) / "annotations"


@dataclass(frozen=True)
class SavedWork:
    annotations: Annotations
    #: Why a later revision was passed over, if one was.
    note: str | None = None


class Store:
    """One window's access to a run's revisions. A revision is never written to again."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._writer = secrets.token_hex(4)
        self._known: tuple[Path, Annotations] | None = None
        self.folder = saved_work_folder() / run.fingerprint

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

    def load(self) -> SavedWork:
        """Return the newest revision that can be read, or empty annotations."""
        problem = None
        for path in self.revisions():
            try:
                if self._known is None or self._known[0] != path:
                    self._known = path, Annotations.load(path, self._run)
            except (InputError, OSError) as error:
                problem = problem or explain(error)
            else:
                note = problem and f"An earlier revision of the saved work was used. {problem}"
                return SavedWork(self._known[1], note)
        note = problem and f"The saved work could not be read. {problem}"
        return SavedWork(Annotations.empty(self._run), note)

    def save(self, base: Annotations, mine: Annotations) -> tuple[Annotations, bool]:
        """Add the changes from `base` to `mine` to what is saved.

        Return the result, and whether another window has saved since this one last looked.
        """
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.parent.chmod(0o700)
        with FileLock(self.folder / "lock", timeout=_LOCK_WAIT_S):
            empty = Annotations.empty(self._run)
            last_seen = self._known[1] if self._known else empty
            saved = self.load().annotations
            # If the revisions were deleted meanwhile, this window's work is all there is.
            merged = mine if saved == empty else merge(base, mine, saved)
            revisions = self.revisions()
            number = int(revisions[0].name[:8]) + 1 if revisions else 1
            path = self.folder / f"{number:08d}-{self._writer}.json"
            merged.save(path, private=True)
            self._known = path, merged
            _prune([path, *revisions])
        return merged, saved not in (last_seen, empty)


def _prune(revisions: list[Path]) -> None:
    last_of_writer: dict[str, Path] = {}
    for path in revisions:
        last_of_writer.setdefault(path.stem[9:], path)
    kept = list(last_of_writer.values())[:KEPT_REVISIONS]
    for path in revisions[KEPT_REVISIONS:]:
        if path not in kept:
            path.unlink(missing_ok=True)


def load_saved_work(run: Run) -> tuple[Run, Annotations]:
    """Return the run with what the dock saved of it, and the annotations themselves."""
    saved = Store(run).load()
    annotations, run = saved.annotations, saved.annotations.applied_to(run)
    return (replace(run, notes=(*run.notes, saved.note)) if saved.note else run), annotations


def with_saved_work(run: Run) -> Run:
    """Return the run with the calibration, frame rate and polarity that the dock saved."""
    return load_saved_work(run)[0]
