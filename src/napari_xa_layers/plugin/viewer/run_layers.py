"""The runs that are open in one viewer, their layers, and the run that the docks work on."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer
from psygnal import Signal
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import run_from_array
from napari_xa_layers.plugin.viewer.layers import (
    SMOOTH,
    TAG_KEY,
    LayerTag,
    copy_geometry,
    is_image_stack,
    is_unplaced,
    layer_spacing_mm,
    may_be_result,
    retag,
    run_geometry,
    tag_of,
)
from napari_xa_layers.plugin.viewer.qt import present
from napari_xa_layers.plugin.viewer.tasks import TaskGroup
from napari_xa_layers.workspace.open_run import OpenRun
from napari_xa_layers.workspace.result import Result

_SAVING_CHECK_MS = 300
_PLACEMENT = ("translate", "rotate", "shear", "affine", "scale", "units")


class RunLayers:
    """Each run has one source layer, and the layers made from it follow its scale."""

    #: `current` is another run or None, or its calibration, rate or polarity changed.
    current_changed = Signal()
    #: `source` is about to change.
    source_changing = Signal()
    #: `source` is another layer, or its run has finished opening.
    source_settled = Signal()
    #: The current run's layers have a new scale.
    rescaled = Signal()
    #: A layer that was made from a run was removed; carries the run and the layer.
    layer_lost = Signal(OpenRun, Layer)
    #: Layers were added, removed, moved or renamed.
    layers_changed = Signal()
    #: The frame slider moved.
    frame_changed = Signal()
    #: A layer shows new values: more frames are separated, or β changed.
    pixels_changed = Signal()
    #: A run is about to be closed.
    run_closing = Signal(OpenRun)
    #: A run has finished opening.
    run_opened = Signal(OpenRun)
    #: A run was closed, and is saved if that could be done.
    run_closed = Signal(OpenRun)
    #: Work that no dock started has failed.
    failed = Signal(Exception)

    def __init__(self, viewer: Any) -> None:
        self._viewer = weakref.ref(viewer)
        self.tasks = TaskGroup()
        #: The source layer of the current run, which may still be opening.
        self.source: Layer | None = None
        self._open_runs: dict[Layer, OpenRun] = {}
        self._opening: dict[Layer, list[Callable[[], object]]] = {}
        self._owners: dict[Layer, OpenRun] = {}
        events = viewer.layers.events
        events.inserted.connect(self._on_inserted)
        events.removed.connect(self._on_removed)
        events.reordered.connect(self._announce_layers)
        events.renamed.connect(self._announce_layers)
        viewer.dims.events.point.connect(self._announce_frame)
        events.connect(self._on_layer_event)
        self._saving_check = QTimer()
        self._saving_check.setInterval(_SAVING_CHECK_MS)
        self._saving_check.timeout.connect(self._check_saving)
        present(QApplication.instance()).aboutToQuit.connect(self._close_all)

    @property
    def viewer(self) -> Any:
        return self._viewer()

    @property
    def current(self) -> OpenRun | None:
        """The run that the docks work on; None while there is none or it is still opening."""
        return self._open_runs.get(self.source)

    @property
    def frame_index(self) -> int:
        """The frame on show, held within the current run."""
        if self.source is None:
            return 0
        index = round(float(self.source.world_to_data(self.viewer.dims.point)[0]))
        return int(np.clip(index, 0, self.source.data.shape[0] - 1))

    def require_current(self) -> OpenRun:
        if self.current is None:
            raise InputError("The run is still opening." if self.source else "Open a run first.")
        return self.current

    def go_to_frame(self, index: int) -> None:
        if self.source is not None:
            position = self.source.data_to_world((index, 0, 0))[0]
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, position)

    def sources(self) -> list[Layer]:
        """The layers that can serve as a run: ours, and any other stack of images."""
        stacks = filter(is_image_stack, self.viewer.layers)
        return [s for s in stacks if (tag := tag_of(s)) is None or tag.role == "original"]

    @property
    def open_runs(self) -> list[OpenRun]:
        return list(self._open_runs.values())

    def source_of(self, open_run: OpenRun) -> Layer | None:
        return next((layer for layer, run in self._open_runs.items() if run is open_run), None)

    def owner_of(self, layer: Layer) -> OpenRun | None:
        return self._owners.get(layer)

    def layers_of(self, open_run: OpenRun | None) -> list[Layer]:
        """A run's source layer and those made from it, from the bottom up."""
        return [x for x in self.viewer.layers if open_run and self._owners.get(x) is open_run]

    def images_of(self, open_run: OpenRun) -> list[Layer]:
        """The run's image stacks, and the stacks of its shape that belong to no other run."""
        return [
            layer
            for layer in filter(is_image_stack, self.viewer.layers)
            if tuple(layer.data.shape) == open_run.run.frames.shape
            and self._owners.get(layer, open_run if may_be_result(layer) else None) is open_run
        ]

    def choose(self, source: Layer | None) -> None:
        """Make this layer's run the current one, opening it in the background if need be."""
        if source is self.source:
            return
        self.source_changing.emit()
        self.source = source
        if source is not None and source not in self._open_runs and source not in self._opening:
            self._opening[source] = []
            self.tasks.start(
                partial(_open_run, _run_reader(source)),
                partial(self._adopt, source),
                partial(self._refuse, source),
            )
        self._fit_scale()
        self.source_settled.emit()
        self.current_changed.emit()

    def when_open(self, action: Callable[[], object]) -> None:
        """Call `action` now, or as soon as the current run has finished opening."""
        if self.source in self._opening:
            self._opening[self.source].append(action)
        else:
            self.require_current()
            action()

    def add_layer(
        self,
        open_run: OpenRun,
        kind: str,
        data: Any,
        *,
        role: str,
        result: Result | None = None,
        extra_name: str = "",
        **options: Any,
    ) -> Layer:
        """Add an "image", "labels", "points" or "shapes" layer in the run's geometry."""
        source = self.source_of(open_run)
        if source is None:
            raise InputError("The run has been closed.")
        if kind == "image":
            options = {"rgb": False, "multiscale": False, "interpolation2d": SMOOTH, **options}
        if kind in ("points", "shapes", "vectors"):
            options = {"ndim": 3, **options}
        metadata = {TAG_KEY: LayerTag(role, open_run.run, result, extra_name)}
        layer = Layer.create(data, {"metadata": metadata, **options}, kind)
        copy_geometry(source, layer)
        self._owners[layer] = open_run
        self.viewer.layers.append(layer)
        return layer

    def short_name(self, layer: Layer) -> str:
        """A layer's name without that of the current run, for narrow lists."""
        if self.source is None:
            return str(layer.name)
        return (
            "original" if layer is self.source else layer.name.removeprefix(f"{self.source.name} ")
        )

    def remove_layers(self, layers: list[Layer]) -> None:
        for layer in reversed(layers):
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def _adopt(self, source: Layer, open_run: OpenRun) -> None:
        if (waiting := self._opening.pop(source, None)) is None:
            open_run.close()
            return
        self._open_runs[source] = self._owners[source] = open_run
        is_sample = bool((tag := tag_of(source)) and tag.is_sample)
        source.metadata = {
            **source.metadata,
            TAG_KEY: LayerTag("original", open_run.run, is_sample=is_sample),
        }
        for sample, phantom in list(self._open_runs.items()) if open_run.run.files else ():
            if (tag := tag_of(sample)) and tag.is_sample:
                self.remove_layers(self.layers_of(phantom))
        open_run.run_changed.connect(self._follow_runs)
        open_run.saving_noticed.connect(self._pass_on_notice)
        self._saving_check.start()
        self._follow_runs()
        if source is self.source:
            self.source_settled.emit()
            for action in waiting:
                action()
            self.run_opened.emit(open_run)

    def _refuse(self, source: Layer, error: Exception) -> None:
        self._opening.pop(source, None)
        if source is self.source:
            self.choose(None)
        self.failed.emit(error)

    def _follow_runs(self) -> None:
        """Bring every layer's scale and tag in line with its run's calibration."""
        self._fit_scale()
        for source, open_run in self._open_runs.items():
            for layer in self.layers_of(open_run):
                retag(layer, run=open_run.run)
            source.metadata["frames_per_s"] = open_run.run.frames_per_s
        self.current_changed.emit()

    def _fit_scale(self) -> None:
        """Give the current run its scale. Hidden runs borrow its units, or napari would warn."""
        if (source := self.source) is None:
            return
        if current := self.current:
            shown_mm, true_mm, index = (
                layer_spacing_mm(source),
                current.run.spacing_mm,
                self.frame_index,
            )
            if (shown_mm or true_mm) and not (
                shown_mm and true_mm and np.allclose(shown_mm, true_mm)
            ):
                self._rescale(current, source)
                self.go_to_frame(index)
        for layer, owner in self._owners.items():
            if owner is not current and layer.units != source.units[-layer.ndim :]:
                layer.units = source.units[-layer.ndim :]

    def _rescale(self, open_run: OpenRun, source: Layer) -> None:
        # The user's own layers that lay exactly over the run stay there.
        riders = [x for x in self.images_of(open_run) if np.array_equal(x.scale, source.scale)]
        for layer in {*self.layers_of(open_run), *riders}:
            for name, value in run_geometry(open_run.run).items():
                setattr(layer, name, value[-layer.ndim :])
        if source is self.source:
            self.rescaled.emit()

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        if (tag := tag_of(layer)) and tag.result and layer not in self._owners:
            retag(layer, is_copy=True)
            for open_run in self._open_runs.values():
                if open_run.run.frames is tag.run.frames:
                    self._owners[layer] = open_run
        if self.current and layer in self.images_of(self.current):
            if is_unplaced(layer):
                copy_geometry(self.source, layer)
        elif layer in self.sources() and (tag_of(layer) or self.source is None):
            self.choose(layer)
        self.layers_changed.emit()

    def _on_removed(self, event: Any) -> None:
        layer = event.value
        self._opening.pop(layer, None)
        owner = self._owners.pop(layer, None)
        if open_run := self._open_runs.get(layer):
            self._close(open_run)
            del self._open_runs[layer]
        elif owner:
            self.layer_lost.emit(owner, layer)
        if layer is self.source:
            self.choose_any()
        self.layers_changed.emit()

    def _close(self, open_run: OpenRun) -> None:
        self.run_closing.emit(open_run)
        open_run.run_changed.disconnect(self._follow_runs)
        self._owners = {x: owner for x, owner in self._owners.items() if owner is not open_run}
        open_run.close()
        self.run_closed.emit(open_run)

    def _close_all(self) -> None:
        self.tasks.close()
        while self._open_runs:
            self._close(self._open_runs.popitem()[1])

    def choose_any(self) -> None:
        sources = self.sources()
        self.choose(([s for s in sources if tag_of(s)] or sources[:1] or [None])[-1])

    def _announce_layers(self, event: Any) -> None:
        self.layers_changed.emit()

    def _on_layer_event(self, event: Any) -> None:
        if event.type == "data":
            self._on_new_data(event.sources[0])
        elif event.type in _PLACEMENT and (moved := self._open_runs.get(event.sources[0])):
            for layer in set(self.layers_of(moved)) - {event.sources[0]}:
                copy_geometry(event.sources[0], layer)

    def _on_new_data(self, source: Layer) -> None:
        """A layer that a script gives new frames is another run, or no longer a method's result."""
        tag = tag_of(source)
        if tag and tag.result and tag.result.stacks.get(tag.role, source.data) is not source.data:
            retag(source, role="edited", result=None)
        elif source in self._open_runs:
            self._close(self._open_runs.pop(source))
            if source is self.source:
                self.source = None
                self.choose(source)

    def _check_saving(self) -> None:
        for open_run in self._open_runs.values():
            open_run.check_saving()
        if not self._open_runs:
            self._saving_check.stop()

    def _pass_on_notice(self, sentence: str) -> None:
        self.failed.emit(InputError(sentence))

    def _announce_frame(self, event: Any) -> None:
        self.frame_changed.emit()


def _run_reader(layer: Layer) -> Callable[[], Run]:
    """Take what is needed from the layer now, so that no other thread touches it."""
    if (tag := tag_of(layer)) and tag.run.frames is layer.data:
        run = tag.run
        return lambda: run
    data = layer.data[0] if layer.multiscale else layer.data
    return partial(run_from_array, data, name=layer.name, spacing_mm=layer_spacing_mm(layer))


def _open_run(read: Callable[[], Run], progress: object) -> OpenRun:
    return OpenRun(read())
