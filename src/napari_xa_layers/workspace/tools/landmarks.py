"""Placing and correcting the landmarks that one of the user's own layers follows."""

from functools import partial
from pathlib import Path

import numpy as np

from napari_xa_layers.annotation import Annotations, Case, motion_editing
from napari_xa_layers.core.frames import Array
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.separation.motion.guides import MotionGuide, SavedLandmark
from napari_xa_layers.separation.motion.landmarks import track_landmark
from napari_xa_layers.separation.motion.storage import load_motions
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.tool import Drop, Press, Tool


class LandmarkTool(Tool):
    hint = (
        "Click edges that move together, such as the diaphragm. In any frame, drag a landmark to "
        "where it belongs; a right click removes it."
    )

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._guide_id = ""

    @property
    def guides(self) -> tuple[MotionGuide, ...]:
        return self._desk.current.annotations.motion_guides if self._desk.current else ()

    @property
    def guide(self) -> MotionGuide | None:
        """The chosen layer, or else the last."""
        chosen = (guide for guide in self.guides if guide.id == self._guide_id)
        return next(chosen, self.guides[-1] if self.guides else None)

    def choose(self, position: int) -> None:
        self._guide_id = self.guides[position].id
        self._desk.tool_changed.emit()

    def add_guide(self) -> None:
        opened = self._desk.require_current()
        opened.edit(motion_editing.with_guide_added(opened.annotations))
        self.choose(-1)
        self._desk.use(self)

    def remove_guide(self) -> None:
        if guide := self.guide:
            opened = self._desk.require_current()
            self._desk.put_tool_away()
            opened.edit(motion_editing.with_guide_removed(opened.annotations, guide.id))

    def load(self, path: Path) -> None:
        self._desk.put_tool_away()
        self._desk.edit(
            lambda case, _: motion_editing.with_motions_loaded(
                case.annotations, load_motions(path, case.run)
            ),
            partial(self._desk.say, "The motions are loaded; press Subtract to use them."),
            "Loading the motions…",
        )

    def click(self, press: Press) -> None:
        if (guide := self.guide) is None or guide.loaded:
            return
        if (near := self._near(press)) and not press.is_left:
            opened = self._desk.require_current()
            opened.edit(motion_editing.with_landmark(opened.annotations, guide.id, near.id, None))
        elif press.is_left and not near:
            self._pin(guide.id, motion_editing.new_id(), press.index, press.point)

    def grab(self, press: Press) -> Drop | None:
        guide, near = self.guide, self._near(press)
        return partial(self._pin, guide.id, near.id, press.index) if guide and near else None

    def _near(self, press: Press) -> SavedLandmark | None:
        for landmark in self.guide.landmarks if self.guide else ():
            if np.hypot(*(press.point - landmark.track_px[press.index])) <= press.reach_px:
                return landmark
        return None

    def _pin(self, guide_id: str, landmark_id: str, index: int, point: Array) -> None:
        def track(case: Case, progress: Progress) -> Annotations:
            work = case.annotations
            known = (x for g in work.motion_guides for x in g.landmarks if x.id == landmark_id)
            pins = dict(old.landmark.pins) if (old := next(known, None)) else {}
            pins[index] = float(point[0]), float(point[1])
            saved = SavedLandmark.of(landmark_id, track_landmark(case.run, pins, progress))
            return motion_editing.with_landmark(work, guide_id, landmark_id, saved)

        self._desk.edit(track, caption="Tracking the landmark…")
