"""Saving annotations as they change, without making the window wait for the disk."""

import threading

from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.model import Annotations
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.core.errors import explain


class Autosave:
    """Writes the latest annotations on a thread that lives only while there is some to write."""

    def __init__(self, store: Store, loaded: Annotations) -> None:
        self._store = store
        #: This window's annotations when they were last saved, and what the disk then held.
        self._base = self._on_disk = loaded
        self._met_others = False
        self._waiting: Annotations | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        #: Why the last save failed, if it did. The next one includes what it missed.
        self.problem: str | None = None

    def submit(self, annotations: Annotations) -> None:
        with self._lock:
            self._waiting = annotations
            if self._thread is None:
                # Not a daemon, so that quitting waits for it.
                self._thread = threading.Thread(
                    target=self._write, name="xa-layers-autosave", daemon=False
                )
                self._thread.start()

    def look_for_news(self, annotations: Annotations) -> None:
        """Have what another window has saved read, for `with_work_of_others`."""
        if not (self._thread or self.problem) and self._store.has_news:
            self.submit(annotations)

    def wait(self) -> None:
        if thread := self._thread:
            thread.join()

    def with_work_of_others(self, annotations: Annotations) -> Annotations | None:
        """Return the annotations with what saving found from another window, if anything."""
        with self._lock:
            if self._thread or not self._met_others:
                return None
            self._met_others = False
            base, self._base = self._base, self._on_disk
            return merge(base, annotations, self._on_disk)

    def _write(self) -> None:
        while True:
            with self._lock:
                annotations, self._waiting = self._waiting, None
                if annotations is None:
                    self._thread = None
                    return
            try:
                saved, found = self._exchange(annotations)
            except Exception as error:  # whatever it is, the user must hear that nothing was saved
                self.problem = explain(error)
            else:
                self._met_others |= found not in (None, self._on_disk)
                self._base, self._on_disk, self.problem = annotations, saved, None

    def _exchange(self, annotations: Annotations) -> tuple[Annotations, Annotations | None]:
        """With nothing to add, only read; or two windows would answer each other's revisions."""
        if annotations == self._base and self._store.revisions():
            saved = self._store.load()
            found = self._on_disk if saved.note else saved.annotations
            return found, found
        return self._store.save(self._base, annotations)
