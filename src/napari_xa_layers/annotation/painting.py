"""A frame's painted areas or its mask as a picture of labels, and back."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from napari_xa_layers.annotation.model import Annotations, Area, area_of, mask_of
from napari_xa_layers.core.frames import Array, Mask

ACCEPTED, PROPOSED = 1, 2


class Palette(Protocol):
    def labels(self, work: Annotations, index: int) -> Array:
        """Return a new (Y, X) uint8 picture."""

    def with_labels(
        self, work: Annotations, index: int, labels: Array, changed: Mask
    ) -> Annotations:
        """Return the work in which the changed pixels of a frame have these labels."""


@dataclass(frozen=True)
class AreaField:
    #: The field that holds the area: of `Annotations` if `for_run`, else of `FrameAnnotation`.
    name: str
    for_run: bool = False
    #: The field of `Annotations` that keeps the frame in which the area was begun, if any.
    frame_field: str = ""

    def area(self, work: Annotations, index: int) -> Area:
        area: Area = getattr(work if self.for_run else work.frame(index), self.name)
        return area

    def with_pixels(
        self, work: Annotations, index: int, pixels: Mask, changed: Mask
    ) -> Annotations:
        before = self.area(work, index)
        area = area_of(np.where(changed, pixels, mask_of(before, work.frame_shape)))
        if self.for_run:
            is_begun = self.frame_field and not before
            return work.but(**{self.name: area}, **({self.frame_field: index} if is_begun else {}))
        return work.with_frames({index: work.frame(index).but(**{self.name: area})})


@dataclass(frozen=True)
class Areas:
    """Label n is the n-th field."""

    fields: tuple[AreaField, ...]

    def labels(self, work: Annotations, index: int) -> Array:
        labels = np.zeros(work.frame_shape, np.uint8)
        for label, field in enumerate(self.fields, start=1):
            labels[mask_of(field.area(work, index), work.frame_shape)] = label
        return labels

    def with_labels(
        self, work: Annotations, index: int, labels: Array, changed: Mask
    ) -> Annotations:
        for label, field in enumerate(self.fields, start=1):
            work = field.with_pixels(work, index, labels == label, changed)
        return work


class VesselMask:
    """Its label says whether the mask is accepted. Painting corrects a proposal, but no more."""

    def label(self, work: Annotations, index: int) -> int:
        frame = work.frame(index)
        return PROPOSED if frame.mask != frame.accepted_mask else ACCEPTED

    def labels(self, work: Annotations, index: int) -> Array:
        mask = mask_of(work.frame(index).mask, work.frame_shape)
        return mask * np.uint8(self.label(work, index))

    def with_labels(
        self, work: Annotations, index: int, labels: Array, changed: Mask
    ) -> Annotations:
        is_new = not work.frame(index).mask
        work = AreaField("mask").with_pixels(work, index, labels != 0, changed)
        if is_new or not work.frame(index).mask:
            is_accepted = not (labels == PROPOSED).any()
            frame = work.frame(index).but(mask_reviewed=is_accepted, mask_proposed_by="")
            return work.with_frames({index: frame})
        return work
