"""One run in the list of views, whether it is open or not."""

from dataclasses import dataclass
from pathlib import Path

from napari_xa_layers.annotation import Annotations, Case, open_case
from napari_xa_layers.annotation.store import Store
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.measurement.patient.view_findings import ViewFindings
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel
from napari_xa_layers.workspace.listing import Listing
from napari_xa_layers.workspace.open_case import OpenCase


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
    #: Why it cannot be read.
    problem: str = ""
    listing: Listing | None = None
    saved_work: Annotations | None = None
    #: The findings, and the work that they are of.
    findings: tuple[ViewFindings, Annotations] | None = None

    @property
    def work(self) -> Annotations | None:
        return self.opened.annotations if self.opened else self.saved_work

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
            return "damaged"
        if self.awaits_review:
            return "proposals"
        if self.is_measured:
            return "✓ measured"
        return "searched" if self.work and self.work.lesion_search else ""

    def case(self, model: FinderModel | None) -> Case:
        """Return its case. For a run that is not open this reads the file, so it takes a job."""
        if opened := self.opened:
            return opened.case
        assert self.path is not None
        case = open_case(self.path, model=model)
        if self.saved_work and self.saved_work.run_fingerprint != case.run.fingerprint:
            raise InputError("Another run now lies at this place; open the folder again.")
        return case


def save_change(case: Case, after: Annotations) -> Annotations:
    """Save a change to a case that is not open, and return its work as it is saved."""
    if after == case.annotations:
        return after
    return Store(case.run_as_read).save(case.annotations, after)[0]
