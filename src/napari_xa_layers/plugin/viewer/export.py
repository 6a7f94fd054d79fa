"""Saving the viewer's layers, for the export dialog and for File > Save."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from napari.layers import Labels, Layer, Vectors

from napari_xa_layers import io
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Frames
from napari_xa_layers.core.layers import SUBTRACTION
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.record import SeparationRecord
from napari_xa_layers.core.windows import Window
from napari_xa_layers.plugin.viewer.layers import LayerTag


@dataclass(frozen=True, eq=False)
class ExportedLayer:
    """All that is needed from a napari layer, so that another thread can write it."""

    tag: LayerTag
    shown: Frames
    window: Window

    @property
    def frames(self) -> Frames:
        """Files hold the vessel layer's own grey levels; films and pictures even them again."""
        result = self.tag.result
        return result.stacks["vessel"] if result and self.tag.role == SUBTRACTION else self.shown

    @property
    def role(self) -> str:
        beta = self.tag.beta
        title = "vessel" if self.tag.role == SUBTRACTION else self.tag.title
        return title if beta is None else f"{title} beta {beta:g}"

    @property
    def label(self) -> str:
        """Never the layer's name, which may hold the patient's."""
        return f"{self.record.method} {self.role}" if self.record else self.role

    @property
    def record(self) -> SeparationRecord | None:
        return self.tag.result.record if self.tag.result else None

    @property
    def available(self) -> range:
        """Frames that are not separated are never written: they would pass for empty vessels."""
        return self.tag.result.done_range if self.tag.result else range(self.frames.shape[0])

    @property
    def panel(self) -> io.Panel:
        return io.Panel(self.label, self.frames, self.window, self.record)


def shared_frames(layers: Sequence[ExportedLayer]) -> range:
    """The frames that all these layers have."""
    if not layers:
        raise InputError("Tick at least one layer.")
    ranges = [layer.available for layer in layers]
    shared = range(max(r.start for r in ranges), min(r.stop for r in ranges))
    if not shared:
        raise InputError("No frame is separated in every one of these layers.")
    return shared


def drawing_of(layer: Layer) -> io.Drawing:
    """One of the docks' flat overlays, for a picture. Handles are left out."""
    if isinstance(layer, Labels):
        return io.Drawing(
            colours=layer.colormap.map(np.asarray(layer.data)) * [1, 1, 1, layer.opacity]
        )
    if isinstance(layer, Vectors):
        return io.Drawing(lines=(np.cumsum(layer.data, axis=1), np.array(layer.edge_color)))
    words = np.broadcast_to(layer.text.values, len(layer.data))
    return io.Drawing(labels=[(str(w), at) for w, at in zip(words, layer.data, strict=True) if w])


def write_one(path: Path, layer: ExportedLayer, progress: Progress = ignore_progress) -> None:
    """Write a layer in the format that the suffix names. The user has agreed to replace a file."""
    io.write_stack(
        path,
        layer.tag.run,
        layer.frames,
        role=layer.role,
        record=layer.record,
        frame_range=shared_frames([layer]),
        window=layer.window,
        overwrite=True,
        progress=progress,
    )
