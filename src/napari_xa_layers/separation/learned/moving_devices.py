"""Following the first frame's devices, which move with the heart and not with what lies behind."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from napari_xa_layers.core.blas import one_blas_thread
from napari_xa_layers.core.filters import binned, blur, grow, unbinned
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.separation.learned.alignment import NODE_CELLS, bent
from napari_xa_layers.separation.shifts import Shift

# Lengths are in squares of two cells, which is about a millimetre.
_REACH = 16
_SIDE = 2 * _REACH + 1
_STEPS = np.indices((_SIDE, _SIDE), np.float32).reshape(2, -1).T - _REACH
_STEP_TERMS = np.c_[_STEPS, -(_STEPS**2).sum(1) / 2].T
_MOST_POINTS = 64
#: From stiff to supple: (the sigma over which points move together, how far they may part).
_STAGES = ((40.0, 18.0), (12.0, 8.0), (6.0, 4.0))
#: A line with this curvature across it counts half as much as the darkest.
_HALF_BEND = 0.012
#: A match is 1 in the first frame. A device fades from view between these two.
_LOST, _FOUND = 0.3, 0.5
#: The match outside the frame. With less, a catheter that leaves would be drawn onto an artery.
_OUTSIDE = 0.4
#: What came in from within this distance of the edge moves at most this much further in.
_RIM, _MOST_INWARDS = 20, 10


class MovingDevices:
    """Finds lines of the devices' shape and direction, near where they were last found."""

    def __init__(self, devices: Mask, cells: Image) -> None:
        self._devices = blur(grow(devices, 1).astype(np.float32), 0.7)
        directions, squares = _directions(cells), binned(devices, (2, 2))
        points = np.argwhere((squares > 0.6) & (np.abs(directions) > 0))
        self._points = points[:: len(points) // _MOST_POINTS + 1]
        self._directions = directions[tuple(self._points.T)].conj()
        # A third coordinate keeps the devices apart.
        labels = ndimage.label(squares > 0)[0][tuple(self._points.T)]
        apart, self._same = np.c_[self._points, 300 * labels], labels == labels[:, None]
        self._together = [_weights(apart, apart, sigma) for sigma, _ in _STAGES]
        self._directions /= self._together[0] @ np.abs(self._directions) ** 2
        insets = self._insets(self._points)
        is_entry = (insets < _RIM) & (insets == insets.min(1, keepdims=True))
        self._largest_insets = np.where(is_entry, insets + _MOST_INWARDS, np.inf)
        self._shifts = np.zeros(self._points.shape, np.float32)
        self._found = np.zeros((len(self._points), 1), np.float32)

    def onto(self, cells: Image, pan: Shift) -> Image:
        """Return about 1 on the devices' places in the next frame, and 0 elsewhere."""
        if not len(self._points):
            return np.zeros_like(cells)
        # On products this small, more threads would only spin.
        with one_blas_thread():
            return self._drawn(self._follow(cells, pan))

    def _follow(self, cells: Image, pan: Shift) -> Array:
        """Return each point's shift since the first frame."""
        # A device that was lost is sought where the anatomy has gone.
        start = np.rint(np.where(self._found > 0.5, self._shifts, np.divide(pan, 2))).astype(int)
        match = self._matches(cells, self._points + start)
        # A catheter still reaches its edge, unlike an artery that runs the same way.
        room = self._largest_insets - self._insets(self._points + start)
        for edge, inwards in enumerate((*_STEPS.T, *-_STEPS.T)):
            match[inwards > room[:, edge, None]] = 0
        steps = np.zeros_like(self._shifts)
        for together, (_, play) in zip(self._together, _STAGES, strict=True):
            # A step costs its squared distance from the neighbours', but for a constant.
            pull = np.c_[together @ steps, np.ones(len(steps), np.float32)] / np.float32(play**2)
            best = (together @ match + pull @ _STEP_TERMS).argmax(1)
            steps = _STEPS[best]
        shifts = start + steps
        found = self._together[0] @ match[np.arange(len(best)), best]
        self._found = ((found - _LOST) / (_FOUND - _LOST)).clip(0, 1)[:, None]
        self._shifts = (self._together[0] @ shifts).astype(np.float32)
        return np.asarray(shifts)

    def _insets(self, places: Array) -> Array:
        """For each point, how near its device gets to each of the frame's four edges."""
        from_edges = np.c_[places, np.divide(self._devices.shape, 2) - places]
        return np.asarray(
            np.where(self._same[..., None], from_edges, np.inf).min(1, initial=np.inf)
        )

    def _drawn(self, shifts: Array) -> Image:
        shape = self._devices.shape
        nodes = np.indices([-(-side // NODE_CELLS) for side in shape])
        places = (nodes.reshape(2, -1).T + 0.5) * NODE_CELLS / 2
        spread = _weights(places, self._points + shifts, 4.0) @ np.c_[-2 * shifts, self._found]
        spread = np.ascontiguousarray(spread.T, np.float32).reshape(3, *nodes.shape[1:])
        moved, was_in_view = bent(self._devices, spread[:2])
        # A catheter goes on past the first frame's edge, but not straight for long.
        moved *= grow(was_in_view, 6)
        return moved * unbinned(spread[2], shape, (NODE_CELLS, NODE_CELLS))

    def _matches(self, cells: Image, centres: Array) -> Array:
        """For each point, its match with every square around its centre."""
        directions = _directions(cells)
        centres = centres.clip(-_REACH, np.add(directions.shape, _REACH - 1)) + _REACH
        padded = np.pad(directions, 2 * _REACH, constant_values=np.nan)
        windows = sliding_window_view(padded, (_SIDE, _SIDE))[tuple(centres.T)]
        match = (windows.reshape(len(centres), -1) * self._directions[:, None]).real.copy()
        match[np.isnan(match)] = _OUTSIDE
        return np.asarray(match)


def _directions(cells: Image) -> Array:
    """For each square: up to 1 on a narrow dark line, with twice its direction as the angle."""
    smooth = np.pad(blur(binned(cells, (2, 2)), 0.7), 1, "edge")
    middle = 2 * smooth[1:-1, 1:-1]
    yy = middle - smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    xx = middle - smooth[1:-1, 2:] - smooth[1:-1, :-2]
    xy = smooth[2:, 2:] + smooth[:-2, :-2] - smooth[2:, :-2] - smooth[:-2, 2:]
    bend = (yy - xx + np.complex64(0.5j) * xy) * (yy + xx > 0)
    return np.asarray(bend / (np.abs(bend) + np.float32(_HALF_BEND)))


def _weights(places: Array, points: Array, sigma: float) -> Array:
    """For each place, a Gaussian's weights of the points; they add up to 1, however far it is."""
    nearness = (places @ points.T - (points**2).sum(1) / 2) / sigma**2
    nearness -= nearness.max(1, keepdims=True, initial=-np.inf)
    weights = np.exp(nearness.clip(-30).astype(np.float32))
    return np.asarray(weights / weights.sum(1, keepdims=True))
