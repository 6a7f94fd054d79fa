"""The learned vessel finder. docs/reference/vessel-finder.md is its model card."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from napari_xa_layers.core.filters import binned, blur, grow, resized, sigmoid
from napari_xa_layers.core.frames import Array, Box, Image, Mask, is_blank, window_of
from napari_xa_layers.core.inspection.neighbourhoods import local_max, local_min
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX, network_input
from napari_xa_layers.vessels.segmentation.finder_model import ModelLike, load_model

TOUCHING = np.ones((3, 3), bool)
#: `Detection.pattern` has one cell for this many of the network's, each way.
PATTERN_CELLS = 2
#: A faint tube still reaches the first logit. Below the second, the network sees no trace of one.
FAINT_LOGIT, ABSENT_LOGIT = -2.0, -3.0

_NEVER_LOGIT = -20.0
#: A frame under this size is enlarged towards it. More would only blur it, and widen its mask.
_SMALL_SIDE_PX, _MOST_ZOOM = 400, 1.35
#: A vessel is a piece above the first logit, if enough of it lies above the second.
_PIECE_LOGIT, _CORE_LOGIT, _LEAST_CORE_PX = 0.0, 3.0, 30
#: Our network draws as widely as ARCADE does. So a mask asks this much more of a logit, and puts
#: the wall at a share of the vessel's depth in the frame: under a half where the network is sure.
_MASK_DOUBT, _WALL_SHARE, _WALL_SHARE_PER_LOGIT = 1.5, 0.82, 0.06
_LEAST_DEVICE_PX = 60
#: A plain background varies by less than this share of the tubes' depth.
_PLAIN_SHARE = 0.22


@dataclass(frozen=True, eq=False)
class Detection:
    """What the network makes of one frame, on square cells of which about 512 span its picture."""

    frame_shape: tuple[int, ...]
    #: The frame as the network saw it: vessels are negative.
    detail: Image
    #: Logits: above 0, a cell is more likely than not to show a vessel, or a catheter or wire.
    vessel: Image
    device: Image
    #: True of our network. A user's own has learnt where that user draws the wall.
    draws_widely: bool = False
    #: Where the cells lie in the frame; None if they span all of it.
    picture_box: Box | None = None

    @property
    def box(self) -> Box:
        return self.picture_box or (0, 0, self.frame_shape[0], self.frame_shape[1])

    @property
    def cells_per_px(self) -> Array:
        return np.asarray(np.divide(self.vessel.shape, np.subtract(self.box[2:], self.box[:2])))

    def to_cells(self, pixels: Any) -> Array:
        cells = np.rint((np.subtract(pixels, self.box[:2]) + 0.5) * self.cells_per_px - 0.5).astype(
            int
        )
        return np.asarray(cells.clip(0, np.subtract(self.vessel.shape, 1)))

    def to_pixels(self, cells: Array) -> Array:
        return self.in_picture((cells + 0.5) / self.cells_per_px - 0.5 + self.box[:2])

    def in_picture(self, pixels: Array) -> Array:
        """Move (row, column) points that lie outside the picture to its edge."""
        return np.asarray(pixels.clip(self.box[:2], np.subtract(self.box[2:], 1)))

    def on_pixels(self, cells: Array) -> Image:
        """Bring values to the frame's pixels, with 0 outside the picture."""
        (top, left, bottom, right), pixels = self.box, np.zeros(self.frame_shape, np.float32)
        pixels[top:bottom, left:right] = resized(cells, (bottom - top, right - left))
        return pixels

    def on_cells(self, mask: Mask) -> Mask:
        rows, columns = self.vessel.shape
        return resized(mask[window_of(self.box)], (rows, columns)) > 0.4

    @property
    def either(self) -> Image:
        """How likely a cell shows a tube, whether that is a vessel or a catheter."""
        return np.asarray(sigmoid(self.vessel) + sigmoid(self.device))

    @cached_property
    def tube_cells(self) -> Mask:
        return np.asarray(np.maximum(self.vessel, self.device) > -1)

    @cached_property
    def shows_anatomy(self) -> bool:
        """False of a test object: tubes on a plain background."""
        shadows, is_tube = blur(self.detail, 3.0), grow(self.tube_cells, 8)
        if is_tube.all() or not is_tube.any():
            return True
        ground = shadows[~is_tube]
        unevenness = np.median(np.abs(ground - np.median(ground)))
        return bool(unevenness > _PLAIN_SHARE * -np.median(shadows[self.tube_cells]))

    @cached_property
    def pattern(self) -> Image:
        """What the tracker matches: the tubes, whether faint or full, and their shadows."""
        tubes = sigmoid(np.maximum(self.vessel, self.device) / 2) - self.detail / 2
        return blur(binned(tubes, (PATTERN_CELLS, PATTERN_CELLS)), 0.7)

    @property
    def device_cells(self) -> Mask:
        """A smooth artery can look like a catheter, so no sign of a vessel may be left."""
        return np.asarray((self.device > 0) & (self.vessel < ABSENT_LOGIT))

    @cached_property
    def sure_devices(self) -> Mask:
        """What is plainly a device, with the tubes in doubt that continue it."""
        pieces, count = ndimage.label(self.device > np.maximum(self.vessel, -1.5), TOUCHING)
        likely, plain = (
            np.bincount(pieces[core], minlength=count + 1)
            for core in (self.device > 0, self.device_cells & (self.device > 1.5))
        )
        is_device = plain >= _LEAST_DEVICE_PX
        # A catheter or a lead comes in from outside, so less certainty will do there.
        outermost = np.r_[pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]]
        is_device[outermost] |= likely[outermost] >= 4 * _LEAST_DEVICE_PX
        return np.asarray(np.r_[False, is_device[1:]].take(pieces))

    @cached_property
    def lumen_logits(self) -> Image:
        """A smooth tube may be an artery or a catheter. What it is joined to decides."""
        in_doubt = (self.device > -1.5) & (
            self.vessel > np.maximum(-1.5 - self.device, ABSENT_LOGIT)
        )
        logits = self.vessel.copy()
        logits[in_doubt] = logits[in_doubt].clip(_PIECE_LOGIT + 2)
        logits[self.sure_devices] = logits[self.sure_devices].clip(None, ABSENT_LOGIT)
        return logits

    @cached_property
    def lumen_cells(self) -> Mask:
        """The vessels with their faint rims and twigs."""
        return sure_pieces(self.lumen_logits)

    @property
    def mask_logits(self) -> Image:
        """What decides which vessels a mask has."""
        return self.lumen_logits - np.float32(_MASK_DOUBT * self.draws_widely)

    def lumen(self, cells: Mask | None = None) -> Mask:
        """Draw the walls of the vessels on these cells, or of all, on the frame's pixels."""
        cells = sure_pieces(self.mask_logits) if cells is None else cells
        # The axis keeps a thin branch or a tight stenosis in one piece.
        middle, inside = skeletonize(cells), self.lumen_logits / 8
        if self.draws_widely:
            depth = blur(-self.detail, 1.0)
            ground = local_min(depth, 5)
            inside = (depth - ground) / (local_max(depth, 3) - ground + np.float32(1e-6))
            inside -= _WALL_SHARE - _WALL_SHARE_PER_LOGIT * self.lumen_logits.clip(-3, 6)
            # Coarse pixels blur a vessel, so its wall lies nearer to its middle.
            inside -= np.float32(max(self.cells_per_px.mean() - 1, 0) / 2)
            middle |= ~grow(~(cells & self.lumen_cells), 3)
        inside = np.where(cells, inside, np.float32(-0.3))
        inside[middle] = inside[middle].clip(0.3)
        return self.on_pixels(inside) > 0

    def devices(self) -> Mask:
        """The mask of catheters, wires, leads and electrodes on the frame's pixels."""
        return self.on_pixels(np.where(self.sure_devices, self.device, -4)) > 0

    def anything_tubular(self) -> Mask:
        """Every pixel on or just beside a vessel, catheter or wire, faint ones too."""
        return self.on_pixels(ndimage.maximum_filter(self.tube_cells, 5)) > 0.5


def sure_pieces(logits: Image, least_core: int = _LEAST_CORE_PX) -> Mask:
    """Return the likely pieces that have a core of which the network is sure."""
    pieces, count = ndimage.label(logits > _PIECE_LOGIT, TOUCHING)
    cores = np.bincount(pieces[logits > _CORE_LOGIT], minlength=count + 1)
    return np.asarray((cores >= least_core).take(pieces))


def detect(
    image: Image,
    spacing_mm: tuple[float, float] = (1, 1),
    side_px: int = WORKING_SIDE_PX,
    model: ModelLike = None,
) -> Detection:
    """Run the network on a frame with dark vessels. Only the spacing's shape matters."""
    extent = np.multiply(image.shape, spacing_mm)
    side = min(side_px, _MOST_ZOOM * max(image.shape), max(*image.shape, _SMALL_SIDE_PX))
    rows, columns = np.maximum(np.rint(extent * side / extent.max()), 1).astype(int).tolist()
    network, nothing = load_model(model), np.full((rows, columns), _NEVER_LOGIT, np.float32)
    if is_blank(image):
        return Detection(image.shape, 0 * nothing, nothing, nothing)
    detail = network_input(resized(image / np.abs(image).max(), (rows, columns)))
    vessel, *others = network.logits(detail)
    return Detection(image.shape, detail, vessel, (*others, nothing)[0], network.is_built_in)


def detect_in(
    exposure: Exposure, model: ModelLike = None, side_px: int = WORKING_SIDE_PX
) -> Detection:
    """The network sees the picture alone, so that bars change nothing."""
    found = detect(exposure.image[exposure.picture.window], exposure.spacing_mm, side_px, model)
    return replace(found, frame_shape=exposure.image.shape, picture_box=exposure.picture.box)
