"""Finding the catheter in a run with no click.

The finder's devices include leads, wires and the edges of ribs. The catheter is the one that comes
in from outside and meets a filled tree at its trunk. Lengths are in the finder's cells.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.filters import grow
from napari_xa_layers.core.frames import Array, Mask, spread_indices
from napari_xa_layers.core.progress import Progress, ignore_progress
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.calibration.catheter_fit import CatheterFit, fit_catheter
from napari_xa_layers.vessels.paths import normals_of, smoothed, split_into_paths
from napari_xa_layers.vessels.radii import radii_in
from napari_xa_layers.vessels.run_vessels import VesselFinder
from napari_xa_layers.vessels.segmentation.finder import TOUCHING, Detection

_FRAMES_SEARCHED, _STRETCHES_TRIED, _ENOUGH_FITS = 36, 2, 7
#: A filled tree is longer than this. A catheter that is taken for a vessel is not.
_FILLED_TREE_CELLS = 500
#: The trunk is where a tree has this share of its largest width.
_TRUNK_SHARE = 0.6
#: A device's mask may stop this far short of the trunk, and of the picture's dim edge.
_TRUNK_GAP, _EDGE_GAP = 12, 32
#: Half a stretch, and how far its middle may lie from the chord.
_HALF_LENGTH, _LARGEST_BOW = 22, 4.0
#: The fit starts from points this far outside the mask.
_CLEARANCE = 6
#: Stricter than for clicks, as nobody has said that this is a catheter: a rib's edge is blurred.
_LARGEST_UNAIDED_ERROR_SHARE = 0.12
#: So many fits, and this share of all, must lie within this share of their median width.
_FEWEST_FITS, _MAJORITY, _AGREEMENT_SHARE = 3, 0.75, 0.07
_CLICK_INSTEAD = "Calibrate with two clicks, one to each side of a stretch of catheter."


def find_catheter(run: Run, progress: Progress = ignore_progress) -> tuple[int, CatheterFit]:
    """Fit the catheter in several frames. Return the frame and the fit of the median width."""
    fits: dict[int, CatheterFit] = {}
    finder, indices = VesselFinder(run), spread_indices(run.frame_count, _FRAMES_SEARCHED)
    # Three rounds through the run, so that the first fits are not all from one heartbeat.
    for done, index in enumerate([*indices[::3], *indices[1::3], *indices[2::3]]):
        if len(fits) == _ENOUGH_FITS:
            break
        progress(done / len(indices))
        found = finder.detection(index)
        catheter = catheter_cells(found, found.on_cells(run.usable_pixels))
        for clicks in _clicks_across(catheter)[:_STRETCHES_TRIED]:
            with suppress(InputError):
                fit = fit_catheter(run, index, found.to_pixels(clicks))
                if fit.error_share <= _LARGEST_UNAIDED_ERROR_SHARE:
                    fits[index] = fit
                    break
    return agreed_fit(fits)


def agreed_fit(fits: dict[int, CatheterFit]) -> tuple[int, CatheterFit]:
    """Return the frame and the fit of the median width, if the other frames bear it out."""
    if len(fits) < _FEWEST_FITS:
        raise InputError(
            f"No catheter was found that leads to a filled artery and is clear in {_FEWEST_FITS} "
            f"frames. {_CLICK_INSTEAD}"
        )
    index = sorted(fits, key=lambda at: fits[at].width_px)[len(fits) // 2]
    widths_px = np.array([fit.width_px for fit in fits.values()])
    differences = np.abs(widths_px / fits[index].width_px - 1)
    if (differences <= _AGREEMENT_SHARE).sum() < max(_FEWEST_FITS, _MAJORITY * len(fits)):
        raise InputError(
            f"The catheter's width differs between frames, from {widths_px.min():.1f} to "
            f"{widths_px.max():.1f} pixels. {_CLICK_INSTEAD}"
        )
    # The frames share the scanner's blur and the catheter's wall, so their errors do not cancel.
    error_share = float(np.median([fit.error_share for fit in fits.values()]))
    return index, replace(fits[index], error_share=error_share)


def catheter_cells(found: Detection, usable: Mask) -> Mask:
    """Return the devices that join the picture's edge to the trunk of a filled tree."""
    vessels = ndimage.label(found.lumen_cells, TOUCHING)[0]
    lengths = np.bincount(vessels[skeletonize(found.lumen_cells)], minlength=1)
    if lengths.max() < _FILLED_TREE_CELLS:
        return np.zeros(vessels.shape, bool)
    radii = radii_in(vessels == lengths.argmax())
    trunk = radii >= _TRUNK_SHARE * radii.max()
    outside = np.pad(~usable[1:-1, 1:-1], 1, constant_values=True)
    devices = ndimage.label(found.sure_devices & usable, TOUCHING)[0]
    joining = np.intersect1d(devices[grow(trunk, _TRUNK_GAP)], devices[grow(outside, _EDGE_GAP)])
    return np.isin(devices, joining[joining > 0])


def _clicks_across(catheter: Mask) -> list[Array]:
    """Return two cells across each straight stretch, those nearest a branch's middle first.

    The ends are the worst places: one lies in the picture's dim edge, the other in spilt agent.
    """
    radii = radii_in(catheter)
    stretches = []
    for path in split_into_paths(skeletonize(catheter)):
        for start in range(0, len(path) - 2 * _HALF_LENGTH, _HALF_LENGTH // 3):
            cells = path[start : start + 2 * _HALF_LENGTH + 1]
            axis, along = smoothed(cells, 4.0), radii[tuple(cells.T)]
            middle, normal = axis[_HALF_LENGTH], normals_of(axis[[0, -1]])[0]
            if np.abs((axis - axis[0]) @ normal).max() <= _LARGEST_BOW:
                clicks = middle + np.outer([-1, 1], normal) * (np.median(along) + _CLEARANCE)
                stretches.append((min(start, len(path) - len(cells) - start), clicks))
    return [clicks for _, clicks in sorted(stretches, key=lambda stretch: -stretch[0])]
