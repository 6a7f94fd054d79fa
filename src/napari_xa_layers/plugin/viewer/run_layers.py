"""The runs that are open in one viewer, their layers, and the run that the docks work on."""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from psygnal import Signal
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import run_from_array
from napari_xa_layers.plugin.viewer.layers import (
    EVENED,
    SMOOTH,
    TAG_KEY,
    LayerTag,
    copy_geometry,
    is_image_stack,
    is_ours,
    is_unplaced,
    layer_spacing_mm,
    may_be_result,
    retag,
    run_geometry,
    tag_of,
)
from napari_xa_layers.plugin.viewer.qt import confirm, main_thread, present
from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.open_case import OpenCase
from napari_xa_layers.workspace.result import Result

_SAVING_CHECK_MS = 300
PLACEMENT = ("translate", "rotate", "shear", "affine", "scale", "units")


class RunLayers(Desk):
    """Each run has one source layer, and the layers made from it follow its scale."""

    #: `source` is about to change.
    source_changing = Signal()
    #: `source` is another layer, or its run has finished opening.
    source_settled = Signal()
    #: The current run's layers have a new scale; carries its (row, column) ratio to the old one.
    rescaled = Signal(np.ndarray)
    #: A layer that was made from a run was removed; carries the run and the layer.
    layer_lost = Signal(OpenCase, Layer)
    #: Layers were added, removed, moved or renamed.
    layers_changed = Signal()
    #: As above, or an image shows new values: more frames are separated, or β changed.
    images_changed = Signal()
    #: A run is about to be closed.
    run_closing = Signal(OpenCase)
    #: A run has finished opening. It may not be the current one.
    run_adopted = Signal(OpenCase)
    #: The current run has finished opening.
    run_opened = Signal(OpenCase)
    #: A run was closed, and is saved if that could be done.
    run_closed = Signal(OpenCase)

    def __init__(self, viewer: Any) -> None:
        super().__init__(main_thread().call.emit, confirm)
        self._viewer = weakref.ref(viewer)
        #: The source layer of the current run, which may still be opening.
        self.source: Layer | None = None
        self._open_cases: dict[Layer, OpenCase] = {}
        self._opening: dict[Layer, list[Callable[[], object]]] = {}
        self._owners: dict[Layer, OpenCase] = {}
        self._live: Layer | None = None
        #: For each run, the layer of the user's that gives its regions, if one does.
        self.region_layers: dict[OpenCase | None, Layer] = {}
        events = viewer.layers.events
        events.inserted.connect(self._on_inserted)
        events.removed.connect(self._on_removed)
        events.reordered.connect(self._announce_layers)
        events.renamed.connect(self._announce_layers)
        viewer.dims.events.point.connect(self._announce_frame)
        events.connect(self._on_layer_event)
        self.layers_changed.connect(self._announce_images)
        self._saving_check = QTimer()
        self._saving_check.setInterval(_SAVING_CHECK_MS)
        self._saving_check.timeout.connect(self._check_saving)
        present(QApplication.instance()).aboutToQuit.connect(self._close_all)

    @property
    def viewer(self) -> Any:
        return self._viewer()

    @property
    def current(self) -> OpenCase | None:
        """The run that the docks work on; None while there is none or it is still opening."""
        return self._open_cases.get(self.source)

    @property
    def frame_index(self) -> int:
        """The frame on show, held within the current run."""
        if self.source is None:
            return 0
        index = round(float(self.source.world_to_data(self.viewer.dims.point)[0]))
        return int(np.clip(index, 0, self.source.data.shape[0] - 1))

    def require_current(self) -> OpenCase:
        if self.current is None:
            raise InputError("The run is still opening." if self.source else "Open a run first.")
        return self.current

    def go_to_frame(self, index: int) -> None:
        if self.source is not None:
            position = self.source.data_to_world((index, 0, 0))[0]
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, position)

    def sources(self) -> list[Layer]:
        """The layers that can serve as a run: ours, and any other stack of images."""
        stacks = (x for x in self.viewer.layers if is_image_stack(x) and x is not self._live)
        return [s for s in stacks if (tag := tag_of(s)) is None or tag.role == "original"]

    @property
    def open_cases(self) -> list[OpenCase]:
        return list(self._open_cases.values())

    def source_of(self, opened: OpenCase) -> Layer | None:
        return next((layer for layer, run in self._open_cases.items() if run is opened), None)

    def owner_of(self, layer: Layer) -> OpenCase | None:
        return self._owners.get(layer)

    def layers_of(self, opened: OpenCase | None) -> list[Layer]:
        """A run's source layer and those made from it, from the bottom up."""
        return [x for x in self.viewer.layers if opened and self._owners.get(x) is opened]

    def images_of(self, opened: OpenCase) -> list[Layer]:
        """The run's image stacks, and the stacks of its shape that belong to no other run."""
        return [
            layer
            for layer in filter(is_image_stack, self.viewer.layers)
            if tuple(layer.data.shape) == opened.run.frames.shape
            and self._owners.get(layer, opened if may_be_result(layer) else None) is opened
        ]

    def choose(self, source: Layer | None) -> None:
        """Make this layer's run the current one, opening it in the background if need be."""
        if source is self.source:
            return
        self.source_changing.emit()
        if self.current:
            self.current.frame_index = self.frame_index
        had_run, self.source = self.source is not None, source
        if source is not None and source not in self._open_cases and source not in self._opening:
            self._opening[source] = []
            read = _run_reader(source)
            self.jobs.start(
                lambda _: OpenCase(read()),
                partial(self._adopt, source),
                on_end=partial(self._give_up, source, source.data),
            )
        self._fit_scale()
        self.source_settled.emit()
        if source is not None and had_run:  # each run keeps its own frame
            kept = self.current.frame_index if self.current else None
            self.go_to_frame(source.data.shape[0] // 2 if kept is None else kept)
        self.follow(self.current)

    def set_live(self, layer: Layer | None) -> None:
        """A layer is no run while it is followed live, or each new frame would open it again."""
        self._live = layer
        self._opening.pop(layer, None)
        if layer in self._open_cases:
            self._close(self._open_cases.pop(layer))
        if self.source in (None, layer):
            self.choose_any()
        self.layers_changed.emit()

    def when_open(self, action: Callable[[], object]) -> None:
        """Queue an action now, or as soon as the current run has finished opening."""
        if self.source in self._opening:
            self._opening[self.source].append(action)
        else:
            self.edits.add(action)

    def add_layer(
        self,
        opened: OpenCase,
        kind: str,
        data: Any,
        *,
        role: str,
        result: Result | None = None,
        extra_name: str = "",
        below: Layer | None = None,
        **options: Any,
    ) -> Layer:
        """Add an "image", "labels", "points" or "shapes" layer in the run's geometry."""
        source = self.source_of(opened)
        if source is None:
            raise InputError("The run has been closed.")
        if kind == "image":
            options = {"rgb": False, "multiscale": False, "interpolation2d": SMOOTH, **options}
        if kind in ("points", "shapes", "vectors"):
            options = {"ndim": 3, **options}
        metadata = {TAG_KEY: LayerTag(role, opened.run, result, extra_name)}
        layer = Layer.create(data, {"metadata": metadata, **options}, kind)
        copy_geometry(source, layer)
        self._owners[layer] = opened
        layers, selected = self.viewer.layers, self.viewer.layers.selection.active
        top = self.top_of_images(source) if kind == "image" else len(layers)
        layers.insert(top if below is None else layers.index(below), layer)
        # A brush stays in hand, and napari's controls stay with the image that is seen.
        if selected is not None and (below is not None or not isinstance(selected, Image)):
            layers.selection.active = selected
        return layer

    def hand_over(self, layer: Layer) -> None:
        """Give another run's overlay to the current one, which is quicker than making it anew."""
        opened = self._owners[layer] = self.require_current()
        retag(layer, run=opened.run)
        copy_geometry(self.source, layer)

    def top_of_images(self, above: Layer) -> int:
        """The place in the layer list just below the lowest marks that lie over a layer."""
        layers = self.viewer.layers
        over = range(layers.index(above) + 1, len(layers))
        return next((at for at in over if not isinstance(layers[at], Image)), len(layers))

    def move_layer(self, layer: Layer, place: int) -> None:
        """Put one of our layers below the one that is now at this place."""
        layers, selected = self.viewer.layers, self.viewer.layers.selection.active
        layers.move(layers.index(layer), place)
        layers.selection.active = selected

    def short_name(self, layer: Layer) -> str:
        """A layer's name without that of the current run, for narrow lists."""
        if self.source is None:
            return str(layer.name)
        name = layer.name.removeprefix(f"{self.source.name} ").replace(EVENED, "")
        return "original" if layer is self.source else str(name)

    def remove_layers(self, layers: list[Layer]) -> None:
        for layer in reversed(layers):
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def _adopt(self, source: Layer, opened: OpenCase) -> None:
        if (waiting := self._opening.pop(source, None)) is None:
            opened.close()
            return
        self._open_cases[source] = self._owners[source] = opened
        is_sample = bool((tag := tag_of(source)) and tag.is_sample)
        tag = LayerTag("original", opened.run, is_sample=is_sample, is_users=not is_ours(source))
        source.metadata = {**source.metadata, TAG_KEY: tag}
        for sample, phantom in list(self._open_cases.items()) if opened.run.files else ():
            if (tag := tag_of(sample)) and tag.is_sample:
                self.remove_layers(self.layers_of(phantom))
        if is_ours(source) and source in self.viewer.layers:
            self._put_below_marks(source)
        opened.run_changed.connect(self._follow_runs)
        opened.saving_noticed.connect(self._pass_on_notice)
        self._saving_check.start()
        self.run_adopted.emit(opened)
        self._follow_runs()
        if source is self.source:
            self.source_settled.emit()
            self.run_opened.emit(opened)
            for action in waiting:
                self.edits.add(action)

    def _put_below_marks(self, source: Layer) -> None:
        """napari puts a run that is opened on top of the user's Labels, Shapes and Points."""
        layers = self.viewer.layers
        below = list(layers)[: layers.index(source)]
        marks = list(takewhile(lambda layer: not isinstance(layer, Image), reversed(below)))
        if not all(map(is_ours, marks)):
            self.move_layer(source, layers.index(marks[-1]))

    def _give_up(self, source: Layer, data: Any) -> None:
        """A run that is still opening when its job has ended could not be opened."""
        if self._opening.pop(source, None) is not None and source is self.source:
            self.choose(None)
        elif source.data is not data:  # a script gave it new frames meanwhile
            self._on_new_data(source)

    def _follow_runs(self) -> None:
        """Bring every layer's scale and tag in line with its run's calibration."""
        self._fit_scale()
        for source, opened in self._open_cases.items():
            for layer in self.layers_of(opened):
                retag(layer, run=opened.run)
            source.metadata["frames_per_s"] = opened.run.frames_per_s
        self.follow(self.current)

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

    def _rescale(self, opened: OpenCase, source: Layer) -> None:
        before = np.array(source.scale[-2:])
        # The user's own layers that lay exactly over the run stay there.
        aligned = [x for x in self.images_of(opened) if np.array_equal(x.scale, source.scale)]
        rescaled = {*self.layers_of(opened), *aligned}
        for layer in rescaled:
            for name, value in run_geometry(opened.run).items():
                setattr(layer, name, value[-layer.ndim :])
        ratios, corner = source.scale[-2:] / before, source.translate[-2:]
        # So do their marks, unless these may belong to another picture.
        others = [layer for layer in self.viewer.layers if layer not in rescaled]
        if any(isinstance(layer, Image) for layer in others):
            others = [layer for layer in others if layer is self.region_layers.get(opened)]
        for layer in others:
            layer.scale = (*layer.scale[:-2], *layer.scale[-2:] * ratios)
            layer.translate = (
                *layer.translate[:-2],
                *corner + (layer.translate[-2:] - corner) * ratios,
            )
            layer.units = (*layer.units[:-2], *source.units[-2:])
        if source is self.source:
            self.rescaled.emit(ratios)

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        if tag_of(layer) and layer not in self._owners and not isinstance(layer, Image):
            layer.metadata = {
                k: v for k, v in layer.metadata.items() if k != TAG_KEY
            }  # a duplicate
        if (tag := tag_of(layer)) and tag.result and layer not in self._owners:
            retag(layer, is_copy=True)
            for opened in self._open_cases.values():
                if opened.run.frames is tag.run.frames:
                    self._owners[layer] = opened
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
        if opened := self._open_cases.get(layer):
            self._close(opened)
            del self._open_cases[layer]
        elif owner:
            self.layer_lost.emit(owner, layer)
        if layer is self.source:
            self.choose_any()
        self.layers_changed.emit()

    def _close(self, opened: OpenCase) -> None:
        self.run_closing.emit(opened)
        opened.run_changed.disconnect(self._follow_runs)
        self._owners = {x: owner for x, owner in self._owners.items() if owner is not opened}
        self.region_layers.pop(opened, None)
        opened.close()
        self.run_closed.emit(opened)

    def _close_all(self) -> None:
        for job in self.jobs.running:
            job.cancel()
        while self._open_cases:
            self._close(self._open_cases.popitem()[1])

    def choose_any(self) -> None:
        sources = self.sources()
        self.choose(([s for s in sources if tag_of(s)] or sources[:1] or [None])[-1])

    def _announce_layers(self, event: Any) -> None:
        self.layers_changed.emit()

    def _on_layer_event(self, event: Any) -> None:
        if event.type == "data":
            self._on_new_data(event.sources[0])
            if is_image_stack(event.sources[0]):
                self.images_changed.emit()
        elif event.type in PLACEMENT and (moved := self._open_cases.get(event.sources[0])):
            for layer in set(self.layers_of(moved)) - {event.sources[0]}:
                copy_geometry(event.sources[0], layer)

    def _on_new_data(self, source: Layer) -> None:
        """A layer that a script gives new frames is another run, or no longer a method's result."""
        tag = tag_of(source)
        if tag and tag.result and tag.result.stacks.get(tag.role, source.data) is not source.data:
            retag(source, role="edited", result=None)
        elif source in self._open_cases:
            self._close(self._open_cases.pop(source))
            if source is self.source:
                self.source = None
                self.choose(source)

    def _check_saving(self) -> None:
        for opened in self._open_cases.values():
            opened.check_saving()
        if not self._open_cases:
            self._saving_check.stop()

    def _pass_on_notice(self, sentence: str) -> None:
        self.say(sentence, is_complaint=True)

    def _announce_images(self) -> None:
        self.images_changed.emit()

    def _announce_frame(self, event: Any) -> None:
        self.frame_changed.emit()


def _run_reader(layer: Layer) -> Callable[[], Run]:
    """Take what is needed from the layer now, so that no other thread touches it."""
    if (tag := tag_of(layer)) and tag.run.frames is layer.data:
        run = tag.run
        return lambda: run
    data = layer.data[0] if layer.multiscale else layer.data
    return partial(run_from_array, data, name=layer.name, spacing_mm=layer_spacing_mm(layer))
