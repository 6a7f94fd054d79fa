"""A Labels or Shapes layer of the user's as the regions for contrast. Nothing of it is saved."""

import weakref
from functools import partial
from typing import Any

from napari.layers import Labels, Layer, Shapes
from psygnal import Signal

from napari_xa_layers.annotation import Case
from napari_xa_layers.annotation.model import FrameAnnotation
from napari_xa_layers.annotation.own_marks import UNMARKED, Meaning, keys_of, painted_frames
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.plugin.viewer.layers import copy_geometry
from napari_xa_layers.plugin.viewer.placement import lacks_scale, marks_of
from napari_xa_layers.plugin.viewer.qt import present, throttled
from napari_xa_layers.plugin.viewer.run_layers import PLACEMENT, RunLayers
from napari_xa_layers.workspace.jobs import Plan, Queue

#: The frame on show follows a stroke at once, and the others after this long.
_FRAME_MS, _RUN_MS = 10, 400
_DRAWN = ("paint", "labels_update", "set_data", "edge_width")


class OwnRegions:
    #: `layer`, `keys`, the meanings or `case` changed.
    changed = Signal()

    def __init__(self, runs: RunLayers) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        #: The labels, or the shapes counted from 1, that the chosen layer has on the run.
        self.keys: set[int] = set()
        #: Why the chosen layer cannot be read, if so.
        self.problem = ""
        self._frames: dict[int, FrameAnnotation] = {}
        self._made: tuple[Case, Case] | None = None
        self._meanings: weakref.WeakKeyDictionary[Layer, dict[int, Meaning]]
        self._meanings = weakref.WeakKeyDictionary()
        self._index = 0
        self._reading = Queue(runs.jobs)
        self._read_frame_soon = throttled(partial(self._read, whole=False), _FRAME_MS)
        self._read_run_soon = throttled(partial(self._read, whole=True), _RUN_MS)
        self._read_run_at_once = throttled(partial(self._read, whole=True))
        runs.viewer.layers.events.connect(self._on_layer_event)
        runs.case_switched.connect(self._start_afresh)

    @property
    def layer(self) -> Layer | None:
        """The layer that was chosen for the current run. With None, our own marks are measured."""
        return self._runs.region_layers.get(self._runs.current)

    @property
    def case(self) -> Case:
        """The current case, with the regions that contrast is measured on."""
        case = self._runs.require_current().case
        if self.layer is None:
            return case
        if self._made is None or self._made[0] is not case:
            self._made = case, case.with_only(self._frames, "regions")
        return self._made[1]

    def candidates(self) -> list[Layer]:
        layers = self._runs.viewer.layers
        return [x for x in layers if isinstance(x, Labels | Shapes) and not self._runs.owner_of(x)]

    def meanings(self, layer: Layer) -> dict[int, Meaning]:
        """What the user has said so far. A label or a shape that it lacks counts as nothing."""
        return self._meanings.setdefault(layer, {UNMARKED: Meaning.UNUSED})

    def choose(self, layer: Layer | None) -> None:
        runs, current = self._runs, self._runs.require_current()
        runs.region_layers.pop(current, None)
        if layer is not None:
            question = (
                "This layer has the run's size but not its scale, so napari shows it in another "
                "place. Lay it over the run? With No, it is measured where it is shown."
            )
            if lacks_scale(layer, present(runs.source)) and runs.confirm(question):
                copy_geometry(runs.source, layer)
            runs.region_layers[current] = layer
        self._start_afresh()

    def set_meaning(self, key: int, meaning: Meaning) -> None:
        self.meanings(present(self.layer))[key] = meaning
        self._read(whole=True)

    def _start_afresh(self) -> None:
        self._reading.clear()
        self._frames, self._made, self.keys, self.problem = {}, None, set(), ""
        self.changed.emit()
        self._read(whole=True)

    def _read(self, *, whole: bool) -> None:
        if whole:
            self._reading.refresh(partial(self._plan, True))
        elif self._reading.is_busy:
            self._read_frame_soon()
        else:
            self._reading.refresh(partial(self._plan, False))

    def _plan(self, whole: bool) -> Plan | None:
        runs = self._runs
        if (layer := self.layer) is None:
            return None
        try:
            marks = marks_of(layer, present(runs.source))
        except InputError as error:
            self._adopt(True, ({}, set()), str(error))
            return None
        meanings, whole = dict(self.meanings(layer)), whole or marks.holds_for_all_frames
        indices = range(runs.require_current().run.frame_count) if whole else [runs.frame_index]

        def read(_progress: Progress) -> tuple[dict[int, FrameAnnotation], set[int]]:
            return painted_frames(marks, meanings, indices), keys_of(marks, indices)

        return read, partial(self._adopt, whole)

    def _adopt(
        self, whole: bool, found: tuple[dict[int, FrameAnnotation], set[int]], problem: str = ""
    ) -> None:
        frames, keys = found if whole else (self._frames | found[0], self.keys | found[1])
        if (frames, keys, problem) != (self._frames, self.keys, self.problem):
            self._frames, self.keys, self.problem, self._made = frames, keys, problem, None
            self.changed.emit()

    def _on_layer_event(self, event: Any) -> None:
        """The layer list passes on its layers' events along with its own."""
        runs, layer = self._runs, event.sources[0]
        if event.type == "removed":
            self._forget(event.value)
        elif event.type == "data" and isinstance(layer, Shapes):
            self._renumber(layer, event)
        if self.layer is None:
            return
        if event.type == "set_data" and layer is self.layer and self._index != runs.frame_index:
            self._index = runs.frame_index  # napari merely shows another frame
        elif event.type in _DRAWN and layer is self.layer:
            self._read_frame_soon()
            self._read_run_soon()
        elif event.type in ("data", *PLACEMENT) and layer in (self.layer, runs.source):
            self._read_run_at_once()

    def _forget(self, removed: Layer) -> None:
        chosen = self._runs.region_layers
        was_measured = removed is self.layer
        for opened in [opened for opened, layer in chosen.items() if layer is removed]:
            del chosen[opened]
        if was_measured:
            self._start_afresh()
            self._runs.say(
                "The layer with the regions is gone, so the run's own marks count again."
            )

    def _renumber(self, layer: Layer, event: Any) -> None:
        """A meaning stays with its shape when others are deleted, and never goes to another."""
        meanings, action = self.meanings(layer), getattr(event, "action", "")
        if action == "removed":
            gone = {index + 1 for index in event.data_indices} if layer.nshapes else set(meanings)
        elif action == "changed" and not any(event.vertex_indices):  # a script gave new shapes
            gone = set(meanings)
        else:
            return
        gone -= {UNMARKED}
        kept = {
            key - sum(g < key for g in gone): m for key, m in meanings.items() if key not in gone
        }
        self._meanings[layer] = kept
        if layer is self.layer:
            self._start_afresh()
