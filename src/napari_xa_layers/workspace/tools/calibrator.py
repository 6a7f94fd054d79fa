"""Setting the pixel spacing: on the catheter, on a line of known length, or by typing it."""

from functools import partial

import numpy as np

from napari_xa_layers.core.calibration import Calibration
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.vessels.calibration.known_size import Gauge, doubt_about
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.tools.two_clicks import TwoClicks

#: A typed spacing is asked about only where it looks like a slip of the decimal point.
_TYPING_SLIP_RATIO = 6.0


class Calibrator:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        #: French for a catheter, and millimetres for a line, by whether it is a catheter.
        self._sizes = {True: 6.0, False: 10.0}
        self.on_catheter = TwoClicks(
            desk,
            ("Click just to one side of a stretch of catheter.", "Click just to its other side."),
            self._fit_catheter,
        )
        self.on_line = TwoClicks(
            desk,
            ("Click one end of the line.", "Click the other end of the line."),
            self._take_line,
        )
        desk.work_changed.connect(self._follow_gauge)

    @property
    def gauge(self) -> Gauge | None:
        """What the current spacing was measured on, if anything."""
        return self._desk.current.annotations.gauge if self._desk.current else None

    def size(self, *, is_catheter: bool) -> float:
        return self._sizes[is_catheter]

    def resize(self, size: float, *, is_catheter: bool) -> None:
        """Set the size for the next calibration or, if none is begun, correct the last one."""
        self._sizes[is_catheter] = size
        is_begun = self._desk.tool in (self.on_catheter, self.on_line)
        if (gauge := self.gauge) and gauge.is_catheter == is_catheter and not is_begun:
            self._apply(gauge.model_copy(update={"size": size}))
        self._desk.tool_changed.emit()

    def type_spacing(self, typed: Calibration) -> None:
        if self.is_meant(typed):
            self._desk.require_current().calibrate(typed)

    def is_meant(self, typed: Calibration) -> bool:
        """Ask the user about a typed spacing that is unlikely for the current run."""
        run = self._desk.require_current().case.run_as_read
        return self._is_wanted(doubt_about(run, typed, _TYPING_SLIP_RATIO))

    def find_catheter(self) -> None:
        run, french = self._desk.require_current().run, self._sizes[True]

        def find(progress: Progress) -> Gauge | InputError:
            try:
                return Gauge.on_found_catheter(run, french, progress)
            except InputError as error:
                return error

        self._desk.put_tool_away()
        self._desk.edits.compute(find, self._take_found, "Looking for the catheter…")

    def _take_found(self, found: Gauge | InputError) -> None:
        if isinstance(found, InputError):
            self._desk.use(self.on_catheter)  # the message asks for two clicks
            raise found
        self._desk.go_to_frame(found.frame)  # the edges are drawn there, and must be checked
        self._desk.look_wanted.emit(np.vstack(found.edges))
        self._apply(found)

    def _fit_catheter(self, index: int, clicks: Array) -> None:
        run = self._desk.require_current().run
        fit = partial(Gauge.on_catheter, run, index, clicks, self._sizes[True])
        self._desk.edits.compute(fit, self._apply, "Fitting the catheter…")

    def _take_line(self, index: int, ends: Array) -> None:
        size = self._sizes[False]
        self._apply(Gauge(frame=index, ends=ends.tolist(), is_catheter=False, size=size))

    def _apply(self, gauge: Gauge) -> None:
        opened = self._desk.require_current()
        calibration = gauge.calibration(opened.run)
        if not self._is_wanted(doubt_about(opened.case.run_as_read, calibration)):
            self._follow_gauge()
            return
        if self._desk.tool in (self.on_catheter, self.on_line):
            self._desk.put_tool_away()
        opened.calibrate(calibration, gauge)
        advice = "Correct the length"
        if gauge.is_catheter:
            advice = "Check the blue edges, and correct the French size"
        self._desk.say(f"Spacing: {calibration.describe()}. {advice} if it is wrong.")

    def _is_wanted(self, doubt: str | None) -> bool:
        if doubt and not self._desk.confirm(f"{doubt} Use it all the same?"):
            self._desk.say("The calibration was not changed.")
            return False
        return True

    def _follow_gauge(self) -> None:
        if gauge := self.gauge:
            self._sizes[gauge.is_catheter] = gauge.size
