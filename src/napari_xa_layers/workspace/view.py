"""One run in the list of views, whether it is open or not."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.annotation.store import Store, revisions_in
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.patients import Identity
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_run
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel
from napari_xa_layers.workspace.listing import Listing
from napari_xa_layers.workspace.open_case import OpenCase


class OnDisk(NamedTuple):
    """The work on a run that is not open, and the revision that it was read from."""

    work: Annotations
    copy_key: str
    folder: Path
    newest: list[Path]

    @classmethod
    def read(cls, run: Run) -> Self:
        store = Store(run)
        return cls(store.load().annotations, run.copy_key, store.folder, store.last_seen)

    @classmethod
    def left_by(cls, closed: OpenCase) -> Self:
        """It has no revision, so it gives way to what the disk holds at the next look."""
        return cls(closed.annotations, closed.identity.copy_key, closed.store.folder, [])

    @property
    def is_stale(self) -> bool:
        return revisions_in(self.folder)[:1] != self.newest


@dataclass(eq=False)
class View:
    """What is known of it grows in the background: its listing, its work, and its findings."""

    #: For the screen only.
    name: str
    path: Path | None
    #: Whether it was found in a folder, and so stays in the list when it is closed.
    is_listed: bool = False
    #: A still is open only while it is on show, and may have a mask beside it.
    is_still: bool = False
    mask_path: Path | None = None
    opened: OpenCase | None = None
    #: Holds a change to a run that is not open, until that change is on the disk.
    unsaved: OpenCase | None = None
    #: Why it cannot be read.
    problem: str = ""
    listing: Listing | None = None
    saved: OnDisk | None = None
    #: The findings, and the work that they are of.
    findings: tuple[ViewFindings, Annotations] | None = None

    @property
    def in_memory(self) -> OpenCase | None:
        return self.opened or self.unsaved

    @property
    def work(self) -> Annotations | None:
        if opened := self.in_memory:
            return opened.annotations
        return self.saved.work if self.saved else None

    @property
    def identity(self) -> Identity:
        """As far as it is known yet."""
        opened, work = self.in_memory, self.work
        header = self.listing.identity if self.listing else Identity("")
        if opened:
            known = opened.identity
        else:
            known = replace(header, copy_key=self.saved.copy_key if self.saved else str(id(self)))
        return known.with_study_id(work.study_id if work else "")

    @property
    def is_measured(self) -> bool:
        frames = self.work.frames.values() if self.work else ()
        return any(frame.traces or frame.callipers or frame.flows or frame.mask for frame in frames)

    @property
    def awaits_review(self) -> bool:
        return bool(self.work and (self.work.unreviewed_frames or self.work.has_proposed_flow))

    @property
    def state(self) -> str:
        """A word for its thumbnail."""
        if self.problem:
            return "not read"
        if self.unsaved and self.unsaved.saving_problem:
            return "not saved"
        if self.awaits_review:
            return "proposals"
        if self.is_measured:
            return "✓ measured"
        return "searched" if self.work and self.work.lesion_search else ""

    def case(self, model: FinderModel | None) -> Case:
        """Return its case. For a run that is not open this reads the file, so it takes a job."""
        case = self.editable().case
        return case if case.model is model else case.with_model(model)

    def editable(self) -> OpenCase:
        """As `case`, for changing it. A run that is not open is opened out of sight."""
        return self.in_memory or OpenCase(self.read(), is_for_show=False)

    def read(self) -> Run:
        if self.path is None:
            raise InputError("The run has been closed.")
        run = read_run(self.path)
        if self.saved and self.saved.work.run_fingerprint != run.fingerprint:
            raise InputError("Another run now lies at this place; open the folder again.")
        return run
