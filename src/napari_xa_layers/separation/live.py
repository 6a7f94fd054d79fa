"""Separating frames as a grabber gives them: with bars, text and lines, and scene after scene."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_xa_layers.core.cover import Cover
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Box, Image, Mask, checked_frame, is_blank, window_of
from napari_xa_layers.core.inspection.overlays import Overlays
from napari_xa_layers.core.inspection.scenes import Scenes
from napari_xa_layers.separation.recipe import Request
from napari_xa_layers.separation.rehearsal import rehearsal_frames
from napari_xa_layers.separation.separator import Separator

#: Text stays covered for so many frames after it was last seen, as one search may miss a word.
_TEXT_FRAMES = 45
#: A side of the picture has moved if it comes in by these pixels, or goes out by this share. A dark
#: rim may seem to widen as the exposure settles.
_INWARD_PX, _OUTWARD_SHARE = 4, 0.1


@dataclass(frozen=True, eq=False)
class LiveFrame:
    """A frame and what was made of it, each (Y, X)."""

    frame: Image
    #: 0 wherever the frame is not usable, apart from drawn lines, which are filled in.
    vessel: Image
    #: The X-ray picture, without text and drawn lines.
    usable: Mask
    #: Counted from 1.
    scene: int
    has_text: bool


class LiveSeparator:
    """It holds a few frames at most, however many it is given."""

    def __init__(
        self,
        request: Request,
        spacing_mm: tuple[float, float] | None = None,
        *,
        bright_contrast: bool = False,
    ) -> None:
        options = {"preset": request.preset, "bright_contrast": bright_contrast, **request.values}
        self._new_separator = partial(Separator, spacing_mm, request.method, **options)
        self._separator = self._new_separator()
        self.method, self.spacing_mm = self._separator.method, spacing_mm
        self.bright_contrast = bright_contrast
        if not self._separator.recipe.method.is_online:
            raise InputError(f"{self.method} needs later frames; choose another method to follow.")
        self._screen: _Screen | None = None
        self._exposed, self._scene = np.ones((0, 0), bool), 0

    def warm_up(self, frame_shape: tuple[int, int]) -> None:
        """Load and compile all that a frame may need."""
        self._separator.warm_up(frame_shape)
        frame = np.pad(rehearsal_frames(frame_shape)[0], [(0, 0), (16, 16)])[:, : frame_shape[1]]
        overlays = Overlays(frame[None])
        _Screen(frame.shape, overlays.picture_box).scenes.starts_with(frame)
        Cover((*overlays.text_boxes, (0, 0, 1, 1)), ~overlays.border).without_text(frame[None])[0]

    def update(self, grabbed: Array, *, after_gap: bool = False) -> LiveFrame:
        """Separate the next frame. A refused or a blank one changes nothing."""
        frame = checked_frame(grabbed)
        vessel, usable = np.zeros_like(frame), np.zeros(frame.shape, bool)
        if is_blank(frame):
            return LiveFrame(frame, vessel, usable, self._scene, False)
        overlays, screen = Overlays(grabbed[None]), self._screen
        if screen is None or not screen.fits(frame.shape, overlays.picture_box):
            screen = self._screen = _Screen(frame.shape, overlays.picture_box)
        picture, ink = screen.cleaned(grabbed)
        if screen.scenes.starts_with(picture, after_gap=after_gap):
            self._exposed, self._scene = ~overlays.border[screen.window], self._scene + 1
            self._separator = self._new_separator(field_of_view=self._exposed)
        shown = self._exposed & screen.cover.usable_pixels
        np.copyto(vessel[screen.window], self._separator.update(picture).vessel, where=shown)
        usable[screen.window] = shown & ~ink
        return LiveFrame(frame, vessel, usable, self._scene, bool(screen.text))


class _Screen:
    """Frames of one size with the picture in one place, and the text that was seen on it."""

    def __init__(self, frame_shape: tuple[int, ...], box: Box) -> None:
        self._frame_shape, self._box, self.window = frame_shape, box, window_of(box)
        self._everywhere = np.ones(np.subtract(box[2:], box[:2]), bool)
        self.scenes, self.cover = Scenes(), Cover((), self._everywhere)
        #: Each box with the frames that have gone by since its text was seen.
        self.text: dict[Box, int] = {}

    def fits(self, frame_shape: tuple[int, ...], box: Box) -> bool:
        inward_px = np.subtract(box, self._box) * (1, 1, -1, -1)
        most_outward_px = _OUTWARD_SHARE * max(self._everywhere.shape)
        is_in_place = inward_px.max() <= _INWARD_PX and -inward_px.min() <= most_outward_px
        return bool(frame_shape == self._frame_shape and is_in_place)

    def cleaned(self, frame: Array) -> tuple[Array, Mask]:
        """Return the picture with text and drawn lines filled in, and where those lines are."""
        found = Overlays(picture := frame[self.window][None], is_bare=True)
        self._note_text(found.text_boxes)
        return self.cover.without_text(found.without_ink(picture))[0], found.ink(0)

    def _note_text(self, boxes: tuple[Box, ...]) -> None:
        """A box wavers from frame to frame, and within the cover's margin that changes nothing."""
        known, covered = set(self.text), self.cover.pixels
        self.text = {box: age + 1 for box, age in self.text.items() if age < _TEXT_FRAMES}
        for box in boxes:
            is_covered = covered[window_of(box)].all()
            owners = [old for old in known if is_covered and _overlap(old, box)]
            self.text |= dict.fromkeys(owners or [box], 0)
        if self.text.keys() != known:
            self.cover = Cover(tuple(self.text), self._everywhere)


def _overlap(one: Box, other: Box) -> bool:
    return bool((np.maximum(one[:2], other[:2]) < np.minimum(one[2:], other[2:])).all())
