"""The learned vessel finder. docs/vessel-finder.md is its model card."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage, special
from skimage.morphology import skeletonize

from napari_xa_layers.core.filters import resized
from napari_xa_layers.core.frames import Array, Image, Mask, is_blank
from napari_xa_layers.core.network import run_network
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.exposure import Exposure
from napari_xa_layers.vessels.network_input import WORKING_SIDE_PX, network_input

TOUCHING = np.ones((3, 3), bool)

#: The network halves its input five times.
_MULTIPLE_PX = 32
#: Enlarging a small frame further would only blur it.
_MOST_ZOOM = 1.35
#: A vessel is a piece above the first logit, if enough of it lies above the second.
_PIECE_LOGIT, _CORE_LOGIT, _LEAST_CORE_PX = 1.5, 4.0, 40
#: A smooth artery can look like a catheter. It is taken for one only below this vessel logit.
_CATHETER_LOGIT = -3.0


@dataclass(frozen=True, eq=False)
class Detection:
    """What the network makes of one frame, on square cells of which about 512 span it."""

    frame_shape: tuple[int, ...]
    #: The frame as the network saw it: vessels are negative.
    detail: Image
    #: Logits: above 0, a cell is more likely than not to show a vessel, or a catheter or wire.
    vessel: Image
    device: Image

    @property
    def cells_per_px(self) -> Array:
        return np.asarray(np.divide(self.vessel.shape, self.frame_shape))

    def to_cells(self, pixels: Any) -> Array:
        cells = np.rint((np.asarray(pixels) + 0.5) * self.cells_per_px - 0.5).astype(int)
        return np.asarray(cells.clip(0, np.subtract(self.vessel.shape, 1)))

    def to_pixels(self, cells: Array) -> Array:
        pixels = (cells + 0.5) / self.cells_per_px - 0.5
        return np.asarray(pixels.clip(0, np.subtract(self.frame_shape, 1)))

    def on_pixels(self, cells: Array) -> Image:
        return resized(cells, (self.frame_shape[0], self.frame_shape[1]))

    @cached_property
    def either(self) -> Image:
        """How likely a cell shows a tube, whether that is a vessel or a catheter."""
        return np.asarray(special.expit(self.vessel) + special.expit(self.device))

    @property
    def device_cells(self) -> Mask:
        return np.asarray((self.device > 0) & (self.vessel < _CATHETER_LOGIT))

    @cached_property
    def _lumen_logits(self) -> Image:
        in_doubt = (self.either > 0.7) & (self.device > -1.5) & (self.vessel > _CATHETER_LOGIT)
        return np.where(in_doubt, np.maximum(self.vessel, _PIECE_LOGIT + 0.5), self.vessel)

    @cached_property
    def lumen_cells(self) -> Mask:
        pieces, count = ndimage.label(self._lumen_logits > _PIECE_LOGIT, TOUCHING)
        cores = np.bincount(pieces[self.vessel > _CORE_LOGIT], minlength=count + 1)
        return np.asarray((cores >= _LEAST_CORE_PX)[pieces])

    def lumen(self) -> Mask:
        """The vessels' mask on the frame's pixels, without the catheter."""
        kept = ndimage.maximum_filter(self.lumen_cells, 3)
        logits = self.on_pixels(np.where(kept, self._lumen_logits, np.minimum(self.vessel, 0)))
        # The network draws as widely as ARCADE does, so the rim goes unless it is sure. The
        # middle line keeps a thin branch or a tight stenosis in one piece.
        wide, rim_px = logits > _PIECE_LOGIT, max(1, round(1 / self.cells_per_px.mean()))
        inner = ndimage.binary_erosion(wide, iterations=rim_px, border_value=1)
        return np.asarray(inner | (logits > _CORE_LOGIT) | skeletonize(wide))

    def anything_tubular(self) -> Mask:
        """Every pixel on or just beside a vessel, catheter or wire, faint ones too."""
        likely = np.maximum(self.vessel, self.device) > -1
        return self.on_pixels(ndimage.maximum_filter(likely, 5)) > 0.5


def detect(
    image: Image, spacing_mm: tuple[float, float] = (1, 1), side_px: int = WORKING_SIDE_PX
) -> Detection:
    """Run the network on a frame with dark vessels. Only the spacing's shape matters."""
    extent = np.multiply(image.shape, spacing_mm)
    side = min(side_px, _MOST_ZOOM * max(image.shape))
    rows, columns = np.maximum(np.rint(extent * side / extent.max()), 1).astype(int).tolist()
    if is_blank(image):
        nothing = np.full((rows, columns), -20, np.float32)
        return Detection(image.shape, 0 * nothing, nothing, nothing)
    detail = network_input(resized(image / np.abs(image).max(), (rows, columns)))
    padded = np.pad(detail, [(0, -rows % _MULTIPLE_PX), (0, -columns % _MULTIPLE_PX)], "symmetric")
    logits = run_network(__package__, "finder.onnx", padded)
    return Detection(image.shape, detail, *np.ascontiguousarray(logits[:, :rows, :columns]))


def find_vessels(
    image: Array | Run, *, frame: int | None = None, bright_contrast: bool | None = None
) -> Mask:
    """Return the mask of the filled vessels in one frame, without the catheter.

    It needs neither a spacing nor other frames, and the bit depth does not matter. The network
    was trained on coronary angiograms; check its masks before you measure on them.

    Parameters
    ----------
    image : (Y, X) array or Run
    frame : int
        Which frame of a run.
    bright_contrast : bool, optional
        Whether vessels are brighter than their surroundings. Only a run knows by itself.

    Returns
    -------
    (Y, X) bool array
    """
    return lumen_mask(Exposure.given(image, frame, None, bright_contrast))


def lumen_mask(exposure: Exposure) -> Mask:
    mask = detect(exposure.image, exposure.spacing_mm).lumen()
    return mask & exposure.run.usable_pixels if exposure.run else mask
