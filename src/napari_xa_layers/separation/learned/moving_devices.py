"""Following the first frame's devices, which move with the heart and not with what lies behind."""

import math

import numpy as np
from scipy import ndimage

from napari_xa_layers.core.blas import one_blas_thread
from napari_xa_layers.core.filters import binned, blur, grow, pad
from napari_xa_layers.core.frames import Array, Image, Mask
from napari_xa_layers.core.kernels import kernel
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
_BEYOND_CELLS = 8


class MovingDevices:
    """Finds lines of the devices' shape and direction, near where they were last found."""

    def __init__(self, devices: Mask, cells: Image) -> None:
        self._shape, squares = devices.shape, binned(devices, (2, 2))
        directions = _directions(cells)
        points = np.argwhere((squares > 0.6) & directions.any(0))
        self._points = points[:: len(points) // _MOST_POINTS + 1]
        self._directions = np.ascontiguousarray(directions[:, *self._points.T].T)
        # A third coordinate keeps the devices apart.
        labels = ndimage.label(squares > 0)[0][tuple(self._points.T)]
        apart = np.c_[self._points, 300 * labels]
        self._device_of = np.unique(labels, return_inverse=True)[1]
        self._together = [_weights(apart, apart, sigma) for sigma, _ in _STAGES]
        self._directions /= self._together[0] @ (self._directions**2).sum(1, keepdims=True)
        # A catheter goes on past the first frame's edge, but not straight for long.
        self._cells = np.argwhere(np.pad(devices, _BEYOND_CELLS, "edge")) - _BEYOND_CELLS
        self._carriers = _weights((self._cells - 0.5) / 2, self._points, 4.0)
        insets = self._insets(self._points)
        is_entry = (insets < _RIM) & (insets == insets.min(1, keepdims=True))
        self._largest_insets = np.where(is_entry, insets + _MOST_INWARDS, np.inf)
        self._terms = np.zeros((len(self._points) + len(_STEP_TERMS), _SIDE**2), np.float32)
        self._terms[len(self._points) :] = _STEP_TERMS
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
        # A catheter still reaches its edge, unlike an artery that runs the same way.
        room = self._largest_insets - self._insets(centres := self._points + start)
        terms, match = self._terms, self._terms[: len(centres)]
        _match(_directions(cells), centres, self._directions, room.clip(-_SIDE, _SIDE), match)
        steps = np.zeros_like(self._shifts)
        for together, (_, play) in zip(self._together, _STAGES, strict=True):
            # A step costs its squared distance from the neighbours', but for a constant.
            pull = together @ steps, np.ones((len(steps), 1), np.float32)
            best = (np.hstack([together * play**2, *pull]) @ terms).argmax(1)
            steps = _STEPS[best]
        shifts = start + steps
        found = self._together[0] @ match[np.arange(len(best)), best]
        self._found = ((found - _LOST) / (_FOUND - _LOST)).clip(0, 1)[:, None]
        self._shifts = (self._together[0] @ shifts).astype(np.float32)
        return np.asarray(shifts)

    def _insets(self, places: Array) -> Array:
        """For each point, how near its device gets to each of the frame's four edges."""
        from_edges = np.hstack([places, np.divide(self._shape, 2) - places])
        np.minimum.at(least := np.full(from_edges.shape, np.inf), self._device_of, from_edges)
        return np.asarray(least[self._device_of])

    def _drawn(self, shifts: Array) -> Image:
        carried = self._carriers @ np.hstack([2 * shifts, self._found], dtype=np.float32)
        places = np.rint(self._cells + carried[:, :2]).astype(int)
        is_in_view = ((places >= 0) & (places < self._shape)).all(1)
        drawn = np.zeros(self._shape, np.float32)
        drawn[*places[is_in_view].T] = carried[is_in_view, 2]
        return blur(grow(drawn, 1), 0.7)


def _directions(cells: Image) -> Array:
    """For each square, a vector of up to 1 on a narrow dark line, at twice the line's angle."""
    smooth = blur(binned(cells, (2, 2)), 0.7)
    _bends(pad(smooth, 1), directions := np.empty((2, *smooth.shape), np.float32))
    return directions


@kernel
def _bends(smooth: Image, directions: Array) -> None:
    for row in range(directions.shape[1]):
        upper, middle, lower = smooth[row], smooth[row + 1], smooth[row + 2]
        for x in range(directions.shape[2]):
            twice = middle[x + 1] + middle[x + 1]
            yy, xx = twice - upper[x + 1] - lower[x + 1], twice - middle[x] - middle[x + 2]
            xy = np.float32(0.5) * (lower[x + 2] + upper[x] - lower[x] - upper[x + 2])
            bend = np.sqrt((yy - xx) * (yy - xx) + xy * xy) + np.float32(_HALF_BEND)
            share = np.float32(yy + xx > 0) / bend
            directions[0, row, x], directions[1, row, x] = share * (yy - xx), share * xy


@kernel
def _match(directions: Array, centres: Array, own: Array, room: Array, match: Array) -> None:
    """Each point's match with the squares around it, within its room from the four edges."""
    _, rows, columns = directions.shape
    for point in range(len(centres)):
        y, x = centres[point, 0], centres[point, 1]
        left, right = max(-_REACH, math.ceil(-room[point, 3])), min(_REACH, room[point, 1])
        for step in range(_SIDE**2):
            match[point, step] = 0
        for down in range(-_REACH, _REACH + 1):
            if not -room[point, 2] <= down <= room[point, 0]:
                continue
            for across in range(left, math.floor(right) + 1):
                value = np.float32(_OUTSIDE)
                if 0 <= y + down < rows and 0 <= x + across < columns:
                    value = own[point, 0] * directions[0, y + down, x + across]
                    value += own[point, 1] * directions[1, y + down, x + across]
                match[point, (down + _REACH) * _SIDE + across + _REACH] = value


def _weights(places: Array, points: Array, sigma: float) -> Array:
    """For each place, a Gaussian's weights of the points; they add up to 1, however far it is."""
    nearness = (places @ points.T - (points**2).sum(1) / 2) / sigma**2
    nearness -= nearness.max(1, keepdims=True, initial=-np.inf)
    weights = np.exp(nearness.clip(-30).astype(np.float32))
    return np.asarray(weights / weights.sum(1, keepdims=True))
