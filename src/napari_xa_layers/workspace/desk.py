"""What one viewer works on: a case, a frame, a tool, and the edits that wait their turn."""

import logging
from collections.abc import Callable
from pathlib import Path

import scipy.signal  # noqa: F401  (or the first trace would wait half a second for it)
from psygnal import Signal

from napari_xa_layers.annotation import Annotations, Case
from napari_xa_layers.core.errors import InputError, explain
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.vessels.segmentation.finder_model import FinderModel, load_model
from napari_xa_layers.workspace.jobs import Action, Jobs, Queue
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.tool import Press, Tool

#: The tool of docks that leave the mouse to napari.
NO_TOOL = Tool()


class Desk:
    """For the main thread alone. `post` has that thread make a call; `confirm` asks the user."""

    #: Another case is current, or none.
    case_switched = Signal()
    #: As above, or the current run's calibration, rate, polarity or covers changed.
    current_changed = Signal()
    #: As above, or the current case's annotations changed.
    work_changed = Signal()
    frame_changed = Signal()
    #: Another tool is active, or the active one has something new to show.
    tool_changed = Signal()
    message_changed = Signal()
    #: The user must see these (n, 2) pixels of the frame; with None, the whole frame.
    look_wanted = Signal(object)

    def __init__(self, post: Callable[[Action], object], confirm: Callable[[str], bool]) -> None:
        self.jobs = Jobs(post, self.complain)
        self.edits = Queue(self.jobs)
        self.confirm = confirm
        self.message, self.is_complaint = "", False
        #: The active tool, and the one that takes over when that is put away.
        self.tool = self.home_tool = NO_TOOL
        #: The user's own vessel finder, for every case.
        self.model: FinderModel | None = None
        self._followed: OpenCase | None = None
        self._frame_index = 0

    @property
    def current(self) -> OpenCase | None:
        return self._followed

    @property
    def frame_index(self) -> int:
        return self._frame_index

    def require_current(self) -> OpenCase:
        if self.current is None:
            raise InputError("Open a run first.")
        return self.current

    def follow(self, opened: OpenCase | None) -> None:
        """Make a case the current one, or tell that its run has changed."""
        if opened:
            opened.use_model(self.model)
        if opened is not (earlier := self._followed):
            if earlier:
                earlier.changed.disconnect(self._announce_work)
            if opened:
                opened.changed.connect(self._announce_work)
            self._followed = opened
            self.edits.clear()
            self.put_tool_away()
            self.say("")
            self.case_switched.emit()
        self.current_changed.emit()
        self.work_changed.emit()

    def use_model(self, path: Path | None) -> None:
        """From within a queued action: find vessels with an ONNX file, or with None with ours."""

        def adopt(model: FinderModel) -> None:
            self.model = model if path else None
            self.follow(self.current)
            self.say(f"Vessels are now found with the {model.name.split()[0]} model.")

        self.edits.compute(lambda _: load_model(path), adopt)

    def go_to_frame(self, index: int) -> None:
        self._frame_index = index
        self.frame_changed.emit()

    def use(self, tool: Tool) -> None:
        earlier, self.tool = self.tool, tool
        earlier.stop()
        tool.start()
        self.tool_changed.emit()

    def put_tool_away(self) -> None:
        self.use(self.home_tool)

    def set_home_tool(self, tool: Tool) -> None:
        """No tool stays armed when the user goes to another dock."""
        self.home_tool = tool
        self.put_tool_away()

    def click(self, press: Press) -> None:
        """Clicks wait their turn, and go to the tool that is active by then."""
        self.queue(lambda: self.tool.click(press))

    def queue(self, action: Action) -> None:
        """Line up one of the user's actions. The last message goes when it starts."""
        self.edits.add(self.guarded(action))

    def queued(self, action: Action) -> Callable[..., None]:
        """Wrap a user's action for a button or a key, so that it waits for earlier edits."""
        return lambda *_signal_arguments: self.queue(action)

    def guarded(self, action: Action) -> Callable[..., None]:
        """Wrap a user's action that need not wait. Bad input is explained."""

        def act(*_signal_arguments: object) -> None:
            self.say("")
            self.jobs.attempt(action)

        return act

    def edit(
        self,
        change: Callable[[Case, Progress], Annotations],
        on_done: Action = lambda: None,
        caption: str = "",
    ) -> None:
        """From within a queued action: work out a change in the background, and make it."""
        opened = self.require_current()
        start = opened.case

        def apply(after: Annotations) -> None:
            opened.edit(after, start.annotations)
            on_done()

        self.edits.compute(lambda progress: change(start, progress), apply, caption)

    def undo(self) -> None:
        if self.tool.first_clicks(self.frame_index):
            self.use(self.tool)
        else:
            self._step(undo=True)

    def redo(self) -> None:
        self._step(undo=False)

    def say(self, text: str, *, is_complaint: bool = False) -> None:
        if (text, is_complaint) != (self.message, self.is_complaint):
            self.message, self.is_complaint = text, is_complaint
            self.message_changed.emit()

    def complain(self, error: Exception) -> None:
        if not isinstance(error, InputError | OSError | MemoryError):
            logging.getLogger("napari-xa-layers").error("An action failed.", exc_info=error)
        self.say(explain(error), is_complaint=True)

    def _step(self, *, undo: bool) -> None:
        """Say what changes, and go to where it is."""
        opened = self.require_current()
        words, frames = opened.next_change(undo=undo)
        (opened.undo if undo else opened.redo)()
        if frames and self.frame_index not in frames:
            self.go_to_frame(frames[0])
        self.say(f"{'Undid' if undo else 'Redid'} {words}.")

    def _announce_work(self) -> None:
        self.work_changed.emit()
